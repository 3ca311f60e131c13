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
from common import alone, parser, peak_megabytes, remembered, write_table
from sklearn.datasets import make_friedman1

from pystan_mix import StackedRegressor


def measure(rows: int) -> dict[str, Any]:
    warnings.simplefilter("ignore")
    X, f = make_friedman1(rows + 2000, 10, random_state=0)
    y, began = np.random.default_rng(0).normal(f), time.perf_counter()
    model = StackedRegressor(random_state=0, progress=False).fit(X[:rows], y[:rows])
    found = {"rows": rows, "seconds": time.perf_counter() - began, "MB": peak_megabytes()}
    found["RMSE of f"] = np.sqrt(np.mean(np.square(model.predict(X[rows:]) - f[rows:])))
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.nc"))
        return found | {"MB saved": path.stat().st_size / 1e6, "members": len(model.names_)}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--rows", nargs="+", type=int, default=[1000, 10_000, 100_000])
    given = options.parse_args()
    rows = [remembered(given.out, f"scale-{n}", partial(alone, measure, n)) for n in given.rows]
    write_table(given.out, "stack_scale", rows)


if __name__ == "__main__":
    main()
