"""`pystan-mix explain`, `coefficients` and `evaluate`: a saved fit's answers."""

from pathlib import Path

import pandas as pd

from pystan_mix.commands.predict import as_trained, open_model, reader_of
from pystan_mix.commands.printing import print_answer, print_table
from pystan_mix.settings import check_fraction
from pystan_mix.tables import TableOptions, find_column, read_table, spreadsheet_safe
from pystan_mix.tables.classes import to_known_classes
from pystan_mix.tables.roles import Roles
from pystan_mix.tables.target import to_target
from pystan_mix.words import counted


def run_explain(model: Path, table: Path, options: TableOptions) -> None:
    """Print a row of Shapley values for each row of a table, and for each of over two classes."""
    estimator = open_model(model)
    fit = estimator.posterior_
    values = estimator.explain(read_table(table, as_trained(options, fit), trained=reader_of(fit)))
    if values.index.nlevels > 1:
        heading = "class (of the target)" if "class" in values else "class"
        values.insert(0, heading, values.index.get_level_values("class"))
    print_table(spreadsheet_safe(values))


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
    fit = estimator.posterior_
    what = "Coefficients" if grouping is None else "Each group's departure from the population"
    heading = (
        f"{what}, for {fit.target.name} on the scale of the {fit.family.name} family's f, with "
        f"{100 * level:g}% intervals."
    )
    print_answer(heading, table.rename_axis(headings).reset_index())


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
    heading = f"Scores on {counted(int(y.notna().sum()), 'row')} of {fit.target.name}."
    print_answer(heading, pd.DataFrame([scores]))
