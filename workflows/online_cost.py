"""Claim: every posterior of a table costs at most 10 direct fits, and the last predicts as well.

Both estimators have 32 neurons and their defaults; a second online fit has half the particles and
four times the moves. An online fit takes a standard split's training rows, is scored on
the test rows, and then takes those too, so that its cost is that of the whole table. The direct
sampler fits the training rows for its score, and the whole table for its cost. About 12 minutes.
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

    def online(**settings: Any) -> dict[str, Any]:
        model = OnlineNetworkRegressor(average="last", **SHARED, **settings)
        seconds = timed(lambda: model.fit(X, y))
        found = scores(model, X_test, y_test)
        seconds += timed(lambda: model.partial_fit(X_test, y_test))
        return found | {"seconds": seconds, "error": model.log_normaliser_errors_[-1]}

    def direct_score() -> dict[str, Any]:
        return scores(NetworkRegressor(sampler="direct", **SHARED).fit(X, y), X_test, y_test)

    def direct_cost() -> dict[str, Any]:
        model = NetworkRegressor(sampler="direct", **SHARED)
        return {"seconds": timed(lambda: model.fit(np.r_[X, X_test], np.r_[y, y_test]))}

    def part(name: str, measure: Callable[[], Any]) -> Any:
        return remembered(options.out, f"{name}-{options.table}-{options.split}", measure)

    fits = {
        "online": part("online", online),
        "online, more moves": part("online_moves", lambda: online(particles=64, moves=4)),
        "direct": part("direct_score", direct_score) | part("direct_cost", direct_cost),
    }
    direct, rows = fits["direct"], []
    for name, found in fits.items():
        gaps = np.subtract(found["logs"], direct["logs"])
        rows.append(
            {
                "fit": name,
                "core_seconds": found["seconds"][0],
                "clock_seconds": found["seconds"][1],
                "cost_ratio": found["seconds"][0] / direct["seconds"][0],
                "rmse": np.sqrt(np.mean(found["squares"])),
                "log_density": np.mean(found["logs"]),
                "less_direct": gaps.mean(),
                "its_error": gaps.std(ddof=1) / np.sqrt(len(gaps)),
                "evidence_error": found.get("error"),
                "converged": found["converged"],
            }
        )
    write_table(options.out, "online_cost", rows)


if __name__ == "__main__":
    main()
