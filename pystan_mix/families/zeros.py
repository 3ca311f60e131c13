"""Give any family a further function, the log odds of a structural zero.

If the family cannot give a zero itself, that is a hurdle (Cragg 1971). If it can, it is inflation
(Lambert 1992). The formulas are the same.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import expit, log_expit

from pystan_mix.core.family import Family, Function, Values
from pystan_mix.core.priors import Parameter
from pystan_mix.core.rows import Rows
from pystan_mix.tables.target_scale import TargetScale

ZERO = Function("zero", effect_sd=1.5, all_effects_sd=3.0, is_main=False)
# It has these in common with the family of the other rows.
_SHARED = (
    "name",
    "code",
    "accepts",
    "noise_parameter",
    "noise_power",
    "aims_at_mean",
    "looser",
    "row_seconds",
    "tail_seconds",
)
_LEAST_SHARE = 1e-6  # of a row's usual information, which keeps its matrix invertible
_STEP = 1e-4  # of a difference in f


@dataclass(frozen=True, kw_only=True)
class WithZeros(Family):
    """y is zero with the chance expit f[-1]. Otherwise it follows `plain`, on the rest of f."""

    zeros = True

    plain: Family

    def __post_init__(self) -> None:
        plain = replace(self.plain, varying=self.varying, most_noise=self.most_noise)
        support = plain.support
        if not support.has_ties:
            support = replace(support, atoms=(0.0,))
        shared = {name: getattr(plain, name) for name in _SHARED}
        vars(self).update(shared, plain=plain, support=support)

    @classmethod
    def of(cls, plain: Family) -> Self:
        return cls(plain.varying, plain.n_classes, plain.most_noise, plain=plain)

    @property
    def label(self) -> str:
        return f"{self.name} with zeros"

    def record(self) -> dict[str, Any]:
        return self.plain.record() | {"zeros": True}

    # What a model needs to know of it.

    @cached_property
    def functions(self) -> tuple[Function, ...]:
        return *self.plain.functions, ZERO

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.plain.parameters

    def parameters_with(self, noise: Parameter) -> tuple[Parameter, ...]:
        return self.plain.parameters_with(noise)

    def noise_of(self, given: Values) -> Any:
        return self.plain.noise_of(given)

    def noise(self, f: np.ndarray, given: Values) -> Any:
        return self.plain.noise(f[:-1], given)

    def with_noise(self, given: Values, noise: Any) -> Values:
        return self.plain.with_noise(given, noise)

    def blurred(self, f: np.ndarray, given: Values, doubt: np.ndarray) -> Values:
        return self.plain.blurred(f[:-1], given, doubt)

    # What it makes of the rows. Those that are not zero set the scales.

    def is_candidate(self, rows: Rows) -> bool:
        """A single trial cannot show that a zero is structural, nor a single amount its spread."""
        takes_one_trial = "trials" in self.accepts and rows.trials is None
        has_one_amount = np.count_nonzero(rows.y) < 2
        return self.plain.is_candidate(rows) and not (takes_one_trial or has_one_amount)

    def check_target(self, y: np.ndarray, trials: np.ndarray | None = None) -> None:
        self.plain.check_target(np.where(y == 0, np.nan, y), trials)

    def scaling(self, rows: Rows, name: str) -> TargetScale:
        return self.plain.scaling(self._of_plain(rows), name)

    def bounded_for(self, rows: Rows, target: TargetScale) -> Self:
        return self.of(self.plain.bounded_for(self._of_plain(rows), target))

    def standardised(self, y: np.ndarray, target: TargetScale) -> np.ndarray:
        return np.where(y == 0, 0, self.plain.standardised(_without_zeros(y), target))

    def centre_left(self, target: TargetScale) -> float:
        return self.plain.centre_left(target)

    def log_jacobian(self, y: np.ndarray, target: TargetScale) -> Any:
        return np.where(y == 0, 0, self.plain.log_jacobian(_without_zeros(y), target))

    def linked(self, y: np.ndarray) -> np.ndarray:
        return self.plain.linked(_without_zeros(y))

    def size(self, y: np.ndarray) -> float:
        return self.plain.size(y[y != 0])

    def in_units(self, f: np.ndarray, given: Values, target: TargetScale) -> tuple[Any, Values]:
        of_plain, given = self.plain.in_units(f[:-1], given, target)
        return np.concatenate([of_plain, f[-1:]]), given

    def _of_plain(self, rows: Rows) -> Rows:
        return rows if self.support.discrete else rows.take(rows.y != 0)

    # The law.

    def log_density(self, y: np.ndarray, f: np.ndarray, given: Values) -> np.ndarray:
        logs = log_expit(-f[-1]) + self.plain.log_density(y, f[:-1], given)
        return np.where(y == 0, np.logaddexp(log_expit(f[-1]), logs), logs)

    def tail(self, y: np.ndarray, f: np.ndarray, given: Values, upper: bool = False) -> np.ndarray:
        of_plain = expit(-f[-1]) * self.plain.tail(y, f[:-1], given, upper)
        return of_plain + expit(f[-1]) * ((y < 0) == upper)

    def log_tail(self, y: np.ndarray, f: np.ndarray, given: Values, side: Any) -> np.ndarray:
        of_plain = self.plain.log_tail(_without_zeros(y), f[:-1], given, side)
        logs = log_expit(-f[-1]) + np.where(y > 0, of_plain, np.where(side > 0, 0, -np.inf))
        return np.where(side > 0, logs, np.logaddexp(log_expit(f[-1]), logs))

    def about_quantile(
        self, tail: float, f: np.ndarray, given: Values, upper: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        _, highest = self.plain.about_quantile(tail, f[:-1], given, upper)
        return np.zeros_like(highest), highest

    def mean(self, f: np.ndarray, given: Values) -> np.ndarray:
        return expit(-f[-1]) * self.plain.mean(f[:-1], given)

    def mean_below(self, limit: float, f: np.ndarray, given: Values) -> np.ndarray:
        return expit(-f[-1]) * self.plain.mean_below(limit, f[:-1], given)

    def sd(self, f: np.ndarray, given: Values) -> np.ndarray:
        between = np.sqrt(expit(f[-1])) * self.plain.mean(f[:-1], given)
        return np.sqrt(expit(-f[-1])) * np.hypot(self.plain.sd(f[:-1], given), between)

    def draw(self, rng: np.random.Generator, f: np.ndarray, given: Values) -> np.ndarray:
        y = self.plain.draw(rng, f[:-1], given)
        return np.where(rng.random(y.shape) < expit(f[-1]), 0, y)

    def information(self, y: np.ndarray, f: np.ndarray, given: Values) -> np.ndarray:
        if self.support.discrete:
            return self._inflated_information(f, given)
        # Under a hurdle the two parts are separate, and a zero tells nothing of the amounts.
        information = np.zeros((len(f), *f.shape))
        of_plain = self.plain.information(y, f[:-1], given)
        information[:-1, :-1] = of_plain * np.maximum(y != 0, _LEAST_SHARE)
        information[-1, -1] = np.maximum(expit(f[-1]) * expit(-f[-1]), _LEAST_SHARE)
        return information

    def _inflated_information(self, f: np.ndarray, given: Values) -> np.ndarray:
        """It is what the rows would tell if each zero's kind were known, less what that hides.

        This is Louis's (1982) identity. Only a zero hides anything.
        """
        plain = self.plain
        above = f[:1] + _STEP
        below = f[:1] - _STEP
        zero = np.zeros(1)
        with np.errstate(all="ignore"):
            mean_slope = (plain.mean(above, given) - plain.mean(below, given)) / (2 * _STEP)
            of_plain = np.nan_to_num(np.square(mean_slope / plain.sd(f[:1], given)))
        log_above = plain.log_density(zero, above, given)
        log_below = plain.log_density(zero, below, given)
        zero_slope = (log_above - log_below) / (2 * _STEP)

        structural = expit(f[1])
        log_plain_zero = log_expit(-f[1]) + (log_above + log_below) / 2
        # The chance of a zero, times the variance of whether it is structural.
        hidden = structural * expit(log_plain_zero - log_expit(f[1]))
        known = expit(-f[1]) * np.array([of_plain, structural])
        lost = np.array([hidden * zero_slope * zero_slope, hidden])
        first, second = np.maximum(known - lost, _LEAST_SHARE * known)
        shared = -np.minimum(hidden * np.abs(zero_slope), np.sqrt(first * second))
        return np.array([[first, shared], [shared, second]])


def _without_zeros(y: np.ndarray) -> np.ndarray:
    """Return y with half its least value above zero in place of each zero."""
    return np.where(y == 0, np.min(y, where=y > 0, initial=1.0) / 2, y)
