"""Finding the header among a file's first rows, and joining one that takes two rows."""

import re
from collections import Counter
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np

from .encoder import Encoder
from .names import listed, tidy, unique_names
from .raw_rows import FirstRows

# A row that begins with a comment, a Markdown fence or a caption such as "Site:" precedes a table.
_PREAMBLE = re.compile(r"#.+|```.*|.*:")


class Header(NamedTuple):
    """One way to read the header: a name for each field, "" where it has none."""

    names: list[str]
    last_row: int


class _Merit(NamedTuple):
    """What makes a row the header. Rows are compared by these fields, in this order."""

    n_named_columns: int
    has_distinct_words: bool  # A row of headings over groups of columns repeats its words.
    is_not_preamble: bool
    follows_blank_row: bool


def find_header(head: FirstRows, trained: Encoder | None) -> Header:
    """Return the columns' names, and the last row of the header."""
    main_row = _main_row(head)
    single = Header(head.names(main_row), main_row)
    two_row_headers = _two_row_headers(head, main_row)
    # A second row is part of the header only if it tells more of the columns apart.
    richer = [header for header in two_row_headers if _n_distinct(header) > _n_distinct(single)]
    likely = [*richer, single]

    if trained and trained.by_name:
        # A model's own names mark its header, wherever that is.
        every_row = (Header(head.names(row), row) for row in range(len(head.rows)))
        for header in chain(likely, two_row_headers, every_row):
            if any(header.names) and not trained.lacking(column_names(header.names)):
                if richer:
                    _refuse_repeated_inputs(header.names, trained)
                return header

    header = likely[0]
    holds_only_values = head.has_value[main_row].sum() == head.filled[main_row].sum()
    if holds_only_values and not _counts_up(header.names):
        raise ValueError(
            f"The first row ({listed(header.names)}) holds values, not column names. Add a header "
            "row, or give --sep if the file is split in the wrong places."
        )
    return header


def column_names(names: list[str]) -> list[str]:
    """Return distinct names, with one made up for each column that has none."""
    return unique_names(
        tidy(name) or f"unnamed {number}" for number, name in enumerate(names, start=1)
    )


def _n_distinct(header: Header) -> int:
    return len(set(header.names) - {""})


def _refuse_repeated_inputs(names: list[str], trained: Encoder) -> None:
    """Refuse a name that the model knows once, and that stands under several headings."""
    numbered_names = column_names(names)
    used = trained.codings_for(numbered_names)
    for name, numbered_name in zip(names, numbered_names, strict=True):
        if name in used and numbered_name not in used:
            raise ValueError(
                f"The header has {name!r} under more than one heading, and the model knows one "
                "column of that name. Remove or rename the others."
            )


def _main_row(head: FirstRows) -> int:
    """Pick the fullest row of words above the numbers, or else the first row of full width."""
    filled = head.filled
    cells_per_row = filled.sum(axis=1)
    cells_per_column = filled.sum(axis=0)
    # A column with a single cell holds only a remark, unless no column has more.
    in_table = cells_per_column >= min(2, cells_per_column.max())
    table_width = in_table.sum()

    is_preamble = np.array([bool(row and _PREAMBLE.fullmatch(row[0].strip())) for row in head.rows])
    is_wide = 2 * filled[:, in_table].sum(axis=1) > table_width
    is_table_row = is_wide & ~is_preamble
    first_wide_row = int(is_table_row.argmax() if is_table_row.any() else is_wide.argmax())

    # A line such as "Exported,2024-01-31" is no data in a table of three or more columns.
    is_data = is_table_row & head.has_value.any(axis=1) & (cells_per_row >= min(3, table_width))
    is_data[: first_wide_row + 1] = False
    first_data_row = int(is_data.argmax()) if is_data.any() else len(head.rows)

    numeric = head.numeric_columns(slice(first_data_row, None))
    last_column = np.flatnonzero(in_table)[-1]
    candidates = []
    for row in range(first_data_row):
        has_word_above_numbers = (head.has_word[row] & numeric).any()
        is_title = cells_per_row[row] <= 1 and not filled[row, last_column]
        if has_word_above_numbers and not is_title:
            candidates.append(row)

    def merit(row: int) -> _Merit:
        n_named_columns = filled[row, in_table].sum()
        if in_table[0] and not filled[row, 0] and is_wide[row]:
            n_named_columns += 1  # A saved index has no name, and that is no fault of the header.
        return _Merit(
            n_named_columns=n_named_columns,
            has_distinct_words=2 * len(head.words(row)) > head.has_word[row].sum(),
            is_not_preamble=not is_preamble[row],
            follows_blank_row=row > 0 and cells_per_row[row - 1] == 0,
        )

    return max(candidates, key=merit, default=first_wide_row)


def _two_row_headers(head: FirstRows, main_row: int) -> list[Header]:
    """Return the ways to join the main row to a row of words below it, and then above it."""
    neighbours = []
    below = main_row + 1
    numeric = head.numeric_columns(slice(below + 1, None))
    if below < len(head.rows) and (head.has_word[below] & numeric).any():
        neighbours.append(below)
    above = main_row - 1
    if above >= 0 and head.filled[above, 1:].any():  # A first cell alone is a title.
        neighbours.append(above)

    headers = []
    for neighbour in neighbours:
        if not head.has_value[neighbour].any():
            headers += _joined_headers(head, main_row, neighbour)
    return headers


def _joined_headers(head: FirstRows, main_row: int, neighbour: int) -> list[Header]:
    """Join two rows in two ways: only where the main row's name is unclear, and then everywhere."""
    upper_row = min(main_row, neighbour)
    lower_row = max(main_row, neighbour)
    main_names = []
    joined_names = []
    heading = ""
    for upper, lower in zip_longest(head.names(upper_row), head.names(lower_row), fillvalue=""):
        # A heading that was merged across several columns is written in the first of them. It
        # carries on until the next heading, or until a column with no name.
        if upper or not lower:
            heading = upper
        main_names.append(lower if main_row == lower_row else heading)
        joined_names.append(_join(heading, lower))

    uses = Counter(main_names)
    shortest_names = []
    for main_name, joined_name in zip(main_names, joined_names, strict=True):
        is_clear = main_name and uses[main_name] == 1
        shortest_names.append(main_name if is_clear else joined_name)
    return [Header(shortest_names, lower_row), Header(joined_names, lower_row)]


def _join(heading: str, name: str) -> str:
    """Put a heading before a name. A cell that was merged across both rows is said only once."""
    if heading and name and heading != name:
        return f"{heading} {name}"
    return heading or name


def _counts_up(names: list[str]) -> bool:
    """Tell whether these are the labels 0, 1, 2, ... that pandas gives the columns of an array."""
    labels = [name for name in names if name]
    return labels == [str(number) for number in range(len(labels))]
