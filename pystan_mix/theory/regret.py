"""Regret on arbitrary sequences: section VI-A to VI-C of McDonald & Barron (arXiv 2411.17667).

Throughout, g is the competitor, ε = y - g, and g̃ is any member of V times the convex hull of the
signed neurons. The paper takes the projection of g, but its proofs use only membership.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from .activations import activation_bounds
from .numeric import Array, Floats, plain, positive, size
from .regret_setting import Bound, Form, SequenceSetting, check_form


def regret_terms(
    *,
    y: ArrayLike,
    competitor: ArrayLike,
    mean: ArrayLike,
    variance: ArrayLike,
    log_density: ArrayLike,
    beta: float,
) -> Array:
    """Return each row's square, randomised and log regret, (131)-(133).

    Args:
        y: The observations, of shape (rows,).
        competitor: The competitor g at each row, of shape (rows,), in the units of y.
        mean: The posterior mean of f before each row is seen, of shape (rows,).
        variance: The posterior variance of f before each row is seen, of shape (rows,).
        log_density: The log predictive density of each y before it is seen, of shape (rows,).
        beta: β = 1 / noise², in the units of 1 / y².

    Returns:
        The three regrets in that order, of shape (3, rows), in the units of y².
    """
    beta, target = float(positive("beta", beta)), np.asarray(y, dtype=float)
    loss = np.square(target - competitor) / 2
    square = np.square(target - mean) / 2 - loss
    log = (math.log(beta / (2 * math.pi)) / 2 - np.asarray(log_density)) / beta - loss
    return np.array([square, square + np.asarray(variance) / 2, log])


def lemma7_gap(*, error: ArrayLike, reach: float, beta: float, form: Form = "corrected") -> Floats:
    """Return how far randomised regret can exceed log regret, by Lemma 7.

    That is 2βγ² with γ = reach·|ε| + reach², and by Hoeffding's lemma βγ²/2 ("sharp").

    Args:
        error: ε = y - g, the competitor's error, of any shape.
        reach: A bound on |f| and |g|, in the units of y.
        beta: β = 1 / noise², in the units of 1 / y².
        form: The paper's bound as "printed" or "corrected", or our "sharp" one.

    Returns:
        The gap, shaped like `error`, in the units of y².
    """
    check_form(form)
    gamma = size("reach", reach) * (np.abs(np.asarray(error, dtype=float)) + reach)
    return plain(gap_factor(form) * positive("beta", beta) * gamma**2)


def lemma8_log_regret(*, log_normaliser: float, error: ArrayLike, beta: float) -> float:
    """Return the average log regret from log Z_N: an identity, and (145) with its missing 1/N.

    Args:
        log_normaliser: log Z_N, the log of the prior mean of exp(-βℓ_N), (146).
        error: ε = y - g, the competitor's errors, of shape (N,).
        beta: β = 1 / noise², in the units of 1 / y².

    Returns:
        The log regret per row, in the units of y².
    """
    errors = positive("|error|", np.abs(error), or_zero=True)
    beta = float(positive("beta", beta))
    return float(-log_normaliser / (beta * errors.size) - np.mean(errors**2) / 2)


def lemma9_bound(*, log_mass: float, worst_loss: float, n_rows: int, beta: float) -> float:
    """Bound -log(Z_N) / (βN), (154), by any set's log prior mass and its largest loss ℓ_N.

    Args:
        log_mass: The log of the set's prior probability, at most 0.
        worst_loss: The set's largest ℓ_N, half the sum of squared residuals, in the units of y².
        n_rows: N, the number of rows.
        beta: β = 1 / noise², in the units of 1 / y².

    Returns:
        The bound, in the units of y².
    """
    cost = size("-log_mass", -log_mass) / float(positive("beta", beta))
    return (cost + size("worst_loss", worst_loss)) / float(positive("n_rows", n_rows))


def lemma11_error(setting: SequenceSetting, form: Form = "corrected") -> float:
    """Return E: some lattice network is within this mean square distance of any g̃, (161).

    g̃ is a member of V times the convex hull of the signed neurons.
    "sharp" is our (a0 V)²/K + (V R² a2 / 2M)², from `round_to_lattice` and Taylor's theorem.

    Args:
        setting: The sizes and scales of the sequence of posteriors.
        form: The paper's bound as "printed" or "corrected", or our "sharp" one.

    Returns:
        E, in the units of y².
    """
    check_form(form)
    variation = setting.hull_variation
    neurons = setting.n_neurons * variation / setting.variation
    if form != "sharp":
        return variation**2 * (1 / neurons + 20 / setting.resolution)
    a0, _, a2 = activation_bounds(setting.activation, setting.gain)
    bias = variation * setting.gain**2 * a2 / (2 * setting.resolution)
    return float((a0 * variation) ** 2 / neurons + bias**2)


def corollary3_error(
    setting: SequenceSetting, *, true_variation: float, mean_square: float
) -> float:
    """Return `lemma11_error`'s E when g has another variation than the model, (183)-(184).

    Args:
        setting: The sizes and scales of the sequence of posteriors.
        true_variation: The variation of the competitor g, in the units of y.
        mean_square: The mean of g² over the inputs, in the units of y².

    Returns:
        A bound on the mean square distance from g to some lattice network, in the units of y².
    """
    trained = setting.hull_variation
    neurons = setting.n_neurons * trained / setting.variation
    mismatch = 1 - trained / float(positive("true_variation", true_variation))
    error = trained**2 * (1 / neurons + 40 / setting.resolution)
    return error + 2 * mismatch**2 * size("mean_square", mean_square)


def theorem8_bound(
    setting: SequenceSetting, *, residual: float, excess: float = 0.0, form: Form = "corrected"
) -> Bound:
    """Bound the average log regret, (190)-(192). If ψ is not odd this is Corollary 4.

    Args:
        setting: The sizes and scales of the sequence of posteriors.
        residual: The root mean square of y - g̃, in the units of y; g̃ is any member of V times the
            convex hull of the signed neurons.
        excess: mean((y - g̃)² - (y - g)²) for the competitor g, in the units of y².
        form: The paper's bound as "printed" or "corrected", or our "sharp" one.

    Returns:
        The bound on the regret per row, in the units of y², with its assumptions.
    """
    check_form(form)
    residual = size("residual", residual)
    if not -math.inf < excess <= residual**2 * (1 + 1e-9):
        raise ValueError(
            f"excess={excess!r} must be finite and at most residual² = {residual**2:.6g}, as it is "
            "that less the competitor's mean squared error. Check both."
        )
    error = under_root = lemma11_error(setting, form)
    if form == "printed" and setting.activation != "tanh":  # (201)-(202)
        V, K, M = setting.variation, setting.n_neurons, setting.resolution
        error, under_root = V**2 * (2 / K + 20 / M), V**2 * (4 / K + 20 / M)
    value = setting.log_size(form) / (setting.beta * setting.n_rows) + error / 2
    value += residual * math.sqrt(under_root) + excess / 2
    # No row's regret exceeds 2γ, whatever is forecast within the reach.
    reach = setting.reach(form)
    trivial = 2 * reach * (math.sqrt(max(residual**2 - excess, 0)) + reach)
    return Bound(value, trivial, setting.unmet(form), (bounded("The competitor", reach),))


def theorem9_bound(
    setting: SequenceSetting,
    *,
    residual: float,
    c2: float,
    excess: float = 0.0,
    form: Form = "corrected",
) -> Bound:
    """Bound the average square and randomised regret, (207)-(209).

    Args:
        setting: The sizes and scales of the sequence of posteriors.
        residual: The root mean square of y - g̃, in the units of y; g̃ is any member of V times the
            convex hull of the signed neurons.
        c2: The mean of γ² in (206), with γ as in `lemma7_gap`, in the units of y⁴.
        excess: mean((y - g̃)² - (y - g)²) for the competitor g, in the units of y².
        form: The paper's bound as "printed" or "corrected", or our "sharp" one.

    Returns:
        The bound on the regret per row, in the units of y², with its assumptions.
    """
    log = theorem8_bound(setting, residual=residual, excess=excess, form=form)
    value = log.value + gap_factor(form) * setting.beta * size("c2", c2)
    return Bound(value, log.trivial, log.unmet, log.assumes)


def gap_factor(form: Form) -> float:
    """Return the multiple of βγ² in Lemma 7."""
    return 0.5 if form == "sharp" else 2.0


def bounded(what: str, reach: float) -> str:
    """Return the assumption that a function stays within the networks' reach."""
    return f"{what} stays within ±{reach:.3g}."
