"""The closed-form posterior given the length scales, and the best amplitude and noise."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import optimize

from pystan_mix.gp.basis import omitted_share
from pystan_mix.gp.statistics import Spectrum

SCALARS = ("amplitude", "noise")
PRIOR_LOG_SD = 1.5  # a factor of 20 either way holds 95%
_PRIOR_MEDIANS = np.array([1.0, 0.3])  # times the root mean square of y
_LOG_RANGE = np.log(1e7)  # how far from its prior's median a point estimate may lie


@dataclass(frozen=True, eq=False)
class ScalarPrior:
    """The amplitude and the noise: each is fixed, or log-normal."""

    centre: np.ndarray  # the value if fixed, the median if learned
    learned: np.ndarray

    @classmethod
    def of(cls, amplitude: float | str, noise: float | str, mean_square: float) -> Self:
        medians = (np.sqrt(mean_square) or 1.0) * _PRIOR_MEDIANS
        given = (amplitude, noise)
        centre = [m if isinstance(v, str) else v for v, m in zip(given, medians, strict=True)]
        return cls(np.array(centre, dtype=float), np.array([isinstance(v, str) for v in given]))

    def log_density(self, log_scalars: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the log density of the logarithms, up to a constant, and its gradient."""
        z = self.learned * (log_scalars - np.log(self.centre)) / PRIOR_LOG_SD
        return float(-z @ z / 2), -z / PRIOR_LOG_SD

    def bounds(self, log_range: float = _LOG_RANGE) -> np.ndarray:
        """Return (2, 2) limits on the logarithms, which pin those that are fixed."""
        return np.log(self.centre)[:, None] + np.outer(self.learned, [-log_range, log_range])


def log_evidence(spectrum: Spectrum, log_scalars: np.ndarray) -> tuple[float, np.ndarray]:
    """Return log p(y | amplitude, noise), and its gradient by their logarithms."""
    amplitude2, noise2 = np.exp(2 * log_scalars)
    signal = amplitude2 * spectrum.singular_values**2
    variances = signal + noise2
    misfits, rest = spectrum.projections**2 / variances, spectrum.residual / noise2
    spare = spectrum.rows - len(variances)
    log_determinant = np.log(variances).sum() + spare * np.log(noise2)
    value = -(spectrum.rows * np.log(2 * np.pi) + log_determinant + misfits.sum() + rest) / 2
    pulls = (misfits - 1) / variances
    return float(value), np.array([pulls @ signal, pulls.sum() * noise2 + rest - spare])


def best_scalars(spectrum: Spectrum, prior: ScalarPrior) -> np.ndarray:
    """Return the amplitude and the noise at the posterior mode of their logarithms."""
    if not prior.learned.any():
        return prior.centre

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        (fit, slope), (belief, pull) = log_evidence(spectrum, point), prior.log_density(point)
        return -(fit + belief), -(slope + pull)

    # There may be one mode where y is mostly signal and another where it is mostly noise.
    offsets = [(up, -down) for up in (-2, 0, 2) for down in np.arange(-1.0, 16.0)]
    starts = np.log(prior.centre) + prior.learned * np.array(offsets)
    start = min(starts, key=lambda point: loss(point)[0])
    options = {"ftol": 0.0, "gtol": 1e-8}
    best = optimize.minimize(loss, start, jac=True, bounds=prior.bounds(), options=options)
    return np.where(prior.learned, np.exp(best.x), prior.centre)


class Conditionals:
    """The coefficients' normal posterior at each of several rows (amplitude, noise)."""

    def __init__(self, spectrum: Spectrum, scalars: np.ndarray) -> None:
        self._directions = spectrum.directions
        self._amplitude, self._noise = scalars.T
        singular_values = spectrum.singular_values[:, None]
        precisions = singular_values**2 + (self._noise / self._amplitude) ** 2
        # Along the directions, as (direction, row of scalars).
        self.means = singular_values * spectrum.projections[:, None] / precisions
        self.variances = self._noise**2 / precisions

    def moments(self, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the variance of f, as (row, row of scalars).

        What the directions do not span keeps its prior variance, the omitted terms included.
        """
        along = self._directions @ terms
        unseen = np.outer(omitted_share(along), self._amplitude**2)
        return along.T @ self.means, np.square(along.T) @ self.variances + unseen

    def left_out(self, terms: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and sd of each training y given all the others, at the first scalars."""
        along, noise2 = (self._directions @ terms).T, self._noise[0] ** 2
        slack = np.maximum(1 - np.square(along) @ self.variances[:, 0] / noise2, 1e-15)
        variances = noise2 / slack + self._amplitude[0] ** 2 * omitted_share(terms)
        return y - (y - along @ self.means[:, 0]) / slack, np.sqrt(variances)

    def left_out_together(self, terms: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the same for training rows that are all left out at once."""
        along, noise2 = (self._directions @ terms).T, self._noise[0] ** 2
        leverages, axes = np.linalg.eigh(along * self.variances[:, 0] @ along.T / noise2)
        inflation = axes / np.maximum(1 - leverages, 1e-15) @ axes.T
        variances = noise2 * inflation.diagonal() + self._amplitude[0] ** 2 * omitted_share(terms)
        return y - inflation @ (y - along @ self.means[:, 0]), np.sqrt(variances)
