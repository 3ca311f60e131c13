"""The spellings of durations and of times of day, both of which are read as seconds."""

import re
from math import isnan, nan

from .cells import plain

MINUTES_FIRST = "minutes and seconds"  # of 59:30, which is otherwise hours and minutes

_NUMBER = r"\d+(?:[.,]\d+)?"
_CLOCK = re.compile(
    r"(?:(?P<days>[-+]?\d+) ?d(?:ays?)?,? \+?|(?P<minus>-))?"
    r"(?P<first>\d+)(?P<mark>[:h]|\.(?=\d\d\.\d\d|\d\d ?[ap]))(?P<second>[0-5]\d)"
    r"(?:(?P=mark)(?P<third>[0-5]\d))?(?P<fraction>[.,]\d+)?"
    r" ?(?:(?P<half>[ap])\.?m\.?)?"
)
_SPAN = {"d(?:ays?)?": 86400, "h(?:ours?|rs?)?": 3600, "m(?:inutes?|ins?)?": 60}
_SPAN |= {"s(?:econds?|ecs?)?": 1}
_SPANS = re.compile(  # 1h 30min, or ISO 8601's PT1H30M
    "(?:p(?=t|\\d+d))?" + "".join(rf"(?:t?({_NUMBER}) ?{unit}\.?,? ?)?" for unit in _SPAN)
)


def read_duration(cell: str, spelling: str | None = None) -> float:
    """Return a cell's seconds, or NaN."""
    cell = plain(cell).lower()
    if clock := _CLOCK.fullmatch(cell):
        return _from_clock(clock, spelling)
    spans = _SPANS.fullmatch(cell)
    if not spans or not any(spans.groups()):
        return nan
    parts = zip(spans.groups(), _SPAN.values(), strict=True)
    return sum(_number(count) * seconds for count, seconds in parts if count)


def duration_spelling(spellings: list[str]) -> str | None:
    """Return `MINUTES_FIRST` if 59:30 stands beside 1:02:15, and so cannot be a time of day."""
    clocks = [clock for cell in spellings if (clock := _CLOCK.fullmatch(plain(cell).lower()))]
    short = max((int(clock["first"]) for clock in clocks if not clock["third"]), default=0)
    long = max((int(clock["first"]) for clock in clocks if clock["third"]), default=None)
    fractions = any(clock["fraction"] and not clock["third"] for clock in clocks)
    return MINUTES_FIRST if fractions or (long is not None and long < 24 < short < 60) else None


def is_duration(cell: str) -> bool:
    return not isnan(read_duration(cell))


def _from_clock(clock: re.Match[str], spelling: str | None) -> float:
    first, second = int(clock["first"]), int(clock["second"])
    fraction = _number(f"0{clock['fraction'] or ''}")
    if (clock["mark"] == "." and first > 24) or (clock["half"] and first > 12):
        return nan
    if clock["half"]:
        first = first % 12 + 12 * (clock["half"] == "p")
    seconds = 3600 * first + 60 * second + int(clock["third"] or 0) + fraction
    if not clock["third"] and (clock["fraction"] or spelling == MINUTES_FIRST):
        seconds = 60 * first + second + fraction
    return -seconds if clock["minus"] else 86400 * int(clock["days"] or 0) + seconds


def _number(text: str) -> float:
    return float(text.replace(",", "."))
