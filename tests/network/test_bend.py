"""The bend changes the coordinates of the sampler, and not the law of the weights."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from pystan_mix import load
from pystan_mix.engine.runner import Runner
from pystan_mix.engine.stan import Data, log_density
from pystan_mix.network.model import paper_network
from pystan_mix.network.neurons import activate
from pystan_mix.network.programs import program_of
from pystan_mix.network.squeeze import squeeze_matrix, squeezed, unsqueezed

SCALARS = np.array([2.0, 1.3, 0.6])


def bent_network(d, K, **settings):
    rng = np.random.default_rng([d, K])
    X, y = rng.uniform(-1, 1, (9, d)), rng.normal(size=9)
    return rng, paper_network(X, y, K, "tanh", *SCALARS, bent=True, **settings)


def differences(function, point, step=1e-6):
    return np.array(
        [(function(point + h) - function(point - h)) / 2 / step for h in step * np.eye(len(point))]
    )


@pytest.mark.parametrize("laplace", [False, True])
def test_the_spare_density_holds_the_jacobian_of_the_whole_map(laplace):
    rng, network = bent_network(4, 1, laplace=laplace)
    squeeze, prior = squeeze_matrix(network, 5.0), network.prior
    gaps = []
    for u in rng.normal(0, 2, (5, prior.width)):
        z = squeezed(u[None], squeeze, bend=True)
        assert unsqueezed(z, squeeze, bend=True)[0] == pytest.approx(u)
        jacobian = differences(lambda at: squeezed(at[None], squeeze, bend=True)[0], u)
        radius, shape = np.abs(z).sum(), prior.radius_shape
        spare = 0 if laplace else (shape - 5) * np.log(radius) - shape / 5 * radius
        gaps.append(prior.log_spare(z) - spare - np.linalg.slogdet(jacobian)[1])
    assert np.ptp(gaps) < 1e-6


@pytest.mark.parametrize("kernel", [pytest.param("stan", marks=pytest.mark.slow), "double"])
@pytest.mark.parametrize(
    ("d", "K", "laplace", "changes"),
    [
        (1, 1, True, {}),
        (3, 18, False, {"gain": "learn"}),
        (37, 5, False, {"variation": "learn", "gain": "learn", "noise": "learn"}),
        (2, 4, False, {"variation": "learn", "gain": "learn", "activation": "squared_relu"}),
    ],
)
def test_the_program_equals_numpy(kernel, d, K, laplace, changes):
    rng, network = bent_network(d, K, kernel=kernel, laplace=laplace)
    network = replace(network, **changes)
    program = program_of(network)
    squeeze, prior = squeeze_matrix(network, 5.0), network.prior

    def expected(point):
        z = squeezed(point[:size].reshape(-1, K).T, squeeze, bend=True)
        scalars = program.from_free(point[None, size:])[0]
        return network.log_posterior(prior.to_weights(z), scalars) + prior.log_spare(z)

    size = K * prior.width
    point = np.r_[rng.normal(0, 1.5, size), rng.normal(0, 0.3, network.learned.sum())]
    data = program.direct_data() | Data.of(directions=len(squeeze), squeeze=squeeze)
    with Runner() as runner:
        executable = program.direct.executable()
        values, gradients = log_density(runner, executable, data, point[None])
    assert values[0] == pytest.approx(expected(point), 1e-11)
    assert gradients[0] == pytest.approx(differences(expected, point), abs=1e-5)


def test_the_bend_leaves_the_laplace_prior_no_kink():
    _, network = bent_network(1, 1, laplace=True)

    def jump(model):
        def log_prior(u):
            z = squeezed(u[None], squeeze_matrix(model, 0.0), model.bent)
            return model.prior.log_density(model.prior.to_weights(z)) + model.prior.log_spare(z)

        left, right = (differences(log_prior, np.array([at]))[0] for at in (-1e-5, 1e-5))
        return left - right

    assert jump(replace(network, bent=False)) == pytest.approx(2)
    assert abs(jump(network)) < 1e-4


# Not network-counts-4, whose short warm-up left steps that are too long with the bend or without.
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", ["network-2", "network-3", "network-4", "network-classifier-4"])
def test_a_fit_saved_without_the_bend_goes_on_with_it_and_accepts_its_moves(name):
    model = load(Path(__file__).parents[1] / "saved" / f"{name}.nc")
    assert model.posterior_.network.bent
    before = model.datatree_["posterior"]["weights"].values
    kept = before.shape[1]
    after = model.set_params(draws=kept + 100).extend().datatree_
    assert np.array_equal(after["posterior"]["weights"][:, :kept], before)
    acceptance = after["sample_stats"]["acceptance_rate"].values[:, kept:]
    assert acceptance.mean(axis=1).min() > 0.6


@pytest.mark.parametrize("activation", ["tanh", "squared_relu"])
def test_the_sampled_size_stays_put_along_the_ridge_of_variation_and_gain(activation):
    rng, network = bent_network(6, 4000)
    network = replace(network, activation=activation, variation="learn", gain="learn")
    inner = network.X @ network.prior.draw(rng, 4000).T
    gains = np.geomspace(0.1, 100, 7)
    sizes = np.array([np.sqrt(np.mean(activate(activation, g * inner) ** 2)) for g in gains])
    scalars = np.c_[1 / sizes, gains, np.full(7, network.noise)]
    program = program_of(network)
    free = program.to_free(scalars)
    assert np.ptp(free[:, 0]) < 0.2 < 3 < np.ptp(np.log(sizes))
    assert program.from_free(free[:, :2]) == pytest.approx(scalars)
