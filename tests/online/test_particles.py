"""Sequential Monte Carlo against enumeration and importance sampling, in its own errors."""

import numpy as np
import pytest
from scipy import stats
from sklearn.exceptions import ConvergenceWarning

from pystan_mix.core.priors import LOG_SD
from pystan_mix.engine.runner import Runner
from pystan_mix.network.model import paper_network
from pystan_mix.network.settings import PRIOR_MEDIANS
from pystan_mix.online.lattice_moves import LatticeMoves
from pystan_mix.online.nuts import NutsMoves
from tests.online import cases
from tests.online.cases import LATTICE, TOY, TOY_X, TOY_Y, online
from tests.support import LIMIT

pytestmark = pytest.mark.filterwarnings("ignore:Some predictions")


@pytest.mark.slow
def test_the_standard_error_is_the_actual_error():
    X, y = cases.wave(15)
    y[9] += 2.5  # a row that has to be tempered
    settings = LATTICE | {"resolution": 5, "gain": 2, "noise": 0.3, "variation": [1, 2]}
    exact = online(**settings).fit(X, y)
    fits = [
        online(**settings, sampler="smc", particles=1024, chains=4, random_state=seed).fit(X, y)
        for seed in range(16)
    ]
    assert all(fit.posterior_.state["tempered_rows"].any() for fit in fits)
    misses = np.array([fit.log_normalisers_ - exact.log_normalisers_ for fit in fits])[:, 1:]
    errors = np.array([fit.log_normaliser_errors_ for fit in fits])[:, 1:]
    assert errors.max() < 0.5
    assert 0.6 < np.sqrt(np.mean(misses[:, -1] ** 2) / np.mean(errors[:, -1] ** 2)) < 1.6
    for quantity in (
        lambda fit: fit.log_normalisers_[1:],
        lambda fit: fit.forecasts_,
        lambda fit: fit.variation_weights_,
        lambda fit: fit.predict([[0.3]]),
        lambda fit: fit.log_predictive_density([[0.3]], [0.0]),
    ):
        found = np.array([quantity(fit) for fit in fits])
        assert (np.abs(found.mean(axis=0) - quantity(exact)) < LIMIT * stats.sem(found)).all()


def test_the_uniform_prior_against_quadrature():
    model = online(**TOY, n_neurons=1, particles=2048, chains=16, average="last").fit(TOY_X, TOY_Y)
    error = model.log_normaliser_errors_[-1]
    assert abs(model.log_normalisers_[-1] + 1.397337230) < LIMIT * error < 0.15
    state = model.posterior_.state
    means = (np.exp(state["log_weights"][0, ..., None]) * state["weights"][0, :, :, 0]).sum(axis=1)
    misses = means.mean(axis=0) - [0.01535439722, 0.3615840153]
    assert (np.abs(misses) < LIMIT * stats.sem(means)).all()
    regret = model.regret([0, 0, 0])
    assert not regret.applies
    assert "lattice prior only" in regret.unmet[0]


@pytest.mark.parametrize(("prior", "size"), [("uniform", 4096), ("lattice", 16384)])
def test_learned_scalars_against_importance_sampling(prior, size):
    rng, (X, y), count = np.random.default_rng(1), cases.wave(10, noise=0.3), 400_000
    weights = cases.prior_draws(rng, count, 2, 2)
    if prior == "lattice":
        weights = rng.choice(cases.every_network(2, 3, 2), count)
    V, gain, noise = (PRIOR_MEDIANS * np.exp(LOG_SD * rng.normal(size=(count, 3)))).T
    f = cases.values(weights, X, V, gain)
    shares, evidence = cases.posteriors(f, y, noise)
    reference_error = np.sqrt(np.square(shares[-1]).sum())

    model = online(n_neurons=2, prior=prior, resolution=3, scale=False, particles=size, chains=16)
    error = np.hypot(model.fit(X, y).log_normaliser_errors_[-1], reference_error)
    assert abs(model.log_evidence_ - evidence[-1]) < LIMIT * error < 0.6
    state = model.posterior_.state
    logs = (np.exp(state["log_weights"][0, ..., None]) * np.log(state["scalars"][0])).sum(axis=1)
    misses = logs.mean(axis=0) - shares[-1] @ np.log([V, gain, noise]).T
    assert (np.abs(misses) < LIMIT * np.hypot(stats.sem(logs), reference_error)).all()


