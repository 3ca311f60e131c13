"""Times, their spacing, and where each falls in a cycle. Dates are days since 1970."""

import numpy as np

_YEAR = 365.2425
CALENDAR = {"year": _YEAR, "quarter": _YEAR / 4, "month": _YEAR / 12, "week": 7.0, "day": 1.0}
MOST_HARMONICS = 12  # of a season
_MONTHS = {"year": 12, "quarter": 3, "month": 1}
_FARTHEST_DAYS = 1e9


def length_of(period: float | str) -> float:
    """Return a period in the units of its times."""
    return CALENDAR[period] if isinstance(period, str) else period


def usual_step(times: np.ndarray) -> float:
    """Return the gap between neighbouring times. A mean undoes rounding and months' lengths."""
    gaps = np.diff(np.unique(times))
    middle = np.quantile(gaps, 0.5, method="lower")
    return float(gaps[np.abs(gaps - middle) < middle / 4].mean())


def cycles(times: np.ndarray, period: float | str) -> np.ndarray:
    """Return how many periods have passed. By the calendar, every month has the same length."""
    if period not in _MONTHS:
        return times / length_of(period)
    days = np.floor(np.clip(times, -_FARTHEST_DAYS, _FARTHEST_DAYS)).astype(int)
    months = days.astype("datetime64[D]").astype("datetime64[M]")
    first, following = (each.astype("datetime64[D]").astype(int) for each in (months, months + 1))
    return (months.astype(int) + (times - first) / (following - first)) / _MONTHS[str(period)]


def most_harmonics(step: float, period: float | str) -> int:
    """Return how many harmonics such times can tell apart."""
    return int(length_of(period) / step / 2 + 0.01)


def harmonics(times: np.ndarray, period: float | str, count: int) -> np.ndarray:
    """Return the cosine and the sine of each of the first so many, as (row, 2 count)."""
    angles = 2 * np.pi * np.outer(cycles(times, period) % 1, np.arange(1, count + 1))
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1).reshape(len(times), 2 * count)
