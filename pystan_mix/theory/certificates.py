"""When the mixing density p(ξ) is provably log-concave, and what is proved for one fit.

Equation numbers are those of McDonald & Barron (arXiv 2411.17667), and the model is that of
`coupling`. By Corollary 2, p(ξ) is log-concave if T(ξ) = ρ λ_max(Cov[Xw | ξ]) ≤ 1 for every ξ.
"The paper's model" has gain 1 and |ψ|, |ψ'|, |ψ''| ≤ 1 on [-1, 1]; c_k = ±V / K in any pattern.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from .activations import activation_bounds, positive
from .ball import ball_variance, count
from .coupling import (
    certified_rho,
    escape_probability,
    paper_rho,
    restriction_f1,
    restriction_f2,
    restriction_threshold,
)

_ROUNDING = 1e-12  # relative slack when two routes to one number are compared


def holder_bound(
    *,
    n_rows: int,
    n_neurons: int,
    n_inputs: int,
    y_max: float,
    variation: float,
    noise: float,
    delta: float,
    printed: bool = False,
) -> float | None:
    """Return e·H ≥ T(ξ), where H is (115)-(116) with the corrected F1.

    Assumes the paper's model, the restricted coupling and ρ no larger than (60). Returns None
    unless δ ≤ 1 / (Kd), Kd ≥ 2, and the exponent (113) is at least 1, as Lemmas 4 and 6 require.
    `printed` gives the paper's H, with the F1 of (99) and without the factor e; it is not proved.
    """
    n, k, d = count("n_rows", n_rows), count("n_neurons", n_neurons), count("n_inputs", n_inputs)
    f1, f2 = restriction_f1(delta), restriction_f2(delta)
    if printed:
        f1 = (6 - 2 * delta + 4 * math.sqrt(2 * delta / math.pi)) / (1 - delta)
    rho = float(paper_rho(y_max=y_max, n_neurons=k, variation=variation, noise=noise))
    strength = rho * k * n  # C V β n
    log_ratio = math.log(k * d) - math.log(delta)  # (q + 1) log Kd
    exponent = f1 * strength + 4 * math.sqrt(f2 * strength * k * log_ratio)
    if exponent < 1 or _delta_power(k * d, delta) is None:
        return None
    bound = f2 * rho * 4 * exponent * n / (math.sqrt(math.e) * d)  # (60) times Lemma 5
    return bound if printed else math.e * bound


def tight_bound(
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
    delta: float,
) -> float:
    """Return H* = ρ (n / d) ((2ℓ)! / ℓ!)^(1/ℓ) exp(Ω / ℓ) ≥ T(ξ), with ℓ = max(2, ceil Ω).

    Our derivation, from Lemma 4 and the moment bound (337). On the set A, log p(w | ξ) varies by
    at most Ω = 2βn (y_max + a0 V) gain a1 V + 2ρK (n + τ) - log(1 - δ). Assumes the restricted
    coupling, at any ρ, δ and gain, and outer weights with ‖c‖₁ = V. Infinite if it overflows.
    """
    n, k, d = count("n_rows", n_rows), count("n_neurons", n_neurons), count("n_inputs", n_inputs)
    total, gain, noise = (
        _scale("variation", variation),
        _scale("gain", gain),
        _scale("noise", noise),
    )
    rho = _scale("rho", rho)
    a0, a1, _ = map(float, activation_bounds(activation, gain))
    tau = float(restriction_threshold(n_rows=n, n_neurons=k, n_inputs=d, rho=rho, delta=delta))
    residual = _scale("y_max", y_max, or_zero=True) + a0 * total
    omega = 2 * n * (residual / noise) * (gain * a1 * total / noise)
    omega += 2 * rho * k * (n + tau) - math.log1p(-delta)
    if not omega < 1e300:  # lgamma raises soon after
        return math.inf
    order = float(max(2, math.ceil(omega)))
    log_moment = math.lgamma(2 * order + 1) - math.lgamma(order + 1)
    return rho * n / d * math.exp((log_moment + omega) / order)


def conjectured_bound(
    *, n_rows: int, n_inputs: int, rho: float, kappa: float = 1.0, printed: bool = False
) -> float:
    """Return κ ρ v_d nd, which would bound T(ξ) if Cov[w | ξ] ⪯ κ Cov_prior[w]: (82), (86).

    Not a proof: (82), the case κ = 1, is false in general. `printed` puts the paper's 1 / d² in
    place of v_d, which at the ρ of (48) gives its C V β n / (Kd).
    """
    n, d = count("n_rows", n_rows), count("n_inputs", n_inputs)
    variance = 1 / d**2 if printed else ball_variance(d)
    return _scale("kappa", kappa) * _scale("rho", rho) * variance * n * d


def theorem7_constant(*, y_max: float, variation: float, q: float = 1.0) -> float:
    """Return A1 = 11 (2(q + 1))^(1/3) (y_max + V) V of (106), where δ = (Kd)^-q."""
    if _scale("q", q) < 1:
        raise ValueError(f"q={q!r}, but Theorem 7 needs δ = (Kd)^-q ≤ 1 / (Kd). Give q ≥ 1.")
    total = _scale("variation", variation)
    return 11 * math.cbrt(2 * (q + 1)) * (_scale("y_max", y_max, or_zero=True) + total) * total


def theorem7_conditions(
    *,
    n_rows: int,
    n_neurons: int,
    n_inputs: int,
    y_max: float,
    variation: float,
    noise: float,
    q: float = 1.0,
) -> bool:
    """Say whether βn ≥ A1 and (107)-(110) hold, with log βn > 0.4 so that (110) grows with K.

    These are only the theorem's conditions on size. It also assumes the paper's model and the
    restricted coupling at δ = (Kd)^-q, and where (y_max + V) V < 0.2 they can leave e·H above 1.
    """
    k, d = count("n_neurons", n_neurons), count("n_inputs", n_inputs)
    logs = _theorem7_logs(n_rows, y_max, variation, noise, q)
    return logs is not None and _large_enough(k, d, *logs)


def theorem7_sizes(
    *, n_rows: int, y_max: float, variation: float, noise: float, q: float = 1.0
) -> tuple[int, int] | None:
    """Return the least (K, d) that meet `theorem7_conditions`, or None if βn is too small for any.

    K trades against d. This pair has the fewest weights Kd up to rounding, then the fewest inputs
    (our derivation); lowering either number by one breaks a condition.
    """
    logs = _theorem7_logs(n_rows, y_max, variation, noise, q)
    if logs is None:
        return None
    log_a1, lam = logs
    both = 2 * lam + math.log(lam)  # λ (p1 + p2) where (109) is tight
    inputs = 2 * (1.5 * lam + math.log(lam) - (0.5 - 0.2 / lam) * both)  # λ p1 where (110) is too
    start = _least(lambda k: math.log(k) >= log_a1 + max(0, both - max(0, inputs)))
    d = _least(lambda d: _large_enough(start, d, log_a1, lam))
    return _least(lambda k: _large_enough(k, d, log_a1, lam)), d


@dataclass(frozen=True, slots=True)
class Certificates:
    """What is proved for one fit, in fields that survive JSON; docs/theory.md defines each."""

    rho: float
    certified_rho: float  # includes F2 when restricted
    restricted: bool
    conditional_log_concave: bool
    marginal_log_concave: bool
    bound_delta: float  # the restricted coupling that the next two bounds describe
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
    """Apply Theorems 5 to 7 and H* to a fit; `delta` is None if its coupling is unrestricted.

    Assumes inputs in [-1, 1], the uniform prior on the ball, and V, gain and noise held at these
    values. An unrestricted fit gets `holder_bound` and `tight_bound` for information only: they
    describe the restricted coupling at δ = 1 / max(Kd, 2), with ρ raised to what Theorem 6 needs.
    """
    n, k, d = count("n_rows", n_rows), count("n_neurons", n_neurons), count("n_inputs", n_inputs)
    gain, rho, restricted = _scale("gain", gain), _scale("rho", rho), delta is not None
    sizes: dict[str, Any] = {"n_rows": n, "n_neurons": k, "n_inputs": d}
    scales: dict[str, Any] = {
        "y_max": _scale("y_max", y_max, or_zero=True),
        "variation": _scale("variation", variation),
        "noise": _scale("noise", noise),
    }
    network: dict[str, Any] = {**scales, "gain": gain, "activation": activation}
    delta = 1 / max(k * d, 2) if delta is None else delta
    f2, delta = restriction_f2(delta), float(delta)
    enough = float(certified_rho(n_neurons=k, **network))
    bound_rho = rho if restricted else max(rho, f2 * enough)
    _refuse_overflow(network, f2 * enough)
    enough *= f2 if restricted else 1
    conditional = rho >= enough * (1 - _ROUNDING)
    tight = tight_bound(**sizes, **network, rho=bound_rho, delta=delta)
    conjectured = conjectured_bound(n_rows=n, n_inputs=d, rho=rho)

    a0, a1, a2 = map(float, activation_bounds(activation, gain))
    excess = max(1, a0, gain * a1, gain * gain * a2)  # ψ(gain·z) / excess meets the paper's bounds
    papers_model = gain == 1 and excess == 1
    rho_60 = f2 * float(paper_rho(n_neurons=k, **scales))
    covered = papers_model and bound_rho <= rho_60 * (1 + _ROUNDING)
    holder = holder_bound(**sizes, **scales, delta=delta) if covered else None
    _refuse_overflow({**network, "rho": rho}, tight, conjectured, holder or 0)

    q = _delta_power(k * d, delta)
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
        text += ". That is not proved, as the bounds on T cover only the restricted coupling. With "
        text += (
            f"δ = {facts.bound_delta:.3g} and ρ = {facts.bound_rho:.4g} the bound would be {bound}."
        )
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


def _delta_power(n_weights: int, delta: float) -> float | None:
    """Return the q ≥ 1 for which δ = (Kd)^-q, or None if there is none."""
    q = -math.log(delta) / math.log(n_weights) if n_weights > 1 else 0
    return max(q, 1) if q >= 1 - _ROUNDING else None


def _theorem7_logs(
    n_rows: int, y_max: float, variation: float, noise: float, q: float
) -> tuple[float, float] | None:
    """Return log A1 and λ = log βn, or None where βn is too small for Theorem 7."""
    constant = theorem7_constant(y_max=y_max, variation=variation, q=q)
    lam = math.log(count("n_rows", n_rows)) - 2 * math.log(_scale("noise", noise))
    log_a1 = math.log(max(constant, math.ulp(0)))  # A1 can underflow
    return (log_a1, lam) if lam > 0.4 and lam >= log_a1 else None


def _large_enough(k: int, d: int, log_a1: float, lam: float) -> bool:
    p1, p2 = (math.log(d) - log_a1) / lam, (math.log(k) - log_a1) / lam  # (107), (108)
    extra = math.log(lam) / lam
    return (
        min(p1, p2) >= 0
        and p1 + p2 >= 2 + extra  # (109)
        and p1 * (1 - 0.2 / lam) + p2 / 2 * (1 - 0.4 / lam) >= 1.5 + extra  # (110)
    )


def _least(holds: Callable[[int], bool]) -> int:
    """Return the first positive integer that passes a monotone test; `bisect` stops at 2^63."""
    low, high = 0, 1
    while not holds(high):
        low, high = high, 2 * high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high


def _scale(name: str, value: float, *, or_zero: bool = False) -> float:
    array = positive(name, value, or_zero=or_zero)
    if array.ndim:
        raise ValueError(f"{name} has shape {array.shape}, but a bound is for one value. Give one.")
    return float(array)


def _refuse_overflow(given: dict[str, Any], *values: float) -> None:
    if not all(map(math.isfinite, values)):
        raise ValueError(f"The bounds overflow at {given}. Rescale y so that these are nearer 1.")
