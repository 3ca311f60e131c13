"""When the mixing density p(ξ) is provably log-concave.

Equation numbers are those of McDonald & Barron (arXiv 2411.17667), and the model is that of
`coupling`. By Corollary 2, p(ξ) is log-concave if T(ξ) = ρ λ_max(Cov[Xw | ξ]) ≤ 1 for every ξ.
"The paper's model" has gain 1 and |ψ|, |ψ'|, |ψ''| ≤ 1 on [-1, 1]; c_k = ±V / K in any pattern.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from .activations import activation_bounds
from .ball import ball_variance
from .coupling import paper_rho, restriction_f1, restriction_f2, restriction_threshold
from .numeric import count, one_positive

# Two routes to one number may differ by this share of it, through rounding alone.
ROUNDING = 1e-12
# Soon after Ω passes this, `math.lgamma` raises an error.
_LARGEST_OMEGA = 1e300


class _Theorem7Logs(NamedTuple):
    """The two logarithms in which Theorem 7's conditions on size are stated."""

    log_a1: float  # log A1, of (106)
    log_beta_n: float  # λ = log βn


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

    Assumes gain 1, |ψ|, |ψ'|, |ψ''| ≤ 1, the restricted coupling and ρ no larger than (60).

    Args:
        n_rows: n, the number of rows.
        n_neurons: K, the number of neurons of both signs.
        n_inputs: d, the number of inputs, counting the intercept.
        y_max: The largest |y_i|, in the units of y.
        variation: V = ‖c‖₁, the total size of the outer weights, in the units of y.
        noise: The noise's standard deviation, 1 / √β, in the units of y.
        delta: δ in (0, 1), the bound on the chance that ξ leaves the restricted set A.
        printed: Give the paper's H, with the F1 of (99) and no factor e; it is not proved.

    Returns:
        A bound on T(ξ) = ρ λ_max(Cov[Xw | ξ]); the density of ξ is log-concave if it is at most 1.
        None unless δ ≤ 1 / (Kd), Kd ≥ 2, and the exponent (113) is at least 1, as Lemmas 4 and 6
        require.
    """
    n = count("n_rows", n_rows)
    k = count("n_neurons", n_neurons)
    d = count("n_inputs", n_inputs)
    f1 = restriction_f1(delta)
    f2 = restriction_f2(delta)
    if printed:
        f1 = (6 - 2 * delta + 4 * math.sqrt(2 * delta / math.pi)) / (1 - delta)  # (99)
    rho = float(paper_rho(y_max=y_max, n_neurons=k, variation=variation, noise=noise))
    strength = rho * k * n  # The paper writes this as C V β n.
    log_ratio = math.log(k * d) - math.log(delta)  # The paper writes this as (q + 1) log Kd.
    exponent = f1 * strength + 4 * math.sqrt(f2 * strength * k * log_ratio)  # (113)
    if exponent < 1 or delta_power(k * d, delta) is None:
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
        delta: δ in (0, 1), the bound on the chance that ξ leaves the restricted set A.

    Returns:
        A bound on T(ξ) = ρ λ_max(Cov[Xw | ξ]); the density of ξ is log-concave if it is at most 1.
    """
    n = count("n_rows", n_rows)
    k = count("n_neurons", n_neurons)
    d = count("n_inputs", n_inputs)
    variation = one_positive("variation", variation)
    gain = one_positive("gain", gain)
    noise = one_positive("noise", noise)
    rho = one_positive("rho", rho)
    a0, a1, _ = map(float, activation_bounds(activation, gain))
    tau = float(restriction_threshold(n_rows=n, n_neurons=k, n_inputs=d, rho=rho, delta=delta))
    largest_residual = one_positive("y_max", y_max, or_zero=True) + a0 * variation

    from_likelihood = 2 * n * (largest_residual / noise) * (gain * a1 * variation / noise)
    from_coupling = 2 * rho * k * (n + tau) - math.log1p(-delta)
    omega = from_likelihood + from_coupling
    if math.isnan(omega) or omega >= _LARGEST_OMEGA:
        return math.inf
    order = float(max(2, math.ceil(omega)))  # ℓ
    log_moment = math.lgamma(2 * order + 1) - math.lgamma(order + 1)  # (337)
    return rho * n / d * math.exp((log_moment + omega) / order)


def conjectured_bound(
    *, n_rows: int, n_inputs: int, rho: float, kappa: float = 1.0, printed: bool = False
) -> float:
    """Return κ ρ v_d nd, which would bound T(ξ) if Cov[w | ξ] ⪯ κ Cov_prior[w]: (82), (86).

    Not a proof: (82), the case κ = 1, is false in general.

    Args:
        n_rows: n, the number of rows.
        n_inputs: d, the number of inputs, counting the intercept.
        rho: ρ, the precision of each ξ_ik about w_k·x_i.
        kappa: κ, the supposed bound on the ratio of those covariances.
        printed: Put the paper's 1 / d² for v_d, which at the ρ of (48) gives its C V β n / (Kd).

    Returns:
        The conjectured bound on T(ξ) = ρ λ_max(Cov[Xw | ξ]), to compare with 1.
    """
    n = count("n_rows", n_rows)
    d = count("n_inputs", n_inputs)
    variance = 1 / d**2 if printed else ball_variance(d)
    return one_positive("kappa", kappa) * one_positive("rho", rho) * variance * n * d


