"""`pystan-mix effects` and `pystan-mix evaluate`: a saved fit's answers, as CSV."""

from pathlib import Path
from typing import Any

import pandas as pd

from pystan_mix.commands.predict import as_trained, open_model, reader_of
from pystan_mix.commands.terminal import print_table
from pystan_mix.effects.columns import Input
from pystan_mix.tables import TableOptions, find_column, read_table, spreadsheet_safe
from pystan_mix.tables.classes import to_known_classes
from pystan_mix.tables.roles import Roles
from pystan_mix.tables.target import to_target


def run_effects(
    model: Path,
    column: str | None,
    values: tuple[str | None, str | None],
    step: float | None,
    by: str | None,
    ratio: bool,
    level: float,
) -> None:
    estimator, compared = open_model(model), values != (None, None) or step is not None
    if column is None and (compared or by or ratio):
        raise ValueError(
            "--from, --to, --step, --ratio and --by are about a column. Name it after MODEL."
        )
    if column is None:
        table = estimator.importance(level=level).reset_index()
    elif compared or ratio:
        is_number = Input.named(estimator.posterior_.encoder, column).column.kind == "number"
        ends = [_as_typed(value) if is_number else value for value in values]
        table = estimator.contrast(column, *ends, by=by, level=level, step=step, ratio=ratio)
    else:
        table = estimator.effect(column, by=by, level=level)
    print_table(spreadsheet_safe(table))


def _as_typed(text: str | None) -> Any:
    """A plain number has a decimal point here, whatever the training file had."""
    try:
        return text and float(text)
    except ValueError:
        return text


def run_evaluate(model: Path, table: Path, options: TableOptions) -> None:
    estimator = open_model(model)
    fit = estimator.posterior_
    rows = read_table(table, as_trained(options, fit), trained=reader_of(fit, with_target=True))
    target = rows[find_column(rows.columns, fit.target.name)]
    roles = Roles.from_source(fit.job.source)
    if fit.job.labels:
        y = to_known_classes(target, fit.job.labels.classes, roles.class_labels)
    else:
        y = to_target(target, *roles.spellings.get(fit.target.name, ()))
    print_table(pd.DataFrame([estimator.evaluate(rows[y.notna()], y.dropna())]))
