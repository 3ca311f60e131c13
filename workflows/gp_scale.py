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
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from common import alone, parser, peak_megabytes, read_benchmark, write_table
from pyarrow import csv, parquet
from threadpoolctl import threadpool_limits

import pystan_mix

TERMS = 256
CHUNK = 100_000
Row = dict[str, Any]


def simulate(seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(CHUNK, 3))
    f = np.sin(X[:, 0]) + X[:, 1] * np.cos(X[:, 2]) / 2
    return X, f + rng.normal(0, 0.2, CHUNK), f


def error_of(model: Any) -> float:
    X, _, f = simulate(2**31)
    with warnings.catch_warnings(action="ignore"):
        return float(np.sqrt(np.mean(np.square(model.predict(X[:5000]) - f[:5000]))))


def fit_arrays(n: int) -> Row:
    X, y = np.empty((n, 3)), np.empty(n)
    for first in range(0, n, CHUNK):
        X[first : first + CHUNK], y[first : first + CHUNK], _ = simulate(first)
    model = pystan_mix.TruncatedGPRegressor(TERMS, random_state=0, progress=False)
    model.fit(X[:100], y[:100])  # imports, and compiles if need be
    began = time.perf_counter()
    model.fit(X, y)
    found = {"seconds": time.perf_counter() - began, "peak MB": peak_megabytes()}
    return found | {"rmse to f": error_of(model), "converged": model.diagnose().converged}


def blas_alone(n: int) -> Row:
    """Time Φ'Φ on one ready-made block, used again and again, in BLAS's best arrangement."""

    def seconds(rows: int, block_rows: int, threads: int, transposed: bool) -> float:
        block = np.random.default_rng(0).normal(size=(block_rows, TERMS))
        block = np.asfortranarray(block) if transposed else block

        def work(_: int) -> None:
            for _ in range(round(rows / block_rows / threads)):
                block.T @ block

        with threadpool_limits(1 if threads > 1 else None), ThreadPoolExecutor(threads) as pool:
            began = time.perf_counter()
            list(pool.map(work, range(threads)))
            return time.perf_counter() - began

    cores = os.cpu_count() or 1
    ways = [(b, t, o) for b in (2000, 10_000) for t in (1, cores) for o in (False, True)]
    return {"seconds": seconds(n, *min(ways, key=lambda way: seconds(200_000, *way)))}


def fit_file(n: int, suffix: str) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        path, out = Path(folder, f"table.{suffix}"), Path(folder, "fit")
        schema = pa.schema(dict.fromkeys("abcy", pa.float64()))
        with (csv.CSVWriter if suffix == "csv" else parquet.ParquetWriter)(path, schema) as writer:
            for first in range(0, n, CHUNK):
                X, y, _ = simulate(first)
                writer.write_table(pa.table([*X.T.round(6), y.round(6)], schema=schema))
        command = ["fit", path, "--target", "y", "--model", "gp", "--set", f"n_terms={TERMS}"]
        began = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "pystan_mix", *map(str, command), "--out", str(out)],
            check=True,
            capture_output=True,
        )
        return {
            "seconds": time.perf_counter() - began,
            "peak MB": peak_megabytes(resource.RUSAGE_CHILDREN),
            "rmse to f": error_of(pystan_mix.load(out / "model.nc")),
        }


def save_default_fit(n: int, data: Path, path: Path) -> Row:
    began = time.perf_counter()
    model = pystan_mix.TruncatedGPRegressor(random_state=0, progress=False)
    model.fit(*read_benchmark(data, "concrete")).save(path)
    found = {"seconds": time.perf_counter() - began, "peak MB": peak_megabytes()}
    return found | {"converged": model.diagnose().converged, "file MB": path.stat().st_size / 1e6}


def predict_many(n: int, data: Path, path: Path) -> Row:
    X = np.random.default_rng(0).choice(read_benchmark(data, "concrete")[0], n)
    began = time.perf_counter()
    pystan_mix.load(path).predict_frame(X)
    return {"seconds": time.perf_counter() - began, "peak MB": peak_megabytes()}


def apart(what: str, task: Callable[..., Row], n: int, *arguments: Any) -> Row:
    return {"what": what, "rows": n} | alone(task, n, *arguments)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("part", choices=["memory", "parquet", "csv", "predict"])
    arguments.add_argument("--millions", type=int, default=10, help="of rows to fit")
    arguments.add_argument("--data", type=Path, help="for `predict`: a folder with concrete.csv")
    options = arguments.parse_args()
    n = options.millions * 10**6
    if options.part == "memory":
        rows = [apart("fit", fit_arrays, size) for size in (n // 10, n)]
        rows.append(apart("BLAS alone", blas_alone, n))
        rows[1]["times BLAS"] = rows[1]["seconds"] / rows[2]["seconds"]
    elif options.part == "predict":
        if options.data is None:
            arguments.error("`predict` needs --data")
        with tempfile.TemporaryDirectory() as folder:
            paths = options.data, Path(folder, "model.nc")
            rows = [apart("default fit of concrete", save_default_fit, 1030, *paths)]
            rows.append(apart("predict with intervals", predict_many, 10**6, *paths))
    else:
        rows = [apart(options.part, fit_file, size, options.part) for size in (n // 10, n)]
    write_table(options.out, f"gp_scale_{options.part}", rows)


if __name__ == "__main__":
    main()
