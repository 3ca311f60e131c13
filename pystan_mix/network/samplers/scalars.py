"""Update the learned scalars given the weights, with xi integrated out."""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from pystan_mix.network.model import Network, activate


def update_scalars(
    rng: np.random.Generator,
    network: Network,
    weights: np.ndarray,
    scalars: np.ndarray,
    trend: bool = True,
) -> np.ndarray:
    """Return the scalars after one sweep that leaves p(scalars | w, y) invariant."""
    inner = network.X @ weights.T
    outer = network.signs / network.n_neurons

    @lru_cache(maxsize=1)
    def unit_network(gain: float) -> np.ndarray:
        return activate(network.activation, gain * inner) @ outer

    def log_density(origin: np.ndarray, direction: np.ndarray, distance: float) -> float:
        moved = network.moved(origin, distance * direction)
        fit = network.log_fit(moved[0] * unit_network(moved[1]), moved)
        return float(fit + network.log_scalar_prior(moved))

    for direction in network.slice_directions(trend):
        distance = _slice(rng, partial(log_density, scalars, direction))
        scalars = network.moved(scalars, distance * direction)
    return scalars


def _slice(rng: np.random.Generator, log_density: Callable[[float], float]) -> float:
    """Move from 0 by slice sampling with shrinkage (Neal 2003, figure 5) in a fixed width."""
    level = log_density(0.0) - rng.exponential()
    width = 4.0
    low = -width * rng.random()
    high = low + width
    while high - low > 1e-12:
        distance = rng.uniform(low, high)
        if log_density(distance) >= level:
            return distance
        low, high = (distance, high) if distance < 0 else (low, distance)
    return 0.0
