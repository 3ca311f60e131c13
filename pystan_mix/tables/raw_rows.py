"""A file's rows before the table is found among them, and what kind of thing each cell holds."""

import re
from enum import IntEnum

import numpy as np

from .cells import UNCOMPUTED, is_gap
from .date_spellings import looks_like_date
from .durations import is_duration
from .names import fold, tidy
from .number_spellings import read_quantity

Row = list[str]

# Most cells are like this, and need none of the slower tests.
_PLAIN_NUMBER = re.compile(r"-?\d+([.,]\d+)?")


class SheetRow(list[str]):
    """A workbook's row. Its cells cannot shift, so those beyond the header are only remarks."""


class TotalsRow(SheetRow):
    """A row that its workbook says is a summary of others."""


class _CellKind(IntEnum):
    EMPTY = 0
    GAP = 1  # Something such as "NA" is written for a missing value.
    VALUE = 2  # The cell is a number, a date or a time.
    WORD = 3


def holds_values(rows: list[Row]) -> bool:
    """Tell whether the rows hold a number or a date, as a sheet of notes does not."""
    return any(is_value(cell) for row in rows for cell in row)


def is_value(cell: str) -> bool:
    """Tell whether a cell is a number, a date or a time."""
    return _kind(cell) == _CellKind.VALUE


def is_word(cell: str) -> bool:
    """Tell whether a cell is neither a value nor a gap."""
    return _kind(cell) == _CellKind.WORD


def _kind(cell: str) -> _CellKind:
    cell = cell.strip()
    if not cell:
        return _CellKind.EMPTY
    if _PLAIN_NUMBER.fullmatch(cell):
        return _CellKind.VALUE
    if is_gap(cell):
        return _CellKind.GAP
    # "24h" and "Jan-20" may be the names of columns, so a time needs a colon, and a date 3 digits.
    n_digits = sum(character.isdigit() for character in cell)
    is_time = n_digits > 0 and ":" in cell and is_duration(cell)
    is_date = n_digits > 2 and looks_like_date(cell)
    if is_time or is_date or cell == UNCOMPUTED or read_quantity(cell).is_bare:
        return _CellKind.VALUE
    return _CellKind.WORD


class FirstRows:
    """The first rows of a file, with a mask over their cells for each kind of content.

    `filled`, `has_value` and `has_word` have a row for each row, and are as wide as the longest.
    """

    def __init__(self, rows: list[Row]) -> None:
        distinct_cells = {cell for row in rows for cell in row}
        kind_of = {cell: _kind(cell) for cell in distinct_cells}
        width = max(map(len, rows), default=0)
        kinds = np.full((len(rows), width), _CellKind.EMPTY)
        for index, row in enumerate(rows):
            kinds[index, : len(row)] = [kind_of[cell] for cell in row]
        self.rows = rows
        self.filled = kinds != _CellKind.EMPTY
        self.has_value = kinds == _CellKind.VALUE
        self.has_word = kinds == _CellKind.WORD

    def numeric_columns(self, rows: list[int] | slice) -> np.ndarray:
        """Mark the columns that hold more values than words in these rows."""
        return self.has_value[rows].sum(axis=0) > self.has_word[rows].sum(axis=0)

    def words(self, row: int) -> set[str]:
        """Return the distinct cells of a row that are words, whatever their letter case."""
        return {fold(self.rows[row][position]) for position in np.flatnonzero(self.has_word[row])}

    def most_words(self, rows: list[int]) -> dict[int, int]:
        """Return the most words that each column has in a cell of these rows."""
        most: dict[int, int] = {}
        for row in rows:
            for position, cell in enumerate(self.rows[row]):
                most[position] = max(most.get(position, 0), len(cell.split()))
        return most

    def names(self, row: int) -> list[str]:
        """Return a row's cells as they would name the columns."""
        return [tidy(cell) for cell in self.rows[row]]
