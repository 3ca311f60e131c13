"""The lattice prior, (23)-(24) of McDonald & Barron (arXiv 2411.17667).

Its points are m / M for whole-number vectors m with ‖m‖₁ ≤ M, where M is the resolution.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .numeric import Array, count

_MOST_LISTED = 50_000_000  # points times coordinates, which is 400 MB of doubles


def lattice_count(d: int, resolution: int) -> int:
    """Return the exact number of points, Σ_j 2^j C(d, j) C(M, j), which is at most (2d + 1)^M.

    Args:
        d: The dimension of a weight vector, counting the intercept.
        resolution: M, the number of lattice steps from 0 to 1.

    Returns:
        The number of points m / M with whole m and ‖m‖₁ ≤ M, for one neuron.
    """
    return sum(_counts_by_support(d, resolution))


def lattice_points(d: int, resolution: int) -> Array:
    """Return every point of the lattice (23), in lexicographic order.

    Args:
        d: The dimension of a weight vector, counting the intercept.
        resolution: M, the number of lattice steps from 0 to 1.

    Returns:
        The points, of shape (`lattice_count`, d). Over 50 million numbers are refused.
    """
    if (size := lattice_count(d, resolution)) * d > _MOST_LISTED:
        raise ValueError(
            f"The lattice with d={d} and resolution={resolution} has about "
            f"10^{math.log10(size):.1f} points, too many to list. Use draw_lattice."
        )
    left = np.array([resolution])
    levels = []
    for _ in range(d):
        choices = 2 * left + 1
        parent = np.repeat(np.arange(len(left)), choices)
        value = np.arange(len(parent)) - (np.cumsum(choices) - left - 1)[parent]
        levels.append((parent, value))
        left = left[parent] - np.abs(value)
    points, ancestor = np.empty((size, d)), np.arange(size)
    for column, (parent, value) in reversed(list(enumerate(levels))):
        points[:, column], ancestor = value[ancestor], parent[ancestor]
    return points / resolution


def draw_lattice(d: int, resolution: int, size: int, random_state: Any = None) -> Array:
    """Draw independent, exactly uniform points of the lattice (23).

    Args:
        d: The dimension of a weight vector, counting the intercept.
        resolution: M, the number of lattice steps from 0 to 1.
        size: The number of points.
        random_state: A seed or a NumPy generator; None draws a fresh seed.

    Returns:
        The points, of shape (size, d).
    """
    rng, size = np.random.default_rng(random_state), count("size", size)
    counts = _counts_by_support(d, resolution)
    total, widest = sum(counts), len(counts) - 1
    support = rng.choice(len(counts), size, p=[each / total for each in counts])
    # The magnitudes are the gaps of a uniform subset of 1..M, drawn by Floyd's algorithm.
    cuts = np.full((size, widest), resolution + 1)
    for place in range(widest):
        top = np.minimum(resolution - support + place + 1, resolution)
        pick = rng.integers(1, top, endpoint=True)
        pick = np.where((cuts == pick[:, None]).any(axis=1), top, pick)
        cuts[:, place] = np.where(place < support, pick, resolution + 1)
    gaps = np.diff(np.sort(cuts, axis=1), axis=1, prepend=0)
    points = np.zeros((size, d), dtype=int)
    points[:, :widest] = gaps * (np.arange(widest) < support[:, None])
    return rng.permuted(points * rng.choice([-1, 1], points.shape), axis=1) / resolution


def round_to_lattice(weights: ArrayLike, resolution: int, random_state: Any = None) -> Array:
    """Round each weight vector at random to a lattice point, without bias.

    The point is the average of M signed unit or zero vectors with mean w. Unlike the rounding in
    the proof of Lemma 11 it never leaves the ball, and its w·x has variance at most 1 / M.

    Args:
        weights: Vectors of ℓ1 norm at most 1, of shape (..., d).
        resolution: M, the number of lattice steps from 0 to 1.
        random_state: A seed or a NumPy generator; None draws a fresh seed.

    Returns:
        Lattice points, shaped like `weights`.
    """
    resolution, array = count("resolution", resolution), np.asarray(weights, dtype=float)
    if array.ndim == 0:
        raise ValueError(f"weights={weights!r} is one number. Give a vector for each neuron.")
    norms = np.abs(array).sum(axis=-1, keepdims=True)
    if not (norms <= 1 + 1e-9).all():
        raise ValueError(
            f"A weight vector has l1 norm {norms.max():.6g}, outside the unit ball. Divide it by "
            "its norm, and put the scale in the gain."
        )
    shares = np.concatenate([np.abs(array), np.maximum(1 - norms, 0)], axis=-1)
    shares /= shares.sum(axis=-1, keepdims=True)
    tallies = np.random.default_rng(random_state).multinomial(resolution, shares)
    return np.sign(array) * tallies[..., :-1] / resolution


def _counts_by_support(d: int, resolution: int) -> list[int]:
    """Return the number of points with 0, 1, 2, ... coordinates that are not zero."""
    d, resolution = count("d", d), count("resolution", resolution)
    counts = [1]
    for j in range(min(d, resolution)):
        counts.append(counts[-1] * 2 * (d - j) * (resolution - j) // (j + 1) ** 2)
    return counts
