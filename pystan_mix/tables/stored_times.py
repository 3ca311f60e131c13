"""Dates and durations in Stata, SPSS and SAS, which store a number and a format to show it in."""

import re

import numpy as np

# Lengths of time are in seconds here.
_DAY = 86_400.0
# A year serves only in rough bounds, so the longest is taken.
_YEAR = 366 * _DAY
# Each program counts time from a day of its own.
_STATA_AND_SAS_START = np.datetime64("1960-01-01", "us")
_SPSS_START = np.datetime64("1582-10-14", "us")
# Python's dates run from the year 1 to the year 9999.
_FIRST_DATE = np.datetime64("0001-01-01", "us")
_LAST_DATE = np.datetime64("9999-12-31T23:59:59", "us")
# This is beyond any date, and well within what 64 bits of microseconds hold.
_LONGEST = 10_000 * _YEAR

# The letter after %t gives the unit, and the rest only how to show it. %d is the same as %td.
_STATA_FORMAT = re.compile(r"%-?(?:t(?P<unit>[cCdwmqh])|(?P<short_unit>d))(?P<display>.*)")
# A display that has none of these shows only a clock.
_STATA_DATE_PART = re.compile(r"CC|YY|NN|DD|JJJ|mon|day", re.IGNORECASE)
# These units are the month, the quarter and the half-year.
_STATA_MONTHS_PER_UNIT = {"m": 1, "q": 3, "h": 6}

# A format of SPSS or SAS ends in a width, as DATE9. does. The patterns below are the names alone.
_WIDTH = re.compile(r"\d*\.?\d*$")
_SPSS_DATE = re.compile(r"[AEJS]?DATE|DATETIME|YMDHMS|QYR|MOYR|WKYR")
_SPSS_CLOCK = re.compile(r"[DM]?TIME")
# SAS's formats for ISO 8601 begin in one of these ways.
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
    format_name = _WIDTH.sub("", shown_as.upper())
    if program == "SPSS":
        return _from_spss(numbers, format_name)
    return _from_sas(numbers, format_name)


def _from_spss(seconds: np.ndarray, format_name: str) -> np.ndarray | None:
    if _SPSS_DATE.fullmatch(format_name):
        return _dates(seconds, _SPSS_START)
    if _SPSS_CLOCK.fullmatch(format_name):
        return _clock(seconds, _SPSS_START)
    return None


def _from_sas(numbers: np.ndarray, format_name: str) -> np.ndarray | None:
    if _SAS_DAYS.fullmatch(format_name):
        return _dates(numbers * _DAY, _STATA_AND_SAS_START)
    if _SAS_SECONDS.fullmatch(format_name):
        return _dates(numbers, _STATA_AND_SAS_START)
    if _SAS_CLOCK.fullmatch(format_name):
        return _clock(numbers, _STATA_AND_SAS_START)
    return None


def _from_stata(numbers: np.ndarray, shown_as: str) -> np.ndarray | None:
    parts = _STATA_FORMAT.fullmatch(shown_as)
    if not parts:
        return None
    unit = (parts["unit"] or parts["short_unit"]).lower()
    if unit == "c":  # The numbers are milliseconds.
        seconds = numbers / 1000
        shows_only_clock = parts["display"] and not _STATA_DATE_PART.search(parts["display"])
        if shows_only_clock:
            return _clock(seconds, _STATA_AND_SAS_START)
        return _dates(seconds, _STATA_AND_SAS_START)
    if unit == "d":
        days = numbers
    elif unit == "w":
        # Each year has 52 weeks, from the first of January.
        years = numbers // 52
        weeks = numbers % 52
        days = _days_in_months(12 * years) + 7 * weeks
    else:
        days = _days_in_months(_STATA_MONTHS_PER_UNIT[unit] * numbers)
    return _dates(days * _DAY, _STATA_AND_SAS_START)


def _days_in_months(months: np.ndarray) -> np.ndarray:
    """Return the days in so many months from the start of 1960."""
    usable = np.abs(months) * 31 * _DAY < _LONGEST
    steps = np.where(usable, months, 0).astype("int64").astype("timedelta64[M]")
    starts = _STATA_AND_SAS_START.astype("datetime64[M]") + steps
    days = (starts - _STATA_AND_SAS_START) / np.timedelta64(1, "D")
    return np.where(usable, days, np.nan)


def _clock(seconds: np.ndarray, start: np.datetime64) -> np.ndarray:
    """A clock's format shows a duration, or else the time of day of instants decades from zero."""
    lengths = np.abs(seconds[~np.isnan(seconds)])
    are_instants = len(lengths) > 0 and lengths.min() > 20 * _YEAR
    return _dates(seconds, start) if are_instants else _durations(seconds)


def _durations(seconds: np.ndarray) -> np.ndarray:
    usable = np.abs(seconds) < _LONGEST
    microseconds = np.round(1e6 * np.where(usable, seconds, 0)).astype("int64")
    return np.where(usable, microseconds.astype("timedelta64[us]"), np.timedelta64("NaT", "us"))


def _dates(seconds: np.ndarray, start: np.datetime64) -> np.ndarray:
    dates = start + _durations(seconds)
    in_range = (dates >= _FIRST_DATE) & (dates <= _LAST_DATE)
    return np.where(in_range, dates, np.datetime64("NaT", "us"))
