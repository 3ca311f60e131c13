"""Learn how a table's inputs and its y reach the model."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pystan_mix.core.family import Family
from pystan_mix.core.job import Job
from pystan_mix.core.rows import Rows
from pystan_mix.formula.completion import Sample, uses_of
from pystan_mix.formula.parsing import parse
from pystan_mix.formula.statement import Formula
from pystan_mix.tables import Encoder, as_frame
from pystan_mix.tables.encoder import Style
from pystan_mix.tables.repeats import resolve_repeats
from pystan_mix.tables.target_scale import TargetScale


class Scaled(NamedTuple):
    """The maps to the model's scale, the encoded training rows, and all the model's terms."""

    encoder: Encoder
    target: TargetScale
    rows: Rows
    formula: Formula


def learn_scaling(
    job: Job, rows: Rows, style: Style, family: Family, *, only_inputs: bool = False
) -> Scaled:
    """Take rows that have a y, and the `style` of encoding that the model prefers.

    A model that takes `only_inputs` has no terms, even for a category of very many levels.
    """
    if job.labels and len(np.unique(rows.y)) < 2:
        raise ValueError(
            "The rows that have any weight are all of one class. Give the others some."
        )
    scale = job.settings["scale"]
    target = family.scaling(rows, job.target_name) if scale else TargetScale(job.target_name)
    if scale is not True:
        style = "unskewed" if scale else "none"
    if only_inputs:
        encoder = Encoder.fit(rows.inputs, style)
        return Scaled(encoder, target, rows.encoded(encoder), Formula())

    names = [*as_frame(rows.inputs).columns, *rows.covariates]
    # A stack's member may have a formula of its own.
    formula = parse(job.settings.get("formula") or rows.structure.formula, names)
    uses = uses_of(formula, rows.structure, names)
    encoder = Encoder.fit(rows.inputs, style, uses, rows.covariates)
    encoded = rows.encoded(encoder)
    if not encoded.covariates:
        return Scaled(encoder, target, encoded, formula)
    with_all = encoder.stating([column.name for column in encoder.columns if column.is_used])
    covariates = with_all.covariates(rows.inputs, rows.covariates)
    sample = Sample(covariates, encoder.codings, encoded.inputs, rows.y_per_unit)
    time = str(rows.structure.time)
    # Values that are given apart from X could not reach f when it predicts.
    sees_time = time not in rows.covariates and sample.needs_time_in_f(formula, rows.structure)
    formula = sample.completed(formula, rows.structure)
    if sees_time:
        formula = replace(formula, flexible=(*formula.flexible, time))
        uses[time] = replace(uses[time], is_input=True)
        encoder = Encoder.fit(rows.inputs, style, uses, rows.covariates)
        encoded = rows.encoded(encoder)
    formula = replace(formula, has_dot=formula.has_dot and encoder.width > 0)
    encoder = encoder.stating(formula.stated)
    stated = {each.name: covariates[each.name] for each in encoder.columns if each.use.is_stated}
    return Scaled(encoder, target, replace(encoded, covariates=stated), formula)


def chosen_repeats(job: Job, family: Family, rows: Rows) -> str:
    """Return "once" if identical encoded rows are copies, and "keep" if they are ordinary data."""
    repeats = job.settings.get("repeats", "auto")
    if repeats == "auto" and (family.support.has_ties or rows.weighting):
        return "keep"
    noise = job.settings.get("noise", "learn")
    if noise == "varying":
        noise = "learn"
    return resolve_repeats(repeats, noise, rows.regressors, rows.y)
