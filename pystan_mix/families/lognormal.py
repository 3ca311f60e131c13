"""Prices and durations: positive, with errors in proportion."""

from typing import Any

import numpy as np
from scipy.special import log_ndtr

from pystan_mix.core.family import Values
from pystan_mix.core.rows import Rows
from pystan_mix.families.measurement import PositiveMeasurement, finite_exp
from pystan_mix.families.normal import NORMAL
from pystan_mix.tables.scaling import varies
from pystan_mix.tables.target_scale import TargetScale


def _log(y: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(np.maximum(y, 0))


class LogNormal(PositiveMeasurement):
    """log y ~ Normal(f, noise)."""

    name = "lognormal"
    code = 3
    of_logarithm = NORMAL
    aims_at_mean = False
    absorbs_variance = True

    def scaling(self, rows: Rows, name: str) -> TargetScale:
        """A power of y is log-normal too, so log y is standardised."""
        y = rows.y_per_unit
        return TargetScale.fit(np.log(y) if varies(y) else y, name)

    def log_density(self, y: np.ndarray, f: np.ndarray, given: Values) -> np.ndarray:
        of_log = NORMAL.log_density(_log(y), f[:1], self._of_logs(f, given))
        return of_log - np.log(np.where(y > 0, y, 1))

    def tail(self, y: np.ndarray, f: np.ndarray, given: Values, upper: bool = False) -> np.ndarray:
        return NORMAL.tail(_log(y), f[:1], self._of_logs(f, given), upper)

    def log_tail(self, y: np.ndarray, f: np.ndarray, given: Values, side: Any) -> np.ndarray:
        return NORMAL.log_tail(_log(y), f[:1], self._of_logs(f, given), side)

    def quantile(self, tail: float, f: np.ndarray, given: Values, upper: bool) -> np.ndarray:
        return finite_exp(NORMAL.quantile(tail, f[:1], self._of_logs(f, given), upper))

    def mean(self, f: np.ndarray, given: Values) -> np.ndarray:
        return finite_exp(f[0] + np.square(self.noise(f, given)) / 2)

    def mean_below(self, limit: float, f: np.ndarray, given: Values) -> np.ndarray:
        noise = self.noise(f, given)
        log_share = log_ndtr((_log(np.array(limit)) - f[0]) / noise - noise)
        return np.exp(f[0] + np.square(noise) / 2 + log_share)

    def sd(self, f: np.ndarray, given: Values) -> np.ndarray:
        variance = np.square(self.noise(f, given))
        return finite_exp(f[0] + variance) * np.sqrt(-np.expm1(-variance))

    def draw(self, rng: np.random.Generator, f: np.ndarray, given: Values) -> np.ndarray:
        return finite_exp(NORMAL.draw(rng, f[:1], self._of_logs(f, given)))

    def _of_logs(self, f: np.ndarray, given: Values) -> Values:
        """Return the parameters of the normal law of log y."""
        return {"noise": self.noise(f, given)}
