"""Numbers on an axis as a reader would write them, with room for each."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import (
    AutoLocator,
    Formatter,
    LogFormatter,
    ScalarFormatter,
    SymmetricalLogLocator,
)
from matplotlib.transforms import Bbox

_UNITS = ((1e12, "T"), (1e9, "B"), (1e6, "M"))
_PLAIN = 1e-6, 1e15  # beyond these the zeros are too many to count
_GAP = 4  # pixels on each side of a label


class _Plain(Formatter):
    """Each label stands alone, since a reader overlooks a factor or an offset in the corner."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        if x and not _PLAIN[0] <= abs(x) < _PLAIN[1]:
            return self.fix_minus(f"{x:.12g}")
        # Millions are named only if that shortens them, and a year takes no comma.
        for unit, letter in _UNITS:
            if abs(x) >= unit and x % (unit / 100) == 0:
                return self.fix_minus(f"{x / unit:g}{letter}")
        digits = np.format_float_positional(x + 0.0, 12, fractional=False, trim="-")
        return self.fix_minus(f"{x:,.15g}" if abs(x) >= 10_000 else digits)

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        step = np.abs(np.diff(values)).min() if len(values) > 1 else 0
        return [self(0 if abs(x) < 1e-6 * step else x) for x in values]  # rounding's 1e-17


def tidy(axes: Axes) -> None:
    """Write out the numbers on both axes, and thin those along the bottom until none touch."""
    for axis in (axes.xaxis, axes.yaxis):
        if isinstance(axis.get_major_formatter(), ScalarFormatter | LogFormatter):
            axis.set_major_formatter(_Plain())
    locator = axes.xaxis.get_major_locator()
    if isinstance(locator, AutoLocator | SymmetricalLogLocator):
        for most in (5, 4, 3, 2):
            if not _crowded(axes):
                break
            count = "nbins" if isinstance(locator, AutoLocator) else "numticks"
            axes.locator_params("x", **{count: most})  # type: ignore[arg-type]


def _crowded(axes: Axes) -> bool:
    axes.figure.get_layout_engine().execute(axes.figure)  # type: ignore[union-attr, arg-type]
    low, high = sorted(axes.get_xlim())
    boxes = [
        text.get_window_extent().padded(_GAP)
        for text in axes.get_xticklabels()
        if low <= text.get_position()[0] <= high
    ]
    return any(map(Bbox.overlaps, boxes, boxes[1:]))
