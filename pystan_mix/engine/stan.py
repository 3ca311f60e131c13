"""CmdStan's Hamiltonian samplers and log density, as functions of arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from pystan_mix.engine.runner import Runner, failure

# CmdStan's first seven columns, under ArviZ's names.
STATISTICS = ("lp", "acceptance_rate", "step_size", "tree_depth", "n_steps", "diverging", "energy")
_FIXED_STATISTICS = ("lp", "acceptance_rate", "step_size", "duration", "energy")
_PROGRESS_EVERY = 10


@dataclass(frozen=True)
class Data:
    """Variables as JSON members. `|` joins two sets, so that what is constant is written once."""

    members: str

    @classmethod
    def of(cls, **variables: Any) -> "Data":
        return cls(orjson.dumps(variables, default=lambda value: value.tolist())[1:-1].decode())

    def __or__(self, other: "Data") -> "Data":
        return Data(f"{self.members},{other.members}")

    def write(self, path: Path) -> None:
        path.write_text(f"{{{self.members}}}", encoding="ascii")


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
    *,
    draws: int,
    thin: int = 1,
    warmup: int = 0,
    adapt_metric: bool = False,
    target_acceptance: float = 0.8,
    digits: int = 17,
    progress: bool = False,
) -> Run:
    """Run a chain from `start`. A warm-up adapts the step size, and the metric too if asked.

    Draws are `thin` transitions apart. With `progress`, each moves the runner's bar.
    """
    adapt = ["engaged=0"]
    if warmup:
        adapt = ["engaged=1", f"delta={target_acceptance}"]
        if not adapt_metric:  # a closing buffer that leaves no room for a metric window
            adapt += ["init_buffer=0", "window=0", f"term_buffer={warmup}"]
    engine = ["engine=nuts", f"max_depth={tuning.max_depth}"]
    if tuning.leapfrogs:
        duration = (tuning.leapfrogs + 0.5) * tuning.step_size  # CmdStan rounds the count down
        engine = ["engine=static", f"int_time={duration:.17g}", f"stepsize_jitter={tuning.jitter}"]
    engine.append(f"stepsize={tuning.step_size:.17g}")
    done = 0

    def on_line(line: str) -> None:
        nonlocal done
        if line.startswith("Iteration:"):
            reached = -(-int(line.split()[1]) // thin)
            runner.advance(reached - done)
            done = reached

    with runner.folder() as folder:
        data.write(folder / "data.json")
        Data.of(**start).write(folder / "start.json")
        if tuning.inverse_metric is not None:
            Data.of(inv_metric=tuning.inverse_metric).write(folder / "metric.json")
            engine.append("metric_file=metric.json")
        command = (
            f"sample num_samples={(draws - 1) * thin + 1 if draws else 0} thin={thin} "
            f"num_warmup={warmup} save_warmup=1 "
            f"adapt {' '.join(adapt)} algorithm=hmc {' '.join(engine)} "
            # A fresh seed for every launch, or the momenta would repeat.
            f"data file=data.json init=start.json random seed={rng.integers(2**32)} "
            f"output file=out.csv sig_figs={digits} refresh={_PROGRESS_EVERY if progress else 0}"
        )
        runner.launch([executable, *command.split()], folder, on_line if progress else None)
        lines, comments = read_output(executable, folder / "out.csv", -(-warmup // thin) + draws)
        tuned = [i for i, line in enumerate(comments) if line.startswith("Step size")]
        if warmup and not tuned:
            raise failure(executable, folder)
    table = to_table(lines)
    if warmup:
        at = tuned[0]
        metric = np.array(comments[at + 2].split(","), dtype=float)
        tuning = Tuning(float(comments[at].split("=")[1]), metric, tuning.max_depth)
    names = _FIXED_STATISTICS if tuning.leapfrogs else STATISTICS
    statistics = dict(zip(names, table[:, : len(names)].T.copy(), strict=True))
    if tuning.leapfrogs:
        statistics |= {
            "n_steps": np.full(draws, thin * tuning.leapfrogs),
            "tree_depth": np.full(draws, tuning.leapfrogs.bit_length()),
            # exp(-energy error) is 0 past an error of 745; NUTS's own threshold is 1,000.
            "diverging": statistics["acceptance_rate"] == 0,
        }
    return Run(table[:, len(names) :], statistics, tuning)


def log_density(
    runner: Runner, executable: Path, data: Data, unconstrained: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the log density and its gradient at each row of unconstrained parameters."""
    with runner.folder() as folder:
        data.write(folder / "data.json")
        Data.of(params_r=unconstrained).write(folder / "points.json")
        command = (
            "log_prob unconstrained_params=points.json data file=data.json "
            "output file=out.csv sig_figs=17"
        )
        runner.launch([executable, *command.split()], folder)
        table = to_table(read_output(executable, folder / "out.csv", len(unconstrained))[0])
    return table[:, 0], table[:, 1:]


def read_output(executable: Path, path: Path, rows: int) -> tuple[list[str], list[str]]:
    """Return the draws and the comments of a CmdStan CSV file, which must have so many rows."""
    text = path.read_text(encoding="utf-8") if path.exists() else ""
    lines = text.splitlines()
    draws = [line for line in lines if not line.startswith("#")][1:]
    if len(draws) != rows or not text.endswith("\n"):
        raise failure(executable, path.parent)
    return draws, [line[1:].strip() for line in lines if line.startswith("#")]


def to_table(draws: list[str]) -> np.ndarray:
    """Return lines of CmdStan's output as (draw, column)."""
    return np.loadtxt(draws, delimiter=",", ndmin=2)


def unflatten(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return rows of CmdStan's output, whose first index runs fastest, as (row, *shape)."""
    return values.reshape(len(values), *shape[::-1]).transpose(0, *range(len(shape), 0, -1))
