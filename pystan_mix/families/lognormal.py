"""Prices and durations: positive, with errors in proportion."""

from typing import Any

import numpy as np

from pystan_mix.core.family import Values, refuse_target
from pystan_mix.core.observations import Observations
from pystan_mix.families.kinds import Measurement, finite_exp
from pystan_mix.families.normal import NORMAL
from pystan_mix.tables.scaling import varies
from pystan_mix.tables.target_scale import TargetScale

# Where the log noise is itself uncertain, exp(noise² / 2) has no finite average, and one wild draw
# would rule the mean. Past this noise, hardly any table could estimate a mean.
_MOST_VARYING_NOISE = 2.0


def _log(y: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(np.maximum(y, 0))


class LogNormal(Measurement):
    """log y ~ Normal(f, noise)."""

    name, code = "lognormal", 3
    of_logarithm = NORMAL
    positive = True
    aims_at_mean = False
    absorbs_variance = True

    def check_target(self, y: np.ndarray) -> None:
        cure = (
            "If it stands for 'below some limit', give that limit with censored=-1. Otherwise use "
            "family='student_t', or 'negative_binomial' for counts."
        )
        refuse_target(y, y <= 0, "the lognormal family is for numbers above zero", cure)

    def scaling(self, rows: Observations, name: str) -> TargetScale:
        return TargetScale.fit(np.log(rows.y) if varies(rows.y) else rows.y, name)

    def standardised(self, y: np.ndarray, target: TargetScale) -> np.ndarray:
        return finite_exp(target.apply(np.log(y)))

    def log_density(self, y: np.ndarray, f: np.ndarray, given: Values) -> np.ndarray:
        return NORMAL.log_density(_log(y), f, given) - np.log(np.where(y > 0, y, 1))

    def tail(self, y: np.ndarray, f: np.ndarray, given: Values, upper: bool = False) -> np.ndarray:
        return NORMAL.tail(_log(y), f, given, upper)

    def log_tail(self, y: np.ndarray, f: np.ndarray, given: Values, side: Any) -> np.ndarray:
        return NORMAL.log_tail(_log(y), f, given, side)

    def quantile(self, tail: float, f: np.ndarray, given: Values, upper: bool) -> np.ndarray:
        return finite_exp(NORMAL.quantile(tail, f, given, upper))

    def mean(self, f: np.ndarray, given: Values) -> np.ndarray:
        return finite_exp(f[0] + self._log_variance(f, given) / 2)

    def sd(self, f: np.ndarray, given: Values) -> np.ndarray:
        variance = self._log_variance(f, given)
        return finite_exp(f[0] + variance) * np.sqrt(-np.expm1(-variance))

    def _log_variance(self, f: np.ndarray, given: Values) -> np.ndarray:
        """Return the variance of log y, as far as the mean and the sd count it."""
        most = _MOST_VARYING_NOISE if self.varying else np.inf
        return np.square(np.minimum(self.noise(f, given), most))

    def draw(self, rng: np.random.Generator, f: np.ndarray, given: Values) -> np.ndarray:
        return finite_exp(NORMAL.draw(rng, f, given))
