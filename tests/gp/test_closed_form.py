import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

from pystan_mix import theory
from tests.gp.examples import dense_process, gp, wavy
from tests.support import LIMIT

pytestmark = pytest.mark.filterwarnings("ignore:Some predictions go beyond")
FIXED = {"length_scale": 0.8, "amplitude": 1.2, "noise": 0.3, "scale": False}


def test_reference_fit_of_three_terms():
    X, y = np.array([[-1], [-0.25], [0.5], [1.5]]), [-0.8, 0.1, 0.6, 0.4]
    settings = {"length_scale": 0.5**0.5, "amplitude": 0.5, "noise": 0.5, "scale": False}
    model = gp(n_terms=3, **settings).fit(X, y)
    theta = np.linalg.solve(theory.gp_eigenfunctions(X[:3, 0], 3, a=1), model.predict(X[:3]))
    assert theta == pytest.approx([0.07243317627, 0.2524573465, -0.04518640053], rel=1e-9)
    assert model.log_evidence_ == pytest.approx(-3.236446314, rel=1e-9)
    assert model.truncation_.design_share == pytest.approx(0.125)
    assert gp(**settings).fit(X, y).log_evidence_ == pytest.approx(-3.353713989, rel=1e-9)


@pytest.mark.parametrize(
    ("lengths", "centre", "width", "n_terms"),
    [
        ([0.3], 0, 1, "auto"),
        ([0.8, 1.3], 0, 1, "auto"),
        ([1.2, 1.5, 2.0], 0, 1, "auto"),
        ([0.5], 2000, 30, "auto"),
        ([0.5], 2000, 30, 150),
        ([0.9, 1.4], -0.3, 1e-4, "auto"),
        ([0.9, 1.4], 40, 6, 900),
    ],
)
def test_agrees_with_scikit_learn(lengths, centre, width, n_terms):
    (X, y), (new, y_new) = wavy(200, len(lengths)), wavy(50, len(lengths), seed=1)
    X, new, lengths = centre + width * X, centre + width * new, width * np.array(lengths)
    model = gp(**FIXED | {"length_scale": lengths, "n_terms": n_terms}, draws=1).fit(X, y + 1)
    dense = dense_process(X, y + 1, lengths, 1.2, 0.3)
    mean, sd = dense.predict(new, return_std=True)
    noisy = np.hypot(sd, 0.3)
    for found, expected in [
        (model.predict(new, return_std=True), (mean, noisy)),
        (model.predict_interval(new, 0.8, of="mean").T, stats.norm.interval(0.8, mean, sd)),
        (model.log_predictive_density(new, y_new + 1), stats.norm.logpdf(y_new + 1, mean, noisy)),
        (model.log_evidence_, dense.log_marginal_likelihood_value_),
    ]:
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6)


def test_integrating_the_evidence_recovers_posteriordb():
    """The means and sds of its gp_pois_regr-gp_regr posterior, whose `s` is a variance."""
    X = np.arange(-10.0, 11, 2)[:, None]
    y = [4.75906, 1.59423, 2.99548, 5.27501, 1.66472, 2.24347]
    y += [2.8914, 4.08681, 4.60588, 0.802364, 3.92136]
    nodes, weights = np.polynomial.hermite_e.hermegauss(5)
    z = np.array(list(itertools.product(nodes, repeat=3)))
    points = np.exp(np.log([6.8, 2.3, 1.8]) + [0.19, 0.31, 0.27] * z)
    fits = [
        gp(length_scale=length, amplitude=alpha, noise=s**0.5, scale=False, draws=1).fit(X, y)
        for length, alpha, s in points
    ]
    log_weights = np.array([fit.log_evidence_ for fit in fits]) + np.log(points).sum(axis=1)
    log_weights += stats.gamma.logpdf(points[:, 0], 25, scale=1 / 4)
    log_weights += stats.halfnorm.logpdf(points[:, 1:], scale=[2, 1]).sum(axis=1)
    log_weights += np.log(list(itertools.product(weights, repeat=3))).sum(1) + (z**2).sum(1) / 2
    mean = np.average(points, axis=0, weights=np.exp(log_weights))
    sd = np.sqrt(np.average((points - mean) ** 2, axis=0, weights=np.exp(log_weights)))
    errors = np.array([0.013, 0.008, 0.005])  # of the published means; no less than of the sds
    assert (np.abs(mean - [6.874, 2.442, 1.829]) < LIMIT * errors).all(), mean
    assert (np.abs(sd - [1.266, 0.782, 0.505]) < LIMIT * errors).all(), sd


def test_learned_scales_are_those_of_scikit_learn():
    X, y = wavy(300, 2)
    model = gp(scale=False, amplitude=1.5, noise=0.2).fit(X, y)
    kernel = ConstantKernel(1.5**2, "fixed") * RBF([1, 1]) + WhiteKernel(0.04, "fixed")
    dense = GaussianProcessRegressor(kernel).fit(X, y)
    np.testing.assert_allclose(model.length_scale_, dense.kernel_.k1.k2.length_scale, rtol=0.01)
    assert model.log_evidence_ == pytest.approx(dense.log_marginal_likelihood_value_, abs=0.05)


