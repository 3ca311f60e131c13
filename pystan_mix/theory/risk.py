"""Risk of the Cesàro estimates on iid rows: section VI-D of McDonald & Barron (arXiv 2411.17667).

g is the true mean, and `misfit` is E(g - g̃)², its squared distance from V times the neurons' hull.
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

from .numeric import positive, size
from .regret import bounded, gap_factor, lemma11_error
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
    error, misfit, reach = lemma11_error(setting, form), size("misfit", misfit), setting.reach(form)
    value = setting.log_size(form) / (setting.beta * (setting.n_rows + 1))
    value += (math.sqrt(error) + math.sqrt(misfit)) ** 2 / 2
    value += 2 * gap_factor(form) * setting.beta * reach**2 * noise_scale(reach, noise, form)
    return Bound(value, 2 * reach**2, setting.unmet(form), (_IID, bounded("The true mean", reach)))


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
    masses = -math.log(squares.shape[1]) if log_masses is None else np.asarray(log_masses)
    logs = logsumexp(masses - positive("beta", beta) * squares / 2, axis=1)
    return float(-logs.mean() / (size("n_rows", n_rows) + 1))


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
    error, reach = lemma11_error(setting, form), setting.reach(form)
    log_size = setting.log_size(form)
    if form == "printed":
        log_size = setting.resolution * setting.n_neurons * math.log(2 * setting.n_inputs + 2)
    value = log_size / (setting.n_rows + 1) + setting.beta * (error + size("misfit", misfit))
    assumes = (_IID, _NORMAL, bounded("The true mean", reach))
    return Bound(value, 2 * setting.beta * reach**2, setting.unmet(form), assumes)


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
    reach, beta, divergence = setting.reach(form), setting.beta, size("divergence", divergence)

    def at(margin: float) -> float:
        tail = math.exp(-beta * margin**2) * ((reach / margin) ** 2 + 1)
        return 2 * (reach + margin) ** 2 * divergence + 16 / (math.pi * beta) * tail

    if cutoff is None:
        # In units of the noise, the tail is convex past 1/√2 but not always before: hence a grid.
        margins = np.geomspace(1e-6, 40, 200) / math.sqrt(beta)
        best = int(np.argmin([at(margin) for margin in margins]))
        around = margins[max(best - 1, 0)], margins[min(best + 1, len(margins) - 1)]
        options = {"xatol": 1e-9 * margins[best]}
        value = float(minimize_scalar(at, bounds=around, options=options).fun)
    elif reach < cutoff < math.inf:
        value = at(cutoff - reach)
    else:
        raise ValueError(f"cutoff={cutoff!r} is not past the range of f. Give one above {reach:g}.")
    assumes = (_IID, _NORMAL, bounded("The true mean", reach))
    return Bound(value, 2 * reach**2, setting.unmet(form), assumes)


def noise_scale(reach: float, noise: float, form: Form) -> float:
    """Return S, for which E γ² ≤ 2V²S. (222) prints 1 + V²σ² where Lemma 7 gives V² + σ²."""
    noise = size("noise", noise)
    return 1 + (reach * noise) ** 2 if form == "printed" else reach**2 + noise**2
