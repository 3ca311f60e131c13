"""From a table in memory to a fitted Gaussian process, by whichever solver can take it."""

from functools import partial

import numpy as np

from pystan_mix.core.job import Checkpoint, Job, Settings
from pystan_mix.core.rows import Rows
from pystan_mix.core.scaling import chosen_repeats, learn_scaling
from pystan_mix.families.catalogue import check_family
from pystan_mix.families.normal import NORMAL
from pystan_mix.formula.statement import Formula, Structure
from pystan_mix.gp import blocks, drawing, streaming
from pystan_mix.gp.family_choice import FamilyChoice, choose_family
from pystan_mix.gp.learning import learn
from pystan_mix.gp.on_rows import OnRows
from pystan_mix.gp.posterior import GPChoices, GPPosterior
from pystan_mix.gp.process import NEIGHBOURS, Process
from pystan_mix.gp.propensities import with_propensities
from pystan_mix.gp.settings import Arguments, check_magnitudes
from pystan_mix.gp.specify import specification
from pystan_mix.settings import check_choice, check_flag
from pystan_mix.terms.catalogue import stated_model
from pystan_mix.terms.covariance import PARTS

extend = drawing.extend


def check_settings(settings: Settings) -> None:
    """Refuse the bad arguments that can be told without the table."""
    check_family(settings, labels="noise" not in settings)
    check_choice("covariance", settings["covariance"], *PARTS, "auto", "linear")
    check_flag("trend", settings["trend"], "auto")
    check_choice("repeats", settings.get("repeats", "auto"), "auto", "once", "keep")
    drawing.check_run(Arguments.of(settings), settings)


def sums_suffice(settings: Settings) -> bool:
    """Tell whether the arguments ask for the Hermite terms, which need only sums of the rows."""
    return (
        settings["family"] == NORMAL.name
        and settings.get("noise") != "varying"
        and settings["covariance"] == "squared_exponential"
        and settings["trend"] is not True
        and settings["formula"] is None
    )


def fit(job: Job, table: Rows, checkpoint: Checkpoint | None) -> GPPosterior:
    """Choose the family, learn the length scales, and draw from the posterior."""
    check_settings(job.settings)
    choice = choose_family(job, table)
    are_plain_rows = not table.extras and table.structure == Structure()
    if are_plain_rows and sums_suffice({**job.settings, "family": choice.density.name}):
        survey = streaming.survey_of(table)
        if not streaming.needs_group_effects(job.settings, survey):
            return streaming.fit_surveyed(job, survey, blocks.split_rows(table), checkpoint, choice)
    return drawing.drawn(_learned_on_rows(job, choice, table), checkpoint)


def _learned_on_rows(job: Job, choice: FamilyChoice, table: Rows) -> GPPosterior:
    """Return the fit at its mode, with no draws yet."""
    arguments = Arguments.of(job.settings)
    if arguments.samples_lengths:
        raise ValueError(
            "length_scale='sample' is only for the default normal model, without weights, "
            "censoring, a trend, groups, a time or a formula. Use length_scale='learn'."
        )
    scaled = learn_scaling(job, table.labelled(), "box", choice.alone)
    encoder, target, rows, formula = scaled
    arguments.check_table(len(rows), encoder.width)
    stated = stated_model(choice.alone, scaled)
    if job.has_propensities:
        stated = with_propensities(stated, scaled, job.current["n_jobs"])
    family = stated.family
    repeats = chosen_repeats(job, family, rows)
    distinct = rows.merged(once=repeats == "once")
    check_magnitudes(distinct.inputs, family.linked(family.standardised(distinct.y, target)))

    trend = _has_trend(job.settings, choice, rows) or formula != Formula()
    specify = partial(specification, arguments, stated, encoder, trend)
    process = learn(stated, distinct, specify(len(distinct)))
    chosen = GPChoices(
        **choice.record(),
        formula=str(formula),
        repeats=repeats,
        covariance=process.smooth.covariance if process.smooth else "linear",
        trend=trend,
        neighbours=NEIGHBOURS if process.uses_neighbours else 0,
        log_evidence=_log_evidence(process),
        sds_from_mode=float(np.nan_to_num(process.fit.sds_from_mode, nan=1e300)),
        rows_repeated=len(rows) - len(distinct) if repeats == "once" else 0,
    )
    solver = OnRows.of(process, rows, counts_copies_once=repeats == "once", specify=specify)
    return GPPosterior.without_draws(
        solver, encoder, job=job, chosen=chosen, rows_dropped=table.without_target
    )


def _has_trend(settings: Settings, choice: FamilyChoice, rows: Rows) -> bool:
    trend = settings["trend"]
    if trend == "auto":
        return (
            choice.density != NORMAL
            or rows.censored is not None
            # A part of the rows that is weighted down would be shrunk as if it were that small.
            or rows.weighting == "sampling"
            or settings["covariance"] != "squared_exponential"
        )
    if settings["covariance"] == "linear" and not trend:
        raise ValueError(
            "covariance='linear' is the trend alone, so trend=False leaves nothing. Leave it out."
        )
    return trend


def _log_evidence(process: Process) -> float:
    """Return it in the units of y. A bound's probability has no units."""
    model = process.model
    likelihood = process.fit.likelihood
    units = model.family.log_jacobian(process.fit.design.rows.y, model.target)
    in_all = np.sum(np.where(likelihood.censored, 0, likelihood.weights * units))
    return process.fit.log_evidence() - float(in_all)
