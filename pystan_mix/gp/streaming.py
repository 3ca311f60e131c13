"""Fit the Hermite terms to rows that come in partitions, which need not all be in memory."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from pystan_mix.core.job import Checkpoint, Job, Settings, Throttle
from pystan_mix.core.model import Model
from pystan_mix.core.rows import Rows
from pystan_mix.core.scaling import chosen_repeats, learn_scaling
from pystan_mix.engine.progress import progress_bar
from pystan_mix.families.normal import NORMAL
from pystan_mix.gp import blocks, drawing
from pystan_mix.gp.blocks import Partition, Partitions, Survey
from pystan_mix.gp.family_choice import FamilyChoice, settled
from pystan_mix.gp.hermite_design import choose_basis
from pystan_mix.gp.on_sums import OnSums
from pystan_mix.gp.posterior import GPChoices, GPPosterior
from pystan_mix.gp.settings import Arguments, check_magnitudes
from pystan_mix.settings import stream
from pystan_mix.solvers.sums import Spectrum, Sums
from pystan_mix.tables import Encoder, as_frame
from pystan_mix.tables.repeats import first_of_each, has_copies
from pystan_mix.tables.rows import spread_rows
from pystan_mix.tables.uses import Use

KEPT_ROWS = 2000  # for the report
_MOST_GROUPED_ROWS = 200_000  # that Stan can take with the fewest automatic terms
_FIRST_CHECKPOINT = 10.0  # seconds into the summing


def survey_of(table: Rows) -> Survey:
    """Return that of a table in memory."""
    survey = blocks.take_survey(blocks.split_rows(table)())
    return replace(survey, sample=replace(survey.sample, weighting=table.weighting))


def needs_group_effects(settings: Settings, survey: Survey) -> bool:
    """Tell whether a category has very many levels, in a table that is short enough to keep."""
    table = survey.sample.inputs
    can_have_them = settings["scale"] and not Arguments.of(settings).samples_lengths
    if not can_have_them or survey.rows > _MOST_GROUPED_ROWS or not hasattr(table, "columns"):
        return False
    encoder = Encoder.fit(table, "box", dict.fromkeys(as_frame(table).columns, Use()))
    return any(column.kind == "groups" for column in encoder.columns)


def fit_surveyed(
    job: Job,
    survey: Survey,
    partitions: Partitions,
    checkpoint: Checkpoint | None,
    choice: FamilyChoice | None = None,
) -> GPPosterior:
    """Settle the encoding and the basis on the survey's sample, and then read all the rows."""
    encoder, target, sample, _ = learn_scaling(
        job, survey.sample, "standard", NORMAL, only_inputs=True
    )
    arguments = Arguments.of(job.settings)
    arguments.check_table(survey.rows, encoder.width)
    check_magnitudes(sample.inputs, target.apply(sample.y))
    repeats = chosen_repeats(job, NORMAL, sample)
    n_rows = survey.rows
    if repeats == "once":
        sample = _without_copies(sample)
        n_rows = sum(blocks.count_with_y(part) for part in blocks.once_each(partitions(), encoder))

    # Copies alone would pass for proof that there is no noise, and shorten the scales.
    misleading = arguments.noise == "learn" and has_copies(sample.inputs, sample.y)
    learning = _without_copies(sample) if misleading else sample
    learning = learning.take(np.random.default_rng(0).permutation(len(learning)))
    given_lengths = arguments.given_lengths(encoder, n_rows)
    basis, length_rows = choose_basis(
        learning.inputs, target.apply(learning.y), n_rows, arguments, given_lengths
    )

    model = Model.of(NORMAL, target, basis)
    kept = sample.take(spread_rows(len(sample), KEPT_ROWS))
    no_sums = Spectrum.empty(basis.width)
    solver = OnSums(model, model.priors.centre, kept, no_sums, arguments, repeats == "once")
    chosen = GPChoices(
        **(choice or settled(NORMAL)).record(),
        repeats=repeats,
        length_rows=length_rows,
        rows_repeated=survey.rows - n_rows,
        rows_unread=n_rows,
    )
    unread = GPPosterior.without_draws(
        solver, encoder, job=job, chosen=chosen, rows_dropped=survey.rows_without_target
    )
    return resume(unread, partitions, checkpoint)


