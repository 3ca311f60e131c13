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
    ExtrapolationWarning,
    TableOptions,
    find_column,
    read_table,
    read_text_columns,
    spreadsheet_safe,
)
from pystan_mix.tables.target import to_row_values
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


def run_predict(model: Path, table: Path, options: TableOptions, wanted: Wanted) -> None:
    if wanted.level is not None:
        check_fraction("--level", wanted.level)
    estimator = open_model(model)
    options, trained = as_trained(options, estimator.posterior_), estimator.posterior_.encoder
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
    found.insert(0, "prediction", classes[each.argmax(axis=1)])
    return spreadsheet_safe(found)


def _numbers(estimator: Any, rows: pd.DataFrame, wanted: Wanted) -> pd.DataFrame:
    texts = [text.strip() for given in wanted.quantiles for text in given.split(",")]
    try:
        quantiles = [float(text) for text in texts]
    except ValueError as error:
        raise ValueError(f"--quantiles: {error}. Write them as 0.1,0.9.") from None
    exposure = exposure_in(rows, estimator.posterior_)
    found = estimator.predict_frame(rows, wanted.level or LEVEL, exposure=exposure)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ExtrapolationWarning)  # it has been given
        if quantiles:
            found[[f"q_{text}" for text in texts]] = estimator.predict_quantiles(
                rows, quantiles, exposure=exposure
            )
        for threshold in wanted.above:
            at_most = estimator.predict_cdf(rows, threshold, exposure=exposure)
            found[f"p_above_{threshold:.15g}"] = 1 - at_most
    return found


def exposure_in(rows: pd.DataFrame, fit: Posterior) -> Any:
    """Return the rows' exposure, from the column that the fit took it from."""
    if (name := fit.job.source.get("exposure")) is None:
        return None
    try:
        column = find_column(rows.columns, name)
    except ValueError:
        warn(
            f"The table has no column {name!r}, so the predictions are for an exposure of 1.",
            stacklevel=1,
        )
        return None
    return to_row_values(rows[column])
