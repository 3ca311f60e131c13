"""Stationary covariances with a length scale for each input (Rasmussen & Williams 2006, 4.2)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

PARTS = {
    "squared_exponential": ("squared_exponential",),
    "matern12": ("matern12",),
    "matern32": ("matern32",),
    "matern52": ("matern52",),
    "mixed": ("squared_exponential", "matern12"),
}
_MANY_INPUTS = 10
_BAND = 64  # rows of a covariance matrix that are worked on together, so as to stay in the cache


def correlation(kind: str, squares: np.ndarray) -> np.ndarray:
    """Return k at some squared distances, (4.9) and (4.14)-(4.17)."""
    if kind == "squared_exponential":
        return np.exp(-0.5 * np.minimum(squares, 120))  # subnormal numbers would slow the BLAS
    r = _radius(kind, squares)
    if kind == "matern12":
        return np.exp(-r)
    if kind == "matern32":
        return np.exp(-r) * (1 + r)
    return np.exp(-r) * (1 + r + r * r / 3)


def correlation_slope(kind: str, squares: np.ndarray, k: np.ndarray) -> np.ndarray:
    """Return -2 dk / d(squares), given k there."""
    if kind == "squared_exponential":
        return k
    r = _radius(kind, squares)
    if kind == "matern12":
        return k / np.where(r > 1e-7, r, np.inf)
    if kind == "matern32":
        return k * (3 / (1 + r))
    return k * (5 * (1 + r) / (3 + r * (3 + r)))


def _radius(kind: str, squares: np.ndarray) -> np.ndarray:
    order = {"matern12": 1, "matern32": 3, "matern52": 5}[kind]
    return np.sqrt(np.minimum(order * squares, 3600))


def bands(count: int) -> list[slice]:
    """Return the stretches in which so many rows of a covariance matrix are worked on."""
    return [slice(top, min(top + _BAND, count)) for top in range(0, count, _BAND)]


@dataclass(frozen=True, eq=False)
class Covariance:
    """A sum of parts, with variance 1."""

    name: str
    length_scales: np.ndarray  # (part, input)
    shares: np.ndarray  # (part,)

    def __call__(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        total = np.zeros((len(a), len(b)))
        parts = zip(PARTS[self.name], self.length_scales, self.shares, strict=True)
        for kind, lengths, share in parts:
            scaled_a = a / lengths
            # A Cholesky factor would magnify that error, and so would the cusp of a rough part.
            squares = _squared_distances(b / lengths, exactly=a is b or kind == "matern12")
            for rows in bands(len(a)):
                total[rows] += share * correlation(kind, squares(scaled_a[rows]))
        return total


def _squared_distances(points: np.ndarray, *, exactly: bool) -> Callable[[np.ndarray], np.ndarray]:
    """Return what gives them, from some rows to these points.

    With many inputs a matrix product is several times as quick, but it leaves equal rows a
    rounding error apart.
    """
    if exactly or points.shape[1] < _MANY_INPUTS:
        return lambda rows: cdist(rows, points, "sqeuclidean")
    norms = np.square(points).sum(axis=1)

    def by_product(rows: np.ndarray) -> np.ndarray:
        squares = -2 * rows @ points.T + norms + np.square(rows).sum(axis=1, keepdims=True)
        return np.maximum(squares, 0, out=squares)

    return by_product
