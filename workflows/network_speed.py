"""What do the network's parts cost? About 5 minutes on two cores.

On concrete with 256 neurons: a gradient beside the Stan-language program's, and peak memory. On
diabetes, as it is and cut into two classes: the coupled sampler beside the direct one.
"""

import tempfile
import time
import warnings
from itertools import product
from pathlib import Path
from typing import Any

import arviz_stats
import numpy as np
from common import Split, alone, boxed, parser, peak_megabytes, standard_split, write_table
from sklearn.base import clone
from sklearn.datasets import load_diabetes

from pystan_mix import NetworkClassifier, NetworkRegressor

NEURONS, DEPTH = 256, 8
QUIET = {"random_state": 0, "progress": False}
warnings.simplefilter("ignore")


def extra_cost(model: NetworkRegressor, X: Any, y: Any, draws: int) -> tuple[float, int]:
    """Return the seconds and leapfrog steps that `draws` more draws take."""
    costs = []
    for length in (1, 1, 1 + draws):  # the first fit compiles
        began = time.perf_counter()
        model.set_params(draws=length).fit(X, y)
        steps = int(model.datatree_["sample_stats"]["n_steps"].sum())
        costs.append((time.perf_counter() - began, steps))
    return costs[2][0] - costs[1][0], costs[2][1] - costs[1][1]


def gradients(split: Split) -> list[dict[str, Any]]:
    """Time whole leapfrog steps, so NUTS's own work and the output count against the kernel."""
    rows = []
    for kernel, draws in (("stan", 6), ("double", 60), ("auto", 150)):
        model = NetworkRegressor(NEURONS, "tanh", 3, 3, 0.7, "direct", scale=False, **QUIET)
        model.set_params(kernel=kernel, chains=1, warmup=0, max_depth=DEPTH)
        seconds, steps = extra_cost(model, *split[:2], draws)
        rows.append({"kernel": kernel, "µs per gradient": 1e6 * seconds / steps})
    return [row | {"speed-up": rows[0]["µs per gradient"] / row["µs per gradient"]} for row in rows]


def coupled() -> list[dict[str, Any]]:
    """Time whole default fits at the demo's scalars. Each row is the mean of two seeds."""
    (X, y), rows = load_diabetes(return_X_y=True), []
    problems = {
        "normal": (NetworkRegressor(16, "tanh", 3, 3, 0.7, **QUIET), y),
        "bernoulli": (NetworkClassifier(16, "tanh", 3, 3, **QUIET), y > np.median(y)),
    }
    for family, (model, target) in problems.items():
        speeds: dict[str, list[float]] = {"direct": [], "gibbs": []}
        for seed, sampler in product((0, 1), speeds):
            model.set_params(sampler=sampler, random_state=seed)
            clone(model).set_params(warmup=1, draws=8).fit(X, target)  # compile, and import
            began = time.perf_counter()
            model.fit(X[:353], target[:353])
            seconds, f = time.perf_counter() - began, model.predict_draws(X[353:])
            speeds[sampler].append(
                np.median(arviz_stats.ess(f, chain_axis=0, draw_axis=1)) / seconds
            )
        direct, gibbs = map(np.mean, speeds.values())
        rows.append({"family": family, "direct": direct, "gibbs": gibbs, "ratio": direct / gibbs})
    return rows


def memory(split: Split) -> list[dict[str, Any]]:
    """A fit of automatic length, with its predictions, its audit, its report and its file."""
    model = NetworkRegressor(NEURONS, **QUIET).fit(*split[:2])
    model.predict_interval(split[2])
    model.audit()
    with tempfile.TemporaryDirectory() as folder:
        model.report(Path(folder) / "report.html")
        model.save(Path(folder) / "model.nc")
    peak = peak_megabytes()
    return [{"draws per chain": model.datatree_["posterior"].sizes["draw"], "peak MB": peak}]


def main() -> None:
    parts = ["gradient", "coupled", "memory"]
    options = parser(__doc__, needs_data=True)
    options.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = options.parse_args()
    split = boxed(standard_split(arguments.data, "concrete"))
    if "gradient" in arguments.only:
        write_table(arguments.out, "speed_gradient", gradients(split))
    if "coupled" in arguments.only:
        write_table(arguments.out, "speed_coupled", coupled())
    if "memory" in arguments.only:
        write_table(arguments.out, "speed_memory", alone(memory, split))


if __name__ == "__main__":
    main()
