"""The coupling of the weights and xi, piece by piece, for those who study the sampler."""

from functools import partial
from typing import Any

import numpy as np

from pystan_mix.engine.runner import Runner
from pystan_mix.network.coupling.conditional import Conditional
from pystan_mix.network.coupling.curvature import Curvature, measure_curvature
from pystan_mix.network.coupling.reverse import sample_conditional
from pystan_mix.network.limits import check_inputs, check_network_size, low_rho
from pystan_mix.network.model import paper_network
from pystan_mix.network.program import Condition
from pystan_mix.network.settings import SCALARS
from pystan_mix.settings import (
    check_count,
    check_jobs,
    check_positive,
    finite_array,
    resolve_seed,
    stream,
)
from pystan_mix.words import warn

_CHAINS = 4  # for R-hat
_WARMUP = 300  # from the prior, at a xi that may be far out
_FEWEST_FOR_CURVATURE = 50  # one chain chooses a direction, and the others measure it


class Coupling:
    """The joint law of w and xi in McDonald & Barron (arXiv 2411.17667), (49)-(54).

    Args:
        X: The paper's (n, d) matrix, with its column of ones and every entry in [-1, 1].
        y: The target, (n,). Nothing is scaled.
        n_neurons: K.
        variation: V, the sum of the outer weights' sizes.
        gain: R, the factor inside the activation.
        noise: The noise's standard deviation, in the units of y.
        activation: "tanh" or "squared_relu".
        rho: The precision of xi given w, or "certified" for the least that is proved enough.
        kernel: The gradient's precision, "single", "double" or "auto"; or "stan" for no C++.
        n_jobs: How many cores to use, or -1 for all.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        n_neurons: int,
        variation: float = 1.0,
        gain: float = 1.0,
        noise: float = 1.0,
        activation: str = "tanh",
        rho: float | str = "certified",
        *,
        kernel: str = "auto",
        n_jobs: int | None = -1,
    ) -> None:
        X = finite_array("X", X, 2)
        y = finite_array("y", y, 1)
        if X.size == 0:
            raise ValueError(f"X has shape {X.shape}: no rows or no columns. Give at least one.")
        if len(X) != len(y):
            raise ValueError(f"X has {len(X)} rows but y has {len(y)}. Give one y for each row.")
        if not X.any():
            raise ValueError("X is zero throughout. Give it the paper's column of ones.")
        check_inputs(X, [str(column) for column in range(X.shape[1])], "")
        for name, value in zip(SCALARS, (variation, gain, noise), strict=True):
            check_positive(name, value)
        check_jobs(n_jobs)
        self._network = paper_network(
            X, y, n_neurons, activation, variation, gain, noise, rho, kernel=kernel
        )
        check_network_size(len(X), *self._network.shape, n_draws=1)
        self._n_jobs = n_jobs
        for finding in low_rho(self._network, self._network.centre):
            warn(str(finding), UserWarning, stacklevel=2)

    @property
    def rho(self) -> float:
        """The precision of xi given w."""
        return float(self._network.rho_at(self._network.centre))

    def sample_xi(self, weights: Any, random_state: Any = None) -> np.ndarray:
        """Draw xi given the weights: equation (49).

        Args:
            weights: (K, d), with each row in the unit l1 ball.
            random_state: A seed or a generator.

        Returns:
            xi, of shape (n, K).
        """
        weights = self._shaped("weights", weights, self._network.shape, "neuron", "input")
        norms = np.abs(weights).sum(axis=1)
        if norms.max() > 1 + 1e-9:
            raise ValueError(
                f"Row {norms.argmax()} of weights has l1 norm {norms.max():.6g}, outside the unit "
                "ball. Divide it by its norm, and put the scale in gain."
            )
        rng = stream(resolve_seed(random_state))
        return rng.normal(self._network.X @ weights.T, self.rho**-0.5)

    def sample_weights(self, xi: Any, draws: int = 1000, random_state: Any = None) -> np.ndarray:
        """Draw from p(w | xi) with CmdStan.

        Args:
            xi: Where to condition, (n, K).
            draws: The length of each of the 4 inner chains.
            random_state: A seed or a generator.

        Returns:
            The weights, of shape (chain, draw, K, d).
        """
        network = self._network
        xi = self._checked_xi(xi)
        check_count("draws", draws)
        check_network_size(len(xi), *network.shape, n_draws=_CHAINS * draws)
        condition = Condition(self._reduced(xi)[None], np.array([self.rho]), network.centre[None])
        task = partial(
            sample_conditional, network=network, condition=condition, draws=draws, warmup=_WARMUP
        )
        seed = resolve_seed(random_state)
        with Runner(self._n_jobs) as runner:
            results = runner.map(task, [stream(seed, chain) for chain in range(_CHAINS)])
        return np.array([weights for weights, _ in results])

    def score(self, xi: Any, draws: int = 1000, random_state: Any = None) -> np.ndarray:
        """Estimate the gradient of log p(xi): rho (X E[w | xi] - xi), equation (69).

        Args:
            xi: Where to condition, (n, K).
            draws: The length of each of the 4 inner chains.
            random_state: A seed or a generator.

        Returns:
            The gradient, of shape (n, K).
        """
        mean = self.sample_weights(xi, draws, random_state).mean(axis=(0, 1))
        return self.rho * (self._network.X @ mean.T - self._checked_xi(xi))

    def curvature(self, xi: Any, draws: int = 1000, random_state: Any = None) -> Curvature:
        """Bound T(xi) of Corollary 2, and say whether log p is concave at xi.

        Args:
            xi: Where to condition, (n, K).
            draws: The length of each of the 4 inner chains.
            random_state: A seed or a generator.

        Returns:
            The `Curvature`.
        """
        check_count("draws", draws, least=_FEWEST_FOR_CURVATURE)
        weights = self.sample_weights(xi, draws, random_state)
        reduced = self._reduced(self._checked_xi(xi))
        conditional = Conditional(self._network, self._network.centre, self.rho, reduced)
        return measure_curvature(conditional, weights)

    def _reduced(self, xi: np.ndarray) -> np.ndarray:
        """Return all that the weights see of xi, (K, rank)."""
        return xi.T @ self._network.X @ np.linalg.pinv(self._network.root)

    def _checked_xi(self, xi: Any) -> np.ndarray:
        shape = len(self._network.y), self._network.n_neurons
        return self._shaped("xi", xi, shape, "row of X", "neuron")

    @staticmethod
    def _shaped(name: str, values: Any, shape: tuple[int, int], row: str, column: str) -> Any:
        array = finite_array(name, values, 2)
        if array.shape != shape:
            raise ValueError(
                f"{name} has shape {array.shape}, but needs {shape}: a row per {row} and a column "
                f"per {column}."
            )
        return array
