"""Risk of the Cesàro estimates on iid rows: section VI-D of McDonald & Barron (arXiv 2411.17667).

g is the true mean, and `misfit` is E(g - g̃)², its squared distance from V times the neurons' hull.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

from .numeric import non_negative, positive
from .regret import gap_factor, lemma11_error, within_reach
from .regret_setting import Bound, Form, SequenceSetting, check_form

_IID = "The rows are independent and identically distributed."
_NORMAL = "The noise is normal, with the model's variance 1/β."


def corollary6_bound(
    setting: SequenceSetting, *, noise: float, misfit: float = 0.0, form: Form = "corrected"
) -> Bound:
    """Bound ½ E(g - μ̂)², (220)-(222), for noise of any distribution and any β.

    Args:
        setting: The sizes and scales of the sequence of posteriors.
        noise: The true noise's standard deviation, in the units of y; it need not be 1 / √β.
        misfit: E(g - g̃)², the true mean's squared distance from V times the convex hull of the
            signed neurons, in the units of y².
        form: The paper's bound as "printed" or "corrected", or our "sharp" one.

    Returns:
        The bound on half the mean squared error of the Cesàro mean μ̂ about the true mean g, in the
        units of y², with its assumptions.
    """
    error = lemma11_error(setting, form)
    misfit = non_negative("misfit", misfit)
    reach = setting.reach(form)
    estimation = setting.log_size(form) / (setting.beta * (setting.n_rows + 1))
    approximation = (math.sqrt(error) + math.sqrt(misfit)) ** 2 / 2
    gap = 2 * gap_factor(form) * setting.beta * reach**2 * noise_scale(reach, noise, form)
    return Bound(
        value=estimation + approximation + gap,
        trivial=2 * reach**2,
        unmet=setting.unmet(form),
        assumes=(_IID, within_reach("The true mean", reach)),
    )


def theorem10_bound(
    *, distances: ArrayLike, n_rows: int, beta: float, log_masses: ArrayLike | None = None
) -> float:
    """Bound the Cesàro predictive's KL divergence under any prior, (237).

    Args:
        distances: Σ (f_w - g)² over a sample of N + 1 inputs, where g is the true mean, of shape
            (samples, points w of the prior), in the units of y².
        n_rows: N, the number of rows.
        beta: β = 1 / noise², in the units of 1 / y².
        log_masses: The points' log prior masses, of shape (points,); None makes them equal.

    Returns:
        The bound, in nats.
    """
    squares = np.atleast_2d(positive("distances", distances, or_zero=True))
    if log_masses is None:
        log_masses = -math.log(squares.shape[1])
    exponents = np.asarray(log_masses) - positive("beta", beta) * squares / 2
    log_prior_means = logsumexp(exponents, axis=1)
    return float(-log_prior_means.mean() / (non_negative("n_rows", n_rows) + 1))


def theorem11_bound(
    setting: SequenceSetting, *, misfit: float = 0.0, form: Form = "corrected"
) -> Bound:
    """Bound the expected KL divergence from the truth to the Cesàro predictive, (255)-(256).

    Args:
        setting: The sizes and scales of the sequence of posteriors.
        misfit: E(g - g̃)², the true mean's squared distance from V times the convex hull of the
            signed neurons, in the units of y².
        form: The paper's bound as "printed" or "corrected", or our "sharp" one.

    Returns:
        The bound, in nats, with its assumptions.
    """
    error = lemma11_error(setting, form)
    reach = setting.reach(form)
    if form == "printed":
        # The paper prints 2d + 2 here, where (200) has 2d + 1.
        log_size = setting.resolution * setting.n_neurons * math.log(2 * setting.n_inputs + 2)
    else:
        log_size = setting.log_size(form)
    estimation = log_size / (setting.n_rows + 1)
    approximation = setting.beta * (error + non_negative("misfit", misfit))
    return Bound(
        value=estimation + approximation,
        trivial=2 * setting.beta * reach**2,
        unmet=setting.unmet(form),
        assumes=(_IID, _NORMAL, within_reach("The true mean", reach)),
    )


def theorem12_bound(
    setting: SequenceSetting,
    *,
    divergence: float,
    cutoff: float | None = None,
    form: Form = "corrected",
) -> Bound:
    """Turn a KL divergence into a bound on ½ E(g - μ̂)², (260)-(261).

    Args:
        setting: The sizes and scales of the sequence of posteriors.
        divergence: A bound on the KL divergence, such as Theorem 11's, in nats.
        cutoff: The paper's L, above `setting.reach`, in the units of y; None finds the best.
        form: The paper's bound as "printed" or "corrected", or our "sharp" one.

    Returns:
        The bound on half the mean squared error of the Cesàro mean μ̂ about the true mean g, in the
        units of y², with its assumptions.
    """
    check_form(form)
    reach = setting.reach(form)
    beta = setting.beta
    divergence = non_negative("divergence", divergence)

    def bound_at(margin: float) -> float:
        """Return the bound for a cut-off that lies `margin` past the reach."""
        tail = math.exp(-beta * margin**2) * ((reach / margin) ** 2 + 1)
        return 2 * (reach + margin) ** 2 * divergence + 16 / (math.pi * beta) * tail

    if cutoff is None:
        value = _least_over_margins(bound_at, beta)
    elif reach < cutoff < math.inf:
        value = bound_at(cutoff - reach)
    else:
        raise ValueError(f"cutoff={cutoff!r} is not past the range of f. Give one above {reach:g}.")
    return Bound(
        value=value,
        trivial=2 * reach**2,
        unmet=setting.unmet(form),
        assumes=(_IID, _NORMAL, within_reach("The true mean", reach)),
    )


def _least_over_margins(bound_at: Callable[[float], float], beta: float) -> float:
    """Return the least value of Theorem 12's bound.

    In units of the noise, the bound's tail is convex past a margin of 1/√2 but not always before.
    So a grid finds the right valley, and the optimiser searches only that.
    """
    margins = np.geomspace(1e-6, 40, 200) / math.sqrt(beta)
    best = int(np.argmin([bound_at(margin) for margin in margins]))
    below = margins[max(best - 1, 0)]
    above = margins[min(best + 1, len(margins) - 1)]
    tolerance = 1e-9 * margins[best]
    optimum = minimize_scalar(bound_at, bounds=(below, above), options={"xatol": tolerance})
    return float(optimum.fun)


def noise_scale(reach: float, noise: float, form: Form) -> float:
    """Return S, for which E γ² ≤ 2V²S. (222) prints 1 + V²σ² where Lemma 7 gives V² + σ²."""
    noise = non_negative("noise", noise)
    if form == "printed":
        return 1 + (reach * noise) ** 2
    return reach**2 + noise**2
