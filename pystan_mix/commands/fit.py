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
from pystan_mix.commands.request import CHECKPOINT, FitRequest
from pystan_mix.commands.results import MODEL, SUMMARY, claim_folder, write_results
from pystan_mix.commands.stream import Streamed
from pystan_mix.commands.terminal import print_summary
from pystan_mix.core.posterior import Posterior
from pystan_mix.core.rows import Rows
from pystan_mix.engine.journal import Journal, journal_beside
from pystan_mix.estimators import stack_members
from pystan_mix.estimators.base import Estimator
from pystan_mix.estimators.jobs import arguments, kind_of, new_job, task
from pystan_mix.estimators.registry import load
from pystan_mix.gp import fitting as gp
from pystan_mix.gp import streaming
from pystan_mix.network import fitting as network
from pystan_mix.network.limits import WHERE_PROVED
from pystan_mix.network.posterior import NetworkPosterior
from pystan_mix.online import fitting as online
from pystan_mix.stack import fitting as stack
from pystan_mix.stack.validation import remembering, validated
from pystan_mix.tables.roles import Roles, spelling_in
from pystan_mix.tables.target import LabelTarget
from pystan_mix.tables.target_scale import read_target
from pystan_mix.words import warn

# What --resume lets change: these set how long a run is, or how it looks, and not what it samples.
_LENGTHS = ("draws", "max_time", "effort")
_FREE_ON_RESUME = (*_LENGTHS, "n_jobs", "progress")


@dataclass(frozen=True)
class _Earlier:
    """The fit that `--resume` found. If it is `complete`, only its results remain to be written."""

    fit: Any
    complete: bool


def run_fit(asked: Estimator, request: FitRequest) -> None:
    began = time.perf_counter()
    with claim_folder(request.out):
        fit = _fit(asked, _saved_fit(request), request)
        summary = write_results(fit, request.out, began, audit=request.audit)
        Journal(request.checkpoint).clear()
        Path(request.checkpoint).unlink(missing_ok=True)  # last, for it marks an unfinished command
    print_summary(fit, summary, request.out)
    # Only the fit can tell, since the rows may choose its family.
    if request.audit and isinstance(fit, NetworkPosterior) and not fit.network.couples:
        warn(f"--audit has no effect: it needs the coupling, which is proved only {WHERE_PROVED}.")


def _fit(asked: Any, saved: Path | None, request: FitRequest) -> Posterior:
    if kind_of(asked) == "TruncatedGPRegressor" and not (request.roles or request.levels):
        gp.check_settings(settings := arguments(asked))  # before a pass that may be long
        if gp.sums_suffice(settings):
            with suppress(LabelTarget):
                return _fit_streamed(asked, saved, request)
    X, y, roles, extras = request.read(asked, labels=is_classifier(asked))
    if isinstance(y.dtype, pd.CategoricalDtype):
        asked = as_classifier(asked, str(y.name))
    kind, earlier = kind_of(asked), _earlier(saved, asked, request)
    if extras and not hasattr(asked, "family"):
        raise ValueError(
            "The online model takes plain rows in order. Choose another --model for these options."
        )
    if kind == "OnlineNetworkRegressor":
        return _fit_online(asked, earlier, request, X, y, roles)
    fingerprint = Fingerprint.of(X.assign(**{f"--{k}": v for k, v in extras.items()}), y)
    if earlier:
        _check_same_table(earlier.fit, fingerprint, request)
        asked.set_params(random_state=earlier.fit.job.seed)
    job, rows = task(asked, X, y, request.source(fingerprint, **roles.record()), **extras)
    model: Any = network if kind.startswith("Network") else gp
    if earlier and earlier.complete:
        fit = earlier.fit
    elif kind.startswith("Stacked"):
        members, before = (
            partial(stack_members.to_fit, asked, job),
            earlier.fit if earlier else None,
        )
        with journal_beside(request.checkpoint):
            fit = stack.fit(job, rows, request.checkpoint, members, asked.cv, before)
    elif earlier:
        fit = model.extend(earlier.fit, remembering(request.checkpoint, rows))
    else:
        fit = model.fit(job, rows, remembering(request.checkpoint, rows))
    return validated(fit, rows, partial(model.fit, job, checkpoint=None))


