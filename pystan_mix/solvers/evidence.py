"""The evidence for a model's scalars, with the coefficients integrated out, and its maximum.

The rows are taken as normal observations of f about a fit's mode, so that they are gone through
only once for all the values that are tried. Under normal noise that is exact.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pystan_mix.solvers.climbing import climb
from pystan_mix.solvers.laplace import Laplace
from pystan_mix.solvers.positive import Constraint
from pystan_mix.solvers.precision import Factor, PriorPrecision

_MOST_ROUNDS = 25  # three or four usually do
_ROUND_STEPS = 40  # of the climb in each
_SETTLED = 0.01  # the nats that a round gains, once it hardly moves
_NEAR = 0.1  # and those that are few enough for a rough answer
_TRUSTED = 1.5  # how far a round may move a log scalar, unless the evidence is exact
_LOG_RANGE = 9.0  # how far from its prior's median a scalar may go
_SLOPE_STEP = 1e-4
_CURVATURE_STEP = 0.1


class Conditional(NamedTuple):
    """The coefficients' normal law at some values of the scalars, before any constraint."""

    mean: np.ndarray
    factor: Factor
    log_posterior: float  # of the log scalars, up to a constant


@dataclass(frozen=True, eq=False)
class Evidence:
    """A function of a `point`, which holds the logarithms of the scalars that are learned."""

    fit: Laplace  # at its mode

    @property
    def start(self) -> np.ndarray:
        """The fit's own point."""
        return np.log(self.fit.values[self.fit.model.priors.learned])

    @property
    def bounds(self) -> np.ndarray:
        """The range of each place of a point, (place, 2)."""
        priors = self.fit.model.priors
        return np.log(priors.centre[priors.learned])[:, None] + [-_LOG_RANGE, _LOG_RANGE]

    def values_at(self, point: np.ndarray) -> np.ndarray:
        """Return all the scalars."""
        values = self.fit.values.copy()
        values[self.fit.model.priors.learned] = np.exp(point)
        return values

    def at(self, point: np.ndarray) -> Conditional:
        fit = self.fit
        model = fit.model
        values = self.values_at(point)
        log_likelihood, sharpening = self._of_rows(values[model.n_term_scalars :])
        prior = PriorPrecision.of(model, values)
        factor = Factor.of(fit.gram.scaled(sharpening).plus(prior))
        prior_pull = prior.times(fit.coefficients)
        slope = self._rows_pull * np.repeat(sharpening, model.widths) - prior_pull
        step = factor.solve(slope)
        mean = fit.coefficients + step

        # Rasmussen & Williams (2006), (3.32), after one step of Newton's method.
        log_joint = log_likelihood + (slope @ step - fit.coefficients @ prior_pull) / 2
        widths = (prior.log_determinant - factor.log_determinant) / 2 + self._widening @ step
        total = log_joint + widths + model.priors.log_density(values)
        if len(model.positive_places):
            total -= Constraint(mean, factor).cost
        return Conditional(mean, factor, float(total))

    def height(self, point: np.ndarray) -> float:
        """Return the log posterior. Where rounding undoes the precision, it is very low."""
        try:
            with np.errstate(all="ignore"):
                return float(np.nan_to_num(self.at(point).log_posterior, nan=-1e30, neginf=-1e30))
        except (np.linalg.LinAlgError, RuntimeError):  # SuperLU raises the second
            return -1e30

    def curvatures(self, point: np.ndarray) -> np.ndarray:
        """Return minus the second derivatives of the height, (place, place)."""
        steps = _CURVATURE_STEP * np.eye(len(point))
        middle = self.height(point)
        above = np.array([self.height(point + step) for step in steps])
        below = np.array([self.height(point - step) for step in steps])
        differences = np.diag(2 * middle - above - below)
        for i, j in zip(*np.tril_indices(len(point), -1), strict=True):
            both_above = self.height(point + steps[i] + steps[j])
            differences[i, j] = differences[j, i] = above[i] + above[j] - middle - both_above
        return differences / _CURVATURE_STEP**2

    def climbed(self, reach: float, level: float) -> np.ndarray:
        """Return the highest point within reach of the fit's own."""
        start = np.clip(self.start, *self.bounds.T)
        near = np.clip(start[:, None] + [-reach, reach], *np.hsplit(self.bounds, 2))
        units = self._rough_sds

        def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            point = scaled * units
            height = self.height(point)
            above = [self.height(point + step) for step in _SLOPE_STEP * np.eye(len(point))]
            return -height, units * (height - np.array(above)) / _SLOPE_STEP

        return units * climb(loss, start / units, near / units[:, None], _ROUND_STEPS, level)

    @property
    def _rough_sds(self) -> np.ndarray:
        """Those of the log scalars, if each were told by all its coefficients, or all the rows."""
        model = self.fit.model
        counts = np.full(len(model.priors), float(len(self.fit.likelihood.y)))
        for placed in model.scaled:
            counts[placed.scalars] = placed.term.width
        return (1 + counts[model.priors.learned]) ** -0.25  # halfway, since it is only a guess

    def _of_rows(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the log-likelihood at the mode, and a factor on each function's information."""
        key = parameters.tobytes()
        if key not in self._known:
            fit = self.fit
            given = fit.model.given(np.r_[fit.values[: fit.model.n_term_scalars], parameters])
            growth = _log_diagonal(fit.likelihood.information(fit.f, given)) - self._log_information
            sharpening = np.exp(np.average(growth, axis=1, weights=self._leverages + 1e-12))
            self._known[key] = fit.likelihood.each(fit.f, given).sum(), sharpening
        return self._known[key]

    @cached_property
    def _known(self) -> dict[bytes, tuple[float, np.ndarray]]:
        return {}

    @cached_property
    def _log_information(self) -> np.ndarray:
        return _log_diagonal(self.fit.derivatives[1])

    @cached_property
    def _leverages(self) -> np.ndarray:
        """Under normal noise all rows' information moves alike, so any weights will do."""
        return np.ones_like(self.fit.f) if self.fit.likelihood.is_gaussian else self.fit.leverages

    @cached_property
    def _rows_pull(self) -> np.ndarray:
        """The slope by the coefficients that balances the prior's, as `Laplace.at_mode` has it."""
        fit = self.fit
        slopes = fit.derivatives[0].copy()
        if fit.model.family.varying:
            slopes[1] += fit.counted(self._leverages[0])
        return fit.design.pulled_back(slopes)

    @cached_property
    def _widening(self) -> np.ndarray:
        """The slope of the log determinant's part, as the mode moves: their (5.23).

        Without it, the sd between groups of a few labels each would come out far too small.
        """
        fit = self.fit
        if fit.likelihood.is_gaussian or len(fit.f) > 1:
            return np.zeros(len(fit.coefficients))
        step = 0.05 * fit.noise
        above, below = (
            _log_diagonal(fit.likelihood.information(fit.f + change, fit.given))
            for change in (step, -step)
        )
        return -fit.design.pulled_back(self._leverages * (above - below) / (2 * step)) / 2


def at_best_evidence(fit: Laplace, *, roughly: bool = False) -> Laplace:
    """Return the approximation at the mode of its log scalars' posterior, or `roughly` there."""
    is_exact = fit.likelihood.is_gaussian
    level = _NEAR if roughly else _SETTLED
    fit = _at_mode(fit)
    for _ in range(_MOST_ROUNDS if fit.model.priors.learned.any() else 0):
        evidence = Evidence(fit)
        point = evidence.climbed(np.inf if is_exact else _TRUSTED, level)
        best = evidence.at(point)
        fit = replace(fit, values=evidence.values_at(point))
        if is_exact:
            return replace(fit, coefficients=best.mean, sds_from_mode=0.0)
        fit = _at_mode(fit)
        if best.log_posterior - evidence.height(evidence.start) < level:
            break
    return fit


def _at_mode(fit: Laplace) -> Laplace:
    return fit.at_mode(leverages=fit.leverages[0] if fit.model.family.varying else None)


def _log_diagonal(information: np.ndarray) -> np.ndarray:
    """Return the log of each row's information about each function. A bound may have none."""
    diagonal = np.einsum("jjn->jn", information)
    return np.log(diagonal + 1e-6 * diagonal.mean(axis=1, keepdims=True) + 1e-300)
