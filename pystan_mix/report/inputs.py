"""Sections on the inputs: how each was read, how much it matters, and what it does."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes

from pystan_mix.effects.overview import Effect, Overview
from pystan_mix.report.canvas import BLUE, GREY, label, picture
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


def effects_section(target: str, found: Overview, classes: Sequence[object]) -> Section:
    title, ranked, effects = (
        "What the inputs do",
        found.importance.head(_MOST_RANKED),
        found.effects,
    )
    if ranked.empty:
        return Section(title, ["No input varies, so the fit predicts the same for every row."])
    top = ", then ".join(
        f"{label(name, 60)} ({number(size)})" for name, size in ranked["mean"].head(3).items()
    )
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
            f"The effect of {label(effect.column.name, 60)}, with its 90% band.",
        )
        for effect in effects
    ]
    together = "No two of the leading columns clearly interact."
    if found.interaction:
        first, second, size = found.interaction
        together = (
            f"The strongest interaction is of {label(first, 60)} with {label(second, 60)}: it "
            f"causes a spread of {number(size['mean'])} ({number(size['lower'])} to "
            f"{number(size['upper'])}), which the curves average over."
        )
    blocks: list[Block] = [
        f"The prediction leans most on {top}. Each curve is the average prediction when one column "
        "is set to a value and the others stay as they are; the ticks beneath it are training "
        "rows. These describe the model, and are not evidence of cause.",
        Gallery([bars, *curves]),
        together,
    ]
    return Section(title, blocks)


def _draw_ranking(ranking: pd.DataFrame, target: str, axes: Axes) -> None:
    places = -np.arange(len(ranking))
    axes.barh(places, ranking["mean"], color=BLUE, alpha=0.35, height=0.7)
    axes.hlines(places, ranking["lower"], ranking["upper"], colors=BLUE)
    axes.set_yticks(places, [label(name, 18) for name in ranking.index])
    axes.set_xlabel(f"spread in {label(target, 22)}")


def _draw_effect(
    effect: Effect, target: str, limits: list[float], classes: Sequence[object], axes: Axes
) -> None:
    places, count = np.arange(len(effect.values)), effect.mean.shape[1]
    for index, (mean, band) in enumerate(
        zip(effect.mean.T, effect.band.transpose(2, 0, 1), strict=True)
    ):
        colour, name = f"C{index}", f" {label(classes[index], 14)}" if count > 1 else None
        if effect.column.kind == "category":
            beside = places + 0.6 * (index - (count - 1) / 2) / count
            axes.vlines(beside, band[0], band[1], colors=colour, alpha=0.4, linewidth=4)
            axes.scatter(beside, mean, color=colour, s=18, label=name)
        else:
            axes.fill_between(effect.values, *band, color=colour, alpha=0.2, linewidth=0)
            axes.plot(effect.values, mean, color=colour, label=name)
    if 1 < count <= 6:  # the style has six colours
        axes.figure.legend(loc="outside upper center", ncols=min(count, 3), columnspacing=0.8)
    if effect.column.kind == "category":
        names = [label(value, 14) for value in effect.values]
        slanted = sum(map(len, names)) > 28
        axes.set_xticks(places, names, rotation=40 * slanted, ha="right" if slanted else "center")
        axes.set_xlim(-0.5, len(places) - 0.5)
    else:
        seen = effect.seen[
            (effect.seen >= effect.values.min()) & (effect.seen <= effect.values.max())
        ]
        beneath = axes.get_xaxis_transform()
        axes.plot(
            seen,
            np.full(len(seen), 0.02),
            "|",
            color=GREY,
            alpha=0.5,
            transform=beneath,
            scaley=False,
        )
        if effect.column.kind == "date":
            locator = dates.AutoDateLocator(minticks=2, maxticks=6)
            axes.xaxis.set(
                major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator)
            )
        elif effect.column.logarithmic:
            straight = np.abs(effect.values[effect.values != 0]).min()  # up to which, around zero
            axes.set_xscale("symlog", linthresh=straight)
            axes.locator_params("x", numticks=6)
        else:
            axes.locator_params("x", nbins=4)
    axes.update_datalim([(0, limit) for limit in limits], updatex=False)
    axes.autoscale_view(scalex=False)
    axes.set(xlabel=label(effect.column.name), ylabel=label(target, 24))
