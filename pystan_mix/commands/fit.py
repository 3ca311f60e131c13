"""`pystan-mix fit`: from a file to a folder of results, without ever losing an earlier fit."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from pystan_mix.chains import run
from pystan_mix.commands.fingerprint import Fingerprint
from pystan_mix.commands.results import MODEL, SUMMARY, claim_folder, print_summary, write_results
from pystan_mix.commands.stream import Streamed
from pystan_mix.core.job import Checkpoint, Job
from pystan_mix.core.observations import Observations
from pystan_mix.core.posterior import Posterior
from pystan_mix.engine.journal import Journal, journal_beside
from pystan_mix.estimators import stack_members
from pystan_mix.estimators.base import Estimator
from pystan_mix.estimators.jobs import arguments, kind_of, new_job
from pystan_mix.estimators.registry import load
from pystan_mix.gp import fitting as gp
from pystan_mix.network import fitting as network
from pystan_mix.online import fitting as online
from pystan_mix.stack import fitting as stack
from pystan_mix.storage.saved import save
from pystan_mix.tables import (
    Gauge,
    TableOptions,
    choose_columns,
    read_table,
    split_names,
    split_target,
)
from pystan_mix.tables.target_scale import read_target

_CHECKPOINT = "checkpoint.nc"
# What --resume lets change: these set how long a run is, or how it looks, and not what it samples.
_LENGTHS = ("draws", "max_time", "effort")
_FREE_ON_RESUME = (*_LENGTHS, "n_jobs", "progress")


@dataclass(frozen=True)
class FitRequest:
    table: Path
    options: TableOptions
    target: str
    features: list[str]
    drop: list[str]
    out: Path
    resume: bool
    overwrite: bool

    def split(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
        """Return the inputs and the target of the table, or of a block of it."""
        inputs, target = self._choose(list(frame.columns))
        return split_target(frame[[*inputs, target]], target)

    def read(self, estimator: Estimator) -> tuple[pd.DataFrame, pd.Series]:
        """Return the inputs and the target of the whole table."""
        return self.split(read_table(self.table, self.options, watch=self.gauge(estimator)))

    def gauge(self, estimator: Estimator) -> Gauge:
        """Return what stops the reading as soon as the table is too large for `estimator`."""
        return Gauge(self._choose, partial(stack_members.check_size, estimator))

    def _choose(self, names: list[str]) -> tuple[list[str], str]:
        features, drop = split_names(self.features, names), split_names(self.drop, names)
        return choose_columns(names, self.target, features, drop)

    @property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.out / _CHECKPOINT, save)

    def source(self, fingerprint: str, **more: Any) -> dict[str, Any]:
        """Return what a fit remembers of its table, for `--resume` and for `predict`."""
        reading = {"missing": list(self.options.missing), "date_format": self.options.date_format}
        return {"fingerprint": fingerprint, **reading, **more}


@dataclass(frozen=True)
class _Earlier:
    """The fit that `--resume` found. If it is `complete`, only its results remain to be written."""

    fit: Any
    complete: bool


def run_fit(asked: Estimator, request: FitRequest) -> None:
    began = time.perf_counter()
    with claim_folder(request.out):
        fit = _FITTERS[kind_of(asked)](asked, _earlier_fit(request, asked), request)
        summary = write_results(fit, request.out, began)
        Journal(request.checkpoint).clear()
        Path(request.checkpoint).unlink(missing_ok=True)  # last, for it marks an unfinished command
    print_summary(fit, summary, request.out)


def _task(asked: Any, X: pd.DataFrame, y: pd.Series, source: Any) -> tuple[Job, Observations]:
    return new_job(asked, X, str(y.name), source), Observations.read(X, y, scale=asked.scale)


def _fit_network(asked: Estimator, earlier: _Earlier | None, request: FitRequest) -> Posterior:
    X, y = request.read(asked)
    fingerprint = Fingerprint.of(X, y)
    if earlier is None:
        return network.fit(*_task(asked, X, y, request.source(fingerprint)), request.checkpoint)
    _check_same_table(earlier.fit, fingerprint, request)
    return earlier.fit if earlier.complete else run.extend(earlier.fit, request.checkpoint)


def _fit_gp(asked: Estimator, earlier: _Earlier | None, request: FitRequest) -> Posterior:
    gp.check_settings(settings := arguments(asked))  # before a pass that may be long
    gauge = request.gauge(asked)
    read = Streamed.read(settings, request.table, request.options, request.split, gauge)
    if earlier is None:
        source = request.source(read.fingerprint)
        job = new_job(asked, read.survey.sample.inputs, read.target_name, source)
        return gp.fit_surveyed(job, read.survey, read.partitions, request.checkpoint)
    _check_same_table(fit := earlier.fit, read.fingerprint, request)
    return fit if earlier.complete else gp.resume(fit, read.partitions, request.checkpoint)


def _fit_online(asked: Estimator, earlier: _Earlier | None, request: FitRequest) -> Posterior:
    """Fit the table, or go on from an `earlier` fit to its first rows: a table may have grown."""
    X, y = request.read(asked)
    source = request.source(Fingerprint.of(X, y), rows=len(y))
    if earlier is None:
        return online.fit(*_task(asked, X, y, source), request.checkpoint)
    known = earlier.fit.job.source.get("rows", len(y))
    _check_same_table(earlier.fit, Fingerprint.of(X[:known], y[:known]), request)
    later = Observations(X, read_target(y, len(X), missing_allowed=asked.scale)).take(
        slice(known, None)
    )
    return online.add_table(earlier.fit.with_job(source=source), later, request.checkpoint)


def _fit_stack(asked: Estimator, earlier: _Earlier | None, request: FitRequest) -> Posterior:
    X, y = request.read(asked)
    fingerprint = Fingerprint.of(X, y)
    if earlier is not None:
        _check_same_table(earlier.fit, fingerprint, request)
        if earlier.complete:
            return earlier.fit
        asked.set_params(random_state=earlier.fit.job.seed)
    job, rows = _task(asked, X, y, request.source(fingerprint))
    members = partial(stack_members.to_fit, asked, job)
    with journal_beside(request.checkpoint):
        return stack.fit(job, rows, request.checkpoint, members, earlier.fit if earlier else None)


_FITTERS: dict[str, Callable[[Estimator, _Earlier | None, FitRequest], Posterior]] = {
    "NetworkRegressor": _fit_network,
    "TruncatedGPRegressor": _fit_gp,
    "OnlineNetworkRegressor": _fit_online,
    "StackedRegressor": _fit_stack,
}


def _earlier_fit(request: FitRequest, asked: Estimator) -> _Earlier | None:
    """Return the fit to resume from, if any, and refuse to replace one unasked."""
    if request.resume and request.overwrite:
        raise ValueError("--resume keeps the earlier fit and --overwrite replaces it. Choose one.")
    found = [path for name in (_CHECKPOINT, MODEL) if (path := request.out / name).exists()]
    if found and not (request.resume or request.overwrite):
        kind = "an interrupted" if found[0].name == _CHECKPOINT else "a finished"
        raise ValueError(
            f"{request.out} already holds {kind} fit. Add --resume to go on with it, or "
            "--overwrite to replace it, or choose another --out."
        )
    if request.resume and not found and not Journal(request.checkpoint).folder.exists():
        warnings.warn(
            f"{request.out} holds nothing to resume, so the fit starts anew.", stacklevel=1
        )
    if not (found and request.resume):
        return None
    before = load(found[0]).posterior_
    earlier = _resumable(before, asked, request)
    # A command that was stopped after its last draw is finished by --resume, and not extended.
    interrupted = found[0].name == _CHECKPOINT or not (request.out / SUMMARY).exists()
    unchanged = all(before.job.current.get(k) == earlier.job.current.get(k) for k in _LENGTHS)
    return _Earlier(earlier, interrupted and unchanged and earlier.finished)


def _resumable(earlier: Posterior, asked: Estimator, request: FitRequest) -> Posterior:
    if earlier.job.estimator != kind_of(asked):
        raise _refusal(request, f"is a {earlier.job.estimator}")
    # An argument that the earlier release lacked had its default.
    before, now = {**arguments(type(asked)()), **earlier.job.current}, arguments(asked)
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
