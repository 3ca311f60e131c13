"""The lattice prior, (23)-(24) of McDonald & Barron (arXiv 2411.17667).

Its points are m / M for whole-number vectors m with ‖m‖₁ ≤ M, where M is the resolution.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .numeric import Array, count

# The most numbers, points times coordinates, that are listed. They take 400 MB as doubles.
_MOST_LISTED = 50_000_000
# A vector that was scaled to the ball's surface may pass it by this much, through rounding.
_NORM_SLACK = 1e-9


class _Level(NamedTuple):
    """One level of the tree of lattice points, whose nodes are the points' leading coordinates."""

    parent: np.ndarray  # each node's index in the level before
    coordinate: np.ndarray  # the whole number that the node adds to its parent's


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
    n_points = lattice_count(d, resolution)
    if n_points * d > _MOST_LISTED:
        raise ValueError(
            f"The lattice with d={d} and resolution={resolution} has about "
            f"10^{math.log10(n_points):.1f} points, too many to list. Use draw_lattice."
        )
    levels = _tree_of_points(d, resolution)
    # Each leaf is a point. Climbing from it to the root reads its coordinates, last to first.
    points = np.empty((n_points, d))
    nodes = np.arange(n_points)
    for column in reversed(range(d)):
        points[:, column] = levels[column].coordinate[nodes]
        nodes = levels[column].parent[nodes]
    return points / resolution


def _tree_of_points(d: int, resolution: int) -> list[_Level]:
    """Return a level for each coordinate.

    A node that leaves r of the norm unused has a child for each of -r, ..., r, in that order.
    """
    unused_norm = np.array([resolution])
    levels = []
    for _ in range(d):
        n_children = 2 * unused_norm + 1
        parent = np.repeat(np.arange(len(unused_norm)), n_children)
        # The middle one of a node's children has the coordinate 0.
        middle_child = np.cumsum(n_children) - unused_norm - 1
        coordinate = np.arange(len(parent)) - middle_child[parent]
        levels.append(_Level(parent, coordinate))
        unused_norm = unused_norm[parent] - np.abs(coordinate)
    return levels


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
    rng = np.random.default_rng(random_state)
    size = count("size", size)

    # A point is drawn in parts: how many of its coordinates are not zero, their magnitudes, their
    # signs, and their places.
    counts = _counts_by_support(d, resolution)
    n_points = sum(counts)
    probabilities = [n_with_support / n_points for n_with_support in counts]
    support = rng.choice(len(counts), size, p=probabilities)

    widest_support = len(counts) - 1
    magnitudes = np.zeros((size, d), dtype=int)
    magnitudes[:, :widest_support] = _draw_magnitudes(rng, support, widest_support, resolution)
    signs = rng.choice([-1, 1], magnitudes.shape)
    return rng.permuted(magnitudes * signs, axis=1) / resolution


def _draw_magnitudes(
    rng: np.random.Generator, support: np.ndarray, width: int, resolution: int
) -> np.ndarray:
    """Draw rows of `support` positive whole numbers that sum to at most M, padded with zeros.

    They are the gaps in a uniform subset of 1, ..., M, which is drawn by Floyd's algorithm.
    """
    padding = resolution + 1  # It sorts after every member of a subset.
    subsets = np.full((len(support), width), padding)
    for place in range(width):
        top = np.minimum(resolution - support + place + 1, resolution)
        candidate = rng.integers(1, top, endpoint=True)
        is_taken = (subsets == candidate[:, None]).any(axis=1)
        member = np.where(is_taken, top, candidate)
        subsets[:, place] = np.where(place < support, member, padding)
    gaps = np.diff(np.sort(subsets, axis=1), axis=1, prepend=0)
    in_support = np.arange(width) < support[:, None]
    return np.where(in_support, gaps, 0)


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
    resolution = count("resolution", resolution)
    array = np.asarray(weights, dtype=float)
    if array.ndim == 0:
        raise ValueError(f"weights={weights!r} is one number. Give a vector for each neuron.")
    norms = np.abs(array).sum(axis=-1, keepdims=True)
    if not (norms <= 1 + _NORM_SLACK).all():
        raise ValueError(
            f"A weight vector has l1 norm {norms.max():.6g}, outside the unit ball. Divide it by "
            "its norm, and put the scale in the gain."
        )
    # Each of the M vectors is the j-th unit vector with probability |w_j|, and otherwise zero.
    chance_of_zero = np.maximum(1 - norms, 0)
    probabilities = np.concatenate([np.abs(array), chance_of_zero], axis=-1)
    probabilities /= probabilities.sum(axis=-1, keepdims=True)
    tallies = np.random.default_rng(random_state).multinomial(resolution, probabilities)
    return np.sign(array) * tallies[..., :-1] / resolution


def _counts_by_support(d: int, resolution: int) -> list[int]:
    """Return the number of points with 0, 1, 2, ... coordinates that are not zero."""
    d = count("d", d)
    resolution = count("resolution", resolution)
    counts = [1]
    for j in range(min(d, resolution)):
        # This takes 2^j C(d, j) C(M, j) from j to j + 1, and the division is exact.
        counts.append(counts[-1] * 2 * (d - j) * (resolution - j) // (j + 1) ** 2)
    return counts
