"""When the mixing density p(ξ) is provably log-concave.

Equation numbers are those of McDonald & Barron (arXiv 2411.17667), and the model is that of
`coupling`. By Corollary 2, p(ξ) is log-concave if T(ξ) = ρ λ_max(Cov[Xw | ξ]) ≤ 1 for every ξ.
"The paper's model" has gain 1 and |ψ|, |ψ'|, |ψ''| ≤ 1 on [-1, 1]; c_k = ±V / K in any pattern.
"""

import math
from collections.abc import Callable

from .activations import activation_bounds
from .ball import ball_variance
from .coupling import paper_rho, restriction_f1, restriction_f2, restriction_threshold
from .numeric import count, one_positive

ROUNDING = 1e-12  # relative slack when two routes to one number are compared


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
    n, k, d = count("n_rows", n_rows), count("n_neurons", n_neurons), count("n_inputs", n_inputs)
    f1, f2 = restriction_f1(delta), restriction_f2(delta)
    if printed:
        f1 = (6 - 2 * delta + 4 * math.sqrt(2 * delta / math.pi)) / (1 - delta)
    rho = float(paper_rho(y_max=y_max, n_neurons=k, variation=variation, noise=noise))
    strength = rho * k * n  # C V β n
    log_ratio = math.log(k * d) - math.log(delta)  # (q + 1) log Kd
    exponent = f1 * strength + 4 * math.sqrt(f2 * strength * k * log_ratio)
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
    n, k, d = count("n_rows", n_rows), count("n_neurons", n_neurons), count("n_inputs", n_inputs)
    total, gain = one_positive("variation", variation), one_positive("gain", gain)
    noise, rho = one_positive("noise", noise), one_positive("rho", rho)
    a0, a1, _ = map(float, activation_bounds(activation, gain))
    tau = float(restriction_threshold(n_rows=n, n_neurons=k, n_inputs=d, rho=rho, delta=delta))
    residual = one_positive("y_max", y_max, or_zero=True) + a0 * total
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
    n, d = count("n_rows", n_rows), count("n_inputs", n_inputs)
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
    total = one_positive("variation", variation)
    residual = one_positive("y_max", y_max, or_zero=True) + total
    return 11 * math.cbrt(2 * (q + 1)) * residual * total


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
    k, d = count("n_neurons", n_neurons), count("n_inputs", n_inputs)
    logs = _theorem7_logs(n_rows, y_max, variation, noise, q)
    return logs is not None and _large_enough(k, d, *logs)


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
    log_a1, lam = logs
    both = 2 * lam + math.log(lam)  # λ (p1 + p2) where (109) is tight
    inputs = 2 * (1.5 * lam + math.log(lam) - (0.5 - 0.2 / lam) * both)  # λ p1 where (110) is too
    start = _least(lambda k: math.log(k) >= log_a1 + max(0, both - max(0, inputs)))
    d = _least(lambda d: _large_enough(start, d, log_a1, lam))
    return _least(lambda k: _large_enough(k, d, log_a1, lam)), d


def delta_power(n_weights: int, delta: float) -> float | None:
    """Return the q ≥ 1 for which δ = (Kd)^-q, or None if there is none."""
    q = -math.log(delta) / math.log(n_weights) if n_weights > 1 else 0
    return max(q, 1) if q >= 1 - ROUNDING else None


def _theorem7_logs(
    n_rows: int, y_max: float, variation: float, noise: float, q: float
) -> tuple[float, float] | None:
    """Return log A1 and λ = log βn, or None where βn is too small for Theorem 7."""
    constant = theorem7_constant(y_max=y_max, variation=variation, q=q)
    lam = math.log(count("n_rows", n_rows)) - 2 * math.log(one_positive("noise", noise))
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
