"""Weigh models by their forecasts of rows that they did not see (Yao et al. 2018)."""

import numpy as np
from scipy import optimize
from scipy.special import softmax

from pystan_mix.core.held_out import LEVEL
from pystan_mix.core.predictive import Predictive
from pystan_mix.diagnostics.calibration import inside

# Each member is credited with this many rows, so one that lost narrowly keeps a share of the tails.
_PRIOR_ROWS = 0.5
_SPREAD_RANGE = (0.5, 2.0)  # a stack that needs more is miscalibrated, and should say so
_SPREAD_EVIDENCE = 2.0  # nats over all the rows: a likelihood-ratio test at about 5%


def stacking_weights(log_densities: np.ndarray) -> np.ndarray:
    """Return the mixture of the (member, row) forecasts that scores best, by EM."""
    count, rows = log_densities.shape
    weights = np.full(count, 1 / count)
    for _ in range(5000):
        credit = softmax(np.log(weights)[:, None] + log_densities, axis=0).sum(axis=1)
        before, weights = weights, (credit + _PRIOR_ROWS) / (rows + count * _PRIOR_ROWS)
        if np.abs(weights - before).max() < 1e-8:
            break
    return weights


def best_spread(pool: Predictive, y: np.ndarray) -> float:
    """Return the stretch that scores best, moved as far as its intervals' coverage asks.

    A mixture of calibrated forecasts that differ is too wide (arXiv 1106.1638).
    """
    return _covering_spread(pool, y, _densest_spread(pool, y))


def _densest_spread(pool: Predictive, y: np.ndarray) -> float:
    """Return the stretch with the best log density, or 1 unless it is clearly better."""

    def loss(factor: float) -> float:
        return -float(pool.stretched(factor).log_density(y).sum())

    best = optimize.minimize_scalar(loss, bounds=_SPREAD_RANGE, options={"xatol": 0.005})
    return float(best.x) if loss(1.0) - best.fun > _SPREAD_EVIDENCE else 1.0


def _covering_spread(pool: Predictive, y: np.ndarray, factor: float) -> float:
    """Remove the part of the miss in coverage that chance does not explain.

    With heavy-tailed errors, the log density is best at a spread that covers too many.
    """

    def coverage(factor: float) -> float:
        return float(inside(pool.stretched(factor).tail(y)).mean())

    miss, variance = coverage(factor) - LEVEL, LEVEL * (1 - LEVEL) / len(y)
    # Forecasts that the density left alone are changed only on as much evidence: z² / 2 nats.
    if miss**2 / variance <= (2 * _SPREAD_EVIDENCE if factor == 1 else 1):
        return factor
    goal = LEVEL + variance / miss  # empirical Bayes: a share 1 / z² of the miss is chance

    def remaining(factor: float) -> float:
        return (coverage(factor) - goal) / miss

    limit = _SPREAD_RANGE[miss < 0]
    if remaining(limit) >= 0:
        return limit
    return float(optimize.bisect(remaining, factor, limit, xtol=0.002))
