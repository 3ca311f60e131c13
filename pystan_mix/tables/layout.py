"""Finding the table among a sheet's rows: below the titles, and above the notes."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, chain, islice, zip_longest

import numpy as np

from .cells import UNCOMPUTED, is_gap
from .date_spellings import looks_like_date
from .durations import is_duration
from .encoder import Encoder
from .names import fold, listed, tidy, unique_names
from .number_spellings import read_quantity

Row = list[str]

HEAD_ROWS = 200  # searched for the header: room for titles above it, and for data below
_HEAD_CELLS = 20_000  # each is parsed in Python, so fewer of those rows are judged if they are wide
MAX_FILE_COLUMNS = 16_384  # as in a spreadsheet

_PREAMBLE = re.compile(r"#.+|```.*|.*:")
_PLAIN_NUMBER = re.compile(r"-?\d+([.,]\d+)?")
_UNIT = re.compile(r"[^\s\d<>~]\S{0,11}")
_EMPTY, _GAP, _VALUE, _WORD = range(4)


class SheetRow(list[str]):
    """A workbook's row. Its cells cannot shift, so those beyond the header are only remarks."""


class TotalsRow(SheetRow):
    """A row that its workbook says is a summary of others."""


@dataclass(frozen=True)
class Layout:
    """Where the table is."""

    start: int  # index of the first row of data
    columns: dict[str, int]  # each column's position in a row
    header_fields: int
    most_fields: int  # more than the header's when every row ends in a separator
    numeric: frozenset[int]  # positions that hold numbers or dates
    labels: frozenset[str]  # that repeat in the first rows or are a model's levels, and so are data
    most_words: dict[int, int]  # in a cell at each position, among the first observations
    units: tuple[str, ...]  # from a row below the header

    def overflows(self, row: Row) -> bool:
        """Tell whether a row has fields that would shift its cells out of their columns."""
        return len(row) > self.most_fields or bool("".join(row[self.header_fields :]).strip())


def check_width(columns: int) -> None:
    """Refuse a file that is past the limit."""
    if columns > MAX_FILE_COLUMNS:
        raise ValueError(
            f"The file has {columns:,} columns, and the limit is {MAX_FILE_COLUMNS:,}. Save the "
            "columns that you need in a file of their own, with a row for each observation."
        )


def find_layout(rows: list[Row], row_names: str, trained: Encoder | None) -> Layout:
    """Locate the header and the first row of data among the first rows, blank ones included.

    `row_names` says which first fields may lack a name in the header: "any", "counted" or "never".
    """
    sizes = accumulate(map(len, rows))
    rows = rows[: 20 + sum(size <= _HEAD_CELLS for size in sizes)]
    if row_names != "never" and _has_row_names(rows, row_names == "counted"):
        rows = [["", *rows[0]], *rows[1:]]
    head = _Head(rows)
    if not head.filled.any():
        raise ValueError("The table is empty. Check that the export finished, and --sheet if any.")
    names, last = _header(head, trained)
    body = [row for row in range(last + 1, len(rows)) if head.filled[row].any()]
    observed = _observations(head, body)
    repeats = Counter(word for row in observed for word in head.words(row))
    labels = {label for label, count in repeats.items() if count > 1 and not label.endswith(":")}
    labels |= {fold(level) for level in trained.levels()} if trained else set()
    units = [] if len(body) < 2 or labels & head.words(body[0]) else _units(head, body)
    start = body.pop(0) + 1 if units else last + 1
    # A column without a name is real only if it is mostly filled, as a saved index is.
    observed = [row for row in observed if row >= start] or body
    real = 2 * head.filled[observed].sum(axis=0) > len(observed)
    positions = [j for j, name in enumerate(names) if name or real[j]]
    usual_fields = Counter(len(rows[row]) for row in body).most_common(1)
    return Layout(
        start=start,
        columns=dict(zip(_named([names[j] for j in positions]), positions, strict=True)),
        header_fields=len(names),
        most_fields=max(positions[-1] + 1, usual_fields[0][0] if body else 0),
        numeric=frozenset(np.flatnonzero(head.numeric(observed)).tolist()),
        labels=frozenset(labels),
        most_words=head.most_words(observed),
        units=tuple(units),
    )


