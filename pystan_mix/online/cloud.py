"""A posterior as a weighted set of networks, and what the two kinds of sequence have in common."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pystan_mix.engine.runner import Runner

# Named arrays whose first axis is the value of V: all that a sequence needs to go on.
State = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Cloud:
    """Networks with their probabilities. An enumerated lattice is too large to hold as weights."""

    shares: np.ndarray  # (network,), positive with sum 1
    scalars: np.ndarray  # (network, 3)
    values: Callable[[np.ndarray], np.ndarray]  # from rows of X to f, (row, network)
    weights: Callable[[np.ndarray], np.ndarray]  # from some networks' numbers to (some, K, d)


class PosteriorSequence(Protocol):
    """Takes the posterior from one number of rows to a larger one."""

    def start(self) -> State:
        """Return the prior."""

    def advance(
        self, runner: Runner, state: State, first: int, last: int
    ) -> tuple[State, np.ndarray, np.ndarray]:
        """Absorb rows `first` to `last - 1`. Also return what `extend_history` takes."""

    def cloud(
        self, state: State, variation_shares: np.ndarray, average: str, most: int | None = None
    ) -> Cloud:
        """Return the "last" posterior, or the "cesaro" average of all of them.

        Particles are thinned to at `most` so many networks. An exact posterior never is.
        """


def systematic(shares: np.ndarray, size: int, offset: float) -> np.ndarray:
    """Return `size` indices, each as often as its share says. Unbiased for a uniform `offset`."""
    ends = np.cumsum(shares)
    points = (offset + np.arange(size)) * (ends[-1] / size)
    return np.minimum(np.searchsorted(ends, points, side="right"), len(shares) - 1)
