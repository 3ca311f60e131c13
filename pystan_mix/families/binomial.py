"""Successes out of so many trials, which are alike and independent."""

from typing import ClassVar

import numpy as np
from scipy.special import betainc, betaln, expit, log_expit

from pystan_mix.core.family import SUCCESSES, Family, Function, Values, refuse_target
from pystan_mix.core.rows import Rows
from pystan_mix.families.label import LOG_ODDS
from pystan_mix.tables.target_scale import TargetScale


def log_ways(trials: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the log of the binomial coefficient."""
    return -np.log1p(trials) - betaln(y + 1, np.maximum(trials - y + 1, 0))


class Binomial(Family):
    """y ~ Binomial(trials, expit f)."""

    name = "binomial"
    code = 12
    support = SUCCESSES
    accepts = frozenset({"trials", "zeros"})
    looser: ClassVar[str | None] = "beta_binomial"

    @property
    def functions(self) -> tuple[Function, ...]:
        return (LOG_ODDS,)

    def check_target(self, y: np.ndarray, trials: np.ndarray | None = None) -> None:
        why = f"the {self.name} family is for whole numbers of successes"
        cure = "For a share, give its numerator as y and its denominator as `trials` (--trials)."
        outside = (y < 0) | (np.abs(y - np.round(y)) > 0)
        refuse_target(y, outside, why, f"{cure} If those are not known, use family='beta'.")
        if trials is None:
            cure = "Give each row's number of trials as `trials` (--trials)."
            refuse_target(y, y > 1, "without `trials` each row is a single trial", cure)
        elif (y > trials).any():
            why = f"that is more successes than its trials, which are {trials[y > trials][0]:g}"
            cure = "Correct the row. The trials are the successes and the failures together."
            refuse_target(y, y > trials, why, cure)

    def scaling(self, rows: Rows, name: str) -> TargetScale:
        weights = 1 if rows.weights is None else rows.weights
        failures = (1 if rows.trials is None else rows.trials) - rows.y
        # Half a trial on each side keeps the odds finite.
        odds = (np.sum(weights * rows.y) + 0.5) / (np.sum(weights * failures) + 0.5)
        return TargetScale(name, float(np.log(odds)))

    def log_density(self, y: np.ndarray, f: np.ndarray, given: Values) -> np.ndarray:
        trials = given["trials"]
        return log_ways(trials, y) + y * f[0] + trials * log_expit(-f[0])

    def tail(self, y: np.ndarray, f: np.ndarray, given: Values, upper: bool = False) -> np.ndarray:
        trials = given["trials"]
        most = np.floor(np.clip(y, 0, np.maximum(trials - 1, 0)))
        inner = self.inner_tail(most + 1, np.maximum(trials - most, 1), f[0], given, upper)
        return np.where(y < 0, float(upper), np.where(y >= trials, float(not upper), inner))

    def inner_tail(
        self, successes: np.ndarray, failures: np.ndarray, f: np.ndarray, given: Values, upper: bool
    ) -> np.ndarray:
        """Return the chance of at least so many failures or, if `upper`, successes.

        The two add up to one more than the trials, so exactly one of them comes about.
        """
        if upper:
            return betainc(successes, failures, expit(f))
        return betainc(failures, successes, expit(-f))

    def mean(self, f: np.ndarray, given: Values) -> np.ndarray:
        return given["trials"] * expit(f[0])

    def mean_below(self, limit: float, f: np.ndarray, given: Values) -> np.ndarray:
        """Each success counts if the other trials have fewer than the limit."""
        others = {"trials": np.maximum(given["trials"] - 1, 0)}
        return self.mean(f, given) * self.tail(np.array(limit - 1), f, others)

    def sd(self, f: np.ndarray, given: Values) -> np.ndarray:
        return np.sqrt(self.mean(f, given) * expit(-f[0]))

    def draw(self, rng: np.random.Generator, f: np.ndarray, given: Values) -> np.ndarray:
        return rng.binomial(given["trials"].astype(int), expit(f[0]))

    def information(self, y: np.ndarray, f: np.ndarray, given: Values) -> np.ndarray | None:
        return (self.mean(f, given) * expit(-f[0]))[None, None]

    def slope_bound(
        self, y: np.ndarray, lowest: np.ndarray, highest: np.ndarray, given: Values
    ) -> np.ndarray | None:
        return given["trials"] * np.ones_like(highest)  # the slope is y less its mean
