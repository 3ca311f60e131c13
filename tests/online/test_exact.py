"""Enumeration against reference values and brute force, and the theorems on arbitrary sequences."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from pystan_mix import theory
from pystan_mix.online.lattice_exact import can_enumerate
from tests.online import cases
from tests.online.cases import LATTICE, TOY_X, TOY_Y, online

close = partial(pytest.approx, rel=1e-9)


def test_reference_values():
    model = online(**LATTICE).fit(TOY_X, TOY_Y)
    last = online(**LATTICE, average="last").fit(TOY_X, TOY_Y)
    assert model.log_normalisers_ == close([0, -0.2802403347, -0.9544331933, -1.289696413])
    assert model.log_evidence_ == close(-1.289696413 - 1.5 * np.log(np.pi))
    assert last.predict([[-0.5]]) == close([-0.1569986168])
    assert model.predict([[-0.5]]) == close([-0.08361113474])
    assert np.exp(model.log_predictive_density([[-0.5]], [0])) == close([0.4670417036])
    regret = model.regret([0, 0, 0])
    assert (regret.square, regret.randomised) == close((0.01253687790, 0.1422932126))
    assert regret.log == close(0.05161606888)
    by_lemma = theory.lemma8_log_regret(log_normaliser=-1.289696413, error=TOY_Y, beta=2)
    assert by_lemma == pytest.approx(0.05161606888, rel=1e-8)
    assert (model.sampler_, model.diagnose().converged, regret.applies) == ("exact", True, True)
    assert not regret.beats_trivial


@pytest.mark.filterwarnings("ignore:Some predictions")
@pytest.mark.parametrize("average", ["cesaro", "last"])
@pytest.mark.parametrize(("activation", "K", "M"), [("tanh", 3, 2), ("squared_relu", 4, 1)])
def test_a_list_of_variations_against_brute_force(activation, K, M, average):
    (X, y), new, listed = cases.wave(12), np.array([[-0.3], [0.6]]), [0.5, 2, 4]
    model = online(
        **LATTICE
        | {"n_neurons": K, "resolution": M, "variation": listed, "gain": 1.5, "noise": 0.4},
        activation=activation,
        average=average,
        draws=20_000,
    ).fit(X, y)
    networks = cases.every_network(2, M, K)
    f, f_new = (
        np.vstack([cases.values(networks, rows, V, 1.5, activation) for V in listed])
        for rows in (X, new)
    )
    shares, evidence = cases.posteriors(f, y, 0.4)
    assert model.log_evidence_ == close(evidence[-1])
    assert model.forecast_log_densities_ == close(np.diff(evidence))
    assert model.forecasts_ == pytest.approx((shares[:-1] * f.T).sum(axis=1), abs=1e-12)
    assert model.variation_weights_ == close(shares[-1].reshape(3, -1).sum(axis=1))
    randomised = (shares[:-1] * np.square(y - f).T).sum(axis=1).mean() / 2
    assert model.regret(y).randomised == close(randomised)

    share = shares.mean(axis=0) if average == "cesaro" else shares[-1]
    mean, std = model.predict(new, return_std=True)
    assert mean == close(share @ f_new)
    assert std**2 == close(share @ np.square(f_new - mean) + 0.16)
    for ends, probability in zip(model.predict_interval(new).T, (0.05, 0.95), strict=True):
        assert share @ stats.norm.cdf(ends, f_new, 0.4) == pytest.approx(probability, abs=1e-7)
    upper = model.predict_interval(new, of="mean")[:, 1]
    assert (share @ (f_new < upper - 1e-9) < 0.95).all()
    assert (share @ (f_new < upper + 1e-9) >= 0.95).all()
    assert model.predict_draws(new).mean(axis=(0, 1)) == pytest.approx(mean, abs=0.01)
    first = model.datatree_["posterior"]["weights"].mean(("chain", "draw"))[0]
    assert first.values == pytest.approx(share @ np.tile(networks[:, 0], (3, 1)), abs=0.02)


def test_a_million_points_are_enumerated_and_more_are_not():
    assert theory.lattice_count(2, 21) ** 2 <= 10**6 < theory.lattice_count(2, 22) ** 2
    assert can_enumerate(2, 2, 21)
    assert not can_enumerate(2, 2, 22)
    model = online(**LATTICE | {"resolution": 21}).fit(TOY_X, TOY_Y)
    assert model.sampler_ == "exact"
    assert model.predict(TOY_X).shape == (3,)


def between(low, high):
    return st.floats(low, high, allow_subnormal=False)


@settings(max_examples=40)
@given(
    rows=st.lists(
        st.tuples(between(-1, 1), between(-3, 3), between(-1, 1)), min_size=1, max_size=40
    ),
    V=between(0.2, 3),
    beta=between(0.01, 30),
    K=st.integers(1, 3),
    M=st.integers(1, 4),
    neuron=st.tuples(between(-0.3, 0.3), between(-0.7, 0.7)),
)
def test_lemmas_7_to_9_and_theorems_8_and_9_on_any_sequence(rows, V, beta, K, M, neuron):
    x, y, g = np.array(rows).T
    g, member = V * g, V * np.tanh(neuron[0] + neuron[1] * x)
    sizes = {"n_neurons": K, "resolution": M, "variation": V}
    model = online(**LATTICE | sizes | {"noise": beta**-0.5}, draws=4).fit(x[:, None], y)
    regret, slack = model.regret(g), 1e-9
    each = regret.cumulative.diff().fillna(regret.cumulative)
    assert (np.maximum(each.square, each.log) <= each.randomised + slack).all()
    gap = theory.lemma7_gap(error=y - g, reach=V, beta=beta, form="sharp")
    assert (each.randomised <= each.log + gap + slack).all()

    log_z = model.log_normalisers_[-1]
    identity = theory.lemma8_log_regret(log_normaliser=log_z, error=y - g, beta=beta)
    assert regret.log == pytest.approx(identity, abs=slack)
    losses = np.square(y - cases.values(cases.every_network(2, M, K), x[:, None], V, 1)).sum(1) / 2
    for size in (1, 3):
        mass, worst = np.log(size / len(losses)), np.sort(losses)[size - 1]
        bound = theory.lemma9_bound(log_mass=mass, worst_loss=worst, n_rows=len(y), beta=beta)
        assert -log_z / (beta * len(y)) <= bound + slack

    setting = theory.SequenceSetting(n_rows=len(y), n_inputs=2, beta=beta, **sizes)
    misses = np.mean(np.square(y - member))
    errors = {"residual": np.sqrt(misses), "excess": misses - np.mean(np.square(y - g))}
    c2 = np.mean(np.square(V * np.abs(y - g) + V**2))
    for form in ("printed", "sharp"):
        assert regret.log <= theory.theorem8_bound(setting, **errors, form=form).value + slack
        square = theory.theorem9_bound(setting, **errors, c2=c2, form=form)
        assert regret.randomised <= square.value + slack
    sums = regret.cumulative
    assert (sums.log <= sums.log_bound + slack).all()
    assert (sums.randomised <= np.minimum(sums.square_bound, sums.trivial_bound) + slack).all()


@pytest.mark.filterwarnings("ignore:In .* left the range")
@settings(max_examples=15)
@given(
    seed=st.integers(0, 1000),
    activation=st.sampled_from(["tanh", "squared_relu"]),
    gain=between(0.5, 4),
    noise=between(0.1, 3),
    window=st.integers(2, 20),
)
def test_the_bounds_hold_with_a_window_a_gain_and_a_list(seed, activation, gain, noise, window):
    X, y = cases.wave(60, seed=seed)
    changes = {"variation": [1, 3], "gain": gain, "noise": noise, "scale": True, "resolution": 4}
    model = online(**LATTICE | changes, activation=activation, window=window).fit(X, 50 * y + 7)
    sums = model.regret(50 * y + 7).cumulative
    assert sums.index[0] == window + 1
    assert (sums.log <= sums.log_bound).all()
    assert (sums.randomised <= np.minimum(sums.square_bound, sums.trivial_bound)).all()


def test_the_fits_bound_is_theorem_9_at_the_projection():
    X, _ = cases.wave(2000)
    y = np.tanh(X[:, 0]) / 2  # in the hull, so the residual is 0
    model = online(**LATTICE | {"n_neurons": 3, "variation": 1, "noise": 2}).fit(X, y)
    setting = theory.SequenceSetting(
        n_rows=2000, n_inputs=2, n_neurons=3, resolution=2, variation=1, beta=0.25
    )
    bound = theory.theorem9_bound(setting, residual=0, c2=np.tanh(1) ** 4, form="sharp")
    regret = model.regret(y)
    assert regret.square_bound == pytest.approx(bound.value, rel=0.01)
    assert regret.beats_trivial
    risks = model.risk_bounds(noise=0.1)
    assert (
        risks["corollary6"].value == theory.corollary6_bound(setting, noise=0.1, form="sharp").value
    )
    assert all(risk.applies and risk.assumes for risk in risks.values())


def test_theorem_10_bounds_the_divergence_and_theorem_11_bounds_it():
    rng, nodes = np.random.default_rng(0), np.polynomial.hermite_e.hermegauss(20)
    grid, noise, divergences, distances = np.array([[-1.0], [1.0]]), 0.3, [], []
    truth = 1.5 * np.tanh(0.2 + 0.7 * grid[:, 0])
    f = cases.values(cases.every_network(2, 2, 2), grid, 1.5, 1)
    outcomes = (truth[:, None] + noise * nodes[0]).ravel()
    for _ in range(20):
        rows = rng.integers(2, size=21)
        model = online(**LATTICE | {"noise": noise}).fit(
            grid[rows[1:]], rng.normal(truth[rows[1:]], noise)
        )
        logs = model.log_predictive_density(grid.repeat(20, axis=0), outcomes).reshape(2, 20)
        gaps = stats.norm.logpdf(noise * nodes[0], 0, noise) - logs
        divergences.append(np.average(gaps.mean(axis=0), weights=nodes[1]))
        distances.append(np.square(f - truth)[:, rows].sum(axis=1))
    bound = theory.theorem10_bound(distances=distances, n_rows=20, beta=noise**-2)
    assert 0 < np.mean(divergences) < bound < model.risk_bounds()["theorem11"].value
