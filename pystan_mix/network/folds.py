"""Forecast a fold's rows from short chains that have not seen them."""

from dataclasses import replace
from functools import partial

import numpy as np

from pystan_mix.core.held_out import FOLD_STREAM, MOST_SCORED
from pystan_mix.core.job import Job
from pystan_mix.core.predictive import Predictive
from pystan_mix.engine.runner import Runner
from pystan_mix.families.normal import normals
from pystan_mix.network.model import Network, evaluate
from pystan_mix.network.samplers.direct import Direct
from pystan_mix.settings import stream
from pystan_mix.tables.target_scale import TargetScale

# A fold's chains start from the prior. Going on from the fit's own would be cheaper, but chains
# that do not mix remember the rows that led them to their mode.
_WARMUP = 0.45  # of the warm-up of one of the fit's chains, in work
_DRAWS = 15
# Chains that disagree gain from being pooled, so a fold with fewer than the fit would make the
# intervals too wide. On a long table they differ by little beside the noise, and cost more.
_CHAINS, _LONG_CHAINS = 4, 2


def short_chains(
    job: Job,
    sampler: Direct,
    target: TargetScale,
    folds: list[tuple[Network, np.ndarray]],
    n_rows: int,
) -> list[Predictive]:
    """Take each fold's model, which lacks its rows, and their design. Return their forecasts."""
    warmup = job.current["warmup"]
    steps = sampler.auto_warmup(np.inf) if warmup == "auto" else warmup
    sampler = replace(sampler, warmup_work=_WARMUP * sampler.warmup_work, progress=False)
    chains = min(job.current["chains"], _CHAINS if n_rows <= MOST_SCORED else _LONG_CHAINS)
    tasks = [
        (replace(sampler, network=rest), stream(job.seed, FOLD_STREAM, fold, chain), design)
        for fold, (rest, design) in enumerate(folds)
        for chain in range(chains)
    ]
    with job.runner() as runner, runner.bar("Holding out folds", len(tasks)):
        moments = runner.map(partial(_short_chain, steps), tasks, len(tasks))
    by_fold = (np.stack(moments[at : at + chains], axis=-1) for at in range(0, len(tasks), chains))
    return [normals(target.restore(means), target.spread * sds) for means, sds in by_fold]


def _short_chain(
    warmup: int, runner: Runner, task: tuple[Direct, np.random.Generator, np.ndarray]
) -> np.ndarray:
    """Return the mean and sd of y at some rows. So few draws are better smoothed to a normal."""
    sampler, rng, design = task
    state = sampler.warm_up(runner, rng, 1, warmup).state
    draws = sampler.advance(runner, rng, state, _DRAWS)[1]
    variation, gain, noise = draws["scalars"][0].T
    f = evaluate(sampler.network.activation, design, draws["weights"][0], variation, gain)
    runner.advance(1)
    return np.array([f.mean(axis=0), np.sqrt(f.var(axis=0, ddof=1) + np.mean(noise**2))])
