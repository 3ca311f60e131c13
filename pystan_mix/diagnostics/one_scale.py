"""Score densities and probabilities on one scale.

Each distinct y gets the cell that reaches halfway to its neighbours, and a law is scored by the
probability of that cell over its width. For whole numbers that is their rounding, and for values
that lie close together it is the density.
"""

import numpy as np

from pystan_mix.core.predictive import Predictive
from pystan_mix.core.rows import Rows

_LEAST_SHARE = 1e-7  # of a tail, below which a difference of two tails is mostly rounding error


def log_scores(law: Predictive, rows: Rows) -> np.ndarray:
    """Return each row's. A censored row has the log probability of its tail, under any law."""
    distinct, places = np.unique(rows.y, return_inverse=True)
    gaps = np.diff(distinct) if len(distinct) > 1 else np.ones(1)
    low = rows.y - np.r_[gaps[0], gaps][places] / 2
    high = rows.y + np.r_[gaps, gaps[-1]][places] / 2

    # The tail on the cell's own side keeps its digits.
    up_to_high = law.tail(high)
    is_upper = up_to_high > 0.5
    outer = np.where(is_upper, law.tail(low, upper=True), up_to_high)
    inner = np.empty(len(rows))
    inner[is_upper] = law.take(is_upper).tail(high[is_upper], upper=True)
    inner[~is_upper] = law.take(~is_upper).tail(low[~is_upper])

    at_y = law.log_density(rows.y, rows.censored)
    with np.errstate(divide="ignore", invalid="ignore"):
        of_cell = np.log(outer - inner) - np.log(high - low)
    is_measurable = outer - inner > _LEAST_SHARE * outer
    if rows.censored is not None:
        is_measurable &= rows.censored == 0
    return np.where(is_measurable, of_cell, at_y)
