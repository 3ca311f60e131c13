"""The section on how each input was read."""

from collections.abc import Sequence

from pystan_mix.core.posterior import Posterior
from pystan_mix.report.canvas import label
from pystan_mix.report.page import Section, Table
from pystan_mix.tables import Column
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


def columns_section(
    columns: Sequence[Column], rows_used: int, rows_dropped: int, notes: Sequence[str] = ()
) -> Section:
    """Say how many rows were used, and list what became of each column."""
    text = f"{rows_used:,} rows were used."
    for note in notes:
        text += f" {label(note, 400)}"
    if rows_dropped:
        text += f" Another {rows_dropped:,} had no value of the target, and were left out."
    if len(columns) > _MOST_COLUMNS_LISTED:
        text += f" Of {len(columns):,} columns, the first {_MOST_COLUMNS_LISTED} are listed."
    rows = [
        (label(column.name, 200), column.kind, label(column.note, 400))
        for column in columns[:_MOST_COLUMNS_LISTED]
    ]
    table = Table(("Column", "Read as", "Detail"), rows)
    return Section("How each column was read", [text, table])
