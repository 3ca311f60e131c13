"""From a table to a fitted network, and on to its audit."""

from dataclasses import replace
from typing import Any

import xarray as xr

from pystan_mix.chains import run
from pystan_mix.chains.posterior import plan_of
from pystan_mix.core.job import Checkpoint, Job, Settings
from pystan_mix.core.model import Model
from pystan_mix.core.rows import Rows
from pystan_mix.core.scaling import chosen_repeats, learn_scaling
from pystan_mix.engine.record import Record
from pystan_mix.families.normal import NORMAL
from pystan_mix.gp.family_choice import FamilyChoice, choose_family
from pystan_mix.gp.propensities import with_propensities
from pystan_mix.network.audit.measure import run_audit
from pystan_mix.network.limits import check_inputs, check_network_size, low_rho
from pystan_mix.network.posterior import NetworkChoices, NetworkPosterior
from pystan_mix.network.programs import program_of
from pystan_mix.network.settings import check_settings, resolve_settings
from pystan_mix.terms.catalogue import stated_model, term_groups
from pystan_mix.words import warn

_FEWEST_DRAWS = 10  # that a chain of automatic length must have room for
extend = run.extend


def fit(job: Job, table: Rows, checkpoint: Checkpoint | None) -> NetworkPosterior:
    """Sample the posterior."""
    plan_of(job.settings)
    check_settings(job.settings)
    choice = choose_family(job, table)
    scaled = learn_scaling(job, table.labelled(), "box", choice.alone)
    encoder, target, rows, formula = scaled
    check_inputs(rows.inputs, encoder.output_names, ", or use scale=True")
    model = stated_model(choice.alone, scaled)
    if job.has_propensities:
        model = with_propensities(model, scaled, job.current["n_jobs"])
    unsampled = NetworkPosterior(
        job=job,
        family=model.family,
        encoder=encoder,
        target=target,
        rows_dropped=table.without_target,
        chosen=replace(_settled(job, choice, model, rows), formula=str(formula)),
        tree=xr.DataTree.from_dict(rows.datasets(encoder.output_names) | term_groups(model.terms)),
        record=Record(job.seed, 0, 0),
        terms=model.terms,
    )
    program = program_of(unsampled.network)
    is_direct = unsampled.chosen.sampler == "direct"
    job = job.compiled(program.direct if is_direct else program.conditional)
    sampled = run.start(replace(unsampled, job=job), checkpoint)
    for finding in low_rho(sampled.network, sampled.stored_draws()["scalars"]):
        warn(str(finding), UserWarning, stacklevel=3)
    return sampled


def _settled(job: Job, choice: FamilyChoice, model: Model, rows: Rows) -> NetworkChoices:
    """Settle all that is "auto", and refuse a fit that is then too large."""
    settings = job.settings
    is_usual = model.family == NORMAL and rows.censored is None and settings["prior"] != "relevance"
    is_usual = is_usual and not model.has_stated_terms
    trend = not is_usual if settings["trend"] == "auto" else settings["trend"]
    repeats = chosen_repeats(job, model.family, rows)
    n_distinct = len(rows.merged())
    # The fused program has no weights, so it is the slower on a table that is mostly repeats.
    is_tabulated = repeats == "keep" and 2 * n_distinct <= len(rows)
    needs_paper_model = settings.get("restrict") is not None
    can_be_paper_model = is_usual and not (trend or rows.extras or model.placed)
    merged_rows = not can_be_paper_model or (is_tabulated and not needs_paper_model)

    n_rows = n_distinct if merged_rows else len(rows)
    sizes = resolve_settings(settings, n_rows, rows.inputs.shape[1])
    _check_size(settings, n_rows, model.family.outputs * sizes["n_neurons"], rows.inputs.shape[1])
    sampler = settings["sampler"]
    reason = "Set by the sampler argument."
    if sampler == "auto":
        sampler = "direct"
        reason = "It is quicker than the coupled samplers."
    return NetworkChoices(
        **choice.record(),
        **sizes,
        repeats=repeats,
        trend=trend,
        merged_rows=merged_rows,
        sampler=sampler,
        sampler_reason=reason,
    )


def _check_size(settings: Settings, n_rows: int, n_neurons: int, n_inputs: int) -> None:
    plan = plan_of(settings)
    each = _FEWEST_DRAWS if plan.draws == "auto" else plan.draws
    width = settings["replicate"] * (n_inputs + 1)
    check_network_size(n_rows, n_neurons, width, plan.chains * each)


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
        audit = run_audit(runner, fit.for_audit(), points, draws, max_time, seed, work)
    return replace(fit, audit=audit)
