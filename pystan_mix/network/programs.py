"""The network's two Stan programs, their data, and what a call to them costs."""

import numpy as np

from pystan_mix.engine.build import Program
from pystan_mix.engine.stan import Data
from pystan_mix.network.ball import radius_shape
from pystan_mix.network.model import ACTIVATIONS, PRIOR_LOG_SD, Network

_KERNEL = ("network.stanfunctions", "kernel.hpp", "dispatch.hpp", "sweep.hpp")
# The rounding error in the log-likelihood up to which the kernel stays in single precision.
_TOLERANCE = {"auto": 0.01, "single": 1e300, "double": 0.0, "stan": 0.0}


def network_program(name: str, kernel: str = "auto") -> Program:
    """Return `direct.stan` or `conditional.stan`, as the `kernel` setting builds it."""
    if kernel == "stan":
        return Program(name, ("network.stanfunctions",))
    return Program(name, tuple(f"tuned/{file}" for file in _KERNEL))


def model_data(network: Network, inputs: Data | None = None) -> Data:
    """Return the data that both programs take. `inputs` is X, if it is already text."""
    n, d = network.X.shape
    return (inputs or Data.of(X=network.X)) | Data.of(
        n=n,
        d=d,
        K=network.n_neurons,
        y=network.y,
        signs=network.signs,
        activation=ACTIVATIONS.index(network.activation) + 1,
        radius_shape=radius_shape(d),
        tolerance=_TOLERANCE[network.kernel],
    )


def direct_data(network: Network, last_power: float = 1.0, inputs: Data | None = None) -> Data:
    """Return the data of `direct.stan`."""
    return model_data(network, inputs) | Data.of(
        learn=network.learned.astype(int),
        centre=network.centre,
        prior_log_sd=PRIOR_LOG_SD,
        last_power=last_power,
    )


def unflatten(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return rows of CmdStan's output, whose first index runs fastest, as (row, *shape)."""
    return values.reshape(len(values), *shape[::-1]).transpose(0, *range(len(shape), 0, -1))


def leapfrog_work(network: Network) -> float:
    """Return the nominal seconds of one leapfrog step, as fitted on one AVX-512 core."""
    (n, d), K = network.X.shape, network.n_neurons
    sweep = n * 16 * -(-K // 16) * (0.18 + 0.022 * d) * 1e-9
    slowdown = {"double": 3, "stan": 50}.get(network.kernel, 1)
    return 4e-6 + 12e-9 * K * (d + 1) + slowdown * sweep


def launch_work(network: Network) -> float:
    """Return the nominal seconds of starting CmdStan and reading the data."""
    return 5e-3 + 2e-7 * network.X.size