def resume(fit: GPPosterior, partitions: Partitions, checkpoint: Checkpoint | None) -> GPPosterior:
    """Go on from a checkpoint, or a finished fit, of these partitions."""
    if not fit.chosen.rows_unread:
        return drawing.extend(fit, checkpoint)
    drawing.check_run(fit.arguments, fit.job.current)
    counted = partitions()
    if fit.chosen.counts_copies_once:
        counted = blocks.once_each(counted, fit.encoder)
    rest = blocks.after_rows(counted, fit.rows_used)
    return _add_rows(fit, rest, fit.chosen.rows_unread, fit.observations, checkpoint)


def add_table(fit: GPPosterior, table: Rows) -> GPPosterior:
    """Return the fit of these rows too, on the same basis."""
    _summed(fit)
    drawing.check_all_read(fit)
    drawing.check_run(fit.arguments, fit.job.current)
    rows = table.labelled()
    used = fit.rows_used
    fit.arguments.check_table(used + len(rows), fit.encoder.width)

    places = blocks.merge_samples(
        stream(0, used), len(fit.observations), used, len(rows), KEPT_ROWS
    )
    old = fit.observations.take(places[0])
    new = rows.take(places[1]).encoded(fit.encoder)
    kept = Rows(np.vstack([old.inputs, new.inputs]), np.r_[old.y, new.y])
    source = {key: value for key, value in fit.job.source.items() if key != "fingerprint"}
    rows_dropped = fit.rows_dropped + len(table) - len(rows)
    fit = replace(fit.with_job(source=source), rows_dropped=rows_dropped)
    return _add_rows(fit, blocks.split_rows(rows)(), len(rows), kept, None)


def _summed(fit: GPPosterior) -> OnSums:
    if not isinstance(fit.solver, OnSums):
        raise ValueError(
            "partial_fit needs sums that stand for the rows, which only the default normal model "
            "has. Call fit with all the rows."
        )
    return fit.solver


def _without_copies(rows: Rows) -> Rows:
    return rows.take(first_of_each(rows.inputs, rows.y))


def _add_rows(
    fit: GPPosterior,
    partitions: Iterable[Partition],
    count: int,
    kept: Rows,
    checkpoint: Checkpoint | None,
) -> GPPosterior:
    """Add `count` rows to the sums, and draw from the posterior that results."""
    solver = _summed(fit)
    goal = fit.rows_used + count

    def fit_of(spectrum: Spectrum, rows_unread: int) -> GPPosterior:
        solved = solver.with_sums(spectrum, kept)
        chosen = replace(fit.chosen, log_evidence=solved.log_evidence(), rows_unread=rows_unread)
        return GPPosterior.without_draws(
            solved, fit.encoder, job=fit.job, chosen=chosen, rows_dropped=fit.rows_dropped
        )

    def save(checkpoint: Checkpoint, sums: Sums) -> None:
        checkpoint.save(fit_of(sums.spectrum(), goal - sums.rows).with_exact_draws(1))

    if goal <= solver.basis.width:  # so few rows are diagonalised as they are
        parts = [blocks.encode(fit.encoder, fit.target, part) for part in partitions]
        inputs = np.concatenate([part.inputs for part in parts])
        rows = Rows(inputs, np.concatenate([part.y for part in parts]))
        return drawing.drawn(fit_of(solver.spectrum.with_rows(solver.basis, rows), 0), checkpoint)

    settings = fit.job.current
    sums = solver.spectrum.sums()
    totals = blocks.running_sums(
        sums, partitions, fit.encoder, fit.target, solver.basis, settings["n_jobs"]
    )
    throttle = Throttle(_FIRST_CHECKPOINT)
    shown = settings["progress"] and count > blocks.PARTITION_ROWS
    with progress_bar("Summing rows", count, shown=shown) as advance:
        for total in totals:
            advance(total.rows - sums.rows)
            sums = total
            if checkpoint and 0 < sums.rows < goal:
                throttle(save, checkpoint, sums)
    return drawing.drawn(fit_of(sums.spectrum(), 0), checkpoint)
