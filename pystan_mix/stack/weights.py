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
_WILD = 1e6  # times the best member's largest error, beyond which an error counts no more


class Score(NamedTuple):
    """How a member forecast the held-out rows."""

    log_density: np.ndarray
    errors: np.ndarray  # of the mean; zero for labels and censored rows, which have none

    @classmethod
    def of(cls, law: Predictive, rows: Rows) -> Self:
        errors = np.zeros(len(rows))
        if not law.family.n_classes:
            errors = law.mean() - rows.y
        if rows.censored is not None:
            errors = np.where(rows.censored, 0, errors)
        return cls(law.log_density(rows.y, rows.censored), errors)

    def gain_over(self, other: "Score") -> float:
        """Return the nats per row by which its density is the better."""
        return float(np.mean(self.log_density - other.log_density))

    def mean_gain_over(self, other: "Score") -> float:
        """Return those by which its mean is the better, whatever its spread."""
        if not (self.errors.any() and other.errors.any()):
            return self.gain_over(other)
        size = np.abs(other.errors).max()  # so that no square overflows
        ratio = np.linalg.norm(other.errors / size) / np.linalg.norm(self.errors / size)
        return float(np.log(ratio))

    def clearly_beats(self, other: "Score") -> bool:
        """Tell whether its density is the better by two standard errors."""
        gaps = self.log_density - other.log_density
        return bool(gaps.mean() > 2 * gaps.std() / np.sqrt(len(gaps)))

    @property
    def has_uneven_errors(self) -> bool:
        """Whether they have the high kurtosis that an uneven noise, or outliers, would give."""
        squares = np.square(self.errors / (np.abs(self.errors).max() or 1))
        limit = 3 + 2 * np.sqrt(24 / len(squares))
        return bool(np.square(squares).mean() > limit * squares.mean() ** 2)


def balanced_weights(
    scores: Sequence[Score], row_weights: np.ndarray | float = 1.0
) -> tuple[np.ndarray, float]:
    """Return the weights that serve both the density and the mean, and their merit in nats.

    By log score alone, a member that calls the hard rows noise wins, and spoils the mean there.
    So the mean is scored too, as a normal law with the best constant noise would score it.
    """
    log_densities = np.array([score.log_density for score in scores])
    errors = np.nan_to_num([score.errors for score in scores])
    unit = np.broadcast_to(row_weights, errors.shape[1:])
    densities = softmax(np.maximum(log_densities, -1e300), axis=0)
    # In the units of the best member, so that a wild one does not make the others' errors vanish.
    sizes = np.abs(errors).max(axis=1)
    size = sizes[sizes > 0].min(initial=np.inf)
    errors = np.clip(errors, -_WILD * size, _WILD * size) / size
    products = (errors * unit) @ errors.T + 1e-300

    def loss(free: np.ndarray) -> tuple[float, np.ndarray]:
        weights = softmax(free)
        mixed = weights @ densities
        squares = weights @ products @ weights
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
    weights = np.full(count, 1 / count)
    densities = softmax(np.maximum(log_densities, -1e300), axis=0)
    for _ in range(5000):
        credit = weights * (densities @ (row_weights / (weights @ densities)))
        before = weights
        weights = (credit + _PRIOR_ROWS) / (rows + count * _PRIOR_ROWS)
        if np.abs(weights - before).max() < 1e-8:
            break
    return weights
