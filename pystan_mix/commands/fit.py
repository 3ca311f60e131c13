"""`pystan-mix fit`: from a file to a folder of results, without ever losing an earlier fit."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from pystan_mix.commands.fingerprint import Fingerprint
from pystan_mix.commands.results import MODEL, SUMMARY, claim_folder, print_summary, write_results
from pystan_mix.commands.stream import Streamed
from pystan_mix.engine.journal import Journal, journal_beside
from pystan_mix.estimators.base import Regressor
from pystan_mix.estimators.gp import TruncatedGPRegressor
from pystan_mix.estimators.network import NetworkRegressor
from pystan_mix.estimators.online import OnlineNetworkRegressor
from pystan_mix.estimators.registry import load
from pystan_mix.estimators.stack import StackedRegressor
from pystan_mix.storage.files import as_json
from pystan_mix.tables import (
    Gauge,
    TableOptions,
    choose_columns,
    read_table,
    split_names,
    split_target,
)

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

    def read(self, estimator: Regressor) -> tuple[pd.DataFrame, pd.Series]:
        """Return the inputs and the target of the whole table."""
        return self.split(read_table(self.table, self.options, watch=self.gauge(estimator)))

    def gauge(self, estimator: Regressor) -> Gauge:
        """Return what stops the reading as soon as the table is too large for `estimator`."""
        return Gauge(self._choose, estimator._check_size)

    def _choose(self, names: list[str]) -> tuple[list[str], str]:
        features, drop = split_names(self.features, names), split_names(self.drop, names)
        return choose_columns(names, self.target, features, drop)

    @property
    def checkpoint(self) -> Path:
        return self.out / _CHECKPOINT

    def source(self, fingerprint: str, **more: Any) -> dict[str, Any]:
        """Return what a fit remembers of its table, for `--resume` and for `predict`."""
        reading = {"missing": list(self.options.missing), "date_format": self.options.date_format}
        return {"fingerprint": fingerprint, **reading, **more}


@dataclass(frozen=True)
class _Earlier:
    """The fit that `--resume` found. If it is `complete`, only its results remain to be written."""

    fit: Any
    complete: bool


def run_fit(asked: Regressor, request: FitRequest) -> None:
    began = time.perf_counter()
    with claim_folder(request.out), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the summary says it
        estimator = _FITTERS[type(asked)](asked, _earlier_fit(request, asked), request)
        summary = write_results(estimator, request.out, began)
        Journal(request.checkpoint).clear()
        request.checkpoint.unlink(missing_ok=True)  # last, for it marks the command as unfinished
    print_summary(estimator, summary, request.out)


def _fit_network(
    asked: NetworkRegressor, earlier: _Earlier | None, request: FitRequest
) -> Regressor:
    X, y = request.read(asked)
    asked._source = request.source(Fingerprint.of(X, y))
    if earlier is None:
        return asked.fit(X, y, checkpoint=request.checkpoint)
    _check_same_table(earlier.fit, asked._source["fingerprint"], request)
    return earlier.fit if earlier.complete else earlier.fit.extend(checkpoint=request.checkpoint)


def _fit_gp(
    asked: TruncatedGPRegressor, earlier: _Earlier | None, request: FitRequest
) -> Regressor:
    gauge = request.gauge(asked)
    streamed = Streamed.read(asked, request.table, request.options, request.split, gauge)
    if earlier is None:
        asked._source = request.source(streamed.fingerprint)
        asked._fit_surveyed(streamed.survey, streamed.partitions, request.checkpoint)
        return asked
    _check_same_table(earlier.fit, streamed.fingerprint, request)
    if not earlier.complete:
        earlier.fit._resume(streamed.partitions, request.checkpoint)
    return earlier.fit


def _fit_online(
    asked: OnlineNetworkRegressor, earlier: _Earlier | None, request: FitRequest
) -> Regressor:
    """Fit the table, or go on from an `earlier` fit to its first rows: a table may have grown."""
    X, y = request.read(asked)
    asked._source = request.source(Fingerprint.of(X, y), rows=len(y))
    if earlier is None:
        return asked.fit(X, y, checkpoint=request.checkpoint)
    fit, known = earlier.fit, earlier.fit._source.get("rows", len(y))
    _check_same_table(fit, Fingerprint.of(X[:known], y[:known]), request)
    fit._source = asked._source
    if known < len(y):
        return fit.partial_fit(X[known:], y[known:], checkpoint=request.checkpoint)
    return fit.extend(checkpoint=request.checkpoint)


def _fit_stack(asked: StackedRegressor, earlier: _Earlier | None, request: FitRequest) -> Regressor:
    X, y = request.read(asked)
    asked._source = request.source(Fingerprint.of(X, y))
    if earlier is not None:
        _check_same_table(earlier.fit, asked._source["fingerprint"], request)
        if earlier.complete:
            return earlier.fit
        asked.set_params(random_state=earlier.fit.seed_)
    with journal_beside(request.checkpoint):
        asked._fit(X, y, request.checkpoint, earlier.fit if earlier else None)
    return asked


_FITTERS: dict[type, Callable[[Any, Any, FitRequest], Regressor]] = {
    NetworkRegressor: _fit_network,
    TruncatedGPRegressor: _fit_gp,
    OnlineNetworkRegressor: _fit_online,
    StackedRegressor: _fit_stack,
}


def _earlier_fit(request: FitRequest, asked: Regressor) -> _Earlier | None:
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
    earlier = load(found[0])
    lengths = [getattr(earlier, name, None) for name in _LENGTHS]
    earlier = _resumable(earlier, asked, request)
    # A command that was stopped after its last draw is finished by --resume, and not extended.
    interrupted = found[0].name == _CHECKPOINT or not (request.out / SUMMARY).exists()
    unchanged = lengths == [getattr(earlier, name, None) for name in _LENGTHS]
    return _Earlier(earlier, interrupted and unchanged and earlier._finished)


def _resumable(earlier: Regressor, asked: Regressor, request: FitRequest) -> Regressor:
    if type(earlier) is not type(asked):
        raise _refusal(request, f"is a {type(earlier).__name__}")
    before, now = earlier._settings(), asked.get_params(deep=False)
    free = {name: now.pop(name) for name in _FREE_ON_RESUME if name in now}
    if isinstance(earlier, OnlineNetworkRegressor):  # its draws are the size of its reservoir
        now["draws"] = free.pop("draws")
    if now["random_state"] is None:
        del now["random_state"]
    for name, value in now.items():
        if as_json(value) != before[name]:
            raise _refusal(request, f"has {name}={before[name]!r}, not {value!r}")
    return earlier.set_params(**free)


def _check_same_table(earlier: Regressor, fingerprint: str, request: FitRequest) -> None:
    if earlier._source.get("fingerprint") != fingerprint:
        raise _refusal(request, "was made from other data or columns")


def _refusal(request: FitRequest, reason: str) -> ValueError:
    return ValueError(
        f"Cannot resume: the fit in {request.out} {reason}. Repeat the first command with "
        "--resume, or start anew with --overwrite."
    )
