"""Every sampler, through CmdStan, against answers from outside the package."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from pystan_mix import NetworkRegressor
from pystan_mix.network.paper_program import PaperProgram
from tests.network.exact import (
    TOY,
    TOY_X,
    TOY_Y,
    network_values,
    uniform_by_rejection,
    weighted_means,
)
from tests.support import LIMIT, standard_errors, z_scores

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.array([[-0.9], [-0.4], [0.1], [0.5], [1.0]])
Y = np.array([-0.9, -0.2, 0.1, 0.9, 0.6])
DESIGN = np.c_[np.ones(5), X]
LENGTHS = {
    "direct": {"chains": 4, "warmup": 300, "draws": 2500},
    "gibbs": {"chains": 24, "warmup": 80, "draws": 350},
    "mala": {"chains": 2, "warmup": 120, "draws": 1200},
}


def fit(sampler, X=X, y=Y, **settings):
    settings = {"scale": False, "random_state": 1, "progress": False} | LENGTHS[sampler] | settings
    return NetworkRegressor(sampler=sampler, **settings).fit(X, y)


def summaries(f, *log_scalars):
    """Means and second moments of the fitted values, and of the log scalars."""
    values = np.concatenate([f[..., ::2], *(each[..., None] for each in log_scalars)], axis=-1)
    return np.concatenate([values, values**2], axis=-1)


def importance_sampling(
    K, activation, variation, gain, noise, copies=1, count=400_000, ceiling=np.inf
):
    rng = np.random.default_rng(0)
    weights = uniform_by_rejection(rng, count * K, 2 * copies).reshape(count, K, -1)
    given = {"variation": (variation, 3.0), "gain": (gain, 3.0), "noise": (noise, 0.5)}
    drawn = {
        name: rng.lognormal(np.log(median), 1.5, count) if value == "learn" else value
        for name, (value, median) in given.items()
    }
    f = network_values(np.tile(DESIGN, copies), weights, activation, *list(drawn.values())[:2])
    log_weights = stats.norm.logpdf(Y, f, np.reshape(drawn["noise"], (-1, 1))).sum(axis=1)
    log_weights -= (drawn["gain"] / ceiling) ** 2
    learned = [np.log(drawn[name]) for name, (value, _) in given.items() if value == "learn"]
    return weighted_means(summaries(f, *learned), log_weights)


def worst_error(model, truth, truth_error, resolution):
    posterior = model.datatree_["posterior"]
    learned = [np.log(posterior[name].values) for name in TOY if name in posterior]
    draws = summaries(model.predict_draws(X), *learned)
    assert (standard_errors(draws) / draws.std(axis=(0, 1))).max() < resolution
    return np.abs(z_scores(draws, truth, truth_error)).max()


@pytest.mark.parametrize("sampler", ["direct", "gibbs"])
@pytest.mark.parametrize("d", [1, 4])
def test_a_flat_likelihood_leaves_the_weights_uniform_on_the_ball(sampler, d):
    inputs = np.random.default_rng(0).uniform(-1, 1, (3, d))
    settings = {"n_neurons": 4, "variation": 1, "gain": 1, "noise": 1e6}
    model = fit(sampler, inputs, np.zeros(3), **settings, draws=LENGTHS[sampler]["draws"] // 3)
    weights, d = model.datatree_["posterior"]["weights"].values, d + 1
    radius = np.abs(weights).sum(axis=-1)
    assert radius.max() <= 1
    # The radius is Beta(d, 1), so its d-th power is uniform.
    levels = np.array([0.1, 0.5, 0.9])
    below = (radius[..., None] ** d < levels).mean(axis=2)
    assert np.abs(z_scores(below, levels)).max() < LIMIT
    squares = (weights**2).mean(axis=2)
    assert np.abs(z_scores(squares, 2 / ((d + 1) * (d + 2)))).max() < LIMIT
    # What w = u - v on a flat simplex would give.
    assert np.abs(z_scores(squares, 2 / ((2 * d + 1) * (2 * d + 2)))).min() > LIMIT


@pytest.mark.parametrize(
    "sampler", [pytest.param(name, marks=[pytest.mark.slow] * (name == "mala")) for name in LENGTHS]
)
@pytest.mark.parametrize(
    ("activation", "gain", "noise"), [("tanh", 1.2, 0.8), ("squared_relu", 0.8, 1.0)]
)
def test_each_sampler_matches_importance_sampling(sampler, activation, gain, noise):
    scalars = {"variation": 2.0, "gain": gain, "noise": noise}
    model = fit(sampler, n_neurons=2, activation=activation, **scalars)
    assert worst_error(model, *importance_sampling(2, activation, **scalars), 0.1) < LIMIT


@pytest.mark.parametrize("sampler", ["direct", "gibbs"])
def test_one_neuron_has_the_mean_that_quadrature_gives(sampler):
    weights = fit(sampler, TOY_X[:, 1:], TOY_Y, n_neurons=1, **TOY).datatree_["posterior"][
        "weights"
    ]
    assert np.abs(z_scores(weights.values[:, :, 0], [0.01535439722, 0.3615840153])).max() < LIMIT


@pytest.mark.parametrize("sampler", ["direct", "gibbs"])
@pytest.mark.parametrize(
    ("activation", "scalars", "rho"),
    [
        ("tanh", {"variation": "learn", "gain": "learn", "noise": "learn"}, 3.0),
        ("tanh", {"variation": 1.5, "gain": 1.0, "noise": "learn"}, "certified"),
        ("squared_relu", {"variation": "learn", "gain": "learn", "noise": 0.7}, 3.0),
    ],
)
@pytest.mark.filterwarnings("ignore:rho=3 is below")
def test_learned_scalars_mean_the_same_posterior_for_both(sampler, activation, scalars, rho):
    model = fit(sampler, n_neurons=2, activation=activation, rho=rho, gain_ceiling=None, **scalars)
    assert worst_error(model, *importance_sampling(2, activation, **scalars), 0.1) < LIMIT


@pytest.mark.parametrize("sampler", ["direct", "gibbs"])
@pytest.mark.parametrize("noise", [0.4, "learn"])
@pytest.mark.filterwarnings("ignore:rho=3 is below")
def test_fixed_trajectories_sample_the_posterior_under_a_ceiling_on_the_gain(sampler, noise):
    scalars = {"variation": "learn", "gain": "learn", "noise": noise}
    model = fit(sampler, n_neurons=2, rho=3.0, trajectory="fixed", gain_ceiling=3.0, **scalars)
    assert (np.ptp(model.datatree_["sample_stats"]["n_steps"].values, axis=1) == 0).all()
    assert worst_error(model, *importance_sampling(2, "tanh", **scalars, ceiling=3.0), 0.1) < LIMIT
    assert worst_error(model, *importance_sampling(2, "tanh", **scalars), 0.1) > LIMIT


@pytest.mark.slow
def test_replication_and_restriction_give_the_replicated_posterior():
    scalars = {"variation": 2.0, "gain": 1.5, "noise": 0.8}
    model = fit("gibbs", n_neurons=2, replicate=2, restrict=0.5, **scalars, draws=1400)
    assert model.datatree_["posterior"]["weights"].shape[2:] == (2, 4)
    replicated = importance_sampling(2, "tanh", **scalars, copies=2, count=100_000)
    assert worst_error(model, *replicated, 0.1) < LIMIT
    assert worst_error(model, *importance_sampling(2, "tanh", **scalars), 0.1) > LIMIT


def test_the_comparison_catches_a_conditional_with_too_little_precision(monkeypatch):
    honest = PaperProgram.conditional_launch

    def loosened(program, condition, at, with_trend):
        return honest(program, replace(condition, rho=condition.rho / 8), at, with_trend)

    monkeypatch.setattr(PaperProgram, "conditional_launch", loosened)
    scalars = {"variation": 2.0, "gain": 1.2, "noise": 0.8}
    # An over-relaxed xi would take on the wrong precision too, and so be nearly right again.
    model = fit("gibbs", n_neurons=2, overrelaxation=0, **scalars)
    assert worst_error(model, *importance_sampling(2, "tanh", **scalars), 0.1) > LIMIT
