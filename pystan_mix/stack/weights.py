"""Weigh models by their forecasts of rows that they did not see (Yao et al. 2018)."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import optimize
from scipy.special import logsumexp, softmax

from pystan_mix.core.observations import Observations
from pystan_mix.core.predictive import Predictive

# Each member is credited with this many rows, so one that lost narrowly keeps a share of the tails.
_PRIOR_ROWS = 0.5
_WILD = 1e6


class Score(NamedTuple):
    """How a member forecast the held-out rows."""

    log_density: np.ndarray
    errors: np.ndarray  # of the mean; zero for labels and censored rows, which have none

    @classmethod
    def of(cls, law: Predictive, rows: Observations) -> Self:
        errors = np.zeros(len(rows))
        if not law.parts[0].family.n_classes:
            errors = np.where(0 if rows.censored is None else rows.censored, 0, law.mean() - rows.y)
        return cls(law.log_density(rows.y, rows.censored), errors)


def balanced_weights(
    scores: Sequence[Score], row_weights: np.ndarray | float = 1.0
) -> tuple[np.ndarray, float]:
    """Return the weights that serve both the density and the mean, and their merit in nats.

    By log score alone, a member that calls the hard rows noise wins, and spoils the mean there.
    So the mean is scored too, as a normal law with the best constant noise would score it.
    """
    log_densities, errors = (np.array(each) for each in zip(*scores, strict=True))
    unit = np.broadcast_to(row_weights, errors.shape[1:])
    densities = softmax(np.maximum(log_densities, -1e300), axis=0)
    # In the units of the best member, so that a wild one does not make the others' errors vanish.
    sizes = np.abs(errors := np.nan_to_num(errors)).max(axis=1)
    size = sizes[sizes > 0].min(initial=np.inf)
    errors = np.clip(errors, -_WILD * size, _WILD * size) / size
    products = (errors * unit) @ errors.T + 1e-300

    def loss(free: np.ndarray) -> tuple[float, np.ndarray]:
        weights = softmax(free)
        mixed, squares = weights @ densities, weights @ products @ weights
        merit = unit @ np.log(mixed) + _PRIOR_ROWS * np.log(weights).sum()
        slope = densities @ (unit / mixed) + _PRIOR_ROWS / weights
        slope -= unit.sum() * products @ weights / squares
        return unit.sum() / 2 * np.log(squares) - merit, weights * (weights @ slope - slope)

    start = np.log(stacking_weights(log_densities, unit))
    best = optimize.minimize(loss, start, jac=True, bounds=[(-30, 30)] * len(start))
    return softmax(best.x), float(unit @ logsumexp(log_densities, axis=0) - best.fun)


def mean_weights(scores: Sequence[Score], row_weights: np.ndarray) -> np.ndarray:
    """Return the weights that serve the mean alone, by its squared error."""
    flat = [Score(np.zeros_like(each.errors), each.errors) for each in scores]
    return balanced_weights(flat, row_weights)[0]


def stacking_weights(
    log_densities: np.ndarray, row_weights: np.ndarray | float = 1.0
) -> np.ndarray:
    """Return the mixture of the (member, row) forecasts that scores best, by EM."""
    count, rows = log_densities.shape
    weights, densities = (
        np.full(count, 1 / count),
        softmax(np.maximum(log_densities, -1e300), axis=0),
    )
    for _ in range(5000):
        credit = weights * (densities @ (row_weights / (weights @ densities)))
        before, weights = weights, (credit + _PRIOR_ROWS) / (rows + count * _PRIOR_ROWS)
        if np.abs(weights - before).max() < 1e-8:
            break
    return weights
