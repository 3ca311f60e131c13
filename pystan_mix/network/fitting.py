"""From a table to a fitted network, and on to its audit."""

from dataclasses import replace
from typing import Any

import xarray as xr

from pystan_mix.chains import run
from pystan_mix.chains.posterior import plan_of
from pystan_mix.core.job import Checkpoint, Job
from pystan_mix.core.observations import Observations
from pystan_mix.core.posterior import learn_scaling
from pystan_mix.engine.chains import Record
from pystan_mix.families.normal import NORMAL
from pystan_mix.latent.choice import choose_family, counted_once
from pystan_mix.network.audit.measure import run_audit
from pystan_mix.network.family_posterior import FamilyNetworkPosterior
from pystan_mix.network.limits import check_inputs, check_network_size, low_rho
from pystan_mix.network.posterior import NetworkPosterior
from pystan_mix.network.programs import program_of
from pystan_mix.network.settings import check_settings, resolve_settings
from pystan_mix.words import warn

_PREDICTION_DRAWS = 600  # as many effective draws as an automatic run aims for
extend = run.extend


def fit(job: Job, table: Observations, checkpoint: Checkpoint | None) -> NetworkPosterior:
    """Sample the posterior."""
    settings, plan = job.settings, plan_of(job.settings)
    check_settings(settings)
    choice = choose_family(job, table)
    family = choice.alone
    encoder, target, rows = learn_scaling(job, table.labelled(), "box", family)
    check_inputs(rows.inputs, encoder.output_names, ", or use scale=True")
    usual = family == NORMAL and rows.censored is None and settings["prior"] != "relevance"
    trend = not usual if settings["trend"] == "auto" else settings["trend"]
    once = counted_once(job, family, rows)
    distinct = len(rows.merged())
    # The family program takes each distinct row once, with its count as a weight.
    tabulated = not once and 2 * distinct <= len(rows) and settings.get("restrict") is None
    plain = usual and not (trend or rows.extras or tabulated)
    n_rows = len(rows) if plain else distinct
    chosen = resolve_settings(settings, n_rows, encoder.width)
    chosen |= {
        "repeats": "once" if once else "keep",
        **choice.record(),
        "trend": trend,
        "prediction_draws": _PREDICTION_DRAWS,
        "bent": True,
    }
    n_draws = plan.chains * (10 if plan.draws == "auto" else plan.draws)
    width = settings["replicate"] * (encoder.width + 1)
    check_network_size(n_rows, family.outputs * chosen["n_neurons"], width, n_draws)
    tree, dropped = xr.DataTree.from_dict(rows.datasets(encoder.output_names)), table.without_target
    kind = NetworkPosterior if plain else FamilyNetworkPosterior
    found = kind(job, family, encoder, target, dropped, chosen, tree, Record(job.seed, 0, 0))
    name, reason = settings["sampler"], "Set by the sampler argument."
    if name == "auto":
        name, reason = "direct", "It is quicker than the coupled samplers."
    program = program_of(found.network, "direct" if name == "direct" else "conditional")
    chosen |= {"sampler": name, "sampler_reason": reason}
    found = run.start(replace(found, job=job.compiled(program), chosen=chosen), checkpoint)
    for finding in low_rho(found.network, found.stored_draws()["scalars"]):
        warn(str(finding), UserWarning, stacklevel=3)
    return found


def audited(
    fit: NetworkPosterior,
    seed: int,
    points: int = 4,
    draws: Any = "auto",
    max_time: Any = "auto",
    share: float | None = None,
) -> NetworkPosterior:
    """Return the fit with an audit. That may be held to a `share` of the fit's own work."""
    work = share and share * fit.record.work
    with fit.job.runner() as runner:
        return replace(
            fit, audit=run_audit(runner, fit.for_audit(), points, draws, max_time, seed, work)
        )
