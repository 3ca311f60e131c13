"""What a report says of the inputs: their ranking, their curves, and the strongest interaction."""

import warnings
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pystan_mix.core.held_out import drawn_rows
from pystan_mix.core.model_posterior import ModelPosterior
from pystan_mix.core.posterior import Posterior
from pystan_mix.core.rows import Rows
from pystan_mix.effects.answers import Question
from pystan_mix.effects.cautions import few_groups, poor_overlap
from pystan_mix.effects.columns import Input
from pystan_mix.effects.estimands import Mean
from pystan_mix.engine.parallel import in_threads
from pystan_mix.formula.periods import length_of
from pystan_mix.tables import Column
from pystan_mix.tables.identifiers import has_id_name
from pystan_mix.terms.features import Feature
from pystan_mix.terms.season import Season

# Averages use so many rows and so many draws, which bounds the report's time whatever the fit.
_ROWS = 200
_DRAWS = 200
# Each curve is a picture, so their number bounds the report's size.
_MOST_CURVES = 11
# Only the most important columns are searched for an interaction, since each pair takes time.
_MOST_PAIRED = 4
# A category's levels are counted in more rows than `_ROWS`, so that the rare ones are seen.
_MOST_COUNTED = 5000
# A column gets a curve if it has at least this share of the largest importance.
_IMPORTANT = 0.2
# An interaction is clear if its whole interval is above this share of the largest importance.
_CLEAR_INTERACTION = 0.02
# An interaction's second column is held at no more than so many values, each of which is a curve.
_MOST_LEVELS = 4
# If it is a number with more values, it is held at a low, a middle and a high one.
_QUANTILES = (0.1, 0.5, 0.9)
# The curve of a time or a season has up to so many points, and at least so many in each cycle.
_FINE_POINTS = 150
_POINTS_IN_CYCLE = 7


class Points(NamedTuple):
    """Partial residuals: some training rows, each off the curve by its held-out error."""

    positions: np.ndarray  # the column's values or, for a category, its levels' places
    heights: np.ndarray


@dataclass(frozen=True)
class Effect:
    """The average prediction as one column is set to each of `values`, with a 90% band."""

    column: Column
    values: np.ndarray
    series: list[Any]  # a curve for each: the classes if over two, or another column's values
    mean: np.ndarray  # (value, series)
    band: np.ndarray  # (2, value, series)
    seen: np.ndarray  # the column's values in some training rows
    points: Points | None = None
    is_partial: bool = False  # it spans only the column's latest values


@dataclass(frozen=True)
class Interaction:
    """One column's effect, at some values of the `other`."""

    effect: Effect
    other: str
    size: dict[str, float]
    of_class: Any  # of more than two, the one that it touches most; else None


@dataclass(frozen=True)
class Overview:
    """All the columns' importances, and the curves of those that matter."""

    importance: pd.DataFrame
    effects: list[Effect]
    interaction: Interaction | None  # None unless one is clearly there
    withheld: list[str]  # the ranked columns that get no curve, since it would list private labels
    cautions: list[str]  # why some of these effects rest on little


class _Grid(NamedTuple):
    """The values at which a curve is drawn, and whether they leave out the column's early ones."""

    values: np.ndarray
    is_partial: bool


class _Pair(NamedTuple):
    """Two columns, and the mean, lower and upper size of their interaction."""

    names: tuple[str, str]
    size: dict[str, float]


def quick_question(fit: Posterior) -> Question:
    """Return the means to ask the fit questions within a report's time."""
    return Question(fit, most_rows=_ROWS, most_draws=_DRAWS, most_predictions=0)


def has_private_labels(column: Column) -> bool:
    """Tell whether a column's labels are those of groups or IDs, and so may be people's."""
    return column.kind == "groups" or (column.kind == "category" and has_id_name(column.name))


