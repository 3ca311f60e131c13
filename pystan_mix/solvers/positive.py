"""A normal law of the coefficients, cut to where those of monotone curves are positive."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize
from scipy.special import log_ndtr, ndtri_exp

from pystan_mix.solvers.precision import Factor

_SWEEPS = 30  # of Gibbs's sampler, whose whitened coordinates are linked only by the bounds


@dataclass(frozen=True, eq=False)
class Constraint:
    """It works on the few coefficients that it bounds, and the others follow by regression."""

    mean: np.ndarray
    factor: Factor

    @property
    def cost(self) -> float:
        """The nats by which the highest density that is allowed lies below the mean's."""
        return self._nearest[1] ** 2 / 2

    @property
    def mode(self) -> np.ndarray:
        """All the coefficients, where the density is highest."""
        return self._moved(self.mean, self._nearest[0])

    def imposed(self, rng: np.random.Generator, draws: np.ndarray) -> np.ndarray:
        """Turn draws of the whole normal law, (draw, coefficient), into draws of the cut one."""
        root = self._root
        centre = self.mean[self._places]
        inside = self._nearest[0] + 0.1 / np.linalg.norm(np.linalg.inv(root), axis=0)
        bounded = np.tile(inside, (len(draws), 1))
        for _ in range(_SWEEPS):
            # Whitened steps cross the open directions, and single ones move along the bounds.
            for direction in (*root.T, *np.eye(len(root))):
                whitened = np.linalg.solve(root, direction)
                length = np.linalg.norm(whitened)
                place = (bounded - centre) @ np.linalg.solve(root.T, whitened / length)
                unit = direction / length
                with np.errstate(divide="ignore", invalid="ignore"):
                    walls = place[:, None] - bounded / unit
                low = walls[:, unit > 0].max(axis=1, initial=-np.inf)
                high = walls[:, unit < 0].min(axis=1, initial=np.inf)
                moved = _truncated_normal(rng, low, high)
                bounded = np.maximum(bounded + np.outer(moved - place, unit), 0)
        return self._moved(draws, bounded)

    @property
    def _places(self) -> np.ndarray:
        return self.factor.model.positive_places

    @cached_property
    def _covariances(self) -> np.ndarray:
        """Those of all the coefficients with the bounded ones."""
        units = np.zeros((len(self.mean), len(self._places)))
        units[self._places, np.arange(len(self._places))] = 1
        return self.factor.solve(units)

    @cached_property
    def _root(self) -> np.ndarray:
        return np.linalg.cholesky(self._covariances[self._places])

    @cached_property
    def _nearest(self) -> tuple[np.ndarray, float]:
        """The allowed values that are nearest the mean, and how many sds away."""
        whitening = np.linalg.inv(self._root)
        return optimize.nnls(whitening, whitening @ self.mean[self._places])

    def _moved(self, coefficients: np.ndarray, bounded: np.ndarray) -> np.ndarray:
        regression = np.linalg.solve(self._covariances[self._places], self._covariances.T)
        moved = coefficients + (bounded - coefficients[..., self._places]) @ regression
        moved[..., self._places] = bounded
        return moved


def _truncated_normal(rng: np.random.Generator, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Draw by inversion, in the lower tail, where logarithms keep their digits."""
    sign = np.where(low > -high, -1, 1)
    ends = log_ndtr(np.sort([sign * low, sign * high], axis=0))
    uniforms = rng.uniform(1e-300, 1, len(low))
    return sign * ndtri_exp(np.logaddexp(ends[0] + np.log1p(-uniforms), ends[1] + np.log(uniforms)))
