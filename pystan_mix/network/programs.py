"""The network's two Stan programs, their data, and what a call to them costs."""

import numpy as np

from pystan_mix.engine.build import Program
from pystan_mix.engine.stan import Data
from pystan_mix.network.ball import radius_shape
from pystan_mix.network.model import ACTIVATIONS, Network

_KERNEL = ("network.stanfunctions", "kernel.hpp", "dispatch.hpp", "ball.hpp", "sweep.hpp")
NO_SQUEEZE = Data.of(directions=0, squeeze=[])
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
    """Return the data of `direct.stan`, but for the squeeze."""
    return model_data(network, inputs) | Data.of(
        learn=network.learned.astype(int),
        centre=network.centre,
        prior_log_sd=network.prior_log_sd,
        gain_penalty=network.gain_penalty,
        last_power=last_power,
    )


def leapfrog_work(network: Network, scalars: np.ndarray | None = None) -> float:
    """Return the nominal seconds of one leapfrog step, as fitted on one Zen 4 core of two.

    The `scalars` tell whether `kernel="auto"` has had to change to double precision.
    """
    (n, d), K = network.X.shape, network.n_neurons
    sweep = n * (16 * -(-K // 16) + 6) * (0.33 + 0.045 * d) * 1e-9
    slowdown = {"double": 2.5, "stan": 50}.get(network.kernel, 1)
    if scalars is not None and network.kernel == "auto":
        slowdown = 1 if _single_precision_error(network, *scalars) < _TOLERANCE["auto"] else 2.5
    return 3e-6 + 13e-9 * K * (d + 1) + slowdown * sweep


def _single_precision_error(network: Network, variation: float, gain: float, noise: float) -> float:
    """As in `stan/tuned/kernel.hpp`."""
    tanh = (min(gain, 1) + min(gain, 2 * np.sqrt(gain)) / np.sqrt(network.n_neurons)) / 3
    size = tanh if network.activation == "tanh" else 2 * gain**2
    return float(np.finfo(np.float32).eps * variation * size * np.sqrt(len(network.y)) / noise)


def output_work(network: Network) -> float:
    """Return the nominal seconds of writing and parsing one draw."""
    return 0.7e-6 * float(np.prod(network.shape))


def launch_work(network: Network) -> float:
    """Return the nominal seconds of starting CmdStan and reading the data."""
    return 9e-3 + 4e-7 * network.X.size
