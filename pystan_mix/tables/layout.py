"""Finding the table among a sheet's rows: below the titles, and above the totals and notes."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from . import cells
from .names import fold, listed, tidy, unique_names

Row = list[str]

HEAD_ROWS = 200  # the header is looked for among this many rows

_PREAMBLE = re.compile(r"#.+|```.*|.*:")
_FOOTNOTE = re.compile(r"```|[#*] .*|(source|note)s?:.*")
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?|summe|gesamt")


@dataclass(frozen=True)
class Layout:
    """Where the table is."""

    start: int  # index of the first row of data
    columns: dict[str, int]  # each column's position in a row
    header_fields: int
    most_fields: int  # more than the header's when every row ends in a separator
    numeric: frozenset[int]  # positions that hold numbers or dates
    labels: frozenset[str]  # that repeat in the first rows, and so are data

    def overflows(self, row: Row) -> bool:
        """Tell whether a row has fields that would shift its cells out of their columns."""
        return len(row) > self.most_fields or bool("".join(row[self.header_fields :]).strip())

    def is_footer(self, row: Row) -> bool:
        """Tell whether one of the last rows is a total or a note, and not an observation."""
        filled = [(position, fold(cell)) for position, cell in enumerate(row) if cell.strip()]
        if not filled or filled[0][1] in self.labels:
            return False
        position, label = filled[0]
        if _TOTAL.fullmatch(label) or label == "```":
            return True
        if len(filled) > 1 or len(self.columns) == 1 or position != min(self.columns.values()):
            return False
        is_word = _classify([[label]])[2].item()
        return bool(_FOOTNOTE.fullmatch(label)) or (position in self.numeric and is_word)


def find_layout(head: list[Row]) -> Layout:
    """Locate the header and the first row of data among the first rows, blank ones included."""
    filled, valued, worded = _classify(head)
    if not filled.any():
        raise ValueError("The table is empty. Check that the export finished, and --sheet if any.")
    header = _header_row(head, filled, valued, worded)
    names = [tidy(cell) for cell in head[header]]
    if valued[header].sum() == filled[header].sum() and not _counts_up(names):
        raise ValueError(
            f"The first row ({listed(names)}) holds values, not column names. Add a header row, "
            "or give --sep if the file is split in the wrong places."
        )
    body = [row for row in range(header + 1, len(head)) if filled[row].any()]
    numeric = valued[body].sum(axis=0) > worded[body].sum(axis=0)
    start = header + 1
    if len(body) > 1:
        numeric_below = valued[body[1:]].sum(axis=0) > worded[body[1:]].sum(axis=0)
        if _is_units(head[body[0]], valued[body[0]], worded[body[0]] & numeric_below):
            start, numeric = body.pop(0) + 1, numeric_below
    # A column without a name is real only if it is mostly filled, as a saved index is.
    real = 2 * filled[body].sum(axis=0) > len(body)
    positions = [j for j, name in enumerate(names) if name or real[j]]
    labels = [names[j] or f"unnamed {k + 1}" for k, j in enumerate(positions)]
    usual_fields = Counter(len(head[row]) for row in body).most_common(1)
    repeats = Counter(fold(cell) for row in body for cell in set(head[row]))
    return Layout(
        start=start,
        columns=dict(zip(unique_names(labels), positions, strict=True)),
        header_fields=len(names),
        most_fields=max(positions[-1] + 1, usual_fields[0][0] if body else 0),
        numeric=frozenset(np.flatnonzero(numeric).tolist()),
        labels=frozenset(label for label, count in repeats.items() if count > 1),
    )


def holds_values(head: list[Row]) -> bool:
    """Tell whether the rows hold a number or a date, as a sheet of notes does not."""
    return bool(_classify(head)[1].any())


def _classify(rows: list[Row]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Mark the cells that are filled; that hold a number or a date; and that hold words."""
    width = max(map(len, rows), default=0)
    flat = [cell for row in rows for cell in row + [""] * (width - len(row))]
    text = cells.as_text(pd.Series(flat, dtype="str"))
    valued = ~np.isnan(cells.parse_numbers(text)) | cells.looks_like_date(text)
    marks = np.array([text != "", valued, ~valued & ~cells.is_gap(text)])
    filled, valued, worded = marks.reshape(3, len(rows), width)
    return filled, valued, worded


def _header_row(head: list[Row], filled: np.ndarray, valued: np.ndarray, worded: np.ndarray) -> int:
    """Pick the fullest row of words above the numbers, or else the first row of full width."""
    used = filled.sum(axis=0) >= min(2, filled.sum(axis=0).max())
    count = filled.sum(axis=1)
    preamble = np.array([bool(row and _PREAMBLE.fullmatch(row[0].strip())) for row in head])
    wide = 2 * filled[:, used].sum(axis=1) > used.sum()
    first = int((wide & ~preamble if (wide & ~preamble).any() else wide).argmax())
    # A line such as "Exported,2024-01-31" is no data in a table of three or more columns.
    data = wide & ~preamble & valued.any(axis=1) & (count >= min(3, used.sum()))
    data[: first + 1] = False
    end = int(data.argmax()) if data.any() else len(head)
    numeric = valued[end:].sum(axis=0) > worded[end:].sum(axis=0)
    last_used = np.flatnonzero(used)[-1]
    candidates = [
        row
        for row in range(end)
        if (worded[row] & numeric).any() and (count[row] > 1 or filled[row, last_used])
    ]

    def merit(row: int) -> tuple[int, bool, bool]:
        named = filled[row, used].sum() + (used[0] and not filled[row, 0] and wide[row])
        return named, not preamble[row], row > 0 and count[row - 1] == 0

    return max(candidates, key=merit, default=first)


def _is_units(row: Row, valued: np.ndarray, words_over_numbers: np.ndarray) -> bool:
    units = [row[position].strip() for position in np.flatnonzero(words_over_numbers)]
    return not valued.any() and (len(units) > 1 or any(unit[0] in "([" for unit in units))


def _counts_up(names: list[str]) -> bool:
    """Tell whether these are the labels 0, 1, 2, ... that pandas gives the columns of an array."""
    labels = [name for name in names if name]
    return labels == [str(number) for number in range(len(labels))]
