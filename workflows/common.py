"""What the workflows share: arguments, the benchmark tables and their splits, and output."""

import argparse
import hashlib
import json
import multiprocessing
import os
import resource
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import pystan_mix
from pystan_mix.engine.build import stan_folder

matplotlib.use("Agg")
matplotlib.rcParams.update({"axes.spines.top": False, "axes.spines.right": False})

TABLES = ["yacht", "energy", "concrete", "kin8nm", "power", "wine"]
CHAIN_AND_DRAW = {"chain_axis": 0, "draw_axis": 1}  # where `arviz_stats` finds them in our draws


class Split(NamedTuple):
    """A table's training rows and its test rows."""

    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


class Seconds(NamedTuple):
    """How long something took."""

    core: float  # of all the processors together, with those of child processes such as CmdStan
    clock: float


def parser(description: str | None, *, needs_data: bool = False) -> argparse.ArgumentParser:
    """Return a parser with `--out`, and with the data folder if it is needed."""
    arguments = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    if needs_data:
        arguments.add_argument(
            "data",
            type=Path,
            help="a folder with concrete.csv and so on; see docs/results/benchmarks.md",
        )
    arguments.add_argument("--out", type=Path, default=Path("results"), help="where to write")
    return arguments


def read_benchmark(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return X and y of a table that has a header, and its target in the last column."""
    table = pd.read_csv(folder / f"{name}.csv").to_numpy(dtype=float)
    return table[:, :-1], table[:, -1]


def standard_split(folder: Path, name: str, split: int = 0) -> Split:
    """Return X, y, X_test, y_test of one of Hernández-Lobato & Adams's (2015) 20 splits."""
    X, y = read_benchmark(folder, name)
    rng = np.random.RandomState(1)
    for _ in range(split + 1):  # the splits are successive shuffles by one generator
        order = rng.choice(len(y), len(y), replace=False)
    train, test = np.split(order, [round(0.9 * len(y))])
    return Split(X[train], y[train], X[test], y[test])


def boxed(split: Split) -> Split:
    """Return it with the inputs in [-1, 1] and y standardised, for fits with `scale=False`."""
    box = MinMaxScaler((-1, 1), clip=True).fit(split.X)
    centre = split.y.mean()
    spread = split.y.std()
    return Split(
        X=box.transform(split.X),
        y=(split.y - centre) / spread,
        X_test=box.transform(split.X_test),
        y_test=(split.y_test - centre) / spread,
    )


def exact_process(lengths: np.ndarray, amplitude: float, noise: float, *, learn: bool) -> Any:
    """Return scikit-learn's GP with a length scale for each standardised input."""
    kernel = ConstantKernel(amplitude**2) * RBF(lengths) + WhiteKernel(noise**2, (1e-8, 10))
    optimizer = "fmin_l_bfgs_b" if learn else None
    process = GaussianProcessRegressor(kernel, optimizer=optimizer, normalize_y=True)
    return make_pipeline(StandardScaler(), process)


def rmse(predicted: Any, truth: np.ndarray) -> float:
    """Return the root mean squared error."""
    return float(np.sqrt(np.mean(np.square(predicted - truth))))


def score(model: Any, X: np.ndarray, y: np.ndarray) -> dict[str, float]:
    """Return how one of our estimators predicts these rows, and whether it converged."""
    predicted = model.predict_frame(X)
    covered = (predicted["lower"] <= y) & (y <= predicted["upper"])
    return {
        "RMSE": rmse(predicted["mean"], y),
        "log-lik": float(model.log_predictive_density(X, y).mean()),
        "coverage": float(np.mean(covered)),
        "converged": float(model.diagnose().converged),
    }


@cache
def sources_hash() -> str:
    """Return a name for this version of the code, so that no result outlives what measured it."""
    python_files = Path(pystan_mix.__file__).parent.rglob("*.py")
    stan_files = stan_folder().rglob("*.*")
    sources = b"".join(path.read_bytes() for path in sorted([*python_files, *stan_files]))
    return hashlib.sha256(sources).hexdigest()[:12]


def remembered(out: Path, key: str, measure: Callable[[], Any]) -> Any:
    """Return `measure()`, or its stored result, so that a stopped workflow goes on where it was.

    Timings that are compared must come from one run: delete `out` before a new comparison.
    """
    path = out / "parts" / sources_hash() / f"{key}.json"
    if not path.exists():
        text = json.dumps(measure(), default=lambda value: value.tolist())
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    return json.loads(path.read_text(encoding="utf-8"))


def alone(measure: Callable[..., Any], *arguments: Any) -> Any:
    """Measure in a new process, which inherits no threads and no peak of memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()


def seconds_of(work: Callable[[], Any]) -> Seconds:
    """Do the work, and return how long it took."""
    began = os.times()
    work()
    *of_processors, elapsed = np.subtract(os.times(), began)
    return Seconds(core=sum(of_processors), clock=elapsed)


def peak_megabytes(who: int = resource.RUSAGE_SELF) -> float:
    """Return the most memory that this process, or its largest child, has held."""
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(who).ru_maxrss * bytes_per_unit / 1e6


def write_table(out: Path, name: str, rows: Sequence[dict[str, Any]]) -> pd.DataFrame:
    """Print the rows, and write them to `<name>.csv`."""
    table = pd.DataFrame(rows)
    out.mkdir(parents=True, exist_ok=True)
    table.to_csv(out / f"{name}.csv", index=False)
    print(table.to_string(index=False, float_format=lambda value: f"{value:.4g}"), flush=True)
    return table


def write_figure(out: Path, name: str, figure: Any) -> None:
    """Write the figure to `<name>.png`."""
    out.mkdir(parents=True, exist_ok=True)
    figure.savefig(out / f"{name}.png", dpi=110)
