import dataclasses
import itertools
import json
import math

import numpy as np
import pytest
from scipy import stats

from pystan_mix import theory

# C V β n = 20 and δ = 1 / (Kd).
WIDE = {"n_rows": 10, "n_neurons": 100, "n_inputs": 2000, "y_max": 1, "variation": 1, "noise": 1}
DELTA = 1 / 200_000
DATA = {"n_rows": 50, "y_max": 1, "variation": 1, "noise": 1}
TANH = {"gain": 1, "activation": "tanh"}


def rho_60(model, delta):
    scales = {name: model[name] for name in ("y_max", "n_neurons", "variation", "noise")}
    return theory.restriction_f2(delta) * theory.paper_rho(**scales)


def certify(model, **changes):
    """Certify `model` under the paper's own coupling, then any changes."""
    delta = changes.get("delta") or 1 / (model["n_neurons"] * model["n_inputs"])
    paper = {**TANH, "delta": delta, "rho": rho_60(model, delta)}
    return theory.certify(**{**model, **paper, **changes})


def least_network(data):
    k, d = theory.theorem7_sizes(**data)
    return {**data, "n_neurons": k, "n_inputs": d}


def test_holder_bound_matches_high_precision_values():
    printed = theory.holder_bound(**WIDE, delta=DELTA, printed=True)
    assert printed == pytest.approx(0.2444681276, rel=1e-9)
    assert theory.holder_bound(**WIDE, delta=DELTA) == pytest.approx(0.6645723571, rel=1e-9)


def test_printed_holder_bound_uses_the_printed_f1():
    model = {**WIDE, "n_neurons": 10, "n_inputs": 10}
    f1, f2 = 6.362781641, 1.124078704  # at δ = 0.01
    first = 4 * f1 * f2 * 20**2 / (math.sqrt(math.e) * 100)
    second = math.sqrt(256 * 2 * f2**3 * 20**3 * math.log(100) / (math.e * 1000))
    printed = theory.holder_bound(**model, delta=0.01, printed=True)
    assert printed == pytest.approx(first + second, rel=1e-9)


def test_tight_bound_matches_high_precision_values():
    model = {**WIDE, "y_max": 2 - math.tanh(1)}  # so that y_max + a0 V = 2, as if a0 were 1
    rho = rho_60(WIDE, DELTA)
    bound = theory.tight_bound(**model, **TANH, rho=rho, delta=DELTA)
    assert bound == pytest.approx(0.2992802420, rel=1e-9)
    omega = 746 * math.log(bound / (rho * 10 / 2000)) - math.log(math.perm(2 * 746, 746))
    assert omega == pytest.approx(745.9672315, rel=1e-9)


def test_conjectured_bound_and_theorem7_constant_match_high_precision_values():
    wide = {"n_rows": 10, "n_inputs": 2000, "rho": 0.02}
    assert theory.conjectured_bound(**wide, printed=True) == pytest.approx(1e-4, rel=1e-9)
    assert theory.conjectured_bound(**wide) == pytest.approx(1.997003496e-4, rel=1e-9, abs=0)
    assert theory.conjectured_bound(**wide, kappa=3) == 3 * theory.conjectured_bound(**wide)
    assert theory.theorem7_constant(y_max=0, variation=1) == pytest.approx(17.46141157, rel=1e-9)


@pytest.mark.parametrize("noise", [0.5, 3, 30, 3000])
def test_bounds_exceed_the_curvature_found_by_quadrature(noise):
    # One row x = 1 and two neurons with one weight each, so T = ρ λ_max(Cov[w | ξ]).
    model = {**DATA, "n_rows": 1, "n_neurons": 2, "n_inputs": 1, "noise": noise}
    found = certify(model)
    rho, sd = found.rho, found.rho**-0.5
    tau = theory.restriction_threshold(n_rows=1, n_neurons=2, n_inputs=1, rho=rho, delta=0.5)
    w = np.stack(np.meshgrid(*2 * [np.linspace(-0.99, 0.99, 100)])).reshape(2, -1)
    log_kept = np.log(stats.norm.cdf(tau, w, sd) - stats.norm.cdf(-tau, w, sd)).sum(axis=0)
    log_base = -0.5 * ((1 - np.tanh(w).mean(axis=0)) / noise) ** 2 - log_kept
    for xi in itertools.product([-tau, 0, tau], repeat=2):
        density = np.exp(log_base - rho / 2 * ((w.T - xi) ** 2).sum(axis=1))
        curvature = rho * np.linalg.eigvalsh(np.cov(w, aweights=density))[-1]
        assert curvature < min(found.tight_bound, found.holder_bound or math.inf)


