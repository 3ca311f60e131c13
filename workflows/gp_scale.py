"""Claim: ten million rows of 3 inputs and 256 terms fit in under 1 GB, and in at most 3 times what
BLAS needs for Φ'Φ alone.

Parts: `memory` fits arrays, at a tenth of the rows and at all of them, and times BLAS; `parquet`
and `csv` run the command line on a file; `predict` gives a million rows their intervals from a
default fit of concrete. Each runs in a process of its own, whose peak memory is reported.
About a minute a part.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from common import alone, parser, peak_megabytes, read_benchmark, rmse, write_table
from pyarrow import csv, parquet
from threadpoolctl import threadpool_limits

import pystan_mix

TERMS = 256
CHUNK = 100_000
SCORED_ROWS = 5000
TRIAL_ROWS = 200_000  # on which BLAS's arrangements are compared
CONCRETE_ROWS = 1030
Line = dict[str, Any]


class Arrangement(NamedTuple):
    """One way of giving the rows to BLAS."""

    block_rows: int
    threads: int
    transposed: bool


def simulate(seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return X, y and the true f of one chunk of rows."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(CHUNK, 3))
    f = np.sin(X[:, 0]) + X[:, 1] * np.cos(X[:, 2]) / 2
    return X, f + rng.normal(0, 0.2, CHUNK), f


def error_of(model: Any) -> float:
    """Return the error in f, on rows that no fit has seen."""
    X, _, f = simulate(seed=2**31)
    with warnings.catch_warnings(action="ignore"):
        return rmse(model.predict(X[:SCORED_ROWS]), f[:SCORED_ROWS])


def fit_arrays(n: int) -> Line:
    X = np.empty((n, 3))
    y = np.empty(n)
    for first in range(0, n, CHUNK):
        chunk = slice(first, first + CHUNK)
        X[chunk], y[chunk], _ = simulate(seed=first)
    model = pystan_mix.TruncatedGPRegressor(n_terms=TERMS, random_state=0, progress=False)
    model.fit(X[:100], y[:100])  # imports, and compiles if need be
    began = time.perf_counter()
    model.fit(X, y)
    return {
        "seconds": time.perf_counter() - began,
        "peak MB": peak_megabytes(),
        "rmse to f": error_of(model),
        "converged": model.diagnose().converged,
    }


def blas_seconds(rows: int, arrangement: Arrangement) -> float:
    """Time Φ'Φ of so many rows on one ready-made block, used again and again."""
    block_rows, threads, transposed = arrangement
    block = np.random.default_rng(0).normal(size=(block_rows, TERMS))
    if transposed:
        block = np.asfortranarray(block)
    blocks_per_thread = round(rows / block_rows / threads)

    def work(thread: int) -> None:
        for _ in range(blocks_per_thread):
            block.T @ block

    blas_threads = 1 if threads > 1 else None  # either our threads share the cores, or its own do
    with threadpool_limits(blas_threads), ThreadPoolExecutor(threads) as pool:
        began = time.perf_counter()
        list(pool.map(work, range(threads)))
        return time.perf_counter() - began


def blas_alone(n: int) -> Line:
    """Time Φ'Φ in BLAS's best arrangement."""
    cores = os.cpu_count() or 1
    arrangements = [
        Arrangement(block_rows, threads, transposed)
        for block_rows, threads, transposed in product((2000, 10_000), (1, cores), (False, True))
    ]
    best = min(arrangements, key=partial(blas_seconds, TRIAL_ROWS))
    return {"seconds": blas_seconds(n, best)}


def write_simulated(path: Path, n: int) -> None:
    schema = pa.schema(dict.fromkeys(("a", "b", "c", "y"), pa.float64()))
    open_writer = csv.CSVWriter if path.suffix == ".csv" else parquet.ParquetWriter
    with open_writer(path, schema) as writer:
        for first in range(0, n, CHUNK):
            X, y, _ = simulate(seed=first)
            writer.write_table(pa.table([*X.T.round(6), y.round(6)], schema=schema))


def fit_file(n: int, suffix: str) -> Line:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"table.{suffix}")
        out = Path(folder, "fit")
        write_simulated(path, n)
        command = [sys.executable, "-m", "pystan_mix", "fit", str(path), "--target", "y"]
        command += ["--model", "gp", "--set", f"n_terms={TERMS}", "--out", str(out)]
        began = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        return {
            "seconds": time.perf_counter() - began,
            "peak MB": peak_megabytes(resource.RUSAGE_CHILDREN),
            "rmse to f": error_of(pystan_mix.load(out / "model.nc")),
        }


def save_default_fit(n: int, data: Path, path: Path) -> Line:
    """Fit all of concrete, whatever `n` is."""
    began = time.perf_counter()
    model = pystan_mix.TruncatedGPRegressor(random_state=0, progress=False)
    model.fit(*read_benchmark(data, "concrete")).save(path)
    return {
        "seconds": time.perf_counter() - began,
        "peak MB": peak_megabytes(),
        "converged": model.diagnose().converged,
        "file MB": path.stat().st_size / 1e6,
    }


def predict_many(n: int, data: Path, path: Path) -> Line:
    concrete, _ = read_benchmark(data, "concrete")
    X = np.random.default_rng(0).choice(concrete, n)
    began = time.perf_counter()
    pystan_mix.load(path).predict_frame(X)
    return {"seconds": time.perf_counter() - began, "peak MB": peak_megabytes()}


def apart(what: str, task: Callable[..., Line], n: int, *arguments: Any) -> Line:
    """Return the line of a task on `n` rows, measured in a process of its own."""
    return {"what": what, "rows": n} | alone(task, n, *arguments)


def memory_lines(n: int) -> list[Line]:
    tenth = apart("fit", fit_arrays, n // 10)
    whole = apart("fit", fit_arrays, n)
    blas = apart("BLAS alone", blas_alone, n)
    whole["times BLAS"] = whole["seconds"] / blas["seconds"]
    return [tenth, whole, blas]


def prediction_lines(data: Path) -> list[Line]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.nc")
        return [
            apart("default fit of concrete", save_default_fit, CONCRETE_ROWS, data, path),
            apart("predict with intervals", predict_many, 10**6, data, path),
        ]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("part", choices=["memory", "parquet", "csv", "predict"])
    arguments.add_argument("--millions", type=int, default=10, help="of rows to fit")
    arguments.add_argument("--data", type=Path, help="for `predict`: a folder with concrete.csv")
    options = arguments.parse_args()
    n = options.millions * 10**6
    if options.part == "memory":
        lines = memory_lines(n)
    elif options.part == "predict":
        if options.data is None:
            arguments.error("`predict` needs --data")
        lines = prediction_lines(options.data)
    else:
        lines = [apart(options.part, fit_file, size, options.part) for size in (n // 10, n)]
    write_table(options.out, f"gp_scale_{options.part}", lines)


if __name__ == "__main__":
    main()
