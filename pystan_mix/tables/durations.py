"""The spellings of durations and of times of day, both of which are read as seconds."""

import re
from math import isnan, nan

from .cells import plain

# A column with this spelling reads 59:30 as minutes and seconds, and not as hours and minutes.
MINUTES_FIRST = "minutes and seconds"

_NUMBER = r"\d+(?:[.,]\d+)?"
# This is the form of a clock, as in 18:30, 1:02:15.5, 6:30 pm and 2 days 03:00:00.
_CLOCK = re.compile(
    r"(?:(?P<days>[-+]?\d+) ?d(?:ays?)?,? \+?|(?P<minus>-))?"
    # A point separates the fields only where it cannot be a decimal point: 18.00.00 or 6.30 pm.
    r"(?P<first>\d+)(?P<mark>[:h]|\.(?=\d\d\.\d\d|\d\d ?[ap]))(?P<second>[0-5]\d)"
    r"(?:(?P=mark)(?P<third>[0-5]\d))?(?P<fraction>[.,]\d+)?"
    r" ?(?:(?P<am_pm>[ap])\.?m\.?)?"
)
# The keys are the patterns of the units, in the order in which they are written.
_SECONDS_PER_UNIT = {
    "d(?:ays?)?": 86400,
    "h(?:ours?|rs?)?": 3600,
    "m(?:inutes?|ins?)?": 60,
    "s(?:econds?|ecs?)?": 1,
}
# This is the form with units, as in 1h 30min or ISO 8601's PT1H30M. Each unit has one group.
_WITH_UNITS = re.compile(
    r"(?:p(?=t|\d+d))?"
    + "".join(rf"(?:t?({_NUMBER}) ?{unit}\.?,? ?)?" for unit in _SECONDS_PER_UNIT)
)


def read_duration(cell: str, spelling: str | None = None) -> float:
    """Return a cell's seconds, or NaN."""
    cell = plain(cell).lower()
    clock = _CLOCK.fullmatch(cell)
    if clock:
        return _from_clock(clock, spelling)
    with_units = _WITH_UNITS.fullmatch(cell)
    if not with_units or not any(with_units.groups()):
        return nan
    amounts = zip(with_units.groups(), _SECONDS_PER_UNIT.values(), strict=True)
    return sum(_number(amount) * seconds for amount, seconds in amounts if amount)


def duration_spelling(spellings: list[str]) -> str | None:
    """Return `MINUTES_FIRST` if a column's cells of two fields cannot be hours and minutes.

    That is so if one has a fraction, as 1:02.5 does, or if 59:30 stands beside 1:02:15.
    """
    matches = (_CLOCK.fullmatch(plain(cell).lower()) for cell in spellings)
    clocks = [clock for clock in matches if clock]
    of_two_fields = [clock for clock in clocks if not clock["third"]]
    of_three_fields = [clock for clock in clocks if clock["third"]]
    if any(clock["fraction"] for clock in of_two_fields):
        return MINUTES_FIRST
    if not of_two_fields or not of_three_fields:
        return None
    most_hours = max(int(clock["first"]) for clock in of_three_fields)
    largest_first_of_two = max(int(clock["first"]) for clock in of_two_fields)
    if most_hours < 24 and 24 < largest_first_of_two < 60:
        return MINUTES_FIRST
    return None


def is_duration(cell: str) -> bool:
    """Tell whether a cell is a duration or a time of day."""
    return not isnan(read_duration(cell))


def on_24_hour_clock(hour: int, am_pm: str) -> int:
    """Convert an hour that is followed by "a" for a.m. or "p" for p.m."""
    if am_pm == "p":
        return hour % 12 + 12
    return hour % 12


def _from_clock(clock: re.Match[str], spelling: str | None) -> float:
    """Return the seconds of a cell in the form of a clock, or NaN if no clock could show it."""
    first_field = int(clock["first"])
    second_field = int(clock["second"])
    third_field = int(clock["third"] or 0)
    fraction = _number("0" + (clock["fraction"] or ""))
    if clock["mark"] == "." and first_field > 24:
        return nan
    if clock["am_pm"]:
        if first_field > 12:
            return nan
        first_field = on_24_hour_clock(first_field, clock["am_pm"])

    starts_with_minutes = not clock["third"] and (clock["fraction"] or spelling == MINUTES_FIRST)
    if starts_with_minutes:
        seconds = 60 * first_field + second_field + fraction
    else:
        seconds = 3600 * first_field + 60 * second_field + third_field + fraction
    if clock["minus"]:
        return -seconds
    return 86400 * int(clock["days"] or 0) + seconds


def _number(text: str) -> float:
    return float(text.replace(",", "."))
