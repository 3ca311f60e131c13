"""Times to an event, whose hazard rises or falls as a power of the time."""

from typing import Any

import numpy as np
from scipy.special import gammainc, gammaln

from pystan_mix.core.family import Values
from pystan_mix.families.measurement import PositiveMeasurement, finite_exp

# Fisher's information about the log noise, in the extreme-value law of log y.
_ABOUT_LOG_NOISE = np.pi**2 / 6 + (1 - np.euler_gamma) ** 2
# At this shape a y that is twice its forecast loses a thousand nats, and Newton's method falters.
_SHARPEST = 10.0
_MOST_LOG_HAZARD = 300.0  # so that sums of the hazard are finite


class Weibull(PositiveMeasurement):
    """P(Y > y) = exp(-(y / exp f)^shape). Its noise is 1 / shape, which spreads log y."""

    name = "weibull"
    code = 10
    noise_parameter = "shape"
    noise_power = -1.0
    aims_at_mean = False

    def is_brittle(self, given: Values) -> bool:
        return bool(given["shape"] > _SHARPEST)

    def log_density(self, y: np.ndarray, f: np.ndarray, given: Values) -> np.ndarray:
        positive_y = np.where(y > 0, y, 1)
        log_hazard = self._log_hazard(positive_y, f, given)
        logs = log_hazard - np.exp(log_hazard) - np.log(self.noise(f, given) * positive_y)
        return np.where(y > 0, logs, -np.inf)

    def tail(self, y: np.ndarray, f: np.ndarray, given: Values, upper: bool = False) -> np.ndarray:
        hazard = np.exp(self._log_hazard(y, f, given))
        return np.exp(-hazard) if upper else -np.expm1(-hazard)

    def log_tail(self, y: np.ndarray, f: np.ndarray, given: Values, side: Any) -> np.ndarray:
        log_hazard = self._log_hazard(y, f, given)
        hazard = np.exp(log_hazard)
        # Where the hazard underflows, it is the lower tail itself.
        lower = np.where(
            hazard > 1e-300, np.log(-np.expm1(-np.maximum(hazard, 1e-300))), log_hazard
        )
        return np.where(side > 0, -hazard, lower)

    def quantile(self, tail: float, f: np.ndarray, given: Values, upper: bool) -> np.ndarray:
        hazard = -np.log(tail) if upper else -np.log1p(-tail)
        return finite_exp(f[0] + self.noise(f, given) * np.log(hazard))

    def mean(self, f: np.ndarray, given: Values) -> np.ndarray:
        return finite_exp(f[0] + gammaln(1 + self.noise(f, given)))

    def mean_below(self, limit: float, f: np.ndarray, given: Values) -> np.ndarray:
        hazard = np.exp(self._log_hazard(np.array(limit), f, given))
        return self.mean(f, given) * gammainc(1 + self.noise(f, given), hazard)

    def sd(self, f: np.ndarray, given: Values) -> np.ndarray:
        # From the logs of the first two moments of y / exp f.
        noise = self.noise(f, given)
        first = gammaln(1 + noise)
        second = gammaln(1 + 2 * noise)
        share = -np.expm1(np.minimum(2 * first - second, 0))  # of the second, that is variance
        return finite_exp(f[0] + second / 2) * np.sqrt(share)

    def draw(self, rng: np.random.Generator, f: np.ndarray, given: Values) -> np.ndarray:
        return finite_exp(f[0] - self.noise(f, given) * rng.gumbel(size=f[0].shape))

    def standard_information(self, noise: Any, given: Values) -> tuple[Any, Any]:
        return 1.0, _ABOUT_LOG_NOISE

    def information(self, y: np.ndarray, f: np.ndarray, given: Values) -> np.ndarray:
        """The law of log y is skewed, so what a row tells of its two functions is related."""
        information = super().information(y, f, given)
        if len(f) > 1:
            correlation = (1 - np.euler_gamma) / np.sqrt(_ABOUT_LOG_NOISE)
            shared = correlation * np.sqrt(information[0, 0] * information[1, 1])
            information[0, 1] = information[1, 0] = shared
        return information

    def _log_hazard(self, y: np.ndarray, f: np.ndarray, given: Values) -> np.ndarray:
        """Return the log of the cumulative hazard, -log P(Y > y)."""
        with np.errstate(divide="ignore"):
            log_y = np.log(np.maximum(y, 0))
        return np.minimum((log_y - f[0]) / self.noise(f, given), _MOST_LOG_HAZARD)
