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

from pystan_mix.core.family import Values, refuse_target
from pystan_mix.core.observations import Observations
from pystan_mix.families.kinds import Measurement, finite_exp
from pystan_mix.tables.target_scale import TargetScale

_TINY = np.finfo(float).tiny


class Gamma(Measurement):
    """y has the mean exp(f), and the sd noise * exp(f). So its shape is 1 / noise²."""

    name, code = "gamma", 9
    positive = True

    def check_target(self, y: np.ndarray) -> None:
        cure = (
            "If it stands for 'below some limit', give that limit with censored=-1. Otherwise use "
            "family='auto', or 'negative_binomial' for counts."
        )
        refuse_target(y, y <= 0, "the gamma family is for numbers above zero", cure)

    def scaling(self, rows: Observations, name: str) -> TargetScale:
        """A power of y has no gamma law, so y is only divided by its mean."""
        return TargetScale(name, float(np.log(TargetScale.fit(rows.y, name).centre)))

    def standardised(self, y: np.ndarray, target: TargetScale) -> np.ndarray:
        return finite_exp(target.apply(np.log(y)))

    def shape(self, f: np.ndarray, given: Values) -> Any:
        """Return the law's shape parameter."""
        return np.clip(self.noise(f, given), 1e-100, 1e100) ** -2.0

    def log_density(self, y: np.ndarray, f: np.ndarray, given: Values) -> np.ndarray:
        shape = self.shape(f, given)
        log_y = np.log(np.maximum(y, _TINY))
        log_ratio = np.minimum(log_y - f[0], 300)
        # In this order no large terms cancel where the noise is small.
        constant = shape * np.log(shape) - shape - gammaln(shape)
        found = constant + shape * (log_ratio - np.expm1(log_ratio)) - log_y
        return np.where(y > 0, found, -np.inf)

    def tail(self, y: np.ndarray, f: np.ndarray, given: Values, upper: bool = False) -> np.ndarray:
        shape = self.shape(f, given)
        with np.errstate(over="ignore"):
            standard = shape * np.maximum(y, 0) / finite_exp(f[0])
        return gammaincc(shape, standard) if upper else gammainc(shape, standard)

    def log_tail(self, y: np.ndarray, f: np.ndarray, given: Values, side: Any) -> np.ndarray:
        tails = np.where(side > 0, self.tail(y, f, given, upper=True), self.tail(y, f, given))
        with np.errstate(divide="ignore"):
            found = np.log(tails)
        far = (tails < 1e-200) & (y > 0)
        if far.any():  # Kummer's functions do not underflow: DLMF 8.5.1 and 8.5.3
            shape, x, sides = (
                np.broadcast_to(each, far.shape)[far]
                for each in (self.shape(f, given), y / finite_exp(f[0]), side)
            )
            x = shape * x
            above, series = sides > 0, np.empty_like(x)
            series[above] = hyperu(1, 1 + shape[above], x[above])
            series[~above] = hyp1f1(1, 1 + shape[~above], x[~above]) / shape[~above]
            found[far] = shape * np.log(x) - x - gammaln(shape) + np.log(series)
        return found

    def quantile(self, tail: float, f: np.ndarray, given: Values, upper: bool) -> np.ndarray:
        shape = self.shape(f, given)
        standard = gammainccinv(shape, tail) if upper else gammaincinv(shape, tail)
        return finite_exp(f[0] + np.log(np.maximum(standard / shape, _TINY)))

    def mean(self, f: np.ndarray, given: Values) -> np.ndarray:
        return finite_exp(f[0])

    def sd(self, f: np.ndarray, given: Values) -> np.ndarray:
        return finite_exp(f[0] - np.log(self.shape(f, given)) / 2)

    def draw(self, rng: np.random.Generator, f: np.ndarray, given: Values) -> np.ndarray:
        shape = np.broadcast_to(self.shape(f, given), f[0].shape)
        return np.maximum(rng.gamma(shape) / shape * finite_exp(f[0]), _TINY)

    def information(self, f: np.ndarray, given: Values) -> np.ndarray:
        shape = self.shape(f, given)
        found = np.zeros((len(f), *f.shape))
        found[0, 0] = shape
        if self.varying:  # it tends to a normal law's 2, and beyond this shape is lost in rounding
            shape = np.minimum(shape, 1e6)
            found[1, 1] = 4 * shape * (shape * polygamma(1, shape) - 1)
        return found
