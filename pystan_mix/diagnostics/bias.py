"""Do forecasts average to y? Student's t and the log-normal need not, however well they score."""

from typing import NamedTuple

import numpy as np
from scipy import stats

# A column with more values is a measurement, and its levels are not searched.
_MOST_LEVELS = 12
# The average of fewer rows is too far from normal to be tested.
_FEWEST_ROWS = 20
# Fewer rows than this may all have missed a long tail, and would then seem surer than they are.
_ROWS_FOR_OWN_SD = 100
# With many rows any miss is significant, so it must also be above this share of the errors' sd.
_SLACK = 0.05


class Miss(NamedTuple):
    """How far the forecasts' average is from y's, in all the rows or in those of one level."""

    chance: float  # of so large a miss, allowing for the number of places that were searched
    column: int | None
    rows: np.ndarray  # true for those of the level
    forecast: float
    observed: float
    sds: float  # the miss, over the sd of the errors


class _Subset(NamedTuple):
    """Some rows in which a miss is looked for."""

    column: int | None  # whose level they are, or None for all the rows
    rows: np.ndarray  # true for each of them
    bonferroni: int  # the factor on its p-value


def worst_miss(
    inputs: np.ndarray, y: np.ndarray, means: np.ndarray, design_effect: float = 1.0
) -> Miss | None:
    """Return the miss that chance explains least, of those that are large enough to matter."""
    # In this unit, and within these limits, no square overflows.
    unit = np.abs(y).max() or 1.0
    errors = np.clip(means / unit - y / unit, -1e100, 1e100)
    misses = []
    for column, rows, bonferroni in _subsets(inputs):
        n_rows = rows.sum()
        if n_rows < _FEWEST_ROWS:
            continue
        sd = errors[rows].std()
        if sd == 0:
            continue
        if n_rows < _ROWS_FOR_OWN_SD:
            sd = max(sd, errors.std())
        sds = abs(errors[rows].mean()) / sd
        if sds > _SLACK:
            # This is a two-sided t test.
            chance = bonferroni * 2 * stats.t.sf(sds * np.sqrt(n_rows / design_effect), n_rows - 1)
            misses.append(Miss(chance, column, rows, means[rows].mean(), y[rows].mean(), sds))
    return min(misses, key=lambda miss: miss.chance, default=None)


def _subsets(inputs: np.ndarray) -> list[_Subset]:
    """Return all the rows, and then those of each level of each column with few values."""
    levels = []
    for column, values in enumerate(inputs.T):
        distinct = np.unique(values)
        if 1 < len(distinct) <= _MOST_LEVELS:
            levels += [(column, values == level) for level in distinct]
    # All the rows get one half of the error rate, and the levels share the other.
    subsets = [_Subset(None, np.ones(len(inputs), bool), bonferroni=2)]
    subsets += [_Subset(column, rows, bonferroni=2 * len(levels)) for column, rows in levels]
    return subsets
