"""The spellings of dates, and what a column must settle: their order, century and time zone."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta, timezone
from math import nan
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from .cells import Cells, plain

# The ways to read 01/02/2024, and Jan-20. A strftime pattern can stand in their place.
DAY_FIRST, MONTH_FIRST = "day first", "month first"
MONTH_AND_YEAR, DAY_AND_MONTH = "as a month and a year", "as a day and a month"
SEVERAL_ZONES = "several"

_USUAL_CENTURY = 1950  # two-digit years fall in the hundred years from this one
_YEAR_OF_NONE = 2000  # for a date without one: a leap year, so that 29 February exists
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {"sept": 9} | {
    name[:length]: number for number, name in enumerate(_MONTHS.split(), 1) for length in (3, None)
}
_PIECES = {
    "Y": r"(?P<year>\d{4})",
    "y": r"(?P<year>\d\d|\d{4})",
    "m": r"(?P<month>\d\d?)",
    "b": rf"(?P<month>{'|'.join(_MONTH_NUMBERS)})\.?",
    "d": r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?",
    "q": r"q(?P<quarter>[1-4])",
    "A": r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?,? )?",
    "T": r"(?:(?:t|,? +|:| at )(?P<hour>\d\d?)[:.](?P<minute>\d\d)"
    r"(?:[:.](?P<second>\d\d(?:[.,]\d+)?))? ?(?:(?P<half>[ap])\.?m\.?)?"
    r" ?(?P<zone>z|utc|gmt|(?:utc|gmt)?[-+]\d\d?(?::?\d\d)?)?)?",
}
_FORMS = [
    re.compile(re.sub("%(.)", lambda code: _PIECES[code[1]], form))
    for form in (
        r"%Y[-/.年] ?%m[-/.月] ?%d日?%T",
        r"%A(?P<one>\d\d?)(?P<mark>[-/]|\.(?=\d\d\.|\d\.\d{4})|\. )(?P<other>\d\d?)(?P=mark)%y%T",
        r"%A%d[- /]?%b,?[- /]?%y%T",
        r"%A%b[- ]%d(?:,? |-)%y%T",
        r"%Y[- /]%b(?:[- /]%d)?%T",
        r"%b,?[- /]?%Y",
        r"%Y[-/m年](?P<month>\d\d|(?<=[m年])\d)月?",
        r"%m/%Y",
        r"%Y[- ]?%q",
        r"%q[- /]?%Y",
        r"%Y-?w(?P<week>\d\d)",
        r"%b(?P<mark>[- /]'?|')(?P<number>\d\d?)",
        r"(?P<number>\d\d?)[- /]%b",
    )
]
_NAT = np.iinfo(np.int64).min
_EPOCH = date(1970, 1, 1).toordinal()

_Day = tuple[int, int, int]  # a year below 100 still lacks its century


class _Written(NamedTuple):
    """One cell: its day under each order that could apply, or under "" if there is no doubt."""

    days: dict[str, _Day]
    usual: str = ""  # the order that this punctuation has by custom
    microseconds: int = 0
    offset: float = nan  # seconds east of UTC


def looks_like_date(cell: str) -> bool:
    """Tell whether a cell has the shape of a date, whether or not it is a valid one."""
    return _read(cell) is not None


def fits_pattern(cell: str, pattern: str) -> bool:
    """Tell whether a cell is a date in this strftime pattern."""
    return _by_pattern(cell, pattern) is not None


@dataclass(frozen=True, eq=False)
class Dates:
    """A column's times on the wall clock, NaT where unread, and how they were written."""

    times: np.ndarray
    offsets: np.ndarray  # seconds east of UTC, or NaN
    in_doubt: np.ndarray  # the rows that only lack an order
    spelling: str | None

    @classmethod
    def of(cls, cells: Cells, spelling: str | None = None, year: int | None = None) -> "Dates":
        """Read by `spelling`, unless the cells prove another order.

        A two-digit year gets the century that is nearest `year`, if that is given.
        """
        pattern = spelling if spelling and "%" in spelling else None
        if not pattern and (times := _iso_times(cells)) is not None:
            return cls(times, np.full(len(cells), nan), np.zeros(len(cells), bool), spelling)
        read = [(pattern and _by_pattern(c, pattern)) or _read(c) for c in cells.spellings]
        written = [each for each in read if each]
        order = _order(written, _order_in(pattern) if pattern else spelling)
        days = [each and _day(each, order) for each in read]
        first_year = _first_year([day[0] for day in days if day]) if year is None else year - 50
        pairs = list(zip(read, days, strict=True))
        ticks = [_ticks(each, day, first_year) if each and day else _NAT for each, day in pairs]
        in_doubt = [bool(each and each.days and not day and not order) for each, day in pairs]
        return cls(
            np.array(ticks, np.int64).view("datetime64[us]")[cells.codes],
            np.array([each.offset if each else nan for each in read], float)[cells.codes],
            np.array(in_doubt, bool)[cells.codes],
            pattern or order,
        )

    @property
    def zone(self) -> str | None:
        """The one offset that the cells state, as "+01:00"; or `SEVERAL_ZONES`; or None."""
        offsets = np.unique(self.offsets[~np.isnan(self.offsets)])
        if len(offsets) != 1:
            return SEVERAL_ZONES if len(offsets) else None
        return zone_name(timezone(timedelta(seconds=offsets[0])))

    def in_utc(self, zone: str | None) -> np.ndarray:
        """Return the instants. Times without an offset are in `zone`, or NaT if it is unclear."""
        stated = ~np.isnan(self.offsets)
        shifts = (1e6 * np.nan_to_num(self.offsets)).astype("timedelta64[us]")
        if stated.all() or zone in (None, "UTC"):
            return self.times - shifts
        if zone == SEVERAL_ZONES:
            return np.where(stated, self.times - shifts, np.datetime64("NaT", "us"))
        # When the clocks go back, an hour comes twice. The first is taken.
        local = pd.DatetimeIndex(self.times).tz_localize(
            zone, ambiguous=np.ones(len(stated), bool), nonexistent="shift_forward"
        )
        return np.where(stated, self.times - shifts, local.tz_convert(None).to_numpy("M8[us]"))


