"""Measurements with outliers."""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import gammaln, ndtri, stdtr, stdtrit

from pystan_mix.core.family import Values
from pystan_mix.core.priors import Parameter
from pystan_mix.core.rows import Rows
from pystan_mix.families.measurement import Measurement
from pystan_mix.tables.target_scale import TargetScale

_TABLE_END = 30.0
_TABLE_STEP = 2.0**-7  # which keeps a tail's relative error under 1e-9


def _degrees(given: Values) -> Any:
    return 2 + given["extra_degrees"]


def _distribution(degrees: Any, t: np.ndarray) -> np.ndarray:
    """Return P(T <= t). Degrees that all share get a table, which is ten times as quick."""
    if np.size(degrees) > 1:
        return stdtr(degrees, t)
    shape = np.broadcast_shapes(np.shape(degrees), np.shape(t))
    degrees = np.asarray(degrees).item()
    t = np.ravel(t)
    # This is nearly the normal score of t (Wallace 1959), so one table reaches the furthest tails.
    with np.errstate(over="ignore"):
        scores = np.sqrt(degrees * np.log1p(np.square(t) / degrees))
    is_far = ~(scores < _TABLE_END)
    places = np.where(is_far, 0, scores) / _TABLE_STEP
    knots = places.astype(int)
    offsets = (places - knots) * _TABLE_STEP
    cubic, square, linear, constant = _log_tail_table(degrees).take(knots, axis=1)
    beyond = np.exp(((cubic * offsets + square) * offsets + linear) * offsets + constant)
    below = np.where(t < 0, beyond, 1 - beyond)
    below[is_far] = stdtr(degrees, t[is_far])
    return below.reshape(shape)


@lru_cache(16)
def _log_tail_table(degrees: float) -> np.ndarray:
    """Return the coefficients of a cubic spline through log P(T > t), as (power, knot)."""
    scores = np.arange(0, _TABLE_END + _TABLE_STEP, _TABLE_STEP)
    t = np.sqrt(degrees * np.expm1(np.square(scores) / degrees))
    return CubicSpline(scores, np.log(stdtr(degrees, -t))).c


class StudentT(Measurement):
    """y = f + noise * t. The degrees of freedom exceed 2, so that y has a standard deviation."""

    name = "student_t"
    code = 2
    aims_at_mean = False
    is_concave = False
    stricter = "normal"
    tail_seconds = 4e-6

    @property
    def shape_parameters(self) -> tuple[Parameter, ...]:
        return (Parameter("extra_degrees", 4.0),)  # 95% lies from 2.2 to 78 degrees

    def scaling(self, rows: Rows, name: str) -> TargetScale:
        """One wild y must not shrink the rest to nothing."""
        plain = TargetScale.fit(rows.y, name)
        low, middle, high = np.quantile(rows.y, [0.1, 0.5, 0.9]).tolist()
        spread = (high - low) / (2 * float(ndtri(0.9)))
        return TargetScale(name, middle, spread or plain.spread)

    def log_density(self, y: np.ndarray, f: np.ndarray, given: Values) -> np.ndarray:
        degrees = _degrees(given)
        noise = self.noise(f, given)
        constant = gammaln((degrees + 1) / 2) - gammaln(degrees / 2) - np.log(degrees * np.pi) / 2
        squares = np.square((y - f[0]) / noise)
        return constant - np.log(noise) - (degrees + 1) / 2 * np.log1p(squares / degrees)

    def tail(self, y: np.ndarray, f: np.ndarray, given: Values, upper: bool = False) -> np.ndarray:
        gap = f[0] - y if upper else y - f[0]
        return _distribution(_degrees(given), gap / self.noise(f, given))

    def log_tail(self, y: np.ndarray, f: np.ndarray, given: Values, side: Any) -> np.ndarray:
        return np.log(stdtr(_degrees(given), side * (f[0] - y) / self.noise(f, given)))

    def quantile(self, tail: float, f: np.ndarray, given: Values, upper: bool) -> np.ndarray:
        sign = -1 if upper else 1
        return f[0] + sign * stdtrit(_degrees(given), tail) * self.noise(f, given)

    def mean_below(self, limit: float, f: np.ndarray, given: Values) -> np.ndarray:
        degrees = _degrees(given)
        density = np.exp(self.log_density(np.array(limit), f, given))
        squares = degrees * np.square(self.noise(f, given)) + np.square(limit - f[0])
        return f[0] * self.tail(np.array(limit), f, given) - density * squares / (degrees - 1)

    def sd(self, f: np.ndarray, given: Values) -> np.ndarray:
        factor = np.sqrt(_degrees(given) / given["extra_degrees"])
        return np.broadcast_to(factor * self.noise(f, given), f[0].shape)

    def draw(self, rng: np.random.Generator, f: np.ndarray, given: Values) -> np.ndarray:
        return f[0] + self.noise(f, given) * rng.standard_t(_degrees(given), f[0].shape)

    def standard_information(self, noise: Any, given: Values) -> tuple[Any, Any]:
        degrees = _degrees(given)  # Lange, Little & Taylor (1989), appendix B
        return (degrees + 1) / (degrees + 3), 2 * degrees / (degrees + 3)
