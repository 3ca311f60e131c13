"""Take rows into the sequence, in order."""

from dataclasses import replace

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
from pystan_mix.online.cloud import Cloud, systematic_resample
from pystan_mix.online.posterior import OnlinePosterior
from pystan_mix.online.rows import Intake
from pystan_mix.settings import stream
from pystan_mix.tables.target_scale import TargetScale

# Rows are taken in blocks, between which a checkpoint may be saved. Fewer rows in a block would
# leave the cores waiting.
_FEWEST_IN_BLOCK = 64
# Later blocks are the rows so far over this, so that an interruption loses a small share of them.
_BLOCK_DIVISOR = 32
# The particles' streams start with the index of a V, so this one is apart from them.
_DRAWS_STREAM = 2**31

# Each model's `fitting` module offers this, for a stack to check its members by.
check_settings = plan.check_settings


def fit(
    job: Job, table: Rows, checkpoint: Checkpoint | None, *, whole: bool = True
) -> OnlinePosterior:
    """Start from the prior. Unless the table is `whole`, its target may vary only later."""
    plan.check_settings(job.settings)
    rows = table.labelled()
    by_name = isinstance(rows.inputs, pd.DataFrame)
    intake = Intake.of(job.settings, rows, job.target_name, by_name)
    if whole and intake.scale and job.settings["target_range"] is None:
        # This is called only to refuse a target that never varies.
        TargetScale.fit(rows.y, job.target_name)
    rows_dropped = len(table) - len(rows)
    return _run(job, intake, rows_dropped, checkpoint, earlier=None)


def extend(fit: OnlinePosterior, checkpoint: Checkpoint | None) -> OnlinePosterior:
    """Take the rows that an interrupted run had not reached."""
    return _run(fit.job, fit.intake, fit.rows_dropped, checkpoint, earlier=fit)


def add_table(fit: OnlinePosterior, table: Rows, checkpoint: Checkpoint | None) -> OnlinePosterior:
    """Take further rows."""
    lacks_y = np.isnan(table.y)
    rows_dropped = fit.rows_dropped + int(lacks_y.sum())
    if lacks_y.all():
        # In a stream, a piece without any y is no error.
        return extend(replace(fit, rows_dropped=rows_dropped), checkpoint)
    if fit.window.open_rows is None:
        intake = fit.intake.followed_by(table.labelled())
        return _run(fit.job, intake, rows_dropped, checkpoint, earlier=fit)
    # The window was not full, so these rows change the scaling, and the sequence starts anew.
    intake = fit.intake.reopened(fit.job.settings, table.labelled())
    return _run(fit.job, intake, rows_dropped, checkpoint, earlier=None)


def _run(
    job: Job,
    intake: Intake,
    rows_dropped: int,
    checkpoint: Checkpoint | None,
    earlier: OnlinePosterior | None,
) -> OnlinePosterior:
    """Take the rows of `intake` that an `earlier` fit has not taken."""
    settings = job.settings
    n_rows = len(intake.rows)
    n_inputs = intake.design(intake.rows.inputs[:0]).shape[1]
    sizes = earlier.chosen if earlier else plan.choose_sizes(settings, n_inputs)
    plan.check_limits(settings, sizes, n_rows, n_inputs)
    sequence = plan.build_sequence(job, sizes, intake, slice(None))
    if earlier:
        state = earlier.state
        history = earlier.history
    else:
        state = sequence.start()
        history = forecasts.start_history(len(plan.variations(settings)))
    if settings["prior"] == "uniform":
        job = job.compiled(kernel_program("direct", settings["kernel"]))

    def fit_so_far() -> OnlinePosterior:
        """Return the fit as it stands, and save it to any checkpoint."""
        cloud = sequence.cloud(state, forecasts.variation_shares(history), settings["average"])
        groups = intake.rows.datasets(intake.encoder.output_names)
        groups["posterior"] = _equal_draws(job, sizes, intake, cloud)
        groups["forecasts"] = _history_dataset(history)
        groups["sampler_state"] = state_dataset(state, "variation")
        posterior = OnlinePosterior(
            job=job,
            family=NORMAL,
            encoder=intake.encoder,
            target=intake.target,
            rows_dropped=rows_dropped,
            chosen=sizes,
            tree=xr.DataTree.from_dict(groups),
            window=intake.window,
        )
        if checkpoint:
            checkpoint.save(posterior)
        return posterior

    done = len(history["mean"])
    throttle = Throttle()
    with job.runner() as runner, runner.bar("Taking rows", _bar_length(n_rows - done)):
        while done < n_rows:
            last = min(n_rows, done + max(_FEWEST_IN_BLOCK, done // _BLOCK_DIVISOR))
            advanced = sequence.advance(runner, state, done, last)
            state = advanced.state
            history = forecasts.extend_history(history, advanced.forecasts, advanced.log_evidence)
            runner.advance(last - done)
            done = last
            if checkpoint and done < n_rows:
                throttle(fit_so_far)
    return fit_so_far()


def _bar_length(rows_left: int) -> int:
    """Return the progress bar's total. A stream of single rows should not get a bar for each."""
    return rows_left if rows_left > 1 else 0


def _history_dataset(history: forecasts.History) -> xr.Dataset:
    # There is one more step than there are rows, since the first is the prior.
    by_step = {"log_evidence": ("step", "variation"), "standard_error": ("step",)}
    variables = {name: (by_step.get(name, ("row",)), values) for name, values in history.items()}
    return xr.Dataset(variables)


def _equal_draws(job: Job, sizes: plan.OnlineChoices, intake: Intake, cloud: Cloud) -> xr.Dataset:
    """Return equally weighted draws from the cloud, as one chain."""
    settings = job.settings
    rng = stream(job.seed, _DRAWS_STREAM)
    drawn = rng.permutation(systematic_resample(cloud.shares, sizes.draws, rng.random()))

    # Enumeration lists the neurons of one sign in a single order, which stands for all their
    # orders. So each draw has them shuffled.
    n_signs = 1 if settings["activation"] == "tanh" else 2
    neurons = np.arange(sizes.n_neurons)
    neurons_by_sign = np.tile(neurons.reshape(n_signs, -1), (len(drawn), 1, 1))
    order = rng.permuted(neurons_by_sign, axis=2).reshape(len(drawn), -1)
    weights = np.take_along_axis(cloud.weights(drawn), order[..., None], axis=1)

    variables: dict[str, tuple[tuple[str, ...], np.ndarray]] = {
        "weights": (("neuron", "input"), weights[None])
    }
    for index, name in enumerate(SCALARS):
        # A scalar differs between draws if it is "learn", or a list of values.
        if isinstance(settings[name], str | list):
            variables[name] = ((), cloud.scalars[None, drawn, index])
    input_names = np.array(["intercept", *intake.window.input_names(intake.encoder)], dtype=object)
    return draws_dataset(variables).assign_coords(neuron=neurons, input=input_names)