def zone_name(zone: object) -> str:
    """Return a name by which pandas finds a `tzinfo` again, or else `SEVERAL_ZONES`."""
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return str(name)
    offset = zone.utcoffset(None) if hasattr(zone, "utcoffset") else None
    return SEVERAL_ZONES if offset is None else str(timezone(offset))


def _iso_times(cells: Cells) -> np.ndarray | None:
    """Read the usual column, of ISO 8601 without zones, with no loop in Python."""
    try:
        cells.text[:1].cast(pa.timestamp("us"))
        return cells.text.cast(pa.timestamp("us")).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def _read(cell: str) -> _Written | None:
    if len(cell) > 60:
        return None
    cell = plain(cell).lower()
    found = next(filter(None, (form.fullmatch(cell) for form in _FORMS)), None)
    if not found:
        return None
    parts = {name: text for name, text in found.groupdict().items() if text}
    days, usual = _days(parts)
    clock = _clock(parts)
    valid = {order: day for order, day in days.items() if clock is not None and _exists(day)}
    return _Written(valid, usual, clock or 0, _offset(parts.get("zone")))


def _days(parts: dict[str, str]) -> tuple[dict[str, _Day], str]:
    year, text = int(parts.get("year", 0)), parts.get("month", "1")
    month = _MONTH_NUMBERS.get(text) or int(text)
    if "one" in parts:
        one, other = int(parts["one"]), int(parts["other"])
        days = {DAY_FIRST: (year, other, one), MONTH_FIRST: (year, one, other)}
        return days, DAY_FIRST if "." in parts["mark"] else ""
    if "number" in parts:
        number, mark = int(parts["number"]), parts.get("mark", " ")
        days = {MONTH_AND_YEAR: (number, month, 1)} if len(parts["number"]) == 2 else {}
        days |= {} if "'" in mark else {DAY_AND_MONTH: (_YEAR_OF_NONE, month, number)}
        return days, DAY_AND_MONTH if mark == " " else MONTH_AND_YEAR
    if "week" in parts:
        with suppress(ValueError):
            return {"": date.fromisocalendar(year, int(parts["week"]), 1).timetuple()[:3]}, ""
        return {}, ""
    if "quarter" in parts:
        month = 3 * int(parts["quarter"]) - 2
    elif "day" not in parts and month == (year + 1) % 100 and not 1 <= month <= 12:
        month = 12  # a season, such as 2019-20
    return {"": (year, month, int(parts.get("day", 1)))}, ""


