"""Forecast a fold's rows from short chains that have not seen them."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from pystan_mix.core.held_out import FOLD_STREAM, MOST_SCORED
from pystan_mix.core.job import Job
from pystan_mix.core.predictive import Predictive
from pystan_mix.core.rows import Rows
from pystan_mix.engine.runner import Runner
from pystan_mix.engine.sampler import join
from pystan_mix.network.model import Network
from pystan_mix.network.samplers.direct import Direct
from pystan_mix.settings import stream

# A fold's chains start from the prior. Going on from the fit's own would be cheaper, but chains
# that do not mix remember the rows that led them to their mode.
_WARMUP = 0.45  # of the warm-up of one of the fit's chains, in work
_DRAWS = 22
# Chains that disagree gain from being pooled, so a fold with fewer than the fit would make the
# intervals too wide. On a long table they differ by little beside the noise, and cost more.
_CHAINS = 4
_LONG_CHAINS = 2


class Fold(NamedTuple):
    """A model that lacks some rows, and those rows with their X."""

    network: Network
    held: Rows
    X: np.ndarray


def short_chains(job: Job, sampler: Direct, folds: list[Fold], n_rows: int) -> list[Predictive]:
    """Return the forecasts of each fold's rows."""
    warmup = job.current["warmup"]
    if warmup == "auto":
        warmup = sampler.auto_warmup(np.inf)
    sampler = replace(sampler, warmup_work=_WARMUP * sampler.warmup_work, progress=False)
    chains = min(job.current["chains"], _CHAINS if n_rows <= MOST_SCORED else _LONG_CHAINS)
    tasks = []
    for index, fold in enumerate(folds):
        own = replace(sampler, network=fold.network)
        for chain in range(chains):
            tasks.append((own.for_chain(chain), fold, stream(job.seed, FOLD_STREAM, index, chain)))
    with job.runner() as runner, runner.bar("Holding out folds", len(tasks)):
        by_chain = runner.map(partial(_short_chain, warmup), tasks, len(tasks))
    forecasts = []
    for index, fold in enumerate(folds):
        given = join(by_chain[index * chains : (index + 1) * chains], axis=-1)
        f = given.pop("f")
        forecasts.append(fold.network.model.law(fold.held, f, given))
    return forecasts


def _short_chain(
    warmup: int, runner: Runner, task: tuple[Direct, Fold, np.random.Generator]
) -> dict[str, np.ndarray]:
    """Return "f", as (output, row, component), and the family's parameters."""
    sampler, fold, rng = task
    network = fold.network
    state = sampler.warm_up(runner, rng, 1, warmup).state
    _, draws = sampler.advance(runner, rng, state, _DRAWS)
    runner.advance(1)
    scalars = draws["scalars"][0]
    normals = rng.standard_normal((_DRAWS, network.model.n_normals))
    f = network.values(fold.X, draws["weights"][0], scalars)
    f = (f + network.terms_at(fold.held, scalars, normals)).mT
    given = network.given(scalars)
    family = network.family
    if family.noise_parameter is None or not family.support.is_open:
        return {"f": f, **given}
    # So few draws of a measurement are better smoothed into one.
    noises = np.broadcast_to(family.noise(f, given), f[0].shape)
    variance = np.square(noises).mean(axis=1) + f[0].var(axis=1, ddof=1)
    medians = {name: np.median(values)[None] for name, values in given.items()}
    smoothed = family.with_noise(medians, np.sqrt(variance)[:, None])
    return {"f": f[:1].mean(axis=2, keepdims=True), **smoothed}
