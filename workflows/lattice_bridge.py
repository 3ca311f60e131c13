"""Does the bridge from the ball reach the lattice's posterior more cheaply than sampling it?

A forecast's expected log regret on the next row is its divergence from the truth. Here that is of
a normal law at the posterior mean, over 200 new rows. About a minute.
"""

import time
import warnings
from typing import Any

import numpy as np
from common import parser, write_table

from pystan_mix import NetworkRegressor, OnlineNetworkRegressor, bridge_to_lattice

NOISE = 0.5
MODEL = {"variation": 1, "gain": 1, "noise": NOISE, "scale": False, "random_state": 0}
MODEL |= {"n_jobs": 1, "progress": False}
NEURONS = np.array([[0.1, 0.85, 0.05], [0.0, 0.7, -0.3]])
SIZES = [(2, 4, 20), (2, 4, 200), (8, 4, 200), (8, 16, 200), (8, 16, 2000), (32, 16, 200)]


def network(weights: np.ndarray, X: np.ndarray) -> np.ndarray:
    return np.tanh(weights @ np.c_[np.ones(len(X)), X].T).mean(axis=-2)


def measure(K: int, M: int, n_rows: int) -> dict[str, Any]:
    rng = np.random.default_rng([K, M, n_rows])
    X, X_new = rng.uniform(-1, 1, (n_rows, 2)), rng.uniform(-1, 1, (200, 2))
    y, began = rng.normal(network(NEURONS, X), NOISE), time.perf_counter()
    bridged = bridge_to_lattice(NetworkRegressor(K, warmup=200, draws=1000, **MODEL).fit(X, y), M)
    middle = time.perf_counter()
    lattice = OnlineNetworkRegressor(K, prior="lattice", resolution=M, average="last", **MODEL)
    lattice.fit(X, y)
    seconds = {"bridge": middle - began, "lattice": time.perf_counter() - middle}
    means = {"bridge": np.tensordot(bridged.shares, network(bridged.weights, X_new), 2)}
    means["lattice"] = lattice.predict(X_new)
    row = {"K": K, "M": M, "rows": n_rows, "effective of 4,000": bridged.effective_draws}
    for name, mean in means.items():
        regret = np.square(mean - network(NEURONS, X_new)).mean() / (2 * NOISE**2)
        row |= {f"{name}'s regret": regret, f"{name}'s seconds": seconds[name]}
    return row | {"lattice by": lattice.sampler_}


def main() -> None:
    out = parser(__doc__).parse_args().out
    warnings.simplefilter("ignore")
    measure(*SIZES[0])  # compile, and import
    write_table(out, "lattice_bridge", [measure(*size) for size in SIZES])


if __name__ == "__main__":
    main()
