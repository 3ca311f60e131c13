"""A posterior as a weighted set of networks.

`Smc` and `Enumeration` each `start` at the prior, `advance` over some rows, and give a `cloud` of
the "last" posterior or of the "cesaro" average of them all.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

# Named arrays whose first axis is the value of V: all that a sequence needs to go on.
State = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Cloud:
    """Networks with their probabilities. An enumerated lattice is too large to hold as weights."""

    shares: np.ndarray  # (network,), positive with sum 1
    scalars: np.ndarray  # (network, 3)
    values: Callable[[np.ndarray], np.ndarray]  # from rows of X to f, (row, network)
    weights: Callable[[np.ndarray], np.ndarray]  # from some networks' numbers to (some, K, d)


def systematic(shares: np.ndarray, size: int, offset: float) -> np.ndarray:
    """Return `size` indices, each as often as its share says. Unbiased for a uniform `offset`."""
    ends = np.cumsum(shares)
    points = (offset + np.arange(size)) * (ends[-1] / size)
    return np.minimum(np.searchsorted(ends, points, side="right"), len(shares) - 1)
