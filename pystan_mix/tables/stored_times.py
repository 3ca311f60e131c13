"""Dates and durations in Stata, SPSS and SAS, which store a number and a format to show it in."""

import re

import numpy as np

_DAY = 86_400.0  # seconds
_YEAR = 366 * _DAY
_STATA_AND_SAS_START = np.datetime64("1960-01-01", "us")
_SPSS_START = np.datetime64("1582-10-14", "us")
_FIRST_DATE = np.datetime64("0001-01-01", "us")
_LAST_DATE = np.datetime64("9999-12-31T23:59:59", "us")
_LONGEST = 10_000 * _YEAR  # beyond any date, and well within what 64 bits of microseconds hold

_STATA_FORMAT = re.compile(r"%-?(?:t([cCdwmqh])|(d))(.*)")
_STATA_DATE_PART = re.compile(r"CC|YY|NN|DD|JJJ|mon|day", re.IGNORECASE)
_STATA_MONTHS = {"m": 1, "q": 3, "h": 6}  # in each of these periods

# The names of formats, without their widths.
_SPSS_DATE = re.compile(r"[AEJS]?DATE|DATETIME|YMDHMS|QYR|MOYR|WKYR")
_SPSS_CLOCK = re.compile(r"[DM]?TIME")
_SAS_ISO = r"(?:[BE]|IS)8601"
_SAS_DAYS = re.compile(
    r"(?:DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|(?:NL)?DATE|(?:WEEK|WORD)DAT[EX]|MONYY"
    rf"|YYMON|JULIAN|YEAR|MONNAME|DOWNAME|{_SAS_ISO}DA"
)
_SAS_SECONDS = re.compile(
    rf"DATETIME|DATEAMPM|MDYAMPM|NLDATM|DT(?:DATE|MONYY|WKDATX|YEAR|YYQC)|{_SAS_ISO}(?:D[NTXZ]|LX)"
)
_SAS_CLOCK = re.compile(rf"(?:NL)?TIME|TIMEAMPM|TOD|HHMM|MMSS|HOUR|{_SAS_ISO}(?:T[MXZ]|LZ)")


def stored_times(numbers: np.ndarray, program: str, shown_as: str) -> np.ndarray | None:
    """Return the dates or durations that the numbers stand for, or None if they are only numbers.

    A number that no date from the years 1 to 9999 has gives NaT.
    """
    if program == "Stata":
        return _from_stata(numbers, shown_as)
    name = re.sub(r"\d*\.?\d*$", "", shown_as.upper())
    if program == "SPSS":
        if _SPSS_DATE.fullmatch(name):
            return _dates(numbers, _SPSS_START)
        return _clock(numbers, _SPSS_START) if _SPSS_CLOCK.fullmatch(name) else None
    if _SAS_DAYS.fullmatch(name):
        return _dates(numbers * _DAY, _STATA_AND_SAS_START)
    if _SAS_SECONDS.fullmatch(name):
        return _dates(numbers, _STATA_AND_SAS_START)
    return _clock(numbers, _STATA_AND_SAS_START) if _SAS_CLOCK.fullmatch(name) else None


def _from_stata(numbers: np.ndarray, shown_as: str) -> np.ndarray | None:
    """The letter after %t gives the unit, and the rest only how to show it."""
    parts = _STATA_FORMAT.fullmatch(shown_as)
    if not parts:
        return None
    unit, details = (parts[1] or parts[2]).lower(), parts[3]
    if unit == "c":
        read = _clock if details and not _STATA_DATE_PART.search(details) else _dates
        return read(numbers / 1000, _STATA_AND_SAS_START)
    if unit == "d":
        days = numbers
    elif unit == "w":  # each year has 52 weeks, from the first of January
        days = _days_in_months(12 * (numbers // 52)) + 7 * (numbers % 52)
    else:
        days = _days_in_months(_STATA_MONTHS[unit] * numbers)
    return _dates(days * _DAY, _STATA_AND_SAS_START)


def _days_in_months(months: np.ndarray) -> np.ndarray:
    """Return the days in so many months from the start of 1960."""
    usable = np.abs(months) * 31 * _DAY < _LONGEST
    steps = np.where(usable, months, 0).astype("int64").astype("timedelta64[M]")
    starts = _STATA_AND_SAS_START.astype("datetime64[M]") + steps
    return np.where(usable, (starts - _STATA_AND_SAS_START) / np.timedelta64(1, "D"), np.nan)


def _clock(seconds: np.ndarray, start: np.datetime64) -> np.ndarray:
    """A clock's format shows a duration, or else the time of day of instants decades from zero."""
    known = np.abs(seconds[~np.isnan(seconds)])
    are_instants = len(known) > 0 and known.min() > 20 * _YEAR
    return _dates(seconds, start) if are_instants else _durations(seconds)


def _durations(seconds: np.ndarray) -> np.ndarray:
    usable = np.abs(seconds) < _LONGEST
    ticks = np.round(1e6 * np.where(usable, seconds, 0)).astype("int64").astype("timedelta64[us]")
    return np.where(usable, ticks, np.timedelta64("NaT", "us"))


def _dates(seconds: np.ndarray, start: np.datetime64) -> np.ndarray:
    dates = start + _durations(seconds)
    return np.where(
        (dates >= _FIRST_DATE) & (dates <= _LAST_DATE), dates, np.datetime64("NaT", "us")
    )
