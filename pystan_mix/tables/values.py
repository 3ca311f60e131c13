"""One column of any dtype as numbers, seconds or labels, or an error that points at the cell."""

from functools import partial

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


def describe_cell(values: pd.Series, position: int) -> str:
    """Say which cell this is and what it holds. An integer index keeps a file's row numbers."""
    index = values.index[position] if types.is_integer_dtype(values.index) else position
    value = values.iloc[position]
    shown = quoted(value) if isinstance(value, str) else "NaN" if pd.isna(value) is True else value
    return f"Column {values.name!r} has {shown} in row {index + 1} (index {index})"


def cells_of(values: pd.Series) -> Cells:
    """Return a column that is going to be used, as text."""
    cells = Cells.of(values)
    if (position := cells.text.index(UNCOMPUTED).as_py()) >= 0:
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
    if (infinite := np.isinf(numbers)).any():
        raise ValueError(
            f"{describe_cell(values, int(infinite.argmax()))}, and infinity cannot be used. "
            "Replace it with a finite number, or mark it as missing (NaN, or --missing inf)."
        )
    return numbers


def _read_numbers(values: pd.Series, decimal: str | None, cure: str, unit: str) -> np.ndarray:
    cells = cells_of(values)
    real = np.zeros(len(values), bool)
    if values.dtype == object:  # a real 1.234 among text is never a thousand, and proves no mark
        real = np.array([isinstance(value, float) for value in values], dtype=bool)
        cells = Cells.of(values.mask(real))
    quantities = Quantities.of(cells)
    numbers = quantities.values(quantities.decimal(decimal), unit)
    numbers[real] = values[real].to_numpy(dtype=float) if real.any() else 0
    strays = cells.strays(np.isnan(numbers))
    truths = {"true": 1.0, "false": 0.0}
    numbers[strays] = cells.take(strays).each(lambda cell: truths.get(cell.lower(), np.nan), float)
    for position in strays[np.isnan(numbers[strays])][:1]:
        if quantities.readable[position] and (unit := unit or quantities.currency):
            raise ValueError(
                f"{describe_cell(values, position)}, but the column's unit is {unit!r}. Convert "
                "the numbers to one unit, or use --categorical if these are labels."
            )
        raise ValueError(f"{describe_cell(values, position)}, which is not a number. {cure}.")
    return numbers


def to_durations(values: pd.Series, spelling: str | None) -> np.ndarray:
    """Return durations or times of day as seconds, NaN where missing."""
    if values.dtype.kind in "iufm":
        return to_numbers(values)
    cells = cells_of(values)
    seconds = cells.each(partial(read_duration, spelling=spelling), float)
    for position in cells.strays(np.isnan(seconds))[:1]:
        raise ValueError(
            f"{describe_cell(values, position)}, which is not a duration or a time such as "
            f"1:30:00. {_CURE}, or use --categorical if these are labels."
        )
    return seconds


def to_seconds(
    values: pd.Series, spelling: str | None = None, zone: str | None = None, year: int | None = None
) -> tuple[np.ndarray, str | None, str | None]:
    """Return dates as seconds since 1970 in UTC, NaN where missing; their spelling; their zone.

    Times that state no zone are in `zone`, or else in the one that the others state.
    """
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    if is_dated(values):
        stamps = pd.DatetimeIndex(values)
        times = (stamps.tz_convert(None) if stamps.tz else stamps).to_numpy("datetime64[us]")
        offsets = np.full(len(times), 0.0 if stamps.tz else np.nan)
        dates = Dates(times, offsets, np.zeros(len(times), bool), None)
        stated = zone_name(stamps.tz) if stamps.tz else None
    else:
        cells = cells_of(values)
        dates = Dates.of(cells, spelling, year)
        for position in cells.strays(np.isnat(dates.times))[:1]:
            raise _not_a_date(describe_cell(values, position), dates, position)
        stated = dates.zone
    instants = dates.in_utc(zone or stated)
    if (zone or stated) == SEVERAL_ZONES:
        for position in np.flatnonzero(np.isnat(instants) & ~np.isnat(dates.times))[:1]:
            raise ValueError(
                f"{describe_cell(values, position)}, which has no time zone, and the training "
                "times had no single one. Give it an offset such as +01:00 (in Python, use "
                "tz_localize)."
            )
    return (instants - _EPOCH) / _SECOND, dates.spelling, stated


def _not_a_date(where: str, dates: Dates, position: int) -> ValueError:
    if dates.in_doubt[position]:
        return ValueError(
            f"{where}, which could be either of two dates. Say which part is the day, the month "
            "and the year with --date-format, such as %d/%m/%Y, %m/%d/%Y or %b-%y (in Python, use "
            "pandas.to_datetime)."
        )
    read = f" when read {dates.spelling}" if dates.spelling else ""
    return ValueError(
        f"{where}, which is not a date{read}. {_CURE}; give an unusual spelling with "
        "--date-format, or use --categorical if these are labels."
    )


def from_seconds(seconds: np.ndarray) -> np.ndarray:
    """Return seconds since 1970 as dates in UTC."""
    return np.round(seconds * 1e6).astype("int64").astype("datetime64[us]")


def to_labels(values: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Return each cell's position among the distinct labels, and the labels; "" where empty."""
    cells = cells_of(values)
    return cells.codes, [tidy(label) for label in cells.spellings]
