"""Claim: every posterior of a table costs at most 10 direct fits, and the last predicts as well.

Both estimators have 32 neurons and their defaults; a second online fit has half the particles and
four times the moves. An online fit takes a standard split's training rows, is scored on
the test rows, and then takes those too, so that its cost is that of the whole table. The direct
sampler fits the training rows for its score, and the whole table for its cost. About 12 minutes.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from common import Seconds, Split, parser, remembered, seconds_of, standard_split, write_table

from pystan_mix import NetworkRegressor, OnlineNetworkRegressor

SHARED: dict[str, Any] = {"n_neurons": 32, "random_state": 0, "progress": False}


def scores(model: Any, X: np.ndarray, y: np.ndarray) -> dict[str, Any]:
    return {
        "squares": np.square(model.predict(X) - y),
        "logs": model.log_predictive_density(X, y),
        "converged": model.diagnose().converged,
    }


def online(split: Split, **settings: Any) -> dict[str, Any]:
    model = OnlineNetworkRegressor(average="last", **SHARED, **settings)
    on_training_rows = seconds_of(lambda: model.fit(split.X, split.y))
    result = scores(model, split.X_test, split.y_test)
    on_test_rows = seconds_of(lambda: model.partial_fit(split.X_test, split.y_test))
    result["seconds"] = np.add(on_training_rows, on_test_rows)
    result["error"] = model.log_normaliser_errors_[-1]
    return result


def direct_score(split: Split) -> dict[str, Any]:
    model = NetworkRegressor(sampler="direct", **SHARED).fit(split.X, split.y)
    return scores(model, split.X_test, split.y_test)


def direct_cost(split: Split) -> dict[str, Any]:
    model = NetworkRegressor(sampler="direct", **SHARED)
    X = np.r_[split.X, split.X_test]
    y = np.r_[split.y, split.y_test]
    return {"seconds": seconds_of(lambda: model.fit(X, y))}


def compared(result: dict[str, Any], direct: dict[str, Any]) -> dict[str, Any]:
    """Set a fit's cost and scores beside the direct sampler's."""
    seconds = Seconds(*result["seconds"])  # a remembered result has them as a list
    direct_seconds = Seconds(*direct["seconds"])
    gaps = np.subtract(result["logs"], direct["logs"])
    return {
        "core_seconds": seconds.core,
        "clock_seconds": seconds.clock,
        "cost_ratio": seconds.core / direct_seconds.core,
        "rmse": np.sqrt(np.mean(result["squares"])),
        "log_density": np.mean(result["logs"]),
        "less_direct": gaps.mean(),
        "its_error": gaps.std(ddof=1) / np.sqrt(len(gaps)),
        "evidence_error": result.get("error"),
        "converged": result["converged"],
    }


def main() -> None:
    arguments = parser(__doc__, needs_data=True)
    arguments.add_argument("--table", default="concrete")
    arguments.add_argument("--split", type=int, default=0)
    options = arguments.parse_args()
    split = standard_split(options.data, options.table, options.split)
    warnings.simplefilter("ignore", UserWarning)  # convergence is in the table

    def part(name: str, measure: Callable[[Split], Any]) -> Any:
        key = f"{name}-{options.table}-{options.split}"
        return remembered(options.out, key, partial(measure, split))

    results = {
        "online": part("online", online),
        "online, more moves": part("online_moves", partial(online, particles=64, moves=4)),
        "direct": part("direct_score", direct_score) | part("direct_cost", direct_cost),
    }
    direct = results["direct"]
    lines = [{"fit": name} | compared(result, direct) for name, result in results.items()]
    write_table(options.out, "online_cost", lines)


if __name__ == "__main__":
    main()
