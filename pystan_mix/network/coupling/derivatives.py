"""The curvature of the log posterior in the weights, McDonald & Barron (45)-(58)."""

from collections.abc import Callable

import numpy as np

from pystan_mix.network.model import Network
from pystan_mix.network.neurons import activate


def hessian_product(
    network: Network, weights: np.ndarray, scalars: np.ndarray, rho: float = 0.0
) -> Callable[[np.ndarray], np.ndarray]:
    """Return a -> H a on (K, d) arrays, for the Hessian H of log p(w | xi), (56)-(58).

    With rho = 0 it is the Hessian of log p(w), (45)-(46).
    """
    pull, information, slope, bend = _local_terms(network, weights, scalars)
    diagonal = pull[:, None] * bend - rho

    def product(direction: np.ndarray) -> np.ndarray:
        along = network.X @ direction.T
        change = (slope * along).sum(axis=1, keepdims=True)
        return (diagonal * along - information[:, None] * change * slope).T @ network.X

    return product


def _local_terms(
    network: Network, weights: np.ndarray, scalars: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Return each row's slope and information, and f's two derivatives in w_k . x_i, (n, K)."""
    variation, gain = scalars[:2]
    inner = gain * network.X @ weights.T
    value = activate(network.activation, inner)
    if network.activation == "tanh":
        slope = 1 - value**2
        bend = -2 * value * slope
    else:
        slope = 2 * np.maximum(inner, 0)
        bend = np.where(inner > 0, 2.0, 0.0)
    outer = variation / network.n_neurons * network.signs
    return (
        *network.row_derivatives(value @ outer, scalars),
        gain * outer * slope,
        gain**2 * outer * bend,
    )
