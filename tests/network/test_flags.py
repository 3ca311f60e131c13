"""The Stan programs take the bend and the prior from `bend` and `laplace` alone."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from pystan_mix import StanError
from pystan_mix.core.model import Model
from pystan_mix.core.rows import Rows
from pystan_mix.engine.runner import Runner
from pystan_mix.engine.stan import Data, log_density
from pystan_mix.families.bernoulli import Bernoulli
from pystan_mix.network.model import Network, paper_network
from pystan_mix.network.priors import LaplacePrior, UniformPrior
from pystan_mix.network.program import Condition, Position
from pystan_mix.network.programs import program_of
from pystan_mix.network.squeeze import squeeze_matrix
from pystan_mix.tables.target_scale import TargetScale
from tests.network.exact import TOY, TOY_X, TOY_Y, network_values

K = 3
D = TOY_X.shape[1]
RHO = 2.5
XI = np.random.default_rng(1).normal(size=(K, D))  # the reduced state
LABELS = np.array([1.0, 0.0, 1.0])

each_kernel = pytest.mark.parametrize(
    "kernel", [pytest.param("stan", marks=pytest.mark.slow), "double"]
)
each_model = pytest.mark.parametrize("kind", ["paper", "family"])
each_law = pytest.mark.parametrize("law", ["direct", "conditional"])


def toy_network(kind, **settings):
    if kind == "paper":
        return paper_network(TOY_X, TOY_Y, K, **TOY, **settings)
    model = Model.of(Bernoulli(n_classes=2), TargetScale("y"))
    rows = Rows(TOY_X, LABELS)
    return Network(TOY_X, model.likelihood(rows), model.design(rows), K, **TOY, **settings)


def stan_density(network, law, squeeze, points):
    """Return the log density and its gradient at each u of (point, neuron, width)."""
    program = program_of(network)
    if law == "direct":
        data = program.direct_data() | Data.of(directions=len(squeeze), squeeze=squeeze)
    else:
        condition = Condition(XI[None], np.array([RHO]), network.centre[None])
        position = Position(np.zeros((1, K, D)), points[:1], squeeze[None])
        launch = program.conditional_launch(condition, position, with_trend=False)
        data = program.conditional_data(with_trend=False) | launch.data
    executable = getattr(program, law).executable()
    with Runner() as runner:
        return log_density(runner, executable, data, points.mT.reshape(len(points), -1))


def plain_density(network, law, squeeze, points):
    """Return the same log density up to a constant, with the map and the prior written out."""
    z = points - points @ squeeze.T @ squeeze
    total = np.zeros(len(points))
    if network.bent:
        s = 0.6 * z
        z = s + s * np.abs(s) / 2
        total += np.log1p(np.abs(s)).sum(axis=(1, 2))
    radius = np.abs(z).sum(axis=2)
    if network.laplace:
        weights = z / (D + 1)
        total -= radius.sum(axis=1)
    else:
        weights = z[..., :D] / radius[..., None]
        shape = network.prior.radius_shape
        of_radius = stats.gamma.logpdf(radius, shape, scale=(D + 1) / shape)
        total += (of_radius - D * np.log(radius)).sum(axis=1)
    f = network_values(TOY_X, weights, "tanh", TOY["variation"], TOY["gain"])
    if network.is_paper_model:
        total += stats.norm.logpdf(TOY_Y, f, TOY["noise"]).sum(axis=1)
    else:
        total += stats.logistic.logcdf((2 * LABELS - 1) * f).sum(axis=1)
    if law == "conditional":
        total -= RHO / 2 * np.square(XI - weights @ network.root.T).sum(axis=(1, 2))
    return total


def check_density(network, law, squeeze):
    rng = np.random.default_rng(0)
    points = rng.normal(0, 1.5, (5, K, network.prior.width))
    values, gradients = stan_density(network, law, squeeze, points)
    assert np.ptp(values - plain_density(network, law, squeeze, points)) < 1e-9
    steps = 1e-6 * np.eye(points[0].size).reshape(-1, network.prior.width, K).mT
    above = plain_density(network, law, squeeze, points[0] + steps)
    below = plain_density(network, law, squeeze, points[0] - steps)
    assert gradients[0] == pytest.approx((above - below) / 2e-6, abs=1e-5)


@each_kernel
@each_model
@each_law
@pytest.mark.parametrize("bend", [False, True])
@pytest.mark.parametrize("laplace", [False, True])
def test_each_program_obeys_both_with_a_squeeze_or_without(kernel, kind, law, bend, laplace):
    network = toy_network(kind, kernel=kernel, bent=bend, laplace=laplace)
    squeeze = squeeze_matrix(network, 5.0)
    check_density(network, law, squeeze)
    check_density(network, law, squeeze[:0])


@each_kernel
@each_model
@each_law
def test_a_row_of_ones_in_the_squeeze_does_not_ask_for_the_bend(kernel, kind, law):
    network = toy_network(kind, kernel=kernel)
    assert np.array_equal(
        squeeze_matrix(network, 5.0), squeeze_matrix(replace(network, bent=True), 5.0)
    )
    check_density(network, law, np.ones((1, D + 1)))


@each_model
@each_law
def test_the_laplace_prior_ignores_the_radius_shape(monkeypatch, kind, law):
    monkeypatch.setattr(LaplacePrior, "radius_shape", 48.0)
    network = toy_network(kind, kernel="double", laplace=True)
    check_density(network, law, squeeze_matrix(network, 5.0))


@each_model
@each_law
def test_a_radius_shape_of_d_does_not_ask_for_the_laplace_prior(monkeypatch, kind, law):
    monkeypatch.setattr(UniformPrior, "radius_shape", D)
    network = toy_network(kind, kernel="double")
    with pytest.raises(StanError, match="radius_shape is 2, but must be greater"):
        check_density(network, law, squeeze_matrix(network, 5.0))
