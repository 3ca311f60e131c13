"""Start or lengthen a posterior's chains, keeping a checkpoint up to date."""

from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np
import xarray as xr

from pystan_mix.chains.posterior import ChainedPosterior, plan_of
from pystan_mix.core.draws import arrays, state_dataset
from pystan_mix.core.job import Checkpoint, Throttle
from pystan_mix.diagnostics.convergence import shortfall
from pystan_mix.engine import chains as engine
from pystan_mix.engine.journal import journal_beside
from pystan_mix.engine.record import Chains

Chained = TypeVar("Chained", bound=ChainedPosterior)


def start(fit: Chained, checkpoint: Checkpoint | None) -> Chained:
    """Warm up and sample. The first checkpoint has no draws; the journal beside it fills."""
    chains = plan_of(fit.job.current).chains
    groups = fit.draw_groups(fit.no_draws(chains) | {"lp": np.empty((chains, 0))})
    fit = fit.with_groups(groups | {"sampler_state": xr.Dataset()}, fit.record)
    if checkpoint:
        checkpoint.save(fit)
    return extend(fit, checkpoint)


def extend(fit: Chained, checkpoint: Checkpoint | None) -> Chained:
    """Finish an interrupted run, or lengthen a finished one. The earlier draws are unchanged."""
    plan = fit.plan()
    sampler = fit.sampler()
    looked_at = fit  # the latest draws whose mixing is known

    def holding(chains: Chains) -> Chained:
        state = {"sampler_state": state_dataset(chains.state, "chain")}
        return fit.with_groups(fit.draw_groups(chains.draws()) | state, chains.record)

    def save(chains: Chains) -> None:
        if checkpoint:
            checkpoint.save(holding(chains), with_all_launches=True)

    def look(chains: Chains) -> tuple[float, bool]:
        nonlocal looked_at
        looked_at = holding(chains)
        return shortfall(looked_at.mixing), looked_at.remedied() is not None

    with journal_beside(checkpoint), fit.job.runner() as runner:
        if fit.n_draws:
            state = arrays(fit.tree, "sampler_state")
            chains = Chains(replace(fit.record), state, [fit.stored_draws()])
            engine.reopen(chains.record, plan)
        else:
            chains = engine.warm_up(runner, sampler, plan, fit.job.seed)
        engine.sample(runner, sampler, plan, chains, look, partial(Throttle(), save))
        longer = holding(chains)
        remedy = longer.remedied() if chains.record.stopped == "remedy" else None
        if remedy is None:
            save(chains)
    if remedy is not None:
        return start(remedy, checkpoint)
    if looked_at.record.blocks == longer.record.blocks and looked_at.n_draws == longer.n_draws:
        vars(longer)["mixing"] = looked_at.mixing  # of the same draws, and not cheap
    return longer
