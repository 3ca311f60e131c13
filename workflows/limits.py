"""Do time and memory grow linearly, and can a million rows be predicted? About 15 minutes.

The network is fitted to concrete and to ten times its rows (copies with a little noise), with a
fixed run length. Then a default fit of concrete predicts a million rows with intervals.
"""

import subprocess
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from common import alone, parser, peak_megabytes, read_benchmark, standard_split, write_table

import pystan_mix

QUIET: dict[str, Any] = {"random_state": 0, "progress": False}


def enlarged(X: np.ndarray, rows: int) -> np.ndarray:
    """Return so many rows, which are copies of these with a little noise."""
    copies = np.resize(X, (rows, X.shape[1]))
    return np.random.default_rng(0).normal(copies, 0.01 * X.std(axis=0))


def fit_at(data: Path, times: int) -> dict[str, Any]:
    warnings.simplefilter("ignore")
    X, y = read_benchmark(data, "concrete")
    model = pystan_mix.NetworkRegressor(
        n_neurons=32, sampler="direct", warmup=50, draws=50, max_depth=7, **QUIET
    )
    model.fit(X[:50], y[:50])  # compile, and import
    X = enlarged(X, times * len(y))
    y = np.tile(y, times)
    began = time.perf_counter()
    model.fit(X, y)
    seconds = time.perf_counter() - began
    return {"rows": len(y), "seconds": seconds, "peak MB": peak_megabytes()}


def default_fit(data: Path, path: Path) -> None:
    warnings.simplefilter("ignore")
    split = standard_split(data, "concrete")
    pystan_mix.NetworkRegressor(**QUIET).fit(split.X, split.y).save(path)


def predict_a_million(data: Path, path: Path) -> dict[str, Any]:
    warnings.simplefilter("ignore")
    concrete, _ = read_benchmark(data, "concrete")
    X = enlarged(concrete, 10**6)
    model = pystan_mix.load(path)
    began = time.perf_counter()
    rows = len(model.predict_frame(X))
    return {"rows": rows, "seconds": time.perf_counter() - began, "peak MB": peak_megabytes()}


def help_seconds() -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "pystan_mix", "--help"], check=True, capture_output=True)
    return time.perf_counter() - began


def main() -> None:
    parts = ["growth", "predict"]
    arguments = parser(__doc__, needs_data=True)
    arguments.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = arguments.parse_args()
    seconds = np.median([help_seconds() for _ in range(5)])
    write_table(options.out, "limits_help", [{"seconds for --help": seconds}])
    if "growth" in options.only:
        lines = [alone(fit_at, options.data, times) for times in (1, 10)]
        write_table(options.out, "limits_growth", lines)
    if "predict" in options.only:
        path = options.out / "concrete.nc"
        alone(default_fit, options.data, path)
        write_table(options.out, "limits_predict", [alone(predict_a_million, options.data, path)])


if __name__ == "__main__":
    main()
