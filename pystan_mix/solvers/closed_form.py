"""The closed form of one term under normal noise, from its sums. The scalars are (scale, noise)."""

import numpy as np
from scipy import optimize

from pystan_mix.core.priors import Priors
from pystan_mix.core.term import Term
from pystan_mix.solvers.sums import Spectrum

_LOG_RANGE = np.log(1e7)  # how far from its prior's median a point estimate may lie
_LEAST_SLACK = 1e-15  # 1 - leverage, below which it is rounding error


def log_evidence(spectrum: Spectrum, log_scalars: np.ndarray) -> tuple[float, np.ndarray]:
    """Return log p(y | scale, noise), and its gradient by their logarithms."""
    scale2, noise2 = np.exp(2 * log_scalars)
    signal = scale2 * spectrum.singular_values**2
    variances = signal + noise2
    misfits = spectrum.projections**2 / variances
    other_misfit = spectrum.residual / noise2
    spare_rows = spectrum.rows - len(variances)
    log_determinant = np.log(variances).sum() + spare_rows * np.log(noise2)
    value = (
        -(spectrum.rows * np.log(2 * np.pi) + log_determinant + misfits.sum() + other_misfit) / 2
    )
    pulls = (misfits - 1) / variances
    by_noise = pulls.sum() * noise2 + other_misfit - spare_rows
    return float(value), np.array([pulls @ signal, by_noise])


def best_scalars(spectrum: Spectrum, priors: Priors) -> np.ndarray:
    """Return the scale and the noise at the posterior mode of their logarithms."""
    if not priors.learned.any():
        return priors.centre
    medians = np.log(priors.centre)

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = log_evidence(spectrum, point)
        z = (point - medians) / priors.log_sd
        return float(z @ z / 2) - value, z / priors.log_sd - gradient

    # There may be one mode where y is mostly signal, and another where it is mostly noise.
    offsets = [(up, -down) for up in (-2, 0, 2) for down in np.arange(-1.0, 16.0)]
    starts = medians + priors.learned * np.array(offsets)
    start = min(starts, key=lambda point: loss(point)[0])
    bounds = medians[:, None] + np.outer(priors.learned, [-_LOG_RANGE, _LOG_RANGE])
    options = {"ftol": 0.0, "gtol": 1e-8}
    best = optimize.minimize(loss, start, jac=True, bounds=bounds, options=options)
    return np.where(priors.learned, np.exp(best.x), priors.centre)


def from_directions(
    rng: np.random.Generator, spectrum: Spectrum, along: np.ndarray, scales: np.ndarray
) -> np.ndarray:
    """Turn (draw, direction) values into coefficients, with the prior across the directions."""
    directions = spectrum.directions
    if len(directions) == directions.shape[1]:
        return along @ directions
    prior = scales[:, None] * rng.standard_normal((len(along), directions.shape[1]))
    return prior + (along - prior @ directions.T) @ directions


class Conditionals:
    """The coefficients' normal posterior at each of several settings of the scalars.

    Its methods take the term's columns at some rows.
    """

    def __init__(self, term: Term, spectrum: Spectrum, scalars: np.ndarray) -> None:
        self._term = term
        self._spectrum = spectrum
        self._scale, self._noise = scalars.T
        singular_values = spectrum.singular_values[:, None]
        precisions = singular_values**2 + (self._noise / self._scale) ** 2
        # Along the directions, as (direction, setting).
        self.means = singular_values * spectrum.projections[:, None] / precisions
        self.variances = self._noise**2 / precisions

    def moments(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the variance of f, as (row, setting).

        What the directions do not span keeps its prior variance, the unseen part included.
        """
        along = self._along(columns)
        unseen = np.outer(self._term.unseen(along), self._scale**2)
        return along @ self.means, np.square(along) @ self.variances + unseen

    def draws(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Return independent draws at the first setting, as (draw, coefficient)."""
        shape = count, len(self.means)
        along = rng.normal(self.means[:, 0], np.sqrt(self.variances[:, 0]), shape)
        return from_directions(rng, self._spectrum, along, np.full(count, self._scale[0]))

    def left_out(self, columns: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and sd of each training y given all the others, at the first setting."""
        along = self._along(columns)
        noise2 = self._noise[0] ** 2
        slack = np.maximum(1 - np.square(along) @ self.variances[:, 0] / noise2, _LEAST_SLACK)
        variances = noise2 / slack + self._scale[0] ** 2 * self._term.unseen(columns)
        return y - (y - along @ self.means[:, 0]) / slack, np.sqrt(variances)

    def left_out_together(
        self, columns: np.ndarray, y: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the same for training rows that are all left out at once."""
        along = self._along(columns)
        noise2 = self._noise[0] ** 2
        leverages, axes = np.linalg.eigh(along * self.variances[:, 0] @ along.T / noise2)
        inflation = axes / np.maximum(1 - leverages, _LEAST_SLACK) @ axes.T
        variances = noise2 * inflation.diagonal() + self._scale[0] ** 2 * self._term.unseen(columns)
        return y - inflation @ (y - along @ self.means[:, 0]), np.sqrt(variances)

    def _along(self, columns: np.ndarray) -> np.ndarray:
        return (self._spectrum.directions @ columns.T).T
