"""Update the learned variation, gain and noise given the weights, with xi integrated out."""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from pystan_mix.families import normal
from pystan_mix.network.model import Network, activate


def update_scalars(
    rng: np.random.Generator, network: Network, weights: np.ndarray, scalars: np.ndarray
) -> np.ndarray:
    """Return scalars (3,) after one sweep that leaves p(scalars | w, y) invariant."""
    inner = network.X @ weights.T
    outer = network.signs / network.n_neurons

    @lru_cache(maxsize=1)
    def unit_network(gain: float) -> np.ndarray:
        return activate(network.activation, gain * inner) @ outer

    def log_density(origin: np.ndarray, direction: np.ndarray, distance: float) -> float:
        moved = origin * np.exp(distance * direction)
        variation, gain, noise = moved
        residual = network.y - variation * unit_network(gain)
        fit = normal.log_likelihood(residual @ residual / noise**2, len(residual), noise)
        return float(fit + network.log_scalar_prior(moved))

    directions = list(np.eye(3)[network.learned])
    if network.learned[:2].all():
        # The data fix variation * gain (times gain again for the square) far better than either.
        directions.append(np.array([-1.0 if network.activation == "tanh" else -2.0, 1.0, 0.0]))
    for direction in directions:
        scalars = scalars * np.exp(
            direction * _slice(rng, partial(log_density, scalars, direction))
        )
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
