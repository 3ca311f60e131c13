"""A family and its rows on the model's scale, with the weights and the censoring applied once."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pystan_mix.core.family import Family, Values
from pystan_mix.core.observations import Observations
from pystan_mix.engine.stan import Data
from pystan_mix.tables.target_scale import TargetScale

_STEP = 2e-4  # of a difference: errors of truncation and of rounding are then both near 1e-8


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Its methods take f without the `shift`, as (output, ..., row)."""

    family: Family
    y: np.ndarray
    weights: np.ndarray
    censored: np.ndarray
    shift: np.ndarray  # the log exposure, and the centre of a y that cannot be standardised

    @classmethod
    def of(cls, family: Family, target: TargetScale, rows: Observations) -> Self:
        shift = np.full(len(rows), 0.0 if family.kind == "measurement" else target.centre)
        return cls(
            family,
            family.standardised(rows.y, target),
            np.ones(len(rows)) if rows.weights is None else rows.weights,
            np.zeros(len(rows), int) if rows.censored is None else rows.censored,
            shift if rows.exposure is None else shift + np.log(rows.exposure),
        )

    def take(self, rows: np.ndarray | slice) -> Self:
        names = ("y", "weights", "censored", "shift")
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    def each(self, f: np.ndarray, given: Values) -> np.ndarray:
        """Return each row's weighted log-likelihood."""
        with np.errstate(all="ignore"):
            return self.weights * self.family.log_likelihood(
                self.y, self.censored, f + self.shift, given
            )

    def derivatives(self, f: np.ndarray, given: Values) -> tuple[np.ndarray, np.ndarray]:
        """Return the weighted slopes (output, row) and information (output, output, row).

        They are differences, so that a family need supply no derivative.
        """
        information, slopes = self.family.information(f + self.shift, given), np.empty_like(f)
        for output in reversed(range(len(f))):
            step = np.zeros_like(f)
            step[output] = _STEP
            if information is not None and self.family.kind == "measurement":
                step[output] /= np.sqrt(information[output, output])
            above, below = self.each(f + step, given), self.each(f - step, given)
            slopes[output] = (above - below) / (2 * step[output])
        observed = np.maximum(2 * self.each(f, given) - above - below, 0) / np.square(step[0])
        if information is None:
            return slopes, observed[None, None]
        # A bound tells less than a value, by as much as its curvature falls short.
        share = np.minimum(observed / information[0, 0], self.weights) if self.censored.any() else 0
        return slopes, information * np.where(self.censored, share, self.weights)

    def information(self, f: np.ndarray, given: Values) -> np.ndarray:
        """Return the second of `derivatives`, without the differences if there is a formula."""
        found = None if self.censored.any() else self.family.information(f + self.shift, given)
        return self.derivatives(f, given)[1] if found is None else found * self.weights

    def data(self) -> Data:
        """Return what both programs for families take."""
        family = self.family
        return Data.of(
            family=family.code,
            J=family.outputs,
            n=len(self.y),
            n_theta=len(family.priors()),
            has_noise=int(family.kind == "measurement"),
            **{name: getattr(self, name) for name in ("y", "weights", "censored", "shift")},
        )

    def row_work(self) -> float:
        """Return the nominal seconds of one gradient. A censored row goes through Stan's tails."""
        tail = 4e-6 if len(self.family.priors()) > 1 else 2e-7
        return float(
            1.2e-8 * len(self.y) * self.family.outputs + tail * np.abs(self.censored).sum()
        )


@dataclass(frozen=True, eq=False)
class Scalars:
    """Positive parameters, each fixed or log-normal."""

    names: tuple[str, ...]
    centre: np.ndarray  # the value if fixed, the prior's median if learned
    log_sd: np.ndarray
    learned: np.ndarray

    @classmethod
    def of(cls, priors: dict[str, tuple[float, float]], fixed: Values) -> Self:
        """Take each one's median and log sd. A number in `fixed` replaces its prior."""
        numbers = {k: v for k, v in fixed.items() if k in priors and not isinstance(v, str)}
        centre = np.array([numbers.get(name, prior[0]) for name, prior in priors.items()], float)
        log_sd = np.array([prior[1] for prior in priors.values()], float)
        return cls(
            tuple(priors), centre, log_sd, np.array([k not in numbers for k in priors], bool)
        )

    def named(self, values: np.ndarray) -> dict[str, Any]:
        """Name the first places along the last axis."""
        return {name: values[..., index] for index, name in enumerate(self.names)}

    def log_prior(self, values: np.ndarray) -> np.ndarray:
        """Return the log density of their logarithms, up to a constant."""
        return -0.5 * np.square(np.log(values / self.centre) / self.log_sd).sum(axis=-1)

    def data(self) -> Data:
        return Data.of(learn=self.learned.astype(int), centre=self.centre, log_sd=self.log_sd)
