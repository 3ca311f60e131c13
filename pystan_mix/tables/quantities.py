"""The spellings of numbers: with either decimal mark, and with a unit or a currency."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from math import isnan, nan
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .cells import MISSING_ARRAY, Cells, plain

# With no more values than this, "5 mg" and "10 mg" are better taken as levels.
FEW_MEASUREMENTS = 5
EXACT_WHOLE_NUMBERS = 2**53  # from here on, a float cannot tell one from the next

_GROUPED = r"[1-9]\d{{0,2}}(?:(?:{mark}\d{{3}})+|(?:[ ']\d{{3}})+|(?:{mark}\d\d)+{mark}\d{{3}})"
_DIGITS = {
    decimal: re.compile(
        rf"(?:(?:\d+|{_GROUPED.format(mark=f'[{mark}]')})(?:[{decimal}]\d*)?|[{decimal}]\d+)"
        r"(?:[eE][-+]?\d+)?"
    )
    for decimal, mark in (".,", ",.")
}
_FOR_FLOAT = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}
# A mark after a letter ends an abbreviation, as in Rs.12. A dash after a mark stands for no cents.
_PARTS = re.compile(
    r"(\D*?)((?:(?<![^\W\d])[.,])?\d(?:[\d.,' ]*\d)?(?:[eE][-+]?\d+)?)(?:[.,]-*)?(\D.*|)"
)
_UNIT_BEFORE = re.compile(r"[^\W\d_]{0,5}\.?")
_UNIT_AFTER = re.compile(r"(?:[^\W\d_]|[°℃℉‰\"'″′\u3380-\u33df]|/ ?[^\W\d_])[^\s]*(?: \D\S*){0,2}")
_INFINITY = re.compile(r"[-+]?inf(?:inity)?", re.IGNORECASE)


class Quantity(NamedTuple):
    """One cell under each decimal mark, NaN where that cannot be its mark."""

    point: float = nan
    comma: float = nan
    unit: str = ""
    unit_first: bool = False

    @property
    def is_number(self) -> bool:
        return not (isnan(self.point) and isnan(self.comma))

    @property
    def value(self) -> float:
        """The number, read with a decimal point where it can be."""
        return self.comma if isnan(self.point) else self.point

    @property
    def is_bare(self) -> bool:
        """Whether it is a number with nothing around it but, at most, a currency's sign."""
        return self.is_number and (not self.unit or _is_currency(self.unit))


def read_quantity(cell: str) -> Quantity:
    """Read one cell."""
    cell = plain(cell)
    if not (parts := _PARTS.fullmatch(cell)):
        if _INFINITY.fullmatch(cell):
            return Quantity(float(cell), float(cell))
        unit = cell.replace("-", "", 1).strip()  # an accountant writes zero as "$ -"
        return Quantity(0.0, 0.0, unit) if unit != cell and _has_currency(unit) else Quantity()
    head, digits, tail = parts.groups()
    factor, before, after = 1.0, "", ""
    if head or tail:
        if (around := _surroundings(head, tail)) is None:
            return Quantity()
        factor, before, after = around
    point, comma = (
        float(digits.translate(_FOR_FLOAT[mark])) / factor
        if _DIGITS[mark].fullmatch(digits)
        else nan
        for mark in ".,"
    )
    return Quantity(point, comma, f"{before} {after}".strip(), bool(before))


def _surroundings(head: str, tail: str) -> tuple[float, str, str] | None:
    """Return what divides the digits, for a sign or per cent, and the units on either side."""
    if head[-1:] == "-" and head[-2:-1].isalpha():  # a code, such as ID-17
        return None
    bracketed = "(" in head and ")" in tail
    if bracketed:
        head, tail = head.replace("(", "", 1), tail.replace(")", "", 1)
    negative = bracketed or "-" in head or "-" in (tail.strip()[:1], tail[-1:])
    before, after = head.strip("-+ "), tail.strip("- ")
    divisor = -1.0 if negative else 1.0
    if after == "%":
        divisor, after = 100 * divisor, ""
    elif after and tail[0] == "-" and not _has_currency(after):  # 3-day, 7-Jan
        return None
    if not (_has_currency(before) or _UNIT_BEFORE.fullmatch(before)):
        return None
    fits = not after or _has_currency(after.partition("/")[0]) or _is_unit(after)
    return (divisor, before, after) if fits else None


def _is_unit(text: str) -> bool:
    return len(text) <= 20 and bool(_UNIT_AFTER.fullmatch(text))


def _is_currency(text: str) -> bool:
    return len(text) == 1 and unicodedata.category(text) == "Sc"


def _has_currency(text: str) -> bool:
    """Tell whether this is a currency's sign, perhaps with a country's letters, as R$ is."""
    letters = [character for character in text if not _is_currency(character)]
    return len(letters) == len(text) - 1 and len(text) <= 4 and all(map(str.isalpha, letters))


def unit_key(unit: str) -> str:
    """Return a key under which `lb`, `Lbs` and `lbs.` are the same, but not `mW` and `MW`."""
    text = unicodedata.normalize("NFKC", unit).replace(" ", "").removesuffix(".")
    key = text.casefold().removesuffix("s") if len(text) > 2 else text.casefold()
    return text[0] + key[1:] if len(text) <= 3 and key[:1] == "m" else key


