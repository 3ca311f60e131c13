"""Weigh models by their forecasts of rows that they did not see (Yao et al. 2018)."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import optimize
from scipy.special import logsumexp, softmax

from pystan_mix.core.predictive import Predictive
from pystan_mix.core.rows import Rows

# Each member is credited with this many rows, so one that lost narrowly keeps a share of the tails.
_PRIOR_ROWS = 0.5
# An error counts no more once it is this many times the best member's largest.
_WILD = 1e6
# This stands in for a log density of minus infinity, which would make a softmax NaN.
LOWEST_LOG_DENSITY = -1e300
# The weights' logits are searched for within this distance of zero, so that no weight underflows.
_MOST_LOGIT = 30
# EM stops once no weight changes by this much.
_EM_TOLERANCE = 1e-6
# It is slow where members are nearly alike, so it also stops after so many steps.
_MOST_EM_STEPS = 5000
# So many give another optimiser its start.
_STARTING_EM_STEPS = 30
# A member without a posterior is tried at this weight, and must gain so many standard errors.
_LITTLE = 0.1
_CLEARLY = 1.0


class Score(NamedTuple):
    """How a member forecast the held-out rows."""

    log_density: np.ndarray
    errors: np.ndarray  # of the mean; zero for labels, and where any row is censored

    @classmethod
    def of(cls, law: Predictive, rows: Rows) -> Self:
        errors = np.zeros(len(rows))
        # The rows that escaped censoring are no fair sample by which to judge a mean.
        if not law.family.n_classes and rows.censored is None:
            errors = law.mean() - rows.y
        return cls(law.log_density(rows.y, rows.censored), errors)


class Balanced(NamedTuple):
    """The members' weights, and the sum of the two scores that they earn, in nats."""

    weights: np.ndarray
    score: float


def balanced_weights(scores: Sequence[Score], row_weights: np.ndarray | float = 1.0) -> Balanced:
    """Return the weights that serve both the density and the mean.

    By log score alone, a member that calls the hard rows noise wins, and spoils the mean there.
    So the mean is scored too, as a normal law with the best constant noise would score it.
    """
    log_densities = np.array([score.log_density for score in scores])
    densities = _relative_densities(log_densities)
    errors = _relative_errors(scores)
    per_row = np.broadcast_to(row_weights, errors.shape[1:])
    total_weight = per_row.sum()
    # The addition keeps the logarithm below finite for labels, whose errors are all zero.
    error_products = (errors * per_row) @ errors.T + 1e-300

    def loss_and_gradient(logits: np.ndarray) -> tuple[float, np.ndarray]:
        weights = softmax(logits)
        mixture = weights @ densities
        squared_error = weights @ error_products @ weights
        density_score = per_row @ np.log(mixture) + _PRIOR_ROWS * np.log(weights).sum()
        mean_loss = total_weight / 2 * np.log(squared_error)
        # This is the slope of the whole score in the weights.
        slope = densities @ (per_row / mixture) + _PRIOR_ROWS / weights
        slope -= total_weight * error_products @ weights / squared_error
        # The chain rule takes it through the softmax, and the loss has the other sign.
        gradient = weights * (weights @ slope - slope)
        return mean_loss - density_score, gradient

    start = np.log(stacking_weights(log_densities, per_row, _STARTING_EM_STEPS))
    bounds = [(-_MOST_LOGIT, _MOST_LOGIT)] * len(start)
    best = optimize.minimize(loss_and_gradient, start, jac=True, bounds=bounds)
    # The loss was of relative densities, so what they were divided by is put back.
    log_totals = logsumexp(log_densities, axis=0)
    return Balanced(softmax(best.x), float(per_row @ log_totals - best.fun))


def mean_weights(scores: Sequence[Score], row_weights: np.ndarray) -> np.ndarray:
    """Return the weights that serve the mean alone, by its squared error."""
    equal_densities = [Score(np.zeros_like(score.errors), score.errors) for score in scores]
    return balanced_weights(equal_densities, row_weights).weights


def sharpens(score: Score, others: Sequence[Score], row_weights: np.ndarray) -> bool:
    """Tell whether a little of a member clearly improves the others' mean, or their probabilities.

    This is the test of forecast encompassing (Harvey, Leybourne & Newbold 1998).
    """
    if score.errors.any():
        own, *errors = _relative_errors([score, *others])
        pooled = mean_weights(others, row_weights) @ errors
        gains = np.square(pooled) - np.square(pooled + _LITTLE * (own - pooled))
    else:
        log_densities = np.array([each.log_density for each in (score, *others)])
        own, *densities = _relative_densities(log_densities)
        pooled = stacking_weights(log_densities[1:], row_weights) @ densities + 1e-300
        gains = np.log(pooled + _LITTLE * (own - pooled)) - np.log(pooled)
    gains = gains * row_weights
    return bool(gains.mean() > _CLEARLY * gains.std() / np.sqrt(len(gains)))


def stacking_weights(
    log_densities: np.ndarray, row_weights: np.ndarray | float = 1.0, steps: int = _MOST_EM_STEPS
) -> np.ndarray:
    """Return the mixture of the (member, row) forecasts that scores best, by EM."""
    n_members, n_rows = log_densities.shape
    densities = _relative_densities(log_densities)
    weights = np.full(n_members, 1 / n_members)
    total = np.broadcast_to(row_weights, n_rows).sum() + n_members * _PRIOR_ROWS
    for _ in range(steps):
        previous = weights
        mixture = previous @ densities
        rows_explained = previous * (densities @ (row_weights / mixture))
        weights = (rows_explained + _PRIOR_ROWS) / total
        if np.abs(weights - previous).max() < _EM_TOLERANCE:
            break
    return weights


def _relative_densities(log_densities: np.ndarray) -> np.ndarray:
    """Return the densities (member, row) over each row's total, so that not all can underflow."""
    return softmax(np.maximum(log_densities, LOWEST_LOG_DENSITY), axis=0)


def _relative_errors(scores: Sequence[Score]) -> np.ndarray:
    """Return the errors (member, row) in units of the best member's largest.

    In the units of a wild member, the others' errors would vanish.
    """
    errors = np.nan_to_num([score.errors for score in scores])
    largest = np.abs(errors).max(axis=1)
    unit = largest[largest > 0].min(initial=np.inf)
    return np.clip(errors, -_WILD * unit, _WILD * unit) / unit
