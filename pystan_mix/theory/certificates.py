"""What is proved for one fit, in numbers and in sentences: the bounds of `marginal`, applied."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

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

    def __post_init__(self) -> None:
        # JSON hands tuples back as lists.
        object.__setattr__(self, "proved", tuple(self.proved))
        object.__setattr__(self, "not_proved", tuple(self.not_proved))


@dataclass(frozen=True)
class _Model:
    """The checked sizes and scales of the network that is being certified."""

    n_rows: int
    n_neurons: int
    n_inputs: int
    y_max: float
    variation: float
    noise: float
    gain: float
    activation: str

    @property
    def n_weights(self) -> int:
        return self.n_neurons * self.n_inputs

    @property
    def sizes(self) -> dict[str, Any]:
        """The bounds' arguments n, K and d."""
        return {"n_rows": self.n_rows, "n_neurons": self.n_neurons, "n_inputs": self.n_inputs}

    @property
    def scales(self) -> dict[str, Any]:
        """The bounds' arguments that are in the units of y."""
        return {"y_max": self.y_max, "variation": self.variation, "noise": self.noise}

    @property
    def scales_and_neuron(self) -> dict[str, Any]:
        """The scales, with the further arguments of the bounds that hold for any neuron."""
        return {**self.scales, "gain": self.gain, "activation": self.activation}

    @property
    def excess(self) -> float:
        """The least factor, from 1 up, by which to divide ψ(gain·z) to meet the paper's bounds."""
        a0, a1, a2 = map(float, activation_bounds(self.activation, self.gain))
        return max(1, a0, self.gain * a1, self.gain * self.gain * a2)

    @property
    def is_paper_model(self) -> bool:
        return self.gain == 1 and self.excess == 1


class _Statement(NamedTuple):
    text: str
    is_proved: bool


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
    n_rows = count("n_rows", n_rows)
    n_neurons = count("n_neurons", n_neurons)
    n_inputs = count("n_inputs", n_inputs)
    gain = one_positive("gain", gain)
    rho = one_positive("rho", rho)
    y_max = one_positive("y_max", y_max, or_zero=True)
    variation = one_positive("variation", variation)
    noise = one_positive("noise", noise)
    model = _Model(n_rows, n_neurons, n_inputs, y_max, variation, noise, gain, activation)
    bounds = _bounds(model, rho, delta)
    return _with_conclusions(model, bounds)


def _bounds(model: _Model, rho: float, delta: float | None) -> Certificates:
    """Return the certificates' bounds, as yet without Theorem 7 and without sentences."""
    restricted = delta is not None
    if delta is None:
        delta = 1 / max(model.n_weights, 2)
    f2 = restriction_f2(delta)
    delta = float(delta)

    # Theorem 5 gives the ρ that suffices without restriction, and Theorem 6 raises it by F2.
    unrestricted_rho = float(certified_rho(n_neurons=model.n_neurons, **model.scales_and_neuron))
    restricted_rho = f2 * unrestricted_rho
    _refuse_overflow(model.scales_and_neuron, restricted_rho)
    if restricted:
        needed_rho = restricted_rho
        bound_rho = rho
    else:
        needed_rho = unrestricted_rho
        bound_rho = max(rho, restricted_rho)
    conditional_log_concave = rho >= needed_rho * (1 - ROUNDING)

    tight = tight_bound(**model.sizes, **model.scales_and_neuron, rho=bound_rho, delta=delta)
    conjectured = conjectured_bound(n_rows=model.n_rows, n_inputs=model.n_inputs, rho=rho)
    holder = None
    if _paper_covers(model, bound_rho, delta):
        holder = holder_bound(**model.sizes, **model.scales, delta=delta)
    _refuse_overflow({**model.scales_and_neuron, "rho": rho}, tight, conjectured, holder or 0)

    return Certificates(
        rho=rho,
        certified_rho=needed_rho,
        restricted=restricted,
        conditional_log_concave=conditional_log_concave,
        marginal_log_concave=restricted and conditional_log_concave and tight <= 1,
        bound_delta=delta,
        bound_rho=bound_rho,
        holder_bound=holder,
        tight_bound=tight,
        conjectured_bound=conjectured,
        theorem7_met=False,
        theorem7_neurons=None,
        theorem7_inputs=None,
    )


def _paper_restricted_rho(model: _Model, delta: float) -> float:
    """Return the ρ of (60), which is the largest that the paper's bound on T covers."""
    return restriction_f2(delta) * float(paper_rho(n_neurons=model.n_neurons, **model.scales))


def _paper_covers(model: _Model, rho: float, delta: float) -> bool:
    """Say whether the model and ρ are those that (115)-(116) assume."""
    return model.is_paper_model and rho <= _paper_restricted_rho(model, delta) * (1 + ROUNDING)


def _with_conclusions(model: _Model, facts: Certificates) -> Certificates:
    """Add what Theorem 7 says to the bounds, and then put everything into sentences."""
    # Any other model takes the paper's form once its excess is moved from ψ into V.
    least_sizes = theorem7_sizes(
        n_rows=model.n_rows,
        y_max=model.y_max,
        variation=model.excess * model.variation,
        noise=model.noise,
    )
    obstacle = _theorem7_obstacle(model, facts, has_sizes=least_sizes is not None)
    facts = replace(facts, theorem7_met=obstacle is None)
    if least_sizes is not None and model.is_paper_model:
        least_neurons, least_inputs = least_sizes
        facts = replace(facts, theorem7_neurons=least_neurons, theorem7_inputs=least_inputs)

    statements = [
        _coupling_statement(model, facts),
        _conditional_statement(model, facts),
        _marginal_statement(model, facts),
        _conjecture_statement(facts),
        _theorem7_statement(model, facts, obstacle, least_sizes),
    ]
    return replace(
        facts,
        proved=tuple(text for text, is_proved in statements if is_proved),
        not_proved=tuple(text for text, is_proved in statements if not is_proved),
    )


