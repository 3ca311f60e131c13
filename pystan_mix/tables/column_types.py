"""Deciding, once for a whole file, how each of its columns is read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .cells import MISSING_ARRAY, Cells, casts_to_text, is_gap, is_missing
from .codings import Category, Coding, Date, Number, Unscaled
from .date_spellings import fits_pattern, looks_like_date
from .dates import Dates
from .encoder import Encoder
from .frames import to_series
from .identifiers import has_id_name
from .names import find_column, split_names
from .number_spellings import read_quantity
from .options import TableOptions
from .origin import Origin, Spelling
from .quantities import EXACT_WHOLE_NUMBERS, Quantities, is_among
from .values import describe_cell

_GLANCE_ROWS = 100  # from which a column is seen to be no numbers, without reading all of it


@dataclass(frozen=True)
class _Type:
    """How a column is read. What fails as a "number" or a "date" becomes "text", which has gaps.

    "stored" keeps a file's own type, and "typed" keeps each cell as it was typed, as does a
    "category". "pattern" is for a model's dates under `--date-format`.
    """

    kind: str
    spelt: Spelling = field(default_factory=Spelling)
    unclear_marks: str = ""  # those that leave a number like 1,234 in doubt


class ColumnTypes:
    """Settled by the options, else by the model that is `trained`, else by the rows of `first`.

    `classes` names a column that is known to be a target of classes.
    """

    def __init__(
        self,
        first: pa.Table,
        options: TableOptions,
        origin: Origin,
        trained: Encoder | None,
        classes: str | None = None,
    ) -> None:
        self._options, self._origin, self._trained = options, origin, trained
        names = first.column_names
        self._known: Mapping[str, Coding] = trained.codings_for(names) if trained else {}
        categorical = {find_column(names, n) for n in split_names(options.categorical, names)}
        self._classes = None if classes is None else find_column(names, classes)
        # The first block is converted next, so what was read to settle its types is kept.
        self._first, self._numbers = first, dict[str, Quantities]()
        self._types = {name: self._type(name, name in categorical) for name in names}
        in_file = set().union(*(numbers.proved_marks for numbers in self._numbers.values()))
        for name, numbers in self._numbers.items():
            if self._types[name].kind == "number":
                self._types[name] = self._number_type(name, numbers.proved_marks or in_file)
        origin.spellings = {name: how.spelt for name, how in self._types.items()}

    def convert(self, raw: pa.Table, rows: pd.Index) -> pd.DataFrame:
        """Return a block of the file with its columns typed, and `rows` as its index."""
        read, self._numbers = self._numbers if raw is self._first else {}, {}
        columns = {
            name: self._converted(column, name, rows, read.get(name))
            for name, column in zip(raw.column_names, raw.columns, strict=True)
        }
        return self._origin.attach(pd.DataFrame(columns, index=rows))

    def _type(self, name: str, categorical: bool) -> _Type:
        column, known = self._first[name], self._known.get(name)
        if categorical or pa.types.is_dictionary(column.type):
            return _Type("typed" if known else "category")
        if has_id_name(name) and not self._trained and self._has_long_numbers(column):
            return _Type("text")
        if not _may_be_text(column.type):
            return _Type("stored")
        if name == self._classes:
            return _Type("typed")
        if pa.types.is_decimal(column.type):
            return _Type("number", Spelling("."))
        cells, pattern = self._cells(column), self._options.date_format
        if self._trained:
            return self._type_for_model(name, cells, known)
        if pattern and _all_filled(cells.spellings, partial(fits_pattern, pattern=pattern)):
            return _date_type(cells, pattern)
        if numbers := _numbers_in(cells):
            unit = numbers.measured_unit()
            if not len(cells.strays(np.isnan(numbers.values(unit=unit)))):
                self._numbers[name] = numbers
                return _Type("number", Spelling(unit=unit))
        if _all_filled(cells.spellings[:_GLANCE_ROWS], looks_like_date):
            return _date_type(cells, pattern)
        return _Type("text")

    def _has_long_numbers(self, column: pa.ChunkedArray) -> bool:
        """Tell whether floats would lose some digits, and so make two IDs one."""
        numbers = _numbers_in(self._cells(column)) if casts_to_text(column.type) else None
        return bool(numbers and (np.abs(numbers.values()) >= EXACT_WHOLE_NUMBERS).any())

    def _type_for_model(self, name: str, cells: Cells, known: Coding | None) -> _Type:
        """Only the decimal mark and the options come from the file. The codings do the rest."""
        pattern = self._options.date_format
        if isinstance(known, Date) and pattern:
            return _Type("pattern", Spelling(pattern, year=known.middle_year))
        if not isinstance(known, Category | Date) and (numbers := _numbers_in(cells)):
            is_number = type(known) in (Number, Unscaled)
            if is_number or not len(cells.strays(np.isnan(numbers.values()))):
                self._numbers[name] = numbers  # a column that is not used may still prove the mark
            if is_number:
                return _Type("number", Spelling(unit=getattr(known, "suffix", "")))
        return _Type("typed")

    def _number_type(self, name: str, proved: set[str]) -> _Type:
        """Take the decimal mark from the option, the file's numbers, the model or the separator."""
        unit, sep = self._types[name].spelt.unit, self._origin.sep
        known = getattr(self._known.get(name), "spelling", None)
        if self._options.decimal or len(proved) == 1:
            return _Type("number", Spelling(self._options.decimal or min(proved), unit))
        if proved:
            return _Type("number", Spelling(None, unit), ".,")
        # Commas between fields suggest decimal points; semicolons are used with either mark.
        if self._trained and known:
            if sep == self._trained.sep or (sep, known) not in ((",", ","), (";", ".")):
                return _Type("number", Spelling(known, unit))
            return _Type("number", Spelling(".", unit), ",")
        if sep == ",":
            return _Type("number", Spelling(".", unit))
        return _Type("number", Spelling(None, unit), ".," if sep == ";" else ",")

    def _converted(
        self, column: pa.ChunkedArray, name: str, rows: pd.Index, numbers: Quantities | None
    ) -> np.ndarray | pd.Series:
        how, spelt = self._types[name], self._types[name].spelt
        if how.kind == "stored":
            if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
                is_label = isinstance(self._known.get(name), Category)
                if not (is_label and pa.types.is_integer(column.type)):
                    return self._without_codes(column.to_numpy())
            elif not isinstance(self._known.get(name), Category):
                return to_series(column).set_axis(rows)
        cells = numbers.cells if numbers else self._cells(column)
        if how.kind == "number":
            numbers = numbers or Quantities.of(cells)
            for row in np.flatnonzero(numbers.ambiguous(how.unclear_marks))[:1]:
                raise ValueError(
                    f"{describe_cell(_series(cells.text, rows).rename(name), row)}, whose mark "
                    "could be a decimal mark or separate thousands. Give the file's decimal mark "
                    "with --decimal '.' or --decimal ','."
                )
            values = numbers.values(spelt.spelling or ".", spelt.unit)
            if self._only_gaps(cells, np.isnan(values)):
                return self._without_codes(values)
        elif how.kind == "date":
            dates = Dates.of(cells, spelt.spelling, spelt.year)
            times, same_order = dates.in_utc(spelt.zone), spelt.spelling in (None, dates.spelling)
            if same_order and self._only_gaps(cells, np.isnat(times)):
                return times
        elif how.kind == "pattern":
            cells = _in_iso(cells, Dates.of(cells, spelt.spelling, spelt.year))
        elif how.kind == "typed" and name not in self._known:
            cells = self._without_numeric_codes(cells)
        # Among labels that were asked for as such, "NA" is one more.
        blank = MISSING_ARRAY[: None if how.kind in ("number", "date", "text") else 1]
        gaps = pc.is_in(pc.utf8_lower(cells.text), blank)
        text = _series(pc.if_else(gaps, pa.scalar(None, cells.text.type), cells.text), rows)
        if how.kind != "category":
            return text
        labels = self._origin.value_labels.get(name)
        return text.astype(pd.CategoricalDtype(list(labels.codes)) if labels else "category")

    def _only_gaps(self, cells: Cells, unread: np.ndarray) -> bool:
        # With no value beside them, "None" and "-" may be levels of a category.
        if unread.all() and not self._trained:
            return all(map(is_missing, cells.spellings))
        return not len(cells.strays(unread))

    def _cells(self, column: pa.ChunkedArray) -> Cells:
        if casts_to_text(column.type):
            cells = Cells(column.cast(pa.large_string()))
        else:
            cells = Cells.of(to_series(column))
        return cells.without(self._options.missing)

    def _without_codes(self, numbers: np.ndarray) -> np.ndarray:
        """Return floats, without the codes for missing values however spelt: -999 or -999.0."""
        floats = np.array(numbers, dtype=float)
        if self._options.missing:
            floats[is_among(numbers, self._options.missing, self._options.decimal)] = np.nan
        return floats

    def _without_numeric_codes(self, cells: Cells) -> Cells:
        """Do the same for cells that stay text."""
        if not self._options.missing:
            return cells
        numbers = Quantities.of(cells).values(self._options.decimal or ".")
        missing = is_among(numbers, self._options.missing, self._options.decimal)
        return Cells(pc.if_else(missing, pa.scalar("", cells.text.type), cells.text))


