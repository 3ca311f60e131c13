"""CmdStan's Hamiltonian samplers and log density, as functions of arrays.

`stan/tuned/resident.hpp` is the other end, and describes the requests and replies.
"""

import math
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pystan_mix.engine.runner import Runner

# These are the columns that come before the model's values under NUTS, by ArviZ's names for them.
STATISTICS = ("lp", "acceptance_rate", "step_size", "tree_depth", "n_steps", "diverging", "energy")
# A trajectory of fixed length has these in their place.
_FIXED_STATISTICS = ("lp", "acceptance_rate", "step_size", "duration", "energy")
# A name of length 0 ends a set of variables.
_END = struct.pack("N", 0)


@dataclass(frozen=True)
class Data:
    """Stan's variables as bytes. `|` joins two sets, and the second's replace the first's."""

    pieces: tuple[bytes, ...]

    @classmethod
    def of(cls, **variables: Any) -> "Data":
        """Pack each variable: its name's length, its name, its rank, its shape and its values."""
        pieces = []
        for name, given in variables.items():
            value = np.asarray(given, float)
            layout = f"=Q{len(name)}s{1 + value.ndim}Q"
            pieces.append(struct.pack(layout, len(name), name.encode(), value.ndim, *value.shape))
            pieces.append(value.tobytes("F"))  # In Stan the first index runs fastest.
        return cls(tuple(pieces))

    def variables(self) -> dict[str, np.ndarray]:
        """Undo `of`."""
        variables = {}
        for heading, values in zip(self.pieces[::2], self.pieces[1::2], strict=True):
            (length,) = struct.unpack_from("=Q", heading)
            name = heading[8 : 8 + length].decode()
            _, *shape = np.frombuffer(heading[8 + length :], np.uint64).tolist()
            variables[name] = np.frombuffer(values).reshape(shape, order="F")
        return variables

    def __or__(self, other: "Data") -> "Data":
        return Data(self.pieces + other.pieces)


@dataclass(frozen=True)
class Tuning:
    """HMC's settings.

    Attributes:
        step_size: The size of a leapfrog step.
        inverse_metric: The inverse metric's diagonal, in Stan's order of the parameters.
        max_depth: The limit on the depth of NUTS's trees.
        leapfrogs: The number of steps in each trajectory, or 0 for NUTS.
        jitter: A fixed trajectory's step size is drawn within this share of `step_size`.
        legs: The parts of a fixed trajectory, each of which is accepted or not by itself.
        persistence: The momentum's correlation from one leg to the next; see `stan/tuned/legs.hpp`.
        careful: The share of legs that take a quarter of the step size.
    """

    step_size: float = 1.0
    inverse_metric: np.ndarray | None = None
    max_depth: int = 10
    leapfrogs: int = 0
    jitter: float = 0.0
    legs: int = 1
    persistence: float = 0.0
    careful: float = 0.0


@dataclass(frozen=True)
class Run:
    """One chain, its warm-up included.

    Attributes:
        values: The model's values, of shape (iteration, column). The columns are in Stan's order,
            in which the first index runs fastest.
        statistics: The sampler's statistics, with a value for each iteration.
        tuning: The settings as the warm-up left them.
    """

    values: np.ndarray
    statistics: dict[str, np.ndarray]
    tuning: Tuning


def sample(
    runner: Runner,
    executable: Path,
    data: Data,
    start: Mapping[str, Any],
    tuning: Tuning,
    rng: np.random.Generator,
    **length: Any,
) -> Run:
    """Run a chain from `start`. `length` is as for `sample_each`."""
    return sample_each(runner, executable, data, [start], tuning, rng, **length)[0]


def sample_each(
    runner: Runner,
    executable: Path,
    data: Data,
    starts: Sequence[Mapping[str, Any]],
    tuning: Tuning,
    rng: np.random.Generator,
    *,
    draws: int,
    thin: int = 1,
    warmup: int = 0,
    adapt_metric: bool = False,
    target_acceptance: float = 0.8,
    progress: bool = False,
) -> list[Run]:
    """Run a chain from each start. NUTS's warm-up adapts the step size, and the metric if asked.

    Draws are `thin` transitions apart. With `progress`, each moves the runner's bar.
    """
    given_tuning = {name: value for name, value in vars(tuning).items() if value is not None}
    # The first transition is kept, and then one in every `thin`.
    transitions = (draws - 1) * thin + 1 if draws else 0
    settings = Data.of(
        **given_tuning,
        chains=len(starts),
        seed=rng.integers(2**32),  # Every run needs a fresh one, or the momenta would repeat.
        transitions=transitions,
        thin=thin,
        warmup=warmup,
        adapt_metric=adapt_metric,
        target_acceptance=target_acceptance,
    )
    initial_values = [Data.of(**start) for start in starts]
    reply = _ask(runner, executable, [data, settings, *initial_values], progress)
    chain_replies = reply.reshape(len(starts), -1)
    n_rows = math.ceil(warmup / thin) + draws
    return [_read_run(chain_reply, tuning, n_rows, thin) for chain_reply in chain_replies]


def _read_run(reply: np.ndarray, tuning: Tuning, n_rows: int, thin: int) -> Run:
    """Unpack one chain's reply: its rows, the inverse metric, the step size, the metric's size."""
    step_size, metric_size = reply[-2:]
    metric_start = -2 - int(metric_size)
    inverse_metric = reply[metric_start:-2].copy()
    table = reply[:metric_start].reshape(n_rows, -1)

    names = _FIXED_STATISTICS if tuning.leapfrogs else STATISTICS
    statistic_columns = table[:, : len(names)].T.copy()
    statistics = dict(zip(names, statistic_columns, strict=True))
    if tuning.leapfrogs:
        # Stan reports these only for NUTS, so they are worked out here.
        statistics |= {
            "n_steps": np.full(n_rows, thin * tuning.leapfrogs),
            "tree_depth": np.full(n_rows, tuning.leapfrogs.bit_length()),
            # exp(-energy error) is 0 past an error of 745; NUTS's own threshold is 1,000.
            "diverging": statistics["acceptance_rate"] == 0,
        }
    return Run(
        values=table[:, len(names) :],
        statistics=statistics,
        tuning=replace(tuning, step_size=float(step_size), inverse_metric=inverse_metric),
    )


def log_density(
    runner: Runner, executable: Path, data: Data, unconstrained: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the log density and its gradient at each row of unconstrained parameters."""
    settings = Data.of(chains=0, seed=0, points=unconstrained.T)
    table = _ask(runner, executable, [data, settings]).reshape(len(unconstrained), -1)
    log_densities = table[:, 0]
    gradients = table[:, 1:]
    return log_densities, gradients


def _ask(runner: Runner, executable: Path, sets: list[Data], progress: bool = False) -> np.ndarray:
    """Send sets of variables as one request, and return the numbers of the reply."""
    pieces: list[bytes] = []
    for variables in sets:
        pieces.extend(variables.pieces)
        pieces.append(_END)
    reply = runner.launch(executable, b"".join(pieces), progress=progress)
    return np.frombuffer(reply)


def unflatten(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return rows of CmdStan's output, whose first index runs fastest, as (row, *shape)."""
    # In NumPy the last index runs fastest, so the axes are read backwards and then turned round.
    backwards = values.reshape(len(values), *reversed(shape))
    reversed_axes = range(len(shape), 0, -1)
    return backwards.transpose(0, *reversed_axes)
