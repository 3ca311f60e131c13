"""A family and its rows on the model's scale, with the weights and the censoring applied once."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pystan_mix.core.family import Family, Values
from pystan_mix.core.rows import Rows
from pystan_mix.engine.stan import Data
from pystan_mix.tables.target_scale import TargetScale

_STEP = 2e-4  # of a difference: errors of truncation and of rounding are then both near 1e-8
_LEAST_SHARE = 1e-3  # of a row's usual information, so that it still limits Newton's step


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Its methods take f without the `shift`, as (output, ..., row)."""

    family: Family
    y: np.ndarray
    weights: np.ndarray
    censored: np.ndarray
    shift: np.ndarray  # (output, row): the known part of f
    trials: np.ndarray | None = None

    @classmethod
    def of(cls, family: Family, target: TargetScale, rows: Rows, known: np.ndarray) -> Self:
        """Take the `known` part of the model's terms at these rows."""
        shift = known.copy()
        shift[0] += family.centre_left(target)
        return cls(
            family,
            family.standardised(rows.y, target),
            np.ones(len(rows)) if rows.weights is None else rows.weights,
            np.zeros(len(rows), int) if rows.censored is None else rows.censored,
            shift,
            rows.trials,
        )

    @property
    def is_gaussian(self) -> bool:
        """Whether it is normal in f, so that a closed form is exact given the scalars."""
        return self.family.absorbs_variance and not (self.family.varying or self.censored.any())

    def take(self, rows: np.ndarray | slice) -> Self:
        return replace(
            self,
            y=self.y[rows],
            weights=self.weights[rows],
            censored=self.censored[rows],
            shift=self.shift[:, rows],
            trials=None if self.trials is None else self.trials[rows],
        )

    def shifted(self, f: np.ndarray) -> Self:
        """Return the likelihood in which these values, (output, row), are known too."""
        return replace(self, shift=self.shift + f)

    def with_trials(self, given: Values) -> Values:
        """Return the family's parameters, beside any trials of these rows."""
        return self.family.with_trials(given, self.trials)

    def each(self, f: np.ndarray, given: Values) -> np.ndarray:
        """Return each row's weighted log-likelihood."""
        shift = np.expand_dims(self.shift, tuple(range(1, f.ndim - 1)))
        given = self.with_trials(given)
        with np.errstate(all="ignore"):
            logs = self.family.log_likelihood(self.y, self.censored, f + shift, given)
            return self.weights * logs

    def derivatives(self, f: np.ndarray, given: Values) -> tuple[np.ndarray, np.ndarray]:
        """Return the weighted slopes (output, row) and information (output, output, row).

        They are differences, so that a family need supply no derivative.
        """
        information = self._by_formula(f, given)
        slopes = np.empty_like(f)
        for output in reversed(range(len(f))):  # the first is last, and its values are used again
            step = np.zeros_like(f)
            step[output] = _STEP
            if information is not None and self.family.noise_parameter:
                step[output] /= np.sqrt(information[output, output])  # in units of the noise
            above = self.each(f + step, given)
            below = self.each(f - step, given)
            slopes[output] = (above - below) / (2 * step[output])
        curvature = np.maximum(2 * self.each(f, given) - above - below, 0) / np.square(step[0])
        if information is None:
            return slopes, curvature[None, None]
        if not self.censored.any():
            return slopes, information * self.weights
        roots = np.sqrt(self._shares_when_censored(curvature / information[0, 0]))
        return slopes, information * roots * roots[:, None]

    def _shares_when_censored(self, by_curvature: np.ndarray) -> np.ndarray:
        """Return each row's weighted share of Fisher's information, (output, row).

        A bound tells less than a value, by as much as its curvature falls short.
        """
        of_bounds = np.where(self.censored, np.minimum(by_curvature, self.weights), self.weights)
        shares = np.tile(of_bounds, (self.family.outputs, 1))
        # The values that escape censoring are no fair sample, so they go by their curvature too.
        if self.family.is_concave:
            shares[0] = np.maximum(by_curvature, _LEAST_SHARE * of_bounds)
        if self.family.zeros:
            shares[-1] = self.weights
        return shares

    def information(self, f: np.ndarray, given: Values) -> np.ndarray:
        """Return the second of `derivatives`, without the differences if there is a formula."""
        if not self.censored.any():
            information = self._by_formula(f, given)
            if information is not None:
                return information * self.weights
        return self.derivatives(f, given)[1]

    def _by_formula(self, f: np.ndarray, given: Values) -> np.ndarray | None:
        return self.family.information(self.y, f + self.shift, self.with_trials(given))

    def data(self) -> Data:
        """Return what `stan/rows.standata` declares."""
        family = self.family
        return Data.of(
            family=family.code,
            zeros=int(family.zeros),
            J=family.outputs,
            n=len(self.y),
            y=self.y,
            trials=np.ones(len(self.y)) if self.trials is None else self.trials,
            weights=self.weights,
            censored=self.censored,
            shift=self.shift,
            n_theta=len(family.parameters),
            noise_power=family.noise_power,
            most_noise=family.most_noise or np.inf,
        )

    def row_work(self) -> float:
        """Return the nominal seconds of one gradient. A censored row goes through Stan's tails."""
        densities = self.family.row_seconds * len(self.y) * self.family.outputs
        return float(densities + self.family.tail_seconds * np.abs(self.censored).sum())
