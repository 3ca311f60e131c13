"""Do forecasts average to y? Student's t and the log-normal need not, however well they score."""

from typing import NamedTuple

import numpy as np
from scipy import stats

_MOST_LEVELS = 12  # a column with more values is a measurement
_FEWEST_ROWS = 20
_SLACK = 0.05  # of the errors' sd: with many rows any miss is significant, so it must also matter


class Miss(NamedTuple):
    """How far the forecasts' average is from y's, in all the rows or in those of one level."""

    chance: float  # of so large a miss, allowing for the number of places that were searched
    column: int | None
    rows: np.ndarray  # true for those of the level
    forecast: float
    observed: float
    sds: float  # the miss, over the sd of the errors


def worst_miss(inputs: np.ndarray, y: np.ndarray, means: np.ndarray) -> Miss | None:
    """Return the miss that chance explains least, of those that are large enough to matter."""
    levels = [
        (column, values == level)
        for column, values in enumerate(inputs.T)
        if 1 < len(distinct := np.unique(values)) <= _MOST_LEVELS
        for level in distinct
    ]
    # All the rows get one half of the error rate, and the levels share the other.
    places: list[tuple[int | None, np.ndarray, int]] = [(None, np.ones(len(y), bool), 2)]
    places += [(column, rows, 2 * len(levels)) for column, rows in levels]
    unit = np.abs(y).max() or 1.0  # so that no square overflows
    errors = np.clip(means / unit - y / unit, -1e100, 1e100)
    misses = []
    for column, rows, searched in places:
        if rows.sum() < _FEWEST_ROWS or not errors[rows].std():
            continue
        sd = errors[rows].std()
        # A few rows may all have missed a long tail, and would then seem surer than they are.
        if rows.sum() < 5 * _FEWEST_ROWS:
            sd = max(sd, errors.std())
        sds = abs(errors[rows].mean()) / sd
        chance = searched * 2 * stats.t.sf(sds * np.sqrt(rows.sum()), rows.sum() - 1)
        if sds > _SLACK:
            misses.append(Miss(chance, column, rows, means[rows].mean(), y[rows].mean(), sds))
    return min(misses, key=lambda each: each.chance, default=None)
