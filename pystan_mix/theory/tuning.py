"""Choices of β, K and M: the rules of McDonald & Barron (arXiv 2411.17667), and the minimisers.

All are for the paper's model: an odd activation, gain 1 and the lattice prior. The `rule` is
"printed" (the paper's values and bound), "paper" (its values, with the misprints corrected and
the bound evaluated there), "minimum" (the true minimiser) or "whole" (the best whole K and M).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from scipy.optimize import brentq

from .numeric import count, non_negative, positive
from .regret import theorem9_bound
from .regret_setting import Bound, Form, SequenceSetting
from .risk import corollary6_bound, noise_scale, theorem11_bound, theorem12_bound

Rule = Literal["printed", "paper", "minimum", "whole"]

# Lemma 11's error is V² (1/K + 20/M). For a given product KM it is least at M = 20 K.
_STEPS_PER_NEURON = 20
# The search for a whole M goes four times as far as that, since K has been rounded.
_MOST_STEPS_PER_NEURON = 80


@dataclass(frozen=True)
class Tuning:
    """A choice of β, K and M for the paper's model: tanh, gain 1 and the lattice prior.

    Attributes:
        setting: Holds the choice, as `beta`, `n_neurons` and `resolution`.
        bound: The bound at that setting.
        cutoff: Theorem 12's cut-off under the rules "paper" and "printed", in the units of y;
            otherwise None.
    """

    setting: SequenceSetting
    bound: Bound
    cutoff: float | None = None


def corollary5_tuning(
    *,
    n_rows: int,
    n_inputs: int,
    variation: float,
    c2: float,
    residual: float = 0.0,
    excess: float = 0.0,
    rule: Rule = "whole",
) -> Tuning:
    """Choose β, K and M for Theorem 9, (210)-(215).

    `c2` is known only in hindsight: online, give a bound on it.

    Args:
        n_rows: N, the number of rows.
        n_inputs: d, the number of inputs, counting the intercept.
        variation: V = ‖c‖₁, the total size of the outer weights, in the units of y.
        c2: The mean of γ² in (206), with γ as in `lemma7_gap`, in the units of y⁴.
        residual: The root mean square of y - g̃, in the units of y; g̃ is any member of V times the
            convex hull of the signed neurons.
        excess: mean((y - g̃)² - (y - g)²) for the competitor g, in the units of y².
        rule: "whole" for the best whole K and M, "minimum" for the real minimiser, "paper" for the
            paper's values with misprints corrected, or "printed" for its values and bound.

    Returns:
        The choice, and the bound on the regret per row there, in the units of y².
    """
    base = _untuned_setting(n_rows, n_inputs, variation, rule)
    c2 = float(positive("c2", c2))
    rate = math.log(2 * n_inputs + 1) / n_rows

    def bound(setting: SequenceSetting) -> Bound:
        return theorem9_bound(setting, residual=residual, c2=c2, excess=excess)

    if rule in ("minimum", "whole"):
        residual = non_negative("residual", residual)
        return _minimise(base, bound, rate=rate, kappa=2 * c2, residual=residual, rule=rule)

    # The paper takes K and M to be equal.
    width = variation * (c2 * rate) ** -0.25
    beta = variation * c2**-0.75 * rate**0.25
    setting = replace(base, n_neurons=width, resolution=width, beta=beta)
    if rule == "paper":
        return Tuning(setting, bound(setting))
    printed = 15 * variation * (c2 * rate) ** 0.25 + excess / 2
    printed += residual * math.sqrt(21 * variation) * c2**0.25 * rate**0.125
    return Tuning(setting, replace(bound(setting), value=printed))


def corollary6_tuning(
    *,
    n_rows: int,
    n_inputs: int,
    variation: float,
    noise: float,
    misfit: float = 0.0,
    rule: Rule = "whole",
) -> Tuning:
    """Choose β, K and M for Corollary 6, (223)-(228).

    Args:
        n_rows: N, the number of rows.
        n_inputs: d, the number of inputs, counting the intercept.
        variation: V = ‖c‖₁, the total size of the outer weights, in the units of y.
        noise: The true noise's standard deviation, in the units of y; it need not be 1 / √β.
        misfit: E(g - g̃)², the true mean's squared distance from V times the convex hull of the
            signed neurons, in the units of y².
        rule: "whole" for the best whole K and M, "minimum" for the real minimiser, "paper" for the
            paper's values with misprints corrected, or "printed" for its values and bound.

    Returns:
        The choice, and the bound on half the mean squared error there, in the units of y².
    """
    base = _untuned_setting(n_rows, n_inputs, variation, rule)
    rate = math.log(2 * n_inputs + 1) / (n_rows + 1)
    scale = noise_scale(variation, noise, _form(rule))

    def bound(setting: SequenceSetting) -> Bound:
        return corollary6_bound(setting, noise=noise, misfit=misfit)

    if rule in ("minimum", "whole"):
        residual = math.sqrt(non_negative("misfit", misfit))
        kappa = 4 * variation**2 * scale
        return _minimise(base, bound, rate=rate, kappa=kappa, residual=residual, rule=rule)

    # The paper takes K and M to be equal.
    width = math.sqrt(variation) * (scale * rate) ** -0.25
    beta = variation**-0.5 * scale**-0.75 * rate**0.25
    setting = replace(base, n_neurons=width, resolution=width, beta=beta)
    evaluated = bound(setting)
    if rule == "paper":
        return Tuning(setting, evaluated)
    unit = variation**1.5 * (scale * rate) ** 0.25
    printed = 16 * unit + math.sqrt(21 * unit * misfit) + misfit / 2
    return Tuning(setting, replace(evaluated, value=printed))


def theorem11_tuning(
    *,
    n_rows: int,
    n_inputs: int,
    variation: float,
    beta: float,
    misfit: float = 0.0,
    rule: Rule = "whole",
) -> Tuning:
    """Choose K and M for Theorem 11, (257)-(259). Here the paper's rule is the minimiser.

    Args:
        n_rows: N, the number of rows.
        n_inputs: d, the number of inputs, counting the intercept.
        variation: V = ‖c‖₁, the total size of the outer weights, in the units of y.
        beta: β = 1 / noise², in the units of 1 / y².
        misfit: E(g - g̃)², the true mean's squared distance from V times the convex hull of the
            signed neurons, in the units of y².
        rule: "whole" for the best whole K and M, "minimum" for the real minimiser, "paper" for the
            paper's values with misprints corrected, or "printed" for its values and bound.

    Returns:
        The choice, and the bound on the KL divergence there, in nats.
    """
    base = replace(_untuned_setting(n_rows, n_inputs, variation, rule), beta=beta)
    # Each lattice step has 2d + 1 choices, but here the paper prints 2d + 2.
    n_choices = 2 * n_inputs + 2 if rule == "printed" else 2 * n_inputs + 1
    rate = math.log(n_choices) / (n_rows + 1)

    def tuning_at(neurons: float, resolution: float) -> Tuning:
        setting = replace(base, n_neurons=neurons, resolution=resolution)
        return Tuning(setting, theorem11_bound(setting, misfit=misfit, form=_form(rule)))

    neurons = (beta * variation**2 / (20 * rate)) ** (1 / 3)
    if rule == "whole":
        return _best_whole(tuning_at, neurons)
    return tuning_at(neurons, _STEPS_PER_NEURON * neurons)


def theorem12_tuning(
    *, n_rows: int, n_inputs: int, variation: float, beta: float, rule: Rule = "whole"
) -> Tuning:
    """Choose K, M and the cut-off for Theorem 12, (262)-(264).

    Assumes a true mean in the neurons' hull. The divergence is Theorem 11's.

    Args:
        n_rows: N, the number of rows.
        n_inputs: d, the number of inputs, counting the intercept.
        variation: V = ‖c‖₁, the total size of the outer weights, in the units of y.
        beta: β = 1 / noise², in the units of 1 / y².
        rule: "whole" for the best whole K and M, "minimum" for the real minimiser, "paper" for the
            paper's values with misprints corrected, or "printed" for its values and bound.

    Returns:
        The choice, and the bound on half the mean squared error there, in the units of y².
    """
    base = replace(_untuned_setting(n_rows, n_inputs, variation, rule), beta=beta)
    if rule in ("minimum", "whole"):
        tuned = theorem11_tuning(
            n_rows=n_rows, n_inputs=n_inputs, variation=variation, beta=beta, rule=rule
        )
        return Tuning(tuned.setting, theorem12_bound(tuned.setting, divergence=tuned.bound.value))
    if n_inputs < 2 or n_rows <= beta**2 * math.log(n_inputs):
        raise ValueError(
            f"The paper's cut-off needs n_inputs ≥ 2 and n_rows > β² log d, but n_inputs={n_inputs}"
            f", n_rows={n_rows} and beta={beta:g}. Use rule='whole'."
        )
    width = (beta * (n_rows + 1) / math.log(2 * n_inputs + 1)) ** (1 / 3)
    margin = math.sqrt(math.log(n_rows / (beta**2 * math.log(n_inputs))) / (3 * beta))
    if rule == "printed":
        margin *= variation  # The printed cut-off has this further factor of V.
    cutoff = variation + margin
    setting = replace(base, n_neurons=width, resolution=width)
    divergence = theorem11_bound(setting, form=_form(rule)).value
    bound = theorem12_bound(setting, divergence=divergence, cutoff=cutoff)
    return Tuning(setting, bound, cutoff)


def _form(rule: Rule) -> Form:
    """Return the form of the bounds that a rule evaluates."""
    return "printed" if rule == "printed" else "corrected"


def _untuned_setting(n_rows: int, n_inputs: int, variation: float, rule: str) -> SequenceSetting:
    """Check the arguments, and return a setting whose β, K and M are still to be replaced."""
    if rule not in ("printed", "paper", "minimum", "whole"):
        raise ValueError(
            f"rule={rule!r} is not known. Use 'whole', 'minimum', 'paper' or 'printed'."
        )
    return SequenceSetting(
        n_rows=count("n_rows", n_rows),
        n_inputs=count("n_inputs", n_inputs),
        n_neurons=1,
        resolution=1,
        variation=variation,
        beta=1.0,
    )


def _minimise(
    base: SequenceSetting,
    bound: Callable[[SequenceSetting], Bound],
    *,
    rate: float,
    kappa: float,
    residual: float,
    rule: Rule,
) -> Tuning:
    """Minimise MK·rate/β + E/2 + residual·√E + κβ, where E is Lemma 11's error.

    The best β for any K and M is sqrt(MK·rate/κ). At the best K and M, t = √E solves
    t⁴ + residual·t³ = 8 V² sqrt(20 κ·rate), and E = 2V² / K.
    """

    def tuning_at(neurons: float, resolution: float) -> Tuning:
        beta = math.sqrt(resolution * neurons * rate / kappa)
        setting = replace(base, n_neurons=neurons, resolution=resolution, beta=beta)
        return Tuning(setting, bound(setting))

    right_side = 8 * base.variation**2 * math.sqrt(20 * kappa * rate)

    def imbalance(t: float) -> float:
        return t**3 * (t + residual) - right_side

    # The root can be tiny, so only the relative tolerance may end the search.
    root_error = brentq(imbalance, 0, 2 * right_side**0.25, xtol=1e-300)
    neurons = 2 * (base.variation / root_error) ** 2
    if rule == "whole":
        return _best_whole(tuning_at, neurons)
    return tuning_at(neurons, _STEPS_PER_NEURON * neurons)


def _best_whole(tuning_at: Callable[[int, int], Tuning], neurons: float) -> Tuning:
    """Try each whole K around the real minimiser `neurons`, with its own best M."""
    fewest = max(1, math.floor(neurons) - 1)
    most = math.ceil(neurons) + 1
    candidates = [_best_resolution(tuning_at, n_neurons) for n_neurons in range(fewest, most + 1)]
    return min(candidates, key=lambda tuning: tuning.bound.value)


def _best_resolution(tuning_at: Callable[[int, int], Tuning], n_neurons: int) -> Tuning:
    """Find the best whole M by bisection, which works because the bound is unimodal in M."""
    low = 1
    high = _MOST_STEPS_PER_NEURON * n_neurons
    while low < high:
        middle = (low + high) // 2
        after_middle = tuning_at(n_neurons, middle + 1).bound.value
        at_middle = tuning_at(n_neurons, middle).bound.value
        if after_middle < at_middle:
            low = middle + 1
        else:
            high = middle
    return tuning_at(n_neurons, low)
