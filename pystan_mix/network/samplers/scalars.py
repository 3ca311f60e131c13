"""Update the learned scalars given the weights, with xi integrated out."""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from pystan_mix.network.model import Network, Split
from pystan_mix.network.neurons import activate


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
        moved = _moved(network, origin, distance * direction)
        fit = network.log_fit(moved[0] * unit_network(moved[1]), moved)
        return float(fit + network.log_scalar_prior(moved))

    for direction in _directions(network, trend):
        distance = _slice(rng, partial(log_density, scalars, direction))
        scalars = _moved(network, scalars, distance * direction)
    return scalars


def _moved(network: Network, scalars: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Return the scalars after a step on the scale where their prior is normal."""
    if not network.n_coefficients:
        return scalars * np.exp(step)
    count = len(network.priors)
    return np.r_[scalars[:count] * np.exp(step[:count]), scalars[count:] + step[count:]]


def _directions(network: Network, trend: bool) -> list[np.ndarray]:
    """Return the steps along which the scalars are updated; those of the `trend` only if asked."""
    unit_steps = np.eye(len(network.priors), len(network.centre))
    directions = list(unit_steps[network.priors.learned])
    if network.learned[:2].all():
        # The data fix variation * gain (times gain, for the square) far better than either.
        power = 1.0 if network.activation == "tanh" else 2.0
        directions.append(unit_steps[1] - power * unit_steps[0])
    if not network.n_coefficients:
        return directions
    # A model that couples has one function. Each of these steps is about a posterior sd long.
    guide = network.guide
    positive, line, coefficients = network.split(np.zeros(len(network.centre)))
    if trend:
        for step in guide.line_of(np.eye(line.size)[:, None]):
            directions.append(network.joined(Split(positive, step, coefficients)))
    for step in guide.terms.frames[0].axes.T:
        directions.append(network.joined(Split(positive, line, step)))
    return directions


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
        if distance < 0:
            low = distance
        else:
            high = distance
    return 0.0
