"""The section on how much each input matters, and what it does."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes

from pystan_mix.effects.overview import Effect, Interaction, Overview
from pystan_mix.report.canvas import (
    BLUE,
    GREY,
    label,
    legend_above,
    picture,
    wrapped,
    wrapped_apart,
)
from pystan_mix.report.page import Block, Gallery, Picture, Section
from pystan_mix.words import number

_MOST_RANKED = 20  # bars that can be read on a phone
_SHOWN = 0.02, 0.98  # of the rows; the wildest would flatten the curves


def size(value: float) -> str:
    """Format an estimate without the digits that are only Monte Carlo error."""
    return number(float(f"{value:.3g}"))


def effects_section(target: str, found: Overview) -> Section:
    """`target` names what the curves are averages of."""
    title, ranked = "What the inputs do", found.importance.head(_MOST_RANKED)
    if ranked.empty:
        return Section(title, ["No input varies, so the fit predicts the same for every row."])
    bars = picture(
        partial(_draw_ranking, ranked, target),
        "Importance: how far each column typically moves the prediction, with a 90% interval. "
        "Correlated columns share the credit.",
        height=1.1 + 0.36 * max(len(ranked), 3),
    )
    # One scale, so that a weak effect looks weak.
    ends = [end for each in found.effects for end in _ends(each)]
    curves = [
        _curve(
            each,
            target,
            [min(ends), max(ends)],
            f"The effect of {label(each.column.name, 80)}, with its 90% band.",
        )
        for each in found.effects
    ]
    data = "Ticks beneath a curve are training rows, and a level's share of them is at its right."
    if any(each.points is not None for each in found.effects):
        data += " A grey dot is a row, off the curve by its held-out error."
    blocks: list[Block] = [
        f"The prediction leans most on {label(ranked.index[0], 80)}. Each curve is the average "
        f"prediction when one column is set to a value and the others stay as they are. {data} "
        "These describe the model, and are not evidence of cause.",
        Gallery([bars, *curves]),
    ]
    if found.interaction:
        blocks += _interaction(found.interaction, target)
    elif len(ranked) > 1:
        blocks.append("No two of the leading columns clearly interact.")
    return Section(title, blocks)


def _interaction(found: Interaction, target: str) -> list[Block]:
    along, other = label(found.effect.column.name, 80), label(found.other, 80)
    mean, lower, upper = (size(found.size[name]) for name in ("mean", "lower", "upper"))
    text = (
        f"The strongest interaction is of {along} with {other}: its size is {mean} "
        f"({lower} to {upper}). The curves above average over it. It was picked as the largest, "
        "so a small one may be chance."
    )
    target = target if found.of_class is None else f"P({found.of_class})"
    caption = (
        f"The effect of {along} at some values of {other}. Without an interaction they would "
        "be equally far apart throughout, so effects that multiply, or add in log odds, count too."
    )
    return [text, Gallery([_curve(found.effect, target, _ends(found.effect), caption, other)])]


def _ends(effect: Effect) -> list[float]:
    rows: Any = [] if effect.points is None else np.quantile(effect.points[1], _SHOWN)
    return [effect.band.min(), effect.band.max(), *rows]


def _curve(
    effect: Effect, target: str, limits: list[float], caption: str, key: str = ""
) -> Picture:
    levels, count = effect.column.kind == "category", len(effect.series)

    def draw(axes: Axes) -> None:
        (_draw_levels if levels else _draw_numbers)(effect, target, axes)
        margin = 0.07 * (max(limits) - min(limits))
        if margin:
            ends = min(limits) - margin, max(limits) + margin
            axes.set(**{"xlim" if levels else "ylim": ends})
        if count > 1:
            legend_above(axes, key)

    height = max(3.1, 1 + 0.36 * len(effect.values) * levels) + 0.5 * (count > 1)
    return picture(draw, caption, height)


def _series(effect: Effect) -> list[tuple[np.ndarray, np.ndarray, str, str]]:
    """Return the mean, band, colour and name of each curve. A leading _ would hide a name."""
    return [
        (effect.mean[:, k], effect.band[..., k], f"C{k}", f" {_written(name)}")
        for k, name in enumerate(effect.series)
    ]


def _written(value: Any) -> str:
    if isinstance(value, pd.Timestamp):
        return f"{value:%Y-%m-%d %H:%M}".removesuffix(" 00:00")
    if isinstance(value, float):
        return f"{value:.0f}" if value % 1 == 0 and abs(value) < 10_000 else number(value, 4)
    return str(value)


def _dots(axes: Axes, x: Any, y: Any) -> None:
    axes.scatter(x, y, s=6, color=GREY, alpha=0.4, linewidths=0, zorder=0)


def _draw_ranking(ranking: pd.DataFrame, target: str, axes: Axes) -> None:
    places = -np.arange(len(ranking))
    axes.barh(places, ranking["mean"], color=BLUE, alpha=0.35, height=0.7)
    axes.hlines(places, ranking["lower"], ranking["upper"], colors=BLUE)
    axes.set_yticks(places, wrapped_apart(ranking.index, 20), fontsize=9)
    axes.set_xlabel(wrapped(f"size, in {target}", 28))


def _draw_levels(effect: Effect, target: str, axes: Axes) -> None:
    """Levels go down the side, where long names have room."""
    places, count = np.arange(len(effect.values)), len(effect.series)
    for index, (mean, band, colour, name) in enumerate(_series(effect)):
        beside = places + 0.6 * (index - (count - 1) / 2) / count
        axes.hlines(beside, band[0], band[1], colors=colour, alpha=0.4, linewidth=4)
        axes.scatter(mean, beside, color=colour, s=18, label=name)
    if effect.points is not None:
        at, y = effect.points
        _dots(axes, y, at + np.random.default_rng(0).uniform(-0.25, 0.25, len(at)))
    axes.set_yticks(places, wrapped_apart(effect.values, 18), fontsize=9)
    shares = [np.mean(effect.seen == value) for value in effect.values]
    right = axes.secondary_yaxis("right")
    right.set_yticks(places, ["<1%" if each < 0.01 else f"{each:.0%}" for each in shares])
    right.tick_params(length=0, labelsize=9, labelcolor=GREY)
    right.spines["right"].set_visible(False)
    axes.set(ylim=(len(places) - 0.5, -0.5), xlabel=wrapped(target, 28))


def _draw_numbers(effect: Effect, target: str, axes: Axes) -> None:
    for mean, band, colour, name in _series(effect):
        axes.fill_between(effect.values, *band, color=colour, alpha=0.2, linewidth=0)
        axes.plot(effect.values, mean, color=colour, label=name)
    if effect.points is not None:
        _dots(axes, *effect.points)
    seen = effect.seen[(effect.seen >= effect.values.min()) & (effect.seen <= effect.values.max())]
    beneath = {"transform": axes.get_xaxis_transform(), "color": GREY, "alpha": 0.5}
    axes.plot(seen, np.full(len(seen), 0.02), "|", scaley=False, **beneath)  # type: ignore[arg-type]
    if effect.column.kind == "date":
        locator = dates.AutoDateLocator(minticks=2, maxticks=6)
        axes.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
    elif effect.column.logarithmic:
        straight = np.abs(effect.values[effect.values != 0]).min()  # up to which, around zero
        axes.set_xscale("symlog", linthresh=straight)
    axes.set(xlabel=wrapped(effect.column.name, 36), ylabel=wrapped(target, 28))