def _may_be_text(kind: pa.DataType) -> bool:
    typed = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_timestamp)
    return not any(is_kind(kind) for is_kind in (*typed, pa.types.is_duration))


def _all_filled(spellings: list[str], fits: Callable[[str], bool]) -> bool:
    """Tell whether some cells are not gaps, and all of those fit."""
    return not all(map(is_gap, spellings)) and all(is_gap(cell) or fits(cell) for cell in spellings)


def _numbers_in(cells: Cells) -> Quantities | None:
    if plain := Quantities.if_plain(cells):
        return plain
    first = cells.text[:_GLANCE_ROWS].to_pylist()
    numeric = all(is_gap(cell) or read_quantity(cell).is_number for cell in first)
    return Quantities.of(cells) if numeric else None


def _date_type(cells: Cells, spelling: str | None) -> _Type:
    dates = Dates.of(cells, spelling)
    years = dates.times[~np.isnat(dates.times)].astype("datetime64[Y]").astype(int) + 1970
    year = int(years.min() + years.max() + 1) // 2 if len(years) else None
    return _Type("date", Spelling(dates.spelling, zone=dates.zone, year=year))


def _in_iso(cells: Cells, dates: Dates) -> Cells:
    """Rewrite the dates that were read, so that they need no pattern. Others stay as they are."""
    zoned = ~np.isnan(dates.offsets)
    text = np.char.add(np.datetime_as_string(dates.in_utc(None)), np.where(zoned, "Z", ""))
    return Cells(pc.if_else(np.isnat(dates.times), cells.text, pa.array(text, cells.text.type)))


def _series(text: pa.Array, rows: pd.Index) -> pd.Series:
    return text.to_pandas().set_axis(rows)
