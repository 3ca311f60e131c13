"""Leaving out the rows of a table that sum up its other rows, and saying so."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .cells import Cells, is_gap
from .codings import Category, Coding
from .identifiers import has_id_name
from .names import fold, listed
from .origin import Origin
from .quantities import Quantities
from .summaries import Rows

_MOST_NUMERIC, _MOST_TEXT = 12, 6  # columns that are looked at
_ODD_LABEL, _WORD_AMONG_NUMBERS = 3.0, 6.0  # nats
_JUDGED_ROWS = 200
_MOST_CLASSES = 12  # of the commonest labels in a column
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?|summe|gesamt")


@dataclass(frozen=True, eq=False)
class _Looks:
    """The labels and gaps of a block, for `Rows` that have so many more `above` it."""

    block: pa.Table
    text: list[str]
    numbers: Mapping[str, np.ndarray]
    above: int

    @cached_property
    def oddness(self) -> np.ndarray:
        odd = np.zeros(len(self.block))
        for cells in self._labels:
            shapes = _shapes(cells)
            rare = 2 * np.bincount(shapes)[shapes] < len(shapes)
            repeats = cells.counts[cells.codes]
            odd[rare | ((repeats == 1) & (np.median(repeats) > 1))] = _ODD_LABEL
        for name, values in self.numbers.items():
            if 2 * (blank := np.isnan(values)).sum() < len(values):
                odd[blank] = np.maximum(odd[blank], _ODD_LABEL / 2)
                if _is_text(self.block[name].type):
                    odd[_cells(self.block[name]).strays(blank)] = _WORD_AMONG_NUMBERS
        return np.pad(odd, (self.above, 0))

    @cached_property
    def classes(self) -> list[np.ndarray]:
        keys = [np.isnan(values).astype(int) for values in self.numbers.values()]
        for cells in self._labels:
            keys += [cells.codes, _shapes(cells)]
            if pc.any(pc.match_substring(cells.text, " ")).as_py():  # Total north, north total
                ends = (pc.replace_substring_regex(cells.text, cut, "") for cut in (" .*", ".* "))
                keys += [Cells(words).codes for words in ends]
        found = {}
        for key in keys:
            sizes = np.bincount(key)
            for code in np.argsort(-sizes, kind="stable")[:_MOST_CLASSES]:
                if 2 <= sizes[code] <= len(key) / 2:
                    found[(key == code).tobytes()] = np.pad(key == code, (self.above, 0))
        return list(found.values())

    @cached_property
    def _labels(self) -> list[Cells]:
        return [_cells(self.block[name]) for name in self.text]


def _shapes(cells: Cells) -> np.ndarray:
    """Tell apart the empty cells, those with a digit, and the others."""
    has_digit = np.array(pc.match_substring_regex(cells.text, r"\d"))
    return np.where(np.array(pc.equal(cells.text, "")), 2, has_digit)


class SummaryFinder:
    """Takes a table's blocks in order. `known` are a model's codings, if the rows are for one."""

    def __init__(self, first: pa.Table, known: Mapping[str, Coding] | None = None) -> None:
        self._known = known
        self._numeric: dict[str, tuple[str, str]] = {}  # each one's decimal mark and unit
        self._text: list[str] = []
        self._sums: list[np.ndarray] = []
        self._counts: list[float] = []
        self._found: list[tuple[int, str]] = []
        names = first.column_names
        # Labels stand on the left of a wide table, and the sums that matter often on the right.
        for name in dict.fromkeys([*names[:_MOST_NUMERIC], *names[::-1][: 2 * _MOST_NUMERIC]]):
            column = first[name][:_JUDGED_ROWS]
            if _is_text(column.type):
                quantities = Quantities.of(cells := _cells(column))
                unit = quantities.measured_unit()
                unread = np.isnan(quantities.values(unit=unit))
                if len(cells.strays(unread)) >= (~unread).sum():
                    self._text += [name] * (len(self._text) < _MOST_TEXT)
                    continue
                self._numeric[name] = quantities.decimal(), unit
            elif pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
                self._numeric[name] = ".", ""
        kept = [*self._numeric][: _MOST_NUMERIC // 2] + [*self._numeric][::-1][: _MOST_NUMERIC // 2]
        self._numeric = {name: self._numeric[name] for name in kept}

    def observed(self, block: pa.Table, start: int, *, whole_table: bool) -> np.ndarray:
        """Mark the block's ordinary rows. Its first is row `start` of the table, from 0."""
        summed = [name for name in self._numeric if not has_id_name(name)]
        if not summed or not len(block):
            return np.ones(len(block), bool)
        numbers = {name: self._numbers(block[name], *how) for name, how in self._numeric.items()}
        own = np.column_stack([numbers[name] for name in summed])
        values, counts = np.vstack([*self._sums, own]), np.r_[self._counts, np.ones(len(own))]
        looks = _Looks(block, self._text, numbers, above=len(self._sums))
        marked = Rows(values, counts, looks).summaries(whole_table=whole_table)
        # Later blocks meet the rows so far as two: up to the last summary, and since.
        since = np.arange(len(marked)) >= np.flatnonzero(np.r_[True, marked])[-1]
        since[: len(self._sums) // 2] = False
        parts = (~marked & ~since, since)
        found = marked[len(self._sums) :]
        self._sums = [np.nansum(values[part], axis=0) for part in parts]
        self._counts = [counts[part].sum() for part in parts]

        found[-1] |= whole_table and self._ends_in_stale_total(block, own)
        if self._known is not None:  # every row that could be an observation gets its prediction
            for row in np.flatnonzero(found).tolist():
                found[row] = looks.oddness[row] > 0 and not self._has_known_label(block, row)
        rows = np.flatnonzero(found).tolist()
        self._found += [(start + row, self._label(block, row)) for row in rows]
        observed = ~found
        if found[-1]:  # an empty row above the last summaries only sets them apart
            for row in np.flatnonzero(observed)[::-1]:
                if any(column[row].as_py() != "" for column in block.columns):
                    break
                observed[row] = False
        return observed

    def tell(self, origin: Origin) -> None:
        """Say which rows were left out, if any."""
        if rows := [f"{row + 1:,}" for row, _ in self._found]:
            where = ", ".join(rows[:5]) + (f" and {len(rows) - 5:,} more" if len(rows) > 5 else "")
            labels = listed(dict.fromkeys(label for _, label in self._found if label))
            origin.tell(
                f"Skipped a total or other summary, within or below the table, in row"
                f"{'s' * (len(rows) > 1)} {where}" + (f" ({labels})." if labels else ".")
            )

    def _ends_in_stale_total(self, block: pa.Table, values: np.ndarray) -> bool:
        """Tell a total that no longer adds up, as rows were filtered out, by its name and size."""
        for name, word in self._words(block, len(block) - 1).items():
            if _TOTAL.fullmatch(fold(word)) and _cells(block[name]).map(word.__eq__).sum() == 1:
                largest = np.abs(np.nan_to_num(values[:-1])).max(axis=0, initial=0)
                beyond = (np.abs(values[-1]) > largest).sum()
                return len(block) > 2 and 2 * beyond >= max(np.isfinite(values[-1]).sum(), 1)
        return False

    @staticmethod
    def _numbers(column: pa.ChunkedArray, decimal: str, unit: str) -> np.ndarray:
        if _is_text(column.type):
            numbers = Quantities.of(_cells(column)).values(decimal, unit)
        else:
            numbers = np.array(column.to_numpy(), dtype=float)
        return np.where(np.abs(numbers) < 1e150, numbers, np.nan)

    def _words(self, block: pa.Table, row: int) -> dict[str, str]:
        names = [name for name in block.column_names if name in self._numeric or name in self._text]
        cells = {name: block[name][row].as_py() for name in names}
        words = {name: cell.strip() for name, cell in cells.items() if isinstance(cell, str)}
        return {
            name: word
            for name, word in words.items()
            if any(map(str.isalpha, word)) and not is_gap(word)
            if name in self._text or not any(map(str.isdigit, word))
        }

    def _label(self, block: pa.Table, row: int) -> str:
        return " ".join(self._words(block, row).values())

    def _has_known_label(self, block: pa.Table, row: int) -> bool:
        """Tell whether all of a row's words are levels that the model knows."""
        words = self._words(block, row)
        codings = [(word, (self._known or {}).get(name)) for name, word in words.items()]
        return bool(words) and all(
            isinstance(coding, Category) and coding.match([word])[0] >= 0
            for word, coding in codings
        )


def without_summaries(X: pd.DataFrame, y: pd.Series) -> tuple[pd.DataFrame, pd.Series]:
    """Return a DataFrame that a program passed, and its y, as a file of them would be read."""
    if Origin.of(X):
        return X, y
    ends = sorted({*range(X.shape[1])[:_MOST_NUMERIC], *range(X.shape[1])[-_MOST_NUMERIC:]})
    columns = [(str(X.columns[j]), X.iloc[:, j]) for j in ends] + [("y", y)]
    if not pd.api.types.is_numeric_dtype(X.index) and X.index.nlevels == 1:
        columns.insert(0, ("label", X.index.to_series()))
    table = pa.table(
        {f"{k} {name}": _arrow(values) for k, (name, values) in enumerate(columns)},
    )
    finder, origin = SummaryFinder(table), Origin()
    observed = finder.observed(table, 0, whole_table=True)
    finder.tell(origin)
    return (origin.attach(X[observed]), y[observed]) if origin.notes else (X, y)


def _arrow(values: pd.Series) -> pa.Array:
    if values.dtype.kind in "iuf":
        return pa.array(values.to_numpy(dtype=float, na_value=np.nan))
    return pa.nulls(len(values)) if values.dtype.kind in "bcmM" else Cells.of(values).text


def _is_text(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def _cells(column: pa.ChunkedArray) -> Cells:
    return Cells(column.cast(pa.large_string()))
