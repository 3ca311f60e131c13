"""Measurements with normal noise."""

from typing import Any

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from pystan_mix.core.family import Values
from pystan_mix.core.predictive import Predictive
from pystan_mix.families.measurement import Measurement

_LOG_ROOT_TWO_PI = np.log(2 * np.pi) / 2


def log_likelihood(squares: Any, count: Any, noise: Any) -> Any:
    """Return the log density of `count` rows whose errors, over the noise, have these squares."""
    return -0.5 * squares - count * np.log(noise) - count * _LOG_ROOT_TWO_PI


class Normal(Measurement):
    """y ~ Normal(f, noise)."""

    name = "normal"
    code = 1
    absorbs_variance = True
    looser = "student_t"

    def log_density(self, y: np.ndarray, f: np.ndarray, given: Values) -> np.ndarray:
        noise = self.noise(f, given)
        return log_likelihood(np.square((y - f[0]) / noise), 1, noise)

    def tail(self, y: np.ndarray, f: np.ndarray, given: Values, upper: bool = False) -> np.ndarray:
        return ndtr((f[0] - y if upper else y - f[0]) / self.noise(f, given))

    def log_tail(self, y: np.ndarray, f: np.ndarray, given: Values, side: Any) -> np.ndarray:
        return log_ndtr(side * (f[0] - y) / self.noise(f, given))

    def quantile(self, tail: float, f: np.ndarray, given: Values, upper: bool) -> np.ndarray:
        sign = -1 if upper else 1
        return f[0] + sign * ndtri(tail) * self.noise(f, given)

    def mean_below(self, limit: float, f: np.ndarray, given: Values) -> np.ndarray:
        noise = self.noise(f, given)
        z = (limit - f[0]) / noise
        return f[0] * ndtr(z) - noise * np.exp(-np.square(z) / 2 - _LOG_ROOT_TWO_PI)

    def sd(self, f: np.ndarray, given: Values) -> np.ndarray:
        return np.broadcast_to(self.noise(f, given), f[0].shape)

    def draw(self, rng: np.random.Generator, f: np.ndarray, given: Values) -> np.ndarray:
        return rng.normal(f[0], self.noise(f, given))

    def slope_bound(
        self, y: np.ndarray, lowest: np.ndarray, highest: np.ndarray, given: Values
    ) -> np.ndarray:
        return np.maximum(y - lowest, highest - y) / np.square(self.noise_of(given))


NORMAL = Normal()


def normals(means: np.ndarray, sds: np.ndarray) -> Predictive:
    """Return an even mixture of normals for each row, from arrays of shape (row, component)."""
    return Predictive.of(NORMAL, means[None], {"noise": sds})
