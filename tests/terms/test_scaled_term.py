"""A term's own scale is learned by every solver, and a new term needs no code but its own."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tests.terms.levels  # noqa: F401 (a term is known once its class exists)
from pystan_mix import NetworkRegressor, TruncatedGPRegressor, load
from tests.support import LIMIT, standard_errors, z_scores

pytestmark = pytest.mark.filterwarnings("ignore")

RNG = np.random.default_rng(0)
LEVEL = np.arange(96.0) % 12
X = RNG.uniform(-1, 1, (96, 1))
Y = X[:, 0] + RNG.normal(0, 1, 12)[LEVEL.astype(int)] + RNG.normal(0, 0.5, 96)
CHAINS = {"chains": 2, "warmup": 200, "draws": 500}
# With so small a variation the network is nothing, and what is left has an exact answer.
LINE_ALONE = {"variation": 1e-4, "gain": 1.0, "trend": True, **CHAINS}
SAMPLED = {
    "gp": TruncatedGPRegressor(covariance="linear", method="stan", **CHAINS),
    "network": NetworkRegressor(2, sampler="direct", **LINE_ALONE),
}
# Two levels that the rows had, and one that they did not.
AT_LEVEL = np.array([0.0, 7.0, 99.0])
AT = pd.DataFrame({"x": 0.0, "g": AT_LEVEL})


def fitted(estimator, y):
    estimator.set_params(formula="f(x) + (1 | g)", random_state=0, n_jobs=1, progress=False)
    return estimator.fit(pd.DataFrame({"x": X[:, 0], "g": LEVEL}), y)


def exact_moments(scale_prior, noise_prior):
    """Return the means of the log scale, and of f and f² at AT, by quadrature over two scales.

    The line's prior is flat here, which beside 96 rows is nearly what it is.
    """
    line = np.c_[np.ones(len(X)), X]
    same_level = LEVEL[:, None] == LEVEL
    medians = Y.std() * np.array([scale_prior.centre, noise_prior.centre])
    log_sds = [scale_prior.log_sd, noise_prior.log_sd]
    log_weights = []
    moments = []
    for scale in np.geomspace(0.2, 4, 40):
        for noise in np.geomspace(0.3, 0.8, 30):
            covariance = 1e4 * line @ line.T + scale**2 * same_level + noise**2 * np.eye(len(Y))
            cross = 1e4 + scale**2 * (AT_LEVEL[:, None] == LEVEL)
            solved = np.linalg.solve(covariance, cross.T).T
            mean = solved @ Y
            variance = 1e4 + scale**2 - (solved * cross).sum(axis=1)
            prior = stats.norm.logpdf(np.log([scale, noise]), np.log(medians), log_sds).sum()
            log_weights.append(prior + stats.multivariate_normal.logpdf(Y, cov=covariance))
            moments.append([np.log(scale / Y.std()), *mean, *(mean**2 + variance)])
    weights = np.exp(log_weights - np.max(log_weights))
    log_scale, f, squares = np.split(np.average(moments, axis=0, weights=weights), [1, 4])
    return log_scale, f, squares


@pytest.fixture(scope="module", params=SAMPLED)
def model(request):
    return fitted(SAMPLED[request.param], Y)


def test_its_scale_and_its_effects_match_quadrature(model):
    fit = model.posterior_
    log_scale, f, squares = exact_moments(fit.model.priors["sd(g)"], fit.model.priors["noise"])
    draws = model.predict_draws(AT)
    assert np.abs(z_scores(np.log(fit.parameters["sd(g)"]), log_scale)) < LIMIT
    assert np.abs(z_scores(draws, f)).max() < LIMIT
    assert np.abs(z_scores(draws**2, squares)).max() < LIMIT


@pytest.mark.slow
def test_the_coupled_sampler_agrees_with_the_direct_one():
    counts = np.random.default_rng(1).poisson(np.exp(Y / 2))
    settings = {"family": "poisson", "variation": 0.5, "gain": 1.0, **CHAINS}

    def draws(sampler):
        model = fitted(NetworkRegressor(2, sampler=sampler, **settings), counts)
        return np.log(np.dstack([model.predict_draws(AT), model.posterior_.parameters["sd(g)"]]))

    direct = draws("direct")
    z = z_scores(draws("gibbs"), direct.mean(axis=(0, 1)), standard_errors(direct))
    assert np.abs(z).max() < LIMIT


def test_it_is_saved(model, tmp_path):
    model.save(tmp_path / "model.nc")
    assert np.array_equal(load(tmp_path / "model.nc").predict_draws(AT), model.predict_draws(AT))


@pytest.mark.parametrize(
    "estimator",
    [TruncatedGPRegressor(method="exact"), NetworkRegressor(4, chains=2, warmup=150, draws=150)],
    ids=["closed form", "network"],
)
def test_beside_a_curve_it_takes_the_levels_out_of_the_noise(estimator):
    _, (seen, _, new) = fitted(estimator, Y + np.sin(4 * X[:, 0])).predict(AT, return_std=True)
    assert seen == pytest.approx(0.5 * np.sqrt(1 + 1 / 8), rel=4 / np.sqrt(2 * 96))
    assert new > 1.5 * seen


def test_a_term_from_outside_the_package_is_fitted_and_saved(tmp_path):
    # The formula states "level", which makes it a covariate, and so `Levels` asks for itself.
    model = TruncatedGPRegressor(method="exact", formula="x + level", random_state=0)
    model.fit(pd.DataFrame({"x": X[:, 0], "level": LEVEL}), Y).save(tmp_path / "model.nc")
    at = pd.DataFrame({"x": 0.0, "level": [7.0, 7.5]})
    _, (seen, new) = load(tmp_path / "model.nc").predict(at, return_std=True)
    assert seen == pytest.approx(0.5 * np.sqrt(1 + 1 / 8), rel=4 / np.sqrt(2 * 96))
    assert new > 1.5 * seen
