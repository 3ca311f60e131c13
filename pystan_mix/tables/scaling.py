"""The map from a column's values to the model's scale: affine, unless they are wild or vast."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

# A value is wild when it lies this many widths of the column's bulk away from that bulk. The
# bulk is the middle 80% of the distinct values, so a column that is mostly zeros still has one.
WILD_WIDTHS = 5.0
# Among so few distinct values, large gaps arise by chance and by design (doses of 0, 1 and 10).
FEW_VALUES, WILD_WIDTHS_AMONG_FEW = 5, 20.0
# Far enough for any model to have forgotten the data, and safe to square in single precision.
FARTHEST = 1e6
# On a straight scale, half of such a column's rows would share the first few per cent of it.
_LOG_DECADES = 3
_SKEWED, _UNSKEWED = 1.0, 0.25
# Rounding errors in units of the last place: of a long sum of doubles, and of a few singles.
_DOUBLE_ULPS, _SINGLE_ULPS = 256, 8


@dataclass(frozen=True)
class Scaling:
    """An increasing map, (position(x) - origin) / unit + offset.

    The position runs from 0 to 1 across the core. Wild training values, between the core and
    `low` or `high`, share at most another half on each side. Past those it is linear again.
    Saved models hold these fields, so neither they nor the formula may change.
    """

    low: float
    high: float
    core_low: float
    core_high: float
    origin: float = 0.0
    unit: float = 1.0
    offset: float = 0.0

    @classmethod
    def fit(cls, numbers: np.ndarray, *, box: bool) -> Self:
        """Map finite numbers, not all equal, onto [-1, 1], or else to mean 0 and sd 1."""
        distinct = np.unique(numbers)
        scaling = cls(float(distinct[0]), float(distinct[-1]), *_core(distinct))
        if box:
            first, last = scaling(distinct[[0, -1]]).tolist()
            return replace(scaling, origin=first, unit=(last - first) / 2, offset=-1.0)
        positions = scaling(numbers)
        return replace(scaling, origin=float(positions.mean()), unit=float(positions.std()))

    def __call__(self, numbers: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            position = _widths(numbers, self.core_low, self.core_low, self.core_high)
            if (self.low, self.high) != (self.core_low, self.core_high):  # some values are wild
                seen = np.clip(numbers, self.low, self.high)
                position = _widths(seen, self.core_low, self.core_low, self.core_high)
                core = np.clip(position, 0.0, 1.0)
                excess = position - core
                squeezed = np.sign(excess) * (0.5 - 0.5 / (1 + np.log1p(2 * np.abs(excess))))
                position = core + squeezed + _widths(numbers, seen, self.low, self.high)
            return np.clip((position - self.origin) / self.unit + self.offset, -FARTHEST, FARTHEST)


def _widths(x: np.ndarray, start: np.ndarray | float, low: float, high: float) -> np.ndarray:
    """Return (x - start) / (high - low), halving first so that no difference overflows."""
    return (x / 2 - start / 2) / (high / 2 - low / 2)


def differ(low: float, high: float) -> bool:
    """Tell whether two numbers differ by more than rounding, as 0.3 and 0.1 + 0.2 do not."""
    return bool(high / 2 - low / 2 > 2 * np.spacing(max(abs(low), abs(high)) / 2))


def varies(numbers: np.ndarray) -> bool:
    """Tell whether finite numbers differ by more than the arithmetic that made them would."""
    low, high = float(numbers.min()), float(numbers.max())
    if not differ(low, high):
        return False
    span, size = high - low, max(abs(low), abs(high))
    if span > 1e-5 * max(size, 1) or (size < 2**53 and (numbers % 1 == 0).all()):
        return True
    if size < 1e-12:  # what is left of a subtraction has few binary digits; a measurement has all
        return bool((np.ldexp(numbers, 8 - np.frexp(size)[1]) % 1).any())
    if size < 2**10 and (numbers.astype(np.float32) == numbers).all():
        return bool(span > _SINGLE_ULPS * np.spacing(np.float32(size)))
    return bool(span / 2 > _DOUBLE_ULPS * np.spacing(size / 2))


def log_knee(numbers: np.ndarray) -> float:
    """Return the `knee` for numbers that spread over many powers of ten, and else 0."""
    sizes = np.unique(np.abs(numbers[numbers != 0]))
    if len(sizes) < 3:
        return 0.0
    tenth = len(sizes) // 10
    low, middle, high = np.log10(sizes[[tenth, len(sizes) // 2, -1 - tenth]])
    # Two clusters, or one and a wild value, have their median at an end.
    if high - low < _LOG_DECADES - 1e-9 or min(middle - low, high - middle) < (high - low) / 5:
        return 0.0
    # A value far below the rest, such as a zero up to rounding, must not stretch the scale.
    return max(float(sizes[np.log10(sizes) >= 2 * low - middle][0]), 1e-300) / 2


def unskewing_knee(numbers: np.ndarray) -> float:
    """Return the mildest `knee` that takes in a long right tail, or 0 if there is none."""
    sizes = np.unique(np.abs(numbers[numbers != 0]))
    if len(sizes) < 3 or not (before := _skewness(numbers)) > _SKEWED:
        return 0.0
    for knee in np.geomspace(sizes[-1], max(sizes[0], sizes[-1] / 1e6), 20) / 2:
        if (after := _skewness(on_log_scale(numbers, knee))) < _UNSKEWED:
            break
    return float(knee) if after < 0.8 * before else 0.0


def _skewness(numbers: np.ndarray) -> float:
    offsets = (small := numbers / np.abs(numbers).max()) - small.mean()
    return float(np.mean(offsets**3) / (np.mean(offsets**2) ** 1.5 + 1e-300))


def on_log_scale(numbers: np.ndarray, knee: float) -> np.ndarray:
    """Return asinh(x / knee), which is log x well above the knee, and defined at and below 0."""
    if not knee:
        return numbers
    part = np.abs(numbers) / 4  # so that nothing overflows
    return np.sign(numbers) * np.abs(np.log(part + np.hypot(part, knee / 4)) - np.log(knee / 4))


def off_log_scale(positions: np.ndarray, knee: float) -> np.ndarray:
    """Invert `on_log_scale`."""
    if not knee:
        return positions
    return np.exp(positions + np.log(knee / 2)) - np.exp(np.log(knee / 2) - positions)


def _core(distinct: np.ndarray) -> tuple[float, float]:
    """Return the range of the sorted distinct values that are not wild."""
    if len(distinct) > FEW_VALUES:
        trim = max(1, len(distinct) // 10)
        tame = _near(distinct, distinct[trim:-trim], WILD_WIDTHS)
    else:  # the largest may be wild, or the smallest, or both
        tame = distinct
        for bulk in distinct[:-1], distinct[1:], distinct[1:-1]:
            if len(bulk) > 1 and len(_near(distinct, bulk, WILD_WIDTHS_AMONG_FEW)) == len(bulk):
                tame = bulk
    return float(tame[0]), float(tame[-1])


def _near(distinct: np.ndarray, bulk: np.ndarray, widths: float) -> np.ndarray:
    """Return the values that lie within so many of the bulk's widths from it."""
    if not differ(bulk[0], bulk[-1]):
        return distinct
    with np.errstate(over="ignore"):
        distance = np.abs(_widths(distinct, bulk[0], bulk[0], bulk[-1]) - 0.5) - 0.5
    # The margin keeps a value exactly on the fence on the same side of it in any units.
    return distinct[distance <= widths * (1 + 1e-6)]
