"""A column of dates, and what it must settle for its cells: their order, century and time zone."""

import re
from collections import Counter
from dataclasses import dataclass
from datetime import date, timedelta, timezone
from math import nan

import numpy as np
import pandas as pd
import pyarrow as pa

from .cells import Cells
from .date_spellings import (
    ANY_ORDER,
    DAY_AND_MONTH,
    DAY_FIRST,
    MONTH_AND_YEAR,
    MONTH_FIRST,
    Day,
    WrittenDate,
    read_date,
    read_date_by_pattern,
)

# This stands for the zone of a column whose times have no single one.
SEVERAL_ZONES = "several"

# Two-digit years fall in the hundred years from this one, unless that would split a column.
_USUAL_CENTURY_START = 1950
# NumPy stores NaT as this integer.
_NOT_A_TIME = np.iinfo(np.int64).min
# NumPy counts time from this day.
_EPOCH_DAY = date(1970, 1, 1).toordinal()
_MICROSECONDS_PER_DAY = 86_400_000_000


@dataclass(frozen=True, eq=False)
class Dates:
    """A column's times on the wall clock, with NaT where unread, and how they were written."""

    times: np.ndarray
    offsets: np.ndarray  # They are in seconds east of UTC, or NaN where no zone is stated.
    in_doubt: np.ndarray  # It marks the rows that are unread only for want of an order.
    spelling: str | None  # It is an order, such as `DAY_FIRST`, or a strftime pattern.

    @classmethod
    def of(cls, cells: Cells, spelling: str | None = None, year: int | None = None) -> "Dates":
        """Read by `spelling`, unless the cells prove another order.

        A two-digit year gets the century that is nearest `year`, if that is given.
        """
        if spelling and "%" in spelling:
            pattern = spelling
            known_order = _order_in(pattern)
        else:
            iso_times = _iso_times(cells)
            if iso_times is not None:
                no_offsets = np.full(len(cells), nan)
                return cls(iso_times, no_offsets, np.zeros(len(cells), bool), spelling)
            pattern = None
            known_order = spelling

        # Each distinct spelling is read once, and `cells.codes` then spreads it over its rows.
        readings = [_read_cell(cell, pattern) for cell in cells.spellings]
        order = _settle_order([written for written in readings if written], known_order)
        days = [written.day_under(order) if written else None for written in readings]
        century_start = _century_start(days) if year is None else year - 50

        microseconds = np.full(len(readings), _NOT_A_TIME, np.int64)
        offsets = np.full(len(readings), nan)
        in_doubt = np.zeros(len(readings), bool)
        for position, (written, day) in enumerate(zip(readings, days, strict=True)):
            if written is None:
                continue
            offsets[position] = written.offset
            if day is not None:
                midnight = _days_since_epoch(day, century_start) * _MICROSECONDS_PER_DAY
                microseconds[position] = midnight + written.microseconds
            elif written.days and not order:
                in_doubt[position] = True
        return cls(
            times=microseconds.view("datetime64[us]")[cells.codes],
            offsets=offsets[cells.codes],
            in_doubt=in_doubt[cells.codes],
            spelling=pattern or order,
        )

    @property
    def zone(self) -> str | None:
        """The name of the one offset that the cells state, or `SEVERAL_ZONES`, or None."""
        offsets = np.unique(self.offsets[~np.isnan(self.offsets)])
        if len(offsets) == 0:
            return None
        if len(offsets) > 1:
            return SEVERAL_ZONES
        return zone_name(timezone(timedelta(seconds=offsets[0])))

    def in_utc(self, zone: str | None) -> np.ndarray:
        """Return the instants. Times without an offset are in `zone`, or NaT if it is unclear."""
        has_offset = ~np.isnan(self.offsets)
        shifts = (1e6 * np.nan_to_num(self.offsets)).astype("timedelta64[us]")
        by_offset = self.times - shifts
        if has_offset.all() or zone in (None, "UTC"):
            return by_offset
        if zone == SEVERAL_ZONES:
            return np.where(has_offset, by_offset, np.datetime64("NaT", "us"))
        # When the clocks go back, an hour comes twice. The first is taken.
        local = pd.DatetimeIndex(self.times).tz_localize(
            zone, ambiguous=np.ones(len(has_offset), bool), nonexistent="shift_forward"
        )
        by_zone = local.tz_convert(None).to_numpy("datetime64[us]")
        return np.where(has_offset, by_offset, by_zone)


