"""Leaving out the rows of a table that sum up its other rows, and saying so."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .appearance import Appearance, cast_to_cells, is_text_type
from .cells import Cells, is_gap, is_numeric_type
from .codings import Category, Coding
from .coincidence import NumericColumns
from .identifiers import has_id_name
from .names import fold, listed
from .origin import Origin
from .quantities import Quantities
from .summaries import SummarySearch

# At most this many columns of numbers are searched, so that a wide table takes no longer.
_MOST_NUMERIC = 12
# For the same reason, at most this many columns of labels are looked at.
_MOST_TEXT = 6
# So many first rows are enough to tell whether a column holds numbers or labels.
_JUDGED_ROWS = 200
# A warning gives the numbers of at most this many rows, so that it stays readable.
_MOST_NAMED = 5
# A number of this size is taken for a gap, since the search would overflow in squaring it.
_TOO_LARGE = 1e150
# A total that no longer adds up can be known only by such a name.
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?|summe|gesamt")


class _NumberFormat(NamedTuple):
    """How a column of numbers is written."""

    decimal: str
    unit: str


class _Summary(NamedTuple):
    """A row that was left out."""

    row: int  # It counts from 0 in the whole table.
    label: str


class SummaryFinder:
    """Takes a table's blocks in order. `codings` are a model's, if the rows are for one."""

    def __init__(self, first_block: pa.Table, codings: Mapping[str, Coding] | None = None) -> None:
        self._codings = codings
        self._summaries: list[_Summary] = []
        # These rows stand for the earlier blocks. Each has a sum for every column, and a count.
        self._carried_sums: list[np.ndarray] = []
        self._carried_counts: list[float] = []

        # Labels stand on the left of a wide table, and the sums that matter often on the right.
        names = first_block.column_names
        formats = {}
        text_columns = []
        for name in _from_both_ends(names, _MOST_NUMERIC, 2 * _MOST_NUMERIC):
            column = first_block[name][:_JUDGED_ROWS]
            number_format = _number_format(column)
            if number_format is not None:
                formats[name] = number_format
            elif is_text_type(column.type):
                text_columns.append(name)
        self._text_columns = text_columns[:_MOST_TEXT]
        kept = _from_both_ends(list(formats), _MOST_NUMERIC // 2, _MOST_NUMERIC // 2)
        self._numeric_columns = {name: formats[name] for name in kept}

    def observed(self, block: pa.Table, start: int, *, whole_table: bool) -> np.ndarray:
        """Mark the block's ordinary rows. Its first is row `start` of the table, from 0."""
        summable = [name for name in self._numeric_columns if not has_id_name(name)]
        if not summable or not len(block):
            return np.ones(len(block), bool)
        numbers = {
            name: _read_numbers(block[name], number_format)
            for name, number_format in self._numeric_columns.items()
        }
        block_values = np.column_stack([numbers[name] for name in summable])

        n_carried = len(self._carried_sums)
        columns = NumericColumns(
            values=np.vstack([*self._carried_sums, block_values]),
            counts=np.r_[self._carried_counts, np.ones(len(block))],
        )
        appearance = Appearance(block, self._text_columns, numbers, n_carried)
        with_carried = SummarySearch(columns, appearance).find(whole_table=whole_table)
        self._carry_forward(columns, with_carried)
        is_summary = with_carried[n_carried:]

        if whole_table and self._ends_in_stale_total(block, block_values):
            is_summary[-1] = True
        if self._codings is not None:
            # Every row that could be an observation gets its prediction.
            for row in np.flatnonzero(is_summary).tolist():
                looks_odd = appearance.oddness[row] > 0
                is_summary[row] = looks_odd and not self._has_known_label(block, row)
        for row in np.flatnonzero(is_summary).tolist():
            label = " ".join(self._words(block, row).values())
            self._summaries.append(_Summary(start + row, label))
        return _observations(block, is_summary)

    def tell(self, origin: Origin) -> None:
        """Say which rows were left out, if any."""
        if not self._summaries:
            return
        noun = "rows" if len(self._summaries) > 1 else "row"
        where = ", ".join(f"{summary.row + 1:,}" for summary in self._summaries[:_MOST_NAMED])
        if len(self._summaries) > _MOST_NAMED:
            where += f" and {len(self._summaries) - _MOST_NAMED:,} more"
        labels = dict.fromkeys(summary.label for summary in self._summaries if summary.label)
        if labels:
            where += f" ({listed(labels)})"
        origin.tell(
            f"Skipped a total or other summary, within or below the table, in {noun} {where}."
        )

    def _carry_forward(self, columns: NumericColumns, is_summary: np.ndarray) -> None:
        """Reduce the rows so far to two: the observations up to the last summary, and since.

        A subtotal in the next block sums up from the second, and a grand total from the first.
        """
        is_since = np.ones(len(is_summary), bool)
        if is_summary.any():
            last_summary = np.flatnonzero(is_summary)[-1]
            is_since[: last_summary + 1] = False
        if self._carried_sums:
            is_since[0] = False  # The first carried row lies before an earlier block's summary.
        is_before = ~is_summary & ~is_since
        parts = (is_before, is_since)
        self._carried_sums = [np.nansum(columns.values[part], axis=0) for part in parts]
        self._carried_counts = [columns.counts[part].sum() for part in parts]

    def _ends_in_stale_total(self, block: pa.Table, values: np.ndarray) -> bool:
        """Tell a total that no longer adds up, as rows were filtered out, by its name and size."""
        if len(block) <= 2 or not self._last_row_is_called_total(block):
            return False
        last_row = values[-1]
        largest_above = np.abs(np.nan_to_num(values[:-1])).max(axis=0, initial=0)
        n_beyond = (np.abs(last_row) > largest_above).sum()
        n_filled = np.isfinite(last_row).sum()
        return bool(2 * n_beyond >= max(n_filled, 1))

    def _last_row_is_called_total(self, block: pa.Table) -> bool:
        """Tell whether the last row has a word such as "Total", which no other row has there."""
        for name, word in self._words(block, len(block) - 1).items():
            if _TOTAL.fullmatch(fold(word)):
                cells = cast_to_cells(block[name])
                if pc.sum(pc.equal(cells.text, word)).as_py() == 1:
                    return True
        return False

    def _words(self, block: pa.Table, row: int) -> dict[str, str]:
        """Return a row's cells that are words, by the names of their columns."""
        words = {}
        for name in block.column_names:
            if name not in self._numeric_columns and name not in self._text_columns:
                continue
            cell = block[name][row].as_py()
            if not isinstance(cell, str):
                continue
            cell = cell.strip()
            if is_gap(cell) or not any(map(str.isalpha, cell)):
                continue
            # Among numbers, letters beside a digit are a unit.
            if name in self._text_columns or not any(map(str.isdigit, cell)):
                words[name] = cell
        return words

    def _has_known_label(self, block: pa.Table, row: int) -> bool:
        """Tell whether a row has words, and all of them are levels that the model knows."""
        words = self._words(block, row)
        if not words or not self._codings:
            return False
        return all(_is_level(word, self._codings.get(name)) for name, word in words.items())


