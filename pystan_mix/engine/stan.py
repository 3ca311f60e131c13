"""CmdStan's Hamiltonian samplers and log density, as functions of arrays.

`stan/tuned/resident.hpp` is the other end, and describes the requests and replies.
"""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pystan_mix.engine.runner import Runner

# CmdStan's first seven columns, under ArviZ's names.
STATISTICS = ("lp", "acceptance_rate", "step_size", "tree_depth", "n_steps", "diverging", "energy")
_FIXED_STATISTICS = ("lp", "acceptance_rate", "step_size", "duration", "energy")
_END = struct.pack("N", 0)


@dataclass(frozen=True)
class Data:
    """Stan's variables as bytes. `|` joins two sets, and the second's replace the first's."""

    pieces: tuple[bytes, ...]

    @classmethod
    def of(cls, **variables: Any) -> "Data":
        pieces = []
        for name, given in variables.items():
            value = np.asarray(given, float)
            layout = f"=Q{len(name)}s{1 + value.ndim}Q"
            pieces.append(struct.pack(layout, len(name), name.encode(), value.ndim, *value.shape))
            pieces.append(value.tobytes("F"))
        return cls(tuple(pieces))

    def __or__(self, other: "Data") -> "Data":
        return Data(self.pieces + other.pieces)


@dataclass(frozen=True)
class Tuning:
    """HMC's settings. The diagonal `inverse_metric` follows Stan's order of the parameters."""

    step_size: float = 1.0
    inverse_metric: np.ndarray | None = None
    max_depth: int = 10
    leapfrogs: int = 0  # in each trajectory, or 0 for NUTS
    jitter: float = 0.0  # a fixed trajectory's step size is drawn within this share of `step_size`


@dataclass(frozen=True)
class Run:
    """One chain, its warm-up included."""

    values: np.ndarray  # (iteration, column), in Stan's order: the first index runs fastest
    statistics: dict[str, np.ndarray]
    tuning: Tuning  # as the warm-up left it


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
    settings = Data.of(
        **{name: value for name, value in vars(tuning).items() if value is not None},
        chains=len(starts),
        seed=rng.integers(2**32),  # fresh for every run, or the momenta would repeat
        transitions=(draws - 1) * thin + 1 if draws else 0,
        thin=thin,
        warmup=warmup,
        adapt_metric=adapt_metric,
        target_acceptance=target_acceptance,
    )
    sets = [data, settings, *(Data.of(**start) for start in starts)]
    replies = _ask(runner, executable, sets, progress).reshape(len(starts), -1)
    return [_run(reply, tuning, -(-warmup // thin) + draws, thin) for reply in replies]


def _run(reply: np.ndarray, tuning: Tuning, rows: int, thin: int) -> Run:
    end = -2 - int(reply[-1])
    table, names = (
        reply[:end].reshape(rows, -1),
        _FIXED_STATISTICS if tuning.leapfrogs else STATISTICS,
    )
    statistics = dict(zip(names, table[:, : len(names)].T.copy(), strict=True))
    if tuning.leapfrogs:
        statistics |= {
            "n_steps": np.full(rows, thin * tuning.leapfrogs),
            "tree_depth": np.full(rows, tuning.leapfrogs.bit_length()),
            # exp(-energy error) is 0 past an error of 745; NUTS's own threshold is 1,000.
            "diverging": statistics["acceptance_rate"] == 0,
        }
    tuned = replace(tuning, step_size=float(reply[-2]), inverse_metric=reply[end:-2].copy())
    return Run(table[:, len(names) :], statistics, tuned)


def log_density(
    runner: Runner, executable: Path, data: Data, unconstrained: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the log density and its gradient at each row of unconstrained parameters."""
    settings = Data.of(chains=0, seed=0, points=unconstrained.T)
    table = _ask(runner, executable, [data, settings]).reshape(len(unconstrained), -1)
    return table[:, 0], table[:, 1:]


def _ask(runner: Runner, executable: Path, sets: list[Data], progress: bool = False) -> np.ndarray:
    request = b"".join(piece for each in sets for piece in (*each.pieces, _END))
    return np.frombuffer(runner.launch(executable, request, progress=progress))


def unflatten(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return rows of CmdStan's output, whose first index runs fastest, as (row, *shape)."""
    return values.reshape(len(values), *shape[::-1]).transpose(0, *range(len(shape), 0, -1))
