"""Costs and other positive amounts, with errors in proportion to a mean that is fitted as such."""

from typing import Any

import numpy as np
from scipy.special import (
    gammainc,
    gammaincc,
    gammainccinv,
    gammaincinv,
    gammaln,
    hyp1f1,
    hyperu,
    polygamma,
)

from pystan_mix.core.family import Values
from pystan_mix.families.measurement import PositiveMeasurement, finite_exp

_TINY = np.finfo(float).tiny


class Gamma(PositiveMeasurement):
    """y has the mean exp(f). Its noise is the coefficient of variation, 1 / √shape."""

    name = "gamma"
    code = 9
    noise_parameter = "shape"
    noise_power = -0.5
    tail_seconds = 2e-6

    def shape(self, f: np.ndarray, given: Values) -> Any:
        """Return each row's, which varies if the noise does."""
        shape = given["shape"] if len(f) == 1 else self.noise(f, given) ** -2.0
        return np.clip(shape, 1e-200, 1e200)

    def log_density(self, y: np.ndarray, f: np.ndarray, given: Values) -> np.ndarray:
        shape = self.shape(f, given)
        log_y = np.log(np.maximum(y, _TINY))
        log_ratio = np.minimum(log_y - f[0], 300)
        # In this order no large terms cancel where the noise is small.
        constant = shape * np.log(shape) - shape - gammaln(shape)
        logs = constant + shape * (log_ratio - np.expm1(log_ratio)) - log_y
        return np.where(y > 0, logs, -np.inf)

    def tail(self, y: np.ndarray, f: np.ndarray, given: Values, upper: bool = False) -> np.ndarray:
        shape = self.shape(f, given)
        with np.errstate(over="ignore"):
            standard = shape * np.maximum(y, 0) / finite_exp(f[0])
        return gammaincc(shape, standard) if upper else gammainc(shape, standard)

    def log_tail(self, y: np.ndarray, f: np.ndarray, given: Values, side: Any) -> np.ndarray:
        tails = np.where(side > 0, self.tail(y, f, given, upper=True), self.tail(y, f, given))
        with np.errstate(divide="ignore"):
            logs = np.log(tails)
        far = (tails < 1e-200) & (y > 0)
        if far.any():
            shape = np.broadcast_to(self.shape(f, given), far.shape)[far]
            ratio = np.broadcast_to(y / finite_exp(f[0]), far.shape)[far]
            upper = np.broadcast_to(side, far.shape)[far] > 0
            logs[far] = _log_far_tail(shape, shape * ratio, upper)
        return logs

    def quantile(self, tail: float, f: np.ndarray, given: Values, upper: bool) -> np.ndarray:
        shape = self.shape(f, given)
        standard = gammainccinv(shape, tail) if upper else gammaincinv(shape, tail)
        return finite_exp(f[0] + np.log(np.maximum(standard / shape, _TINY)))

    def mean(self, f: np.ndarray, given: Values) -> np.ndarray:
        return finite_exp(f[0])

    def mean_below(self, limit: float, f: np.ndarray, given: Values) -> np.ndarray:
        shape = self.shape(f, given)
        mean = self.mean(f, given)
        return mean * gammainc(shape + 1, shape * max(limit, 0) / mean)

    def sd(self, f: np.ndarray, given: Values) -> np.ndarray:
        return finite_exp(f[0] - np.log(self.shape(f, given)) / 2)

    def draw(self, rng: np.random.Generator, f: np.ndarray, given: Values) -> np.ndarray:
        shape = np.broadcast_to(self.shape(f, given), f[0].shape)
        return np.maximum(rng.gamma(shape) / shape * finite_exp(f[0]), _TINY)

    def standard_information(self, noise: Any, given: Values) -> tuple[Any, Any]:
        if not self.varying:
            return 1.0, None
        # It tends to a normal law's 2, and beyond this shape is lost in rounding.
        shape = np.maximum(noise, 1e-3) ** -2.0
        return 1.0, 4 * shape * (shape * polygamma(1, shape) - 1)


def _log_far_tail(shape: np.ndarray, x: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Return it by Kummer's functions, which do not underflow: DLMF 8.5.1 and 8.5.3."""
    series = np.empty_like(x)
    series[upper] = hyperu(1, 1 + shape[upper], x[upper])
    series[~upper] = hyp1f1(1, 1 + shape[~upper], x[~upper]) / shape[~upper]
    return shape * np.log(x) - x - gammaln(shape) + np.log(series)
