"""One cell as a date, under every order of day, month and year that could apply to it."""

import re
from datetime import date, datetime
from math import nan
from typing import NamedTuple

from .cells import plain
from .durations import on_24_hour_clock

# These are the two ways to read 01/02/2024. The words appear in messages and in saved models.
DAY_FIRST = "day first"
MONTH_FIRST = "month first"
# These are the two ways to read Jan-20.
MONTH_AND_YEAR = "as a month and a year"
DAY_AND_MONTH = "as a day and a month"
# A cell such as 2024-01-31 can be read in only one way, and so needs no order.
ANY_ORDER = ""

# A date without a year is put in a leap year, so that 29 February exists.
_DEFAULT_YEAR = 2000
# A cell of more characters than this is taken for text, without trying every form on it.
_LONGEST_DATE = 60
_MONTHS = "january february march april may june july august september october november december"


def _month_numbers() -> dict[str, int]:
    """Return the number of each month, under its name and its abbreviations."""
    numbers = {"sept": 9}
    for number, name in enumerate(_MONTHS.split(), start=1):
        numbers[name[:3]] = number
        numbers[name] = number
    return numbers


_MONTH_NUMBERS = _month_numbers()
# The forms below are written with these codes, much as strftime's patterns are.
_PIECES = {
    "%Y": r"(?P<year>\d{4})",
    "%y": r"(?P<year>\d\d|\d{4})",
    "%m": r"(?P<month>\d\d?)",
    "%b": rf"(?P<month>{'|'.join(_MONTH_NUMBERS)})\.?",
    "%d": r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?",
    "%q": r"q(?P<quarter>[1-4])",
    # The day of the week is optional, and is ignored.
    "%A": r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?,? )?",
    # The time of day is optional, and so are its seconds, its a.m. or p.m., and its zone.
    "%T": (
        r"(?:(?:t|,? +|:| at )(?P<hour>\d\d?)[:.](?P<minute>\d\d)"
        r"(?:[:.](?P<second>\d\d(?:[.,]\d+)?))? ?(?:(?P<am_pm>[ap])\.?m\.?)?"
        r" ?(?P<zone>z|utc|gmt|(?:utc|gmt)?[-+]\d\d?(?::?\d\d)?)?)?"
    ),
}


def _form(template: str) -> re.Pattern[str]:
    """Compile a regular expression in which the codes of `_PIECES` stand for their patterns."""
    return re.compile(re.sub("%.", lambda code: _PIECES[code.group()], template))


# A cell is read by the first of these that it fits.
_FORMS = [
    _form(r"%Y[-/.年] ?%m[-/.月] ?%d日?%T"),  # 2024-01-31
    _form(  # 31/01/2024 or 1/31/24
        r"%A(?P<left>\d\d?)(?P<mark>[-/]|\.(?=\d\d\.|\d\.\d{4})|\. )(?P<right>\d\d?)(?P=mark)%y%T"
    ),
    _form(r"%A%d[- /]?%b,?[- /]?%y%T"),  # 31 Jan 2024
    _form(r"%A%b[- ]%d(?:,? |-)%y%T"),  # January 31, 2024
    _form(r"%Y[- /]%b(?:[- /]%d)?%T"),  # 2024-Jan-31
    _form(r"%b,?[- /]?%Y"),  # Jan 2024
    _form(r"%Y[-/m年](?P<month>\d\d|(?<=[m年])\d)月?"),  # 2024-01 or 2024m1
    _form(r"%m/%Y"),  # 1/2024
    _form(r"%Y[- ]?%q"),  # 2024 Q1
    _form(r"%q[- /]?%Y"),  # Q1 2024
    _form(r"%Y-?w(?P<week>\d\d)"),  # 2024-W05
    _form(r"%b(?P<mark>[- /]'?|')(?P<day_or_year>\d\d?)"),  # Jan-20
    _form(r"(?P<day_or_year>\d\d?)[- /]%b"),  # 20-Jan
]
_OFFSET = re.compile(r"(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?$")


class Day(NamedTuple):
    """A day as it was written, which need not exist."""

    year: int
    month: int
    day: int

    @property
    def has_century(self) -> bool:
        """Whether the year is complete. The column settles the century of one below 100."""
        return self.year >= 100

    @property
    def exists(self) -> bool:
        """Whether the calendar has this day."""
        year = self.year if self.has_century else 2000 + self.year
        try:
            date(year, self.month, self.day)
        except ValueError:
            return False
        return True


class WrittenDate(NamedTuple):
    """One cell that has the shape of a date.

    `days` has its day under each order that could apply, or under `ANY_ORDER` if there is no doubt.
    It is empty if no order makes the cell a valid date.
    """

    days: dict[str, Day]
    customary_order: str | None = None  # The punctuation may suggest one.
    microseconds: int = 0  # They count from midnight.
    offset: float = nan  # It is in seconds east of UTC.

    def day_under(self, order: str | None) -> Day | None:
        """Return the day under a column's order. Without one, all the readings must agree."""
        if order and ANY_ORDER not in self.days:
            return self.days.get(order)
        distinct_days = set(self.days.values())
        return distinct_days.pop() if len(distinct_days) == 1 else None


