"""The section on how much each input matters, and what it does."""

from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pystan_mix.core.findings import Diagnosis
from pystan_mix.effects.overview import Effect, Interaction, Overview
from pystan_mix.report.canvas import (
    BLUE,
    GREY,
    HEIGHT,
    down_the_side,
    label,
    legend_above,
    picture,
    wrapped,
)
from pystan_mix.report.page import Block, Bullets, Gallery, Picture, Section, Verdict
from pystan_mix.report.ticks import mark_dates
from pystan_mix.verdict.judge import faults_for_effects
from pystan_mix.words import number

# No more bars than this can be read on a phone.
_MOST_RANKED = 20
# The scale makes room for the rows between these quantiles. The wildest would flatten the curves.
_SHOWN_QUANTILES = (0.02, 0.98)
# A column's name is cut to this many characters in a sentence.
_LONGEST_NAME = 80
_SIDE_WIDTH = 20  # characters, in a line of a name down the side
# Each bar or level gets this many inches of height, which is room for a name on two lines.
_LINE_HEIGHT = 0.36


class _Curve(NamedTuple):
    """One of an effect's curves, with the edges of its band."""

    mean: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    colour: str
    name: str


def size(value: float) -> str:
    """Format an estimate without the digits that are only Monte Carlo error."""
    return number(float(f"{value:.3g}"))


def effects_verdict(found: Overview, diagnosis: Diagnosis) -> Verdict:
    """Return the card on effects. No held-out row can test one, so it never says that they hold."""
    question = "Can they be quoted?"
    doubts = list(found.cautions)
    if not diagnosis.converged:
        doubts.insert(0, "Their intervals are not the posterior's, as the fit has not converged.")
    if faults_for_effects(diagnosis.findings):
        doubts.insert(0, "Held-out rows found a fault in the model that they come from.")
    if doubts:
        return Verdict(question, "unknown", "Only with care", doubts[0], topic="The effects")
    detail = (
        "Held-out rows test only predictions. An effect is a cause only if no confounder is "
        "missing from the table."
    )
    return Verdict(question, "plain", "No fault seen, but untested", detail, topic="The effects")


def effects_section(
    target: str, found: Overview, card: Verdict | None = None, *, has_groups: bool = False
) -> Section:
    """Rank the inputs and draw their effects. `target` names what the curves are averages of."""
    title = "What the inputs do"
    ranked = found.importance.head(_MOST_RANKED)
    if ranked.empty and has_groups:
        return Section(title, ["The fit has no input but its groups."])
    if ranked.empty:
        return Section(title, ["No input varies, so the fit predicts the same for every row."])
    bars = picture(
        partial(draw_ranking, ranked, target),
        "Importance: how far each column typically moves the prediction, with a 90% interval. "
        "Correlated columns share the credit.",
        height=1.1 + _height_of_each(ranked.index) * max(len(ranked), 3),
    )
    curves = _effect_pictures(found.effects, target)
    key = "Ticks beneath a curve are training rows, and a level's share of them is at its right."
    if any(effect.points is not None for effect in found.effects):
        key += " A grey dot is a row, off the curve by its held-out error."
    leader = label(ranked.index[0], _LONGEST_NAME)
    blocks: list[Block] = [
        f"The prediction leans most on {leader}. Each curve is the average prediction when one "
        f"column is set to a value and the others stay as they are. {key} These describe the "
        "model, and are not evidence of cause.",
        Gallery([bars, *curves]),
    ]
    if found.withheld:
        names = label(", ".join(found.withheld), 2 * _LONGEST_NAME)
        blocks.append(
            f"No curve or interaction is drawn for {names}, since it would list the labels of "
            "groups or IDs."
        )
    if found.interaction:
        blocks += _interaction_blocks(found.interaction, target)
    elif len(found.importance) - len(found.withheld) > 1:
        blocks.append("No two of the leading columns clearly interact.")
    blocks.append(
        Bullets("Cautions", [each for each in found.cautions if not card or each != card.detail])
    )
    return Section(title, blocks, card)


