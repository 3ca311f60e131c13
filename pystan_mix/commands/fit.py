"""`pystan-mix fit`: from a file to a folder of results, without ever losing an earlier fit."""

import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.base import is_classifier

from pystan_mix.commands.fingerprint import Fingerprint
from pystan_mix.commands.options import as_classifier
from pystan_mix.commands.request import CHECKPOINT, FitRequest, FitTable
from pystan_mix.commands.results import MODEL, SUMMARY, claim_folder, write_results
from pystan_mix.commands.stream import Streamed
from pystan_mix.commands.terminal import print_summary
from pystan_mix.core.posterior import Posterior
from pystan_mix.core.rows import Rows
from pystan_mix.engine.journal import Journal, journal_beside
from pystan_mix.estimators import stack_members
from pystan_mix.estimators.base import Estimator
from pystan_mix.estimators.gp import TruncatedGPRegressor
from pystan_mix.estimators.jobs import arguments, class_name, new_job, task
from pystan_mix.estimators.online import OnlineNetworkRegressor
from pystan_mix.estimators.registry import load
from pystan_mix.estimators.stack import StackedClassifier, StackedRegressor
from pystan_mix.gp import fitting as gp
from pystan_mix.gp import streaming
from pystan_mix.network.limits import WHERE_PROVED
from pystan_mix.network.posterior import NetworkPosterior
from pystan_mix.online import fitting as online
from pystan_mix.stack import fitting as stack
from pystan_mix.stack.validation import remembering, validated
from pystan_mix.tables.roles import spelling_in
from pystan_mix.tables.target import LabelTarget
from pystan_mix.tables.target_scale import read_target
from pystan_mix.words import warn

# These set how long a run is, and not what it samples.
_LENGTHS = ("draws", "max_time", "effort")
# So --resume lets them change, along with the cores and the progress bars.
_FREE_ON_RESUME = (*_LENGTHS, "n_jobs", "progress")


@dataclass(frozen=True)
class _Earlier:
    """The fit that `--resume` found. If it is `complete`, only its results remain to be written."""

    fit: Any
    complete: bool


def run_fit(asked: Estimator, request: FitRequest) -> None:
    """Fit the estimator that was asked for, write its folder, and print its summary."""
    began = time.perf_counter()
    with claim_folder(request.out):
        fit = _fit(asked, _saved_fit(request), request)
        summary = write_results(fit, request.out, began, audit=request.audit)
        Journal(request.checkpoint).clear()
        # The checkpoint goes last, since it is what marks a command as unfinished.
        Path(request.checkpoint).unlink(missing_ok=True)
    print_summary(fit, summary, request.out)
    # Only the fit can tell, since the rows may choose its family.
    if request.audit and isinstance(fit, NetworkPosterior) and not fit.network.couples:
        warn(f"--audit has no effect: it needs the coupling, which is proved only {WHERE_PROVED}.")


def _fit(asked: Any, saved: Path | None, request: FitRequest) -> Posterior:
    """Fit the table, or go on with the fit that is `saved`."""
    if _can_stream(asked, request):
        # Only reading the target shows whether it holds labels, which need the whole table.
        with suppress(LabelTarget):
            streamed = _first_pass(asked, request)
            if not streaming.needs_group_effects(arguments(asked), streamed.survey):
                return _fit_streamed(asked, saved, request, streamed)
    table = request.read(asked, labels=is_classifier(asked))
    if isinstance(table.y.dtype, pd.CategoricalDtype):
        asked = as_classifier(asked, str(table.y.name))
    earlier = _earlier(saved, asked, request)
    if isinstance(asked, OnlineNetworkRegressor):
        return _fit_online(asked, earlier, request, table)

    fingerprint = _fingerprint(table)
    if earlier:
        _check_same_table(earlier.fit, fingerprint, request)
        asked.set_params(random_state=earlier.fit.job.seed)
    source = request.source(fingerprint, **table.roles.record())
    job, rows = task(asked, table.X, table.y, source, **table.row_values)

    if isinstance(asked, StackedRegressor | StackedClassifier):
        if earlier and earlier.complete:
            return earlier.fit
        members_for = partial(stack_members.to_fit, asked, job)
        earlier_fit = earlier.fit if earlier else None
        with journal_beside(request.checkpoint):
            return stack.fit(job, rows, request.checkpoint, members_for, asked.cv, earlier_fit)

    fitting = stack_members.fitting_module(asked)
    if earlier is None:
        fit = fitting.fit(job, rows, remembering(request.checkpoint, rows))
    elif earlier.complete:
        fit = earlier.fit
    else:
        fit = fitting.extend(earlier.fit, remembering(request.checkpoint, rows))
    return validated(fit, rows, partial(fitting.fit, job, checkpoint=None))


def _fingerprint(table: FitTable) -> str:
    """Return that of all that was read. The rows' other values go in as further columns."""
    other_columns: dict[str, Any] = {}
    for role, values in table.row_values.items():
        if isinstance(values, pd.DataFrame):
            # Their index is not the table's, so only their values may go in.
            other_columns |= {f"--{role} {name}": values[name].array for name in values}
        else:
            other_columns[f"--{role}"] = values
    return Fingerprint.of(table.X.assign(**other_columns), table.y)