def overview(fit: Posterior) -> Overview:
    """Rank the columns, and find the curves that are worth drawing."""
    question = quick_question(fit)
    ranking = question.importance()
    private = [column.name for column in fit.encoder.columns if has_private_labels(column)]
    withheld = [name for name in ranking.index if name in private]
    drawable = ranking.drop(index=withheld)
    important = drawable.index[drawable["mean"] >= _IMPORTANT * drawable["mean"].max()]

    def with_points(name: str) -> Effect:
        effect = _effect(fit, Input.named(fit.encoder, name))
        return replace(effect, points=_partial_residuals(fit, effect))

    with warnings.catch_warnings(action="ignore"):  # The threads would mix up their own filters.
        effects = in_threads(with_points, important[:_MOST_CURVES], fit.job.current["n_jobs"])
    pair = _strongest_pair(question, drawable)
    interaction = None if pair is None else _interaction(fit, pair)
    cautions = few_groups(fit)
    for effect in effects:
        if len(effect.values) == 2:
            column = Input(fit.encoder, effect.column)
            with warnings.catch_warnings(action="ignore"):  # Rounding may put one out of range.
                cautions += poor_overlap(fit, column, column.encoded(effect.values))
    return Overview(ranking, effects, interaction, withheld, cautions)


def _strongest_pair(question: Question, ranking: pd.DataFrame) -> _Pair | None:
    """Return the pair that interacts most, of those that clearly do."""
    least_size = _CLEAR_INTERACTION * ranking["mean"].max()
    clear = []
    for first, second in combinations(ranking.index[:_MOST_PAIRED], 2):
        size = question.interaction(first, second)
        if size["lower"] > least_size:
            clear.append(_Pair((first, second), size))
    return max(clear, key=lambda pair: pair.size["mean"], default=None)


def _seen_values(fit: Posterior, column: Input) -> np.ndarray:
    """Return the column's values in a sample of the training rows."""
    most = _MOST_COUNTED if column.is_category else _ROWS
    return column.values(fit.observations.sample(most))


def _effect(fit: Posterior, column: Input, rows: Rows | None = None) -> Effect:
    """Return the column's curve, averaged over `rows` or else the training rows."""
    grid = _cycle_grid(fit, column)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The band shows where rows are few.
        question = Question(fit, rows, most_rows=2 * _ROWS, most_draws=_DRAWS, most_predictions=0)
        table = question.effect(column.name, grid.values if grid else None)
    series = list(table["class"].unique()) if "class" in table else [""]
    return _as_effect(fit, column, table, series, grid)


def effect_curves(fit: Posterior, name: Any, by: Any) -> Effect:
    """Return a column's curve as `effect` gives it, or one for each part of the column `by`."""
    column = Input.named(fit.encoder, name)
    grid = _cycle_grid(fit, column)
    table = Question(fit).effect(column.name, grid.values if grid else None, by)
    keys = table.drop(columns=["value", "mean", "lower", "upper"]).astype(str).fillna("missing")
    names = pd.Series([", ".join(row) for row in keys.to_numpy()])
    in_order = table.iloc[np.argsort(pd.factorize(table["value"])[0], kind="stable")]
    return _as_effect(fit, column, in_order, list(names.unique()), grid)


def _as_effect(
    fit: Posterior, column: Input, table: pd.DataFrame, series: list[Any], grid: _Grid | None
) -> Effect:
    """The table has a row for each value and, within that, for each of the series."""
    figures = table[["mean", "lower", "upper"]].to_numpy()
    mean, lower, upper = figures.T.reshape(3, -1, len(series))
    return Effect(
        column=column.column,
        values=table["value"].to_numpy()[:: len(series)],
        series=series,
        mean=mean,
        band=np.array([lower, upper]),
        seen=_seen_values(fit, column),
        is_partial=grid is not None and grid.is_partial,
    )


def _cycle_grid(fit: Posterior, column: Input) -> _Grid | None:
    """Return values that follow a time or a season closely. Any other column needs none.

    A few values across many cycles would each catch another phase, and so draw a false cycle.
    """
    periods = season_lengths(fit, column.name)
    if not periods and column.column.use.role != "time":
        return None
    seen = pd.Series(fit.observations.covariates[column.name]).dropna()
    distinct = np.unique(seen)
    shown = distinct
    if len(distinct) > _FINE_POINTS:
        widest = min(periods, default=np.inf) * _FINE_POINTS / _POINTS_IN_CYCLE
        shown = distinct[distinct > distinct[-1] - widest]
    if len(shown) < _POINTS_IN_CYCLE:
        shown = distinct[-_FINE_POINTS:]  # They are sparser than the cycle, so take them as seen.
    is_partial = len(shown) < len(distinct)
    if len(shown) > _FINE_POINTS:
        shown = np.linspace(shown[0], shown[-1], _FINE_POINTS)
    return _Grid(in_own_units(column, shown), is_partial)


