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

QUIET = {"random_state": 0, "progress": False}


def enlarged(X: np.ndarray, rows: int) -> np.ndarray:
    return np.random.default_rng(0).normal(np.resize(X, (rows, X.shape[1])), 0.01 * X.std(axis=0))


def fit_at(data: Path, times: int) -> dict[str, Any]:
    warnings.simplefilter("ignore")
    X, y = read_benchmark(data, "concrete")
    run = {"sampler": "direct", "warmup": 50, "draws": 50, "max_depth": 7}
    model = pystan_mix.NetworkRegressor(32, **run, **QUIET)
    model.fit(X[:50], y[:50])  # compile, and import
    X, y = enlarged(X, times * len(y)), np.tile(y, times)
    began = time.perf_counter()
    model.fit(X, y)
    seconds = time.perf_counter() - began
    return {"rows": len(y), "seconds": seconds, "peak MB": peak_megabytes()}


def default_fit(data: Path, path: Path) -> None:
    warnings.simplefilter("ignore")
    pystan_mix.NetworkRegressor(**QUIET).fit(*standard_split(data, "concrete")[:2]).save(path)


def predict_a_million(data: Path, path: Path) -> dict[str, Any]:
    warnings.simplefilter("ignore")
    X, model = enlarged(read_benchmark(data, "concrete")[0], 10**6), pystan_mix.load(path)
    began = time.perf_counter()
    rows = len(model.predict_frame(X))
    return {"rows": rows, "seconds": time.perf_counter() - began, "peak MB": peak_megabytes()}


def help_seconds() -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "pystan_mix", "--help"], check=True, capture_output=True)
    return time.perf_counter() - began


def main() -> None:
    parts = ["growth", "predict"]
    options = parser(__doc__, needs_data=True)
    options.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = options.parse_args()
    data, out = arguments.data, arguments.out
    write_table(
        out, "limits_help", [{"seconds for --help": np.median([help_seconds() for _ in range(5)])}]
    )
    if "growth" in arguments.only:
        write_table(out, "limits_growth", [alone(fit_at, data, times) for times in (1, 10)])
    if "predict" in arguments.only:
        alone(default_fit, data, out / "concrete.nc")
        write_table(out, "limits_predict", [alone(predict_a_million, data, out / "concrete.nc")])


if __name__ == "__main__":
    main()
