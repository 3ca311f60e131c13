"""How far to stretch a mixture about its mean, from its forecasts of rows that it did not see."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import optimize
from scipy.special import expit, logit

from pystan_mix.core.held_out import LEVEL
from pystan_mix.core.predictive import Part, Predictive
from pystan_mix.core.rows import Rows
from pystan_mix.diagnostics.calibration import inside
from pystan_mix.families.categorical import Categorical
from pystan_mix.stack.moving import is_positive, moved

# An option must gain so many nats over all the rows, which is a likelihood-ratio test at about 5%.
EVIDENCE = 2.0
# A stack that needs a stretch beyond these two is miscalibrated, and should say so.
_NARROWEST = 0.5
_WIDEST = 2.0
_STEPS = 8  # towards either, in the search for a stretch that covers
# A profile is linear between so many knots, which are quantiles of the predictions.
_KNOTS = 5
# The prior sd of its logarithm at each knot, which keeps it near a constant stretch.
_KNOT_SD = 0.35
# That logarithm is searched for within this distance of zero.
_MOST_LOG_STRETCH = 3
# A profile must gain so many nats, which is a test at about 2% for its four degrees of freedom.
_PROFILE_EVIDENCE = 6.0
# The slope of a log density in the log stretch is found by central differences with this step.
_DIFFERENCE_STEP = 1e-3


class Profile(NamedTuple):
    """A stretch that changes with the prediction, as when dear houses are harder to price."""

    predictions: list[float]  # at the knots
    logs: list[float]  # of the stretch at each

    def __call__(self, means: np.ndarray) -> np.ndarray:
        return np.exp(np.interp(means, self.predictions, self.logs))


def stretched(pool: Predictive, factor: np.ndarray | float) -> Predictive:
    """Return a measurement's law stretched about its mean, or labels' with their log odds divided.

    Laplace's approximation draws probabilities towards each other, and so does pooling.
    """
    if np.isscalar(factor) and factor == 1:
        return pool
    if _has_positive_part(pool):
        # A stretch of log y moves the mean of y, which is then put back.
        return moved(pool.stretched(factor), pool.mean())
    n_classes = pool.family.n_classes
    if not n_classes:
        return pool.stretched(factor)
    family = Categorical(n_classes=n_classes)
    parts = []
    for part in pool.parts:
        log_probabilities = part.family.log_probabilities(part.f, part.given)
        parts.append(Part(family, log_probabilities / factor, {}, part.weights))
    return Predictive(tuple(parts))


def stretched_probabilities(draws: np.ndarray, factor: float) -> np.ndarray:
    """Do the same to a posterior's `mean_draws`, which for two classes are the second's."""
    has_two_classes = draws.ndim == 3  # With more, a fourth axis has each one's probability.
    if has_two_classes:
        return expit(logit(draws) / factor)
    powers = draws ** (1 / factor)
    return powers / powers.sum(axis=-1, keepdims=True)


def unit_weights(rows: Rows) -> np.ndarray:
    """Return the rows' weights, with a mean of 1."""
    if rows.weights is None:
        return np.ones(len(rows))
    return rows.weights / rows.weights.mean()


