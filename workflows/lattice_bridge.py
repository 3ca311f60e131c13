"""Does the bridge from the ball reach the lattice's posterior more cheaply than sampling it?

A forecast's expected log regret on the next row is its divergence from the truth. Here that is of
a normal law at the posterior mean, over 200 new rows. About a minute.
"""

import time
import warnings
from typing import Any, NamedTuple

import numpy as np
from common import parser, write_table

from pystan_mix import NetworkRegressor, OnlineNetworkRegressor, bridge_to_lattice


class Size(NamedTuple):
    n_neurons: int  # K
    resolution: int  # M
    n_rows: int


NOISE = 0.5
NEW_ROWS = 200
MODEL: dict[str, Any] = {
    "variation": 1,
    "gain": 1,
    "noise": NOISE,
    "scale": False,
    "random_state": 0,
    "n_jobs": 1,
    "progress": False,
}
NEURONS = np.array([[0.1, 0.85, 0.05], [0.0, 0.7, -0.3]])  # the truth's weights
SIZES = [
    Size(2, 4, 20),
    Size(2, 4, 200),
    Size(8, 4, 200),
    Size(8, 16, 200),
    Size(8, 16, 2000),
    Size(32, 16, 200),
]


def network(weights: np.ndarray, X: np.ndarray) -> np.ndarray:
    """Return f as (..., row), for weights (..., neuron, 1 + input)."""
    design = np.c_[np.ones(len(X)), X]
    return np.tanh(weights @ design.T).mean(axis=-2)


def regret(mean: np.ndarray, X: np.ndarray) -> float:
    """Return the divergence from the truth of a normal law with this mean at these rows."""
    return np.square(mean - network(NEURONS, X)).mean() / (2 * NOISE**2)


def measure(size: Size) -> dict[str, Any]:
    n_neurons, resolution, n_rows = size
    rng = np.random.default_rng([n_neurons, resolution, n_rows])
    X = rng.uniform(-1, 1, (n_rows, 2))
    X_new = rng.uniform(-1, 1, (NEW_ROWS, 2))
    y = rng.normal(network(NEURONS, X), NOISE)

    began = time.perf_counter()
    on_ball = NetworkRegressor(n_neurons, warmup=200, draws=1000, **MODEL).fit(X, y)
    bridged = bridge_to_lattice(on_ball, resolution)
    bridge_seconds = time.perf_counter() - began

    began = time.perf_counter()
    lattice = OnlineNetworkRegressor(
        n_neurons, prior="lattice", resolution=resolution, average="last", **MODEL
    )
    lattice.fit(X, y)
    lattice_seconds = time.perf_counter() - began

    # The shares weight the draws, over both of the axes (chain, draw).
    bridge_mean = np.tensordot(bridged.shares, network(bridged.weights, X_new), axes=2)
    return {
        "K": n_neurons,
        "M": resolution,
        "rows": n_rows,
        "effective of 4,000": bridged.effective_draws,
        "bridge's regret": regret(bridge_mean, X_new),
        "bridge's seconds": bridge_seconds,
        "lattice's regret": regret(lattice.predict(X_new), X_new),
        "lattice's seconds": lattice_seconds,
        "lattice by": lattice.sampler_,
    }


def main() -> None:
    options = parser(__doc__).parse_args()
    warnings.simplefilter("ignore")
    measure(SIZES[0])  # compile, and import
    write_table(options.out, "lattice_bridge", [measure(size) for size in SIZES])


if __name__ == "__main__":
    main()