def _can_stream(asked: Estimator, request: FitRequest) -> bool:
    """Tell whether the model needs only sums over the rows, and so never the whole table."""
    if not isinstance(asked, TruncatedGPRegressor) or request.roles or request.levels:
        return False
    settings = arguments(asked)
    gp.check_settings(settings)  # A mistake should not wait for a pass that may be long.
    return gp.sums_suffice(settings)


def _first_pass(asked: Estimator, request: FitRequest) -> Streamed:
    gauge = request.gauge(asked)
    return Streamed.read(arguments(asked), request.table, request.options, request.split, gauge)


def _fit_streamed(
    asked: Estimator, saved: Path | None, request: FitRequest, streamed: Streamed
) -> Posterior:
    earlier = _earlier(saved, asked, request)
    if earlier is None:
        sample = streamed.survey.sample.inputs
        target = streamed.target_name
        spellings = {target: spelling_in(sample, target)}
        source = request.source(streamed.fingerprint, spellings=spellings)
        job = new_job(asked, sample, target, source)
        return streaming.fit_surveyed(job, streamed.survey, streamed.partitions, request.checkpoint)
    _check_same_table(earlier.fit, streamed.fingerprint, request)
    if earlier.complete:
        return earlier.fit
    return streaming.resume(earlier.fit, streamed.partitions, request.checkpoint)


def _fit_online(
    asked: Estimator, earlier: _Earlier | None, request: FitRequest, table: FitTable
) -> Posterior:
    """Fit the table, or go on from an `earlier` fit to its first rows: a table may have grown."""
    X = table.X
    y = table.y
    source = request.source(Fingerprint.of(X, y), rows=len(y), **table.roles.record())
    if earlier is None:
        job, rows = task(asked, X, y, source)
        return online.fit(job, rows, request.checkpoint)
    n_known = earlier.fit.job.source.get("rows", len(y))
    _check_same_table(earlier.fit, Fingerprint.of(X[:n_known], y[:n_known]), request)
    rows = Rows(X, read_target(y, len(X), missing_allowed=bool(asked.scale)))
    new_rows = rows.take(slice(n_known, None))
    return online.add_table(earlier.fit.with_job(source=source), new_rows, request.checkpoint)


def _saved_fit(request: FitRequest) -> Path | None:
    """Return the fit to resume from, if any, and refuse to replace one unasked."""
    # If there are both, the checkpoint is the later.
    if (request.out / CHECKPOINT).exists():
        saved = request.out / CHECKPOINT
        description = "an interrupted"
    elif (request.out / MODEL).exists():
        saved = request.out / MODEL
        description = "a finished"
    else:
        if request.resume and not Journal(request.checkpoint).folder.exists():
            warn(f"{request.out} holds nothing to resume, so the fit starts anew.", stacklevel=1)
        return None
    if request.resume:
        return saved
    if request.overwrite:
        return None
    raise ValueError(
        f"{request.out} already holds {description} fit. Add --resume to go on with it, or "
        "--overwrite to replace it, or choose another --out."
    )


def _earlier(saved: Path | None, asked: Estimator, request: FitRequest) -> _Earlier | None:
    """Load the fit to resume, if there is one, and tell whether it has anything left to sample."""
    if saved is None:
        return None
    as_saved = load(saved).posterior_
    fit = _resumable(as_saved, asked, request)
    # A command that was stopped after its last draw is finished by --resume, and not extended.
    interrupted = saved.name == CHECKPOINT or not (request.out / SUMMARY).exists()
    same_length = all(
        as_saved.job.current.get(name) == fit.job.current.get(name) for name in _LENGTHS
    )
    return _Earlier(fit, complete=interrupted and same_length and fit.finished)


def _resumable(earlier: Posterior, asked: Estimator, request: FitRequest) -> Posterior:
    """Return the fit with the settings that may change, and refuse a change in any other."""
    if earlier.job.estimator != class_name(asked):
        raise _refusal(request, f"is a {earlier.job.estimator}, of --model {earlier.model_name}")
    before = dict(earlier.job.current)
    fixed = arguments(asked)
    free = {}
    for name in _FREE_ON_RESUME:
        if name in fixed:
            free[name] = fixed.pop(name)
    if isinstance(asked, OnlineNetworkRegressor):
        # Its draws are the size of its reservoir, and no length.
        fixed["draws"] = free.pop("draws")
    if fixed["random_state"] is None:
        del fixed["random_state"]  # With no seed asked for, the earlier one will do.
    for name, value in fixed.items():
        if value != before[name]:
            raise _refusal(request, f"has {name}={before[name]!r}, not {value!r}")
    return earlier.with_job(current=before | free)


def _check_same_table(earlier: Posterior, fingerprint: str, request: FitRequest) -> None:
    if earlier.job.source.get("fingerprint") != fingerprint:
        raise _refusal(request, "was made from other data or columns")


def _refusal(request: FitRequest, reason: str) -> ValueError:
    return ValueError(
        f"Cannot resume: the fit in {request.out} {reason}. Repeat the first command with "
        "--resume, or start anew with --overwrite."
    )
