"""Counts that vary more than Poisson's do."""

import numpy as np
from scipy.special import betainc, expit, gammaln, log_expit

from pystan_mix.core.family import Values
from pystan_mix.families.kinds import Count
from pystan_mix.families.poisson import LARGEST_DRAWN_MEAN


class NegativeBinomial(Count):
    """y has mean m = exp f, and variance m + m² / shape."""

    name, code = "negative_binomial", 5

    def priors(self) -> dict[str, tuple[float, float]]:
        return {"shape": (10.0, 2.0)}  # 95% from 0.2, which is very clumped, to 500, nearly Poisson

    def log_density(self, y: np.ndarray, f: np.ndarray, given: Values) -> np.ndarray:
        shape = given["shape"]
        odds, ways = f[0] - np.log(shape), gammaln(y + shape) - gammaln(shape) - gammaln(y + 1)
        return ways + y * log_expit(odds) + shape * log_expit(-odds)

    def tail(self, y: np.ndarray, f: np.ndarray, given: Values, upper: bool = False) -> np.ndarray:
        shape, beyond = given["shape"], np.floor(y.clip(0, 1e100)) + 1
        odds = f[0] - np.log(shape)
        found = (
            betainc(beyond, shape, expit(odds)) if upper else betainc(shape, beyond, expit(-odds))
        )
        return np.where(y < 0, float(upper), found)

    def sd(self, f: np.ndarray, given: Values) -> np.ndarray:
        mean = self.mean(f, given)
        return np.sqrt(mean + np.square(mean) / given["shape"])

    def draw(self, rng: np.random.Generator, f: np.ndarray, given: Values) -> np.ndarray:
        rates = rng.gamma(given["shape"], self.mean(f, given) / given["shape"])
        return rng.poisson(np.minimum(rates, LARGEST_DRAWN_MEAN))
