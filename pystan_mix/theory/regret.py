"""Regret on arbitrary sequences: section VI-A to VI-C of McDonald & Barron (arXiv 2411.17667).

Throughout, g is the competitor, ε = y - g, and g̃ is any member of V times the convex hull of the
signed neurons. The paper takes the projection of g, but its proofs use only membership.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from .activations import activation_bounds
from .numeric import Array, Floats, non_negative, plain, positive
from .regret_setting import Bound, Form, SequenceSetting, check_form

# The caller computes `excess` and `residual` apart, so they may disagree by this share in rounding.
_EXCESS_SLACK = 1e-9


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
    beta = float(positive("beta", beta))
    observed = np.asarray(y, dtype=float)
    competitor_loss = np.square(observed - competitor) / 2
    square_regret = np.square(observed - mean) / 2 - competitor_loss
    log_peak_density = math.log(beta / (2 * math.pi)) / 2
    log_regret = (log_peak_density - np.asarray(log_density)) / beta - competitor_loss
    randomised_regret = square_regret + np.asarray(variance) / 2
    return np.array([square_regret, randomised_regret, log_regret])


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
    gamma = non_negative("reach", reach) * (np.abs(np.asarray(error, dtype=float)) + reach)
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
    prior_cost = non_negative("-log_mass", -log_mass) / float(positive("beta", beta))
    total = prior_cost + non_negative("worst_loss", worst_loss)
    return total / float(positive("n_rows", n_rows))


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
    neurons = _hull_neurons(setting)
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
    variation = setting.hull_variation
    neurons = _hull_neurons(setting)
    mismatch = 1 - variation / float(positive("true_variation", true_variation))
    lattice_error = variation**2 * (1 / neurons + 40 / setting.resolution)
    return lattice_error + 2 * mismatch**2 * non_negative("mean_square", mean_square)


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
    residual = non_negative("residual", residual)
    if not -math.inf < excess <= residual**2 * (1 + _EXCESS_SLACK):
        raise ValueError(
            f"excess={excess!r} must be finite and at most residual² = {residual**2:.6g}, as it is "
            "that less the competitor's mean squared error. Check both."
        )
    error = lemma11_error(setting, form)
    error_under_root = error
    if form == "printed" and setting.activation != "tanh":
        # (201)-(202) print one error outside the square root, and another under it.
        error = setting.variation**2 * (2 / setting.n_neurons + 20 / setting.resolution)
        error_under_root = setting.variation**2 * (4 / setting.n_neurons + 20 / setting.resolution)
    value = setting.log_size(form) / (setting.beta * setting.n_rows) + error / 2
    value += residual * math.sqrt(error_under_root) + excess / 2

    # No row's regret exceeds 2γ, whatever is forecast within the reach.
    reach = setting.reach(form)
    competitor_rmse = math.sqrt(max(residual**2 - excess, 0))
    return Bound(
        value=value,
        trivial=2 * reach * (competitor_rmse + reach),
        unmet=setting.unmet(form),
        assumes=(within_reach("The competitor", reach),),
    )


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
    log_regret = theorem8_bound(setting, residual=residual, excess=excess, form=form)
    gap = gap_factor(form) * setting.beta * non_negative("c2", c2)  # Lemma 7
    return replace(log_regret, value=log_regret.value + gap)


def gap_factor(form: Form) -> float:
    """Return the multiple of βγ² in Lemma 7."""
    return 0.5 if form == "sharp" else 2.0


def within_reach(what: str, reach: float) -> str:
    """Return the assumption that a function stays within the networks' reach."""
    return f"{what} stays within ±{reach:.3g}."


def _hull_neurons(setting: SequenceSetting) -> float:
    """Return the neurons that approximate a member of the hull: half, unless ψ is odd."""
    return setting.n_neurons * setting.hull_variation / setting.variation
