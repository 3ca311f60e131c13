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

# A first term whose logarithm is above this is clear of underflow, which begins near e^-708.
_SAFE_LOG = -600.0
# Points are clipped to this size. Every term is 0 long before it, and its square is finite.
_FARTHEST = 1e60
# `a` is clipped to this range, in which its square neither underflows nor overflows.
_SMALLEST_A = 1e-30
_LARGEST_A = 1e30


class Constants(NamedTuple):
    """The constants of the expansion, each free of cancellation and shaped like `a`.

    Attributes:
        c: sqrt(b² + 2ba²).
        gap: c - b.
        log_ratio: log B, where B is the ratio of each eigenvalue to the one before.
    """

    c: Array
    gap: Array
    log_ratio: Array

    @classmethod
    def of(cls, a: ArrayLike, b: float) -> "Constants":
        """Return the constants without checking `a` or `b`."""
        a_squared = np.square(np.clip(np.asarray(a, dtype=float), _SMALLEST_A, _LARGEST_A))
        c = np.sqrt(b * b + 2 * b * a_squared)
        gap = 2 * b * a_squared / (c + b)
        return cls(c=c, gap=gap, log_ratio=-np.log1p(2 * b / gap))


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
    j = np.arange(count("n_terms", n_terms))
    first_eigenvalue = -np.expm1(log_ratio)
    return first_eigenvalue * np.exp(log_ratio * j)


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
    terms = _hermite_recurrence(
        log_first=np.log(c / b) / 4 - gap * points**2,
        slope=2 * np.sqrt(c) * points,
        ratio=np.ones(()),
        n_terms=count("n_terms", n_terms),
    )
    return terms.T


def scaled_terms(x: Array, n_terms: int, a: ArrayLike, b: float) -> Array:
    """Return g_j = sqrt(λ_j) φ_j, of shape (n_terms, *x.shape).

    The squares of all the g_j sum to 1, so none can overflow. `a` broadcasts to `x`.
    """
    c, gap, log_ratio = Constants.of(a, b)
    x = np.clip(x, -_FARTHEST, _FARTHEST)
    ratio = np.exp(log_ratio)
    log_first_eigenvalue = np.log(2 * b / (b + c))
    return _hermite_recurrence(
        log_first=log_first_eigenvalue / 2 + np.log(c / b) / 4 - gap * x**2,
        slope=2 * np.sqrt(ratio * c) * x,
        ratio=ratio,
        n_terms=n_terms,
    )


def scaled_term_slopes(
    x: Array, degrees: Array, terms: Array, terms_below: Array, a: float, b: float
) -> Array:
    """Return the derivatives by log a of `terms`, which are the g_j of these degrees at a vector x.

    `terms_below` are the g_{j-1}, or anything finite where j = 0. The answer is linear in the two,
    so each pair may be multiplied by the factors of other inputs.
    """
    c, gap, log_ratio = Constants.of(a, b)
    x = np.clip(x, -_FARTHEST, _FARTHEST)
    j = degrees[:, None]
    c_slope = gap * (c + b) / c  # This is the derivative of c by log a.

    # g_j is an envelope times a Hermite polynomial. The envelope's derivative is a multiple of g_j.
    log_envelope_slope = j * b / c + c_slope * (1 / (4 * c) - 1 / (2 * (b + c)) - x**2)
    # The polynomial's is a multiple of x g_{j-1}, because H_j' = 2j H_{j-1}.
    polynomial_factor = c_slope * np.sqrt(j * np.exp(log_ratio) / c)
    return terms * log_envelope_slope + terms_below * x * polynomial_factor


def _hermite_recurrence(log_first: Array, slope: Array, ratio: Array, n_terms: int) -> Array:
    """Run h_j = slope h_{j-1} / √j - ratio √((j-1) / j) h_{j-2} from h_0 = exp(log_first)."""
    terms = np.empty((n_terms, *log_first.shape))
    terms[0] = np.exp(log_first)
    for j in range(1, n_terms):
        terms[j] = slope * terms[j - 1] * j**-0.5
        if j > 1:
            terms[j] -= ratio * ((j - 1) / j) ** 0.5 * terms[j - 2]

    is_far = log_first < _SAFE_LOG
    if is_far.any():
        far_ratios = np.broadcast_to(ratio, is_far.shape)[is_far]
        terms[:, is_far] = _rescaled_recurrence(
            log_first[is_far], slope[is_far], far_ratios, n_terms
        )
    return terms


def _rescaled_recurrence(log_first: Array, slope: Array, ratio: Array, n_terms: int) -> Array:
    """Run `_hermite_recurrence` at points where h_0 underflows, though later terms need not.

    Each point's terms are held as a number no larger than 1, times exp(log_scale).
    """
    terms = np.empty((n_terms, len(slope)))
    log_scale = log_first
    previous = np.zeros(len(slope))
    current = np.ones(len(slope))
    for j in range(n_terms):
        terms[j] = current * np.exp(log_scale)
        following = (slope * current - ratio * j**0.5 * previous) / (j + 1) ** 0.5
        growth = np.maximum(np.abs(following), 1.0)
        previous = current / growth
        current = following / growth
        log_scale = log_scale + np.log(growth)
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
    # Logarithms are used because λ_j can underflow where θ_j² / λ_j is still finite.
    j = np.flatnonzero(theta)
    log_eigenvalues = np.log(-np.expm1(log_ratio)) + j * log_ratio
    with np.errstate(over="ignore"):
        log_summands = 2 * np.log(np.abs(theta[j])) - log_eigenvalues
        return float(np.sqrt(np.exp(log_summands).sum()))
