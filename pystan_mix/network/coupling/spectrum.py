"""Largest eigenvalues: of a covariance known only through draws, and of the Hessian."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh
from scipy.special import ndtri

from pystan_mix.diagnostics.convergence import mixing
from pystan_mix.network.coupling.derivatives import hessian_product
from pystan_mix.network.model import Network

# The chance that Monte Carlo error alone breaks a bound, shared among all that are computed.
_FALSE_ALARM = 0.001
# Chains that disagree more than this say nothing about a covariance.
_MIXED_RHAT = 1.1


def top_eigenpair(
    product: Callable[[np.ndarray], np.ndarray], size: int
) -> tuple[float, np.ndarray]:
    """Return the largest eigenvalue of a symmetric operator, and its vector."""
    if size <= 32:
        values, vectors = np.linalg.eigh(np.array([product(unit) for unit in np.eye(size)]))
        return float(values[-1]), vectors[:, -1]
    start = np.random.default_rng(0).normal(size=size)
    if not product(start).any():  # ARPACK fails on the zero operator
        return 0.0, start / np.linalg.norm(start)
    operator = LinearOperator((size, size), product, dtype=float)
    values, vectors = eigsh(operator, k=1, which="LA", v0=start, tol=1e-4)
    return float(values[0]), vectors[:, 0]


@dataclass(frozen=True)
class Bounds:
    """An estimate between two confidence bounds."""

    estimate: float
    lower: float
    upper: float


def largest_variance(draws: np.ndarray, *, ceiling: float, tries: int = 1) -> Bounds:
    """Bound the top eigenvalue of the covariance of draws (chain, draw, K, m).

    The sample's own top eigenvalue is biased upward, so with its error it is an upper bound. A
    direction chosen on half of the chains has, on the other half, a variance that is biased
    downward; less its error, that is a lower bound. `tries` is how many such bounds the caller
    looks at, and `ceiling` an upper bound known beforehand.
    """
    halves = draws[::2], draws[1::2]
    # Noise hides the best direction among many, so the leading column is also searched alone.
    widths = sorted({1, draws.shape[-1]})
    quantile = -ndtri(_FALSE_ALARM / (tries * (2 * len(widths) + 1)))

    along_top = _along(draws, _widest_direction(draws))
    most, error = _variance(along_top)
    held_out = [
        [
            _variance(_along(measuring[..., :width], _widest_direction(choosing[..., :width])))
            for choosing, measuring in (halves, halves[::-1])
        ]
        for width in widths
    ]
    estimate = min(max((a + b) / 2 for (a, _), (b, _) in held_out), ceiling)
    rhat = mixing(along_top, tails=False).rhat
    if rhat is None or rhat > _MIXED_RHAT:
        return Bounds(estimate, 0.0, ceiling)
    # On the log scale, as a variance's error is in proportion to it.
    lower = max(value * np.exp(-quantile * share) for pair in held_out for value, share in pair)
    upper = max(most, estimate) * np.exp(quantile * error)
    return Bounds(estimate, float(min(lower, estimate)), float(min(upper, ceiling)))


def _widest_direction(draws: np.ndarray) -> np.ndarray:
    flat = draws.reshape(draws.shape[0] * draws.shape[1], -1)
    centred = flat - flat.mean(axis=0)
    return top_eigenpair(lambda vector: centred.T @ (centred @ vector), flat.shape[1])[1]


def _along(draws: np.ndarray, direction: np.ndarray) -> np.ndarray:
    return draws.reshape(*draws.shape[:2], -1) @ direction


def _variance(values: np.ndarray) -> tuple[float, float]:
    """Return the variance of (chain, draw) values, and its Monte Carlo error as a share of it."""
    import arviz_stats

    squares = np.square(values - values.mean())
    if not squares.any():
        return 0.0, 0.0
    error = arviz_stats.mcse(squares, method="mean", chain_axis=0, draw_axis=1)
    return float(squares.mean()), float(error / squares.mean())


def largest_curvature(network: Network, weights: np.ndarray, scalars: np.ndarray) -> float:
    """Return the top eigenvalue of the Hessian of log p(w), per unit of sum_k ||X a_k||^2.

    In that unit the Hessian of log p(w | xi) has the same eigenvalues less rho, (56)-(58). So this
    is the least rho that makes the conditional log-concave at these weights.
    """
    product = hessian_product(network, weights, scalars)
    whiten = np.linalg.pinv(network.root)  # (d, rank)
    shape = network.n_neurons, whiten.shape[1]
    return top_eigenpair(
        lambda vector: (product(vector.reshape(shape) @ whiten.T) @ whiten).ravel(),
        shape[0] * shape[1],
    )[0]
