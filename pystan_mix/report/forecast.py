"""The section that draws a forecast, for a fit with a time."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from pystan_mix.core.held_out import LEVEL
from pystan_mix.core.posterior import Posterior
from pystan_mix.effects.columns import Input
from pystan_mix.report.canvas import BLUE, GREY, ORANGE, label, legend_above, picture, wrapped
from pystan_mix.report.outlook import Outlook, outlook
from pystan_mix.report.page import Gallery, Section
from pystan_mix.report.ticks import mark_dates
from pystan_mix.tables import Column
from pystan_mix.words import counted

_HEIGHT = 3.3  # inches, with the legend
_LONGEST_NAME = 80


def has_time(fit: Posterior) -> bool:
    """Tell whether the fit has a time that can be carried forward, as labels cannot."""
    return any(_is_time(column) for column in fit.encoder.columns)


def _is_time(column: Column) -> bool:
    return column.use.role == "time" and column.use.is_stated and column.kind != "category"


def forecast_section(fit: Posterior, predicted: str) -> Section:
    """Draw the history, its held-out forecasts and the forecast ahead of what `predicted` names."""
    column = next(filter(_is_time, fit.encoder.columns))
    found = outlook(fit, Input(fit.encoder, column))
    if fit.job.labels:
        predicted = f"share of {fit.job.labels.classes[-1]}"
    text = (
        f"The forecast reaches {counted(len(found.later_times), 'step')} past the last "
        f"{label(column.name, _LONGEST_NAME)}. It assumes that the series goes on as it has."
    )
    if fit.chosen.held_out_by == "time":
        text += " Each held-out stretch was forecast from the rows before it."
    if fit.observations.censored is not None:
        text += (
            " The history shows censored rows at their bounds, but the forecasts are of y itself."
        )
    drawn = picture(partial(_draw, found, column, predicted), _caption(fit, found), _HEIGHT)
    return Section("The forecast", [text, Gallery([drawn])])


def _caption(fit: Posterior, found: Outlook) -> str:
    latest = f"the latest {counted(found.n_latest_rows, 'row')}"
    if found.kind == "series":
        caption = f"The band is the {LEVEL:.0%} interval for each new value."
    elif found.kind == "row":
        caption = (
            f"The forecast ahead is the average over the other columns' values in {latest}. Its "
            f"{LEVEL:.0%} band is for a new row that is like one of those."
        )
    else:
        caption = (
            "Each point is an average over the rows at one time. The forecast ahead is the average "
            f"over {latest}, which keep any groups and other values. Its {LEVEL:.0%} band is for "
            "their expected average, and single rows scatter more widely."
        )
    if len(found.history) < found.n_times:
        caption += f" Of {found.n_times:,} times, the last {len(found.history)} are shown."
    if len(fit.observations) < fit.rows_used:
        caption += f" The history is that of {len(fit.observations):,} of the rows."
    return caption


def _draw(found: Outlook, time: Column, predicted: str, axes: Axes) -> None:
    history = found.history
    axes.plot(history.index, history, color=GREY, linewidth=1, label="history")
    held_out = found.held_out
    axes.plot(held_out.index, held_out, ".-", color=ORANGE, linewidth=0.8, ms=2, label="held out")

    times = found.later_times
    mean, lower, upper = found.ahead
    axes.plot(times, mean, ".-", color=BLUE, linewidth=1.2, markersize=2, label="forecast")
    if len(times) > 1:
        axes.fill_between(times, lower, upper, color=BLUE, alpha=0.2, linewidth=0)
    else:
        axes.vlines(times, lower, upper, color=BLUE, alpha=0.3, linewidth=5)
    if np.issubdtype(times.dtype, np.datetime64):
        mark_dates(axes)
    axes.set(xlabel=wrapped(time.name, width=36), ylabel=wrapped(predicted, width=28))
    legend_above(axes)
