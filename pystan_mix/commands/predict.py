"""`pystan-mix predict`: a CSV row of predictions for every row of a table."""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.base import is_classifier

from pystan_mix.commands.terminal import print_table
from pystan_mix.core.held_out import LEVEL
from pystan_mix.core.posterior import Posterior
from pystan_mix.estimators.registry import load
from pystan_mix.settings import check_fraction
from pystan_mix.tables import (
    Encoder,
    TableOptions,
    read_table,
    read_text_columns,
    spreadsheet_safe,
)
from pystan_mix.tables.roles import Roles
from pystan_mix.words import warn


@dataclass(frozen=True)
class Wanted:
    """What to print beside each prediction."""

    level: float | None  # None if it was not given
    keep: list[str] | None  # None keeps every column
    quantiles: list[str]
    above: list[float]


def open_model(path: Path) -> Any:
    """Load a fit, and warn if its verdict is bad."""
    estimator = load(path / "model.nc" if path.is_dir() else path)
    if (found := estimator.diagnose()).verdict == "bad":
        warn(f"This model's verdict is bad. {found.findings[0]}", stacklevel=1)
    return estimator


def as_trained(options: TableOptions, fit: Posterior) -> TableOptions:
    """Add what the fit remembers of how its table was read."""
    missing = (*options.missing, *fit.job.source.get("missing", ()))
    date_format = options.date_format or fit.job.source.get("date_format")
    return replace(options, missing=missing, date_format=date_format, keep_empty_rows=True)


def reader_of(fit: Posterior, *, with_target: bool = False) -> Encoder:
    """Return what reads a file's inputs, weights and exposure, and its target, as the fit did."""
    target = fit.target.name if with_target and not fit.job.labels else None
    return fit.encoder.reading(Roles.from_source(fit.job.source).codings(target))


def run_predict(model: Path, table: Path, options: TableOptions, wanted: Wanted) -> None:
    if wanted.level is not None:
        check_fraction("--level", wanted.level)
    estimator = open_model(model)
    options, trained = as_trained(options, estimator.posterior_), reader_of(estimator.posterior_)
    kept = pd.DataFrame()
    if wanted.keep != []:
        kept = spreadsheet_safe(read_text_columns(table, wanted.keep, options, trained=trained))
    rows = read_table(table, options, trained=trained)
    found = (_classes if is_classifier(estimator) else _numbers)(estimator, rows, wanted)
    kept = kept.rename(columns={name: f"{name} (input)" for name in found.columns})
    print_table(pd.concat([kept, found], axis=1))


def _classes(estimator: Any, rows: pd.DataFrame, wanted: Wanted) -> pd.DataFrame:
    for_numbers = {
        "--level": wanted.level,
        "--quantiles": wanted.quantiles,
        "--above": wanted.above,
    }
    for option, value in for_numbers.items():
        if value:
            raise ValueError(
                f"{option} is for numbers, and this model predicts labels. Leave it out."
            )
    each, classes = estimator.predict_proba(rows), estimator.classes_
    found = pd.DataFrame(each, rows.index, [f"p_{name}" for name in classes])
    found = found[[f"p_{name}" for name in estimator.levels_]]
    found.insert(0, "prediction", classes[each.argmax(axis=1)])
    return spreadsheet_safe(found)


def _numbers(estimator: Any, rows: pd.DataFrame, wanted: Wanted) -> pd.DataFrame:
    texts = [text.strip() for given in wanted.quantiles for text in given.split(",")]
    try:
        quantiles = [float(text) for text in texts]
    except ValueError as error:
        raise ValueError(f"--quantiles: {error}. Write them as 0.1,0.9.") from None
    found = estimator.predict_frame(rows, wanted.level or LEVEL)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # what these rows deserve has been said
        if quantiles:
            found[[f"q_{text}" for text in texts]] = estimator.predict_quantiles(rows, quantiles)
        for threshold in wanted.above:
            found[f"p_above_{threshold:.15g}"] = 1 - estimator.predict_cdf(rows, threshold)
    return found
