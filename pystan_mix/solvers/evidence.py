"""The evidence for a model's scalars, with the coefficients integrated out, and its maximum.

The rows are taken as normal observations of f about a fit's mode, so that they are gone through
only once for all the values that are tried. Under normal noise that is exact.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pystan_mix.engine.parallel import cached_property
from pystan_mix.solvers.laplace import Laplace
from pystan_mix.solvers.positive import Constraint
from pystan_mix.solvers.precision import Factor, PriorPrecision

_MOST_STEPS = 60  # of a climb; a dozen usually do
# Unless the evidence is exact, the rows are gone through again after every few steps.
_ROUND_STEPS = 3
_MOST_ROUNDS = 30
# A climb stops once its next step promises fewer nats than these, or a round has gained fewer.
_SETTLED = 0.01
_NEAR = 0.25  # which is enough for a rough answer
_FLATTEST = 0.4  # a curvature, about that of a scalar's prior alone
_LONGEST_STEP = 1.0  # in any log scalar
_MOST_SHORTENINGS = 6
_LOG_RANGE = 9.0  # how far from its prior's median a scalar may go
_UNFINISHED = 3.0  # nats that further steps of Newton's method may be trusted to gain
_SLOPE_STEP = 1e-4
_CURVATURE_STEP = 0.1


class Conditional(NamedTuple):
    """The coefficients' normal law at some values of the scalars, before any constraint."""

    mean: np.ndarray
    factor: Factor
    log_posterior: float  # of the log scalars, up to a constant


class Climb(NamedTuple):
    """Where one ended, what it learned of the curvatures, and the nats that it gained."""

    point: np.ndarray
    curvatures: np.ndarray
    gain: float


