"""What is proved for one fit, in numbers and in sentences: the bounds of `marginal`, applied."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from .activations import activation_bounds
from .coupling import certified_rho, escape_probability, paper_rho, restriction_f2
from .marginal import (
    ROUNDING,
    conjectured_bound,
    delta_power,
    holder_bound,
    theorem7_conditions,
    theorem7_constant,
    theorem7_sizes,
    tight_bound,
)
from .numeric import count, one_positive


@dataclass(frozen=True, slots=True)
class Certificates:
    """What is proved for one fit, in fields that survive JSON.

    T is ρ λ_max(Cov[Xw | ξ]); the density of ξ is log-concave if T never exceeds 1 (Corollary 2).

    Attributes:
        rho: The fit's ρ.
        certified_rho: The ρ from which w | ξ is log-concave; it includes F2 when restricted.
        restricted: Whether the fit's coupling keeps ξ in the set A of (61).
        conditional_log_concave: Whether `rho` reaches `certified_rho`, up to rounding.
        marginal_log_concave: Whether the density of ξ is proved log-concave. False refutes nothing.
        bound_delta: δ of the restricted coupling that `holder_bound` and `tight_bound` describe.
        bound_rho: ρ of that coupling. Both are the fit's own if it is restricted.
        holder_bound: e·H ≥ T, from (115)-(116), or None where its assumptions fail.
        tight_bound: Our H* ≥ T.
        conjectured_bound: The unproved bound (86) on T, corrected, with κ = 1 and the fit's ρ.
        theorem7_met: Whether every hypothesis of Theorem 7 holds, and e·H ≤ 1.
        theorem7_neurons: K of `theorem7_sizes`; None if there is none, or outside the paper's
            model.
        theorem7_inputs: d of the same.
        proved: The findings that are proved, as sentences.
        not_proved: The others, as sentences.
    """

    rho: float
    certified_rho: float
    restricted: bool
    conditional_log_concave: bool
    marginal_log_concave: bool
    bound_delta: float
    bound_rho: float
    holder_bound: float | None
    tight_bound: float
    conjectured_bound: float
    theorem7_met: bool
    theorem7_neurons: int | None
    theorem7_inputs: int | None
    proved: tuple[str, ...] = ()
    not_proved: tuple[str, ...] = ()

    def __post_init__(self) -> None:  # JSON hands tuples back as lists
        object.__setattr__(self, "proved", tuple(self.proved))
        object.__setattr__(self, "not_proved", tuple(self.not_proved))


def certify(
    *,
    n_rows: int,
    n_neurons: int,
    n_inputs: int,
    y_max: float,
    variation: float,
    gain: float,
    noise: float,
    activation: str,
    rho: float,
    delta: float | None,
) -> Certificates:
    """Apply Theorems 5 to 7 and H* to a fit.

    Assumes inputs in [-1, 1], the uniform prior on the ball, and V, gain and noise held at these
    values. An unrestricted fit gets `holder_bound` and `tight_bound` for information only: they
    describe the restricted coupling at δ = 1 / max(Kd, 2), with ρ raised to what Theorem 6 needs.

    Args:
        n_rows: n, the number of rows.
        n_neurons: K, the number of neurons of both signs.
        n_inputs: d, the number of inputs, counting the intercept.
        y_max: The largest |y_i|, in the units of y.
        variation: V = ‖c‖₁, the total size of the outer weights, in the units of y.
        gain: R, the factor on w·x inside the activation.
        noise: The noise's standard deviation, 1 / √β, in the units of y.
        activation: ψ: "tanh", or "squared_relu" for max(u, 0)².
        rho: ρ, the precision of each ξ_ik about w_k·x_i.
        delta: δ in (0, 1) of the restricted coupling, or None if the coupling is unrestricted.

    Returns:
        What is proved and what is not, in numbers and in sentences.
    """
    n, k, d = count("n_rows", n_rows), count("n_neurons", n_neurons), count("n_inputs", n_inputs)
    gain, rho, restricted = one_positive("gain", gain), one_positive("rho", rho), delta is not None
    sizes: dict[str, Any] = {"n_rows": n, "n_neurons": k, "n_inputs": d}
    scales: dict[str, Any] = {
        "y_max": one_positive("y_max", y_max, or_zero=True),
        "variation": one_positive("variation", variation),
        "noise": one_positive("noise", noise),
    }
    network: dict[str, Any] = {**scales, "gain": gain, "activation": activation}
    delta = 1 / max(k * d, 2) if delta is None else delta
    f2, delta = restriction_f2(delta), float(delta)
    enough = float(certified_rho(n_neurons=k, **network))
    bound_rho = rho if restricted else max(rho, f2 * enough)
    _refuse_overflow(network, f2 * enough)
    enough *= f2 if restricted else 1
    conditional = rho >= enough * (1 - ROUNDING)
    tight = tight_bound(**sizes, **network, rho=bound_rho, delta=delta)
    conjectured = conjectured_bound(n_rows=n, n_inputs=d, rho=rho)

    a0, a1, a2 = map(float, activation_bounds(activation, gain))
    excess = max(1, a0, gain * a1, gain * gain * a2)  # ψ(gain·z) / excess meets the paper's bounds
    papers_model = gain == 1 and excess == 1
    rho_60 = f2 * float(paper_rho(n_neurons=k, **scales))
    covered = papers_model and bound_rho <= rho_60 * (1 + ROUNDING)
    holder = holder_bound(**sizes, **scales, delta=delta) if covered else None
    _refuse_overflow({**network, "rho": rho}, tight, conjectured, holder or 0)

    q = delta_power(k * d, delta)
    least = theorem7_sizes(n_rows=n, **{**scales, "variation": excess * scales["variation"]})
    # Theorem 7's hypotheses; the first to fail is the reason given.
    hypotheses = {
        "it is stated for gain 1 and an activation that, with two derivatives, is bounded by 1 "
        f"(this fit has {activation} at gain {gain:.4g})": papers_model,
        f"it needs n / noise², here {n / scales['noise'] / scales['noise']:.4g}, to reach 1.492 "
        "and its constant A1 = "
        f"{theorem7_constant(y_max=y_max, variation=variation):.4g}": least is not None,
        f"K = {k:,} and d = {d:,} are too small": theorem7_conditions(**sizes, **scales),
        "it covers only the restricted coupling": restricted,
        f"it needs δ ≤ 1/(Kd) = {1 / (k * d):.3g} and Kd ≥ 2, and δ is {delta:.3g}": q is not None,
        f"δ = {delta:.3g} calls for a larger network than δ = 1/(Kd) does": theorem7_conditions(
            **sizes, **scales, q=q or 1
        ),
        f"it covers ρ from {enough:.4g} to {rho_60:.4g} only": conditional and covered,
        "its conditions hold, but the corrected form of its proof does not bring T below 1": (
            holder is not None and holder <= 1
        ),
    }
    obstacle = next((reason for reason, holds in hypotheses.items() if not holds), None)
    facts = Certificates(
        rho=rho,
        certified_rho=enough,
        restricted=restricted,
        conditional_log_concave=conditional,
        marginal_log_concave=restricted and conditional and tight <= 1,
        bound_delta=delta,
        bound_rho=bound_rho,
        holder_bound=holder,
        tight_bound=tight,
        conjectured_bound=conjectured,
        theorem7_met=obstacle is None,
        theorem7_neurons=least[0] if least and papers_model else None,
        theorem7_inputs=least[1] if least and papers_model else None,
    )
    said = [*_coupling_sentences(facts, k, d, network), _theorem7_sentence(facts, obstacle, least)]
    return replace(
        facts,
        proved=tuple(text for is_proved, text in said if is_proved),
        not_proved=tuple(text for is_proved, text in said if not is_proved),
    )


def _coupling_sentences(
    facts: Certificates, k: int, d: int, network: dict[str, Any]
) -> Iterator[tuple[bool, str]]:
    """Yield each statement, with whether it is proved."""
    text = "The coupling leaves the posterior of the weights unchanged, whatever ρ is."
    if facts.restricted:
        escape = escape_probability(n_neurons=k, n_inputs=d, delta=facts.bound_delta)
        text += f" Restricting it excludes a draw of ξ with probability at most {escape:.3g}."
    yield True, text

    held = "at variation {variation:.4g}, gain {gain:.4g} and noise {noise:.4g}".format(**network)
    level = f"{facts.certified_rho:.4g} that guarantees it {held}"
    if facts.conditional_log_concave:
        text = f"The weights given ξ are log-concave: ρ = {facts.rho:.4g} reaches the {level}."
    else:
        text = f"The weights given ξ may not be log-concave: ρ = {facts.rho:.4g} is below the "
        text += f"{level}."
    yield facts.conditional_log_concave, text

    bound = f"{facts.tight_bound:.4g}"
    text = "The density of ξ is log-concave if its curvature ratio T never exceeds 1"
    if facts.marginal_log_concave:
        text = f"The density of ξ is log-concave {held}: its curvature ratio T is at most {bound}, "
        text += "and 1 suffices."
    elif not facts.restricted:
        text += ". That is not proved, as the bounds on T cover only the restricted coupling. "
        text += f"With δ = {facts.bound_delta:.3g} and ρ = {facts.bound_rho:.4g} "
        text += f"the bound would be {bound}."
    elif facts.tight_bound > 1:
        text += f". The bound on T is only {bound}, which neither proves nor refutes that."
    else:
        text += f". T is at most {bound}, but at this ρ that does not certify the mixture."
    yield facts.marginal_log_concave, text

    text = "If ξ never made the weights vary more than their prior does, T would be at most "
    text += f"{facts.conjectured_bound:.4g}. That premise is a conjecture, and can fail."
    yield False, text


def _theorem7_sentence(
    facts: Certificates, obstacle: str | None, least: tuple[int, int] | None
) -> tuple[bool, str]:
    name = "Theorem 7 of McDonald and Barron"
    if obstacle is None:
        return True, f"{name} applies, and its corrected bound on T is {facts.holder_bound:.4g}."
    text = f"{name} does not apply: {obstacle}."
    if least:
        text += " The" if facts.theorem7_neurons else " With the model rescaled to that form, the"
        text += f" smallest network to meet its conditions has K = {least[0]:,} neurons and "
        text += f"d = {least[1]:,} inputs, restricted with δ = 1/(Kd)."
    return False, text


def _refuse_overflow(given: dict[str, Any], *values: float) -> None:
    if not all(map(math.isfinite, values)):
        raise ValueError(f"The bounds overflow at {given}. Rescale y so that these are nearer 1.")
