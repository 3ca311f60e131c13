"""Forecast a fold's rows from short chains that have not seen them."""

from dataclasses import replace
from functools import partial

import numpy as np

from pystan_mix.core.family import Values
from pystan_mix.core.held_out import FOLD_STREAM, MOST_SCORED
from pystan_mix.core.job import Job
from pystan_mix.engine.chains import join
from pystan_mix.engine.runner import Runner
from pystan_mix.network.model import Network
from pystan_mix.network.samplers.direct import Direct
from pystan_mix.settings import stream

# A fold's chains start from the prior. Going on from the fit's own would be cheaper, but chains
# that do not mix remember the rows that led them to their mode.
_WARMUP = 0.45  # of the warm-up of one of the fit's chains, in work
_DRAWS = 15
# Chains that disagree gain from being pooled, so a fold with fewer than the fit would make the
# intervals too wide. On a long table they differ by little beside the noise, and cost more.
_CHAINS, _LONG_CHAINS = 4, 2


def short_chains(
    job: Job, sampler: Direct, folds: list[tuple[Network, np.ndarray]], n_rows: int
) -> list[tuple[np.ndarray, Values]]:
    """Take each fold's model, which lacks its rows, and their design.

    Return f, as (output, row, component), and the family's parameters, on the model's scale.
    """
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
        found = runner.map(partial(_short_chain, steps), tasks, len(tasks))
    joined = [join(found[at : at + chains], axis=-1) for at in range(0, len(tasks), chains)]
    return [(each.pop("f"), each) for each in joined]


def _short_chain(
    warmup: int, runner: Runner, task: tuple[Direct, np.random.Generator, np.ndarray]
) -> dict[str, np.ndarray]:
    """Return "f" and the parameters. So few draws of a measurement are better smoothed into one."""
    sampler, rng, design = task
    state = sampler.warm_up(runner, rng, 1, warmup).state
    draws = sampler.advance(runner, rng, state, _DRAWS)[1]
    runner.advance(1)
    scalars = draws["scalars"][0]
    f, given = (
        sampler.network.latent(design, draws["weights"][0], scalars).mT,
        sampler.network.given(scalars),
    )
    if "noise" not in given:
        return {"f": f, **given}
    squares = np.square(given["noise"] * np.exp(f[1:].sum(axis=0))).mean(axis=1) + f[0].var(
        axis=1, ddof=1
    )
    smoothed = {name: np.median(values)[None] for name, values in given.items()}
    return smoothed | {"f": f[:1].mean(axis=2, keepdims=True), "noise": np.sqrt(squares)[:, None]}
