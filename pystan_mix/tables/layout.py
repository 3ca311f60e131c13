"""Finding the table among a file's first rows: its columns, and where its data start."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

import numpy as np

from .encoder import Encoder
from .header import column_names, find_header
from .names import fold
from .number_spellings import read_quantity
from .raw_rows import FirstRows, Row

# So many rows are searched for the header, which leaves room for titles above it and data below.
HEAD_ROWS = 200
# Each cell is parsed in Python, so wide rows are judged only as far as this many cells.
_HEAD_CELLS = 20_000
# So many further rows are judged however wide they are, so that the header is still among them.
_EXTRA_HEAD_ROWS = 20
# A spreadsheet has no more columns than this.
MAX_FILE_COLUMNS = 16_384

# A unit is one short word, which does not begin as a number or a bound such as "<5" does.
_UNIT = re.compile(r"[^\s\d<>~]\S{0,11}")

# This says which first fields may be row names, for which the header has no name. With "counted",
# numbers are row names only if they count 1, 2, 3 and so on.
RowNames = Literal["any", "counted", "never"]


@dataclass(frozen=True)
class Layout:
    """Where the table is, and what its first rows show of it.

    Attributes:
        start: The index of the first row of data.
        columns: Each column's position in a row.
        header_fields: The number of fields in the header.
        most_fields: The most fields that a row may have. That is more than the header's when every
            row ends in a separator.
        numeric: The positions that hold numbers or dates.
        labels: The words that repeat in the first rows or are a model's levels, and so are data.
        most_words: The most words in a cell at each position, among the first observations.
        units: The words of a row of units below the header, if there is one.
    """

    start: int
    columns: dict[str, int]
    header_fields: int
    most_fields: int
    numeric: frozenset[int]
    labels: frozenset[str]
    most_words: dict[int, int]
    units: tuple[str, ...]

    def overflows(self, row: Row) -> bool:
        """Tell whether a row has fields that would shift its cells out of their columns."""
        if len(row) > self.most_fields:
            return True
        return any(cell.strip() for cell in row[self.header_fields :])


def check_width(columns: int) -> None:
    """Refuse a file that is past the limit."""
    if columns > MAX_FILE_COLUMNS:
        raise ValueError(
            f"The file has {columns:,} columns, and the limit is {MAX_FILE_COLUMNS:,}. Save the "
            "columns that you need in a file of their own, with a row for each observation."
        )


def find_layout(rows: list[Row], row_names: RowNames, trained: Encoder | None) -> Layout:
    """Locate the header and the first row of data among the first rows, blank ones included."""
    rows = _rows_to_judge(rows)
    if row_names != "never" and _has_row_names(rows, must_count=row_names == "counted"):
        # The header gains a blank name for them, so that its own names stand over their columns.
        rows = [["", *rows[0]], *rows[1:]]
    head = FirstRows(rows)
    if not head.filled.any():
        raise ValueError("The table is empty. Check that the export finished, and --sheet if any.")

    header = find_header(head, trained)
    start = header.last_row + 1
    body = [row for row in range(start, len(rows)) if head.filled[row].any()]
    observations = _observations(head, body)
    labels = _labels(head, observations, trained)
    units = _units(head, body, labels)
    if units:
        units_row = body.pop(0)
        start = units_row + 1
    observations = [row for row in observations if row >= start] or body

    # A column without a name is real only if it is mostly filled, as a saved index is.
    mostly_filled = 2 * head.filled[observations].sum(axis=0) > len(observations)
    positions = [
        position for position, name in enumerate(header.names) if name or mostly_filled[position]
    ]
    names = column_names([header.names[position] for position in positions])
    return Layout(
        start=start,
        columns=dict(zip(names, positions, strict=True)),
        header_fields=len(header.names),
        most_fields=max(positions[-1] + 1, _usual_length(head, body)),
        numeric=frozenset(np.flatnonzero(head.numeric_columns(observations)).tolist()),
        labels=frozenset(labels),
        most_words=head.most_words(observations),
        units=tuple(units),
    )


def _rows_to_judge(rows: list[Row]) -> list[Row]:
    cells_so_far = accumulate(map(len, rows))
    n_affordable = sum(n_cells <= _HEAD_CELLS for n_cells in cells_so_far)
    return rows[: n_affordable + _EXTRA_HEAD_ROWS]


def _has_row_names(rows: list[Row], *, must_count: bool) -> bool:
    """Tell whether each row starts with a name that the header does not mention, as R writes."""
    body = [row for row in rows[1:] if row]
    if not body or any(len(row) != len(rows[0]) + 1 for row in body):
        return False
    names = [row[0].strip() for row in body]
    if len(set(names)) < len(names):
        return False
    if not any(row[-1].strip() for row in body):
        return False  # The extra field is only a separator at the end of every row.
    if not must_count:
        return True
    if all(name.isdigit() for name in names):
        counting = [str(number) for number in range(1, len(names) + 1)]
        return len(names) > 2 and names == counting
    return not any(read_quantity(name).is_number for name in names)


def _observations(head: FirstRows, body: list[int]) -> list[int]:
    """Return the rows down to the last that is surely no note, as it is full and has a value."""
    cells_per_row = head.filled[body].sum(axis=1)
    is_sure = 2 * cells_per_row > cells_per_row.max(initial=0)
    if head.has_value[body].any():
        is_sure &= head.has_value[body].any(axis=1)
    last_sure = np.flatnonzero(is_sure).max(initial=-1)
    return body[: last_sure + 1]


def _labels(head: FirstRows, observations: list[int], trained: Encoder | None) -> set[str]:
    """Return the words that are data, and so show that their row is no note or row of units."""
    rows_with = Counter(word for row in observations for word in head.words(row))
    labels = {word for word, n_rows in rows_with.items() if n_rows > 1 and not word.endswith(":")}
    if trained:
        labels.update(fold(level) for level in trained.levels())
    return labels


def _units(head: FirstRows, body: list[int], labels: set[str]) -> list[str]:
    """Return the words that the first row has above numbers, if it has no data of its own."""
    if len(body) < 2:
        return []
    first_row, *later_rows = body
    if labels & head.words(first_row) or head.has_value[first_row].any():
        return []
    above_numbers = head.has_word[first_row] & head.numeric_columns(later_rows)
    units = [head.rows[first_row][position].strip() for position in np.flatnonzero(above_numbers)]
    if len(units) != 1:
        return units
    # One word could also be a bad cell, which must be reported and not skipped.
    is_bracketed = units[0].startswith(("(", "["))
    has_other_columns = len(above_numbers) > 1
    if is_bracketed or (has_other_columns and _UNIT.fullmatch(units[0])):
        return units
    return []


def _usual_length(head: FirstRows, body: list[int]) -> int:
    """Return the commonest number of fields in these rows, or 0 if there are no rows."""
    if not body:
        return 0
    lengths = Counter(len(head.rows[row]) for row in body)
    commonest, _ = lengths.most_common(1)[0]
    return commonest
