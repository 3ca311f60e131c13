"""Update the learned scalars given the weights, with xi integrated out."""

from functools import lru_cache, partial

import numpy as np

from pystan_mix.core.model import Placed
from pystan_mix.network.model import Network
from pystan_mix.network.neurons import activate
from pystan_mix.network.samplers.coefficients import update_coefficients
from pystan_mix.network.samplers.slices import slice_step
from pystan_mix.network.split import Split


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
        distance = slice_step(rng, partial(log_density, scalars, direction))
        scalars = _moved(network, scalars, distance * direction)
    if not network.model.n_coefficients:
        return scalars

    g = scalars[0] * unit_network(scalars[1])
    for placed in network.model.scaled:
        for place in range(placed.term.prior.block):
            scalars = _update_stretch(rng, network, g, scalars, placed, place)
    return update_coefficients(rng, network, g, scalars)


def sweep_work(network: Network) -> float:
    """Return the nominal seconds that the terms add to a sweep, most of which are Python's own."""
    model = network.model
    if not model.n_coefficients:
        return 0.0
    n_slices = len(network.priors) + model.n_term_scalars + 2 * len(model.positive_places)
    return (5 + n_slices) * (5e-4 + 1e-7 * len(network.y))


def _update_stretch(
    rng: np.random.Generator,
    network: Network,
    g: np.ndarray,
    scalars: np.ndarray,
    placed: Placed,
    place: int,
) -> np.ndarray:
    """Multiply one of a term's scales, and the coefficients that it governs, by the same factor.

    Given its coefficients, a scale that the rows say little of can hardly move (Yu & Meng 2011).
    """
    if not placed.term.prior.parameters[place].learned:
        return scalars
    is_stretched = np.zeros(len(scalars), bool)
    network.model_values(is_stretched)[placed.scalars.start + place] = True
    own = network.split(is_stretched).coefficients[placed.coefficients]
    own[place :: placed.term.prior.block] = True

    def stretched(log_factor: float) -> np.ndarray:
        return scalars * np.exp(log_factor * is_stretched)

    def log_density(log_factor: float) -> float:
        # The change in the coefficients' prior cancels the Jacobian.
        moved = stretched(log_factor)
        log_prior = network.priors.log_density(network.split(moved).positive)
        return float(network.log_fit(g, moved) + log_prior)

    return stretched(slice_step(rng, log_density))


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
    if trend and network.trend and not network.model.n_coefficients:  # or it joins their block
        # A model that couples has one function. Each of these steps is about a posterior sd long.
        positive, line, coefficients = network.split(np.zeros(len(network.centre)))
        for step in network.guide.line_of(np.eye(line.size)[:, None]):
            directions.append(network.joined(Split(positive, step, coefficients)))
    return directions