def holds_values(head: list[Row]) -> bool:
    """Tell whether the rows hold a number or a date, as a sheet of notes does not."""
    return any(is_value(cell) for row in head for cell in row)


def is_value(cell: str) -> bool:
    """Tell whether a cell is a number, a date or a time."""
    return _kind(cell) == _VALUE


def is_word(cell: str) -> bool:
    """Tell whether a cell is neither a value nor a gap."""
    return _kind(cell) == _WORD


def _kind(cell: str) -> int:
    if _PLAIN_NUMBER.fullmatch(cell := cell.strip()):
        return _VALUE
    if is_gap(cell):
        return _GAP if cell else _EMPTY
    if not any(map(str.isdigit, cell)):
        return _VALUE if cell == UNCOMPUTED or read_quantity(cell).is_bare else _WORD
    # "24h" and "Jan-20" may be the names of columns.
    timed = ":" in cell and is_duration(cell)
    dated = sum(map(str.isdigit, cell)) > 2 and looks_like_date(cell)
    return _VALUE if timed or dated or read_quantity(cell).is_bare else _WORD


class _Head:
    """The first rows, and which of their cells are filled, hold a value, or hold words."""

    def __init__(self, rows: list[Row]) -> None:
        known = {cell: _kind(cell) for cell in {cell for row in rows for cell in row}}
        kinds = np.full((len(rows), max(map(len, rows), default=0)), _EMPTY)
        for found, row in zip(kinds, rows, strict=True):
            found[: len(row)] = [known[cell] for cell in row]
        self.rows = rows
        self.filled, self.valued, self.worded = kinds != _EMPTY, kinds == _VALUE, kinds == _WORD

    def numeric(self, rows: list[int] | slice) -> np.ndarray:
        """Mark the columns that hold more values than words in these rows."""
        return self.valued[rows].sum(axis=0) > self.worded[rows].sum(axis=0)

    def words(self, row: int) -> set[str]:
        return {fold(self.rows[row][position]) for position in np.flatnonzero(self.worded[row])}

    def most_words(self, rows: list[int]) -> dict[int, int]:
        """Return the most words that each column has in a cell of these rows."""
        most: dict[int, int] = {}
        for row in rows:
            for position, cell in enumerate(self.rows[row]):
                most[position] = max(most.get(position, 0), len(cell.split()))
        return most

    def names(self, row: int) -> list[str]:
        return [tidy(cell) for cell in self.rows[row]]


def _observations(head: _Head, body: list[int]) -> list[int]:
    """Return the rows down to the last that is surely no note, as it is full and has a value."""
    filled = head.filled[body].sum(axis=1)
    is_sure = 2 * filled > filled.max(initial=0)
    if head.valued[body].any():
        is_sure &= head.valued[body].any(axis=1)
    return body[: np.flatnonzero(is_sure).max(initial=-1) + 1]


def _named(names: list[str]) -> list[str]:
    return unique_names(tidy(name) or f"unnamed {k + 1}" for k, name in enumerate(names))


def _has_row_names(head: list[Row], must_count: bool) -> bool:
    """Tell whether each row starts with a name that the header does not mention, as R writes."""
    body = [row for row in islice(head, 1, None) if row]
    if not body or any(len(row) != len(head[0]) + 1 for row in body):
        return False
    names = [row[0].strip() for row in body]
    if len(set(names)) < len(names) or not any(row[-1].strip() for row in body):
        return False
    if all(map(str.isdigit, names)):
        counts = len(names) > 2 and names == [str(k + 1) for k in range(len(names))]
        return counts or not must_count
    return not must_count or not any(read_quantity(name).is_number for name in names)


def _header(head: _Head, trained: Encoder | None) -> tuple[list[str], int]:
    """Return the columns' names, and the last row of the header."""
    main = _header_row(head)
    own, doubled = head.names(main), list(_in_two_rows(head, main))
    ways = [way for way in doubled if len({*way[0], ""}) > len({*own, ""})] + [(own, main)]
    if trained and trained.by_name:  # a model's own names mark its header, wherever that is
        anywhere = ((head.names(row), row) for row in range(len(head.rows)))
        for names, last in chain(ways, doubled, anywhere):
            if any(names) and not trained.lacking(_named(names)):
                if len(ways) > 1:
                    _refuse_doubles(names, trained)
                return names, last
    names, last = ways[0]
    if head.valued[main].sum() == head.filled[main].sum() and not _counts_up(names):
        raise ValueError(
            f"The first row ({listed(names)}) holds values, not column names. Add a header row, "
            "or give --sep if the file is split in the wrong places."
        )
    return names, last


