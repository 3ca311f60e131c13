"""Counts that vary more than Poisson's do."""

import numpy as np
from scipy.special import betainc, expit, gammaln, log_expit

from pystan_mix.core.family import Values
from pystan_mix.core.priors import Parameter
from pystan_mix.families.count import LARGEST_DRAWN_MEAN, Count


class NegativeBinomial(Count):
    """y has mean m = exp f, and variance m + m² / shape."""

    name = "negative_binomial"
    code = 5

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        # 95% lies from 0.2, which is very clumped, to 500, which is nearly Poisson.
        return (Parameter("shape", 10.0, log_sd=2.0),)

    def log_density(self, y: np.ndarray, f: np.ndarray, given: Values) -> np.ndarray:
        shape = given["shape"]
        log_odds = f[0] - np.log(shape)
        log_ways = gammaln(y + shape) - gammaln(shape) - gammaln(y + 1)
        return log_ways + y * log_expit(log_odds) + shape * log_expit(-log_odds)

    def tail(self, y: np.ndarray, f: np.ndarray, given: Values, upper: bool = False) -> np.ndarray:
        shape = given["shape"]
        next_count = np.floor(y.clip(0, 1e100)) + 1
        log_odds = f[0] - np.log(shape)
        if upper:
            return np.where(y < 0, 1.0, betainc(next_count, shape, expit(log_odds)))
        return np.where(y < 0, 0.0, betainc(shape, next_count, expit(-log_odds)))

    def mean_below(self, limit: float, f: np.ndarray, given: Values) -> np.ndarray:
        """Weighted by its size, y - 1 has the same odds, and one more in its shape."""
        shape = given["shape"]
        weighted = self.tail(np.array(limit - 1), f + np.log1p(1 / shape), {"shape": shape + 1})
        return self.mean(f, given) * weighted

    def sd(self, f: np.ndarray, given: Values) -> np.ndarray:
        mean = self.mean(f, given)
        return np.sqrt(mean + np.square(mean) / given["shape"])

    def draw(self, rng: np.random.Generator, f: np.ndarray, given: Values) -> np.ndarray:
        rates = rng.gamma(given["shape"], self.mean(f, given) / given["shape"])
        return rng.poisson(np.minimum(rates, LARGEST_DRAWN_MEAN))
