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

from .numeric import count, positive, size
from .regret import theorem9_bound
from .regret_setting import Bound, Form, SequenceSetting
from .risk import corollary6_bound, noise_scale, theorem11_bound, theorem12_bound

Rule = Literal["printed", "paper", "minimum", "whole"]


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
    base, c2 = _base(n_rows, n_inputs, variation, rule), float(positive("c2", c2))
    rate = math.log(2 * n_inputs + 1) / n_rows

    def bound(setting: SequenceSetting) -> Bound:
        return theorem9_bound(setting, residual=residual, c2=c2, excess=excess)

    if rule in ("minimum", "whole"):
        return _minimise(base, bound, rate, 2 * c2, size("residual", residual), rule)
    width = variation * (c2 * rate) ** -0.25
    beta = variation * c2**-0.75 * rate**0.25
    setting = replace(base, n_neurons=width, resolution=width, beta=beta)
    if rule == "paper":
        return Tuning(setting, bound(setting))
    value = 15 * variation * (c2 * rate) ** 0.25 + excess / 2
    value += residual * math.sqrt(21 * variation) * c2**0.25 * rate**0.125
    return Tuning(setting, replace(bound(setting), value=value))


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
    base = _base(n_rows, n_inputs, variation, rule)
    rate = math.log(2 * n_inputs + 1) / (n_rows + 1)
    scale = noise_scale(variation, noise, _form(rule))

    def bound(setting: SequenceSetting) -> Bound:
        return corollary6_bound(setting, noise=noise, misfit=misfit)

    if rule in ("minimum", "whole"):
        residual = math.sqrt(size("misfit", misfit))
        return _minimise(base, bound, rate, 4 * variation**2 * scale, residual, rule)
    width = math.sqrt(variation) * (scale * rate) ** -0.25
    beta = variation**-0.5 * scale**-0.75 * rate**0.25
    setting = replace(base, n_neurons=width, resolution=width, beta=beta)
    found = bound(setting)
    if rule == "printed":
        unit = variation**1.5 * (scale * rate) ** 0.25
        found = replace(found, value=16 * unit + math.sqrt(21 * unit * misfit) + misfit / 2)
    return Tuning(setting, found)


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
    base = replace(_base(n_rows, n_inputs, variation, rule), beta=beta)
    rate = math.log(2 * n_inputs + (2 if rule == "printed" else 1)) / (n_rows + 1)

    def at(neurons: float, resolution: float) -> Tuning:
        setting = replace(base, n_neurons=neurons, resolution=resolution)
        return Tuning(setting, theorem11_bound(setting, misfit=misfit, form=_form(rule)))

    neurons = (beta * variation**2 / (20 * rate)) ** (1 / 3)
    return _best_whole(at, neurons) if rule == "whole" else at(neurons, 20 * neurons)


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
    base = replace(_base(n_rows, n_inputs, variation, rule), beta=beta)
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
    cutoff = variation + margin * (variation if rule == "printed" else 1)
    setting = replace(base, n_neurons=width, resolution=width)
    divergence = theorem11_bound(setting, form=_form(rule)).value
    return Tuning(setting, theorem12_bound(setting, divergence=divergence, cutoff=cutoff), cutoff)


def _form(rule: Rule) -> Form:
    return "printed" if rule == "printed" else "corrected"


def _base(n_rows: int, n_inputs: int, variation: float, rule: str) -> SequenceSetting:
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
    rate: float,
    kappa: float,
    residual: float,
    rule: Rule,
) -> Tuning:
    """Minimise MK·rate/β + E/2 + residual·√E + κβ. With t = √E, t⁴ + residual·t³ is `goal`."""

    def at(neurons: float, resolution: float) -> Tuning:
        beta = math.sqrt(resolution * neurons * rate / kappa)
        setting = replace(base, n_neurons=neurons, resolution=resolution, beta=beta)
        return Tuning(setting, bound(setting))

    goal = 8 * base.variation**2 * math.sqrt(20 * kappa * rate)
    root = brentq(lambda t: t**3 * (t + residual) - goal, 0, 2 * goal**0.25, xtol=1e-300)
    neurons = 2 * (base.variation / root) ** 2
    return _best_whole(at, neurons) if rule == "whole" else at(neurons, 20 * neurons)


def _best_whole(at: Callable[[int, int], Tuning], neurons: float) -> Tuning:
    """Try the whole K around the real minimiser. For each, the bound is unimodal in M."""

    def best_resolution(K: int) -> Tuning:
        low, high = 1, 80 * K
        while low < high:
            middle = (low + high) // 2
            falling = at(K, middle + 1).bound.value < at(K, middle).bound.value
            low, high = (middle + 1, high) if falling else (low, middle)
        return at(K, low)

    widths = range(max(1, math.floor(neurons) - 1), math.ceil(neurons) + 2)
    return min(map(best_resolution, widths), key=lambda tuning: tuning.bound.value)
