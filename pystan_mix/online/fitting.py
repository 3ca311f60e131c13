"""Take rows into the sequence, in order."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pystan_mix.core.draws import draws_dataset, state_dataset
from pystan_mix.core.job import Checkpoint, Job, Throttle
from pystan_mix.core.rows import Rows
from pystan_mix.engine.build import kernel_program
from pystan_mix.families.normal import NORMAL
from pystan_mix.network.settings import SCALARS
from pystan_mix.online import forecasts, plan
from pystan_mix.online.cloud import Cloud, systematic
from pystan_mix.online.posterior import OnlinePosterior
from pystan_mix.online.rows import Intake
from pystan_mix.settings import stream
from pystan_mix.tables.target_scale import TargetScale

_FEWEST_IN_BLOCK = 64  # rows between checkpoints; fewer would leave the cores waiting
_DRAWS_STREAM = 2**31
check_settings = plan.check_settings


def fit(
    job: Job, table: Rows, checkpoint: Checkpoint | None, *, whole: bool = True
) -> OnlinePosterior:
    """Start from the prior. Unless the table is `whole`, its target may vary only later."""
    plan.check_settings(job.settings)
    rows = table.labelled()
    intake = Intake.of(job.settings, rows, job.target_name, isinstance(rows.inputs, pd.DataFrame))
    if whole and intake.scale and job.settings["target_range"] is None:
        TargetScale.fit(rows.y, job.target_name)  # refuses a target that never varies
    return _run(job, intake, len(table) - len(rows), None, checkpoint)


def extend(fit: OnlinePosterior, checkpoint: Checkpoint | None) -> OnlinePosterior:
    """Take the rows that an interrupted run had not reached."""
    return _run(fit.job, fit.intake, fit.rows_dropped, fit, checkpoint)


def add_table(fit: OnlinePosterior, table: Rows, checkpoint: Checkpoint | None) -> OnlinePosterior:
    """Take further rows."""
    dropped = fit.rows_dropped + int(np.isnan(table.y).sum())
    if np.isnan(table.y).all():  # in a stream, such a piece is no error
        return extend(replace(fit, rows_dropped=dropped), checkpoint)
    if fit.window.open_rows is None:
        return _run(fit.job, fit.intake.followed_by(table.labelled()), dropped, fit, checkpoint)
    intake = fit.intake.reopened(fit.job.settings, table.labelled())
    return _run(fit.job, intake, dropped, None, checkpoint)


def _run(
    job: Job,
    intake: Intake,
    dropped: int,
    earlier: OnlinePosterior | None,
    checkpoint: Checkpoint | None,
) -> OnlinePosterior:
    settings, total = job.settings, len(intake.rows)
    n_inputs = intake.design(intake.rows.inputs[:0]).shape[1]
    sizes = earlier.chosen if earlier else plan.choose_sizes(settings, n_inputs)
    plan.check_limits(settings, sizes, total, n_inputs)
    sequence = plan.build_sequence(job, sizes, intake, slice(None))
    if earlier:
        state, history = earlier.state, earlier.history
    else:
        state, history = sequence.start(), forecasts.start_history(len(plan.variations(settings)))
    if settings["prior"] == "uniform":
        job = job.compiled(kernel_program("direct", settings["kernel"]))

    def so_far() -> OnlinePosterior:
        cloud = sequence.cloud(state, forecasts.variation_shares(history), settings["average"])
        dims: Any = {"log_evidence": ("step", "variation"), "standard_error": ("step",)}
        groups = intake.rows.datasets(intake.encoder.output_names) | {
            "posterior": _equal_draws(job, sizes, intake, cloud),
            "forecasts": xr.Dataset({k: (dims.get(k, ("row",)), v) for k, v in history.items()}),
            "sampler_state": state_dataset(state, "variation"),
        }
        found = OnlinePosterior(
            job=job,
            family=NORMAL,
            encoder=intake.encoder,
            target=intake.target,
            rows_dropped=dropped,
            chosen=sizes,
            tree=xr.DataTree.from_dict(groups),
            window=intake.window,
        )
        if checkpoint:
            checkpoint.save(found)
        return found

    done, throttle = len(history["mean"]), Throttle()
    with job.runner() as runner, runner.bar("Taking rows", (total - done) * (total - done > 1)):
        while done < total:
            last = min(total, done + max(_FEWEST_IN_BLOCK, done // 32))
            state, *records = sequence.advance(runner, state, done, last)
            history = forecasts.extend_history(history, *records)
            runner.advance(last - done)
            done = last
            if checkpoint and done < total:
                throttle(so_far)
    return so_far()


def _equal_draws(job: Job, sizes: plan.OnlineChoices, intake: Intake, cloud: Cloud) -> xr.Dataset:
    settings, rng = job.settings, stream(job.seed, _DRAWS_STREAM)
    chosen = rng.permutation(systematic(cloud.shares, sizes.draws, rng.random()))
    # Enumeration lists the neurons of one sign in a single order, which stands for all.
    signs = np.arange(sizes.n_neurons).reshape(1 if settings["activation"] == "tanh" else 2, -1)
    order = rng.permuted(np.tile(signs, (len(chosen), 1, 1)), axis=2).reshape(len(chosen), -1)
    weights = np.take_along_axis(cloud.weights(chosen), order[..., None], axis=1)
    variables = {"weights": (("neuron", "input"), weights[None])} | {
        name: ((), cloud.scalars[None, chosen, index])
        for index, name in enumerate(SCALARS)
        if isinstance(settings[name], str | list)
    }
    names = np.array(["intercept", *intake.window.input_names(intake.encoder)], dtype=object)
    return draws_dataset(variables).assign_coords(neuron=signs.ravel(), input=names)
