"""The network's Stan programs, their data, and what a call to them costs."""

import numpy as np

from pystan_mix.engine.build import Program, kernel_program
from pystan_mix.engine.stan import Data
from pystan_mix.network.family import FamilyNetwork
from pystan_mix.network.model import ACTIVATIONS, Network

NO_SQUEEZE = Data.of(directions=0, squeeze=[])
# The rounding error in the log-likelihood up to which the kernel stays in single precision.
_TOLERANCE = {"auto": 0.01, "single": 1e300, "double": 0.0, "stan": 0.0}


def network_program(name: str, kernel: str = "auto") -> Program:
    """Return `direct.stan` or `conditional.stan`, as the `kernel` setting builds it."""
    return kernel_program(name, kernel)


def program_of(network: Network, name: str) -> Program:
    """Return the "direct" or the "conditional" program. For a family, one serves as both."""
    return kernel_program(
        "network_family" if isinstance(network, FamilyNetwork) else name, network.kernel
    )


def family_data(network: FamilyNetwork) -> Data:
    """Return the data of `network_family.stan`, but for the squeeze."""
    d, guide = network.X.shape[1], network.guide
    typical = network.likelihood.weights.mean() if network.has_noise else guide.information.mean()
    return (
        network.likelihood.data()
        | network.scalars.data()
        | Data.of(
            d=d,
            K=network.n_neurons,
            X=network.X,
            signs=network.signs,
            activation=ACTIVATIONS.index(network.activation) + 1,
            n_relevances=network.n_relevances,
            gain_penalty=network.gain_penalty,
            p=len(network.line_sds),
            line_sd=network.line_sds,
            radius_shape=network.prior.radius_shape,
            q=guide.roots.shape[1],
            line_root=guide.roots,
            line_scale=guide.scales,
            projection=guide.projections,
            information=guide.information,
            tolerance=_TOLERANCE[network.kernel] / np.sqrt(max(typical, 1e-3)),
            rho=0,
            Xt_xi=[],
        )
    )


def scalar_start(network: Network, scalars: np.ndarray) -> dict[str, np.ndarray]:
    """Return Stan's parameters other than the weights."""
    free = network.to_free(scalars)[network.learned]
    if not (isinstance(network, FamilyNetwork) and network.line_sds.size):
        return {"log_scalars": free}
    count = int(network.scalars.learned.sum())
    return {"log_scalars": free[:count], "free_line": free[count:].reshape(network.outputs, -1).T}


def drawn_scalars(network: Network, scalars: np.ndarray, output: np.ndarray) -> np.ndarray:
    """Return them with the trend's own coefficients, which end each line of Stan's output."""
    if not (isinstance(network, FamilyNetwork) and (count := network.line_sds.size)):
        return scalars
    return np.hstack([scalars[:, :-count], output[:, -count:]])


def model_data(network: Network) -> Data:
    """Return the data that both programs take."""
    n, d = network.X.shape
    return Data.of(
        X=network.X,
        n=n,
        d=d,
        K=network.n_neurons,
        y=network.y,
        signs=network.signs,
        activation=ACTIVATIONS.index(network.activation) + 1,
        radius_shape=network.prior.radius_shape,
        tolerance=_TOLERANCE[network.kernel],
    )


def direct_data(network: Network, last_power: float = 1.0) -> Data:
    """Return the data of `direct.stan`, but for the squeeze."""
    if isinstance(network, FamilyNetwork):
        return family_data(network)
    return model_data(network) | Data.of(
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
    if isinstance(network, FamilyNetwork):
        line = 5e-10 * n * network.line_sds.size + 1e-9 * network.guide.roots.size
        each = 13e-9 * K * (d + 1) + 1.1 * slowdown * sweep
        return 6e-6 + network.outputs * each + line + network.likelihood.row_work()
    if scalars is not None and network.kernel == "auto":
        slowdown = 1 if _single_precision_error(network, *scalars) < _TOLERANCE["auto"] else 2.5
    return 3e-6 + 13e-9 * K * (d + 1) + slowdown * sweep


def _single_precision_error(network: Network, variation: float, gain: float, noise: float) -> float:
    """As in `stan/tuned/kernel.hpp`."""
    tanh = (min(gain, 1) + min(gain, 2 * np.sqrt(gain)) / np.sqrt(network.n_neurons)) / 3
    size = tanh if network.activation == "tanh" else 2 * gain**2
    return float(np.finfo(np.float32).eps * variation * size * np.sqrt(len(network.y)) / noise)


def output_work(network: Network) -> float:
    """Return the nominal seconds of passing on one draw."""
    return 5e-8 * float(np.prod(network.shape))


def launch_work(network: Network) -> float:
    """Return the nominal seconds of making a request, and of Stan's reading the data."""
    return 5e-4 + 2e-8 * network.X.size
