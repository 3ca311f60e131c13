"""Study w | xi at one value of xi, for as long as it takes to tell T from 1."""

import time
from typing import Any, NamedTuple

import numpy as np

from pystan_mix.diagnostics.convergence import mixing
from pystan_mix.engine.runner import Runner
from pystan_mix.network.audit.results import InnerCheck, RawMixing
from pystan_mix.network.coupling import sweeps
from pystan_mix.network.coupling.conditional import Conditional
from pystan_mix.network.coupling.curvature import Curvature, measure_curvature
from pystan_mix.network.coupling.forward import draw_until_inside, threshold
from pystan_mix.network.coupling.spectrum import largest_curvature, largest_variance
from pystan_mix.network.model import Network

WEIGHTS_WATCHED = 48  # ArviZ on all of them would outlast the chains
_LOOKS = (150, 500, 2000)  # the lengths of the chains at which T is measured, until it is decided
_FEWEST_DRAWS = 50
_MOST_NUMBERS = 6e6  # in the draws of all the chains, of which the estimate makes about ten copies
_HESSIANS = 4  # at as many draws; each is an eigenvalue problem


class Visit(NamedTuple):
    """What was found at one xi, and the nominal seconds that it took."""

    conditional: Conditional
    curvature: Curvature
    check: InnerCheck
    work: float


def lengths_for(network: Network, draws: Any, work: float) -> list[int]:
    """Return the lengths at which to look, or none if so much work is too little."""
    affordable = int(work / sweeps.sweep_work(network)) - sweeps.WARMUP
    if draws != "auto":
        return [draws] if draws <= affordable else []
    room = int(_MOST_NUMBERS / (sweeps.CHAINS * np.prod(network.shape)))
    longest = min(affordable, room, _LOOKS[-1])
    if longest < _FEWEST_DRAWS:
        return []
    return [*(length for length in _LOOKS if 2 * length <= longest), longest]


def visit(
    network: Network,
    lengths: list[int],
    n_points: int,
    deadline: float,
    runner: Runner,
    start: tuple[np.random.Generator, np.ndarray, np.ndarray],
) -> Visit:
    """Draw xi given one draw of the fit's weights and scalars, and bound T there."""
    rng, weights, scalars = start
    rho = float(network.rho_at(scalars))
    xi = draw_until_inside(rng, network.root, weights, rho, threshold(network, rho))[-1]
    conditional = Conditional(network, scalars, rho, xi)
    chains = sweeps.Sweeps(conditional, rng)
    inner = np.empty((sweeps.CHAINS, 0, *network.shape))
    for length in lengths:
        inner = np.concatenate([inner, chains.draws(length - inner.shape[1])], axis=1)
        # Every look is a further chance of a false alarm.
        curvature = measure_curvature(conditional, inner, tries=n_points * len(lengths))
        if curvature.verdict != "undecided" or time.time() > deadline:
            break
    check = _inner_check(conditional, weights, inner, n_points)
    runner.advance(1)
    work = (sweeps.WARMUP + inner.shape[1]) * sweeps.sweep_work(network)
    return Visit(conditional, curvature, check, work)


def _inner_check(
    conditional: Conditional, fitted: np.ndarray, inner: np.ndarray, tries: int
) -> InnerCheck:
    """The `fitted` weights, from which xi was drawn, are a draw of the conditional too."""
    network = conditional.network
    scalars = conditional.scalars
    probes = [fitted, *inner[:_HESSIANS, -1]]
    hessian = max(largest_curvature(network, probe, scalars) for probe in probes)
    prior = network.prior.variance
    most = network.n_neurons * network.prior.reach
    family = network.family
    return InnerCheck(
        variation=float(scalars[0]),
        gain=float(scalars[1]),
        noise=float(family.noise_of(network.given(scalars))) if family.noise_parameter else None,
        rho=conditional.rho,
        posterior_hessian=hessian,
        conditional_hessian=hessian - conditional.rho,
        mixing=raw_mixing(inner),
        covariance_ratio=largest_variance(inner / prior**0.5, ceiling=most / prior, tries=tries),
    )


def raw_mixing(values: np.ndarray) -> RawMixing:
    """Judge the coordinates of (chain, draw, ...) on which the chains' means are furthest apart."""
    flat = values.reshape(*values.shape[:2], -1)
    spread = flat.mean(axis=1).var(axis=0) / (flat.var(axis=(0, 1)) + 1e-300)
    worst = mixing(flat[..., np.argsort(spread)[-WEIGHTS_WATCHED:]], tails=False)
    return RawMixing(worst.rhat, worst.bulk_ess, flat.shape[0] * flat.shape[1])
