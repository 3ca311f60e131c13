"""A posterior as a weighted set of networks."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pystan_mix.network.settings import SCALARS

# The places of a network's scalars, along the last axis of any array of them.
VARIATION = SCALARS.index("variation")
GAIN = SCALARS.index("gain")
NOISE = SCALARS.index("noise")


@dataclass(frozen=True, eq=False)
class Cloud:
    """Networks with their probabilities.

    The weights are behind a function, since those of an enumerated lattice are too many to hold.
    """

    shares: np.ndarray  # (network,), positive with sum 1
    scalars: np.ndarray  # (network, 3)
    values: Callable[[np.ndarray], np.ndarray]  # from rows of X to f, (row, network)
    weights: Callable[[np.ndarray], np.ndarray]  # from networks' indices to (index, K, d)


def systematic_resample(shares: np.ndarray, size: int, offset: float) -> np.ndarray:
    """Return `size` indices, each as often as its share says. Unbiased for a uniform `offset`."""
    ends = np.cumsum(shares)
    points = (offset + np.arange(size)) * (ends[-1] / size)
    indices = np.searchsorted(ends, points, side="right")
    # Rounding can put the last point past the last end.
    return np.minimum(indices, len(shares) - 1)
