"""`pystan-mix predict`: a CSV row of predictions for every row of a table."""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.base import is_classifier

from pystan_mix.commands.printing import print_table
from pystan_mix.core.held_out import LEVEL
from pystan_mix.core.posterior import Posterior
from pystan_mix.estimators.registry import load_with_verdict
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
class OutputColumns:
    """What to print beside each prediction.

    Attributes:
        level: The share that the intervals cover, or None if it was not given.
        keep: The columns of the table to copy, as they were typed.
        keep_all: Whether to copy every column instead.
        quantiles: The quantiles to add, as they were typed, since that text names their columns.
        above: The values for which to add the probability of exceeding them.
    """

    level: float | None
    keep: list[str]
    keep_all: bool
    quantiles: list[str]
    above: list[float]


def open_model(path: Path, *, warns: bool = True) -> Any:
    """Load a fit and, if it `warns`, say so where its verdict is bad."""
    estimator, verdict = load_with_verdict(path / "model.nc" if path.is_dir() else path)
    if not warns:
        return estimator
    if verdict is None:  # as in a checkpoint
        diagnosis = estimator.diagnose()
        verdict = {"level": diagnosis.verdict, "findings": diagnosis.findings}
    if verdict["level"] == "bad":
        warn(f"This model's verdict is bad. {verdict['findings'][0]}", stacklevel=1)
    return estimator


def as_trained(options: TableOptions, fit: Posterior) -> TableOptions:
    """Add what the fit remembers of how its table was read."""
    missing = (*options.missing, *fit.job.source.get("missing", ()))
    date_format = options.date_format or fit.job.source.get("date_format")
    return replace(options, missing=missing, date_format=date_format, keep_empty_rows=True)


def reader_of(fit: Posterior, *, with_target: bool = False) -> Encoder:
    """Return what reads a file's inputs, its values for each row and its target, as the fit did."""
    reads_numeric_target = with_target and not fit.job.labels
    target = fit.target.name if reads_numeric_target else None
    roles = Roles.from_source(fit.job.source)
    return fit.encoder.reading(roles.codings(target))


def run_predict(model: Path, table: Path, options: TableOptions, columns: OutputColumns) -> None:
    """Print the columns that are kept from the table, and then the predictions."""
    if columns.level is not None:
        check_fraction("--level", columns.level)
    estimator = open_model(model)
    options = as_trained(options, estimator.posterior_)
    reader = reader_of(estimator.posterior_)

    kept = pd.DataFrame()
    if columns.keep_all or columns.keep:
        names = None if columns.keep_all else columns.keep
        kept = spreadsheet_safe(read_text_columns(table, names, options, trained=reader))

    rows = read_table(table, options, trained=reader)
    if is_classifier(estimator):
        predictions = _predict_classes(estimator, rows, columns)
    else:
        predictions = _predict_numbers(estimator, rows, columns)
    # A kept column gives way if it has the name of one of the predictions' columns.
    kept = kept.rename(columns={name: f"{name} (input)" for name in predictions.columns})
    print_table(pd.concat([kept, predictions], axis=1))


def _predict_classes(estimator: Any, rows: pd.DataFrame, columns: OutputColumns) -> pd.DataFrame:
    """Return each row's likeliest class, and the probability of every class."""
    options_for_numbers = {
        "--level": columns.level,
        "--quantiles": columns.quantiles,
        "--above": columns.above,
    }
    for option, value in options_for_numbers.items():
        if value:
            raise ValueError(
                f"{option} is for numbers, and this model predicts labels. Leave it out."
            )
    probabilities = estimator.predict_proba(rows)
    classes = estimator.classes_
    predictions = pd.DataFrame(
        probabilities, index=rows.index, columns=[f"p_{name}" for name in classes]
    )
    # `classes_` is sorted, as scikit-learn requires, but a reader expects the levels' own order.
    predictions = predictions[[f"p_{name}" for name in estimator.levels_]]
    predictions.insert(0, "prediction", classes[probabilities.argmax(axis=1)])
    return spreadsheet_safe(predictions)


def _predict_numbers(estimator: Any, rows: pd.DataFrame, columns: OutputColumns) -> pd.DataFrame:
    """Return each row's mean, sd and interval, with any quantiles and chances of exceeding."""
    quantile_texts: list[str] = []
    for typed in columns.quantiles:
        quantile_texts.extend(text.strip() for text in typed.split(","))
    try:
        quantiles = [float(text) for text in quantile_texts]
    except ValueError as error:
        raise ValueError(f"--quantiles: {error}. Write them as 0.1,0.9.") from None

    predictions = estimator.predict_frame(rows, columns.level or LEVEL)
    with warnings.catch_warnings():
        # The call above has already given every warning that these rows deserve.
        warnings.simplefilter("ignore", UserWarning)
        if quantiles:
            names = [f"q_{text}" for text in quantile_texts]
            predictions[names] = estimator.predict_quantiles(rows, quantiles)
        for threshold in columns.above:
            predictions[f"p_above_{threshold:.15g}"] = 1 - estimator.predict_cdf(rows, threshold)
    return predictions