@dataclass(frozen=True, eq=False)
class Evidence:
    """A function of a `point`, which holds the logarithms of the scalars that are learned."""

    fit: Laplace  # at its mode

    @property
    def start(self) -> np.ndarray:
        """The fit's own point."""
        return np.log(self.fit.values[self.fit.model.priors.learned])

    @cached_property
    def bounds(self) -> np.ndarray:
        """The range of each place of a point, (place, 2)."""
        priors = self.fit.model.priors
        return np.log(priors.centre[priors.learned])[:, None] + [-_LOG_RANGE, _LOG_RANGE]

    def values_at(self, point: np.ndarray) -> np.ndarray:
        """Return all the scalars."""
        values = self.fit.values.copy()
        values[self.fit.model.priors.learned] = np.exp(point)
        return values

    def at(self, point: np.ndarray, *, is_far: bool = False) -> Conditional:
        """Far from the fit's own point, the rows are asked whether they bear the answer out."""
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
        if is_far and not fit.likelihood.is_gaussian:
            of_rows = fit.likelihood.each(fit.design.products(mean), model.given(values)).sum()
            log_joint = np.minimum(log_joint, of_rows - mean @ prior.times(mean) / 2 + _UNFINISHED)
        widths = (prior.log_determinant - factor.log_determinant) / 2 + self._widening @ step
        total = log_joint + widths + model.priors.log_density(values)
        if len(model.positive_places):
            total -= Constraint(mean, factor).cost
        return Conditional(mean, factor, float(total))

    def height(self, point: np.ndarray, *, is_far: bool = False) -> float:
        """Return the log posterior. Where rounding undoes the precision, it is very low."""
        try:
            with np.errstate(all="ignore"):
                height = self.at(point, is_far=is_far).log_posterior
                return float(np.nan_to_num(height, nan=-1e30, neginf=-1e30))
        except (np.linalg.LinAlgError, RuntimeError):  # SuperLU raises the second
            return -1e30

    def curvatures(self, point: np.ndarray) -> np.ndarray:
        """Return minus the second derivatives of the height, (place, place)."""
        steps = _steps(point, _CURVATURE_STEP)
        middle = self.height(point)
        above = np.array([self.height(point + step) for step in steps])
        below = np.array([self.height(point - step) for step in steps])
        differences = np.diag(2 * middle - above - below)
        for i, j in zip(*np.tril_indices(len(point), -1), strict=True):
            both_above = self.height(point + steps[i] + steps[j])
            differences[i, j] = differences[j, i] = above[i] + above[j] - middle - both_above
        return differences / _CURVATURE_STEP**2

    def climbed(self, curvatures: np.ndarray | None, steps: int, level: float) -> Climb:
        """Climb by BFGS from the fit's own point, and from any `curvatures` of a like climb."""
        point = self.start
        height = self.height(point)
        slopes = self._slopes(point, height)
        if curvatures is None:
            below = np.array([self.height(point - step) for step in _steps(point, _CURVATURE_STEP)])
            diagonal = 2 * (height - _CURVATURE_STEP * slopes - below) / _CURVATURE_STEP**2
            curvatures = np.diag(np.maximum(np.abs(diagonal), np.abs(slopes) + _FLATTEST))
        first_height = height
        for _ in range(steps):
            step = np.linalg.solve(curvatures, slopes)
            if slopes @ step / 2 < level:
                break
            step /= max(np.abs(step).max() / _LONGEST_STEP, 1)
            for _ in range(_MOST_SHORTENINGS):
                moved = np.clip(point + step, *self.bounds.T)
                moved_height = self.height(moved)
                if moved_height > height:
                    break
                step /= 3
            else:
                break
            moved_slopes = self._slopes(moved, moved_height)
            curvatures = _updated(curvatures, moved - point, slopes - moved_slopes)
            point, height, slopes = moved, moved_height, moved_slopes
        return Climb(point, curvatures, height - first_height)

    def _slopes(self, point: np.ndarray, height: float) -> np.ndarray:
        """Differences cost a factor each, but the exact slopes would need a sparse inverse."""
        above = np.array([self.height(point + step) for step in _steps(point, _SLOPE_STEP)])
        slopes = (above - height) / _SLOPE_STEP
        lowest, highest = self.bounds.T
        return np.where(np.where(slopes < 0, point <= lowest, point >= highest), 0, slopes)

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
    steps = _MOST_STEPS if is_exact else _ROUND_STEPS
    level = _NEAR if roughly else _SETTLED
    fit = _at_mode(fit)
    for _ in range(_MOST_ROUNDS if fit.model.priors.learned.any() else 0):
        evidence = Evidence(fit)
        climb = evidence.climbed(fit.curvatures, steps, level)
        if climb.gain:
            values = evidence.values_at(climb.point)
            fit = _at_mode(replace(fit, values=values, curvatures=climb.curvatures))
        if is_exact or climb.gain < steps * level:
            break
    return fit


def _steps(point: np.ndarray, length: float) -> np.ndarray:
    return length * np.eye(len(point))


def _updated(curvatures: np.ndarray, step: np.ndarray, fall: np.ndarray) -> np.ndarray:
    """Take in how the slopes fell over a step: Nocedal & Wright (2006), Procedure 18.2."""
    expected = curvatures @ step
    bend = step @ expected
    if step @ fall < 0.2 * bend:  # Powell's damping keeps it positive definite
        fall = expected + 0.8 * bend / (bend - step @ fall) * (fall - expected)
    return curvatures - np.outer(expected, expected) / bend + np.outer(fall, fall) / (step @ fall)


def _at_mode(fit: Laplace) -> Laplace:
    return fit.at_mode(leverages=fit.leverages[0] if fit.model.family.varying else None)


def _log_diagonal(information: np.ndarray) -> np.ndarray:
    """Return the log of each row's information about each function. A bound may have none."""
    diagonal = np.einsum("jjn->jn", information)
    return np.log(diagonal + 1e-6 * diagonal.mean(axis=1, keepdims=True) + 1e-300)
