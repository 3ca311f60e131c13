"""p(w | xi) in NumPy: the coupling's normal law, cut to the ball, times the likelihood.

It is studied in the coordinates t_k = √ρ A w_k, where that normal law is standard and Cov[t] has
the largest eigenvalue T. A is `Network.root`.
"""

from dataclasses import dataclass

import numpy as np

from pystan_mix.core.family import Values
from pystan_mix.core.likelihood import Likelihood
from pystan_mix.engine.parallel import cached_property
from pystan_mix.network.model import Network
from pystan_mix.network.neurons import activate

_STEP = 1e-4  # of a difference in f
_CELLS_AT_ONCE = 2**17  # neurons × rows, which stay in the cache


@dataclass(frozen=True, eq=False)
class Conditional:
    """The law of the weights at one xi, (K, rank), with all the scalars held fixed."""

    network: Network
    scalars: np.ndarray
    rho: float
    xi: np.ndarray

    @cached_property
    def to_standard(self) -> np.ndarray:
        """The map from a neuron's weights to its t, as (d, rank)."""
        return np.sqrt(self.rho) * self.network.root.T

    @cached_property
    def from_standard(self) -> np.ndarray:
        """The change in the weights that moves each place of t by 1, as (rank, d)."""
        return np.linalg.pinv(self.to_standard)

    @property
    def centre(self) -> np.ndarray:
        """That of the coupling's normal law, in t."""
        return np.sqrt(self.rho) * self.xi

    def part_of_f(self, weights: np.ndarray, neurons: np.ndarray) -> np.ndarray:
        """Return what some neurons add to f, (draw, row), from their weights (draw, neuron, d)."""
        return self._outer[neurons] @ self._activations(weights)

    def log_likelihood(self, f: np.ndarray) -> np.ndarray:
        """Return that of each draw of the network's values, (draw, row)."""
        return self._each_row(f).sum(axis=-1)

    def gradients(self, weights: np.ndarray) -> np.ndarray:
        """Return the log-likelihood's, at weights (draw, K, d): McDonald & Barron (43)."""
        n_blocks = -(-weights[..., 0].size * len(self._X) // _CELLS_AT_ONCE)
        blocks = np.array_split(weights, min(n_blocks, len(weights)))
        return np.concatenate([self._gradients(block) for block in blocks])

    def _gradients(self, weights: np.ndarray) -> np.ndarray:
        values = self._activations(weights)
        f = (self._outer @ values).astype(float)
        pulls = (self._each_row(f + _STEP) - self._each_row(f - _STEP)) / (2 * _STEP)
        is_tanh = self.network.activation == "tanh"
        slopes = 1 - np.square(values) if is_tanh else 2 * np.sqrt(values)
        slopes *= pulls.astype(np.float32)[:, None]
        return (slopes @ self._X).astype(float) * self._outer[:, None]

    def _activations(self, weights: np.ndarray) -> np.ndarray:
        """Return them as (draw, neuron, row). Their rounding is far below Monte Carlo error."""
        flat = weights.reshape(-1, weights.shape[-1]).astype(np.float32)
        return activate(self.network.activation, flat @ self._X.T).reshape(*weights.shape[:2], -1)

    def _each_row(self, f: np.ndarray) -> np.ndarray:
        return self._likelihood.each(f[None], self._given)

    @cached_property
    def _given(self) -> Values:
        return self.network.given(self.scalars)

    @cached_property
    def _likelihood(self) -> Likelihood:
        return self.network.likelihood.shifted(self.network.beside(self.scalars))

    @cached_property
    def _X(self) -> np.ndarray:
        """The inputs times the gain."""
        return (self.scalars[1] * self.network.X).astype(np.float32)

    @cached_property
    def _outer(self) -> np.ndarray:
        network = self.network
        return (self.scalars[0] / network.n_neurons * network.signs).astype(np.float32)
