"""Largest eigenvalues: of a covariance known only through draws, and of the Hessian."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh
from scipy.special import ndtri

from pystan_mix.diagnostics.convergence import mixing
from pystan_mix.network.coupling.derivatives import hessian_product
from pystan_mix.network.model import Network

# The chance that Monte Carlo error alone breaks a bound, shared among all that are computed.
FALSE_ALARM = 0.001
# Chains that disagree more than this say nothing about a covariance.
MIXED_RHAT = 1.1
# Up to this size it is quicker to build the whole matrix than to iterate.
_LARGEST_DENSE = 32


class Eigenpair(NamedTuple):
    value: float
    vector: np.ndarray


class _Variance(NamedTuple):
    value: float
    relative_error: float  # This is its Monte Carlo standard error, as a share of it.


def top_eigenpair(product: Callable[[np.ndarray], np.ndarray], size: int) -> Eigenpair:
    """Return the largest eigenvalue, and its vector, of the symmetric operator `product`."""
    if size <= _LARGEST_DENSE:
        matrix = np.array([product(unit) for unit in np.eye(size)])
        values, vectors = np.linalg.eigh(matrix)
        return Eigenpair(float(values[-1]), vectors[:, -1])
    # ARPACK's own start is random, and the same fit must give the same answer.
    start = np.random.default_rng(0).normal(size=size)
    if not product(start).any():  # ARPACK fails on the zero operator.
        return Eigenpair(0.0, start / np.linalg.norm(start))
    operator = LinearOperator((size, size), product, dtype=float)
    values, vectors = eigsh(operator, k=1, which="LA", v0=start, tol=1e-4)
    return Eigenpair(float(values[0]), vectors[:, 0])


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
    # Noise hides the best direction among many, so the leading column is also searched alone.
    widths = sorted({1, draws.shape[-1]})
    # There are two lower bounds for each width, and one upper bound.
    n_bounds = tries * (2 * len(widths) + 1)
    quantile = -ndtri(FALSE_ALARM / n_bounds)

    along_top = _along(draws, _widest_direction(draws))
    in_sample = _variance(along_top)

    even_chains = draws[::2]
    odd_chains = draws[1::2]
    held_out = []
    averages = []
    for width in widths:
        on_odd = _held_out_variance(even_chains[..., :width], odd_chains[..., :width])
        on_even = _held_out_variance(odd_chains[..., :width], even_chains[..., :width])
        held_out += [on_odd, on_even]
        averages.append((on_odd.value + on_even.value) / 2)
    estimate = min(max(averages), ceiling)

    rhat = mixing(along_top, tails=False).rhat
    if rhat is None or rhat > MIXED_RHAT:
        return Bounds(estimate, lower=0.0, upper=ceiling)
    # The bounds are set on the log scale, because a variance's error is in proportion to it.
    lower = max(half.value * np.exp(-quantile * half.relative_error) for half in held_out)
    upper = max(in_sample.value, estimate) * np.exp(quantile * in_sample.relative_error)
    return Bounds(estimate, lower=float(min(lower, estimate)), upper=float(min(upper, ceiling)))


def _held_out_variance(choosing: np.ndarray, measuring: np.ndarray) -> _Variance:
    """Return the variance of the draws `measuring`, along the widest direction of `choosing`."""
    return _variance(_along(measuring, _widest_direction(choosing)))


def _widest_direction(draws: np.ndarray) -> np.ndarray:
    """Return the flat unit vector along which draws (chain, draw, ...) vary most."""
    n_chains, n_draws = draws.shape[:2]
    flat = draws.reshape(n_chains * n_draws, -1)
    centred = flat - flat.mean(axis=0)

    def scatter_product(vector: np.ndarray) -> np.ndarray:
        return centred.T @ (centred @ vector)

    return top_eigenpair(scatter_product, flat.shape[1]).vector


def _along(draws: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """Return each draw's component along a direction, of shape (chain, draw)."""
    n_chains, n_draws = draws.shape[:2]
    return draws.reshape(n_chains, n_draws, -1) @ direction


def _variance(values: np.ndarray) -> _Variance:
    """Return the variance of (chain, draw) values, with its Monte Carlo error."""
    import arviz_stats

    squares = np.square(values - values.mean())
    if not squares.any():
        return _Variance(0.0, relative_error=0.0)
    variance = squares.mean()
    error = arviz_stats.mcse(squares, method="mean", chain_axis=0, draw_axis=1)
    return _Variance(float(variance), relative_error=float(error / variance))


def largest_curvature(network: Network, weights: np.ndarray, scalars: np.ndarray) -> float:
    """Return the top eigenvalue of the Hessian of log p(w), per unit of sum_k ||X a_k||^2.

    In that unit the Hessian of log p(w | xi) has the same eigenvalues less rho, (56)-(58). So this
    is the least rho that makes the conditional log-concave at these weights.
    """
    product = hessian_product(network, weights, scalars)
    whiten = np.linalg.pinv(network.root)  # Its shape is (d, rank).
    rank = whiten.shape[1]

    def whitened_product(vector: np.ndarray) -> np.ndarray:
        directions = vector.reshape(network.n_neurons, rank) @ whiten.T
        return (product(directions) @ whiten).ravel()

    return top_eigenpair(whitened_product, network.n_neurons * rank).value
