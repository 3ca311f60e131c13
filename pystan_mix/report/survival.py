"""The section on censored times: the fit's survival curves, beside Kaplan and Meier's."""

from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from pystan_mix.core.held_out import Checked
from pystan_mix.core.posterior import Posterior
from pystan_mix.core.predictive import Predictive
from pystan_mix.core.rows import Rows
from pystan_mix.diagnostics.survival import kaplan_meier
from pystan_mix.report.canvas import BLUE, GREEN, HEIGHT, ORANGE, legend_above, picture, wrapped
from pystan_mix.report.page import Gallery, Section
from pystan_mix.words import number

_TIMES = 30  # at which a fitted curve is found
_MOST_AVERAGED = 150  # rows for each curve, spread evenly over its predictions
_FEWEST_IN_THIRD = 10
_THIRDS = {"shortest": ORANGE, "middle": BLUE, "longest": GREEN}


class _Cohort(NamedTuple):
    """Some of the checked rows, in the order of their held-out predictions."""

    name: str
    colour: str
    rows: Rows


def survival_section(fit: Posterior, horizon: float, which: str) -> Section:
    """Draw no further than the `horizon`. `which` names the checked rows, as in "Each row"."""
    checked = fit.checked
    text = (
        f"{which} {checked.how} The curves end at {number(horizon)}, since hardly any row was "
        "followed further."
    )
    everyone = [_Cohort("all rows", BLUE, checked.rows.take(np.argsort(checked.mean)))]
    key = "The steps are Kaplan and Meier's estimate, and the smooth curve is the fit's average."
    pictures = [picture(partial(draw_survival, fit, horizon, everyone), f"All the rows. {key}")]

    def draw_thirds(axes: Axes) -> None:
        draw_survival(fit, horizon, cohorts_of(checked), axes)
        legend_above(axes, "predicted to last")

    if len(checked.rows) >= 3 * _FEWEST_IN_THIRD:
        caption = (
            "The same, in thirds by the held-out prediction. Steps that stray far from their curve "
            "mean that the family's shape is wrong, or that the fit is too sure of the order."
        )
        pictures.append(picture(draw_thirds, caption, HEIGHT + 0.5))
    return Section("Survival", [text, Gallery(pictures)])


def cohorts_of(checked: Checked) -> list[_Cohort]:
    """Return the checked rows in thirds, by their held-out predictions."""
    thirds = np.array_split(np.argsort(checked.mean, kind="stable"), 3)
    return [
        _Cohort(name, colour, checked.rows.take(places))
        for (name, colour), places in zip(_THIRDS.items(), thirds, strict=True)
        if len(places)
    ]


def draw_survival(fit: Posterior, horizon: float, cohorts: list[_Cohort], axes: Axes) -> None:
    """Draw each cohort's steps, and the fit's curve for the same rows."""
    start = min(0.0, *(cohort.rows.y.min() for cohort in cohorts))
    times = np.linspace(start, horizon, _TIMES)
    for name, colour, rows in cohorts:
        steps = kaplan_meier(rows)
        axes.step([start, *steps.times], [1, *steps.shares], colour, where="post", linewidth=0.9)
        fitted = _fitted_curve(fit, rows, times)
        axes.plot(times, fitted, color=colour, linewidth=2.5, alpha=0.55, label=name)
    axes.set(xlim=(start, horizon), ylim=(0, 1.02))
    axes.set(xlabel=wrapped(fit.target.name, width=36), ylabel="share that lasts longer")


def _fitted_curve(fit: Posterior, rows: Rows, times: np.ndarray) -> np.ndarray:
    """Return the rows' average chance of outlasting each time."""
    places = (np.arange(min(len(rows), _MOST_AVERAGED)) + 0.5) / min(len(rows), _MOST_AVERAGED)
    sample = rows.take((places * len(rows)).astype(int))

    def at_each_time(law: Predictive, _: slice) -> np.ndarray:
        return np.column_stack([law.tail(np.full(len(law), time), upper=True) for time in times])

    return np.average(fit.by_blocks(sample, at_each_time), axis=0, weights=sample.weights)
