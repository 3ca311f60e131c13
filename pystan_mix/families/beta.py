"""Proportions (Ferrari & Cribari-Neto 2004), which may be exactly 0 or 1 too."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import betainc, betaln, expit, log_softmax, logit, polygamma

from pystan_mix.core.family import PROPORTIONS, Support, Values, refuse_target
from pystan_mix.core.priors import Parameter
from pystan_mix.core.rows import Rows
from pystan_mix.families.label import LOG_ODDS
from pystan_mix.families.measurement import Measurement
from pystan_mix.tables.target_scale import TargetScale

_LEAST_SHAPE = 1e-100
_INSIDE = np.finfo(float).tiny, 1 - np.finfo(float).epsneg  # the least and the most between 0 and 1
# Those of an exact 0 and an exact 1, against a value between, where f is 0.
_ODDS_OF_ENDS = Parameter("odds_of_0", 0.05, log_sd=3.0), Parameter("odds_of_1", 0.05, log_sd=3.0)
_SLOPE_OF_ENDS = Parameter("slope_of_ends", 1.0, log_sd=1.0)


def shapes(log_odds: np.ndarray, precision: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the two shapes of the beta law whose mean has these log odds."""
    a = np.maximum(precision * expit(log_odds), _LEAST_SHAPE)
    b = np.maximum(precision * expit(-log_odds), _LEAST_SHAPE)
    return a, b


def _upper_tail(a: np.ndarray, b: np.ndarray, y: np.ndarray) -> np.ndarray:
    """It is the lower tail of 1 - y, unless that would round y away. SciPy's own is far slower."""
    is_tiny = y < 1e-6
    tail = betainc(np.where(is_tiny, a, b), np.where(is_tiny, b, a), np.where(is_tiny, y, 1 - y))
    return np.where(is_tiny, 1 - tail, tail)


