"""The times that would come next in a series."""

import numpy as np
import pandas as pd

from pystan_mix.formula.periods import CALENDAR, usual_step
from pystan_mix.tables.codings import SECONDS_PER_DAY
from pystan_mix.tables.values import from_seconds

_FEWEST_DAYS = 15  # which show that some days of the week never come


def times_ahead(times: np.ndarray, count: int, *, are_dates: bool) -> np.ndarray:
    """Return so many times after some sorted ones, at their spacing. Dates are days since 1970."""
    step = usual_step(times)
    steps = np.arange(1, count + 1)
    if are_dates:
        months = round(step / CALENDAR["month"])
        dates = pd.DatetimeIndex(from_seconds(np.round(times * SECONDS_PER_DAY, 3)))
        if months and dates.is_month_end.all():
            return _as_days([dates[-1] + pd.offsets.MonthEnd(months * each) for each in steps])
        if months and dates.day.nunique() == 1:
            return _as_days([dates[-1] + pd.DateOffset(months=months * each) for each in steps])
        if np.isclose(step, 1) and len(times) >= _FEWEST_DAYS:
            return _next_usual_days(times, count)
    return times[-1] + step * steps


def _next_usual_days(days: np.ndarray, count: int) -> np.ndarray:
    """Pass over the days of the week that never came, such as weekends."""
    following = days[-1] + np.arange(1, 7 * count + 1)
    is_usual = np.isin(np.floor(following) % 7, np.floor(days) % 7)
    return following[is_usual][:count]


def _as_days(dates: list[pd.Timestamp]) -> np.ndarray:
    instants = np.array([date.to_datetime64() for date in dates])
    return (instants - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