def _effect_pictures(effects: list[Effect], target: str) -> list[Picture]:
    """Draw the effects on one scale, so that a weak effect looks weak."""
    extremes = []
    for effect in effects:
        extremes += _extremes(effect)
    pictures = []
    for effect in effects:
        caption = f"The effect of {label(effect.column.name, _LONGEST_NAME)}, with its 90% band."
        caption += _remark_on_span(effect)
        pictures.append(_effect_picture(effect, target, extremes, caption))
    return pictures


def _interaction_blocks(interaction: Interaction, target: str) -> list[Block]:
    effect = interaction.effect
    column = label(effect.column.name, _LONGEST_NAME)
    other = label(interaction.other, _LONGEST_NAME)
    mean = size(interaction.size["mean"])
    lower = size(interaction.size["lower"])
    upper = size(interaction.size["upper"])
    text = (
        f"The strongest interaction is of {column} with {other}: its size is {mean} "
        f"({lower} to {upper}). The curves above average over it. It was picked as the largest, "
        "so a small one may be chance."
    )
    if interaction.of_class is not None:
        target = f"P({interaction.of_class})"
    caption = (
        f"The effect of {column} at some values of {other}. Without an interaction they would "
        "be equally far apart throughout, so effects that multiply, or add in log odds, count too."
    )
    caption += _remark_on_span(effect)
    curves = _effect_picture(effect, target, _extremes(effect), caption, legend_title=other)
    return [text, Gallery([curves])]


def _remark_on_span(effect: Effect) -> str:
    if not effect.is_partial:
        return ""
    return " It shows only the end of the column's range, so that each cycle can be followed."


def _extremes(effect: Effect) -> list[float]:
    """Return the values of the target that an effect's picture must have room for."""
    extremes = [effect.band.min(), effect.band.max()]
    if effect.points is not None:
        _, row_targets = effect.points
        extremes.extend(np.quantile(row_targets, _SHOWN_QUANTILES))
    return extremes


def _effect_picture(
    effect: Effect, target: str, extremes: list[float], caption: str, legend_title: str = ""
) -> Picture:
    """Draw one effect, on a scale of the target that takes in all of `extremes`."""
    is_category = _has_levels(effect)
    has_legend = len(effect.series) > 1

    def draw(axes: Axes) -> None:
        draw_effect(effect, target, axes)
        margin = 0.07 * (max(extremes) - min(extremes))
        if margin != 0:  # A flat effect has no range, so matplotlib is left to choose one.
            limits = (min(extremes) - margin, max(extremes) + margin)
            if is_category:
                axes.set_xlim(limits)
            else:
                axes.set_ylim(limits)
        if has_legend:
            legend_above(axes, legend_title)

    height = HEIGHT
    if is_category:
        each = _height_of_each(map(_format_value, effect.values))
        height = max(height, 1 + each * len(effect.values))
    if has_legend:
        height += 0.5
    return picture(draw, caption, height)


def _curves(effect: Effect) -> list[_Curve]:
    curves = []
    for index, series in enumerate(effect.series):
        lower, upper = effect.band[..., index]
        # matplotlib leaves a name out of the legend if it begins with _, so a space goes first.
        name = f" {_format_value(series)}"
        curves.append(_Curve(effect.mean[:, index], lower, upper, colour=f"C{index}", name=name))
    return curves


def _format_value(value: Any) -> str:
    """Write a class or a column's value for a legend."""
    if isinstance(value, np.datetime64):
        value = pd.Timestamp(value)
    if isinstance(value, pd.Timestamp):
        return f"{value:%Y-%m-%d %H:%M}".removesuffix(" 00:00")
    if not isinstance(value, float):
        return str(value)
    if value % 1 == 0 and abs(value) < 10_000:  # It may be a year, which takes no comma.
        return f"{value:.0f}"
    return number(value, digits=4)


def _draw_rows(axes: Axes, x: Any, y: Any) -> None:
    axes.scatter(x, y, s=6, color=GREY, alpha=0.4, linewidths=0, zorder=0)


def draw_effect(effect: Effect, target: str, axes: Axes) -> None:
    """Draw a curve, or else a point for each level. A column of two codes has nothing between."""
    if _has_levels(effect):
        _draw_levels(effect, target, axes)
    else:
        _draw_numbers(effect, target, axes)


def _has_levels(effect: Effect) -> bool:
    return effect.column.kind in ("category", "groups") or len(effect.values) == 2


