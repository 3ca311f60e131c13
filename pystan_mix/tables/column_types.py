"""Deciding, once for a whole file, how each of its columns is read."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from .cells import Cells, casts_to_text, is_gap, is_numeric_type
from .codings import Category, Coding, Date, Number, Unscaled
from .conversion import ColumnConverter, ColumnType, ReadAs, text_cells
from .date_spellings import fits_pattern, looks_like_date
from .dates import Dates
from .encoder import Encoder
from .identifiers import has_id_name
from .names import find_column, split_names
from .number_spellings import read_quantity
from .options import TableOptions
from .origin import Origin, Spelling
from .quantities import EXACT_WHOLE_NUMBERS, Quantities

# So many cells are enough to show that a column is not numbers or dates, without reading it all.
_GLANCE_ROWS = 100


class ColumnTypes:
    """The type of each column of a file.

    It is settled by the options, else by the model that is `trained`, else by the rows of
    `first_block`. `classes` names a column that is known to be a target of classes.
    """

    def __init__(
        self,
        first_block: pa.Table,
        options: TableOptions,
        origin: Origin,
        trained: Encoder | None,
        classes: str | None = None,
    ) -> None:
        self._first_block = first_block
        self._options = options
        self._origin = origin
        self._trained = trained
        names = first_block.column_names
        self._codings: Mapping[str, Coding] = trained.codings_for(names) if trained else {}
        self._categorical = {
            find_column(names, name) for name in split_names(options.categorical, names)
        }
        self._class_column = None if classes is None else find_column(names, classes)
        self._converter = ColumnConverter(
            options, origin, self._codings, for_model=trained is not None
        )

        # The first block is converted next, so what was read to settle its types is kept.
        self._first_quantities: dict[str, Quantities] = {}
        self._types = {name: self._choose_type(name) for name in names}
        self._settle_decimal_marks()
        origin.spellings = {name: column_type.written for name, column_type in self._types.items()}

    def convert(self, block: pa.Table, rows: pd.Index) -> pd.DataFrame:
        """Return a block of the file with its columns typed, and `rows` as its index."""
        already_read = self._first_quantities if block is self._first_block else {}
        self._first_quantities = {}  # They serve only once, and would take memory for the rest.
        columns = {}
        for name, column in zip(block.column_names, block.columns, strict=True):
            columns[name] = self._converter.convert(
                column, name, self._types[name], rows, already_read.get(name)
            )
        return self._origin.attach(pd.DataFrame(columns, index=rows))

    def _choose_type(self, name: str) -> ColumnType:
        """Return a column's type. The decimal mark of numbers in text is settled afterwards."""
        column = self._first_block[name]
        if name in self._categorical or pa.types.is_dictionary(column.type):
            return ColumnType(ReadAs.AS_TYPED if name in self._codings else ReadAs.CATEGORY)
        if has_id_name(name) and not self._trained and self._has_long_numbers(column):
            return ColumnType(ReadAs.TEXT)
        if _needs_no_reading(column.type):
            return ColumnType(ReadAs.STORED)
        if name == self._class_column:
            return ColumnType(ReadAs.AS_TYPED)
        if pa.types.is_decimal(column.type):
            return ColumnType(ReadAs.NUMBER, Spelling("."))
        cells = text_cells(column, self._options)
        if self._trained:
            return self._type_for_model(name, cells)
        return self._type_from_cells(name, cells)

    def _has_long_numbers(self, column: pa.ChunkedArray) -> bool:
        """Tell whether floats would lose some digits, and so make two IDs one."""
        if not casts_to_text(column.type):
            return False
        quantities = _quantities_in(text_cells(column, self._options))
        if quantities is None:
            return False
        return bool((np.abs(quantities.values()) >= EXACT_WHOLE_NUMBERS).any())

    def _type_from_cells(self, name: str, cells: Cells) -> ColumnType:
        # The user's pattern is tried before numbers, since a date such as 20240131 is both.
        pattern = self._options.date_format
        if pattern and _all_filled_fit(cells.spellings, partial(fits_pattern, pattern=pattern)):
            return _date_type(cells, pattern)
        quantities = _quantities_in(cells)
        if quantities is not None:
            unit = quantities.measured_unit()
            if not _has_strays(quantities, unit):
                self._first_quantities[name] = quantities
                return ColumnType(ReadAs.NUMBER, Spelling(unit=unit))
        if _all_filled_fit(cells.spellings[:_GLANCE_ROWS], looks_like_date):
            return _date_type(cells, pattern)
        return ColumnType(ReadAs.TEXT)

    def _type_for_model(self, name: str, cells: Cells) -> ColumnType:
        """Only the decimal mark and the options come from the file. The codings do the rest."""
        coding = self._codings.get(name)
        pattern = self._options.date_format
        if isinstance(coding, Date) and pattern:
            return ColumnType(ReadAs.ISO_TEXT, Spelling(pattern, year=coding.middle_year))
        if isinstance(coding, Category | Date):
            return ColumnType(ReadAs.AS_TYPED)
        quantities = _quantities_in(cells)
        if quantities is None:
            return ColumnType(ReadAs.AS_TYPED)
        # The exact type is tested, since a duration is a `Number` too, but is not written as one.
        if type(coding) in (Number, Unscaled):
            self._first_quantities[name] = quantities
            unit = coding.suffix if isinstance(coding, Number) else ""
            return ColumnType(ReadAs.NUMBER, Spelling(unit=unit))
        if not _has_strays(quantities):
            # A column that is not used may still prove the decimal mark.
            self._first_quantities[name] = quantities
        return ColumnType(ReadAs.AS_TYPED)

    def _settle_decimal_marks(self) -> None:
        """Give each column of numbers its mark. One that proves none goes by the other columns."""
        proved_in_file: set[str] = set()
        for quantities in self._first_quantities.values():
            proved_in_file |= quantities.proved_marks
        for name, quantities in self._first_quantities.items():
            if self._types[name].read_as is ReadAs.NUMBER:
                proved = quantities.proved_marks or proved_in_file
                self._types[name] = self._number_type(name, proved)

    def _number_type(self, name: str, proved_marks: set[str]) -> ColumnType:
        """Take the decimal mark from the option, the file's numbers, the model or the separator."""
        unit = self._types[name].written.unit

        def with_mark(decimal: str | None, unclear_marks: str = "") -> ColumnType:
            return ColumnType(ReadAs.NUMBER, Spelling(decimal, unit), unclear_marks)

        if self._options.decimal:
            return with_mark(self._options.decimal)
        if len(proved_marks) == 1:
            (proved_mark,) = proved_marks
            return with_mark(proved_mark)
        if proved_marks:
            return with_mark(None, unclear_marks=".,")

        # Commas between fields suggest decimal points; semicolons are used with either mark.
        sep = self._origin.sep
        coding = self._codings.get(name)
        trained_mark = coding.spelling if isinstance(coding, Number) else None
        if self._trained and trained_mark:
            if sep != self._trained.sep and _is_unusual_pairing(sep, trained_mark):
                return with_mark(".", unclear_marks=",")
            return with_mark(trained_mark)
        if sep == ",":
            return with_mark(".")
        if sep == ";":
            return with_mark(None, unclear_marks=".,")
        return with_mark(None, unclear_marks=",")


