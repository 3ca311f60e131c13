"""The priors of a network's size and its weights, and the free numbers z that Stan samples."""

from dataclasses import dataclass

import numpy as np

from pystan_mix import theory
from pystan_mix.core.family import Family
from pystan_mix.core.priors import Parameter
from pystan_mix.network import ball

# A function beside the main ones, such as the log noise, varies less than y. It is shrunk, since it
# has no other guard against overfitting.
_LESSER_PRIORS = Parameter("variation", 1.0, log_sd=1.0), Parameter("gain", 3.0, log_sd=1.0)


def size_priors(family: Family, variation: Parameter, gain: Parameter) -> list[Parameter]:
    """Return the variation and the gain of each function's network, from the usual ones."""
    return [
        parameter.of_function(index)
        for index, function in enumerate(family.functions)
        for parameter in ((variation, gain) if function.is_main else _LESSER_PRIORS)
    ]


@dataclass(frozen=True)
class UniformPrior:
    """Uniform on the unit l1 ball, McDonald & Barron (22). Arrays end in (neuron, d or width)."""

    d: int
    bent: bool = False

    @property
    def width(self) -> int:
        """The length of a neuron's z."""
        return self.d + 1

    @property
    def radius_shape(self) -> float:
        """The Gamma shape of ||z||_1."""
        return ball.radius_shape(self.d, self.bent)

    @property
    def variance(self) -> float:
        """That of one weight."""
        return theory.ball_variance(self.d)

    @property
    def reach(self) -> float:
        """The largest ||w||_1."""
        return 1.0

    def draw(self, rng: np.random.Generator, *shape: int) -> np.ndarray:
        return self.to_weights(rng.laplace(size=(*shape, self.width)))

    def to_weights(self, free: np.ndarray) -> np.ndarray:
        return ball.to_ball(free)

    def to_free(self, rng: np.random.Generator, weights: np.ndarray) -> np.ndarray:
        return ball.to_free(rng, weights, self.bent)

    def log_density(self, weights: np.ndarray) -> np.ndarray:
        """Return that of all the neurons, up to a constant."""
        return np.zeros(weights.shape[:-2])

    def gradient(self, weights: np.ndarray) -> np.ndarray | float:
        """Return that of the log density, within its support."""
        return 0.0

    def radii(self, rng: np.random.Generator, norms: np.ndarray) -> np.ndarray:
        """Return those of balls on which neurons with these l1 norms are uniform."""
        return np.ones_like(norms)

    def log_spare(self, free: np.ndarray) -> np.ndarray:
        """Return the part of Stan's log density that is about z and not about w."""
        return ball.log_radius_prior(free, self.bent) + self._log_stretch(free)

    def _log_stretch(self, free: np.ndarray) -> np.ndarray:
        """Return the bend's log Jacobian, up to a constant."""
        if not self.bent:
            return np.zeros(free.shape[:-2])
        return np.log1p(2 * np.abs(free)).sum(axis=(-2, -1)) / 2


@dataclass(frozen=True)
class LaplacePrior(UniformPrior):
    """The prior of the paper's conclusion, exp(-λ ||w||_1), with λ = d + 1.

    Then ||w||_1 is Gamma(d, λ), whose mean d / (d + 1) is the one that it has on the ball.
    """

    @property
    def width(self) -> int:
        return self.d

    @property
    def radius_shape(self) -> float:
        return self.d

    @property
    def variance(self) -> float:
        return 2 / (self.d + 1) ** 2

    @property
    def reach(self) -> float:
        return np.inf

    def to_weights(self, free: np.ndarray) -> np.ndarray:
        return free / (self.d + 1)

    def to_free(self, rng: np.random.Generator, weights: np.ndarray) -> np.ndarray:
        return weights * (self.d + 1)

    def log_density(self, weights: np.ndarray) -> np.ndarray:
        return -(self.d + 1) * np.abs(weights).sum(axis=(-2, -1))

    def gradient(self, weights: np.ndarray) -> np.ndarray | float:
        return -(self.d + 1) * np.sign(weights)

    def radii(self, rng: np.random.Generator, norms: np.ndarray) -> np.ndarray:
        """Each slice under the density is a ball (Neal 2003)."""
        return norms + rng.exponential(1 / (self.d + 1), norms.shape)

    def log_spare(self, free: np.ndarray) -> np.ndarray:
        return self._log_stretch(free)
