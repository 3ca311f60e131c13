"""Stationary covariances with a length scale for each input (Rasmussen & Williams 2006, 4.2)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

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
_BAND = 64  # rows of a covariance matrix that are worked on together, so as to stay in the cache


def correlation(kind: str, squares: np.ndarray) -> np.ndarray:
    """Return k at some squared distances, (4.9) and (4.14)-(4.17)."""
    if kind == "squared_exponential":
        return np.exp(-0.5 * np.minimum(squares, 120))  # subnormal numbers would slow the BLAS
    r = _radius(kind, squares)
    if kind == "matern12":
        return np.exp(-r)
    return np.exp(-r) * (1 + r if kind == "matern32" else 1 + r + r * r / 3)


def _radius(kind: str, squares: np.ndarray) -> np.ndarray:
    order = {"matern12": 1, "matern32": 3, "matern52": 5}[kind]
    return np.sqrt(np.minimum(order * squares, 3600))


def _slope(kind: str, squares: np.ndarray, k: np.ndarray) -> np.ndarray:
    """Return -2 dk / d(squares)."""
    if kind == "squared_exponential":
        return k
    r = _radius(kind, squares)
    if kind == "matern12":
        return k / np.where(r > 1e-7, r, np.inf)
    return k * (3 / (1 + r) if kind == "matern32" else 5 * (1 + r) / (3 + r * (3 + r)))


def _bands(count: int) -> list[slice]:
    return [slice(top, min(top + _BAND, count)) for top in range(0, count, _BAND)]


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
            u, v = a / lengths, b / lengths
            for rows in _bands(len(a)):
                total[rows] += share * correlation(kind, cdist(u[rows], v, "sqeuclidean"))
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
    # Only the lower triangles are filled, which are the upper ones of LAPACK's transposes.
    prior, bands = line.copy(), {}
    for rows in _bands(len(x)):
        for part, (kind, u) in enumerate(zip(PARTS[name], scaled, strict=True)):
            squares = cdist(u[rows], u[: rows.stop], "sqeuclidean")
            kernel = correlation(kind, squares)
            prior[rows, : rows.stop] += powers[part] * kernel
            bands[rows.start, part] = kernel, _slope(kind, squares, kernel)
    value, by_noise, solutions = 0.0, 0.0, []
    for z, variances in targets:
        whole = prior.copy() if len(targets) > 1 else prior
        whole.flat[:: len(z) + 1] += noise * variances + _JITTER * prior.diagonal()
        factor = linalg.cholesky(whole.T, overwrite_a=True, check_finite=False)
        solved = linalg.cho_solve((factor, False), z, check_finite=False)
        value -= z @ solved / 2 + np.log(factor.diagonal()).sum()
        inverse = lapack.dpotri(factor, overwrite_c=True)[0].T
        by_noise += noise * variances @ (np.square(solved) - inverse.diagonal())
        solutions.append((solved, inverse))
    gradient = np.zeros_like(parts)
    for rows in _bands(len(x)):
        seen = slice(rows.stop)
        each = (np.outer(a[rows], a[seen]) - inverse[rows, seen] for a, inverse in solutions)
        weights = reduce(np.add, each)
        weights[:, rows] *= np.tri(len(weights)) - np.eye(len(weights)) / 2
        for part, u in enumerate(scaled):
            kernel, slope = bands[rows.start, part]
            pulls = weights * slope
            # Σ_ab pulls_ab (u_a - u_b)², without the n × n × d differences.
            ends = pulls.sum(axis=1) @ np.square(u[rows]) + pulls.sum(axis=0) @ np.square(u[seen])
            gradient[part, :-1] += ends - 2 * np.einsum("ni,ni->i", u[rows], pulls @ u[seen])
            gradient[part, -1] += 2 * np.vdot(weights, kernel)
    return float(value), np.r_[(powers[:, None] * gradient).ravel(), by_noise]
