"""Are the probabilities of labels calibrated? A class should come true as often as is forecast."""

from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from pystan_mix.core.findings import Calibration, Finding

_FEWEST_ROWS = 20
_MOST_GROUPS, _ROWS_PER_GROUP = 10, 40
_SIGNIFICANCE = 0.01  # over all the classes
_SLACK = 0.03  # with many rows any miss is significant, so it must also be large enough to matter


class Reliability(NamedTuple):
    """One class's rows in groups of like probability (Hosmer & Lemeshow 1980)."""

    forecast: np.ndarray
    observed: np.ndarray
    error: np.ndarray  # the sd of `observed`, if the forecasts are right


def reliability(y: np.ndarray, probabilities: Any) -> dict[int, Reliability]:
    """Return each class's curve; of two classes, only the second's."""
    count, curves = int(np.clip(len(y) // _ROWS_PER_GROUP, 1, _MOST_GROUPS)), {}
    ties = np.random.default_rng(0).random(len(y))  # a table may be sorted by its y
    for code in range(probabilities.shape[1] == 2, probabilities.shape[1]):
        p = probabilities[:, code]
        groups = np.array_split(np.lexsort([ties, p]), count)
        # One more row's worth of doubt, since a rare class's count is far from normal.
        errors = [np.sqrt(p[g] @ (1 - p[g]) + 1) / len(g) for g in groups]
        means = [(p[g].mean(), (y[g] == code).mean()) for g in groups]
        forecast, observed = np.transpose(means)
        curves[code] = Reliability(forecast, observed, np.array(errors))
    return curves


def confusion(y: np.ndarray, probabilities: Any) -> np.ndarray:
    """Count the rows by their own class and their likeliest one, (observed, predicted)."""
    size = probabilities.shape[1]
    return np.bincount(y.astype(int) * size + probabilities.argmax(axis=1), None, size**2).reshape(
        size, size
    )


def judge_probabilities(y: np.ndarray, probabilities: np.ndarray, rows: str) -> Calibration:
    """Judge the worst class's curve. `rows` says which rows these are."""
    curves = reliability(y, probabilities).values()
    misses = [float(np.abs(each.observed - each.forecast).mean()) for each in curves]
    squares = [np.square((each.observed - each.forecast) / each.error) for each in curves]
    chances = [len(curves) * stats.chi2.sf(each.sum(), len(each)) for each in squares]
    summary = (
        f"Over {len(y):,} {rows}, a class's probability misses its frequency by at most "
        f"{100 * max(misses):.1f} percentage points on average, chance included."
    )
    if len(y) < _FEWEST_ROWS:
        cause, cure = (
            f"{len(y)} rows are too few to check the probabilities;",
            f"{_FEWEST_ROWS} are needed.",
        )
        return Calibration(None, summary, (Finding("unchecked", "care", cause, cure),))
    if not any(
        miss > _SLACK and p < _SIGNIFICANCE for miss, p in zip(misses, chances, strict=True)
    ):
        return Calibration(True, summary)
    cure = "The verdict says what to try."
    finding = Finding(
        "miscalibrated", "bad", f"The probabilities are off. {summary}", cure, {"miss": max(misses)}
    )
    return Calibration(False, summary, (finding,))
