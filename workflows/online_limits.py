"""Claim: the online fit's time and memory grow at most linearly, and a million rows are predicted.

The first part fits 1,000 and 10,000 simulated rows with the same small model. The second predicts,
with intervals, from the default 1,024 Cesàro draws of 32 neurons on 8 inputs, which alone set its
cost. Memory is the peak of the whole process so far. About 3 core-minutes.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from common import parser, peak_megabytes, seconds_of, write_table

from pystan_mix import OnlineNetworkRegressor

MOST_FITTED_ROWS = 10_000


def measured(task: str, work: Callable[[], Any]) -> dict[str, Any]:
    seconds = seconds_of(work)
    megabytes = peak_megabytes()
    return {"task": task, "core_seconds": seconds.core, "seconds": seconds.clock, "MB": megabytes}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--predict", type=int, default=10**6, help="how many rows to predict")
    options = arguments.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # only the cost is measured
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (max(options.predict, MOST_FITTED_ROWS), 8))
    y = np.tanh(2 * X[:MOST_FITTED_ROWS, 0]) + 0.3 * rng.normal(size=MOST_FITTED_ROWS)
    quick = partial(OnlineNetworkRegressor, particles=64, random_state=0, progress=False)
    wide = quick(max_depth=4).fit(X[:200], y[:200])
    small = quick(n_neurons=4, chains=4, max_depth=6)
    lines = []
    for n in (1000, MOST_FITTED_ROWS):
        lines.append(measured(f"fit {n:,} rows", partial(small.fit, X[:n, :2], y[:n])))
    lines.append(measured(f"predict {len(X):,} rows", partial(wide.predict_frame, X)))
    write_table(options.out, "online_limits", lines)


if __name__ == "__main__":
    main()
