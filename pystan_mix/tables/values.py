"""One column of any dtype as numbers, seconds or labels, or an error that points at the cell."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types

from .cells import UNCOMPUTED, Cells
from .dates import SEVERAL_ZONES, Dates, zone_name
from .durations import read_duration
from .names import quoted, tidy
from .quantities import Quantities

_EPOCH = np.datetime64(0, "us")
_SECOND = np.timedelta64(1, "s")
_CURE = "Correct the cell, or name it with --missing if it marks a gap"
# A column of booleans may arrive as text, and is then still a column of numbers.
_TRUTH_VALUES = {"true": 1.0, "false": 0.0}


class Instants(NamedTuple):
    """A column of dates as numbers, and how it was written."""

    seconds: np.ndarray  # They count from 1970 in UTC, and are NaN where a date is missing.
    spelling: str | None  # It is the order or the pattern by which the cells were read.
    stated_zone: str | None


class LabelledRows(NamedTuple):
    """A column as its distinct labels, with "" for an empty cell."""

    codes: np.ndarray  # Each row has its position among the labels.
    labels: list[str]


def describe_cell(values: pd.Series, position: int) -> str:
    """Say which cell this is and what it holds. An integer index keeps a file's row numbers."""
    index = values.index[position] if types.is_integer_dtype(values.index) else position
    value = values.iloc[position]
    if isinstance(value, str):
        shown = quoted(value)
    elif pd.isna(value) is True:  # For a cell that holds a list, `isna` gives an array.
        shown = "NaN"
    else:
        shown = value
    return f"Column {values.name!r} has {shown} in row {index + 1} (index {index})"


def cells_of(values: pd.Series) -> Cells:
    """Return a column that is going to be used, as text. A formula with no result is refused."""
    cells = Cells.of(values)
    position = cells.text.index(UNCOMPUTED).as_py()
    if position >= 0:
        raise ValueError(
            f"{describe_cell(values, position)}: a formula whose result the workbook does not "
            "store. Open the workbook in a spreadsheet program and save it again, so that it does."
        )
    return cells


def is_dated(values: pd.Series) -> bool:
    """Tell whether the dtype is one of dates."""
    return values.dtype.kind == "M" or isinstance(values.dtype, pd.PeriodDtype)


def to_numbers(
    values: pd.Series, decimal: str | None = None, cure: str = _CURE, unit: str = ""
) -> np.ndarray:
    """Return floats, NaN where missing. Infinity is refused, and any text but the `unit`."""
    if values.dtype.kind == "c":
        raise ValueError(
            f"Complex data not supported: column {values.name!r} is complex. Pass its real and "
            "imaginary parts as two columns."
        )
    if values.dtype.kind in "biuf":
        numbers = values.to_numpy(dtype=float, na_value=np.nan)
    elif values.dtype.kind == "m":
        numbers = values.dt.total_seconds().to_numpy(dtype=float, na_value=np.nan)
    else:
        numbers = _read_numbers(values, decimal, cure, unit)
    infinite = np.isinf(numbers)
    if infinite.any():
        raise ValueError(
            f"{describe_cell(values, int(infinite.argmax()))}, and infinity cannot be used. "
            "Replace it with a finite number, or mark it as missing (NaN, or --missing inf)."
        )
    return numbers


def _read_numbers(values: pd.Series, decimal: str | None, cure: str, unit: str) -> np.ndarray:
    """Read a column of text, or of any objects, and refuse the first cell that is no number."""
    cells = cells_of(values)
    is_float = np.zeros(len(values), bool)
    if values.dtype == object:
        # A float 1.234 among text is never a thousand, and proves no mark, so it is kept aside.
        is_float = np.array([isinstance(value, float) for value in values], dtype=bool)
        cells = Cells.of(values.mask(is_float))
    quantities = Quantities.of(cells)
    numbers = quantities.values(quantities.decimal(decimal), unit)
    if is_float.any():
        numbers[is_float] = values[is_float].to_numpy(dtype=float)

    strays = cells.strays(np.isnan(numbers))
    numbers[strays] = cells.take(strays).map(_truth_value, float)
    unread = strays[np.isnan(numbers[strays])]
    if not len(unread):
        return numbers

    position = unread[0]
    column_unit = unit or quantities.currency
    if quantities.readable[position] and column_unit:
        raise ValueError(
            f"{describe_cell(values, position)}, but the column's unit is {column_unit!r}. Convert "
            "the numbers to one unit, or use --categorical if these are labels."
        )
    raise ValueError(f"{describe_cell(values, position)}, which is not a number. {cure}.")


