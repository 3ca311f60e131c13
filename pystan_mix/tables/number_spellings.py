"""One cell as a number: with either decimal mark, and with a unit or a currency."""

import re
import unicodedata
from math import isnan, nan
from typing import NamedTuple

from .cells import plain


def _digits_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    """Return the pattern of a number without a sign, under one use of the two marks."""
    groups_by_mark = rf"(?:[{thousands}]\d{{3}})+"  # 1,234,567
    groups_by_space = r"(?:[ ']\d{3})+"  # 1 234 567 or 1'234'567
    indian_groups = rf"(?:[{thousands}]\d\d)+[{thousands}]\d{{3}}"  # 12,34,567
    grouped = rf"[1-9]\d{{0,2}}(?:{groups_by_mark}|{groups_by_space}|{indian_groups})"
    with_whole_part = rf"(?:\d+|{grouped})(?:[{decimal}]\d*)?"
    fraction_alone = rf"[{decimal}]\d+"
    exponent = r"(?:[eE][-+]?\d+)?"
    return re.compile(rf"(?:{with_whole_part}|{fraction_alone}){exponent}")


# Under each decimal mark, the other mark may only separate thousands.
_DIGITS = {
    ".": _digits_pattern(decimal=".", thousands=","),
    ",": _digits_pattern(decimal=",", thousands="."),
}
# `float` takes a decimal point, and nothing between the thousands.
_FOR_FLOAT = {
    ".": str.maketrans("", "", ", '"),
    ",": str.maketrans(",", ".", ". '"),
}
# A cell is split into its digits and whatever stands on either side of them.
_PARTS = re.compile(
    r"(?P<prefix>\D*?)"
    # A mark after a letter ends an abbreviation, as in Rs.12, and so does not begin the number.
    r"(?P<digits>(?:(?<![^\W\d])[.,])?\d(?:[\d.,' ]*\d)?(?:[eE][-+]?\d+)?)"
    # A dash after a mark stands for no cents, as in 12.-
    r"(?:[.,]-*)?"
    r"(?P<suffix>\D.*|)"
)
# Before a number, a unit is a few letters, as in USD or Rs.
_UNIT_BEFORE = re.compile(r"[^\W\d_]{0,5}\.?")
# After a number, a unit starts with a letter, a unit's symbol or a slash, and has up to 3 words.
_UNIT_AFTER = re.compile(r"(?:[^\W\d_]|[°℃℉‰\"'″′\u3380-\u33df]|/ ?[^\W\d_])[^\s]*(?: \D\S*){0,2}")
# More characters than this after a number are a remark, and not a unit.
_LONGEST_UNIT = 20
# A currency has one sign, and up to three letters for its country.
_LONGEST_CURRENCY = 4
_INFINITY = re.compile(r"[-+]?inf(?:inity)?", re.IGNORECASE)


class Quantity(NamedTuple):
    """One cell's number under each decimal mark, with NaN where that cannot be its mark."""

    point: float = nan
    comma: float = nan
    unit: str = ""
    unit_first: bool = False

    @property
    def is_number(self) -> bool:
        """Whether either decimal mark makes it a number."""
        return not (isnan(self.point) and isnan(self.comma))

    @property
    def value(self) -> float:
        """The number, read with a decimal point where it can be."""
        return self.comma if isnan(self.point) else self.point

    @property
    def is_bare(self) -> bool:
        """Whether it is a number with nothing around it but, at most, a currency's sign."""
        return self.is_number and (not self.unit or is_currency(self.unit))


class _Surroundings(NamedTuple):
    """What the text on either side of the digits says."""

    divisor: float = 1.0  # It is negative for a minus sign, and 100 in size for per cent.
    unit_before: str = ""
    unit_after: str = ""


