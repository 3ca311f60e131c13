"""`pystan-mix effects`, `coefficients` and `evaluate`: a saved fit's answers, as CSV."""

import sys
from pathlib import Path

import pandas as pd

from pystan_mix.commands.predict import as_trained, open_model, reader_of
from pystan_mix.commands.terminal import print_table
from pystan_mix.effects.columns import Input
from pystan_mix.settings import check_fraction
from pystan_mix.tables import TableOptions, find_column, read_table, spreadsheet_safe
from pystan_mix.tables.classes import to_known_classes
from pystan_mix.tables.roles import Roles
from pystan_mix.tables.target import to_target
from pystan_mix.words import number, say


def run_effects(
    model: Path,
    column: str | None,
    *,
    first: str | None,
    second: str | None,
    step: float | None,
    by: str | None,
    ratio: bool,
    level: float,
    of: dict[str, float | None],
) -> None:
    """Print every column's importance, one column's effect, or a contrast between two values.

    `of` has the arguments that say what the last two are of, if not of the mean.
    """
    estimator = open_model(model)
    of = {name: value for name, value in of.items() if value is not None}
    is_contrast = first is not None or second is not None or step is not None or ratio
    if column is None and (is_contrast or by):
        raise ValueError(
            "--from, --to, --step, --ratio and --by are about a column. Name it after MODEL."
        )
    if column is None and of:
        raise ValueError(f"--{next(iter(of))} is about a column's effect. Name it after MODEL.")
    if estimator.horizon_ is not None and not of:
        horizon = number(estimator.horizon_)
        say(f"Times are counted up to {horizon}, where the follow-up ends.", file=sys.stderr)
    if column is None:
        table = estimator.importance(level=level).reset_index()
    elif is_contrast:
        is_number = Input.named(estimator.posterior_.encoder, column).column.kind == "number"
        start = _as_number(first) if is_number else first
        end = _as_number(second) if is_number else second
        table = estimator.contrast(
            column, start, end, by=by, level=level, step=step, ratio=ratio, **of
        )
    else:
        table = estimator.effect(column, by=by, level=level, **of)
    print_table(spreadsheet_safe(table))


def _as_number(text: str | None) -> float | str | None:
    """Return a plain number as a float, and leave anything else for the column to read.

    A plain number has a decimal point here, whatever the training file had.
    """
    if text is None:
        return None
    try:
        return float(text)
    except ValueError:
        return text


def run_coefficients(model: Path, grouping: str | None, level: float) -> None:
    """Print the formula's coefficients, or else the effect of each group of one grouping."""
    check_fraction("--level", level)
    estimator = open_model(model)
    if grouping is None:
        table = estimator.coefficients(level)
    else:
        table = estimator.group_effects(grouping, level)
    # The user's column of groups may be called "mean", or like any other column of the answer.
    headings = [f"{name} (group)" if name in table else name for name in table.index.names]
    print_table(spreadsheet_safe(table.rename_axis(headings).reset_index()))


def run_evaluate(model: Path, table: Path, options: TableOptions) -> None:
    """Print the model's scores on those rows of a table that have a target."""
    estimator = open_model(model)
    fit = estimator.posterior_
    rows = read_table(table, as_trained(options, fit), trained=reader_of(fit, with_target=True))
    target = rows[find_column(rows.columns, fit.target.name)]
    roles = Roles.from_source(fit.job.source)
    if fit.job.labels:
        y = to_known_classes(target, fit.job.labels.classes, roles.class_labels)
    else:
        spelling = roles.spellings.get(fit.target.name, ())
        y = to_target(target, *spelling)
    scores = estimator.evaluate(rows[y.notna()], y.dropna())
    print_table(pd.DataFrame([scores]))