@pytest.mark.parametrize(("power", "correct"), [(0.3, True), (1.0, False)])
@pytest.mark.parametrize("prior", ["uniform", "lattice"])
def test_a_move_holds_the_tempered_posterior_and_no_other(prior, power, correct):
    rng, x, y = np.random.default_rng(0), np.array([[0.5], [-1.0]]), np.array([0.3, -1.5])
    network = paper_network(np.c_[np.ones(2), x], y, 2, variation=1.5, gain=2.0, noise=0.5)
    moves = NutsMoves(network, 4, 6) if prior == "uniform" else LatticeMoves(network, 1, 3)
    weights = moves.draw_prior(rng, 100_000)
    f = cases.values(weights, x, 1.5, 2)
    shares = np.exp(stats.norm.logpdf(y, f, 0.5) @ [1, 0.3])
    start = weights[rng.choice(len(f), 600, p=shares / shares.sum())]
    group = {"weights": start, "scalars": np.tile(network.centre, (600, 1)), "step_size": 0.5}
    with Runner(1) as runner:
        moved = moves.move(runner, rng, group, 2, power)["weights"]
    assert (np.abs(moved - start).max(axis=(1, 2)) > 1e-3).mean() > 0.9
    last = cases.values(moved, x, 1.5, 2)[:, 1]
    miss = last.mean() - np.average(f[:, 1], weights=shares)
    assert (abs(miss) < LIMIT * stats.sem(last)) == correct


def test_the_squared_relu_against_importance_sampling():
    rng, (X, y) = np.random.default_rng(0), cases.wave(8)
    f = cases.values(cases.prior_draws(rng, 200_000, 2, 2), X, 3, 2, "squared_relu")
    shares, evidence = cases.posteriors(f, y, 0.5)
    scalars = {"variation": 3, "gain": 2, "noise": 0.5, "scale": False}
    model = online(n_neurons=2, activation="squared_relu", chains=16, **scalars).fit(X, y)
    error = np.hypot(model.log_normaliser_errors_[-1], np.linalg.norm(shares[-1]))
    assert abs(model.log_evidence_ - evidence[-1]) < LIMIT * error < 0.6


def test_collapse_is_reported():
    X, y = cases.wave(6)
    y[3] = 1e4
    with pytest.warns(ConvergenceWarning, match="The particles collapsed"):
        model = online(
            **TOY | {"noise": 1e-3}, n_neurons=4, particles=16, chains=2, max_depth=1
        ).fit(X, y)
    assert not model.diagnose().converged
    assert np.isfinite(model.forecasts_).all()
    assert "not converged" in model.regret(y).unmet[-1]


def test_too_few_particles_are_not_called_converged():
    X, y = cases.wave(60, inputs=3, noise=0.02)
    with pytest.warns(ConvergenceWarning, match="disagree about the log evidence"):
        model = online(n_neurons=6, prior="lattice", particles=32, chains=4, scale=False).fit(X, y)
    assert model.diagnose().max_rhat is None


@pytest.mark.filterwarnings("ignore:In .* left the range", "ignore:NOT converged")
def test_the_default_model_learns_a_curve_and_its_noise():
    (X, y), (X_new, y_new) = cases.wave(120, inputs=2), cases.wave(400, inputs=2, seed=1)
    model = online(n_neurons=4, particles=128, chains=4).fit(1000 + 50 * X, 10 * y)
    assert np.sqrt(np.mean(np.square(model.predict(1000 + 50 * X_new) - 10 * y_new))) < 2.4
    lower, upper = model.predict_interval(1000 + 50 * X_new).T
    assert 0.85 < np.mean((lower < 10 * y_new) & (10 * y_new < upper)) < 0.98
    assert model.posterior_.state["moves"].max() < 60, "a move for every row would be a refit"
