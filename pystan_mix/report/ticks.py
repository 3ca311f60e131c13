"""Numbers on an axis as a reader would write them, with room for each."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import (
    AutoLocator,
    Formatter,
    LogFormatter,
    ScalarFormatter,
    SymmetricalLogLocator,
)

# These letters stand for large units, and the largest that suits a number is used.
_UNITS = {"T": 1e12, "B": 1e9, "M": 1e6}
# Outside this range a number has too many zeros to count, so it is given an exponent.
_SMALLEST_PLAIN = 1e-6
_LARGEST_PLAIN = 1e15
# Numbers take commas only from here up, so that a year has none.
_SMALLEST_WITH_COMMAS = 10_000
# A label needs this many clear pixels on each side.
_GAP = 4


class _PlainFormatter(Formatter):
    """Each label stands alone, since a reader overlooks a factor or an offset in the corner."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.fix_minus(_format_tick(x))

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        step = np.abs(np.diff(values)).min() if len(values) > 1 else 0
        # Rounding can leave the tick at zero as something like 1e-17.
        cleaned = [0 if abs(value) < 1e-6 * step else value for value in values]
        return [self(value) for value in cleaned]


def _format_tick(x: float) -> str:
    if x != 0 and not _SMALLEST_PLAIN <= abs(x) < _LARGEST_PLAIN:
        return f"{x:.12g}"
    for letter, unit in _UNITS.items():
        # A unit is named only if that shortens the number, by leaving at most two decimals.
        if abs(x) >= unit and x % (unit / 100) == 0:
            return f"{x / unit:g}{letter}"
    if abs(x) >= _SMALLEST_WITH_COMMAS:
        return f"{x:,.15g}"
    # Adding zero turns -0.0 into 0.0.
    return np.format_float_positional(x + 0.0, precision=12, fractional=False, trim="-")


def mark_dates(axes: Axes) -> None:
    """Put a few short dates along the bottom."""
    locator = dates.AutoDateLocator(minticks=2, maxticks=6)
    axes.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))


def tidy(axes: Axes) -> None:
    """Write out the numbers on both axes, thin those that touch, and lay the figure out."""
    for axis in (axes.xaxis, axes.yaxis):
        if isinstance(axis.get_major_formatter(), ScalarFormatter | LogFormatter):
            axis.set_major_formatter(_PlainFormatter())
    _lay_out(axes)
    locator = axes.xaxis.get_major_locator()
    if not isinstance(locator, AutoLocator | SymmetricalLogLocator):
        return
    for most in (5, 4, 3, 2):
        if not _labels_touch(axes):
            break
        # The two kinds of locator have different names for their limit.
        if isinstance(locator, AutoLocator):
            axes.locator_params("x", nbins=most)
        else:
            axes.locator_params("x", numticks=most)
        _lay_out(axes)


def _lay_out(axes: Axes) -> None:
    """Give the labels their places."""
    ConstrainedLayoutEngine().execute(axes.figure)  # type: ignore[arg-type]


def _labels_touch(axes: Axes) -> bool:
    """Say whether any two neighbouring labels along the bottom are too close."""
    low, high = sorted(axes.get_xlim())
    boxes = []
    for text in axes.get_xticklabels():
        x, _ = text.get_position()
        if low <= x <= high:  # A tick beyond the limits is not drawn.
            boxes.append(text.get_window_extent().padded(_GAP))
    return any(box.overlaps(next_box) for box, next_box in pairwise(boxes))
