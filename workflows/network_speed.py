"""What do the network's parts cost? About 5 minutes on two cores.

On concrete with 256 neurons: a gradient beside the Stan-language program's, and peak memory. On
diabetes, as it is and cut into two classes: the coupled sampler beside the direct one.
"""

import tempfile
import time
import warnings
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import arviz_stats
import numpy as np
from common import (
    CHAIN_AND_DRAW,
    Split,
    alone,
    boxed,
    parser,
    peak_megabytes,
    standard_split,
    write_table,
)
from sklearn.base import clone
from sklearn.datasets import load_diabetes

from pystan_mix import NetworkClassifier, NetworkRegressor

NEURONS = 256
DEPTH = 8
QUIET: dict[str, Any] = {"random_state": 0, "progress": False}
DEMO: dict[str, Any] = {"activation": "tanh", "variation": 3, "gain": 3}
DEMO_NOISE = 0.7
DRAWS_BY_KERNEL = {"stan": 6, "double": 60, "auto": 150}
DIABETES_ROWS = 353  # four fifths of the table
warnings.simplefilter("ignore")


class Cost(NamedTuple):
    seconds: float
    leapfrogs: int


def cost_of_fit(model: NetworkRegressor, split: Split, draws: int) -> Cost:
    began = time.perf_counter()
    model.set_params(draws=draws).fit(split.X, split.y)
    leapfrogs = int(model.datatree_["sample_stats"]["n_steps"].sum())
    return Cost(time.perf_counter() - began, leapfrogs)


def extra_cost(model: NetworkRegressor, split: Split, draws: int) -> Cost:
    """Return the seconds and leapfrog steps that `draws` more draws take."""
    cost_of_fit(model, split, draws=1)  # the first fit compiles
    short = cost_of_fit(model, split, draws=1)
    long = cost_of_fit(model, split, draws=1 + draws)
    return Cost(long.seconds - short.seconds, long.leapfrogs - short.leapfrogs)


def gradients(split: Split) -> list[dict[str, Any]]:
    """Time whole leapfrog steps, so NUTS's own work and the output count against the kernel."""
    microseconds = {}
    for kernel, draws in DRAWS_BY_KERNEL.items():
        model = NetworkRegressor(NEURONS, **DEMO, noise=DEMO_NOISE, scale=False, **QUIET)
        model.set_params(sampler="direct", kernel=kernel, chains=1, warmup=0, max_depth=DEPTH)
        cost = extra_cost(model, split, draws)
        microseconds[kernel] = 1e6 * cost.seconds / cost.leapfrogs
    return [
        {"kernel": kernel, "µs per gradient": taken, "speed-up": microseconds["stan"] / taken}
        for kernel, taken in microseconds.items()
    ]


def ess_per_second(model: Any, X: np.ndarray, y: np.ndarray) -> float:
    """Fit diabetes's first rows, and take the median ESS of f at the others."""
    clone(model).set_params(warmup=1, draws=8).fit(X, y)  # compile, and import
    began = time.perf_counter()
    model.fit(X[:DIABETES_ROWS], y[:DIABETES_ROWS])
    seconds = time.perf_counter() - began
    f = model.predict_draws(X[DIABETES_ROWS:])
    return np.median(arviz_stats.ess(f, **CHAIN_AND_DRAW)) / seconds


def coupled() -> list[dict[str, Any]]:
    """Time whole default fits at the demo's scalars. Each row is the mean of two seeds."""
    X, y = load_diabetes(return_X_y=True)
    problems = {
        "normal": (NetworkRegressor(n_neurons=16, **DEMO, noise=DEMO_NOISE, **QUIET), y),
        "bernoulli": (NetworkClassifier(n_neurons=16, **DEMO, **QUIET), y > np.median(y)),
    }
    lines = []
    for family, (model, target) in problems.items():
        speeds: dict[str, list[float]] = {"direct": [], "gibbs": []}
        for seed, sampler in product((0, 1), speeds):
            model.set_params(sampler=sampler, random_state=seed)
            speeds[sampler].append(ess_per_second(model, X, target))
        direct = np.mean(speeds["direct"])
        gibbs = np.mean(speeds["gibbs"])
        lines.append({"family": family, "direct": direct, "gibbs": gibbs, "ratio": direct / gibbs})
    return lines


def memory(split: Split) -> list[dict[str, Any]]:
    """A fit of automatic length, with its predictions, its audit, its report and its file."""
    model = NetworkRegressor(NEURONS, **QUIET).fit(split.X, split.y)
    model.predict_interval(split.X_test)
    model.audit()
    with tempfile.TemporaryDirectory() as folder:
        model.report(Path(folder) / "report.html")
        model.save(Path(folder) / "model.nc")
    peak = peak_megabytes()
    return [{"draws per chain": model.datatree_["posterior"].sizes["draw"], "peak MB": peak}]


def main() -> None:
    parts = ["gradient", "coupled", "memory"]
    arguments = parser(__doc__, needs_data=True)
    arguments.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = arguments.parse_args()
    split = boxed(standard_split(options.data, "concrete"))
    if "gradient" in options.only:
        write_table(options.out, "speed_gradient", gradients(split))
    if "coupled" in options.only:
        write_table(options.out, "speed_coupled", coupled())
    if "memory" in options.only:
        write_table(options.out, "speed_memory", alone(memory, split))


if __name__ == "__main__":
    main()