def without_summaries(X: pd.DataFrame, y: pd.Series) -> tuple[pd.DataFrame, pd.Series]:
    """Return a DataFrame that a program passed, and its y, as a file of them would be read."""
    if Origin.of(X):
        return X, y  # It came from a file, whose summaries are gone already.
    table = _table_to_search(X, y)
    finder = SummaryFinder(table)
    observed = finder.observed(table, 0, whole_table=True)
    origin = Origin()
    finder.tell(origin)
    if not origin.notes:
        return X, y
    return origin.attach(X[observed]), y[observed]


def _table_to_search(X: pd.DataFrame, y: pd.Series) -> pa.Table:
    """Return an index of labels, the columns at both ends of X, and y, as an Arrow table."""
    columns = []
    if not pd.api.types.is_numeric_dtype(X.index) and X.index.nlevels == 1:
        columns.append(("label", X.index.to_series()))
    n_columns = X.shape[1]
    for position in range(n_columns):
        if position < _MOST_NUMERIC or position >= n_columns - _MOST_NUMERIC:
            columns.append((str(X.columns[position]), X.iloc[:, position]))
    columns.append(("y", y))
    # A number before each name keeps the names distinct.
    arrays = {}
    for number, (name, values) in enumerate(columns):
        arrays[f"{number} {name}"] = _to_arrow(values)
    return pa.table(arrays)


def _to_arrow(values: pd.Series) -> pa.Array:
    """Return numbers as floats and labels as text. Booleans and times tell the search nothing."""
    if values.dtype.kind in "iuf":
        return pa.array(values.to_numpy(dtype=float, na_value=np.nan))
    if values.dtype.kind in "bcmM":
        return pa.nulls(len(values))
    return Cells.of(values).text


def _from_both_ends(names: list[str], n_first: int, n_last: int) -> list[str]:
    """Return the first names in order, then the last ones from the end inwards, each only once."""
    last_first = names[::-1]
    return list(dict.fromkeys(names[:n_first] + last_first[:n_last]))


def _number_format(column: pa.ChunkedArray) -> _NumberFormat | None:
    """Return how a column's numbers are written, or None unless they outnumber its words."""
    if is_numeric_type(column.type):
        return _NumberFormat(decimal=".", unit="")
    if not is_text_type(column.type):
        return None
    cells = cast_to_cells(column)
    quantities = Quantities.of(cells)
    unit = quantities.measured_unit()
    unread = np.isnan(quantities.values(unit=unit))
    n_words = len(cells.strays(unread))
    n_numbers = (~unread).sum()
    if n_words >= n_numbers:
        return None
    return _NumberFormat(quantities.decimal(), unit)


def _read_numbers(column: pa.ChunkedArray, number_format: _NumberFormat) -> np.ndarray:
    """Return a column as floats, with NaN for any cell that the search cannot use."""
    if is_text_type(column.type):
        quantities = Quantities.of(cast_to_cells(column))
        numbers = quantities.values(number_format.decimal, number_format.unit)
    else:
        numbers = np.array(column.to_numpy(), dtype=float)
    return np.where(np.abs(numbers) < _TOO_LARGE, numbers, np.nan)


def _is_level(word: str, coding: Coding | None) -> bool:
    return isinstance(coding, Category) and coding.match([word])[0] >= 0


def _observations(block: pa.Table, is_summary: np.ndarray) -> np.ndarray:
    """Mark the other rows, but for empty ones above the last summaries, which only set them off."""
    observed = ~is_summary
    if is_summary[-1]:
        for row in reversed(np.flatnonzero(observed)):
            is_empty = all(column[row].as_py() == "" for column in block.columns)
            if not is_empty:
                break
            observed[row] = False
    return observed
