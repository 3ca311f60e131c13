"""One column of any dtype as numbers, seconds or labels, or an error that points at the cell."""

import numpy as np
import pandas as pd
from pandas.api import types

from . import cells
from .names import quoted, tidy

_EPOCH = np.datetime64(0, "us")
_SECOND = np.timedelta64(1, "s")
_CURE = "Correct the cell, or name it with --missing if it marks a gap"


def describe_cell(values: pd.Series, position: int) -> str:
    """Say which cell this is and what it holds. An integer index keeps a file's row numbers."""
    index = values.index[position] if types.is_integer_dtype(values.index) else position
    value = values.iloc[position]
    shown = quoted(value) if isinstance(value, str) else "NaN" if pd.isna(value) is True else value
    return f"Column {values.name!r} has {shown} in row {index + 1} (index {index})"


def is_dated(values: pd.Series) -> bool:
    """Tell whether the dtype is one of dates."""
    return values.dtype.kind == "M" or isinstance(values.dtype, pd.PeriodDtype)


def to_numbers(
    values: pd.Series, decimal: str | None = None, cure: str = _CURE, suffix: str = ""
) -> np.ndarray:
    """Return floats, NaN where missing. Infinity is refused, and any text but the `suffix`."""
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
        numbers = _read_numbers(values, decimal, cure, suffix)
    if (infinite := np.isinf(numbers)).any():
        raise ValueError(
            f"{describe_cell(values, int(infinite.argmax()))}, and infinity cannot be used. "
            "Replace it with a finite number, or mark it as missing (NaN, or --missing inf)."
        )
    return numbers


def _read_numbers(values: pd.Series, decimal: str | None, cure: str, suffix: str) -> np.ndarray:
    text = cells.as_text(values)
    bare = cells.without_unit(text, suffix)
    numbers = cells.parse_numbers(bare, decimal or text_decimal(bare))
    if values.dtype == object:  # a real 1.234 among text is never a thousand
        real = np.array([isinstance(value, float) for value in values], dtype=bool)
        numbers[real] = values[real].to_numpy(dtype=float)
    numbers[(text.str.lower() == "true").to_numpy()] = 1.0
    numbers[(text.str.lower() == "false").to_numpy()] = 0.0
    if (stray := np.isnan(numbers) & ~cells.is_gap(text)).any():
        where = describe_cell(values, int(stray.argmax()))
        raise ValueError(f"{where}, which is not a number. {cure}.")
    return numbers


def text_decimal(text: pd.Series) -> str:
    """Return the decimal mark of a column of text: a point, unless its cells prove a comma."""
    return "," if cells.decimal_marks(text) == {","} else "."


def to_seconds(values: pd.Series, order: str | None = None) -> np.ndarray:
    """Return dates as seconds since 1970 in UTC, NaN where missing."""
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    if is_dated(values):
        dates = pd.to_datetime(values, utc=True).dt.tz_localize(None).to_numpy("datetime64[us]")
        return (dates - _EPOCH) / _SECOND
    text = cells.as_text(values)
    order = order or cells.date_order(text)
    dates = cells.parse_dates(text, order)
    if (stray := np.isnat(dates) & ~cells.is_gap(text)).any():
        position = int(stray.argmax())
        where = describe_cell(values, position)
        if order is None and len(cells.ambiguous_dates(text.iloc[[position]])):
            raise ValueError(
                f"{where}, which could have the day or the month first. Say which with "
                "--date-format, such as %d/%m/%Y or %m/%d/%Y (in Python, use pandas.to_datetime)."
            )
        raise ValueError(
            f"{where}, which is not a date{f' with the {order}' if order else ''}. {_CURE}; give "
            "an unusual spelling with --date-format, or use --categorical if these are labels."
        )
    return (dates - _EPOCH) / _SECOND


def from_seconds(seconds: np.ndarray) -> np.ndarray:
    """Invert `to_seconds`."""
    return np.round(seconds * 1e6).astype("int64").astype("datetime64[us]")


def to_labels(values: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Return each cell's position among the distinct labels (-1 where empty), and the labels."""
    text = cells.as_text(values)
    codes, labels = text.mask(text == "").factorize()
    return codes, [tidy(label) for label in labels]
