"""Claim: every posterior of a table costs at most 10 direct fits, and the last predicts as well.

Both estimators have 32 neurons and their defaults. The online one takes a standard split's
training rows, is scored on the test rows, and then takes those too, so that its cost is that of
the whole table. The direct sampler fits the training rows for its score, and the whole table for
its cost. About 9 core-minutes on concrete.
"""

import os
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from common import parser, remembered, standard_split, write_table

from pystan_mix import NetworkRegressor, OnlineNetworkRegressor

SHARED = {"n_neurons": 32, "random_state": 0, "progress": False}


def timed(work: Callable[[], Any]) -> np.ndarray:
    """Return the processor's seconds, CmdStan's included, and the clock's."""
    began = os.times()
    work()
    spent = np.subtract(os.times(), began)
    return np.array([spent[:4].sum(), spent[4]])


def scores(model: Any, X: np.ndarray, y: np.ndarray) -> dict[str, Any]:
    return {
        "squares": np.square(model.predict(X) - y),
        "logs": model.log_predictive_density(X, y),
        "converged": model.diagnose().converged,
    }


def main() -> None:
    arguments = parser(__doc__, needs_data=True)
    arguments.add_argument("--table", default="concrete")
    arguments.add_argument("--split", type=int, default=0)
    options = arguments.parse_args()
    X, y, X_test, y_test = standard_split(options.data, options.table, options.split)
    warnings.simplefilter("ignore", UserWarning)  # convergence is in the table

    def online() -> dict[str, Any]:
        model = OnlineNetworkRegressor(average="last", **SHARED)
        seconds = timed(lambda: model.fit(X, y))
        found = scores(model, X_test, y_test)
        seconds += timed(lambda: model.partial_fit(X_test, y_test))
        return found | {"seconds": seconds, "error": model.log_normaliser_errors_[-1]}

    def direct_score() -> dict[str, Any]:
        return scores(NetworkRegressor(sampler="direct", **SHARED).fit(X, y), X_test, y_test)

    def direct_cost() -> dict[str, Any]:
        model = NetworkRegressor(sampler="direct", **SHARED)
        return {"seconds": timed(lambda: model.fit(np.r_[X, X_test], np.r_[y, y_test]))}

    sequence, score, cost = (
        remembered(options.out, f"{part.__name__}-{options.table}-{options.split}", part)
        for part in (online, direct_score, direct_cost)
    )
    rows = [
        {
            "fit": name,
            "core_seconds": found["seconds"][0],
            "clock_seconds": found["seconds"][1],
            "cost_ratio": found["seconds"][0] / cost["seconds"][0],
            "rmse": np.sqrt(np.mean(found["squares"])),
            "log_density": np.mean(found["logs"]),
            "converged": found["converged"],
        }
        for name, found in (("online", sequence), ("direct", score | cost))
    ]
    write_table(options.out, "online_cost", rows)
    for measure in ("squares", "logs"):
        gaps = np.subtract(sequence[measure], score[measure])
        error = gaps.std(ddof=1) / np.sqrt(len(gaps))
        print(f"Online less direct, mean {measure}: {gaps.mean():.3f} ± {error:.3f}")
    print(f"Standard error of the last log normaliser: {sequence['error']:.1f}")


if __name__ == "__main__":
    main()
