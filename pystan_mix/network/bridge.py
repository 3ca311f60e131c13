"""From draws on the ball to draws on the lattice, as McDonald & Barron's conclusion proposes."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from pystan_mix.network.model import Network
from pystan_mix.settings import check_count, resolve_seed, stream

_STREAM = 2**31 + 9


class Bridged(NamedTuple):
    """Weighted draws from the posterior under the lattice prior.

    Attributes:
        weights: (chain, draw, neuron, input); each is a multiple of 1 / resolution.
        shares: Each draw's importance weight, (chain, draw). They sum to 1.
        effective_draws: Kish's count, which ignores autocorrelation. Trust nothing under 100.
    """

    weights: np.ndarray
    shares: np.ndarray
    effective_draws: float


def bridge_to_lattice(model: Any, resolution: int, random_state: Any = None) -> Bridged:
    """Round a network's draws at random to the lattice, and weight them to be its posterior.

    Args:
        model: A fitted `NetworkRegressor` or `NetworkClassifier` with `prior="uniform"`.
        resolution: M, so that each weight becomes a multiple of 1 / M.
        random_state: A seed or a generator; by default the fit's seed.

    Returns:
        The `Bridged` draws. Each goes with the scalars of the draw that it came from.
    """
    check_count("resolution", resolution)
    fit: Any = getattr(model, "posterior_", None)
    network = getattr(fit, "network", None)
    if not (isinstance(network, Network) and fit.n_draws) or network.laplace:
        raise ValueError(
            "The bridge starts from draws on the ball. Give it a fitted NetworkRegressor or "
            "NetworkClassifier with prior='uniform'."
        )
    draws = fit.stored_draws()
    seed = fit.job.seed if random_state is None else random_state
    points = rounded(stream(resolve_seed(seed), _STREAM), draws["weights"], resolution)
    # The counts are uniform, but either sign of w leads to a zero, which so has twice its due.
    logs = -np.log(2) * (points == 0).sum(axis=(-2, -1))
    logs += network.log_likelihood(points, draws["scalars"])
    shares = softmax(logs - network.log_likelihood(draws["weights"], draws["scalars"]))
    return Bridged(points, shares, float(1 / np.square(shares).sum()))


def rounded(rng: np.random.Generator, weights: np.ndarray, resolution: int) -> np.ndarray:
    """Return sign(w) m / M, where m ~ Multinomial(M, (|w|, slack))."""
    sizes = np.abs(weights)
    sizes = np.concatenate([sizes, np.maximum(1 - sizes.sum(-1, keepdims=True), 0)], axis=-1)
    counts = rng.multinomial(resolution, sizes / sizes.sum(axis=-1, keepdims=True))
    return np.copysign(counts[..., :-1], weights) / resolution + 0.0  # and no -0