def best_profile(pool: Predictive, rows: Rows, design_effect: float = 1.0) -> Profile | None:
    """Return the profile that scores best, if it clearly beats a constant stretch."""
    means = pool.mean()
    row_weights = unit_weights(rows)
    knots = np.unique(np.quantile(means, np.linspace(0.02, 0.98, _KNOTS)))
    n_knots = len(knots)
    if pool.discrete or n_knots < 2 or not np.isfinite(knots).all():
        return None
    # This matrix, (row, knot), interpolates values at the knots to the rows.
    basis = np.column_stack([np.interp(means, knots, one_hot) for one_hot in np.eye(n_knots)])

    def row_scores(log_stretch: np.ndarray) -> np.ndarray:
        law = stretched(pool, np.exp(log_stretch))
        return row_weights * law.log_density(rows.y, rows.censored)

    def loss_and_gradient(logs: np.ndarray) -> tuple[float, np.ndarray]:
        """Return those of minus the log posterior of the profile's logarithms."""
        above = row_scores(basis @ logs + _DIFFERENCE_STEP)
        below = row_scores(basis @ logs - _DIFFERENCE_STEP)
        score = (above + below).sum() / 2
        score_gradient = (above - below) @ basis / (2 * _DIFFERENCE_STEP)
        penalty_gradient = (logs - logs.mean()) / _KNOT_SD**2
        penalty = penalty_gradient @ logs / 2
        return penalty - score, penalty_gradient - score_gradient

    constant = np.full(n_knots, np.log(_densest_spread(pool, rows, evidence=0.0)))
    # The sd of a y whose logarithm is stretched would grow without limit.
    highest = np.log(_WIDEST) if _has_positive_part(pool) else _MOST_LOG_STRETCH
    bounds = [(-_MOST_LOG_STRETCH, highest)] * n_knots
    best = optimize.minimize(loss_and_gradient, constant, jac=True, bounds=bounds, tol=1e-4)
    constant_loss, _ = loss_and_gradient(constant)
    if constant_loss - best.fun > design_effect * _PROFILE_EVIDENCE:
        return Profile(knots.tolist(), best.x.tolist())
    return None


def best_spread(pool: Predictive, rows: Rows, design_effect: float = 1.0) -> float:
    """Return the stretch that scores best, moved as far as its intervals' coverage asks.

    A mixture of calibrated forecasts that differ is too wide (arXiv 1106.1638).
    """
    densest = _densest_spread(pool, rows, design_effect * EVIDENCE)
    return densest if pool.discrete else _covering_spread(pool, rows, densest, design_effect)


def _densest_spread(pool: Predictive, rows: Rows, evidence: float) -> float:
    """Return the stretch with the best log density, or 1 unless it is clearly better."""

    def loss(factor: float) -> float:
        log_densities = stretched(pool, factor).log_density(rows.y, rows.censored)
        return -float(unit_weights(rows) @ log_densities)

    best = optimize.minimize_scalar(loss, bounds=(_NARROWEST, _WIDEST), options={"xatol": 0.01})
    gain = loss(1.0) - best.fun
    return float(best.x) if gain > evidence else 1.0


def _covering_spread(pool: Predictive, rows: Rows, densest: float, design_effect: float) -> float:
    """Remove the part of the miss in coverage that chance does not explain.

    With heavy-tailed errors, the log density is best at a spread that covers too many.
    """

    def coverage(factor: float) -> float:
        covered = inside(stretched(pool, factor).pit(rows.y, rows.censored))
        return float(np.average(covered, weights=rows.weights))

    miss = coverage(densest) - LEVEL
    chance_variance = design_effect * LEVEL * (1 - LEVEL) / len(rows)
    z_squared = miss**2 / chance_variance
    # Forecasts that the density left alone are changed only on as much evidence: z² / 2 nats.
    least_z_squared = 2 * EVIDENCE if densest == 1 else 1
    if z_squared <= least_z_squared:
        return densest
    # By empirical Bayes, a share 1 / z² of the miss is chance, and that much is left.
    goal = LEVEL + chance_variance / miss

    def share_to_remove(factor: float) -> float:
        return (coverage(factor) - goal) / miss

    # A skewed law that is stretched about its mean covers more and then less, as its bulk moves
    # away. So the goal is sought in steps, and the nearest stretch that meets it is taken.
    limit = _WIDEST if miss < 0 else _NARROWEST
    left = {densest: share_to_remove(densest)}
    for near, far in pairwise(np.linspace(densest, limit, _STEPS + 1).tolist()):
        left[far] = share_to_remove(far)
        if left[far] < 0:
            return float(optimize.bisect(share_to_remove, near, far, xtol=0.002))
    # None meets it, so take the one that comes closest, and the farthest of any that tie.
    return min(reversed(left), key=left.__getitem__)


def _has_positive_part(pool: Predictive) -> bool:
    return any(is_positive(part) for part in pool.parts)
