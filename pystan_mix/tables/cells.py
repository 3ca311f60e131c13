"""The spellings of numbers, dates and missing values.

Each function takes a column of text. A parser gives NaN or NaT for a cell that it cannot read,
and its answer for a cell never depends on the other cells.
"""

import contextlib
import re

import numpy as np
import pandas as pd
import pyarrow as pa

MISSING = (
    *("", "na", "n/a", "n.a.", "nan", "nat", "null", "<na>", "\\n"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
)
# Among numbers or dates these are gaps too, but in a category "None" or "-" can be a real level.
_PLACEHOLDER = r"[-‐–—−.?*#_/]+|none|nil|missing|unknown|n\.?d\.?|n/d|no data|not available"

_CURRENCY = "[$€£¥₹]"
_EXPONENT = r"(?:e[-+]?\d+)?"
_GROUPED = r"[1-9]\d{{0,2}}(?:(?:{mark}\d{{3}})+|(?:[ '’]\d{{3}})+|(?:{mark}\d\d)+{mark}\d{{3}})"
_NUMBER = {
    decimal: rf"[-+]?(?:(?:\d+|{_GROUPED.format(mark=f'[{mark}]')})(?:[{decimal}]\d*)?"
    rf"|[{decimal}]\d+){_EXPONENT}|[-+]?inf(?:inity)?"
    for decimal, mark in (".,", ",.")
}
_WITH_UNIT = re.compile(r"[-+−]?[\d.,]*\d (°?[^\W\d]\S{0,9})")

_TIME = (
    r"(?:(?:t|,? )\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[ap]m)? ?(?:z|utc|[-+]\d\d(?::?\d\d)?)?)?"
)
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_YEAR_FIRST = rf"\d{{4}}(?:-\d\d|[-/.]\d\d?[-/.]\d\d?{_TIME})"
_MONTH_NAMED = (
    rf"(?:[a-z]{{3,9}}, )?(?:{_DAY}[- ]?{_MONTH},?[- ]?(?:\d\d){{1,2}}"
    rf"|{_MONTH}[- ](?:{_DAY},? )?\d{{4}}){_TIME}"
)
_YEAR_LAST = rf"(?:\d\d?[-/]\d\d?[-/](?:\d\d){{1,2}}|\d\d?\.\d\d?\.\d{{4}}|\d\d\.\d\d\.\d\d){_TIME}"
_OTHER_DATE = rf"{_YEAR_FIRST}|{_MONTH_NAMED}|\d\d?/\d{{4}}|\d{{4}}[- ]?q[1-4]"


def as_text(values: pd.Series) -> pd.Series:
    """Return any column as stripped text, with "" where it is missing."""
    return values.astype("str").fillna("").str.strip()


def is_missing(text: pd.Series) -> np.ndarray:
    """Mark the cells that are missing in a column of any kind."""
    return text.str.lower().isin(MISSING).to_numpy()


def is_gap(text: pd.Series) -> np.ndarray:
    """Mark the cells that are missing in a column of numbers or dates."""
    return is_missing(text) | _matches(text.str.lower(), _PLACEHOLDER)


def parse_numbers(text: pd.Series, decimal: str = ".") -> np.ndarray:
    """Read numbers in either convention. `decimal` settles those like 1,234."""
    if decimal == ".":
        with contextlib.suppress(pa.ArrowInvalid):  # the usual case: all plain or empty
            return _floats(text.where(text != ""))
    bare = _bare_numbers(text)
    numbers = np.full(len(text), np.nan)
    for mark in ",." if decimal == "," else ".,":
        todo = np.isnan(numbers) & _matches(bare, _NUMBER[mark])
        digits = bare[todo].str.replace(f"[ '’{'.' if mark == ',' else ','}]", "", regex=True)
        numbers[todo] = _floats(digits.str.replace(",", "."))
    return np.where(_matches(text, ".*[%％]"), numbers / 100, numbers)


def decimal_marks(text: pd.Series) -> set[str]:
    """Return the decimal marks that some cell proves: 1.5 and 1,234,567 both prove a point."""
    bare = _bare_numbers(text)
    point, comma = (_matches(bare, _NUMBER[mark]) for mark in ".,")
    return {mark for mark, proof in ((".", point & ~comma), (",", comma & ~point)) if proof.any()}


def ambiguous_numbers(text: pd.Series, marks: str) -> np.ndarray:
    """Mark the cells like 1,234, which one of `marks` makes either about one or a thousand."""
    return _matches(_bare_numbers(text), rf"[-+]?[1-9]\d{{0,2}}[{marks}]\d{{3}}")


def shared_unit(text: pd.Series) -> str:
    """Return the unit that follows a number in every filled cell, as in `12 kg`, or ""."""
    text = text[~is_gap(text)]
    match = _WITH_UNIT.fullmatch(text.iloc[0]) if len(text) else None
    if not match or not text.str.endswith(match[1]).all():
        return ""
    return "" if np.isnan(parse_numbers(without_unit(text, match[1]))).any() else match[1]


def without_unit(text: pd.Series, unit: str) -> pd.Series:
    """Remove the unit from the cells that have it."""
    return text.str.removesuffix(unit).str.rstrip() if unit else text


def looks_like_date(text: pd.Series) -> np.ndarray:
    """Mark the cells that have the shape of a date, whether or not it is a valid one."""
    return _matches(text.str.lower(), f"{_YEAR_LAST}|{_OTHER_DATE}")


def date_order(text: pd.Series) -> str | None:
    """Return the order of day and month that dates like 31/01/2024 prove, if any does."""
    dates = text[_matches(text.str.lower(), _YEAR_LAST)]
    first, second = _leading_fields(dates)
    if (first > 12).any() or (second > 12).any():
        return "day first" if (first > 12).sum() >= (second > 12).sum() else "month first"
    return "day first" if _matches(dates, r"\d+\..*").any() else None


def ambiguous_dates(text: pd.Series) -> pd.Series:
    """Return the cells that are two different dates, as 01/02/2024 is."""
    dates = text[_matches(text.str.lower(), _YEAR_LAST)]
    first, second = _leading_fields(dates)
    return dates[(first != second) & (first <= 12) & (second <= 12)]


def parse_dates(text: pd.Series, order: str | None, pattern: str | None = None) -> np.ndarray:
    """Read dates as UTC: by the strftime `pattern` if given, else by their usual spellings."""
    if pattern:
        return _datetimes(text, format=pattern)
    lower = text.str.lower()
    dates = np.full(len(text), np.datetime64("NaT", "us"))
    iso = _matches(lower, _YEAR_FIRST)
    dates[iso] = _datetimes(text[iso], format="ISO8601")
    other = np.isnat(dates) & _matches(lower, _OTHER_DATE)
    dates[other] = _datetimes(text[other], format="mixed")
    year_last = np.flatnonzero(_matches(lower, _YEAR_LAST))
    first, second = _leading_fields(text.iloc[year_last])
    # pandas would swap day and month without a word where the given order is impossible.
    valid = {"day first": second <= 12, "month first": first <= 12, None: first == second}[order]
    todo = year_last[valid]
    dates[todo] = _datetimes(text.iloc[todo], format="mixed", dayfirst=order == "day first")
    return dates


def _bare_numbers(text: pd.Series) -> pd.Series:
    """Remove currency and per cent signs, and put every kind of minus in front as a hyphen."""
    if not text.str.isascii().all():
        text = text.str.normalize("NFKC").str.replace("[−–]", "-", regex=True)
    bare = text.str.lower().str.replace(f" ?{_CURRENCY} ?| ?%$", "", regex=True)
    bare = bare.str.replace(r"^\((.+)\)$", r"-\1", regex=True)
    return bare.str.replace(r"^(.+)-$", r"-\1", regex=True)


def _leading_fields(dates: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    first, second = (dates.str.replace(r"^(\d+)\D(\d+).*", g, regex=True) for g in (r"\1", r"\2"))
    return _floats(first), _floats(second)


def _matches(text: pd.Series, pattern: str) -> np.ndarray:
    return text.str.fullmatch(f"(?:{pattern})").to_numpy(dtype=bool)


def _floats(text: pd.Series) -> np.ndarray:
    return np.array(pa.array(text, pa.large_string()).cast(pa.float64()), dtype=float)


def _datetimes(text: pd.Series, **how: object) -> np.ndarray:
    dates = pd.to_datetime(text, errors="coerce", utc=True, **how)
    return dates.dt.tz_localize(None).to_numpy(dtype="datetime64[us]")
