"""A normal law of the coefficients, cut to where those of monotone curves are positive."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import optimize
from scipy.special import erfcx, log_ndtr, ndtri_exp

from pystan_mix.solvers.precision import Factor

_SWEEPS = 30  # of Gibbs's sampler, whose whitened coordinates are linked only by the bounds


class Cut(NamedTuple):
    """The normal law of the bounded coefficients, as Gibbs's sampler takes it."""

    places: np.ndarray  # among all the coefficients
    centre: np.ndarray
    inside: np.ndarray  # an allowed point near the mode
    steps: np.ndarray  # (direction, bounded coefficient). Each is one conditional sd long
    gauges: np.ndarray  # the same shape: they tell how many such steps a point is from the centre
    regression: np.ndarray  # (bounded coefficient, coefficient)

    def moved(self, coefficients: np.ndarray, bounded: np.ndarray) -> np.ndarray:
        """Return all the coefficients, once the bounded ones have taken these values."""
        moved = coefficients + (bounded - coefficients[..., self.places]) @ self.regression
        moved[..., self.places] = bounded
        return moved


@dataclass(frozen=True, eq=False)
class Constraint:
    """It works on the few coefficients that it bounds, and the others follow by regression."""

    mean: np.ndarray
    factor: Factor

    @property
    def cost(self) -> float:
        """About minus the log probability, under the whole normal law, of what is allowed.

        The law is moved to the nearest allowed point, which leaves an exponential weight on each
        bound that this touches. Then the bounds are imposed in turn, each time keeping only the
        first two moments (Mendell & Elston 1974).
        """
        mean, distance = self._nearest
        covariance = self._covariances[self._places]
        rates = np.linalg.solve(covariance, mean - self.mean[self._places]) * (mean == 0)
        cost = distance**2 / 2
        for place, rate in enumerate(rates):
            sd = np.sqrt(covariance[place, place])
            log_mass, shift, variance = _weighted_and_cut(mean[place] / sd, rate * sd)
            loadings = covariance[place] / sd
            mean = mean + shift * loadings
            covariance = covariance - (1 - variance) * np.outer(loadings, loadings)
            cost -= log_mass
        return float(cost)

    @property
    def mode(self) -> np.ndarray:
        """All the coefficients, where the density is highest."""
        return self.cut.moved(self.mean, self._nearest[0])

    def imposed(self, rng: np.random.Generator, draws: np.ndarray) -> np.ndarray:
        """Turn draws of the whole normal law, (draw, coefficient), into draws of the cut one."""
        return imposed_together(rng, [self.cut], [draws])[0]

    @cached_property
    def cut(self) -> Cut:
        """All that its draws need. That leaves out the factor, which may be large."""
        whitening = np.linalg.inv(self._root)
        axes = np.diag(1 / np.linalg.norm(whitening, axis=0))
        # Whitened steps cross the open directions, and single ones move along the bounds.
        steps = np.vstack([self._root.T, axes])
        return Cut(
            places=self._places,
            centre=self.mean[self._places],
            inside=self._nearest[0] + 0.1 * axes.diagonal(),
            steps=steps,
            gauges=steps @ whitening.T @ whitening,
            regression=np.linalg.solve(self._covariances[self._places], self._covariances.T),
        )

    @property
    def _places(self) -> np.ndarray:
        return self.factor.model.positive_places

    @cached_property
    def _covariances(self) -> np.ndarray:
        """Those of all the coefficients with the bounded ones."""
        units = np.zeros((len(self.mean), len(self._places)))
        units[self._places, np.arange(len(self._places))] = 1
        return self.factor.solve(units)

    @cached_property
    def _root(self) -> np.ndarray:
        return np.linalg.cholesky(self._covariances[self._places])

    @cached_property
    def _nearest(self) -> tuple[np.ndarray, float]:
        """The allowed values that are nearest the mean, and how many sds away."""
        whitening = np.linalg.inv(self._root)
        return optimize.nnls(whitening, whitening @ self.mean[self._places])


def imposed_together(
    rng: np.random.Generator, cuts: Sequence[Cut], draws: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """Do `Constraint.imposed` for several laws of one model, in about the time that one takes."""
    counts = [len(own) for own in draws]
    centres = np.repeat([cut.centre for cut in cuts], counts, axis=0)
    steps = np.repeat([cut.steps for cut in cuts], counts, axis=0).swapaxes(0, 1)
    gauges = np.repeat([cut.gauges for cut in cuts], counts, axis=0).swapaxes(0, 1)
    bounded = np.repeat([cut.inside for cut in cuts], counts, axis=0)
    for _ in range(_SWEEPS):
        for step, gauge in zip(steps, gauges, strict=True):
            place = np.einsum("dc,dc->d", bounded - centres, gauge)
            with np.errstate(divide="ignore", invalid="ignore"):
                walls = place[:, None] - bounded / step
            low = np.where(step > 0, walls, -np.inf).max(axis=1)
            high = np.where(step < 0, walls, np.inf).min(axis=1)
            moved = _truncated_normal(rng, low, high)
            bounded = np.maximum(bounded + (moved - place)[:, None] * step, 0)
    by_law = np.split(bounded, np.cumsum(counts)[:-1])
    return [cut.moved(own, values) for cut, own, values in zip(cuts, draws, by_law, strict=True)]


def _weighted_and_cut(mean: float, rate: float) -> tuple[float, float, float]:
    """Return the log mass of Normal(mean, 1) exp(-rate x) on x > 0, its shift and its variance."""
    z = mean - rate
    scaled_tail = erfcx(-z / np.sqrt(2)) / 2  # Φ(z) exp(z² / 2), which keeps its digits below 0
    if z < 0:
        log_mass = np.log(scaled_tail) - mean**2 / 2
    else:
        log_mass = log_ndtr(z) + rate * (rate / 2 - mean)
    hazard = 1 / scaled_tail / np.sqrt(2 * np.pi)
    return log_mass, hazard - rate, min(max(1 - hazard * (hazard + z), 0), 1)


def _truncated_normal(rng: np.random.Generator, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Draw by inversion, in the lower tail, where logarithms keep their digits."""
    sign = np.where(low > -high, -1, 1)
    ends = log_ndtr(np.sort([sign * low, sign * high], axis=0))
    uniforms = rng.uniform(1e-300, 1, len(low))
    return sign * ndtri_exp(np.logaddexp(ends[0] + np.log1p(-uniforms), ends[1] + np.log(uniforms)))