@dataclass(frozen=True)
class Beta(Measurement):
    """Between 0 and 1, y has the mean m = expit f and the variance m (1 - m) / (1 + precision).

    With `ends`, the odds of an exact 1 rise with f and those of an exact 0 fall, much as in
    Kubinec's (2023) ordered beta. Its noise is 1 / √precision.
    """

    name = "beta"
    code = 11
    accepts = frozenset({"noise", "zeros"})
    location = LOG_ODDS
    noise_parameter = "precision"
    noise_power = -0.5
    aims_at_mean = False
    row_seconds = 1e-7

    ends: bool = False

    @property
    def support(self) -> Support:  # type: ignore[override]
        return replace(PROPORTIONS, atoms=(0.0, 1.0)) if self.ends else PROPORTIONS

    @property
    def shape_parameters(self) -> tuple[Parameter, ...]:
        return (*_ODDS_OF_ENDS, _SLOPE_OF_ENDS) if self.ends else ()

    def blurred(self, f: np.ndarray, given: Values, doubt: np.ndarray) -> Values:
        """To first order, the doubt adds m (1 - m) doubt² to 1 / (1 + precision)."""
        added = expit(f[0]) * expit(-f[0]) * np.square(doubt)
        precision = given["precision"]
        return {**given, "precision": precision / (1 + (1 + precision) * added)}

    # What it makes of the rows.

    def suited_to(self, y: np.ndarray) -> Self:
        return replace(self, ends=bool(np.isin(y, (0, 1)).any()))

    def check_target(self, y: np.ndarray, trials: np.ndarray | None = None) -> None:
        cure = "Divide a percentage by 100. For successes, use family='binomial' with `trials`."
        refuse_target(y, (y < 0) | (y > 1), "the beta family is for proportions from 0 to 1", cure)
        if not ((y > 0) & (y < 1)).any():
            raise ValueError(
                "y is 0 or 1 in every row, but the beta family needs values between them too. Use "
                "family='binomial', or a classifier."
            )

    def scaling(self, rows: Rows, name: str) -> TargetScale:
        mean = np.average(rows.y, weights=rows.weights)
        return TargetScale(name, float(logit(np.clip(mean, *_INSIDE))))

    def noise_ceiling(self, rows: Rows) -> float:
        return 4.0  # nearly all of y is then at its two ends

    def standardised(self, y: np.ndarray, target: TargetScale) -> np.ndarray:
        return y

    def centre_left(self, target: TargetScale) -> float:
        return target.centre

    def size(self, y: np.ndarray) -> float:
        return 1.0

    # The law.

    def log_density(self, y: np.ndarray, f: np.ndarray, given: Values) -> np.ndarray:
        a, b = self._shapes(f, given)
        at_0, between, at_1 = self._log_chances(f, given)
        inner = np.clip(y, *_INSIDE)
        logs = between + (a - 1) * np.log(inner) + (b - 1) * np.log1p(-inner) - betaln(a, b)
        return np.select([y == 0, y == 1, y == inner], [at_0, at_1, logs], -np.inf)

    def tail(self, y: np.ndarray, f: np.ndarray, given: Values, upper: bool = False) -> np.ndarray:
        a, b = self._shapes(f, given)
        at_0, between, at_1 = np.exp(self._log_chances(f, given))
        inner = np.clip(y, 0, 1)
        if upper:
            return at_0 * (y < 0) + between * _upper_tail(a, b, inner) + at_1 * (y < 1)
        return at_0 * (y >= 0) + between * betainc(a, b, inner) + at_1 * (y >= 1)

    def about_quantile(
        self, tail: float, f: np.ndarray, given: Values, upper: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros_like(f[0]), np.ones_like(f[0])

    def mean(self, f: np.ndarray, given: Values) -> np.ndarray:
        _, between, at_1 = np.exp(self._log_chances(f, given))
        return between * expit(f[0]) + at_1

    def mean_below(self, limit: float, f: np.ndarray, given: Values) -> np.ndarray:
        a, b = self._shapes(f, given)
        _, between, at_1 = np.exp(self._log_chances(f, given))
        return between * expit(f[0]) * betainc(a + 1, b, np.clip(limit, 0, 1)) + at_1 * (limit >= 1)

    def sd(self, f: np.ndarray, given: Values) -> np.ndarray:
        a, b = self._shapes(f, given)
        at_0, between, at_1 = np.exp(self._log_chances(f, given))
        mean = self.mean(f, given)
        middle = expit(f[0])
        within = middle * expit(-f[0]) / (1 + a + b) + np.square(middle - mean)
        return np.sqrt(at_0 * np.square(mean) + between * within + at_1 * np.square(1 - mean))

    def draw(self, rng: np.random.Generator, f: np.ndarray, given: Values) -> np.ndarray:
        inner = np.clip(rng.beta(*self._shapes(f, given)), *_INSIDE)
        at_0, _, at_1 = np.exp(self._log_chances(f, given))
        place = rng.random(inner.shape)
        return np.select([place < at_0, 1 - place <= at_1], [0.0, 1.0], inner)

    def information(self, y: np.ndarray, f: np.ndarray, given: Values) -> np.ndarray:
        """That of a value between the ends is in section 2 of Ferrari & Cribari-Neto."""
        a, b = self._shapes(f, given)
        is_between = np.maximum((y > 0) & (y < 1), 1e-6)  # the floor keeps the matrix invertible
        of_a = polygamma(1, a)
        of_b = polygamma(1, b)
        slope = a * expit(-f[0])  # that of the first shape in f
        information = np.zeros((len(f), *f.shape))
        information[0, 0] = is_between * np.square(slope) * (of_a + of_b)
        if len(f) > 1:
            link = -2 * np.sqrt(self.squared_link_slope(f, given))  # that of the log precision
            about_precision = a * a * of_a + b * b * of_b - np.square(a + b) * polygamma(1, a + b)
            # It tends to a normal law's 1 / 2 from above, and is then lost in rounding.
            information[1, 1] = is_between * np.square(link) * np.maximum(about_precision, 0.5)
            information[0, 1] = is_between * link * slope * (a * of_a - b * of_b)
            information[1, 0] = information[0, 1]
        if self.ends:
            at_0, between, at_1 = np.exp(self._log_chances(f, given))
            side_variance = between * (at_0 + at_1) + 4 * at_0 * at_1
            information[0, 0] += np.square(given[_SLOPE_OF_ENDS.name]) * side_variance
        return information

    def _shapes(self, f: np.ndarray, given: Values) -> tuple[np.ndarray, np.ndarray]:
        return shapes(f[0], given["precision"] if len(f) == 1 else self.noise(f, given) ** -2.0)

    def _log_chances(self, f: np.ndarray, given: Values) -> np.ndarray:
        """Return those of a 0, of a value between and of a 1, along the first axis."""
        if not self.ends:
            return np.array([-np.inf, 0, -np.inf])
        of_0, of_1 = (np.log(given[odds.name]) for odds in _ODDS_OF_ENDS)
        pull = given[_SLOPE_OF_ENDS.name] * f[0]
        return log_softmax(np.broadcast_arrays(of_0 - pull, 0.0, of_1 + pull), axis=0)
