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
    target: str,
    ranking: Sequence[Importance],
    effects: Sequence[Effect],
    classes: Sequence[object] = (),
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
            partial(_draw_effect, effect, target, limits, classes),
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


def _draw_effect(
    effect: Effect, target: str, limits: list[float], classes: Sequence[object], axes: Axes
) -> None:
    places, count = np.arange(len(effect.values)), effect.mean.shape[1]
    for index, (mean, band) in enumerate(
        zip(effect.mean.T, effect.band.transpose(2, 0, 1), strict=True)
    ):
        colour, name = f"C{index}", f" {label(classes[index], 14)}" if count > 1 else None
        if effect.kind == "category":
            beside = places + 0.6 * (index - (count - 1) / 2) / count
            axes.vlines(beside, band[0], band[1], colors=colour, alpha=0.4, linewidth=4)
            axes.scatter(beside, mean, color=colour, s=18, label=name)
        else:
            axes.fill_between(effect.values, *band, color=colour, alpha=0.2, linewidth=0)
            axes.plot(effect.values, mean, color=colour, label=name)
    if 1 < count <= 6:  # the style has six colours
        axes.figure.legend(loc="outside upper center", ncols=min(count, 3), columnspacing=0.8)
    if effect.kind == "category":
        names = [label(value, 14) for value in effect.values]
        slanted = sum(map(len, names)) > 28
        axes.set_xticks(places, names, rotation=40 * slanted, ha="right" if slanted else "center")
        axes.set_xlim(-0.5, len(places) - 0.5)
    else:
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