def test_conditioning_on_xi_can_raise_a_variance_above_the_priors():
    # 50 rows x = (1, 0), y = ξ = 0 and ρ = 1 pin w_1 near 0, where the ball is widest in w_2.
    w = np.linspace(-1, 1, 20_001)
    half_width = 1 - np.abs(w)
    density = half_width * np.exp(-25 * (np.tanh(w) ** 2 + w**2))
    variance = np.average(half_width**2 / 3, weights=density)
    assert variance == pytest.approx(0.2854987772, rel=1e-6)
    assert variance > theory.ball_variance(2)


def test_tight_bound_is_below_the_holder_bound():
    grid = itertools.product([2, 30, 10**4], [2, 50, 10**5], [0.01, 1, 10, 100], [1, 3])
    pairs = []
    for k, d, noise, q in grid:
        found = certify(
            {**DATA, "n_neurons": k, "n_inputs": d, "noise": noise}, delta=(k * d) ** -q
        )
        if found.holder_bound is not None:
            pairs.append((found.tight_bound, found.holder_bound))
    assert len(pairs) > 60
    assert all(tight < holder for tight, holder in pairs)


def test_holder_bound_is_withheld_outside_its_lemmas():
    assert theory.holder_bound(**WIDE, delta=0.01) is None
    assert theory.holder_bound(**{**WIDE, "n_neurons": 1, "n_inputs": 1}, delta=0.01) is None
    assert theory.holder_bound(**{**WIDE, "noise": 1e4}, delta=DELTA) is None


@pytest.mark.parametrize("n_rows", [2, 3, 50, 10**4, 10**12])
@pytest.mark.parametrize("variation", [0.01, 0.08, 1])
@pytest.mark.parametrize("q", [1, 2.5])
def test_theorem7_sizes_meet_the_conditions_and_cannot_be_lowered(n_rows, variation, q):
    data = {**DATA, "n_rows": n_rows, "variation": variation, "q": q}
    a1, sizes = (
        theory.theorem7_constant(y_max=1, variation=variation, q=q),
        theory.theorem7_sizes(**data),
    )

    def met(k, d):
        return min(k, d) > 0 and theory.theorem7_conditions(**data, n_neurons=k, n_inputs=d)

    if n_rows < a1:
        assert sizes is None
        assert not met(10**30, 10**30)
        return
    k, d = sizes
    assert met(k, d)
    assert not met(k - 1, d)
    assert not met(k, d - 1)
    if min(k, d) > 1000:  # rounding is then negligible, and Kd attains (111)
        assert k * d == pytest.approx((a1 * n_rows) ** 2 * math.log(n_rows), rel=1e-3)
        assert not met(round(k * 1.02), round(d / 1.02))


def test_theorem7_certifies_the_network_it_asks_for():
    model = least_network(DATA)
    found = certify(model)
    assert found.theorem7_met
    assert found.marginal_log_concave
    assert (found.theorem7_neurons, found.theorem7_inputs) == theory.theorem7_sizes(**DATA)
    assert f"{found.holder_bound:.4g}" in found.proved[-1]
    assert len(found.not_proved) == 1  # the conjecture


@pytest.mark.parametrize(
    ("changes", "reason", "has_holder_bound"),
    [
        ({"gain": 2}, "tanh at gain 2", False),
        ({"activation": "squared_relu"}, "squared_relu at gain 1", False),
        ({"n_rows": 5}, "A1 = 34.92", True),
        ({"n_neurons": 10, "delta": 1e-9}, "K = 10 and", True),
        ({"delta": None}, "only the restricted coupling", True),
        ({"delta": 0.01}, "δ ≤ 1/(Kd)", False),
        ({"delta": 1e-30}, "larger network", True),
        ({"rho": 1e-9}, "covers ρ from", True),
        ({"rho": 1.0}, "covers ρ from", False),
    ],
)
def test_each_broken_hypothesis_of_theorem7_is_named(changes, reason, has_holder_bound):
    found = certify(least_network(DATA), **changes)
    assert not found.theorem7_met
    assert reason in found.not_proved[-1]
    assert (found.holder_bound is not None) == has_holder_bound


