"""The bounds that a target seems to have, and how far some forecasts ignore them."""

from typing import NamedTuple

import numpy as np

from pystan_mix.core.held_out import LEVEL
from pystan_mix.core.predictive import Predictive
from pystan_mix.core.rows import Rows

# A bound is plain if forecasts expect so many rows beyond it. None would come once in a hundred.
_PLAIN_ROWS = np.log(100)


class Bounds(NamedTuple):
    """The ends of a range that holds every y. Either may be infinite."""

    lowest: float
    highest: float

    def are_passed(self, intervals: np.ndarray) -> np.ndarray:
        """Tell for each interval whether it passes either, as (row, 2)."""
        return np.c_[intervals[:, 0] < self.lowest, intervals[:, 1] > self.highest]


class Spill(NamedTuple):
    """What some forecasts put beyond the bounds."""

    in_some_interval: bool
    is_plain: bool  # too much for it to be chance that no row is there


def bounds_of(rows: Rows, tops: tuple[float, ...] = (1,)) -> Bounds:
    """Return zero if no y is below it, and then the least of the `tops` that none is above."""
    may_be_below = rows.censored is not None and ((rows.censored < 0) & (rows.y == 0)).any()
    if rows.y.min() < 0 or may_be_below:
        return Bounds(-np.inf, np.inf)
    if rows.units is not None or rows.follow_up is not None:
        return Bounds(0, np.inf)
    return Bounds(0, min((top for top in tops if rows.y.max() <= top), default=np.inf))


def spill(law: Predictive, rows: Rows) -> Spill:
    """Take the forecasts of some rows."""
    bounds = bounds_of(rows)
    support = law.family.support

    def beyond(margin: float) -> np.ndarray:
        chances = np.zeros((2, len(rows)))
        if bounds.lowest > support.lowest:
            chances[0] = law.tail(np.full(len(rows), bounds.lowest - margin))
        if bounds.highest < support.highest:
            chances[1] = law.tail(np.full(len(rows), bounds.highest + margin), upper=True)
        return chances

    # A measurement that was rounded may lie half a unit further.
    rounding = 0 if (rows.y % 1).any() else 0.5
    expected_rows = beyond(rounding).sum(axis=0) @ rows.counts
    return Spill(bool(beyond(0).max() > (1 - LEVEL) / 2), bool(expected_rows > _PLAIN_ROWS))
