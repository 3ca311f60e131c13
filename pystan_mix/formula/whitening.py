"""Make a series' errors independent, so that least squares can test what else is in it."""

from itertools import product
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

# The errors are AR(1) beside white noise. These run from none to nearly a random walk.
_CORRELATIONS = (0.3, 0.7, 0.9, 0.97, 0.999)
_INNOVATION_VARIANCES = np.logspace(-4, 2, 7)  # over that of the noise
_PERSISTENCES = (0.5, 0.9, 0.999)  # of the steps of a walk that is smoother still


class Whitening(NamedTuple):
    """After each value loses `correlation` times the one before, neighbours alone are related."""

    correlation: float
    root: np.ndarray  # the banded Cholesky factor of their covariance then
    persistence: float = 0.0  # any correlation that is left after that

    @classmethod
    def of(cls, correlation: float, innovation_variance: float, length: int) -> Self:
        bands = np.empty((2, length))
        bands[0] = innovation_variance + 1 + correlation**2
        bands[0, 0] = innovation_variance / (1 - correlation**2) + 1
        bands[1] = -correlation
        return cls(correlation, linalg.cholesky_banded(bands, lower=True))

    def __call__(self, columns: np.ndarray) -> np.ndarray:
        differences = _less_earlier(columns, self.correlation)
        steps = linalg.solve_banded((1, 0), self.root, differences, check_finite=False)
        whitened = _less_earlier(steps, self.persistence)
        whitened[0] *= np.sqrt(1 - self.persistence**2)
        return whitened

    @property
    def log_shrinkage(self) -> float:
        """Minus the log of its determinant."""
        return np.log(self.root[0]).sum() - np.log1p(-(self.persistence**2)) / 2


def _less_earlier(columns: np.ndarray, share: float) -> np.ndarray:
    differences = columns.copy()
    differences[1:] -= share * columns[:-1]
    return differences


def best_whitening(columns: np.ndarray, series: np.ndarray) -> Whitening:
    """Choose it by restricted likelihood, which allows for the columns that are fitted.

    The plain likelihood would credit those columns with a random walk's slow swings.
    """
    both = np.column_stack([linalg.orth(columns, rcond=1e-9), series])
    spare = len(series) - both.shape[1] + 1

    def loss(whitening: Whitening) -> float:
        (triangle,) = linalg.qr(whitening(both), mode="r", check_finite=False)
        *of_columns, left = np.abs(triangle.diagonal()) + 1e-150
        return whitening.log_shrinkage + np.log(of_columns).sum() + spare * np.log(left)

    settings = product(_CORRELATIONS, _INNOVATION_VARIANCES)
    whitenings = [Whitening.of(*each, len(series)) for each in settings]
    walk = whitenings[-1]
    smoother = [Whitening(walk.correlation, walk.root, each) for each in _PERSISTENCES]
    return min([*whitenings, *smoother], key=loss)
