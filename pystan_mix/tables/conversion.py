"""Converting one column of a file, once it has been settled how that column is read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .cells import MISSING_ARRAY, Cells, casts_to_text, is_missing, is_numeric_type
from .codings import Category, Coding
from .dates import Dates
from .frames import to_series
from .options import TableOptions
from .origin import Origin, Spelling
from .quantities import Quantities, is_among
from .values import describe_cell


class ReadAs(Enum):
    """What a column becomes."""

    # The file's own type is kept.
    STORED = auto()
    # The column becomes floats. If any cell fails, it is left as TEXT.
    NUMBER = auto()
    # The column becomes times in UTC. If any cell fails, it is left as TEXT.
    DATE = auto()
    # The column stays text, in which cells such as "NA" are gaps.
    TEXT = auto()
    # Each cell stays as it was typed, and only an empty one is a gap.
    AS_TYPED = auto()
    # The cells are those of AS_TYPED, in a pandas category.
    CATEGORY = auto()
    # A model's dates under `--date-format` are rewritten as text that needs no pattern.
    ISO_TEXT = auto()


@dataclass(frozen=True)
class ColumnType:
    """How a column is read."""

    read_as: ReadAs
    written: Spelling = field(default_factory=Spelling)
    unclear_marks: str = ""  # Any of these marks leaves a number like 1,234 in doubt.


def text_cells(column: pa.ChunkedArray, options: TableOptions) -> Cells:
    """Return a column of any type as text, with the codes that `--missing` names made empty."""
    if casts_to_text(column.type):
        cells = Cells(column.cast(pa.large_string()))
    else:
        cells = Cells.of(to_series(column))
    return cells.without(options.missing)


@dataclass(frozen=True)
class ColumnConverter:
    """Converts the columns of one file.

    If its rows are `for_model`, then `codings` has the model's coding of each column that it uses.
    """

    options: TableOptions
    origin: Origin
    codings: Mapping[str, Coding]
    for_model: bool

    def convert(
        self,
        column: pa.ChunkedArray,
        name: str,
        column_type: ColumnType,
        rows: pd.Index,
        quantities: Quantities | None,
    ) -> np.ndarray | pd.Series:
        """Return a column for a frame with the index `rows`.

        `quantities` are the column's, if they have been read already.
        """
        read_as = column_type.read_as
        written = column_type.written
        if read_as is ReadAs.STORED:
            stored = self._as_stored(column, name, rows)
            if stored is not None:
                return stored

        cells = quantities.cells if quantities else text_cells(column, self.options)
        if read_as is ReadAs.NUMBER:
            quantities = quantities or Quantities.of(cells)
            _refuse_unclear_marks(quantities, column_type.unclear_marks, name, rows)
            numbers = quantities.values(written.spelling or ".", written.unit)
            if self._are_gaps(cells, np.isnan(numbers)):
                return self._without_missing_codes(numbers)
        elif read_as is ReadAs.DATE:
            dates = Dates.of(cells, written.spelling, written.year)
            times = dates.in_utc(written.zone)
            keeps_order = written.spelling in (None, dates.spelling)
            if keeps_order and self._are_gaps(cells, np.isnat(times)):
                return times
        elif read_as is ReadAs.ISO_TEXT:
            cells = _in_iso(cells, Dates.of(cells, written.spelling, written.year))
        elif read_as is ReadAs.AS_TYPED and name not in self.codings:
            cells = self._text_without_missing_codes(cells)
        return self._as_text(cells, name, read_as, rows)

    def _as_stored(
        self, column: pa.ChunkedArray, name: str, rows: pd.Index
    ) -> np.ndarray | pd.Series | None:
        """Keep the file's type, or return None if the model needs the cells as labels."""
        holds_labels = isinstance(self.codings.get(name), Category)
        if holds_labels and not pa.types.is_floating(column.type):
            return None
        if is_numeric_type(column.type):
            return self._without_missing_codes(column.to_numpy())
        return to_series(column).set_axis(rows)

    def _as_text(self, cells: Cells, name: str, read_as: ReadAs, rows: pd.Index) -> pd.Series:
        if read_as in (ReadAs.NUMBER, ReadAs.DATE, ReadAs.TEXT):
            gaps = pc.is_in(pc.utf8_lower(cells.text), MISSING_ARRAY)
        else:
            # Among labels that were asked for as such, "NA" is one more.
            gaps = pc.equal(cells.text, "")
        with_gaps = pc.if_else(gaps, pa.scalar(None, cells.text.type), cells.text)
        text = _series(with_gaps, rows)
        if read_as is not ReadAs.CATEGORY:
            return text
        labels = self.origin.value_labels.get(name)
        if labels:
            # The levels keep the order of their codes.
            return text.astype(pd.CategoricalDtype(list(labels.codes)))
        return text.astype("category")

    def _are_gaps(self, cells: Cells, unread: np.ndarray) -> bool:
        """Tell whether all the cells that could not be read are only gaps."""
        # With no value beside them, "None" and "-" may be levels of a category.
        if unread.all() and not self.for_model:
            return all(map(is_missing, cells.spellings))
        return not len(cells.strays(unread))

    def _without_missing_codes(self, numbers: np.ndarray) -> np.ndarray:
        """Return floats, without the codes for missing values however spelt: -999 or -999.0."""
        floats = np.array(numbers, dtype=float)
        if self.options.missing:
            floats[is_among(numbers, self.options.missing, self.options.decimal)] = np.nan
        return floats

    def _text_without_missing_codes(self, cells: Cells) -> Cells:
        """Empty the cells whose number is a code for a missing value, however it is spelt."""
        if not self.options.missing:
            return cells
        numbers = Quantities.of(cells).values(self.options.decimal or ".")
        return cells.emptied(is_among(numbers, self.options.missing, self.options.decimal))


def _refuse_unclear_marks(quantities: Quantities, marks: str, name: str, rows: pd.Index) -> None:
    ambiguous = np.flatnonzero(quantities.ambiguous(marks))
    if len(ambiguous):
        values = _series(quantities.cells.text, rows).rename(name)
        raise ValueError(
            f"{describe_cell(values, ambiguous[0])}, whose mark could be a decimal mark or "
            "separate thousands. Give the file's decimal mark with --decimal '.' or --decimal ','."
        )


def _in_iso(cells: Cells, dates: Dates) -> Cells:
    """Rewrite the dates that were read, so that they need no pattern. Others stay as they are."""
    zone_letters = np.where(np.isnan(dates.offsets), "", "Z")
    iso_text = np.char.add(np.datetime_as_string(dates.in_utc(None)), zone_letters)
    unread = np.isnat(dates.times)
    return Cells(pc.if_else(unread, cells.text, pa.array(iso_text, cells.text.type)))


def _series(text: pa.Array, rows: pd.Index) -> pd.Series:
    return text.to_pandas().set_axis(rows)
