"""The log evidence of some rows, and its gradient.

A `point` holds the logarithms of the length scales, then of the amplitude and the noise.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg
from scipy.linalg import lapack
from scipy.spatial.distance import cdist

from pystan_mix.gp.basis import Basis

# Added to the noise's variance, as a share of the prior's, so that a Cholesky factor exists.
_JITTER = 1e-10


def full_evidence(inputs: np.ndarray, y: np.ndarray, point: np.ndarray) -> tuple[float, np.ndarray]:
    """Return it for the untruncated process, in O(n³). The inputs should be centred."""
    x = inputs * np.exp(-point[:-2])
    kernel = cdist(x, x, "sqeuclidean")
    np.minimum(kernel, 120.0, out=kernel)  # subnormal numbers would slow the factorisation
    np.exp(np.multiply(kernel, -0.5, out=kernel), out=kernel)
    value, by_scalars, weights = _dense(kernel.copy(), y, point[-2:])
    weights *= kernel
    np.fill_diagonal(weights, 0.0)
    # Σ_ab weights_ab (x_a - x_b)² / 2, without the n × n × d differences.
    by_lengths = weights.sum(axis=1) @ np.square(x) - np.einsum("ni,ni->i", x, weights @ x)
    return value, np.r_[by_lengths, by_scalars]


def truncated_evidence(
    basis: Basis, inputs: np.ndarray, y: np.ndarray, point: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return it for the degrees of `basis`, working on the shorter side of G."""
    basis = replace(basis, length_scales=np.exp(point[:-2]))
    terms = basis.terms(inputs)
    if len(y) <= basis.n_terms:
        value, by_scalars, weights = _dense(terms.T @ terms, y, point[-2:])
        by_terms = terms @ weights
    else:
        value, by_scalars, by_terms = _narrow(terms, y, point[-2:])
    return value, np.r_[basis.length_gradient(inputs, by_terms), by_scalars]


def _inverse(matrix: np.ndarray, ridge: float) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the factor, inverse and log determinant of matrix + ridge I, spoiling `matrix`."""
    matrix.flat[:: len(matrix) + 1] += ridge
    factor = linalg.cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    lower, _ = lapack.dpotri(factor, lower=True)
    inverse = lower + lower.T
    inverse.flat[:: len(matrix) + 1] /= 2
    return factor, inverse, 2 * np.log(factor.diagonal()).sum()


def _dense(
    kernel: np.ndarray, y: np.ndarray, log_scalars: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the evidence, its gradient by the scalars, and twice that by the kernel matrix."""
    amplitude2, noise2 = np.exp(2 * log_scalars)
    factor, inverse, log_determinant = _inverse(kernel, noise2 / amplitude2 + _JITTER)
    solved = linalg.cho_solve((factor, True), y, check_finite=False)
    misfit = y @ solved / amplitude2
    weights = np.outer(solved / amplitude2, solved)
    weights -= inverse
    by_noise = noise2 / amplitude2 * weights.trace()
    value = -(len(y) * np.log(2 * np.pi * amplitude2) + log_determinant + misfit) / 2
    return float(value), np.array([misfit - len(y) - by_noise, by_noise]), weights


def _narrow(
    terms: np.ndarray, y: np.ndarray, log_scalars: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the evidence, and its gradients by the scalars and by the terms."""
    amplitude2, noise2 = np.exp(2 * log_scalars)
    ridge, spare = noise2 / amplitude2 + _JITTER, len(y) - len(terms)
    factor, inverse, log_determinant = _inverse(terms @ terms.T, ridge)
    mean = linalg.cho_solve((factor, True), terms @ y, check_finite=False)
    solved = (y - mean @ terms) / ridge
    misfit = (ridge * solved @ solved + mean @ mean) / amplitude2
    trace = solved @ solved / amplitude2 - spare / ridge - inverse.trace()
    by_noise = noise2 / amplitude2 * trace
    log_determinant += spare * np.log(ridge)
    value = -(len(y) * np.log(2 * np.pi * amplitude2) + log_determinant + misfit) / 2
    by_terms = np.outer(mean / amplitude2, solved) - inverse @ terms
    return float(value), np.array([misfit - len(y) - by_noise, by_noise]), by_terms