def zone_name(zone: object) -> str:
    """Return a name by which pandas finds a `tzinfo` again, or else `SEVERAL_ZONES`."""
    # The standard library keeps the name in `key`, and pytz keeps it in `zone`.
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    if name:
        return str(name)
    offset = zone.utcoffset(None) if hasattr(zone, "utcoffset") else None
    return SEVERAL_ZONES if offset is None else str(timezone(offset))


def _iso_times(cells: Cells) -> np.ndarray | None:
    """Read the usual column, of ISO 8601 without zones, with no loop in Python."""
    try:
        # A cast goes through the whole column even if its first cell fails, so that is tried first.
        cells.text[:1].cast(pa.timestamp("us"))
        return cells.text.cast(pa.timestamp("us")).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def _read_cell(cell: str, pattern: str | None) -> WrittenDate | None:
    """Read a cell by the pattern if it fits, and otherwise in any of the known forms."""
    if pattern:
        written = read_date_by_pattern(cell, pattern)
        if written is not None:
            return written
    return read_date(cell)


def _order_in(pattern: str) -> str | None:
    """Return the order that a strftime pattern implies, for the cells that do not fit it."""
    if re.match("%d.%m", pattern):
        return DAY_FIRST
    if pattern.startswith("%m"):
        return MONTH_FIRST
    return None


def _settle_order(dates: list[WrittenDate], known: str | None) -> str | None:
    """Return the order that the cells prove, or else the one that is known or customary."""
    needing_order = [written for written in dates if written.days and ANY_ORDER not in written.days]
    if not needing_order:
        return known

    # A cell such as 31/01/2024 is valid under only one order, and so proves it.
    proofs: Counter[str] = Counter()
    possible_orders: set[str] = set()
    for written in needing_order:
        orders = list(written.days)
        possible_orders.update(orders)
        if len(orders) == 1:
            proofs[orders[0]] += 1
    if known in proofs:
        return known
    if proofs:
        most_proved, _ = proofs.most_common(1)[0]
        return most_proved

    if known in possible_orders:
        return known
    if possible_orders == {MONTH_AND_YEAR, DAY_AND_MONTH}:
        return _denser_order(needing_order)
    for written in needing_order:
        if written.customary_order:
            return written.customary_order
    return None


def _denser_order(dates: list[WrittenDate]) -> str | None:
    """Tell Jan-20, Feb-20, ... from Jan-20, Jan-21, ...: the right reading leaves fewer holes."""
    as_months = [written.days[MONTH_AND_YEAR] for written in dates]
    numbers = np.array([day.year for day in as_months])
    months = np.array([day.month for day in as_months])
    if not np.ptp(numbers) or not np.ptp(months):
        # The two readings put the rows in the same order, so custom may decide.
        return dates[0].customary_order
    span_in_months = np.ptp(12 * numbers + months)
    span_in_days = np.ptp(31 * months + numbers)
    if 2 * min(span_in_months, span_in_days) > max(span_in_months, span_in_days):
        return None  # Neither reading is clearly the denser.
    return MONTH_AND_YEAR if span_in_months < span_in_days else DAY_AND_MONTH


def _century_start(days: list[Day | None]) -> int:
    """Start the century in the widest gap between the two-digit years, so that none is cut off."""
    short_years = [day.year for day in days if day and not day.has_century]
    years_into_century = np.unique([(year - _USUAL_CENTURY_START) % 100 for year in short_years])
    gaps = np.diff(years_into_century)
    if not len(gaps):
        return _USUAL_CENTURY_START
    gap_at_usual_start = 100 - np.ptp(years_into_century)
    if gaps.max() <= gap_at_usual_start:
        return _USUAL_CENTURY_START
    after_widest_gap = int(years_into_century[gaps.argmax() + 1])
    return _USUAL_CENTURY_START + after_widest_gap - 100


def _days_since_epoch(day: Day, century_start: int) -> int:
    """Count the days since 1970. A two-digit year is in the hundred years from `century_start`."""
    year = day.year
    if not day.has_century:
        year = max(century_start + (year - century_start) % 100, date.min.year)
    # Counting on from the first of the month cannot fail, even for 29 February 1900.
    first_of_month = date(min(year, date.max.year), day.month, 1)
    return first_of_month.toordinal() + day.day - 1 - _EPOCH_DAY
