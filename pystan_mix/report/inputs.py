"""The section on how each input was read."""

from pystan_mix.core.posterior import Posterior
from pystan_mix.report.canvas import label
from pystan_mix.report.formula import stated_formula
from pystan_mix.report.page import Section, Table
from pystan_mix.report.privacy import LabelMask
from pystan_mix.tables import Column
from pystan_mix.tables.uses import NOT_IN_FORMULA
from pystan_mix.words import counted

_MOST_COLUMNS_LISTED = 300  # This keeps the file small.
_WEIGHTING_IN_WORDS = {
    "counts": "counts, so each line stands for that many rows",
    "sampling": "sampling weights, so only their ratios matter and effects have robust intervals",
}


def rows_in_words(fit: Posterior) -> dict[str, str]:
    """Return, by heading, how the rows' censoring and weights were taken. Either may be absent."""
    lower = fit.rows_censored["lower"]
    upper = fit.rows_censored["upper"]
    bounds = []
    if lower:
        bounds.append(f"in {counted(lower, 'row')} y is taken for a lower bound")
    if upper:
        bounds.append(f"in {counted(upper, 'row')} y is taken for an upper bound")

    by_heading = {}
    if bounds:
        share = (lower + upper) / fit.rows_used
        by_heading["Censored"] = f"{share:.0%}: {', and '.join(bounds)}"
    weighting = fit.observations.weighting
    if weighting:
        by_heading["Weights"] = _WEIGHTING_IN_WORDS[weighting]
    return by_heading


def columns_section(fit: Posterior) -> Section:
    """Say how many rows were used, and list what became of each column."""
    columns = fit.encoder.columns
    mask = LabelMask(fit.encoder)
    text = f"{fit.rows_used:,} rows were used."
    for note in fit.encoder.notes:
        text += f" {label(mask.table_note(note), 400)}"
    if fit.rows_dropped:
        text += f" Another {fit.rows_dropped:,} had no value of the target, and were left out."
    if len(columns) > _MOST_COLUMNS_LISTED:
        text += f" Of {len(columns):,} columns, the first {_MOST_COLUMNS_LISTED} are listed."

    shown = columns[:_MOST_COLUMNS_LISTED]
    cells = {
        "Column": [label(column.name, 200) for column in shown],
        "Read as": [_read_as(column) for column in shown],
    }
    if stated_formula(fit):
        cells["Used"] = [_use_in_words(column) for column in shown]
    cells["Detail"] = [
        "" if column.note == NOT_IN_FORMULA else label(mask.note(column), 400) for column in shown
    ]
    table = Table(tuple(cells), list(zip(*cells.values(), strict=True)))
    return Section("How each column was read", [text, table])


def _read_as(column: Column) -> str:
    return "–" if column.note == NOT_IN_FORMULA else column.kind


def _use_in_words(column: Column) -> str:
    if column.kind == "groups":
        return "as groups"
    uses = []
    if column.use.role == "time":
        uses.append("as the time")
    if column.outputs:
        uses.append("in f")
    if column.use.is_stated and not column.use.role:
        uses.append("in a stated term")
    if uses:
        return ", and ".join(uses)
    return NOT_IN_FORMULA if column.note == NOT_IN_FORMULA else "no"
