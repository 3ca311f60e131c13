"""Weigh models by their forecasts of rows that they did not see (Yao et al. 2018)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import optimize
from scipy.special import logsumexp, ndtr, softmax

from pystan_mix.diagnostics.calibration import LEVEL

# Each member is credited with this many rows, so one that lost narrowly keeps a share of the tails.
_PRIOR_ROWS = 0.5
_REPLICATES = 1000
_SPREAD_RANGE = (0.5, 2.0)
_SPREAD_EVIDENCE = 2.0  # nats over all the rows: a likelihood-ratio test at about 5%


@dataclass(frozen=True, eq=False)
class Forecasts:
    """For each row a mixture of normals. All three arrays are (row, component)."""

    means: np.ndarray
    sds: np.ndarray
    weights: np.ndarray

    @classmethod
    def even(cls, means: np.ndarray, sds: np.ndarray) -> Self:
        return cls(means, sds, np.full(means.shape, 1 / means.shape[1]))

    @classmethod
    def pooled(cls, members: Sequence["Forecasts"], shares: np.ndarray) -> Self:
        weights = [share * each.weights for each, share in zip(members, shares, strict=True)]
        means, sds = [each.means for each in members], [each.sds for each in members]
        return cls(np.hstack(means), np.hstack(sds), np.hstack(weights))

    def spread(self, factor: float) -> Self:
        """Return them stretched about their means."""
        centre = self.mean()[:, None]
        return type(self)(centre + factor * (self.means - centre), factor * self.sds, self.weights)

    def mean(self) -> np.ndarray:
        return (self.weights * self.means).sum(axis=1)

    def log_density(self, y: np.ndarray) -> np.ndarray:
        terms = -0.5 * np.square((y[:, None] - self.means) / self.sds)
        return logsumexp(terms, b=self.weights / (np.sqrt(2 * np.pi) * self.sds), axis=1)

    def pit(self, y: np.ndarray) -> np.ndarray:
        return (self.weights * ndtr((y[:, None] - self.means) / self.sds)).sum(axis=1)

    def coverage(self, y: np.ndarray) -> float:
        """Return the share of the rows inside their intervals at `LEVEL`."""
        return float(np.mean(np.abs(self.pit(y) - 0.5) <= LEVEL / 2))

    def interval(self) -> np.ndarray:
        """Return the intervals at `LEVEL`, (row, 2), by simulation."""
        copies = -(-_REPLICATES // self.means.shape[1])
        means, sds, weights = (np.tile(each, copies) for each in vars(self).values())
        values = np.random.default_rng(0).normal(means, sds)
        ends = [(1 - LEVEL) / 2, (1 + LEVEL) / 2]
        return np.quantile(values, ends, axis=1, weights=weights, method="inverted_cdf").T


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


def best_spread(pool: Forecasts, y: np.ndarray) -> float:
    """Return the stretch that scores best, moved as far as its intervals' coverage asks.

    A mixture of calibrated forecasts that differ is too wide (arXiv 1106.1638).
    """
    return _covering_spread(pool, y, _densest_spread(pool, y))


def _densest_spread(pool: Forecasts, y: np.ndarray) -> float:
    """Return the stretch with the best log density, or 1 unless it is clearly better."""

    def loss(factor: float) -> float:
        return -float(pool.spread(factor).log_density(y).sum())

    best = optimize.minimize_scalar(loss, bounds=_SPREAD_RANGE, options={"xatol": 0.005})
    return float(best.x) if loss(1.0) - best.fun > _SPREAD_EVIDENCE else 1.0


def _covering_spread(pool: Forecasts, y: np.ndarray, factor: float) -> float:
    """Remove the part of the miss in coverage that chance does not explain.

    With heavy-tailed errors, the log density is best at a spread that covers too many.
    """
    miss, variance = pool.spread(factor).coverage(y) - LEVEL, LEVEL * (1 - LEVEL) / len(y)
    # Forecasts that the density left alone are changed only on as much evidence: z² / 2 nats.
    if miss**2 / variance <= (2 * _SPREAD_EVIDENCE if factor == 1 else 1):
        return factor
    goal = LEVEL + variance / miss  # empirical Bayes: a share 1 / z² of the miss is chance

    def remaining(factor: float) -> float:
        return (pool.spread(factor).coverage(y) - goal) / miss

    limit = _SPREAD_RANGE[miss < 0]
    if remaining(limit) >= 0:
        return limit
    return float(optimize.bisect(remaining, factor, limit, xtol=0.002))
