"""`pystan-mix predict`: a CSV row of predictions for every row of a table."""

import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd

from pystan_mix.estimators.registry import load
from pystan_mix.settings import check_fraction
from pystan_mix.tables import TableOptions, read_table, read_text_columns, spreadsheet_safe


def run_predict(
    model: Path, table: Path, options: TableOptions, level: float, keep: list[str]
) -> None:
    check_fraction("--level", level)
    estimator = load(model / "model.nc" if model.is_dir() else model)
    source, trained = estimator.posterior_.job.source, estimator.posterior_.encoder
    missing = (*options.missing, *source.get("missing", ()))
    date_format = options.date_format or source.get("date_format")
    options = replace(options, missing=missing, date_format=date_format, keep_empty_rows=True)
    kept = (
        spreadsheet_safe(read_text_columns(table, keep, options, trained=trained)) if keep else None
    )
    predictions = estimator.predict_frame(read_table(table, options, trained=trained), level)
    if kept is not None:
        kept = kept.rename(columns={name: f"{name} (input)" for name in predictions.columns})
        predictions = pd.concat([kept, predictions], axis=1)
    predictions.to_csv(sys.stdout, index=False)
