"""Constants of the coupling ξ_ik | w ~ Normal(w_k·x_i, 1/ρ).

Equation numbers are those of McDonald & Barron (arXiv 2411.17667). The network is
Σ_k c_k ψ(gain · w_k·x), with ‖w_k‖₁ ≤ 1 and x in [-1, 1]^d. `variation` is ‖c‖₁ over all
`n_neurons` neurons, `y_max` is max|y_i|, and β = 1 / noise².
"""

import math
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .activations import activation_bounds
from .ball import ball_variance
from .numeric import Array, Floats, count, holds_real_numbers, plain, positive


def certified_rho(
    *,
    y_max: float,
    n_neurons: int,
    variation: ArrayLike,
    gain: ArrayLike,
    noise: ArrayLike,
    activation: str,
) -> Floats:
    """Return β (y_max + a0 V) (V / K) gain² a2: from this ρ up, w | ξ is log-concave.

    Our derivation, by the proof of Theorem 5, (56)-(58). Assumes the unrestricted coupling and
    |c_k| = V / K, of either sign. The value is sufficient, not necessary.

    Args:
        y_max: The largest |y_i|, in the units of y.
        n_neurons: K, the number of neurons of both signs.
        variation: V = ‖c‖₁, the total size of the outer weights, in the units of y; may be an
            array.
        gain: R, the factor on w·x inside the activation; may be an array.
        noise: The noise's standard deviation, 1 / √β, in the units of y; may be an array.
        activation: ψ: "tanh", or "squared_relu" for max(u, 0)².

    Returns:
        ρ, with the broadcast shape of `variation`, `gain` and `noise`; infinite on overflow.
    """
    variation = positive("variation", variation)
    outer_weight = variation / count("n_neurons", n_neurons)
    return plain(_sufficient_rho(outer_weight, variation, y_max, gain, noise, activation))


def neuron_rhos(
    *, y_max: float, outer_weights: ArrayLike, gain: float, noise: float, activation: str
) -> Array:
    """Return ρ_k = β (y_max + a0 ‖c‖₁) |c_k| gain² a2, for outer weights c of any sizes.

    Our derivation, by the proof of Theorem 5: w | ξ is log-concave in the unrestricted coupling
    if each neuron's ξ has at least its precision ρ_k. The largest serves as a single ρ.

    Args:
        y_max: The largest |y_i|, in the units of y.
        outer_weights: c, of shape (K,), in the units of y.
        gain: R, the factor on w·x inside the activation.
        noise: The noise's standard deviation, 1 / √β, in the units of y.
        activation: ψ: "tanh", or "squared_relu" for max(u, 0)².

    Returns:
        Each neuron's ρ_k, of shape (K,).
    """
    weights = np.asarray(outer_weights)
    if weights.ndim != 1 or weights.size == 0 or not holds_real_numbers(weights):
        raise ValueError(
            f"outer_weights has shape {weights.shape} and type {weights.dtype}. "
            "Give a flat array with one number per neuron."
        )
    magnitudes = positive("|outer_weights|", np.abs(weights), or_zero=True)
    return _sufficient_rho(magnitudes, magnitudes.sum(), y_max, gain, noise, activation)


def _sufficient_rho(
    outer_weight: Floats,
    variation: Floats,
    y_max: float,
    gain: ArrayLike,
    noise: ArrayLike,
    activation: str,
) -> Array:
    """Return β (y_max + a0 V) |c_k| gain² a2, from (56)-(58). `outer_weight` is |c_k|."""
    a0, _, a2 = activation_bounds(activation, gain)
    with np.errstate(over="ignore"):
        largest_residual = positive("y_max", y_max, or_zero=True) + a0 * variation
        gain_over_noise = np.asarray(gain) / positive("noise", noise)
        return largest_residual * outer_weight * a2 * gain_over_noise**2


def paper_rho(*, y_max: float, n_neurons: int, variation: ArrayLike, noise: ArrayLike) -> Floats:
    """Return ρ = β (y_max + V) V / K of (47)-(48).

    It suffices for Theorem 5 at gain 1 with |ψ|, |ψ''| ≤ 1: for tanh, but not for max(u, 0)².

    Args:
        y_max: The largest |y_i|, in the units of y.
        n_neurons: K, the number of neurons of both signs.
        variation: V = ‖c‖₁, the total size of the outer weights, in the units of y; may be an
            array.
        noise: The noise's standard deviation, 1 / √β, in the units of y; may be an array.

    Returns:
        ρ, with the broadcast shape of `variation` and `noise`; infinite on overflow.
    """
    variation = positive("variation", variation)
    outer_weight = variation / count("n_neurons", n_neurons)
    with np.errstate(over="ignore"):
        largest_residual = positive("y_max", y_max, or_zero=True) + variation
        beta = positive("noise", noise) ** -2.0
        return plain(largest_residual * outer_weight * beta)


