"""The bend changes the coordinates of the sampler, and not the law of the weights."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from pystan_mix import load
from pystan_mix.engine.runner import Runner
from pystan_mix.engine.stan import Data, log_density
from pystan_mix.network.model import Network
from pystan_mix.network.programs import direct_data, network_program
from pystan_mix.network.squeeze import squeeze_matrix, squeezed, unsqueezed

SCALARS = np.array([2.0, 1.3, 0.6])


def bent_network(d, K, **settings):
    rng = np.random.default_rng([d, K])
    X, y = rng.uniform(-1, 1, (9, d)), rng.normal(size=9)
    return rng, Network(X, y, K, "tanh", *SCALARS, bent=True, **settings)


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
        z = squeezed(u[None], squeeze)
        assert unsqueezed(z, squeeze)[0] == pytest.approx(u)
        jacobian = differences(lambda at: squeezed(at[None], squeeze)[0], u)
        radius, shape = np.abs(z).sum(), prior.radius_shape
        spare = 0 if laplace else (shape - 5) * np.log(radius) - shape / 5 * radius
        gaps.append(prior.log_spare(z) - spare - np.linalg.slogdet(jacobian)[1])
    assert np.ptp(gaps) < 1e-6


@pytest.mark.parametrize("kernel", [pytest.param("stan", marks=pytest.mark.slow), "double"])
@pytest.mark.parametrize(("d", "K", "laplace"), [(1, 1, True), (3, 18, False), (37, 5, False)])
def test_the_program_equals_numpy(kernel, d, K, laplace):
    rng, network = bent_network(d, K, kernel=kernel, laplace=laplace)
    squeeze, prior = squeeze_matrix(network, 5.0), network.prior

    def expected(point):
        z = squeezed(point.reshape(-1, K).T, squeeze)
        return network.log_posterior(prior.to_weights(z), SCALARS) + prior.log_spare(z)

    point = rng.normal(0, 1.5, K * prior.width)
    data = direct_data(network) | Data.of(directions=len(squeeze), squeeze=squeeze)
    with Runner() as runner:
        executable = network_program("direct", kernel).executable()
        values, gradients = log_density(runner, executable, data, point[None])
    assert values[0] == pytest.approx(expected(point), 1e-11)
    assert gradients[0] == pytest.approx(differences(expected, point), abs=1e-5)


def test_the_bend_leaves_the_laplace_prior_no_kink():
    _, network = bent_network(1, 1, laplace=True)

    def jump(model):
        def log_prior(u):
            z = squeezed(u[None], squeeze_matrix(model, 0.0))
            return model.prior.log_density(model.prior.to_weights(z)) + model.prior.log_spare(z)

        left, right = (differences(log_prior, np.array([at]))[0] for at in (-1e-5, 1e-5))
        return left - right

    assert jump(replace(network, bent=False)) == pytest.approx(2)
    assert abs(jump(network)) < 1e-4


def test_an_older_fit_goes_on_without_the_bend():
    path = Path(__file__).parents[1] / "saved" / "network-2.nc"
    assert not load(path).posterior_.network.bent