def theorem7_constant(*, y_max: float, variation: float, q: float = 1.0) -> float:
    """Return A1 = 11 (2(q + 1))^(1/3) (y_max + V) V of (106), where δ = (Kd)^-q.

    Args:
        y_max: The largest |y_i|, in the units of y.
        variation: V = ‖c‖₁, the total size of the outer weights, in the units of y.
        q: The power in δ = (Kd)^-q, at least 1.

    Returns:
        A1, the least βn that Theorem 7 allows.
    """
    if one_positive("q", q) < 1:
        raise ValueError(f"q={q!r}, but Theorem 7 needs δ = (Kd)^-q ≤ 1 / (Kd). Give q ≥ 1.")
    variation = one_positive("variation", variation)
    largest_residual = one_positive("y_max", y_max, or_zero=True) + variation
    return 11 * math.cbrt(2 * (q + 1)) * largest_residual * variation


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

    Args:
        n_rows: n, the number of rows.
        n_neurons: K, the number of neurons of both signs.
        n_inputs: d, the number of inputs, counting the intercept.
        y_max: The largest |y_i|, in the units of y.
        variation: V = ‖c‖₁, the total size of the outer weights, in the units of y.
        noise: The noise's standard deviation, 1 / √β, in the units of y.
        q: The power in δ = (Kd)^-q, at least 1.

    Returns:
        Whether the network and βn are large enough.
    """
    k = count("n_neurons", n_neurons)
    d = count("n_inputs", n_inputs)
    logs = _theorem7_logs(n_rows, y_max, variation, noise, q)
    return logs is not None and _large_enough(k, d, logs)


def theorem7_sizes(
    *, n_rows: int, y_max: float, variation: float, noise: float, q: float = 1.0
) -> tuple[int, int] | None:
    """Return the least (K, d) that meet `theorem7_conditions`.

    K trades against d. This pair has the fewest weights Kd up to rounding, then the fewest inputs
    (our derivation); lowering either number by one breaks a condition.

    Args:
        n_rows: n, the number of rows.
        y_max: The largest |y_i|, in the units of y.
        variation: V = ‖c‖₁, the total size of the outer weights, in the units of y.
        noise: The noise's standard deviation, 1 / √β, in the units of y.
        q: The power in δ = (Kd)^-q, at least 1.

    Returns:
        The numbers of neurons and inputs, or None if βn is too small for any.
    """
    logs = _theorem7_logs(n_rows, y_max, variation, noise, q)
    if logs is None:
        return None
    log_a1, log_beta_n = logs
    # With λ = log βn, (107) and (108) make λ p1 = log(d / A1) and λ p2 = log(K / A1).
    # This is λ (p1 + p2) where (109) is tight.
    log_weights = 2 * log_beta_n + math.log(log_beta_n)
    # This is λ p1 where (110) is tight too.
    log_inputs = 2 * (
        1.5 * log_beta_n + math.log(log_beta_n) - (0.5 - 0.2 / log_beta_n) * log_weights
    )
    # What is left is λ p2. Neither power may be negative.
    log_neurons = max(0, log_weights - max(0, log_inputs))

    # Rounding d up may leave room for a smaller K than the first.
    first_neurons = _least(lambda k: math.log(k) >= log_a1 + log_neurons)
    n_inputs = _least(lambda d: _large_enough(first_neurons, d, logs))
    n_neurons = _least(lambda k: _large_enough(k, n_inputs, logs))
    return n_neurons, n_inputs


def delta_power(n_weights: int, delta: float) -> float | None:
    """Return the q ≥ 1 for which δ = (Kd)^-q, or None if there is none."""
    if n_weights <= 1:
        return None
    q = -math.log(delta) / math.log(n_weights)
    if q >= 1 - ROUNDING:
        return max(q, 1)
    return None


def _theorem7_logs(
    n_rows: int, y_max: float, variation: float, noise: float, q: float
) -> _Theorem7Logs | None:
    """Return log A1 and log βn, or None where βn is too small for Theorem 7."""
    constant = theorem7_constant(y_max=y_max, variation=variation, q=q)
    log_beta_n = math.log(count("n_rows", n_rows)) - 2 * math.log(one_positive("noise", noise))
    log_a1 = math.log(max(constant, math.ulp(0)))  # A1 can underflow to 0.
    # The left side of (110) grows with K only if log βn is above 0.4.
    if log_beta_n > 0.4 and log_beta_n >= log_a1:
        return _Theorem7Logs(log_a1, log_beta_n)
    return None


def _large_enough(k: int, d: int, logs: _Theorem7Logs) -> bool:
    """Say whether K neurons and d inputs meet (107)-(110)."""
    log_a1, log_beta_n = logs
    p1 = (math.log(d) - log_a1) / log_beta_n  # (107)
    p2 = (math.log(k) - log_a1) / log_beta_n  # (108)
    extra = math.log(log_beta_n) / log_beta_n
    return (
        min(p1, p2) >= 0
        and p1 + p2 >= 2 + extra  # (109)
        and p1 * (1 - 0.2 / log_beta_n) + p2 / 2 * (1 - 0.4 / log_beta_n) >= 1.5 + extra  # (110)
    )


def _least(holds: Callable[[int], bool]) -> int:
    """Return the first positive integer that passes a monotone test.

    The standard `bisect` will not do, because the answer can be past 2^63.
    """
    failing = 0
    passing = 1
    while not holds(passing):
        failing = passing
        passing *= 2
    while passing - failing > 1:
        middle = (failing + passing) // 2
        if holds(middle):
            passing = middle
        else:
            failing = middle
    return passing
