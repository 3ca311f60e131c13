"""How far to stretch a mixture about its mean, from its forecasts of rows that it did not see."""

from typing import NamedTuple

import numpy as np
from scipy import optimize
from scipy.special import expit, logit

from pystan_mix.core.held_out import LEVEL
from pystan_mix.core.predictive import Part, Predictive
from pystan_mix.core.rows import Rows
from pystan_mix.diagnostics.calibration import inside
from pystan_mix.families.categorical import Categorical
from pystan_mix.stack.moving import moved

EVIDENCE = 2.0  # nats over all the rows: a likelihood-ratio test at about 5%
_SPREAD_RANGE = (0.5, 2.0)  # a stack that needs more is miscalibrated, and should say so
_KNOTS = 5  # of a profile
_KNOT_SD = 0.35  # the prior sd of its logarithm at each
_PROFILE_EVIDENCE = 6.0  # about 2%, for its four degrees of freedom


class Profile(NamedTuple):
    """A stretch that changes with the prediction, as when dear houses are harder to price."""

    predictions: list[float]
    logs: list[float]

    def __call__(self, means: np.ndarray) -> np.ndarray:
        return np.exp(np.interp(means, self.predictions, self.logs))


def stretched(pool: Predictive, factor: np.ndarray | float) -> Predictive:
    """Return a measurement's law stretched about its mean, or labels' with their log odds divided.

    Laplace's approximation draws probabilities towards each other, and so does pooling.
    """
    classes = pool.family.n_classes
    if np.isscalar(factor) and factor == 1:
        return pool
    if any(
        part.family.support.positive for part in pool.parts
    ):  # a stretch of log y moves the mean of y
        return moved(pool.stretched(factor), pool.mean())
    if not classes:
        return pool.stretched(factor)
    family = Categorical(n_classes=classes)
    parts = [
        Part(family, part.family.log_probabilities(part.f, part.given) / factor, {}, part.weights)
        for part in pool.parts
    ]
    return Predictive(tuple(parts))


def stretched_probabilities(draws: np.ndarray, factor: float) -> np.ndarray:
    """Do the same to a posterior's `mean_draws`, which for two classes are the second's."""
    if draws.ndim == 3:
        return expit(logit(draws) / factor)
    powers = draws ** (1 / factor)
    return powers / powers.sum(axis=-1, keepdims=True)


def unit_weights(rows: Rows) -> np.ndarray:
    """Return the rows' weights, with a mean of 1."""
    return np.ones(len(rows)) if rows.weights is None else rows.weights / rows.weights.mean()


def best_profile(pool: Predictive, rows: Rows) -> Profile | None:
    """Return the profile that scores best, if it clearly beats a constant stretch."""
    means = pool.mean()
    unit = unit_weights(rows)
    knots = np.unique(np.quantile(means, np.linspace(0.02, 0.98, _KNOTS)))
    if pool.discrete or len(knots) < 2 or not np.isfinite(knots).all():
        return None
    hats = np.column_stack([np.interp(means, knots, each) for each in np.eye(len(knots))])

    def loss(logs: np.ndarray) -> tuple[float, np.ndarray]:
        above, below = (
            unit * stretched(pool, np.exp(hats @ logs + step)).log_density(rows.y, rows.censored)
            for step in (1e-3, -1e-3)
        )
        pull = (logs - logs.mean()) / _KNOT_SD**2
        return pull @ logs / 2 - (above + below).sum() / 2, pull - (above - below) @ hats / 2e-3

    level = np.full(len(knots), np.log(_densest_spread(pool, rows, 0.0)))
    # The sd of a y whose logarithm is stretched would grow without limit.
    most = np.log(_SPREAD_RANGE[1]) if any(p.family.support.positive for p in pool.parts) else 3
    best = optimize.minimize(loss, level, jac=True, bounds=[(-3, most)] * len(knots), tol=1e-5)
    if not loss(level)[0] - best.fun > _PROFILE_EVIDENCE:
        return None
    return Profile(knots.tolist(), best.x.tolist())


def best_spread(pool: Predictive, rows: Rows) -> float:
    """Return the stretch that scores best, moved as far as its intervals' coverage asks.

    A mixture of calibrated forecasts that differ is too wide (arXiv 1106.1638).
    """
    densest = _densest_spread(pool, rows)
    return densest if pool.discrete else _covering_spread(pool, rows, densest)


def _densest_spread(pool: Predictive, rows: Rows, evidence: float = EVIDENCE) -> float:
    """Return the stretch with the best log density, or 1 unless it is clearly better."""

    def loss(factor: float) -> float:
        return -float(
            unit_weights(rows) @ stretched(pool, factor).log_density(rows.y, rows.censored)
        )

    best = optimize.minimize_scalar(loss, bounds=_SPREAD_RANGE, options={"xatol": 0.005})
    return float(best.x) if loss(1.0) - best.fun > evidence else 1.0


def _covering_spread(pool: Predictive, rows: Rows, factor: float) -> float:
    """Remove the part of the miss in coverage that chance does not explain.

    With heavy-tailed errors, the log density is best at a spread that covers too many.
    """

    def coverage(factor: float) -> float:
        covered = inside(stretched(pool, factor).pit(rows.y, rows.censored))
        return float(np.average(covered, weights=rows.weights))

    miss = coverage(factor) - LEVEL
    variance = LEVEL * (1 - LEVEL) / len(rows)
    # Forecasts that the density left alone are changed only on as much evidence: z² / 2 nats.
    if miss**2 / variance <= (2 * EVIDENCE if factor == 1 else 1):
        return factor
    goal = LEVEL + variance / miss  # empirical Bayes: a share 1 / z² of the miss is chance

    def remaining(factor: float) -> float:
        return (coverage(factor) - goal) / miss

    narrowest, widest = _SPREAD_RANGE
    limit = widest if miss < 0 else narrowest
    if remaining(limit) >= 0:
        return limit
    return float(optimize.bisect(remaining, factor, limit, xtol=0.002))