def _fit_streamed(asked: Estimator, saved: Path | None, request: FitRequest) -> Posterior:
    gauge = request.gauge(asked)
    read = Streamed.read(arguments(asked), request.table, request.options, request.split, gauge)
    if (earlier := _earlier(saved, asked, request)) is None:
        spellings = {read.target_name: spelling_in(read.survey.sample.inputs, read.target_name)}
        source = request.source(read.fingerprint, spellings=spellings)
        job = new_job(asked, read.survey.sample.inputs, read.target_name, source)
        return streaming.fit_surveyed(job, read.survey, read.partitions, request.checkpoint)
    _check_same_table(fit := earlier.fit, read.fingerprint, request)
    return fit if earlier.complete else streaming.resume(fit, read.partitions, request.checkpoint)


def _fit_online(
    asked: Estimator,
    earlier: _Earlier | None,
    request: FitRequest,
    X: pd.DataFrame,
    y: pd.Series,
    roles: Roles,
) -> Posterior:
    """Fit the table, or go on from an `earlier` fit to its first rows: a table may have grown."""
    source = request.source(Fingerprint.of(X, y), rows=len(y), **roles.record())
    if earlier is None:
        return online.fit(*task(asked, X, y, source), request.checkpoint)
    known = earlier.fit.job.source.get("rows", len(y))
    _check_same_table(earlier.fit, Fingerprint.of(X[:known], y[:known]), request)
    rows = Rows(X, read_target(y, len(X), missing_allowed=bool(asked.scale)))
    fit, later = earlier.fit.with_job(source=source), rows.take(slice(known, None))
    return online.add_table(fit, later, request.checkpoint)


def _saved_fit(request: FitRequest) -> Path | None:
    """Return the fit to resume from, if any, and refuse to replace one unasked."""
    found = [path for name in (CHECKPOINT, MODEL) if (path := request.out / name).exists()]
    if found and not (request.resume or request.overwrite):
        kind = "an interrupted" if found[0].name == CHECKPOINT else "a finished"
        raise ValueError(
            f"{request.out} already holds {kind} fit. Add --resume to go on with it, or "
            "--overwrite to replace it, or choose another --out."
        )
    if request.resume and not found and not Journal(request.checkpoint).folder.exists():
        warn(f"{request.out} holds nothing to resume, so the fit starts anew.", stacklevel=1)
    return found[0] if found and request.resume else None


def _earlier(saved: Path | None, asked: Estimator, request: FitRequest) -> _Earlier | None:
    if saved is None:
        return None
    before = load(saved).posterior_
    earlier = _resumable(before, asked, request)
    # A command that was stopped after its last draw is finished by --resume, and not extended.
    interrupted = saved.name == CHECKPOINT or not (request.out / SUMMARY).exists()
    unchanged = all(before.job.current.get(k) == earlier.job.current.get(k) for k in _LENGTHS)
    return _Earlier(earlier, interrupted and unchanged and earlier.finished)


def _resumable(earlier: Posterior, asked: Estimator, request: FitRequest) -> Posterior:
    if earlier.job.estimator != kind_of(asked):
        raise _refusal(request, f"is a {earlier.job.estimator}")
    before = dict(earlier.job.current)
    now = arguments(asked)
    free = {name: now.pop(name) for name in _FREE_ON_RESUME if name in now}
    if "particles" in now:  # its draws are the size of its reservoir
        now["draws"] = free.pop("draws")
    if now["random_state"] is None:
        del now["random_state"]
    for name, value in now.items():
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
