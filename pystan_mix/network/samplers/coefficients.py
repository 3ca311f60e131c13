"""Update the trend and the terms' coefficients in one block, given the network and all else.

The moves are shaped by Laplace's approximation to that conditional, and are exact however poor it
is. It must therefore not depend on the coefficients that are being moved.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pystan_mix.network.model import Network
from pystan_mix.network.samplers.slices import elliptical_step, slice_step
from pystan_mix.network.split import Split
from pystan_mix.solvers.laplace import Laplace

_NEWTON_STEPS = 8
_ELLIPSES = 4  # each costs far less than the approximation that they share


def update_coefficients(
    rng: np.random.Generator, network: Network, g: np.ndarray, scalars: np.ndarray
) -> np.ndarray:
    """Return the scalars after a move that leaves their law given the network's values `g` alone.

    The model has one function, and the coefficients of its monotone curves must be positive.
    """
    sds = network.line_sds[:, 0]
    guide = network.guide
    start = Laplace(
        network.likelihood.shifted(g),
        network.linear_design,
        network.model_values(scalars),
        np.r_[guide.line[0] / sds, guide.coefficients],
    )
    block = _Block(start.at_mode(_NEWTON_STEPS))
    positive, line, coefficients = network.split(scalars)
    point = np.r_[line[0] / sds, coefficients]
    point = block.move_bounded(rng, point)
    point = block.move_others(rng, point)
    line, coefficients = np.split(point, [len(sds)])
    return network.joined(Split(positive, line * sds, coefficients))


@dataclass(frozen=True, eq=False)
class _Block:
    """The bounded coefficients are those that must be positive. They would stall an ellipse."""

    fit: Laplace

    def move_bounded(self, rng: np.random.Generator, point: np.ndarray) -> np.ndarray:
        """Move each in turn with the other bounded ones held, and then with those following it."""
        if not len(self._bounded):
            return point
        among = self._covariances[self._bounded]
        alone = self._regression / np.sqrt(np.linalg.inv(among).diagonal())
        together = self._covariances / np.sqrt(among.diagonal())
        for direction in (*alone.T, *together.T):
            distance = slice_step(rng, self._log_density_along(point, direction))
            point = point + distance * direction
        return point

    def move_others(self, rng: np.random.Generator, point: np.ndarray) -> np.ndarray:
        """Move all the rest at once, about the approximation given the bounded ones."""
        mode = self.fit.coefficients
        centre = mode + self._regression @ (point - mode)[self._bounded]
        centre[self._bounded] = point[self._bounded]
        for offset in self.fit.factor.offsets(rng, _ELLIPSES):
            held = offset - self._regression @ offset[self._bounded]
            held[self._bounded] = 0
            point = elliptical_step(rng, self._log_ratio, point, centre, held)
        return point

    def _log_density_along(
        self, origin: np.ndarray, direction: np.ndarray
    ) -> Callable[[float], float]:
        """Return the log density as a function of the distance from the origin."""
        fit = self.fit
        f = fit.design.products(origin)
        change = fit.design.products(direction)
        pull = fit.prior_precision.times(direction)

        def log_density(distance: float) -> float:
            if ((origin + distance * direction)[self._bounded] < 0).any():
                return -np.inf
            log_prior = -distance * pull @ (origin + distance * direction / 2)
            return float(fit.likelihood.each(f + distance * change, fit.given).sum() + log_prior)

        return log_density

    def _log_ratio(self, point: np.ndarray) -> float:
        """Return the log density over the approximation's, whose precision is A'WA + prior."""
        fit = self.fit
        f = fit.design.products(point)
        of_rows = fit.derivatives[1][0, 0] @ np.square(f - fit.f)[0] / 2
        of_prior = -point @ self._prior_pull  # all that is left when the two quadratics cancel
        return float(fit.likelihood.each(f, fit.given).sum() + of_rows + of_prior)

    @cached_property
    def _prior_pull(self) -> np.ndarray:
        return self.fit.prior_precision.times(self.fit.coefficients)

    @property
    def _bounded(self) -> np.ndarray:
        return self.fit.model.positive_places

    @cached_property
    def _covariances(self) -> np.ndarray:
        """Those of all the coefficients with the bounded ones."""
        units = np.zeros((len(self.fit.coefficients), len(self._bounded)))
        units[self._bounded, np.arange(len(self._bounded))] = 1
        return self.fit.factor.solve(units) if units.size else units

    @cached_property
    def _regression(self) -> np.ndarray:
        """The slopes of all the coefficients on the bounded ones."""
        return self._covariances @ np.linalg.inv(self._covariances[self._bounded])
