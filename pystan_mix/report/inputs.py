"""The section on how each input was read."""

from collections.abc import Sequence

from pystan_mix.report.canvas import label
from pystan_mix.report.page import Section, Table
from pystan_mix.tables import Column

_MOST_COLUMNS_LISTED = 300  # which keeps the file small


def columns_section(
    columns: Sequence[Column], rows_used: int, rows_dropped: int, notes: Sequence[str] = ()
) -> Section:
    text = " ".join([f"{rows_used:,} rows were used.", *(label(note, 400) for note in notes)])
    if rows_dropped:
        text += f" Another {rows_dropped:,} had no value of the target, and were left out."
    if len(columns) > _MOST_COLUMNS_LISTED:
        text += f" Of {len(columns):,} columns, the first {_MOST_COLUMNS_LISTED} are listed."
    rows = [
        (label(column.name, 200), column.kind, label(column.note, 400))
        for column in columns[:_MOST_COLUMNS_LISTED]
    ]
    return Section("How each column was read", [text, Table(("Column", "Read as", "Detail"), rows)])
