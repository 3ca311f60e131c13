"""Measurements with normal noise."""

from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from pystan_mix.core.family import Family, Values
from pystan_mix.core.predictive import Predictive

_LOG_ROOT_TWO_PI = np.log(2 * np.pi) / 2


def log_likelihood(squares: Any, count: Any, noise: Any) -> Any:
    """Return the log density of `count` rows whose errors, over the noise, have these squares."""
    return -0.5 * squares - count * np.log(noise) - count * _LOG_ROOT_TWO_PI


class Normal(Family):
    """y ~ Normal(f, noise)."""

    name = "normal"

    def log_density(self, y: np.ndarray, f: np.ndarray, given: Values) -> np.ndarray:
        return log_likelihood(np.square((y - f[0]) / given["noise"]), 1, given["noise"])

    def tail(self, y: np.ndarray, f: np.ndarray, given: Values, upper: bool = False) -> np.ndarray:
        return ndtr((f[0] - y if upper else y - f[0]) / given["noise"])

    def quantile(self, tail: float, f: np.ndarray, given: Values, upper: bool) -> np.ndarray:
        return f[0] + (-1 if upper else 1) * ndtri(tail) * given["noise"]

    def mean(self, f: np.ndarray, given: Values) -> np.ndarray:
        return f[0]

    def sd(self, f: np.ndarray, given: Values) -> np.ndarray:
        return np.broadcast_to(given["noise"], f[0].shape)


NORMAL = Normal()


def normals(means: np.ndarray, sds: np.ndarray) -> Predictive:
    """Return an even mixture of normals for each row, from arrays of shape (row, component)."""
    return Predictive.of(NORMAL, means[None], {"noise": sds})
