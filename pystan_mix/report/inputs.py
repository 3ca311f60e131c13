"""Sections on the inputs: how each was read, how much it matters, and what it does."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes

from pystan_mix.effects.overview import Effect, Importance
from pystan_mix.report.canvas import BLUE, label, picture
from pystan_mix.report.page import Block, Gallery, Section, Table
from pystan_mix.tables import Column
from pystan_mix.words import number

_MOST_RANKED = 20  # bars that can be read on a phone
_MOST_COLUMNS_LISTED = 300  # which keeps the file small


def columns_section(
    columns: Sequence[Column], rows_used: int, rows_dropped: int, notes: Sequence[str] = ()
) -> Section:
    text = " ".join([f"{rows_used:,} rows were used.", *(label(note, 400) for note in notes)])
    if rows_dropped:
        text += f" Another {rows_dropped:,} had no value of the target, and were left out."
    if len(columns) > _MOST_COLUMNS_LISTED:
        text += f" Of {len(columns):,} columns, the first {_MOST_COLUMNS_LISTED} are listed."
    rows = [
        (label(column.name, 200), column.kind, label(column.note, 400))
        for column in columns[:_MOST_COLUMNS_LISTED]
    ]
    return Section("How each column was read", [text, Table(("Column", "Read as", "Detail"), rows)])


def effects_section(
    target: str, ranking: Sequence[Importance], effects: Sequence[Effect]
) -> Section:
    title = "What the inputs do"
    if not ranking:
        return Section(title, ["No input varies, so the fit predicts the same for every row."])
    ranked = ranking[:_MOST_RANKED]
    top = ", then ".join(f"{label(each.name, 60)} ({number(each.median)})" for each in ranked[:3])
    bars = picture(
        partial(_draw_ranking, ranked, target),
        "Importance: the spread in the prediction that each column causes, with its 90% interval. "
        "Correlated columns share the credit.",
        height=1 + 0.24 * max(len(ranked), 3),
    )
    # One vertical scale, so that a weak effect looks weak.
    limits = [min(e.band.min() for e in effects), max(e.band.max() for e in effects)]
    curves = [
        picture(
            partial(_draw_effect, effect, target, limits),
            f"The effect of {label(effect.name, 60)}, with its 90% band.",
        )
        for effect in effects
    ]
    blocks: list[Block] = [
        f"The prediction leans most on {top}. Each curve is the average prediction when one column "
        "is set to a value and the others stay as they are. These describe the model, and are not "
        "evidence of cause.",
        Gallery([bars, *curves]),
    ]
    return Section(title, blocks)


def _draw_ranking(ranking: Sequence[Importance], target: str, axes: Axes) -> None:
    places = -np.arange(len(ranking))
    axes.barh(places, [each.median for each in ranking], color=BLUE, alpha=0.35, height=0.7)
    axes.hlines(places, [e.lower for e in ranking], [e.upper for e in ranking], colors=BLUE)
    axes.set_yticks(places, [label(each.name, 18) for each in ranking])
    axes.set_xlabel(f"spread in {label(target, 22)}")


def _draw_effect(effect: Effect, target: str, limits: list[float], axes: Axes) -> None:
    if effect.kind == "category":
        places = np.arange(len(effect.values))
        axes.vlines(places, effect.band[0], effect.band[1], colors=BLUE, alpha=0.4, linewidth=4)
        axes.scatter(places, effect.mean, color=BLUE, s=18)
        names = [label(value, 14) for value in effect.values]
        slanted = sum(map(len, names)) > 28
        axes.set_xticks(places, names, rotation=40 * slanted, ha="right" if slanted else "center")
        axes.set_xlim(-0.5, len(places) - 0.5)
    else:
        axes.fill_between(effect.values, *effect.band, color=BLUE, alpha=0.2, linewidth=0)
        axes.plot(effect.values, effect.mean, color=BLUE)
        if effect.kind == "date":
            locator = dates.AutoDateLocator(minticks=2, maxticks=6)
            axes.xaxis.set(
                major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator)
            )
        elif effect.logarithmic:
            straight = np.abs(effect.values[effect.values != 0]).min()  # up to which, around zero
            axes.set_xscale("symlog", linthresh=straight)
            axes.locator_params("x", numticks=6)
        else:
            axes.locator_params("x", nbins=5)
    axes.update_datalim([(0, limit) for limit in limits], updatex=False)
    axes.autoscale_view(scalex=False)
    axes.set(xlabel=label(effect.name), ylabel=label(target, 24))
