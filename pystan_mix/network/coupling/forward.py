"""The forward coupling xi | w, in reduced coordinates, with or without the restriction to A."""

import numpy as np

from pystan_mix import theory
from pystan_mix.network.model import Network


def threshold(network: Network, rho: float) -> float:
    """Return tau of the set A, McDonald & Barron (61); infinite if there is no restriction."""
    if network.restrict is None:
        return np.inf
    n, d = network.X.shape
    K = network.n_neurons
    return float(
        theory.restriction_threshold(
            n_rows=n, n_neurons=K, n_inputs=d, rho=rho, delta=network.restrict
        )
    )


def draw_leading(
    rng: np.random.Generator, network: Network, weights: np.ndarray, rho: np.ndarray
) -> np.ndarray:
    """Draw each neuron's xi along the leading direction of X, for weights (..., K, d)."""
    return rng.normal(weights @ network.root[0], rho[..., None] ** -0.5)


def draw_until_inside(
    rng: np.random.Generator, root: np.ndarray, weights: np.ndarray, rho: float, tau: float
) -> np.ndarray:
    """Draw xi by (49) until it lies in A. Return all the tries, (m + 1, K, rank).

    The last has the restricted law (64). Given all of them, w has the unrestricted conditional at
    their mean with precision (m + 1) rho, so Phi(w) of (63) is never needed.
    """
    tries = [rng.normal(weights @ root.T, rho**-0.5)]
    while np.isfinite(tau) and not theory.in_restricted_set(tries[-1] @ root, tau):
        tries.append(rng.normal(weights @ root.T, rho**-0.5))
    return np.array(tries)
