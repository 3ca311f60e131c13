"""The cost of a gradient under each family, for each latent function, as a ratio to the normal's.

CmdStan takes fixed trajectories of two lengths, and the difference in time is the gradients' alone.
Run it as `PYTHONPATH=. python workflows/family_speed.py`, on an idle machine. About 3 minutes.
"""

import time
from typing import Any

import numpy as np
from common import parser, write_table
from pystan_mix.network.family import FamilyNetwork

from pystan_mix.core.likelihood import Likelihood
from pystan_mix.engine.runner import Runner
from pystan_mix.network.ball import draw_uniform
from pystan_mix.network.model import Network
from pystan_mix.network.programs import leapfrog_work
from pystan_mix.network.samplers.direct import Direct
from pystan_mix.terms.line import line_sds
from tests.families import cases

SHAPES = [(200, 5, 16), (1000, 10, 64), (5000, 20, 128)]  # rows, inputs and their automatic width
LEARNED: Any = dict.fromkeys(("variation", "gain", "noise"), "learn")


def seconds(network: Network) -> float:
    """Return the least time of one leapfrog step, over a few tries."""
    rng, sampler = np.random.default_rng(0), Direct(network, 30, 0.8, progress=False)
    scalars, steps = network.draw_scalars(rng, 1), int(0.4 / leapfrog_work(network))
    state = {"weights": draw_uniform(rng, (1, *network.shape)), "scalars": scalars}
    state |= {"step_size": np.array([1e-7]), "scalar_metric": np.full(scalars.shape, 0.01)}

    def timed(leapfrogs: int) -> float:
        began, more = (
            time.perf_counter(),
            {"squeeze": np.ones(1), "leapfrogs": np.array([leapfrogs])},
        )
        sampler.run(runner, rng, state | more, draws=1)
        return time.perf_counter() - began

    with Runner(1) as runner:
        return (min(timed(steps + 1) for _ in range(4)) - min(timed(1) for _ in range(4))) / steps


def main() -> None:
    out, table = parser(__doc__).parse_args().out, {}
    for n, d, K in SHAPES:
        rng = np.random.default_rng(0)
        X = np.c_[np.ones(n), rng.uniform(-1, 1, (n, d))]
        normal = seconds(Network(X, rng.normal(size=n), K, **LEARNED))
        for name, family in cases.CASES.items():
            y = cases.table(family, n)[1]
            rows = Likelihood(family, y, np.ones(n), np.zeros(n, int), np.zeros(n))
            sds = line_sds(X[:, 1:], family)
            cost = seconds(FamilyNetwork(X, y, K, **LEARNED, likelihood=rows, line_sds=sds))
            table.setdefault(name, {"family": name})[f"{n} × {d}, K = {K}"] = (
                cost / normal / family.outputs
            )
    write_table(out, "family_speed", list(table.values()))


if __name__ == "__main__":
    main()
