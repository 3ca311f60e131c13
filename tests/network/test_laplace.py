"""The Laplace prior of the paper's conclusion, in the programs, the samplers and the audit."""

import numpy as np
import pytest
from scipy import stats

from pystan_mix import NetworkClassifier, NetworkRegressor, load
from pystan_mix.engine.runner import Runner
from pystan_mix.engine.stan import Data, log_density
from pystan_mix.network.coupling.spectrum import largest_curvature
from pystan_mix.network.model import paper_network
from pystan_mix.network.neurons import ACTIVATIONS
from pystan_mix.network.programs import program_of
from pystan_mix.network.squeeze import squeeze_matrix, unsqueezed
from tests.network.exact import TOY, TOY_X, TOY_Y, gradient, network_values
from tests.support import LIMIT, z_scores

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
RUN = {"prior": "laplace", "scale": False, "warmup": 100, "random_state": 0, "progress": False}


@pytest.mark.parametrize("kernel", [pytest.param("stan", marks=pytest.mark.slow), "double"])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_the_program_equals_numpy(kernel, activation):
    rng, scalars = np.random.default_rng(0), np.array([2.0, 1.3, 0.6])
    X, y, free = rng.uniform(-1, 1, (9, 3)), rng.normal(size=9), rng.laplace(size=(18, 3))
    network = paper_network(X, y, 18, activation, *scalars, kernel=kernel, laplace=True)
    program = program_of(network)
    squeeze = squeeze_matrix(network, 5.0)
    data = program.direct_data() | Data.of(directions=len(squeeze), squeeze=squeeze)
    u = unsqueezed(free, squeeze, bend=False)
    with Runner() as runner:
        found = log_density(runner, program.direct.executable(), data, u.T.reshape(1, -1))
    f = network_values(X, free[None] / 4, activation, 2.0, 1.3)[0]
    assert found[0][0] == pytest.approx(stats.norm.logpdf(y, f, 0.6).sum() - np.abs(free).sum())
    assert found[0][0] == pytest.approx(network.log_posterior(free / 4, scalars))
    slopes = gradient(network, free / 4, scalars) / 4 - np.sign(free)
    assert found[1][0] == pytest.approx((slopes @ (np.eye(3) - squeeze.T @ squeeze)).T.ravel())


def quadrature(log_likelihood):
    """Return one neuron's posterior moments. Gauss-Laguerre's weight is the prior, of rate 3."""
    nodes, weights = np.polynomial.laguerre.laggauss(80)
    nodes, weights = np.r_[-nodes, nodes] / 3, np.r_[weights, weights]
    grid = np.stack(np.meshgrid(nodes, nodes), axis=-1).reshape(-1, 2)
    f = network_values(TOY_X, grid[:, None], "tanh", TOY["variation"], TOY["gain"])
    mass = np.outer(weights, weights).ravel() * np.exp(log_likelihood(f).sum(axis=1))
    return mass @ moments(grid) / mass.sum()


def moments(weights):
    return np.concatenate([weights, weights**2], axis=-1)


@pytest.mark.parametrize(("sampler", "draws"), [("direct", 1500), ("gibbs", 1500), ("mala", 500)])
@pytest.mark.parametrize("family", ["normal", "bernoulli"])
def test_one_neuron_has_the_moments_that_quadrature_gives(family, sampler, draws):
    settings = RUN | {"sampler": sampler, "draws": draws, "chains": 2, "inner_draws": 16}
    if family == "normal":
        model = NetworkRegressor(1, **TOY, **settings).fit(TOY_X[:, 1:], TOY_Y)
        truth = quadrature(lambda f: stats.norm.logpdf(TOY_Y, f, TOY["noise"]))
    else:
        model = NetworkClassifier(1, "tanh", 1.5, 1.0, trend=False, **settings)
        model.fit(TOY_X[:, 1:], TOY_Y > 0)
        truth = quadrature(lambda f: stats.logistic.logcdf(np.sign(TOY_Y) * f))
    weights = model.datatree_["posterior"]["weights"].to_numpy()[:, :, 0]
    assert np.abs(weights).sum(axis=-1).max() > 1.5
    assert np.abs(z_scores(moments(weights), truth)).max() < LIMIT


def test_the_certified_rho_bounds_the_hessian_where_that_of_the_ball_does_not():
    rng, scalars = np.random.default_rng(0), np.array([1.0, 0.1, 1.0])
    unbounded = paper_network(TOY_X, TOY_Y, 1, "tanh", *scalars, laplace=True)
    ball = paper_network(TOY_X, TOY_Y, 1, "tanh", *scalars, laplace=False)
    top = max(largest_curvature(unbounded, w, scalars) for w in rng.normal(0, 10, (300, 1, 2)))
    assert ball.certified_rho(scalars) < top <= unbounded.certified_rho(scalars)
    assert unbounded.certified_rho(scalars) == pytest.approx(1.8 * 0.01 * 4 / 27**0.5)


def test_the_audit_proves_the_conditional_and_claims_no_more(tmp_path):
    model = NetworkRegressor(2, **TOY, **RUN, draws=100).fit(TOY_X[:, 1:], TOY_Y)
    audit = model.audit(points=1, draws=100)
    assert audit.certificates.conditional_log_concave
    assert audit.verdict == "no violation found"
    assert audit.inner[0].conditional_hessian < 0
    assert "about the uniform prior" in " ".join(audit.unknown)
    model.report(tmp_path / "report.html")
    model.save(tmp_path / "model.nc")
    assert load(tmp_path / "model.nc").audit_ == audit


def test_what_has_no_bound_is_refused_or_not_claimed():
    model = NetworkRegressor(2, "squared_relu", **RUN, draws=10)
    assert model.fit(TOY_X[:, 1:], TOY_Y).audit().verdict == "does not apply"
    with pytest.raises(ValueError, match="Laplace prior with tanh"):
        model.set_params(sampler="gibbs").fit(TOY_X[:, 1:], TOY_Y)
    with pytest.raises(ValueError, match="Leave restrict out"):
        model.set_params(activation="tanh", restrict=0.5).fit(TOY_X[:, 1:], TOY_Y)
