"""The Mercer expansion of the kernel exp(-a² (x - x')²) under the design Normal(0, 1 / (4b)).

With c = sqrt(b² + 2ba²) and B = (c - b) / (c + b), and counting from j = 0,

    λ_j = (1 - B) B^j,    φ_j(x) = (c/b)^¼ (2^j j!)^-½ exp(-(c - b) x²) H_j(sqrt(2c) x).

A length scale ℓ, as scikit-learn has it, is a = 1 / (√2 ℓ).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc

from .numeric import Array, count, finite_vector, one_positive

_SAFE_LOG = -600.0  # a first term above e^this is clear of underflow, which begins near e^-708
_FARTHEST = 1e60  # every term is 0 long before this, and its square is finite


class Constants(NamedTuple):
    """c, c - b and log B, each free of cancellation. They have the shape of `a`."""

    c: Array
    gap: Array
    log_ratio: Array

    @classmethod
    def of(cls, a: ArrayLike, b: float) -> "Constants":
        squared = np.square(np.clip(np.asarray(a, dtype=float), 1e-30, 1e30))
        c = np.sqrt(b * b + 2 * b * squared)
        gap = 2 * b * squared / (c + b)
        return cls(c, gap, -np.log1p(2 * b / gap))


def checked_constants(a: float, b: float) -> Constants:
    """Return the constants of one input, refusing a bad `a` or `b`."""
    return Constants.of(one_positive("a", a), one_positive("b", b))


def gp_eigenvalues(n_terms: int, *, a: float, b: float = 0.25) -> Array:
    """Return λ_0, ..., λ_{n_terms - 1}. All of them together sum to 1.

    Args:
        n_terms: k, the number of terms that are kept.
        a: The kernel's inverse width in exp(-a² (x - x')²), in the units of 1 / x.
        b: Sets the design, x ~ Normal(0, 1 / (4b)); 0.25 is the standard normal.

    Returns:
        The kernel's eigenvalues λ_j = (1 - B) B^j, largest first, of shape (n_terms,).
    """
    log_ratio = checked_constants(a, b).log_ratio
    return -np.expm1(log_ratio) * np.exp(log_ratio * np.arange(count("n_terms", n_terms)))


def gp_eigenfunctions(x: ArrayLike, n_terms: int, *, a: float, b: float = 0.25) -> Array:
    """Return Φ, with Φ[i, j] = φ_j(x[i]). The φ_j are orthonormal under the design.

    Args:
        x: The points, of shape (points,), or one number.
        n_terms: k, the number of terms that are kept.
        a: The kernel's inverse width in exp(-a² (x - x')²), in the units of 1 / x.
        b: Sets the design, x ~ Normal(0, 1 / (4b)); 0.25 is the standard normal.

    Returns:
        Φ, of shape (points, n_terms).
    """
    c, gap, _ = checked_constants(a, b)
    points = np.clip(finite_vector("x", x), -_FARTHEST, _FARTHEST)
    first = np.log(c / b) / 4 - gap * points**2
    return _recur(first, 2 * np.sqrt(c) * points, np.ones(()), count("n_terms", n_terms)).T


def scaled_terms(x: Array, n_terms: int, a: ArrayLike, b: float) -> Array:
    """Return g_j = sqrt(λ_j) φ_j, as (j, *x.shape). Σ g_j² = 1. `a` broadcasts to `x`."""
    c, gap, log_ratio = Constants.of(a, b)
    x, ratio = np.clip(x, -_FARTHEST, _FARTHEST), np.exp(log_ratio)
    first = np.log(2 * b / (b + c)) / 2 + np.log(c / b) / 4 - gap * x**2
    return _recur(first, 2 * np.sqrt(ratio * c) * x, ratio, n_terms)


def scaled_term_slopes(x: Array, terms: Array, a: float, b: float) -> Array:
    """Return the derivatives by log a of `terms`, the `scaled_terms` of a vector x."""
    c, gap, log_ratio = Constants.of(a, b)
    x, j = np.clip(x, -_FARTHEST, _FARTHEST), np.arange(len(terms))[:, None]
    c_slope = gap * (c + b) / c
    slopes = terms * (j * b / c + c_slope * (1 / (4 * c) - 1 / (2 * (b + c)) - x**2))
    slopes[1:] += terms[:-1] * x * (c_slope * np.sqrt(j[1:] * np.exp(log_ratio) / c))
    return slopes


def _recur(log_first: Array, slope: Array, ratio: Array, n_terms: int) -> Array:
    """Run h_j = slope h_{j-1} / √j - ratio √((j-1) / j) h_{j-2} from h_0 = exp(log_first)."""
    terms = np.empty((n_terms, *log_first.shape))
    terms[0] = np.exp(log_first)
    for j in range(1, n_terms):
        terms[j] = slope * terms[j - 1] * j**-0.5
        if j > 1:
            terms[j] -= ratio * ((j - 1) / j) ** 0.5 * terms[j - 2]
    if (far := log_first < _SAFE_LOG).any():
        ratios = np.broadcast_to(ratio, far.shape)[far]
        terms[:, far] = _recur_rescaled(log_first[far], slope[far], ratios, n_terms)
    return terms


def _recur_rescaled(log_scale: Array, slope: Array, ratio: Array, n_terms: int) -> Array:
    """The same where h_0 underflows though later terms need not: each point carries its scale."""
    terms = np.empty((n_terms, len(slope)))
    before, now = np.zeros(len(slope)), np.ones(len(slope))
    for j in range(n_terms):
        terms[j] = now * np.exp(log_scale)
        before, now = now, (slope * now - ratio * j**0.5 * before) / (j + 1) ** 0.5
        size = np.maximum(np.abs(now), 1.0)
        before, now, log_scale = before / size, now / size, log_scale + np.log(size)
    return terms


def gp_truncation_error(n_terms: int, *, a: float, b: float = 0.25, n_inputs: int = 1) -> float:
    """Return the share of the prior's variance, in L²(ρ), that a truncation omits.

    For one input it is Σ_{j ≥ k} λ_j = B^k. For several with the same `a`, the terms of total
    degree below k are kept, and it is the regularised incomplete beta function I_B(k, d) (ours).

    Args:
        n_terms: k, the number of terms; for several inputs, one more than the highest degree.
        a: The kernel's inverse width in exp(-a² (x - x')²), in the units of 1 / x.
        b: Sets the design, x ~ Normal(0, 1 / (4b)); 0.25 is the standard normal.
        n_inputs: d, the number of inputs.

    Returns:
        A share between 0 and 1.
    """
    ratio = np.exp(checked_constants(a, b).log_ratio)
    return float(betainc(count("n_terms", n_terms), count("n_inputs", n_inputs), ratio))


def gp_rkhs_norm(coefficients: ArrayLike, *, a: float, b: float = 0.25) -> float:
    """Return the RKHS norm of Σ θ_j φ_j, which is sqrt(Σ θ_j² / λ_j).

    Args:
        coefficients: θ_0, θ_1, ..., of shape (terms,).
        a: The kernel's inverse width in exp(-a² (x - x')²), in the units of 1 / x.
        b: Sets the design, x ~ Normal(0, 1 / (4b)); 0.25 is the standard normal.

    Returns:
        The norm, in the units of θ; infinite on overflow.
    """
    theta = finite_vector("coefficients", coefficients)
    log_ratio = checked_constants(a, b).log_ratio
    j = np.flatnonzero(theta)
    log_eigenvalues = np.log(-np.expm1(log_ratio)) + j * log_ratio
    with np.errstate(over="ignore"):
        return float(np.sqrt(np.exp(2 * np.log(np.abs(theta[j])) - log_eigenvalues).sum()))
