"""Counts of independent events."""

import numpy as np
from scipy.special import gammainc, gammaincc, gammaln

from pystan_mix.core.family import Values
from pystan_mix.families.count import LARGEST_DRAWN_MEAN, Count


class Poisson(Count):
    """y ~ Poisson(exp f)."""

    name = "poisson"
    code = 4
    looser = "negative_binomial"

    def log_density(self, y: np.ndarray, f: np.ndarray, given: Values) -> np.ndarray:
        return y * f[0] - self.mean(f, given) - gammaln(y + 1)

    def tail(self, y: np.ndarray, f: np.ndarray, given: Values, upper: bool = False) -> np.ndarray:
        next_count = np.floor(y.clip(0, 1e300)) + 1
        gamma_tail = gammainc if upper else gammaincc
        return np.where(y < 0, float(upper), gamma_tail(next_count, self.mean(f, given)))

    def mean_below(self, limit: float, f: np.ndarray, given: Values) -> np.ndarray:
        return self.mean(f, given) * self.tail(np.array(limit - 1), f, given)

    def sd(self, f: np.ndarray, given: Values) -> np.ndarray:
        return np.sqrt(self.mean(f, given))

    def draw(self, rng: np.random.Generator, f: np.ndarray, given: Values) -> np.ndarray:
        return rng.poisson(np.minimum(self.mean(f, given), LARGEST_DRAWN_MEAN))

    def slope_bound(
        self, y: np.ndarray, lowest: np.ndarray, highest: np.ndarray, given: Values
    ) -> np.ndarray:
        return np.maximum(y, self.mean(highest[None], {}))  # the slope is y - exp f
