"""Stationary covariances with a length scale for each input (Rasmussen & Williams 2006, 4.2)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.linalg import lapack
from scipy.spatial.distance import cdist

PARTS = {
    "squared_exponential": ("squared_exponential",),
    "matern12": ("matern12",),
    "matern32": ("matern32",),
    "matern52": ("matern52",),
    "mixed": ("squared_exponential", "matern12"),
}
_JITTER = 1e-10  # of the prior's variance, so that a Cholesky factor exists


def correlation(kind: str, squares: np.ndarray, *, slope: bool = False) -> np.ndarray:
    """Return k at some squared distances, (4.9) and (4.14)-(4.17); or -2 dk / d(squares)."""
    if kind == "squared_exponential":
        return np.exp(-0.5 * np.minimum(squares, 120))  # subnormal numbers would slow the BLAS
    order = {"matern12": 1, "matern32": 3, "matern52": 5}[kind]
    r = np.sqrt(np.minimum(order * squares, 3600))
    decay = np.exp(-r)
    if order == 1:
        return decay / np.where(r > 1e-7, r, np.inf) if slope else decay
    if order == 3:
        return decay * (3 if slope else 1 + r)
    return decay * (5 / 3 * (1 + r) if slope else 1 + r + r * r / 3)


@dataclass(frozen=True, eq=False)
class Covariance:
    """A sum of parts, with variance 1."""

    name: str
    length_scales: np.ndarray  # (part, input)
    shares: np.ndarray  # (part,)

    def __call__(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        total = np.zeros((len(a), len(b)))
        for kind, lengths, share in zip(
            PARTS[self.name], self.length_scales, self.shares, strict=True
        ):
            total += share * correlation(kind, cdist(a / lengths, b / lengths, "sqeuclidean"))
        return total


def log_evidence(
    name: str,
    x: np.ndarray,
    line: np.ndarray,
    targets: Sequence[tuple[np.ndarray, np.ndarray]],
    point: np.ndarray,
) -> tuple[float, np.ndarray]:
    """Return the evidence of some normal targets and its gradient: their (5.8)-(5.9).

    Each target is its values and their variances, and `line` is the trend's covariance. `point`
    has the logarithms of each part's length scales and amplitude, and last of a factor on the sds.
    """
    parts, noise = point[:-1].reshape(len(PARTS[name]), -1), np.exp(2 * point[-1])
    scaled, powers = [x * np.exp(-part[:-1]) for part in parts], np.exp(2 * parts[:, -1])
    squares = [cdist(each, each, "sqeuclidean") for each in scaled]
    kernels = [correlation(*pair) for pair in zip(PARTS[name], squares, strict=True)]
    prior = line + sum(power * kernel for power, kernel in zip(powers, kernels, strict=True))
    value, by_noise, weights = 0.0, 0.0, np.zeros_like(prior)
    for z, variances in targets:
        whole = prior.copy()
        whole.flat[:: len(z) + 1] += noise * variances + _JITTER * prior.diagonal()
        factor = linalg.cholesky(whole.T, lower=True, overwrite_a=True, check_finite=False)
        solved = linalg.cho_solve((factor, True), z, check_finite=False)
        value -= z @ solved / 2 + np.log(factor.diagonal()).sum()
        lower = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
        by_noise += noise * variances @ (np.square(solved) - lower.diagonal())
        lower.flat[:: len(z) + 1] /= 2
        weights += np.outer(solved, solved) - lower - lower.T
    gradient = []
    for kind, u, square, kernel, power in zip(
        PARTS[name], scaled, squares, kernels, powers, strict=True
    ):
        pulls = weights * (
            kernel if kind == "squared_exponential" else correlation(kind, square, slope=True)
        )
        # Σ_ab pulls_ab (u_a - u_b)² / 2, without the n × n × d differences.
        by_lengths = pulls.sum(axis=1) @ np.square(u) - np.einsum("ni,ni->i", u, pulls @ u)
        gradient += [*power * by_lengths, power * np.vdot(weights, kernel)]
    return float(value), np.array([*gradient, by_noise])