def looks_like_date(cell: str) -> bool:
    """Tell whether a cell has the shape of a date, whether or not it is a valid one."""
    return read_date(cell) is not None


def fits_pattern(cell: str, pattern: str) -> bool:
    """Tell whether a cell is a date in this strftime pattern."""
    return read_date_by_pattern(cell, pattern) is not None


def read_date(cell: str) -> WrittenDate | None:
    """Read a cell in any of the known forms, or return None if it has none of them."""
    if len(cell) > _LONGEST_DATE:
        return None
    parts = _split(plain(cell).lower())
    if parts is None:
        return None
    days = _possible_days(parts)
    microseconds = _time_of_day(parts)
    if microseconds is None:
        # An impossible time makes the date invalid under every order.
        days = {}
        microseconds = 0
    valid_days = {order: day for order, day in days.items() if day.exists}
    return WrittenDate(
        valid_days, _customary_order(parts), microseconds, _offset(parts.get("zone"))
    )


def read_date_by_pattern(cell: str, pattern: str) -> WrittenDate | None:
    """Read a cell in this strftime pattern, or return None if it does not fit."""
    try:
        moment = datetime.strptime(cell, pattern)
    except ValueError:
        return None
    # The century of a two-digit year is for the whole column to settle, and not for strptime.
    year = moment.year % 100 if "%y" in pattern else moment.year
    seconds = 3600 * moment.hour + 60 * moment.minute + moment.second
    offset = moment.utcoffset()
    return WrittenDate(
        days={ANY_ORDER: Day(year, moment.month, moment.day)},
        microseconds=seconds * 10**6 + moment.microsecond,
        offset=nan if offset is None else offset.total_seconds(),
    )


def _split(cell: str) -> dict[str, str] | None:
    """Return the named parts that a cell has, in the first form that it fits."""
    for form in _FORMS:
        match = form.fullmatch(cell)
        if match:
            return {name: text for name, text in match.groupdict().items() if text}
    return None


def _possible_days(parts: dict[str, str]) -> dict[str, Day]:
    """Return the day under each order that the form allows. A period gives its first day."""
    year = int(parts.get("year", 0))
    month_text = parts.get("month", "1")
    month = _MONTH_NUMBERS.get(month_text) or int(month_text)
    if "left" in parts:
        left = int(parts["left"])
        right = int(parts["right"])
        return {
            DAY_FIRST: Day(year, month=right, day=left),
            MONTH_FIRST: Day(year, month=left, day=right),
        }
    if "day_or_year" in parts:
        number = int(parts["day_or_year"])
        days = {}
        if len(parts["day_or_year"]) == 2:
            days[MONTH_AND_YEAR] = Day(year=number, month=month, day=1)
        if "'" not in parts.get("mark", ""):  # An apostrophe, as in Jan '20, marks a year.
            days[DAY_AND_MONTH] = Day(year=_DEFAULT_YEAR, month=month, day=number)
        return days
    if "week" in parts:
        try:
            monday = date.fromisocalendar(year, int(parts["week"]), 1)
        except ValueError:
            return {}
        return {ANY_ORDER: Day(monday.year, monday.month, monday.day)}
    if "quarter" in parts:
        month = 3 * int(parts["quarter"]) - 2
    elif "day" not in parts and _is_season(year, month):
        month = 12
    return {ANY_ORDER: Day(year, month, int(parts.get("day", 1)))}


def _is_season(year: int, number: int) -> bool:
    """Tell whether the number after a year is no month, but the next year, as in 2019-20."""
    return number == (year + 1) % 100 and not 1 <= number <= 12


def _customary_order(parts: dict[str, str]) -> str | None:
    """Return the order that people who use this punctuation mean, if they agree on one."""
    if "left" in parts and "." in parts["mark"]:
        return DAY_FIRST
    if "day_or_year" in parts:
        return DAY_AND_MONTH if parts.get("mark", " ") == " " else MONTH_AND_YEAR
    return None


def _time_of_day(parts: dict[str, str]) -> int | None:
    """Return the microseconds since midnight, or None if there is no such time."""
    hour = int(parts.get("hour", 0))
    minute = int(parts.get("minute", 0))
    whole_seconds, _, fraction = parts.get("second", "0").replace(",", ".").partition(".")
    second = int(whole_seconds)
    if "am_pm" in parts and hour <= 12:
        hour = on_24_hour_clock(hour, parts["am_pm"])
    # The hour 24 is the end of a day, and the second 60 is a leap second.
    if hour > 24 or minute > 59 or second > 60:
        return None
    microsecond = int(fraction[:6].ljust(6, "0"))
    return (3600 * hour + 60 * minute + second) * 10**6 + microsecond


def _offset(zone: str | None) -> float:
    """Return the seconds east of UTC, or NaN if the cell states no zone."""
    if zone is None:
        return nan
    offset = _OFFSET.search(zone)
    if not offset:
        return 0.0  # The zone is Z, UTC or GMT.
    hours = int(offset["hours"]) % 24
    minutes = int(offset["minutes"] or 0) % 60
    seconds = float(3600 * hours + 60 * minutes)
    return -seconds if offset["sign"] == "-" else seconds
