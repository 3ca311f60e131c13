"""From a table to a fitted network, and on to its audit."""

import warnings
from dataclasses import replace
from typing import Any

import xarray as xr

from pystan_mix.chains import run
from pystan_mix.chains.posterior import plan_of
from pystan_mix.core.job import Checkpoint, Job
from pystan_mix.core.observations import Observations
from pystan_mix.core.posterior import learn_scaling
from pystan_mix.engine.chains import Record
from pystan_mix.engine.journal import journal_beside
from pystan_mix.families.normal import NORMAL
from pystan_mix.network.audit.measure import run_audit
from pystan_mix.network.limits import check_inputs, check_network_size, low_rho
from pystan_mix.network.posterior import NetworkPosterior
from pystan_mix.network.programs import network_program
from pystan_mix.network.samplers.choice import choose_sampler
from pystan_mix.network.settings import check_settings, resolve_settings
from pystan_mix.settings import stream

_CHOICE_STREAM = 2**31


def fit(job: Job, table: Observations, checkpoint: Checkpoint | None) -> NetworkPosterior:
    """Sample the posterior."""
    settings, plan = job.settings, plan_of(job.settings)
    check_settings(settings)
    encoder, target, rows = learn_scaling(job, table.labelled(), "box")
    check_inputs(rows.inputs, encoder.output_names, ", or use scale=True")
    chosen = resolve_settings(settings, rows.inputs, rows.y)
    n_draws = plan.chains * (10 if plan.draws == "auto" else plan.draws)
    width = settings["replicate"] * (encoder.width + 1)
    check_network_size(len(rows), chosen["n_neurons"], width, n_draws)
    tree, dropped = xr.DataTree.from_dict(rows.groups(encoder.output_names)), len(table) - len(rows)
    found = NetworkPosterior(
        job, NORMAL, encoder, target, dropped, chosen, tree, Record(job.seed, 0, 0)
    )
    samplers = found.sampler("gibbs"), found.sampler("direct")  # which checks the model's numbers
    name, reason = settings["sampler"], "Set by the sampler argument."
    if name == "auto":
        with journal_beside(checkpoint), job.runner() as runner:
            rng = stream(job.seed, _CHOICE_STREAM)
            name, reason = choose_sampler(runner, rng, *samplers, plan.chains)
    program = network_program("direct" if name == "direct" else "conditional", settings["kernel"])
    chosen |= {"sampler": name, "sampler_reason": reason}
    found = run.start(replace(found, job=job.compiled(program), chosen=chosen), checkpoint)
    for finding in low_rho(found.network, found.stored_draws()["scalars"]):
        warnings.warn(str(finding), UserWarning, stacklevel=3)
    return found


def audited(
    fit: NetworkPosterior, seed: int, points: int = 4, draws: Any = "auto", max_time: Any = "auto"
) -> NetworkPosterior:
    """Return the fit with an audit."""
    with fit.job.runner() as runner:
        return replace(fit, audit=run_audit(runner, fit.for_audit(), points, draws, max_time, seed))
