"""From a table, or a file that is read twice, to a fitted Gaussian process."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from pystan_mix.chains import run
from pystan_mix.chains.posterior import ChainedPosterior, plan_of
from pystan_mix.core.job import Checkpoint, Job, Settings, Throttle
from pystan_mix.core.observations import Observations
from pystan_mix.core.posterior import learn_scaling
from pystan_mix.engine.chains import Record
from pystan_mix.engine.progress import progress_bar
from pystan_mix.families.catalogue import check_family
from pystan_mix.families.normal import NORMAL
from pystan_mix.gp import blocks, family_fitting, groups
from pystan_mix.gp.blocks import Partition, Partitions, Survey
from pystan_mix.gp.design import choose_basis
from pystan_mix.gp.draws import draw_coefficients, draw_remainder
from pystan_mix.gp.posterior import READ_ON, GPPosterior
from pystan_mix.gp.sampler import PROGRAM
from pystan_mix.gp.settings import EXACT_DRAWS, Model, check_magnitudes
from pystan_mix.gp.statistics import Spectrum, Sums
from pystan_mix.latent.choice import Choice, choose_family, counted_once, settled
from pystan_mix.latent.covariance import PARTS
from pystan_mix.settings import check_choice, check_flag, stream
from pystan_mix.tables.repeats import first_of_each, has_copies
from pystan_mix.tables.rows import spread_rows

KEPT_ROWS = 2000  # for the report
_FIRST_CHECKPOINT = 10.0  # seconds into the summing
_EXACT_STREAM = 2**31


def check_settings(settings: Settings) -> None:
    """Refuse the bad arguments that can be told without the table."""
    check_family(settings, labels="noise" not in settings)
    check_choice("covariance", settings["covariance"], *PARTS, "auto", "linear")
    check_flag("trend", settings["trend"], "auto")
    check_choice("repeats", settings.get("repeats", "auto"), "auto", "once", "keep")
    _check_run(Model.of(settings), settings)


def sums_suffice(settings: Settings) -> bool:
    """Tell whether the arguments ask for the Hermite model, which needs only sums of the rows."""
    usual = settings["family"] == "normal" and settings.get("noise") != "varying"
    return (
        usual and settings["covariance"] == "squared_exponential" and settings["trend"] is not True
    )


def fit(job: Job, table: Observations, checkpoint: Checkpoint | None) -> ChainedPosterior:
    """Fit a table in memory."""
    check_settings(job.settings)
    choice = choose_family(job, table)
    plain = choice.density == NORMAL and not table.extras
    if not (plain and sums_suffice({**job.settings, "family": "normal"})):
        return family_fitting.fit(job, choice, table, checkpoint)
    partitions = blocks.split_rows(table)
    survey = blocks.take_survey(partitions())
    survey = replace(survey, sample=replace(survey.sample, weighting=table.weighting))
    return fit_surveyed(job, survey, partitions, checkpoint, choice)


def fit_surveyed(
    job: Job,
    survey: Survey,
    partitions: Partitions,
    checkpoint: Checkpoint | None,
    choice: Choice | None = None,
) -> GPPosterior:
    """Settle the encoding and the basis on the survey's sample, then read all the rows."""
    encoder, target, rows = learn_scaling(job, survey.sample, "standard", NORMAL)
    model, n_rows = Model.of(job.settings), survey.rows
    model.check_table(n_rows, encoder.width)
    check_magnitudes(rows.inputs, target.apply(rows.y))
    repeats = "once" if counted_once(job, NORMAL, rows) else "keep"
    if repeats == "once":
        rows = rows.take(first_of_each(rows.inputs, rows.y))
        n_rows = sum(int((~np.isnan(y)).sum()) for _, y in blocks.once_each(partitions(), encoder))
    # Copies alone would pass for proof that there is no noise, and shorten the scales.
    copied = model.noise == "learn" and has_copies(rows.inputs, rows.y)
    distinct = rows.take(first_of_each(rows.inputs, rows.y)) if copied else rows
    shuffled = distinct.take(np.random.default_rng(0).permutation(len(distinct)))
    basis, length_rows = choose_basis(
        shuffled.inputs, target.apply(shuffled.y), n_rows, model, model.given_lengths(encoder)
    )
    kept = rows.take(spread_rows(len(rows), KEPT_ROWS)).datasets(encoder.output_names)
    chosen = {"repeats": repeats, **(choice or settled(NORMAL)).record(), "trend": False}
    unread = GPPosterior(
        *(job, NORMAL, encoder, target, survey.rows_without_target, chosen),
        tree=groups.model_tree(basis, Spectrum.empty(basis.n_terms), kept),
        record=Record(job.seed, 0, 0),
        rows_unread=n_rows,
        rows_repeated=survey.rows - n_rows,
        length_rows=length_rows,
    )
    return resume(unread, partitions, checkpoint)


