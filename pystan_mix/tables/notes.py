"""Telling the notes below a table from its last rows."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .layout import Layout
from .names import fold, listed, tidy
from .origin import Origin
from .raw_rows import Row, SheetRow, is_value, is_word

# So many rows are held back from the end of a file, as they may be notes.
FOOTER_ROWS = 50
# A footnote begins with a sign or with "Source:" or "Note:", or is a caption or a Markdown fence.
_FOOTNOTE = re.compile(r"```|[#*†‡]+ .*|©.*|(source|note)s?:.*|.*:")
# A cell of fewer words than this is more likely a label than a sentence.
_SENTENCE_WORDS = 3


class Line(NamedTuple):
    """A row that is not blank, and the blank ones directly above it."""

    number: int
    cells: Row
    blanks_above: int
    empty_rows_above: int  # So many of the blanks could be observations with nothing known.


def filled_lines(rows: Iterator[tuple[int, Row]], layout: Layout) -> Iterator[Line]:
    """Give the numbered rows that hold anything."""
    has_one_column = len(layout.columns) == 1
    blanks = 0
    empty_rows = 0
    for number, row in rows:
        # In a file of one column, "" is how a missing value is written.
        if "".join(row).strip() or (has_one_column and row == [""]):
            yield Line(number, row, blanks, empty_rows)
            blanks = 0
            empty_rows = 0
        else:
            blanks += 1
            # In text of several columns, an observation would at least have its separators.
            if has_one_column or len(row) > 1 or isinstance(row, SheetRow):
                empty_rows += 1


def without_notes(lines: Iterator[Line], layout: Layout, origin: Origin) -> Iterator[Line]:
    """Pass the lines on, but for any notes at their end. The first line is never a note."""
    held: deque[Line] = deque()
    for line in lines:
        held.append(line)
        if len(held) > FOOTER_ROWS + 1:
            yield held.popleft()
    last_lines = list(held)
    start = _start_of_notes(last_lines, layout)
    yield from last_lines[:start]
    notes = [tidy(" ".join(line.cells)) for line in last_lines[start:]]
    if notes:
        what = "a note" if len(notes) == 1 else f"{len(notes)} lines of notes"
        origin.tell(f"Skipped {what} below the table: {listed(notes, 3)}.")


def _start_of_notes(lines: Sequence[Line], layout: Layout) -> int:
    """Return the position of the first note, searching upwards until a row could be data.

    Below a blank row, one note makes notes of all that follow and are not observations.
    """
    start = len(lines)
    for position in reversed(range(1, len(lines))):
        line = lines[position]
        if _could_be_data(line.cells, layout):
            break
        only_notes_follow = start == position + 1
        if (only_notes_follow or line.blanks_above) and _is_note(line, layout):
            start = position
    return start


def _could_be_data(row: Row, layout: Layout) -> bool:
    """Tell whether a row has a label that the table uses, or a value and few gaps."""
    filled = _filled(row)
    if any(cell in layout.labels for cell in filled.values()):
        return True
    is_full = 2 * len(filled) > len(layout.columns)
    return is_full and _has_value(row, layout) and not _is_marked(row)


def _is_note(line: Line, layout: Layout) -> bool:
    """Tell whether a line is a note. The more it looks like data, the more signs that takes."""
    filled = _filled(line.cells)
    if not filled:
        return False
    first = min(filled)
    # A stray is a word in a column of numbers.
    is_stray = first in layout.numeric and is_word(filled[first])
    is_sentence = any(
        _is_sentence(cell, layout.most_words.get(position, 0)) for position, cell in filled.items()
    )
    is_marked = _is_marked(line.cells)
    is_apart = line.blanks_above > 0
    if len(layout.columns) == 1:
        # A lone word may be a level, or a bad cell that must be reported.
        return filled[first] == "```" or (is_stray and (is_marked or is_sentence))
    if _has_value(line.cells, layout):
        return is_apart and (is_marked or is_stray)
    if is_apart:
        return is_marked or is_sentence or is_stray
    if len(filled) == 1:
        in_first_column = first == min(layout.columns.values())
        return is_marked or is_sentence or (is_stray and in_first_column)
    return is_marked or (is_sentence and is_stray)


def _has_value(row: Row, layout: Layout) -> bool:
    """Tell whether a row has a number or a date in a column of them."""
    return any(is_value(cell) for position, cell in enumerate(row) if position in layout.numeric)


def _filled(row: Row) -> dict[int, str]:
    """Return the cells that hold anything, in lower case and by their positions."""
    return {position: fold(cell) for position, cell in enumerate(row) if cell.strip()}


def _is_marked(row: Row) -> bool:
    """Tell whether a row begins as a footnote does."""
    cells = list(_filled(row).values())
    return bool(cells and _FOOTNOTE.fullmatch(cells[0]))


def _is_sentence(cell: str, most_words: int) -> bool:
    """Tell whether a cell has several words, and more than any of its column's."""
    return len(cell.split()) >= max(_SENTENCE_WORDS, most_words + 1)
