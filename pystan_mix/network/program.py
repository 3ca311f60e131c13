"""What a sampler needs of the Stan program that holds a network: its data, coordinates and cost."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from pystan_mix.engine.build import Program
from pystan_mix.engine.stan import Data
from pystan_mix.network.model import Network
from pystan_mix.network.neurons import ACTIVATIONS

# The rounding error in the log-likelihood up to which the kernel stays in single precision.
TOLERANCE = {"auto": 0.01, "single": 1e300, "double": 0.0, "stan": 0.0}
SLOWDOWN = {"auto": 1, "single": 1, "double": 2.5, "stan": 50}  # of a sweep over the rows


@dataclass(frozen=True, eq=False)
class Condition:
    """What the weights of each of B copies are conditioned on."""

    xi: np.ndarray  # (B, K, rank): the reduced state, see `Network.root`
    rho: np.ndarray  # (B,)
    scalars: np.ndarray  # (B, scalar)


class Position(NamedTuple):
    """Where each of those copies stands, and the squeeze through which its u gives its weights."""

    weights: np.ndarray
    u: np.ndarray
    squeezes: np.ndarray


class Launch(NamedTuple):
    """What changes between launches of the conditional."""

    data: Data
    start: dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class NetworkProgram(ABC):
    """Nothing here bears on the posterior. Work is in nominal seconds, as on one Zen 4 core."""

    takes_copies: ClassVar[bool]  # whether one launch of the conditional can move several chains

    network: Network

    @property
    @abstractmethod
    def direct(self) -> Program:
        """The program of the posterior."""

    @property
    @abstractmethod
    def conditional(self) -> Program:
        """The program of w given xi."""

    @abstractmethod
    def direct_data(self) -> Data:
        """Return all its data but the squeeze."""

    @abstractmethod
    def conditional_data(self, with_trend: bool) -> Data:
        """Return the data that stay the same, for moves of w alone or `with_trend`."""

    @abstractmethod
    def conditional_launch(self, condition: Condition, at: Position, with_trend: bool) -> Launch:
        """Return the rest of the data, and Stan's parameters at the start."""

    @abstractmethod
    def to_free(self, scalars: np.ndarray) -> np.ndarray:
        """Return the scalars as Stan samples them."""

    @abstractmethod
    def from_free(self, free: np.ndarray) -> np.ndarray:
        """Undo `to_free`, from (draw, learned scalar) values."""

    @abstractmethod
    def scalar_start(self, scalars: np.ndarray) -> dict[str, np.ndarray]:
        """Return Stan's parameters other than the weights."""

    def drawn_scalars(self, scalars: np.ndarray, output: np.ndarray) -> np.ndarray:
        """Return the posterior's own, from those of `from_free` and the lines of Stan's output."""
        return scalars

    @abstractmethod
    def draw_scalars(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Return `count` scattered starting values."""

    @abstractmethod
    def precisions(self, scalars: np.ndarray) -> np.ndarray:
        """Return roughly the precision of each free scalar, given all else."""

    @abstractmethod
    def slope_precision(self, scalars: np.ndarray) -> np.ndarray:
        """Return the multiple of X'X that is the likelihood's precision, if all neurons move alike.

        It takes psi at a typical slope, so it is a guide for tuning and not a bound.
        """

    @abstractmethod
    def leapfrog_work(self, scalars: np.ndarray | None = None) -> float:
        """Return that of one step. The `scalars` tell whether it needs double precision."""

    def output_work(self) -> float:
        """Return that of passing on one draw."""
        return 5e-8 * float(np.prod(self.network.shape))

    def launch_work(self) -> float:
        """Return that of making a request, and of Stan's reading the data."""
        return 5e-4 + 2e-8 * self.network.X.size

    def _network_data(self) -> Data:
        """Return what all three programs take."""
        network = self.network
        return Data.of(
            n=len(network.X),
            d=network.X.shape[1],
            K=network.n_neurons,
            X=network.X,
            signs=network.signs,
            activation=ACTIVATIONS.index(network.activation) + 1,
            laplace=network.laplace,
            radius_shape=network.prior.radius_shape,
            bend=network.bent,
        )

    def _typical_slope(self, scalars: np.ndarray) -> np.ndarray:
        """Return that of psi(gain · z) in z."""
        gain = scalars[..., 1]
        return gain if self.network.activation == "tanh" else gain**2 / 2

    def _sweep_work(self) -> float:
        """Return that of one network's sweep over the rows, in single precision."""
        n, d = self.network.X.shape
        padded_neurons = 16 * -(-self.network.n_neurons // 16)
        return n * (padded_neurons + 6) * (0.33 + 0.045 * d) * 1e-9

    def _weights_work(self) -> float:
        """Return that of one network's map from u to its weights, and back."""
        return 13e-9 * self.network.n_neurons * (self.network.X.shape[1] + 1)

    def _free_logs(self, positive: np.ndarray) -> np.ndarray:
        """Return the positive scalars as Stan samples them: see `stan/ridge.stanfunctions`."""
        logs = np.log(positive)
        for variation in self._ridges():
            logs[..., variation] += self._log_size(logs[..., variation + 1])
        return logs

    def _positive_of(self, free: np.ndarray) -> np.ndarray:
        """Undo `_free_logs`, from (draw, learned scalar) values."""
        priors = self.network.priors
        logs = np.zeros((len(free), len(priors)))
        logs[:, priors.learned] = free
        for variation in self._ridges():
            logs[:, variation] -= self._log_size(logs[:, variation + 1])
        return np.where(priors.learned, np.exp(logs), priors.centre)

    def _ridges(self) -> list[int]:
        """Return the place of each variation for which the network's size is sampled instead."""
        network = self.network
        if not network.bent or network.trend or network.relevance:
            return []
        variations = range(0, 2 * network.family.outputs, 2)
        return [place for place in variations if network.learned[place : place + 2].all()]

    def _log_size(self, log_gain: np.ndarray) -> np.ndarray:
        """Return roughly the log size of psi(gain · w · x) under the prior."""
        if self.network.activation == "tanh":
            return -np.logaddexp(0, -2 * log_gain - np.log(self.network.inner_variance)) / 2
        return 2 * log_gain
