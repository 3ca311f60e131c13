"""What a report says of the inputs: their ranking, their curves, and the strongest interaction."""

import warnings
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from pystan_mix.core.held_out import drawn_rows
from pystan_mix.core.posterior import Posterior
from pystan_mix.core.rows import Rows
from pystan_mix.effects.answers import Question
from pystan_mix.effects.columns import Input
from pystan_mix.tables import Column

# These bound the report's time and size, whatever the number of rows and draws.
_ROWS, _DRAWS, _MOST_CURVES, _MOST_PAIRED, _MOST_COUNTED = 200, 200, 11, 4, 5000
_IMPORTANT = 0.2  # of the largest importance
_MOST_LEVELS, _QUANTILES = 4, (0.1, 0.5, 0.9)  # at which an interaction's second column is held


@dataclass(frozen=True)
class Effect:
    """The average prediction as one column is set to each of `values`, with a 90% band."""

    column: Column
    values: np.ndarray
    series: list[Any]  # a curve for each: the classes if over two, or another column's values
    mean: np.ndarray  # (value, series)
    band: np.ndarray  # (2, value, series)
    seen: np.ndarray  # the column's values in some training rows
    # Some rows' values, or their levels' places, each off the curve by its held-out error.
    points: tuple[np.ndarray, np.ndarray] | None = None


@dataclass(frozen=True)
class Interaction:
    """One column's effect, at some values of the `other`."""

    effect: Effect
    other: str
    size: dict[str, float]
    of_class: Any  # of more than two, the one that it touches most; else None


@dataclass(frozen=True)
class Overview:
    importance: pd.DataFrame
    effects: list[Effect]
    interaction: Interaction | None  # None unless one is clearly there


def quick_question(fit: Posterior) -> Question:
    return Question(fit, most_rows=_ROWS, most_draws=_DRAWS, most_predictions=0)


def overview(fit: Posterior) -> Overview:
    question = quick_question(fit)
    ranking = question.importance()
    names = ranking.index[ranking["mean"] >= _IMPORTANT * ranking["mean"].max()]
    effects = [
        _with_points(fit, _effect(fit, Input.named(fit.encoder, name)))
        for name in names[:_MOST_CURVES]
    ]
    pairs = [
        (pair, question.interaction(*pair))
        for pair in combinations(ranking.index[:_MOST_PAIRED], 2)
    ]
    clear = [each for each in pairs if each[1]["lower"] > 0.02 * ranking["mean"].max()]
    strongest = max(clear, key=lambda each: each[1]["mean"], default=None)
    return Overview(ranking, effects, strongest and _interaction(fit, *strongest))


def _seen(fit: Posterior, column: Input) -> np.ndarray:
    most = _MOST_COUNTED if column.column.kind == "category" else _ROWS
    return column.values(fit.observations.sample(most).inputs)


def _effect(fit: Posterior, column: Input, rows: Rows | None = None) -> Effect:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the band shows where rows are few
        question = Question(fit, rows, most_rows=2 * _ROWS, most_draws=_DRAWS, most_predictions=0)
        table = question.effect(column.column.name)
    series = list(table["class"].unique()) if "class" in table else [""]
    mean, *band = table[["mean", "lower", "upper"]].to_numpy().T.reshape(3, -1, len(series))
    values = table["value"].to_numpy()[:: len(series)]
    return Effect(column.column, values, series, mean, np.array(band), _seen(fit, column))


def _with_points(fit: Posterior, effect: Effect) -> Effect:
    """Add partial residuals. Labels have none, and censored rows' would lie to one side."""
    checked = fit.checked
    if fit.job.labels or checked.censored is not None:
        return effect
    rows = checked.rows.take(some := drawn_rows(len(checked.rows)))
    at, grid = Input(fit.encoder, effect.column).values(rows.inputs), effect.values
    if effect.column.kind == "category":
        at, grid = pd.Index(grid).get_indexer(at), np.arange(len(grid))
    if not (inside := (grid[0] <= at) & (at <= grid[-1])).any():
        return effect
    along = [(each - grid[0]) / np.ptp(grid) for each in (at[inside], grid)]  # dates too
    curve = np.interp(along[0], along[1], effect.mean[:, 0])
    y, mean = rows.y[inside], checked.mean[some][inside]
    # Errors that grow with the mean are factors, so that no count or price falls below zero.
    factors = fit.family.support.multiplicative and mean.min() > 0
    return replace(effect, points=(at[inside], curve * (y / mean) if factors else curve + y - mean))


def _interaction(fit: Posterior, pair: tuple[str, str], size: dict[str, float]) -> Interaction:
    # The column with more values goes along the axis, and the other gets a curve for each.
    columns = [Input.named(fit.encoder, name) for name in pair]
    along, other = sorted(columns, key=lambda each: -pd.Series(_seen(fit, each)).nunique())
    seen = pd.Series(_seen(fit, other)).dropna()
    rows = quick_question(fit).sample
    if other.column.kind == "category" or seen.nunique() <= _MOST_LEVELS:
        held = seen.value_counts().index[:_MOST_LEVELS].sort_values()
    else:
        held = pd.Index(seen.quantile(_QUANTILES, interpolation="nearest").unique())
    outputs = fit.encoder.encode_column(other.column.name, held.to_numpy())
    each = [
        _effect(fit, along, rows.with_inputs(other.set_to(rows.inputs, row))) for row in outputs
    ]
    means = np.stack([one.mean for one in each], axis=1)  # (value, held, class)
    joint = means - means.mean(axis=0) - means.mean(axis=1, keepdims=True) + means.mean(axis=(0, 1))
    k = int(np.abs(joint).sum(axis=(0, 1)).argmax())
    band = np.stack([one.band[..., k] for one in each], axis=-1)
    effect = replace(each[0], series=list(held), mean=means[..., k], band=band)
    of_class = each[0].series[k] if means.shape[2] > 1 else None
    return Interaction(effect, other.column.name, size, of_class)