def _refuse_doubles(names: list[str], trained: Encoder) -> None:
    """Refuse a name that the model knows once, and that stands under several headings."""
    used = trained.codings_for(unique := _named(names))
    for name, own in zip(names, unique, strict=True):
        if name in used and own not in used:
            raise ValueError(
                f"The header has {name!r} under more than one heading, and the model knows one "
                "column of that name. Remove or rename the others."
            )


def _header_row(head: _Head) -> int:
    """Pick the fullest row of words above the numbers, or else the first row of full width."""
    filled, valued, worded = head.filled, head.valued, head.worded
    used = filled.sum(axis=0) >= min(2, filled.sum(axis=0).max())
    count = filled.sum(axis=1)
    preamble = np.array([bool(row and _PREAMBLE.fullmatch(row[0].strip())) for row in head.rows])
    wide = 2 * filled[:, used].sum(axis=1) > used.sum()
    first = int((wide & ~preamble if (wide & ~preamble).any() else wide).argmax())
    # A line such as "Exported,2024-01-31" is no data in a table of three or more columns.
    data = wide & ~preamble & valued.any(axis=1) & (count >= min(3, used.sum()))
    data[: first + 1] = False
    end = int(data.argmax()) if data.any() else len(head.rows)
    numeric = head.numeric(slice(end, None))
    last_used = np.flatnonzero(used)[-1]
    candidates = [
        row
        for row in range(end)
        if (worded[row] & numeric).any() and (count[row] > 1 or filled[row, last_used])
    ]

    def merit(row: int) -> tuple[int, bool, bool, bool]:
        named = filled[row, used].sum() + (used[0] and not filled[row, 0] and wide[row])
        of_groups = 2 * len(head.words(row)) <= worded[row].sum()
        return named, not of_groups, not preamble[row], row > 0 and count[row - 1] == 0

    return max(candidates, key=merit, default=first)


def _in_two_rows(head: _Head, main: int) -> Iterator[tuple[list[str], int]]:
    """Give the names joined to a row of words below or above: only those that need it, then all."""
    others = []
    numeric = head.numeric(slice(main + 2, None))
    if main + 1 < len(head.rows) and (head.worded[main + 1] & numeric).any():
        others.append(main + 1)
    if main and head.filled[main - 1, 1:].any():  # a first cell alone is a title
        others.append(main - 1)
    for other in (row for row in others if not head.valued[row].any()):
        upper, lower = sorted((main, other))
        pairs, top = [], ""
        for above, below in zip_longest(head.names(upper), head.names(lower), fillvalue=""):
            # A heading that was merged across several columns is written in the first of them.
            top = above or top * bool(below)
            pairs.append((top, below))
        short = [pair[main == lower] for pair in pairs]
        counts = Counter(short)
        joined = [" ".join(dict.fromkeys(filter(None, pair))) for pair in pairs]
        names = [a if a and counts[a] == 1 else b for a, b in zip(short, joined, strict=True)]
        yield names, lower
        yield joined, lower


def _units(head: _Head, body: list[int]) -> list[str]:
    """Return the words that the first row has above numbers, if it has no value of its own."""
    over_numbers = head.worded[body[0]] & head.numeric(body[1:])
    units = [head.rows[body[0]][position].strip() for position in np.flatnonzero(over_numbers)]
    if not units or head.valued[body[0]].any():
        return []
    # One word could also be a bad cell, which must be reported and not skipped.
    plausible = units[0][0] in "([" or (len(over_numbers) > 1 and _UNIT.fullmatch(units[0]))
    return units if len(units) > 1 or plausible else []


def _counts_up(names: list[str]) -> bool:
    """Tell whether these are the labels 0, 1, 2, ... that pandas gives the columns of an array."""
    labels = [name for name in names if name]
    return labels == [str(number) for number in range(len(labels))]