def _height_of_each(names: Iterable[object]) -> float:
    """Return the inches that a bar or a level needs, for the longest of their names."""
    lines = [name.count("\n") + 1 for name in down_the_side(names, _SIDE_WIDTH)]
    return _LINE_HEIGHT * max([2, *lines]) / 2


def draw_ranking(ranking: pd.DataFrame, target: str, axes: Axes) -> None:
    """Draw the most important columns, with their intervals."""
    ranking = ranking.head(_MOST_RANKED)
    places = -np.arange(len(ranking))  # They descend, so that the first is at the top.
    axes.barh(places, ranking["mean"], color=BLUE, alpha=0.35, height=0.7)
    axes.hlines(places, ranking["lower"], ranking["upper"], colors=BLUE)
    axes.set_yticks(places, down_the_side(ranking.index, _SIDE_WIDTH), fontsize=9)
    axes.set_xlabel(wrapped(f"size, in {target}", width=28))


def _draw_levels(effect: Effect, target: str, axes: Axes) -> None:
    """Draw a category's effect. Its levels go down the side, where long names have room."""
    places = np.arange(len(effect.values))
    n_curves = len(effect.series)
    for index, curve in enumerate(_curves(effect)):
        # The curves are set side by side about each level's line, so that none hides another.
        offset = 0.6 * (index - (n_curves - 1) / 2) / n_curves
        heights = places + offset
        axes.hlines(heights, curve.lower, curve.upper, colors=curve.colour, alpha=0.4, linewidth=4)
        axes.scatter(curve.mean, heights, color=curve.colour, s=18, label=curve.name)
    if effect.points is not None:
        row_places, row_targets = effect.points
        if effect.column.kind != "category":
            row_places = row_places == effect.values[1]
        jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(row_places))
        _draw_rows(axes, row_targets, row_places + jitter)
    axes.set_yticks(
        places, down_the_side(map(_format_value, effect.values), _SIDE_WIDTH), fontsize=9
    )
    _draw_level_shares(effect, places, axes)
    if effect.column.kind == "number":  # Bare codes do not say what they are of.
        axes.set_ylabel(wrapped(effect.column.name, width=28))
    axes.set(ylim=(len(places) - 0.5, -0.5), xlabel=wrapped(target, width=28))


def _draw_level_shares(effect: Effect, places: np.ndarray, axes: Axes) -> None:
    """Write each level's share of the training rows at its right."""
    shares = [np.mean(effect.seen == level) for level in effect.values]
    texts = ["<1%" if share < 0.01 else f"{share:.0%}" for share in shares]
    right = axes.secondary_yaxis("right")
    right.set_yticks(places, texts)
    right.tick_params(length=0, labelsize=9, labelcolor=GREY)
    right.spines["right"].set_visible(False)


def _draw_numbers(effect: Effect, target: str, axes: Axes) -> None:
    """Draw the effect of a number or a date, whose values go along the bottom."""
    values = effect.values
    for curve in _curves(effect):
        axes.fill_between(
            values, curve.lower, curve.upper, color=curve.colour, alpha=0.2, linewidth=0
        )
        axes.plot(values, curve.mean, color=curve.colour, label=curve.name)
    if effect.points is not None:
        row_values, row_targets = effect.points
        _draw_rows(axes, row_values, row_targets)
    _draw_rug(effect, axes)
    if effect.column.kind == "date":
        mark_dates(axes)
    elif effect.column.logarithmic:
        # The scale is linear only between zero and the nearest other value.
        nearest_to_zero = np.abs(values[values != 0]).min()
        axes.set_xscale("symlog", linthresh=nearest_to_zero)
    axes.set(xlabel=wrapped(effect.column.name, width=36), ylabel=wrapped(target, width=28))


def _draw_rug(effect: Effect, axes: Axes) -> None:
    """Put a tick just above the bottom edge for each training row that the curve spans."""
    is_spanned = (effect.seen >= effect.values.min()) & (effect.seen <= effect.values.max())
    seen = effect.seen[is_spanned]
    axes.plot(
        seen,
        np.full(len(seen), 0.02),
        "|",
        scaley=False,
        transform=axes.get_xaxis_transform(),  # The height is then a share of the axes' own.
        color=GREY,
        alpha=0.5,
    )