@dataclass(frozen=True, eq=False)
class Quantities:
    """A column under each decimal mark. `units` are distinct, and `unit_of` has each row's."""

    cells: Cells
    point: np.ndarray
    comma: np.ndarray
    units: tuple[str, ...]
    unit_of: np.ndarray
    unit_first: bool = False

    @classmethod
    def of(cls, cells: Cells) -> "Quantities":
        if found := cls.if_plain(cells):
            return found
        read = [read_quantity(cell) for cell in cells.spellings]
        units: dict[str, int] = {"": 0}
        unit_of = [units.setdefault(q.unit, len(units)) if q.is_number else 0 for q in read]
        point, comma = np.array([q[:2] for q in read]).reshape(-1, 2)[cells.codes].T
        first = any(q.unit_first and q.is_number for q in read)
        return cls(cells, point, comma, tuple(units), np.array(unit_of, int)[cells.codes], first)

    @classmethod
    def if_plain(cls, cells: Cells) -> "Quantities | None":
        """Read the usual column, of digits and one mark, without a loop in Python."""
        text = cells.text
        for mark in ".,":
            if mark == ",":
                if pc.any(pc.match_substring(text, ".")).as_py():
                    return None
                text = pc.replace_substring(text, ",", ".")
            if (numbers := _floats(text)) is None:
                continue
            other = numbers.copy()
            other[_flags(pc.match_substring(text, "."))] = nan
            thousands = _flags(pc.match_substring_regex(text, r"^[-+]?[1-9]\d?\d?\.\d{3}$"))
            other[thousands] = np.round(1000 * numbers[thousands])
            point, comma = (numbers, other) if mark == "." else (other, numbers)
            return cls(cells, point, comma, ("",), np.zeros(len(cells), int))
        return None

    @cached_property
    def readable(self) -> np.ndarray:
        """The rows that hold a number, with any unit or none."""
        return ~(np.isnan(self.point) & np.isnan(self.comma))

    def values(self, decimal: str = ".", unit: str = "") -> np.ndarray:
        """Return the numbers that are bare or in this unit, else NaN.

        `decimal` settles those like 1,234. If no unit is given, one currency is allowed.
        """
        first, second = (self.comma, self.point) if decimal == "," else (self.point, self.comma)
        numbers = np.where(np.isnan(first), second, first)
        if len(self.units) > 1:
            key = unit_key(unit or self.currency)
            allowed = np.array([not each or unit_key(each) == key for each in self.units])
            numbers[~allowed[self.unit_of]] = nan
        return numbers

    @property
    def currency(self) -> str:
        """The first currency sign in the column, or ""."""
        return next(filter(_is_currency, self.units), "")

    @property
    def marks(self) -> set[str]:
        """The decimal marks that some cell proves: 1.5 and 1,234,567 both prove a point."""
        point, comma = ~np.isnan(self.point), ~np.isnan(self.comma)
        proofs = ((".", point & ~comma), (",", comma & ~point))
        return {mark for mark, proof in proofs if proof.any()}

    def decimal(self, otherwise: str | None = None) -> str:
        """Return the one mark that the cells prove, or `otherwise`, or a point."""
        marks = self.marks
        return marks.pop() if len(marks) == 1 else otherwise or "."

    def ambiguous(self, marks: str) -> np.ndarray:
        """Mark the cells like 1,234, which one of `marks` makes either about one or a thousand."""
        point, comma = np.abs(self.point), np.abs(self.comma)
        return (point < comma) & ("." in marks) | (comma < point) & ("," in marks)

    def unit_counts(self) -> Counter[str]:
        """Count the rows in each unit, under its first spelling."""
        spelt: dict[str, str] = {}
        found: Counter[str] = Counter()
        for unit, count in zip(self.units[1:], np.bincount(self.unit_of)[1:], strict=True):
            found[spelt.setdefault(unit_key(unit), unit)] += int(count)
        return found

    def common_unit(self) -> str:
        """Return the unit that most of the numbers have, else their currency, else ""."""
        counts = self.unit_counts()
        if len(counts) == 1 and 2 * counts.total() > self.readable.sum():
            return next(iter(counts))
        return self.currency

    def measured_unit(self) -> str:
        """Return the common unit, unless it more likely makes the cells levels or codes."""
        unit = self.common_unit()
        if not unit or _is_currency(unit):
            return unit
        numbers = self.values(self.decimal(), unit)
        numbers = numbers[np.isfinite(numbers)]
        distinct = np.unique(numbers)
        if len(distinct) <= FEW_MEASUREMENTS:
            return ""
        if not self.unit_first or any(map(_has_currency, unit.split())):
            return unit
        # "USD 12.50" is a price, but "v1.2" and "Site 7" are levels, and "P17" is a code.
        spaced = " " in self.cells.spellings[self.cells.codes[np.argmax(self.unit_of > 0)]]
        fractional, recurring = (distinct % 1 != 0).any(), 2 * len(distinct) <= len(numbers)
        if fractional:
            return unit if spaced or not recurring else ""
        serial = np.ptp(distinct) < 2 * len(distinct)
        return unit if spaced and not recurring and not serial else ""


def is_among(numbers: np.ndarray, codes: Iterable[str], decimal: str | None) -> np.ndarray:
    """Mark the numbers that are one of these codes, however spelt: -999 or -999.0."""
    values = Quantities.of(Cells.of(codes)).values(decimal or ".")
    if numbers.dtype.kind == "f":
        values = values.astype(numbers.dtype)  # -99.9 is another number in single precision
    return np.isin(numbers, values)


def _floats(text: pa.Array) -> np.ndarray | None:
    # A cast goes through the whole column even if its first cell fails.
    for part in (text[:20], text) if len(text) > 1000 else (text,):
        empty = pc.is_in(pc.ascii_lower(part), MISSING_ARRAY)
        try:
            numbers = pc.if_else(empty, pa.scalar(None, part.type), part).cast(pa.float64())
        except pa.ArrowInvalid:
            return None
    return np.array(numbers.to_numpy(zero_copy_only=False), dtype=float)


def _flags(flags: pa.Array) -> np.ndarray:
    return np.array(flags.to_numpy(zero_copy_only=False))
