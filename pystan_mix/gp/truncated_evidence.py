"""The evidence of some rows under the Hermite terms alone, which is cheap on many rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from pystan_mix.core import triangles
from pystan_mix.gp.evidence import JITTER
from pystan_mix.terms.hermite import Hermite


class _Evidence(NamedTuple):
    """The log evidence, and its gradients by the log scalars and by the eigenfunctions."""

    value: float
    by_scalars: np.ndarray
    by_eigenfunctions: np.ndarray


def truncated_evidence(
    basis: Hermite, inputs: np.ndarray, y: np.ndarray, point: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return it for the degrees of `basis`, and its gradient.

    The point holds the logarithms of the length scales, then of the amplitude and the noise.
    """
    basis = replace(basis, length_scales=np.exp(point[:-2]))
    on_shorter_side = _by_rows if len(y) <= basis.width else _by_coefficients
    evidence = on_shorter_side(basis.eigenfunctions(inputs), y, *np.exp(2 * point[-2:]))
    by_lengths = basis.length_gradient(inputs, evidence.by_eigenfunctions)
    return evidence.value, np.r_[by_lengths, evidence.by_scalars]


def _inverted(matrix: np.ndarray, ridge: float) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the factor, inverse and log determinant of matrix + ridge I, spoiling `matrix`."""
    matrix.flat[:: len(matrix) + 1] += ridge
    factor = triangles.factor(matrix)
    lower = triangles.invert_product(factor.copy())
    inverse = lower + lower.T
    inverse.flat[:: len(matrix) + 1] /= 2
    return factor, inverse, 2 * np.log(factor.diagonal()).sum()


def _by_rows(g: np.ndarray, y: np.ndarray, amplitude2: float, noise2: float) -> _Evidence:
    """Work on the rows' covariance. `g` is (eigenfunction, row)."""
    factor, inverse, log_determinant = _inverted(g.T @ g, noise2 / amplitude2 + JITTER)
    solved = linalg.cho_solve((factor, True), y, check_finite=False)
    misfit = y @ solved / amplitude2
    by_covariance = np.outer(solved / amplitude2, solved)
    by_covariance -= inverse
    by_noise = noise2 / amplitude2 * by_covariance.trace()
    value = -(len(y) * np.log(2 * np.pi * amplitude2) + log_determinant + misfit) / 2
    by_scalars = np.array([misfit - len(y) - by_noise, by_noise])
    return _Evidence(float(value), by_scalars, g @ by_covariance)


def _by_coefficients(g: np.ndarray, y: np.ndarray, amplitude2: float, noise2: float) -> _Evidence:
    """Work on the coefficients' precision."""
    ridge = noise2 / amplitude2 + JITTER
    spare_rows = len(y) - len(g)
    factor, inverse, log_determinant = _inverted(g @ g.T, ridge)
    log_determinant += spare_rows * np.log(ridge)
    mean = linalg.cho_solve((factor, True), g @ y, check_finite=False)
    solved = (y - mean @ g) / ridge
    misfit = (ridge * solved @ solved + mean @ mean) / amplitude2
    trace = solved @ solved / amplitude2 - spare_rows / ridge - inverse.trace()
    by_noise = noise2 / amplitude2 * trace
    value = -(len(y) * np.log(2 * np.pi * amplitude2) + log_determinant + misfit) / 2
    by_scalars = np.array([misfit - len(y) - by_noise, by_noise])
    return _Evidence(float(value), by_scalars, np.outer(mean / amplitude2, solved) - inverse @ g)