def _is_unusual_pairing(sep: str | None, decimal: str) -> bool:
    """Tell whether a file with this separator more often has the other decimal mark."""
    if sep == ",":
        return decimal == ","
    return sep == ";" and decimal == "."


def _needs_no_reading(arrow_type: pa.DataType) -> bool:
    """Tell whether the file stores a column as numbers, booleans or times, and not as text."""
    return (
        is_numeric_type(arrow_type)
        or pa.types.is_boolean(arrow_type)
        or pa.types.is_timestamp(arrow_type)
        or pa.types.is_duration(arrow_type)
    )


def _all_filled_fit(spellings: list[str], fits: Callable[[str], bool]) -> bool:
    """Tell whether some cells are not gaps, and all of those fit."""
    if all(is_gap(cell) for cell in spellings):
        return False
    return all(is_gap(cell) or fits(cell) for cell in spellings)


def _quantities_in(cells: Cells) -> Quantities | None:
    """Read a column as numbers, unless its first cells show that it is something else."""
    plain_column = Quantities.if_plain(cells)
    if plain_column is not None:
        return plain_column
    first_cells = cells.text[:_GLANCE_ROWS].to_pylist()
    if all(is_gap(cell) or read_quantity(cell).is_number for cell in first_cells):
        return Quantities.of(cells)
    return None


def _has_strays(quantities: Quantities, unit: str = "") -> bool:
    """Tell whether any cell is neither a gap nor a number that is bare or in this unit."""
    unread = np.isnan(quantities.values(unit=unit))
    return len(quantities.cells.strays(unread)) > 0


def _date_type(cells: Cells, pattern: str | None) -> ColumnType:
    """Record the order, zone and middle year of these dates, so that later blocks agree."""
    dates = Dates.of(cells, pattern)
    times = dates.times[~np.isnat(dates.times)]
    years = times.astype("datetime64[Y]").astype(int) + 1970
    middle_year = int(years.min() + years.max() + 1) // 2 if len(years) else None
    return ColumnType(ReadAs.DATE, Spelling(dates.spelling, zone=dates.zone, year=middle_year))
