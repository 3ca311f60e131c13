"""A column of text as numbers, and what it shows of its decimal mark and its unit."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from math import nan

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .cells import MISSING_ARRAY, Cells
from .number_spellings import has_currency, is_currency, read_quantity, unit_key

# With no more values than this, "5 mg" and "10 mg" are better taken as levels.
FEW_MEASUREMENTS = 5
# From here on, a float cannot tell one whole number from the next.
EXACT_WHOLE_NUMBERS = 2**53

# In a number such as 1.234, the mark may equally well separate thousands.
_MAY_BE_THOUSANDS = r"^[-+]?[1-9]\d?\d?\.\d{3}$"
# A cast goes through the whole column even if its first cell fails, which is slow past this length.
_LONG_COLUMN_ROWS = 1000
# So many of a long column's first cells are cast beforehand, to rule out text cheaply.
_TRIAL_ROWS = 20


@dataclass(frozen=True, eq=False)
class Quantities:
    """A column's numbers under each decimal mark, with NaN where that cannot be a cell's mark.

    `units` are the distinct units, of which the first is always "". `unit_codes` has each row's
    position among them. `unit_first` says whether any unit stands before its number.
    """

    cells: Cells
    point: np.ndarray
    comma: np.ndarray
    units: tuple[str, ...]
    unit_codes: np.ndarray
    unit_first: bool = False

    @classmethod
    def of(cls, cells: Cells) -> "Quantities":
        """Read any column."""
        plain_column = cls.if_plain(cells)
        if plain_column is not None:
            return plain_column
        quantities = [read_quantity(cell) for cell in cells.spellings]
        code_of_unit = {"": 0}
        unit_codes = []
        for quantity in quantities:
            unit = quantity.unit if quantity.is_number else ""
            if unit not in code_of_unit:
                code_of_unit[unit] = len(code_of_unit)
            unit_codes.append(code_of_unit[unit])
        return cls(
            cells,
            point=np.array([quantity.point for quantity in quantities], float)[cells.codes],
            comma=np.array([quantity.comma for quantity in quantities], float)[cells.codes],
            units=tuple(code_of_unit),
            unit_codes=np.array(unit_codes, int)[cells.codes],
            unit_first=any(quantity.unit_first and quantity.is_number for quantity in quantities),
        )

    @classmethod
    def if_plain(cls, cells: Cells) -> "Quantities | None":
        """Read the usual column, of digits and one mark, without a loop in Python.

        Any other column gives None.
        """
        point = _floats(cells.text)
        if point is not None:
            comma = _if_point_separates_thousands(cells.text, point)
        else:
            if pc.any(pc.match_substring(cells.text, ".")).as_py():
                return None
            with_points = pc.replace_substring(cells.text, ",", ".")
            numbers = _floats(with_points)
            if numbers is None:
                return None
            comma = numbers
            point = _if_point_separates_thousands(with_points, comma)
        return cls(cells, point, comma, units=("",), unit_codes=np.zeros(len(cells), int))

    @cached_property
    def readable(self) -> np.ndarray:
        """The rows that hold a number, with any unit or none."""
        return ~(np.isnan(self.point) & np.isnan(self.comma))

    def values(self, decimal: str = ".", unit: str = "") -> np.ndarray:
        """Return the numbers that are bare or in this unit, and NaN for all other cells.

        `decimal` settles those like 1,234. If no unit is given, one currency is allowed.
        """
        if decimal == ",":
            numbers = np.where(np.isnan(self.comma), self.point, self.comma)
        else:
            numbers = np.where(np.isnan(self.point), self.comma, self.point)
        if len(self.units) > 1:
            wanted_key = unit_key(unit or self.currency)
            is_allowed = [not written or unit_key(written) == wanted_key for written in self.units]
            numbers[~np.array(is_allowed)[self.unit_codes]] = nan
        return numbers

    @property
    def currency(self) -> str:
        """The first currency sign in the column, or ""."""
        return next(filter(is_currency, self.units), "")

    @property
    def proved_marks(self) -> set[str]:
        """The decimal marks that some cell proves: 1.5 and 1,234,567 both prove a point."""
        fits_point = ~np.isnan(self.point)
        fits_comma = ~np.isnan(self.comma)
        marks = set()
        if (fits_point & ~fits_comma).any():
            marks.add(".")
        if (fits_comma & ~fits_point).any():
            marks.add(",")
        return marks

    def decimal(self, otherwise: str | None = None) -> str:
        """Return the one mark that the cells prove, or `otherwise`, or a point."""
        marks = self.proved_marks
        if len(marks) == 1:
            return marks.pop()
        return otherwise or "."

    def ambiguous(self, marks: str) -> np.ndarray:
        """Mark the cells like 1,234, which one of `marks` makes either about one or a thousand."""
        # The mark that such a cell holds is the one under which it is the smaller number.
        point = np.abs(self.point)
        comma = np.abs(self.comma)
        is_ambiguous = np.zeros(len(point), bool)
        if "." in marks:
            is_ambiguous |= point < comma
        if "," in marks:
            is_ambiguous |= comma < point
        return is_ambiguous

    def unit_counts(self) -> Counter[str]:
        """Count the rows in each unit, under its first spelling. Bare numbers are left out."""
        first_spellings: dict[str, str] = {}
        counts: Counter[str] = Counter()
        rows_per_unit = np.bincount(self.unit_codes)
        for unit, n_rows in zip(self.units[1:], rows_per_unit[1:], strict=True):
            spelling = first_spellings.setdefault(unit_key(unit), unit)
            counts[spelling] += int(n_rows)
        return counts

    def common_unit(self) -> str:
        """Return the unit that most of the numbers have, else their currency, else ""."""
        counts = self.unit_counts()
        if len(counts) == 1 and 2 * counts.total() > self.readable.sum():
            return next(iter(counts))
        return self.currency

    def measured_unit(self) -> str:
        """Return the common unit, or "" if it more likely makes the cells levels or codes."""
        unit = self.common_unit()
        if not unit or is_currency(unit):
            return unit
        numbers = self.values(self.decimal(), unit)
        numbers = numbers[np.isfinite(numbers)]
        distinct = np.unique(numbers)
        if len(distinct) <= FEW_MEASUREMENTS:
            return ""
        if not self.unit_first or any(map(has_currency, unit.split())):
            return unit
        return unit if self._are_amounts(distinct, len(numbers)) else ""

    def _are_amounts(self, distinct: np.ndarray, n_numbers: int) -> bool:
        """Tell whether numbers that follow some letters measure anything.

        "USD 12.50" is a price, but "v1.2" and "Site 7" are levels, and "P17" is a code.
        """
        first_row_with_unit = np.argmax(self.unit_codes > 0)
        is_spaced = " " in self.cells.spellings[self.cells.codes[first_row_with_unit]]
        values_recur = 2 * len(distinct) <= n_numbers
        has_fractions = (distinct % 1 != 0).any()
        if has_fractions:
            return is_spaced or not values_recur
        are_serial_numbers = np.ptp(distinct) < 2 * len(distinct)
        return is_spaced and not values_recur and not are_serial_numbers


def is_among(numbers: np.ndarray, codes: Iterable[str], decimal: str | None) -> np.ndarray:
    """Mark the numbers that are one of these codes, however spelt: -999 or -999.0."""
    code_values = Quantities.of(Cells.of(codes)).values(decimal or ".")
    if numbers.dtype.kind == "f":
        # A code such as -99.9 is another number in single precision.
        code_values = code_values.astype(numbers.dtype)
    return np.isin(numbers, code_values)


def _floats(text: pa.Array) -> np.ndarray | None:
    """Return a column with decimal points as floats, or None if any cell cannot be cast."""
    if len(text) > _LONG_COLUMN_ROWS and _floats(text[:_TRIAL_ROWS]) is None:
        return None
    missing = pc.is_in(pc.ascii_lower(text), MISSING_ARRAY)
    try:
        numbers = pc.if_else(missing, pa.scalar(None, text.type), text).cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return np.array(numbers.to_numpy(zero_copy_only=False), dtype=float)


def _if_point_separates_thousands(text: pa.Array, numbers: np.ndarray) -> np.ndarray:
    """Return the other reading of `numbers`, which were read from `text` with a decimal point.

    In it 12 stays 12, 1.234 becomes 1234, and 1.5 is no number.
    """
    has_point = _to_mask(pc.match_substring(text, "."))
    may_be_thousands = _to_mask(pc.match_substring_regex(text, _MAY_BE_THOUSANDS))
    other_reading = numbers.copy()
    other_reading[has_point] = nan
    other_reading[may_be_thousands] = np.round(1000 * numbers[may_be_thousands])
    return other_reading


def _to_mask(flags: pa.Array) -> np.ndarray:
    return np.array(flags.to_numpy(zero_copy_only=False))