def _truth_value(cell: str) -> float:
    return _TRUTH_VALUES.get(cell.lower(), np.nan)


def to_durations(values: pd.Series, spelling: str | None) -> np.ndarray:
    """Return durations or times of day as seconds, NaN where missing."""
    if values.dtype.kind in "iufm":
        return to_numbers(values)
    cells = cells_of(values)
    seconds = cells.map(partial(read_duration, spelling=spelling), float)
    strays = cells.strays(np.isnan(seconds))
    if len(strays):
        raise ValueError(
            f"{describe_cell(values, strays[0])}, which is not a duration or a time such as "
            f"1:30:00. {_CURE}, or use --categorical if these are labels."
        )
    return seconds


def to_seconds(
    values: pd.Series, spelling: str | None = None, zone: str | None = None, year: int | None = None
) -> Instants:
    """Return dates as seconds since 1970 in UTC, with their spelling and their zone.

    Times that state no zone are in `zone`, or else in the one that the others state. A two-digit
    year gets the century that is nearest `year`.
    """
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    if is_dated(values):
        stamps = pd.DatetimeIndex(values)
        dates = _dates_from_stamps(stamps)
        stated_zone = zone_name(stamps.tz) if stamps.tz else None
    else:
        dates = _dates_from_text(values, spelling, year)
        stated_zone = dates.zone

    assumed_zone = zone or stated_zone
    instants = dates.in_utc(assumed_zone)
    if assumed_zone == SEVERAL_ZONES:
        without_zone = np.flatnonzero(np.isnat(instants) & ~np.isnat(dates.times))
        if len(without_zone):
            raise ValueError(
                f"{describe_cell(values, without_zone[0])}, which has no time zone, and the "
                "training times had no single one. Give it an offset such as +01:00 (in Python, "
                "use tz_localize)."
            )
    return Instants((instants - _EPOCH) / _SECOND, dates.spelling, stated_zone)


def _dates_from_stamps(stamps: pd.DatetimeIndex) -> Dates:
    """Take over pandas' own dates. Those with a zone become UTC, and so have an offset of 0."""
    if stamps.tz:
        stamps = stamps.tz_convert(None)
        offset = 0.0
    else:
        offset = np.nan
    return Dates(
        times=stamps.to_numpy("datetime64[us]"),
        offsets=np.full(len(stamps), offset),
        in_doubt=np.zeros(len(stamps), bool),
        spelling=None,
    )


def _dates_from_text(values: pd.Series, spelling: str | None, year: int | None) -> Dates:
    """Read a column of text, and refuse the first cell that is neither a date nor a gap."""
    cells = cells_of(values)
    dates = Dates.of(cells, spelling, year)
    strays = cells.strays(np.isnat(dates.times))
    if len(strays):
        raise _not_a_date(describe_cell(values, strays[0]), dates, strays[0])
    return dates


def _not_a_date(where: str, dates: Dates, position: int) -> ValueError:
    if dates.in_doubt[position]:
        return ValueError(
            f"{where}, which could be either of two dates. Say which part is the day, the month "
            "and the year with --date-format, such as %d/%m/%Y, %m/%d/%Y or %b-%y (in Python, use "
            "pandas.to_datetime)."
        )
    when_read = f" when read {dates.spelling}" if dates.spelling else ""
    return ValueError(
        f"{where}, which is not a date{when_read}. {_CURE}; give an unusual spelling with "
        "--date-format, or use --categorical if these are labels."
    )


def from_seconds(seconds: np.ndarray) -> np.ndarray:
    """Return seconds since 1970 as dates in UTC."""
    return np.round(seconds * 1e6).astype("int64").astype("datetime64[us]")


def to_labels(values: pd.Series) -> LabelledRows:
    """Return a column of any dtype as labels, with their white space tidied."""
    cells = cells_of(values)
    return LabelledRows(cells.codes, [tidy(label) for label in cells.spellings])