def resume(fit: GPPosterior, partitions: Partitions, checkpoint: Checkpoint | None) -> GPPosterior:
    """Go on from a checkpoint, or a finished fit, of these partitions."""
    if not fit.rows_unread:
        return extend(fit, checkpoint)
    _check_run(fit.model, fit.job.current)
    once = fit.chosen["repeats"] == "once"
    counted = blocks.once_each(partitions(), fit.encoder) if once else partitions()
    rest = blocks.after_rows(counted, fit.rows_used)
    return _add_rows(fit, rest, fit.rows_unread, fit.observations, checkpoint)


def extend(fit: Any, checkpoint: Checkpoint | None) -> Any:
    """Finish or lengthen the chains."""
    if isinstance(fit, GPPosterior):
        _check_all_read(fit)
    if not fit.has_chains:
        raise ValueError(
            "A fit with method='exact' is complete, and has no chains to extend. There is "
            "nothing to do."
        )
    return run.extend(fit, checkpoint)


def add_table(fit: GPPosterior, table: Observations) -> GPPosterior:
    """Return the fit of these rows too, on the same basis."""
    if not isinstance(fit, GPPosterior):
        raise ValueError(
            "partial_fit needs sums that stand for the rows, which only the default normal model "
            "has. Call fit with all the rows."
        )
    _check_all_read(fit)
    _check_run(fit.model, fit.job.current)
    rows, known, used = table.labelled(), fit.observations, fit.rows_used
    fit.model.check_table(used + len(rows), fit.basis.n_inputs)
    old, new = blocks.merge_samples(stream(0, used), len(known), used, len(rows), KEPT_ROWS)
    inputs = fit.encoder.transform(rows.take(new).inputs, warn=False)
    kept = Observations(np.vstack([known.inputs[old], inputs]), np.r_[known.y[old], rows.y[new]])
    source = {key: value for key, value in fit.job.source.items() if key != "fingerprint"}
    fit = replace(
        fit.with_job(source=source), rows_dropped=fit.rows_dropped + len(table) - len(rows)
    )
    return _add_rows(fit, blocks.split_rows(rows)(), len(rows), kept, None)


def _check_run(model: Model, settings: Settings) -> None:
    plan = plan_of(settings)
    each = EXACT_DRAWS if plan.draws == "auto" else plan.draws
    model.check_draws(each * (1 if model.method == "exact" else plan.chains))


def _check_all_read(fit: GPPosterior) -> None:
    if fit.rows_unread:
        raise ValueError(f"This fit still has {fit.rows_unread:,} rows to read. {READ_ON}")


def _add_rows(
    fit: GPPosterior,
    partitions: Iterable[Partition],
    count: int,
    kept: Observations,
    checkpoint: Checkpoint | None,
) -> GPPosterior:
    """Add `count` rows to the statistics, and draw from the posterior that results."""
    goal, basis, settings = fit.rows_used + count, fit.basis, fit.job.current

    def save(checkpoint: Checkpoint, sums: Sums) -> None:
        checkpoint.save(_drawn_exactly(fit.settled(sums.spectrum(), kept, goal - sums.rows), 1))

    if goal <= basis.n_terms:
        parts = [blocks.encode(fit.encoder, fit.target, part) for part in partitions]
        spectrum = fit.spectrum.with_rows(basis, *map(np.concatenate, zip(*parts, strict=True)))
    else:
        sums, throttle = fit.spectrum.sums(), Throttle(_FIRST_CHECKPOINT)
        totals = blocks.running_sums(
            sums, partitions, fit.encoder, fit.target, basis, settings["n_jobs"]
        )
        shown = settings["progress"] and count > blocks.PARTITION_ROWS
        with progress_bar("Summing rows", count, shown=shown) as advance:
            for total in totals:
                advance(total.rows - sums.rows)
                sums = total
                if checkpoint and 0 < sums.rows < goal:
                    throttle(save, checkpoint, sums)
        spectrum = sums.spectrum()
    found, draws = fit.settled(spectrum, kept, rows_unread=0), settings["draws"]
    if fit.model.method == "exact":
        return _drawn_exactly(found, EXACT_DRAWS if draws == "auto" else draws)
    return run.start(replace(found, job=fit.job.compiled(PROGRAM)), checkpoint)


def _drawn_exactly(fit: GPPosterior, count: int) -> GPPosterior:
    rng = stream(fit.job.seed, _EXACT_STREAM)
    draws = {
        "coefficients": draw_coefficients(rng, fit.spectrum, fit.point, count)[None],
        "remainder": draw_remainder(rng, count, fit.basis.n_inputs)[None],
    }
    record = Record(fit.job.seed, warmup=0, goal=count, draws=count, stopped="draws")
    return fit.with_groups(fit.draw_groups(draws), record)
