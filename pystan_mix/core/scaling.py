"""Learn how a table's inputs and its y reach the model."""

from typing import NamedTuple

import numpy as np

from pystan_mix.core.family import Family
from pystan_mix.core.job import Job
from pystan_mix.core.rows import Rows
from pystan_mix.tables import Encoder
from pystan_mix.tables.encoder import Style
from pystan_mix.tables.repeats import resolve_repeats
from pystan_mix.tables.target_scale import TargetScale


class Scaled(NamedTuple):
    """The maps to the model's scale, and the training rows with their inputs encoded."""

    encoder: Encoder
    target: TargetScale
    rows: Rows


def learn_scaling(job: Job, rows: Rows, style: Style, family: Family) -> Scaled:
    """Take rows that have a y, and the `style` of encoding that the model prefers."""
    if job.labels and len(np.unique(rows.y)) < 2:
        raise ValueError(
            "The rows that have any weight are all of one class. Give the others some."
        )
    scale = job.settings["scale"]
    if scale:
        target = family.scaling(rows, job.target_name)
        encoder = Encoder.fit(rows.inputs, "unskewed" if scale == "unskew" else style)
    else:
        target = TargetScale(job.target_name)
        encoder = Encoder.fit(rows.inputs, "none")
    return Scaled(encoder, target, rows.encoded(encoder))


def chosen_repeats(job: Job, family: Family, rows: Rows) -> str:
    """Return "once" if identical encoded rows are copies, and "keep" if they are ordinary data."""
    repeats = job.settings.get("repeats", "auto")
    if repeats == "auto" and (family.support.discrete or rows.weighting):
        return "keep"
    noise = job.settings.get("noise", "learn")
    if noise == "varying":
        noise = "learn"
    return resolve_repeats(repeats, noise, rows.inputs, rows.y)