def restriction_f1(delta: float) -> float:
    """Return F1 = 2 + 4 F2, the sum of the terms in Lemma 6; (99) prints 2π in place of π.

    Args:
        delta: δ in (0, 1), the bound on the chance that ξ leaves the restricted set A.

    Returns:
        F1, which falls to 6 as δ falls to 0.
    """
    return 2 + 4 * restriction_f2(delta)


def restriction_f2(delta: float) -> float:
    """Return F2 = (1 + sqrt(4δ/π)) / (1 - δ) of (100), by which (60) raises the restricted ρ.

    Args:
        delta: δ in (0, 1), the bound on the chance that ξ leaves the restricted set A.

    Returns:
        F2, which falls to 1 as δ falls to 0.
    """
    delta = _checked_delta(delta)
    return (1 + math.sqrt(4 * delta / math.pi)) / (1 - delta)


def restriction_threshold(
    *, n_rows: int, n_neurons: int, n_inputs: int, rho: ArrayLike, delta: float
) -> Floats:
    """Return τ = n + sqrt(2n log(Kd/δ) / ρ) of (61).

    Args:
        n_rows: n, the number of rows.
        n_neurons: K, the number of neurons of both signs.
        n_inputs: d, the number of inputs, counting the intercept.
        rho: ρ, the precision of each ξ_ik about w_k·x_i; may be an array.
        delta: δ in (0, 1), the bound on the chance that ξ leaves the restricted set A.

    Returns:
        The limit on every entry of every X'ξ_k in A, shaped like `rho`.
    """
    n = count("n_rows", n_rows)
    spread = math.sqrt(2 * n * _log_weights_over_delta(n_neurons, n_inputs, delta))
    return plain(n + spread / np.sqrt(positive("rho", rho)))


def in_restricted_set(xt_xi: ArrayLike, threshold: ArrayLike) -> bool | NDArray[np.bool_]:
    """Say whether ξ lies in the set A of (61), where no entry of any X'ξ_k exceeds τ in size.

    Args:
        xt_xi: The vectors X'ξ_k, of shape (..., K, d).
        threshold: τ, from `restriction_threshold`; it broadcasts against the leading axes.

    Returns:
        A bool, or an array of them of shape (...). NaN lies outside A.
    """
    products = np.asarray(xt_xi, dtype=np.float64)
    if products.ndim < 2 or 0 in products.shape[-2:]:
        raise ValueError(
            f"xt_xi has shape {products.shape}, but A is defined by one vector X'ξ_k per neuron. "
            "Give an array of shape (..., n_neurons, n_inputs)."
        )
    largest_entry = np.abs(products).max(axis=(-2, -1))
    return plain(largest_entry <= positive("threshold", threshold))


def escape_probability(*, n_neurons: int, n_inputs: int, delta: float) -> float:
    """Return Kd · erfc(sqrt(log(Kd/δ))), a bound on P(ξ outside A | w) for every w, n and ρ.

    Our sharpening of Lemma 1, (65), whose bound is δ: the same union bound over the entries of
    X'ξ, with the exact normal tail. Assumes ξ drawn from (49) and τ from (61).

    Args:
        n_neurons: K, the number of neurons of both signs.
        n_inputs: d, the number of inputs, counting the intercept.
        delta: δ in (0, 1), the bound on the chance that ξ leaves the restricted set A.

    Returns:
        A probability below δ.
    """
    log_ratio = _log_weights_over_delta(n_neurons, n_inputs, delta)
    return int(n_neurons) * int(n_inputs) * math.erfc(math.sqrt(log_ratio))


def relaxation_steps(*, rho: ArrayLike, gram_max: float, n_inputs: int) -> Floats:
    """Return ρ λ_max(X'X) v_d, the predicted outer Gibbs steps for one neuron to relax.

    Our heuristic, not a bound: a step moves w about 1 / sqrt(ρ λ_max) along the stiffest
    direction, and the prior is sqrt(v_d) wide. Below 1, expect nearly independent draws. It is
    also the corrected (86) with κ = 1, before `gram_max` = λ_max(X'X) is bounded by nd.

    Args:
        rho: ρ, the precision of each ξ_ik about w_k·x_i; may be an array.
        gram_max: λ_max(X'X), for the (n, d) matrix X of inputs in [-1, 1].
        n_inputs: d, the number of inputs, counting the intercept.

    Returns:
        A number of steps, shaped like `rho`.
    """
    stiffness = positive("rho", rho) * positive("gram_max", gram_max, or_zero=True)
    return plain(stiffness * ball_variance(count("n_inputs", n_inputs)))


def _log_weights_over_delta(n_neurons: int, n_inputs: int, delta: float) -> float:
    """Return log(Kd/δ), as a difference so that a tiny δ cannot overflow the ratio."""
    n_weights = count("n_neurons", n_neurons) * count("n_inputs", n_inputs)
    return math.log(n_weights) - math.log(_checked_delta(delta))


def _checked_delta(delta: object) -> float:
    if not isinstance(delta, Real) or not 0 < float(delta) < 1:
        raise ValueError(
            f"delta={delta!r} cannot bound the chance that ξ leaves the restricted set. "
            "Give a number strictly between 0 and 1, such as 0.01."
        )
    return float(delta)
