"""The default stack's time, memory and saved size, on Friedman's (1991) function of 10 inputs.

To compare with another version, run this again with that one's checkout on PYTHONPATH, on the same
idle machine. About 10 minutes.
"""

import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from common import alone, parser, peak_megabytes, remembered, rmse, write_table
from sklearn.datasets import make_friedman1

from pystan_mix import StackedRegressor

TEST_ROWS = 2000


def measure(rows: int) -> dict[str, Any]:
    warnings.simplefilter("ignore")
    X, f = make_friedman1(rows + TEST_ROWS, n_features=10, random_state=0)
    y = np.random.default_rng(0).normal(f)
    began = time.perf_counter()
    model = StackedRegressor(random_state=0, progress=False).fit(X[:rows], y[:rows])
    result = {"rows": rows, "seconds": time.perf_counter() - began, "MB": peak_megabytes()}
    result["RMSE of f"] = rmse(model.predict(X[rows:]), f[rows:])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.nc")
        model.save(path)
        result["MB saved"] = path.stat().st_size / 1e6
    result["members"] = len(model.names_)
    return result


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--rows", nargs="+", type=int, default=[1000, 10_000, 100_000])
    options = arguments.parse_args()
    lines = [
        remembered(options.out, f"scale-{rows}", partial(alone, measure, rows))
        for rows in options.rows
    ]
    write_table(options.out, "stack_scale", lines)


if __name__ == "__main__":
    main()
