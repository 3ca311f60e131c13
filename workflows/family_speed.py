"""The cost of a gradient under each family, for each latent function, as a ratio to the normal's.

CmdStan takes fixed trajectories of two lengths, and the difference in time is the gradients' alone.
Run it as `PYTHONPATH=. python workflows/family_speed.py`, on an idle machine. About 3 minutes.
"""

import time
from typing import Any

import numpy as np
from common import parser, write_table

from pystan_mix.core.family import Family
from pystan_mix.core.model import Model
from pystan_mix.core.rows import Rows
from pystan_mix.engine.runner import Runner
from pystan_mix.network.ball import draw_uniform
from pystan_mix.network.model import Network, paper_network
from pystan_mix.network.samplers.direct import Direct
from pystan_mix.tables.target_scale import TargetScale
from tests.families import cases

SHAPES = [(200, 5, 16), (1000, 10, 64), (5000, 20, 128)]  # rows, inputs and their automatic width
LEARNED: Any = dict.fromkeys(("variation", "gain", "noise"), "learn")
TRAJECTORY_WORK = 0.4  # nominal seconds that the longer trajectory adds
TRIES = 4


def family_network(family: Family, X: np.ndarray, n_neurons: int) -> Network:
    """Return a network with a trend, for a simulated y of this family."""
    _, y, _, _ = cases.table(family, len(X))
    model = Model.of(family, TargetScale("y"))
    rows = Rows(X, y)
    return Network(X, model.likelihood(rows), model.design(rows), n_neurons, trend=True, **LEARNED)


def leapfrog_seconds(network: Network) -> float:
    """Return the least time of one leapfrog step, over a few tries."""
    rng = np.random.default_rng(0)
    sampler = Direct(network, max_depth=30, target_acceptance=0.8, progress=False)
    extra_leapfrogs = int(TRAJECTORY_WORK / sampler.program.leapfrog_work())
    scalars = sampler.program.draw_scalars(rng, 1)
    state = {
        "weights": draw_uniform(rng, (1, *network.shape)),
        "scalars": scalars,
        "step_size": np.array([1e-7]),
        "scalar_metric": np.full(scalars.shape, 0.01),
        "squeeze": np.ones(1),
    }

    def trajectory_seconds(runner: Runner, leapfrogs: int) -> float:
        began = time.perf_counter()
        sampler.run(runner, rng, state | {"leapfrogs": np.array([leapfrogs])}, draws=1)
        return time.perf_counter() - began

    with Runner(1) as runner:
        long = min(trajectory_seconds(runner, 1 + extra_leapfrogs) for _ in range(TRIES))
        short = min(trajectory_seconds(runner, 1) for _ in range(TRIES))
    return (long - short) / extra_leapfrogs


def relative_costs(n_rows: int, n_inputs: int, n_neurons: int) -> dict[str, float]:
    """Return each family's cost for one latent function, as a ratio to the paper's model's."""
    rng = np.random.default_rng(0)
    X = np.c_[np.ones(n_rows), rng.uniform(-1, 1, (n_rows, n_inputs))]
    y = rng.normal(size=n_rows)
    normal_seconds = leapfrog_seconds(paper_network(X, y, n_neurons, **LEARNED))
    costs = {}
    for name, family in cases.CASES.items():
        seconds = leapfrog_seconds(family_network(family, X, n_neurons))
        costs[name] = seconds / normal_seconds / family.outputs
    return costs


def main() -> None:
    options = parser(__doc__).parse_args()
    lines: dict[str, dict[str, Any]] = {name: {"family": name} for name in cases.CASES}
    for n_rows, n_inputs, n_neurons in SHAPES:
        column = f"{n_rows} × {n_inputs}, K = {n_neurons}"
        for name, cost in relative_costs(n_rows, n_inputs, n_neurons).items():
            lines[name][column] = cost
    write_table(options.out, "family_speed", list(lines.values()))


if __name__ == "__main__":
    main()
