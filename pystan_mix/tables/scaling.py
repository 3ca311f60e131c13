"""The map from a column's values to the model's scale: affine, unless they are wild or vast."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

# A value is wild when it lies this many widths of the column's bulk away from that bulk. The
# bulk is the middle 80% of the distinct values, so a column that is mostly zeros still has one.
WILD_WIDTHS = 5.0
# Among so few distinct values, large gaps arise by chance and by design (doses of 0, 1 and 10).
FEW_VALUES = 5
# So among those few, a value must lie this many widths away to be wild.
WILD_WIDTHS_AMONG_FEW = 20.0
# No scaled value is larger. Any model has forgotten the data by then, and it is safe to square in
# single precision.
FARTHEST = 1e6
# A column that spans this many powers of ten goes on a log scale. On a straight one, half of its
# rows would share the first few per cent of it.
_LOG_DECADES = 3
# A column with more skewness than this has a long right tail.
_SKEWED = 1.0
# A knee that brings the skewness below this has done enough, and no sharper one is tried.
_UNSKEWED = 0.25
# A knee that leaves this share of the skewness, or more, is not worth the change of scale.
_MOST_SKEWNESS_LEFT = 0.8
# The rounding error of a long sum of doubles may reach this many units of the last place.
_DOUBLE_ULPS = 256
# The rounding error of a few operations on singles may reach this many.
_SINGLE_ULPS = 8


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
        core_low, core_high = _core(distinct)
        # With its default origin, unit and offset, this scaling gives the positions themselves.
        scaling = cls(float(distinct[0]), float(distinct[-1]), core_low, core_high)
        if box:
            first, last = scaling(distinct[[0, -1]]).tolist()
            return replace(scaling, origin=first, unit=(last - first) / 2, offset=-1.0)
        positions = scaling(numbers)
        return replace(scaling, origin=float(positions.mean()), unit=float(positions.std()))

    def __call__(self, numbers: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            scaled = (self._position(numbers) - self.origin) / self.unit + self.offset
            return np.clip(scaled, -FARTHEST, FARTHEST)

    def _position(self, numbers: np.ndarray) -> np.ndarray:
        has_wild_values = self.low != self.core_low or self.high != self.core_high
        if not has_wild_values:
            return _widths(numbers, self.core_low, self.core_low, self.core_high)
        in_range = np.clip(numbers, self.low, self.high)
        straight = _widths(in_range, self.core_low, self.core_low, self.core_high)
        in_core = np.clip(straight, 0.0, 1.0)
        excess = straight - in_core
        # The squeeze starts with a slope of 1, and never quite reaches a half.
        squeezed = np.sign(excess) * (0.5 - 0.5 / (1 + np.log1p(2 * np.abs(excess))))
        beyond_range = _widths(numbers, in_range, self.low, self.high)
        return in_core + squeezed + beyond_range


def _widths(x: np.ndarray, start: np.ndarray | float, low: float, high: float) -> np.ndarray:
    """Return (x - start) / (high - low), halving first so that no difference overflows."""
    return (x / 2 - start / 2) / (high / 2 - low / 2)


def differ(low: float, high: float) -> bool:
    """Tell whether two numbers differ by more than rounding, as 0.3 and 0.1 + 0.2 do not."""
    half_span = high / 2 - low / 2
    half_size = max(abs(low), abs(high)) / 2
    return bool(half_span > 2 * np.spacing(half_size))


def varies(numbers: np.ndarray) -> bool:
    """Tell whether finite numbers differ by more than the arithmetic that made them would."""
    low = float(numbers.min())
    high = float(numbers.max())
    if not differ(low, high):
        return False
    span = high - low
    size = max(abs(low), abs(high))
    if span > 1e-5 * max(size, 1):
        return True  # This is far more than rounding in either precision.
    if size < 2**53 and (numbers % 1 == 0).all():
        return True  # Whole numbers of this size are exact.
    if size < 1e-12:
        # What is left of a subtraction has few binary digits, while a measurement has them all.
        _, exponent = np.frexp(size)
        beyond_eight_digits = np.ldexp(numbers, 8 - exponent) % 1
        return bool(beyond_eight_digits.any())
    are_singles = size < 2**10 and (numbers.astype(np.float32) == numbers).all()
    if are_singles:
        return bool(span > _SINGLE_ULPS * np.spacing(np.float32(size)))
    return bool(span / 2 > _DOUBLE_ULPS * np.spacing(size / 2))


def log_knee(numbers: np.ndarray) -> float:
    """Return the `knee` for numbers that spread over many powers of ten, and else 0."""
    sizes = _distinct_sizes(numbers)
    if len(sizes) < 3:
        return 0.0
    # The spread is measured in powers of ten, without the tenth of the sizes at each end.
    tenth = len(sizes) // 10
    low, middle, high = np.log10(sizes[[tenth, len(sizes) // 2, -1 - tenth]])
    decades = high - low
    if decades < _LOG_DECADES - 1e-9:
        return 0.0
    # Two clusters, or one and a wild value, have their median at an end.
    if min(middle - low, high - middle) < decades / 5:
        return 0.0
    # A value far below the rest, such as a zero up to rounding, must not stretch the scale.
    ordinary_sizes = sizes[np.log10(sizes) >= 2 * low - middle]
    return max(float(ordinary_sizes[0]), 1e-300) / 2


def unskewing_knee(numbers: np.ndarray) -> float:
    """Return the mildest `knee` that takes in a long right tail, or 0 if there is none."""
    sizes = _distinct_sizes(numbers)
    if len(sizes) < 3:
        return 0.0
    skewness_before = _skewness(numbers)
    has_long_tail = skewness_before > _SKEWED
    if not has_long_tail:
        return 0.0
    # A larger knee bends the scale less, so the search goes downwards, by at most six decades.
    largest = sizes[-1]
    smallest = max(sizes[0], largest / 1e6)
    for knee in np.geomspace(largest, smallest, 20) / 2:
        skewness_after = _skewness(on_log_scale(numbers, knee))
        if skewness_after < _UNSKEWED:
            break
    if skewness_after < _MOST_SKEWNESS_LEFT * skewness_before:
        return float(knee)
    return 0.0


def _distinct_sizes(numbers: np.ndarray) -> np.ndarray:
    """Return the distinct absolute values other than zero, sorted."""
    return np.unique(np.abs(numbers[numbers != 0]))


def _skewness(numbers: np.ndarray) -> float:
    # The numbers are brought within [-1, 1], so that their cubes cannot overflow.
    shrunk = numbers / np.abs(numbers).max()
    deviations = shrunk - shrunk.mean()
    return float(np.mean(deviations**3) / (np.mean(deviations**2) ** 1.5 + 1e-300))


def on_log_scale(numbers: np.ndarray, knee: float) -> np.ndarray:
    """Return asinh(x / knee), which is log x well above the knee, and defined at and below 0."""
    if not knee:
        return numbers
    # This is log(|x| + hypot(x, knee)) - log(knee), taken in quarters so that nothing overflows.
    quarter = np.abs(numbers) / 4
    quarter_knee = knee / 4
    magnitude = np.log(quarter + np.hypot(quarter, quarter_knee)) - np.log(quarter_knee)
    return np.sign(numbers) * np.abs(magnitude)


def off_log_scale(positions: np.ndarray, knee: float) -> np.ndarray:
    """Invert `on_log_scale`."""
    if not knee:
        return positions
    # This is knee * sinh(position), with the knee inside the exponents so that neither overflows.
    log_half_knee = np.log(knee / 2)
    return np.exp(positions + log_half_knee) - np.exp(log_half_knee - positions)


def _core(distinct: np.ndarray) -> tuple[float, float]:
    """Return the range of the sorted distinct values that are not wild."""
    if len(distinct) > FEW_VALUES:
        trim = max(1, len(distinct) // 10)
        tame = _near(distinct, distinct[trim:-trim], WILD_WIDTHS)
    else:
        # The largest may be wild, or the smallest, or both. The last of these that holds is taken.
        tame = distinct
        for bulk in (distinct[:-1], distinct[1:], distinct[1:-1]):
            if len(bulk) < 2:
                continue
            others_are_wild = len(_near(distinct, bulk, WILD_WIDTHS_AMONG_FEW)) == len(bulk)
            if others_are_wild:
                tame = bulk
    return float(tame[0]), float(tame[-1])


def _near(distinct: np.ndarray, bulk: np.ndarray, widths: float) -> np.ndarray:
    """Return the values that lie within so many of the bulk's widths from it."""
    if not differ(bulk[0], bulk[-1]):
        return distinct
    with np.errstate(over="ignore"):
        # The bulk runs from position 0 to 1, and the distance is from its nearer end.
        position = _widths(distinct, bulk[0], bulk[0], bulk[-1])
        distance = np.abs(position - 0.5) - 0.5
    # The margin keeps a value exactly on the fence on the same side of it in any units.
    return distinct[distance <= widths * (1 + 1e-6)]
