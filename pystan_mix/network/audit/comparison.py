"""Does the coupling help a sampler? Run the same NUTS in CmdStan on p(w | xi) and on p(w)."""

from functools import partial
from typing import Any

import numpy as np

from pystan_mix.engine.runner import Runner
from pystan_mix.network.audit.points import raw_mixing
from pystan_mix.network.audit.results import Comparison
from pystan_mix.network.coupling.conditional import Conditional
from pystan_mix.network.coupling.reverse import INNER_DEPTH, sample_conditional
from pystan_mix.network.model import Network
from pystan_mix.network.program import Condition
from pystan_mix.network.programs import program_of
from pystan_mix.network.samplers.direct import Direct

_CHAINS = 4  # for R-hat
_WARMUP = 150  # only the step size is adapted
_DRAWS = (100, 500)  # the range of draws="auto"


def compare_chains(
    runner: Runner, rng: np.random.Generator, conditional: Conditional, draws: Any, work: float
) -> Comparison | None:
    """Return how both mixed, or None if so many nominal seconds might not be enough."""
    network = conditional.network
    affordable = work / (2 * _iteration_work(network)) - _WARMUP
    if draws == "auto":
        draws = int(np.clip(affordable, *_DRAWS))
    if draws > affordable:
        return None  # without compiling, which takes a minute
    program_of(network).conditional.executable()
    program_of(network).direct.executable()

    scalars = conditional.scalars
    given_xi = partial(
        sample_conditional,
        network=network,
        condition=Condition(conditional.xi[None], np.array([conditional.rho]), scalars[None]),
        draws=draws,
        warmup=_WARMUP,
        max_depth=INNER_DEPTH,
    )
    sampler = Direct(network.fixed_at(scalars), INNER_DEPTH, 0.8, "nuts", progress=False)
    coupled = [weights for weights, _ in runner.map(given_xi, rng.spawn(_CHAINS))]
    direct = runner.map(partial(_direct_chain, sampler, draws), rng.spawn(_CHAINS))
    return Comparison(raw_mixing(np.array(coupled)), raw_mixing(np.concatenate(direct)))


def _iteration_work(network: Network) -> float:
    """Return the nominal seconds of one iteration of all the chains, at the deepest tree."""
    program = program_of(network)
    each = 2**INNER_DEPTH * program.leapfrog_work() + program.output_work()
    return float(_CHAINS * (each + program.launch_work() / _WARMUP))


def _direct_chain(
    sampler: Direct, draws: int, runner: Runner, rng: np.random.Generator
) -> np.ndarray:
    state = sampler.warm_up(runner, rng, 1, _WARMUP).state
    return sampler.advance(runner, rng, state, draws)[1]["weights"]