def test_a_tight_truncation_moves_the_length_scale_to_its_own_optimum():
    X, y = wavy(300, 1)
    model = gp(n_terms=6, amplitude=1.0, noise=0.25).fit(X, y)
    for factor in (0.9, 1.1):
        moved = gp(n_terms=6, amplitude=1.0, noise=0.25, length_scale=factor * model.length_scale_)
        assert moved.fit(X, y).log_evidence_ < model.log_evidence_


def test_finds_a_short_length_scale_and_ignores_an_irrelevant_input():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (600, 2))
    model = gp().fit(X, np.sin(50 * X[:, 0]) + rng.normal(0, 0.1, 600))
    assert np.std(model.predict(X) - np.sin(50 * X[:, 0])) < 0.04
    assert model.length_scale_[1] > 30 * model.length_scale_[0]


def test_auto_stops_once_the_omitted_variance_is_small_beside_the_noise():
    X, y = wavy(400, 2)
    model = gp().fit(X, y)
    same = {"length_scale": model.length_scale_}
    fewer = gp(n_terms=model.n_terms_ * 2 // 3, **same).fit(X, y)
    assert model.truncation_.beside_noise < 2e-4 < fewer.truncation_.beside_noise
    assert not model.diagnose().problems
    starved = gp(n_terms=8, **same, amplitude=2.0, noise=0.2).fit(X, y).diagnose()
    assert starved.converged
    assert starved.max_rhat is None
    assert "Raise n_terms" in starved.problems[0]


def test_smoothness_applies_the_rescaling():
    X, y = wavy(1000, 1)
    model = gp(smoothness=1, n_terms=66, scale=False).fit(X, y)
    assert model.length_scale_ == pytest.approx([1 / (np.sqrt(2) * 10)])
    assert model.truncation_.design_share == pytest.approx(theory.gp_truncation_error(66, a=10))


@pytest.mark.parametrize(("n", "n_terms"), [(12, 60), (100, 6)])
def test_draws_have_the_predictive_mean_and_variance(n, n_terms):
    (X, y), new = wavy(n, 1), np.array([[0.0], [1.5], [3], [5], [1e6]])
    model = gp(**FIXED, n_terms=n_terms, draws=20_000).fit(X, y)
    mean, sd = model.predict(new, return_std=True)
    z = (model.predict_draws(new)[0] - mean) / np.sqrt(sd**2 - 0.3**2)
    for power, (moment, variance) in {1: (0, 1), 2: (1, 2), 4: (3, 96)}.items():
        assert np.abs((z**power).mean(axis=0) - moment).max() < LIMIT * np.sqrt(variance / len(z))
    assert (mean[-1], sd[-1]) == pytest.approx((0, np.hypot(1.2, 0.3)))


def test_draws_have_the_joint_covariance_near_the_data_and_far_from_them():
    (X, y), new = wavy(8, 1), np.array([[0.3], [1.6], [2.2], [500], [500.5]])
    draws = gp(**FIXED, draws=20_000).fit(X, y).predict_draws(new)[0]
    mean, covariance = dense_process(X, y, 0.8, 1.2, 0.3).predict(new, return_cov=True)
    products = np.einsum("si,sj->sij", draws - mean, draws - mean)
    errors = products.std(axis=0) / np.sqrt(len(draws))
    assert (np.abs(products.mean(axis=0) - covariance) < LIMIT * errors).all()


def test_a_row_does_not_depend_on_the_other_rows():
    model, (new, _) = gp(n_terms=30, draws=50).fit(*wavy(80, 2)), wavy(3000, 2, seed=1)
    new[7] = 1e6
    for method in (model.predict_interval, lambda X: model.predict_draws(X)[0].T):
        together = method(new)
        for rows in ([7], [2999], [1500, 7, 0]):
            np.testing.assert_allclose(method(new[rows]), together[rows], rtol=0, atol=1e-9)
    assert model.predict_draws(pd.DataFrame(new[:0])).shape == (1, 50, 0)


def test_units_change_nothing_but_the_evidence():
    X, y = wavy(120, 2)
    plain, other = gp().fit(X, y), gp().fit(X * [1e5, 1e-3] + [7e5, -2], 1000 * y + 5)
    predicted = other.predict(X * [1e5, 1e-3] + [7e5, -2])
    np.testing.assert_allclose((predicted - 5) / 1000, plain.predict(X), atol=1e-6)
    assert other.log_evidence_ == pytest.approx(plain.log_evidence_ - 120 * np.log(1000))


def test_leaving_a_row_out_matches_a_fit_without_it():
    X, y = wavy(30, 1)
    loo = gp(**FIXED, n_terms=8).fit(X, y).posterior_.checked
    for row in (0, int(np.abs(X).argmax())):
        without = gp(**FIXED, n_terms=8).fit(np.delete(X, row, axis=0), np.delete(y, row))
        assert loo.interval[row] == pytest.approx(without.predict_interval(X[[row]])[0])
