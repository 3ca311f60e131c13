"""Choosing the scale of a training column of numbers, durations or dates."""

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd

from pystan_mix.words import counted

from .codings import Date, Dropped, Duration, Inferred, Number
from .identifiers import has_id_name, infer_numeric_id
from .origin import Spelling
from .scaling import Scaling, log_knee, on_log_scale, unskewing_knee, varies
from .values import to_durations, to_numbers, to_seconds

_STRAY_CURE = (
    "The rest of the column is mostly numbers: correct the cell, name it with --missing if it "
    "marks a gap, or give the column to --drop or --categorical (in Python, astype('category'))"
)
# A note shows no longer duration than this many seconds, since `timedelta` soon overflows.
_LONGEST_SHOWN = 1e13


def infer_number(
    values: pd.Series, style: str, written: Spelling, *, from_text: bool = False
) -> Inferred:
    """Return the coding for a column of numbers, which may yet turn out to be an ID."""
    numbers = to_numbers(values, written.spelling, _STRAY_CURE, written.unit)
    if has_id_name(values.name):
        as_id = infer_numeric_id(values, numbers)
        if as_id is not None:
            return as_id

    def describe_range(low: float, high: float) -> str:
        text = f"{_format_number(low)} to {_format_number(high)} {written.unit}".rstrip()
        if from_text:
            text += ", read from text"
        return text

    unfitted = Number.unfitted(written.spelling, written.unit)
    return _fit_coding(unfitted, numbers, style, describe_range)


def infer_duration(values: pd.Series, style: str, spelling: str | None) -> Inferred:
    """Return the coding for a column of durations or times of day."""

    def describe_range(low: float, high: float) -> str:
        return f"{_format_duration(low)} to {_format_duration(high)}, in seconds"

    seconds = to_durations(values, spelling)
    return _fit_coding(Duration.unfitted(spelling), seconds, style, describe_range)


def infer_date(values: pd.Series, style: str, written: Spelling) -> Inferred:
    """Return the coding for a column of dates. What its cells show outranks what its file did."""
    instants = to_seconds(values, written.spelling)
    spelling = instants.spelling or written.spelling
    zone = instants.stated_zone or written.zone

    def describe_range(low: float, high: float) -> str:
        text = f"{_format_day(low)} to {_format_day(high)}"
        if spelling:
            text += f", read {spelling}"
        return text

    unfitted = replace(Date.unfitted(spelling), zone=zone)
    return _fit_coding(unfitted, instants.seconds, style, describe_range)


def _fit_coding(
    unfitted: Number, numbers: np.ndarray, style: str, describe_range: Callable[[float, float], str]
) -> Inferred:
    """Complete a coding that knows only its spelling, from the column's numbers."""
    missing = np.isnan(numbers)
    present = numbers[~missing]
    n_gaps = int(missing.sum())
    if not len(present):
        return Inferred(Dropped(), "no values")
    low = float(present.min())
    high = float(present.max())
    if not varies(present):
        if not n_gaps:
            return Inferred(Dropped(), "constant")
        note = f"one value; only its {n_gaps:,} gaps are used"
        return Inferred(replace(unfitted, fill=low, indicator=True), note)

    # The values are halved first, since the median may add two of them and overflow.
    median = 2 * float(np.median(present / 2))
    # The zero of dates is arbitrary, so their logarithm would mean nothing.
    knee = 0.0 if isinstance(unfitted, Date) else _choose_knee(present, style)
    positions = on_log_scale(np.where(missing, median, numbers), knee)
    scaling = Scaling.fit(positions, box=style != "standard")
    coding = replace(unfitted, scaling=scaling, fill=median, indicator=n_gaps > 0, knee=knee)

    notes = [describe_range(low, high)]
    if knee > 0:
        notes.append("on a log scale")
    is_wild = (positions < scaling.core_low) | (positions > scaling.core_high)
    n_wild = int(is_wild[~missing].sum())
    if n_wild:
        notes.append(f"{counted(n_wild, 'extreme value')} pulled in")
    if n_gaps:
        notes.append(f"{n_gaps:,} missing, filled with the median and flagged")
    return Inferred(coding, "; ".join(notes))


def _choose_knee(numbers: np.ndarray, style: str) -> float:
    """Return the knee of a log scale for these numbers, or 0 if they stay on a straight one."""
    knee = log_knee(numbers)
    if style == "unskewed" and not knee:
        return unskewing_knee(numbers)
    return knee


def _format_number(value: float) -> str:
    """Write millions out in full, since an exponent is harder to read."""
    if 1e6 <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value:.6g}"


def _format_duration(seconds: float) -> str:
    """Put any sign in front, since `timedelta` would show minus an hour as "-1 day, 23:00:00"."""
    length = timedelta(seconds=round(min(abs(seconds), _LONGEST_SHOWN), 3))
    sign = "-" if seconds < 0 else ""
    return f"{sign}{length}"


def _format_day(seconds: float) -> str:
    day = np.datetime64(int(seconds), "s").astype("datetime64[D]")
    return f"{day}"