def test_theorem7_is_not_claimed_where_its_proof_falls_short():
    model = least_network({"n_rows": 3, "y_max": 0, "variation": 0.1**0.5, "noise": 1.3})
    found = certify(model)
    assert theory.theorem7_conditions(**model)
    assert found.holder_bound > 1
    assert not found.theorem7_met


def test_other_gains_are_told_the_size_of_the_rescaled_model():
    data = {**DATA, "n_rows": 10_000}
    found = certify({**WIDE, **data}, gain=2)
    k, d = theory.theorem7_sizes(
        **{**data, "variation": 4 * theory.activation_bounds("tanh", 2).a2}
    )
    assert found.theorem7_neurons is None
    assert f"K = {k:,} neurons and d = {d:,} inputs" in found.not_proved[-1]


def test_the_marginal_needs_restriction_enough_rho_and_a_bound_below_one():
    assert certify(WIDE).marginal_log_concave
    assert certify(WIDE, delta=0.01, gain=0.5).marginal_log_concave
    for changes in ({"delta": None}, {"rho": 1e-3}, {"n_inputs": 20}):
        found = certify(WIDE, **changes)
        assert not found.marginal_log_concave
        assert (found.tight_bound > 1) == ("n_inputs" in changes)
        assert not any("density of ξ" in sentence for sentence in found.proved)
        assert any(f"{found.tight_bound:.4g}" in sentence for sentence in found.not_proved)


def test_the_conditional_needs_f2_only_when_restricted_and_forgives_only_rounding():
    rho = theory.certified_rho(y_max=1, n_neurons=100, variation=1, noise=1, **TANH)
    for delta, enough in [(None, rho), (0.01, rho * theory.restriction_f2(0.01))]:
        assert certify(WIDE, delta=delta).certified_rho == enough
        assert certify(WIDE, delta=delta, rho=enough * (1 - 1e-15)).conditional_log_concave
        assert not certify(WIDE, delta=delta, rho=enough * (1 - 1e-9)).conditional_log_concave


def test_an_unrestricted_fit_shows_the_bounds_of_a_valid_restricted_one():
    found = certify(WIDE, delta=None, rho=1e-3)
    restricted = certify(WIDE, delta=found.bound_delta, rho=found.bound_rho)
    assert restricted.conditional_log_concave
    assert found.tight_bound == restricted.tight_bound
    assert found.holder_bound == restricted.holder_bound


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"delta": None, "n_rows": 1, "n_neurons": 1, "n_inputs": 1, "y_max": 0},
        {"n_rows": np.int32(10**9), "rho": np.float32(2), "delta": np.float32(0.5)},
        {"noise": 1e-60},
        {"noise": 1e200},
        {"variation": 1e-200, "y_max": 0},
        {"gain": 1e4, "activation": "squared_relu"},
        {"delta": 1e-310},
    ],
)
def test_certificates_survive_strict_json_exactly(changes):
    found = certify(WIDE, **changes)
    text = json.dumps(dataclasses.asdict(found), allow_nan=False)
    assert theory.Certificates(**json.loads(text)) == found


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_rows", 0),
        ("n_inputs", 2.5),
        ("y_max", -1),
        ("variation", [1, 2]),
        ("noise", np.nan),
        ("noise", 1e-200),
        ("gain", 1e200),
        ("rho", "certified"),
        ("rho", 1e300),
        ("delta", 0),
        ("activation", "relu"),
    ],
)
def test_a_bad_argument_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        theory.certify(**{**WIDE, **TANH, "rho": 1, "delta": None, name: value})


def test_q_below_one_is_refused():
    with pytest.raises(ValueError, match=r"q=0\.5"):
        theory.theorem7_sizes(**DATA, q=0.5)