def _exists(day: _Day) -> bool:
    try:
        return bool(date(day[0] if day[0] >= 100 else 2000 + day[0], *day[1:]))
    except ValueError:
        return False


def _clock(parts: dict[str, str]) -> int | None:
    hour, minute = int(parts.get("hour", 0)), int(parts.get("minute", 0))
    whole, _, fraction = parts.get("second", "0").replace(",", ".").partition(".")
    if "half" in parts and hour <= 12:
        hour = hour % 12 + 12 * (parts["half"] == "p")
    if hour > 24 or minute > 59 or int(whole) > 60:
        return None
    return (3600 * hour + 60 * minute + int(whole)) * 10**6 + int(fraction[:6].ljust(6, "0"))


def _offset(zone: str | None) -> float:
    if zone is None:
        return nan
    if not (found := re.search(r"([-+])(\d\d?):?(\d\d)?$", zone)):
        return 0.0
    return float(f"{found[1]}{3600 * (int(found[2]) % 24) + 60 * (int(found[3] or 0) % 60)}")


def _by_pattern(cell: str, pattern: str) -> _Written | None:
    try:
        found = datetime.strptime(cell, pattern)
    except ValueError:
        return None
    seconds = 3600 * found.hour + 60 * found.minute + found.second
    offset = found.utcoffset()
    return _Written(
        {"": (found.year % 100 if "%y" in pattern else found.year, found.month, found.day)},
        microseconds=seconds * 10**6 + found.microsecond,
        offset=nan if offset is None else offset.total_seconds(),
    )


def _order_in(pattern: str) -> str | None:
    return DAY_FIRST if re.match("%d.%m", pattern) else MONTH_FIRST if pattern[:2] == "%m" else None


def _order(written: list[_Written], known: str | None) -> str | None:
    """Return the order that the cells prove, or else the one that is known or customary."""
    doubtful = [each for each in written if each.days and "" not in each.days]
    proofs = Counter(next(iter(each.days)) for each in doubtful if len(each.days) == 1)
    possible = {order for each in doubtful for order in each.days}
    if not doubtful or proofs[known or ""] or (known in possible and not proofs):
        return known
    if proofs:
        return proofs.most_common(1)[0][0]
    if possible == {MONTH_AND_YEAR, DAY_AND_MONTH}:
        return _denser(doubtful)
    return next((each.usual for each in doubtful if each.usual), None)


def _denser(written: list[_Written]) -> str | None:
    """Tell Jan-20, Feb-20, ... from Jan-20, Jan-21, ...: the right reading leaves fewer holes."""
    numbers, months, _ = np.array([each.days[MONTH_AND_YEAR] for each in written]).T
    if not np.ptp(numbers) or not np.ptp(months):  # the two readings put the rows in one order
        return written[0].usual
    in_months, in_days = np.ptp(12 * numbers + months), np.ptp(31 * months + numbers)
    if 2 * min(in_months, in_days) > max(in_months, in_days):
        return None
    return MONTH_AND_YEAR if in_months < in_days else DAY_AND_MONTH


def _day(written: _Written, order: str | None) -> _Day | None:
    days = written.days
    if order and "" not in days:
        return days.get(order)
    return next(iter(days.values())) if len(set(days.values())) == 1 else None


def _first_year(years: list[int]) -> int:
    """Start the century in the widest gap between the two-digit years, so that none is cut off."""
    short = np.unique([(year - _USUAL_CENTURY) % 100 for year in years if year < 100])
    gaps = np.diff(short)
    if not len(gaps) or gaps.max() <= 100 - np.ptp(short):
        return _USUAL_CENTURY
    return _USUAL_CENTURY + int(short[gaps.argmax() + 1]) - 100


def _ticks(written: _Written, day: _Day, first_year: int) -> int:
    year = day[0] if day[0] >= 100 else max(first_year + (day[0] - first_year) % 100, 1)
    days = date(min(year, 9999), day[1], 1).toordinal() + day[2] - 1 - _EPOCH
    return days * 86_400_000_000 + written.microseconds