def read_quantity(cell: str) -> Quantity:
    """Read one cell. If it is no number, the result is NaN under both decimal marks."""
    cell = plain(cell)
    parts = _PARTS.fullmatch(cell)
    if not parts:
        return _read_without_digits(cell)
    around = _surroundings(parts["prefix"], parts["suffix"])
    if around is None:
        return Quantity()
    return Quantity(
        point=_read_digits(parts["digits"], ".", around.divisor),
        comma=_read_digits(parts["digits"], ",", around.divisor),
        unit=f"{around.unit_before} {around.unit_after}".strip(),
        unit_first=bool(around.unit_before),
    )


def _read_without_digits(cell: str) -> Quantity:
    """Read infinity, or the "$ -" that an accountant writes for zero."""
    if _INFINITY.fullmatch(cell):
        return Quantity(point=float(cell), comma=float(cell))
    unit = cell.replace("-", "", 1).strip()
    if unit != cell and has_currency(unit):
        return Quantity(point=0.0, comma=0.0, unit=unit)
    return Quantity()


def _read_digits(digits: str, decimal: str, divisor: float) -> float:
    """Return the number under one decimal mark, or NaN if the digits rule that mark out."""
    if not _DIGITS[decimal].fullmatch(digits):
        return nan
    return float(digits.translate(_FOR_FLOAT[decimal])) / divisor


def _surroundings(prefix: str, suffix: str) -> _Surroundings | None:
    """Read the text around the digits, or return None if it shows that the cell is no number."""
    if not prefix and not suffix:
        return _Surroundings()
    is_code = prefix.endswith("-") and prefix[-2:-1].isalpha()  # ID-17 is not minus 17.
    if is_code:
        return None

    # Accountants write a negative number in brackets, or with the minus sign after it.
    is_bracketed = "(" in prefix and ")" in suffix
    if is_bracketed:
        prefix = prefix.replace("(", "", 1)
        suffix = suffix.replace(")", "", 1)
    has_minus_after = suffix.strip().startswith("-") or suffix.endswith("-")
    is_negative = is_bracketed or "-" in prefix or has_minus_after
    divisor = -1.0 if is_negative else 1.0

    unit_before = prefix.strip("-+ ")
    unit_after = suffix.strip("- ")
    if unit_after == "%":
        divisor = 100 * divisor
        unit_after = ""
    elif unit_after and suffix.startswith("-") and not has_currency(unit_after):
        return None  # The dash is a hyphen, as in 3-day or 7-Jan.
    if not (_may_stand_before(unit_before) and _may_stand_after(unit_after)):
        return None
    return _Surroundings(divisor, unit_before, unit_after)


def _may_stand_before(unit: str) -> bool:
    """Tell whether the text before a number is a currency, a few letters or nothing."""
    return has_currency(unit) or bool(_UNIT_BEFORE.fullmatch(unit))


def _may_stand_after(unit: str) -> bool:
    """Tell whether the text after a number is a currency, a rate as €/kg is, a unit or nothing."""
    numerator, _, _ = unit.partition("/")
    if not unit or has_currency(numerator):
        return True
    return len(unit) <= _LONGEST_UNIT and bool(_UNIT_AFTER.fullmatch(unit))


def is_currency(text: str) -> bool:
    """Tell whether this is a currency's sign alone."""
    return len(text) == 1 and unicodedata.category(text) == "Sc"


def has_currency(text: str) -> bool:
    """Tell whether this is a currency's sign, perhaps with a country's letters, as R$ is."""
    letters = [character for character in text if not is_currency(character)]
    has_one_sign = len(letters) == len(text) - 1
    return has_one_sign and len(text) <= _LONGEST_CURRENCY and all(map(str.isalpha, letters))


def unit_key(unit: str) -> str:
    """Return a key under which `lb`, `Lbs` and `lbs.` are the same, but not `mW` and `MW`."""
    text = unicodedata.normalize("NFKC", unit).replace(" ", "").removesuffix(".")
    key = text.casefold()
    if len(text) > 2:
        # In a shorter unit, such as ms, the s is not a plural.
        key = key.removesuffix("s")
    if len(text) <= 3 and key.startswith("m"):
        # Only its case tells milli from mega.
        return text[0] + key[1:]
    return key