def season_lengths(fit: Posterior, name: str) -> list[float]:
    """Return the period of each of a column's seasons. Those of dates are in days."""
    models = [member.model for member in fit.contributors]
    lengths = []
    for model in models:
        placed = model.model.placed if isinstance(model, ModelPosterior) else ()
        for term in (each.term for each in placed):
            if isinstance(term, Season) and Feature(*term.x).name == name:
                lengths.append(length_of(term.period))
    return lengths


def in_own_units(column: Input, covariates: np.ndarray) -> np.ndarray:
    """Return the numbers or dates that some of a stated column's covariates stand for."""
    no_inputs = np.zeros((len(covariates), 0))
    return column.values(Rows.of(no_inputs, covariates={column.name: covariates}))


def _partial_residuals(fit: Posterior, effect: Effect) -> Points | None:
    """Return those within the curve's ends. Labels have none, and censored rows' are one-sided."""
    checked = fit.checked
    if fit.job.labels or checked.censored is not None:
        return None
    drawn = drawn_rows(len(checked.rows))
    rows = checked.rows.take(drawn)
    positions = Input(fit.encoder, effect.column).values(rows)
    grid = effect.values
    if effect.column.kind == "category":
        positions = pd.Index(grid).get_indexer(positions)
        grid = np.arange(len(grid))
    inside = (grid[0] <= positions) & (positions <= grid[-1])
    if not inside.any():
        return None
    positions = positions[inside]

    def share_of_range(values: np.ndarray) -> np.ndarray:
        """Return plain numbers, which can be interpolated even if the values are dates."""
        return (values - grid[0]) / np.ptp(grid)

    curve = np.interp(share_of_range(positions), share_of_range(grid), effect.mean[:, 0])
    y = rows.y_per_unit[inside]
    forecasts = replace(rows, y=checked.mean[drawn]).y_per_unit[inside]
    # Errors that grow with the mean are factors, so that no count or price falls below zero.
    if fit.family.support.multiplicative and forecasts.min() > 0:
        return Points(positions, curve * (y / forecasts))
    heights = curve + y - forecasts
    return Points(positions, heights.clip(fit.family.support.lowest, Mean().ceiling(fit)))


def _interaction(fit: Posterior, pair: _Pair) -> Interaction:
    """Put the column with more values along the axis, with a curve for some values of the other."""

    def n_values(column: Input) -> int:
        return pd.Series(_seen_values(fit, column)).nunique()

    columns = [Input.named(fit.encoder, name) for name in pair.names]
    along, other = sorted(columns, key=n_values, reverse=True)
    held_values = _values_to_hold(fit, other)
    rows = quick_question(fit).sample
    curves = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Rounding may put a value that was seen just out of range.
        held = other.encoded(held_values.to_numpy())
    for encoded in held:
        curves.append(_effect(fit, along, other.set_to(rows, encoded)))

    means = np.stack([curve.mean for curve in curves], axis=1)  # (value, held value, class)
    shown = _least_additive_class(means)
    band = np.stack([curve.band[..., shown] for curve in curves], axis=-1)
    effect = replace(curves[0], series=list(held_values), mean=means[..., shown], band=band)
    classes = curves[0].series
    of_class = classes[shown] if len(classes) > 1 else None
    return Interaction(effect, other.name, pair.size, of_class)


def _values_to_hold(fit: Posterior, column: Input) -> pd.Index:
    """Return the commonest of its levels or few values, or else some quantiles."""
    seen = pd.Series(_seen_values(fit, column)).dropna()
    if column.is_category or seen.nunique() <= _MOST_LEVELS:
        return seen.value_counts().index[:_MOST_LEVELS].sort_values()
    return pd.Index(seen.quantile(_QUANTILES, interpolation="nearest").unique())


def _least_additive_class(means: np.ndarray) -> int:
    """Return the class whose means, (value, held value, class), main effects explain least."""
    by_held_value = means.mean(axis=0)
    by_value = means.mean(axis=1, keepdims=True)
    residuals = means - by_held_value - by_value + means.mean(axis=(0, 1))
    return int(np.abs(residuals).sum(axis=(0, 1)).argmax())
