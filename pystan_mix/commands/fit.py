"""`pystan-mix fit`: from a file to a folder of results, without ever losing an earlier fit."""

import hashlib
import json
import time
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from pystan_mix.commands.options import split_names
from pystan_mix.commands.results import MODEL, claim_folder, print_summary, write_results
from pystan_mix.commands.stream import Streamed
from pystan_mix.estimators.base import Regressor
from pystan_mix.estimators.chained import ChainedRegressor
from pystan_mix.estimators.gp import TruncatedGPRegressor
from pystan_mix.estimators.online import OnlineNetworkRegressor
from pystan_mix.estimators.registry import load
from pystan_mix.estimators.storage import as_json
from pystan_mix.tables import TableOptions, read_table, split_target

_CHECKPOINT = "checkpoint.nc"
# What --resume lets change: these set how long a run is, or how it looks, and not what it samples.
_FREE_ON_RESUME = ("draws", "max_time", "n_jobs", "progress")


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
        columns = list(frame.columns)
        features, drop = split_names(self.features, columns), split_names(self.drop, columns)
        return split_target(frame, self.target, features, drop)


def run_fit(estimator: Regressor, request: FitRequest) -> None:
    began = time.perf_counter()
    out, checkpoint = request.out, request.out / _CHECKPOINT
    earlier = _earlier_fit(request)
    streamed = None
    if isinstance(estimator, TruncatedGPRegressor):
        streamed = Streamed.read(estimator, request.table, request.options, request.split)
    else:
        X, y = request.split(read_table(request.table, request.options))
    source = {
        "fingerprint": streamed.fingerprint if streamed else _fingerprint(X, y),
        # `predict` reads its table the same way unless told otherwise.
        "missing": list(request.options.missing),
        "date_format": request.options.date_format,
    }
    with claim_folder(out), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the summary says it
        if earlier and not isinstance(estimator, OnlineNetworkRegressor):
            estimator = _resumable(earlier, estimator, source)
        estimator._source = source
        if isinstance(estimator, OnlineNetworkRegressor):
            estimator = _fit_online(estimator, earlier, X, y, checkpoint)
        elif streamed and isinstance(estimator, TruncatedGPRegressor):
            streamed.fit(estimator, checkpoint)
        elif earlier and isinstance(estimator, ChainedRegressor):
            estimator.extend(checkpoint=checkpoint)
        else:
            saving = {"checkpoint": checkpoint} if isinstance(estimator, ChainedRegressor) else {}
            estimator.fit(X, y, **saving)
        summary = write_results(estimator, out, began, superseded=checkpoint)
    print_summary(estimator, summary, out)


def _fit_online(
    asked: OnlineNetworkRegressor,
    earlier: Path | None,
    X: pd.DataFrame,
    y: pd.Series,
    checkpoint: Path,
) -> Regressor:
    """Fit the table, or go on from an `earlier` fit to its first rows: a table may have grown."""
    source = asked._source = {**asked._source, "rows": len(y)}
    if earlier is None:
        return asked.fit(X, y, checkpoint=checkpoint)
    known = load(earlier)._source.get("rows", len(y))
    model = _resumable(earlier, asked, {"fingerprint": _fingerprint(X[:known], y[:known])})
    model._source = source
    if known < len(y):
        return model.partial_fit(X[known:], y[known:], checkpoint=checkpoint)
    return model.extend(checkpoint=checkpoint)


def _earlier_fit(request: FitRequest) -> Path | None:
    """Return the file to resume from, if any, and refuse to replace one unasked."""
    if request.resume and request.overwrite:
        raise ValueError("--resume keeps the earlier fit and --overwrite replaces it. Choose one.")
    found = [path for name in (_CHECKPOINT, MODEL) if (path := request.out / name).exists()]
    if found and not (request.resume or request.overwrite):
        kind = "an interrupted" if found[0].name == _CHECKPOINT else "a finished"
        raise ValueError(
            f"{request.out} already holds {kind} fit. Add --resume to go on with it, or "
            "--overwrite to replace it, or choose another --out."
        )
    if request.resume and not found:
        warnings.warn(
            f"{request.out} holds nothing to resume, so the fit starts anew.", stacklevel=1
        )
    return found[0] if found and request.resume else None


def _fingerprint(X: pd.DataFrame, y: pd.Series) -> str:
    digest = hashlib.sha256(json.dumps([*X.columns, y.name]).encode())
    digest.update(pd.util.hash_pandas_object(X.assign(**{str(y.name): y})).to_numpy().tobytes())
    return digest.hexdigest()


def _resumable(path: Path, asked: Regressor, source: dict[str, Any]) -> Any:
    earlier = load(path)
    cure = "Repeat the first command with --resume, or start anew with --overwrite."
    if type(earlier) is not type(asked):
        raise ValueError(f"Cannot resume: {path} holds a {type(earlier).__name__}. {cure}")
    if earlier._source.get("fingerprint") != source["fingerprint"]:
        raise ValueError(f"Cannot resume: {path} was fitted to other data or columns. {cure}")
    before, now = earlier.get_params(), asked.get_params()
    free = {name: now.pop(name) for name in _FREE_ON_RESUME if name in now}
    if isinstance(earlier, OnlineNetworkRegressor):  # its draws are the size of its reservoir
        now["draws"] = free.pop("draws")
    if now["random_state"] is None:
        del now["random_state"]
    for name, value in now.items():
        if as_json(value) != before[name]:
            raise ValueError(
                f"Cannot resume: {path} has {name}={before[name]!r}, not {value!r}. {cure}"
            )
    if not isinstance(earlier, ChainedRegressor | OnlineNetworkRegressor):
        raise ValueError(
            f"{path} is complete, and has no chains to extend. There is nothing to do."
        )
    return earlier.set_params(**free)