def _theorem7_obstacle(model: _Model, facts: Certificates, *, has_sizes: bool) -> str | None:
    """Return the first of Theorem 7's hypotheses to fail, in words, or None if all of them hold.

    `has_sizes` says whether βn is large enough for any network to meet the conditions on size.
    """
    if not model.is_paper_model:
        return (
            "it is stated for gain 1 and an activation that, with two derivatives, is bounded by 1 "
            f"(this fit has {model.activation} at gain {model.gain:.4g})"
        )
    if not has_sizes:
        beta_n = model.n_rows / model.noise / model.noise
        constant = theorem7_constant(y_max=model.y_max, variation=model.variation)
        return (
            f"it needs n / noise², here {beta_n:.4g}, to reach 1.492 "
            f"and its constant A1 = {constant:.4g}"
        )
    if not theorem7_conditions(**model.sizes, **model.scales):
        return f"K = {model.n_neurons:,} and d = {model.n_inputs:,} are too small"
    if not facts.restricted:
        return "it covers only the restricted coupling"

    delta = facts.bound_delta
    q = delta_power(model.n_weights, delta)
    if q is None:
        return f"it needs δ ≤ 1/(Kd) = {1 / model.n_weights:.3g} and Kd ≥ 2, and δ is {delta:.3g}"
    if not theorem7_conditions(**model.sizes, **model.scales, q=q):
        return f"δ = {delta:.3g} calls for a larger network than δ = 1/(Kd) does"
    if not (facts.conditional_log_concave and _paper_covers(model, facts.bound_rho, delta)):
        largest_rho = _paper_restricted_rho(model, delta)
        return f"it covers ρ from {facts.certified_rho:.4g} to {largest_rho:.4g} only"
    if facts.holder_bound is None or facts.holder_bound > 1:
        return "its conditions hold, but the corrected form of its proof does not bring T below 1"
    return None


def _coupling_statement(model: _Model, facts: Certificates) -> _Statement:
    text = "The coupling leaves the posterior of the weights unchanged, whatever ρ is."
    if facts.restricted:
        escape = escape_probability(
            n_neurons=model.n_neurons, n_inputs=model.n_inputs, delta=facts.bound_delta
        )
        text += f" Restricting it excludes a draw of ξ with probability at most {escape:.3g}."
    return _Statement(text, is_proved=True)


def _conditional_statement(model: _Model, facts: Certificates) -> _Statement:
    level = f"the {facts.certified_rho:.4g} that guarantees it {_at_scales(model)}"
    if facts.conditional_log_concave:
        text = f"The weights given ξ are log-concave: ρ = {facts.rho:.4g} reaches {level}."
    else:
        text = f"The weights given ξ may not be log-concave: ρ = {facts.rho:.4g} is below {level}."
    return _Statement(text, is_proved=facts.conditional_log_concave)


def _marginal_statement(model: _Model, facts: Certificates) -> _Statement:
    bound = f"{facts.tight_bound:.4g}"
    if facts.marginal_log_concave:
        text = (
            f"The density of ξ is log-concave {_at_scales(model)}: its curvature ratio T is at "
            f"most {bound}, and 1 suffices."
        )
        return _Statement(text, is_proved=True)

    if not facts.restricted:
        reason = (
            "That is not proved, as the bounds on T cover only the restricted coupling. With "
            f"δ = {facts.bound_delta:.3g} and ρ = {facts.bound_rho:.4g} the bound would be {bound}."
        )
    elif facts.tight_bound > 1:
        reason = f"The bound on T is only {bound}, which neither proves nor refutes that."
    else:
        reason = f"T is at most {bound}, but at this ρ that does not certify the mixture."
    text = f"The density of ξ is log-concave if its curvature ratio T never exceeds 1. {reason}"
    return _Statement(text, is_proved=False)


def _conjecture_statement(facts: Certificates) -> _Statement:
    text = (
        "If ξ never made the weights vary more than their prior does, T would be at most "
        f"{facts.conjectured_bound:.4g}. That premise is a conjecture, and can fail."
    )
    return _Statement(text, is_proved=False)


def _theorem7_statement(
    model: _Model, facts: Certificates, obstacle: str | None, least_sizes: tuple[int, int] | None
) -> _Statement:
    name = "Theorem 7 of McDonald and Barron"
    if obstacle is None:
        text = f"{name} applies, and its corrected bound on T is {facts.holder_bound:.4g}."
        return _Statement(text, is_proved=True)

    text = f"{name} does not apply: {obstacle}."
    if least_sizes is not None:
        least_neurons, least_inputs = least_sizes
        opening = "The" if model.is_paper_model else "With the model rescaled to that form, the"
        text += (
            f" {opening} smallest network to meet its conditions has K = {least_neurons:,} neurons "
            f"and d = {least_inputs:,} inputs, restricted with δ = 1/(Kd)."
        )
    return _Statement(text, is_proved=False)


def _at_scales(model: _Model) -> str:
    """Name the values for which a statement holds, since a fit may learn others."""
    return f"at variation {model.variation:.4g}, gain {model.gain:.4g} and noise {model.noise:.4g}"


def _refuse_overflow(arguments: dict[str, Any], *bounds: float) -> None:
    if not all(math.isfinite(bound) for bound in bounds):
        raise ValueError(
            f"The bounds overflow at {arguments}. Rescale y so that these are nearer 1."
        )
