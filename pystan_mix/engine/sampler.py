"""What a sampler must offer so that `engine.chains` can run it, and the arrays that it returns."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from pystan_mix.engine.runner import Runner

# All that a run needs in order to go on, as named arrays whose first axis is the chain.
State = dict[str, np.ndarray]
# Named arrays of shape (chain, draw, ...). The one named "n_steps" counts a draw's leapfrog steps.
Draws = dict[str, np.ndarray]


class WarmedUp(NamedTuple):
    """A batch of tuned chains. A warm-up may take fewer steps than it was allowed."""

    state: State
    steps: int
    work: float


class Sampler(Protocol):
    """Moves a batch of chains that share their CmdStan launches."""

    def auto_warmup(self, affordable: float) -> int:
        """Return what `warmup="auto"` means if the whole budget should buy so many steps."""
        return int(np.clip(affordable / 4, 100, 300))

    def batch_size(self, chains: int) -> int:
        """Return how many chains go in a batch. It must not depend on the number of cores."""
        return 1

    def step_work(
        self, batch_size: int, leapfrogs: float | None = None, state: State | None = None
    ) -> float:
        """Return the nominal seconds of one step of a batch.

        `leapfrogs` is the mean number that a step was seen to take. Without it, this predicts.
        """

    def for_chain(self, number: int) -> "Sampler":
        """Return the sampler that warms up that chain, if they do not all start alike."""
        return self

    def warm_up(
        self, runner: Runner, rng: np.random.Generator, chains: int, steps: int
    ) -> WarmedUp:
        """Start chains far apart, and tune them."""

    def advance(
        self, runner: Runner, rng: np.random.Generator, state: State, steps: int
    ) -> tuple[State, Draws]:
        """Take `steps` steps with the tuning frozen."""

    def with_step_size(self, state: State, step_size: np.ndarray) -> State:
        """Return the state with each chain's step size changed, and its trajectories to match."""
        return state | {"step_size": step_size}


def join(parts: Sequence[dict[str, np.ndarray]], axis: int) -> dict[str, np.ndarray]:
    """Concatenate states or draws: chains along axis 0, draws along axis 1."""
    joined = {}
    for name in parts[0]:
        joined[name] = np.concatenate([part[name] for part in parts], axis)
    return joined
