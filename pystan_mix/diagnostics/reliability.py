"""Are the probabilities of labels calibrated? A class should come true as often as is forecast."""

from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from pystan_mix.core.findings import Calibration, Finding

# As for intervals, fewer rows than this are not judged.
_FEWEST_ROWS = 20
# Hosmer & Lemeshow's groups are tenths of the rows.
_MOST_GROUPS = 10
# A short table gets fewer groups, so that each has about so many rows to fix its frequency.
_ROWS_PER_GROUP = 40
# This is over all the classes together.
_SIGNIFICANCE = 0.01
# With many rows any miss is significant, so it must also be large enough to matter.
_SLACK = 0.03


class Reliability(NamedTuple):
    """One class's rows in groups of like probability (Hosmer & Lemeshow 1980)."""

    forecast: np.ndarray
    observed: np.ndarray
    error: np.ndarray  # the sd of `observed`, if the forecasts are right


def reliability(y: np.ndarray, probabilities: Any) -> dict[int, Reliability]:
    """Return each class's curve; of two classes, only the second's."""
    n_groups = int(np.clip(len(y) // _ROWS_PER_GROUP, 1, _MOST_GROUPS))
    n_classes = probabilities.shape[1]
    codes = [1] if n_classes == 2 else range(n_classes)
    # Ties are broken at random, since a table may be sorted by its y.
    tie_breaker = np.random.default_rng(0).random(len(y))
    curves = {}
    for code in codes:
        probability = probabilities[:, code]
        order = np.lexsort([tie_breaker, probability])
        curves[code] = _curve(probability, y == code, np.array_split(order, n_groups))
    return curves


def _curve(probability: np.ndarray, came_true: np.ndarray, groups: list[np.ndarray]) -> Reliability:
    forecast = []
    observed = []
    error = []
    for rows in groups:
        forecast.append(probability[rows].mean())
        observed.append(came_true[rows].mean())
        # The count's variance gets one more row's worth, since a rare class's is far from normal.
        variance = probability[rows] @ (1 - probability[rows]) + 1
        error.append(np.sqrt(variance) / len(rows))
    return Reliability(np.array(forecast), np.array(observed), np.array(error))


def confusion(y: np.ndarray, probabilities: Any) -> np.ndarray:
    """Count the rows by their own class and their likeliest one, (observed, predicted)."""
    n_classes = probabilities.shape[1]
    cells = y.astype(int) * n_classes + probabilities.argmax(axis=1)
    return np.bincount(cells, minlength=n_classes**2).reshape(n_classes, n_classes)


def judge_probabilities(
    y: np.ndarray, probabilities: np.ndarray, rows: str, design_effect: float = 1.0
) -> Calibration:
    """Judge the worst class's curve. `rows` says which rows these are."""
    curves = [
        Reliability(forecast, observed, error * np.sqrt(design_effect))
        for forecast, observed, error in reliability(y, probabilities).values()
    ]
    worst_miss = max(_mean_miss(curve) for curve in curves)
    summary = (
        f"Over {len(y):,} {rows}, a class's probability misses its frequency by at most "
        f"{100 * worst_miss:.1f} percentage points on average, chance included."
    )
    if len(y) < _FEWEST_ROWS:
        cause = f"{len(y)} rows are too few to check the probabilities;"
        finding = Finding("unchecked", "care", cause, f"{_FEWEST_ROWS} are needed.")
        return Calibration(None, summary, (finding,))
    if not any(_is_off(curve, n_tests=len(curves)) for curve in curves):
        return Calibration(True, summary)
    cause = f"The probabilities are off. {summary}"
    cure = "The verdict says what to try."
    finding = Finding("miscalibrated", "bad", cause, cure, {"miss": worst_miss})
    return Calibration(False, summary, (finding,))


def _mean_miss(curve: Reliability) -> float:
    return float(np.abs(curve.observed - curve.forecast).mean())


def _is_off(curve: Reliability, n_tests: int) -> bool:
    """Tell whether its miss matters, and is significant by Bonferroni's rule for so many tests."""
    squares = np.square((curve.observed - curve.forecast) / curve.error)
    chance = n_tests * stats.chi2.sf(squares.sum(), len(squares))
    return _mean_miss(curve) > _SLACK and chance < _SIGNIFICANCE
