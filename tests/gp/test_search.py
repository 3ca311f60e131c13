"""The search for length scales: its information, its prior, and what that prior is for."""

import numpy as np
import pytest
from scipy import optimize, stats
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern, WhiteKernel

from pystan_mix import TruncatedGPRegressor
from pystan_mix.gp.evidence import Evidence, Target
from pystan_mix.gp.length_prior import log_prior
from pystan_mix.solvers.climbing import Curved, scoring
from pystan_mix.terms.covariance import PARTS, Covariance

QUICK = {"method": "exact", "draws": 10, "random_state": 0, "progress": False}


def test_the_average_information_is_that_of_scikit_learns_derivatives():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(150, 2)), rng.normal(size=150)
    kernel = (
        RBF([0.7, 2]) * ConstantKernel(1.2**2)
        + Matern([1.5, 0.9], nu=0.5) * ConstantKernel(0.5**2)
        + WhiteKernel(0.3**2)
    )
    covariance, by_logs = kernel(x, eval_gradient=True)
    by_logs = by_logs * [1, 1, 2, 1, 1, 2, 2]  # its scalars are variances, and ours sds
    changes = np.einsum("ijk,j->ik", by_logs, np.linalg.solve(covariance, y))
    expected = changes.T @ np.linalg.solve(covariance, changes) / 2
    evidence = Evidence("mixed", x, [Target(y, np.ones(150))], np.zeros((150, 150)))
    found = evidence(np.log([0.7, 2, 1.2, 1.5, 0.9, 0.5, 0.3])).information
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_the_prior_is_students_about_the_best_shift():
    def by_scipy(logs):
        def loss(shift):
            departures = stats.t.logpdf(logs, 3, shift, 0.4 + 2 / 25).sum()
            return -departures - stats.norm.logpdf(shift, 0, 0.75)

        return -optimize.minimize_scalar(loss, (-1, 1)).fun

    logs = np.array([0.3, 0.5, -2.0, 0.1, 1.2])
    height, slopes, _ = log_prior(logs)
    assert height == pytest.approx(by_scipy(logs) - by_scipy(0 * logs), abs=1e-6)
    np.testing.assert_allclose(slopes, optimize.approx_fprime(logs, by_scipy, 1e-6), atol=1e-4)


def test_scoring_stops_at_a_bound_and_moves_what_is_free_to_suit():
    information = np.array([[4.0, 3.0], [3.0, 4.0]])

    def surface(point):
        slopes = information @ ([5, 0] - point)
        return Curved(-slopes @ ([5, 0] - point) / 2, slopes, information)

    top = scoring(surface, np.zeros(2), np.array([[-1, 1], [-9, 9]]), steps=30, level=1e-9)
    np.testing.assert_allclose(top, [1, 3])


def test_many_weak_inputs_cost_the_process_nothing_against_the_line():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2200, 25))
    y = 0.2 * X.sum(axis=1) + rng.normal(size=2200)
    scores = {}
    for covariance in ("mixed", "linear"):
        model = TruncatedGPRegressor(covariance=covariance, **QUICK).fit(X[:200], y[:200])
        scores[covariance] = model.log_predictive_density(X[200:].clip(-2, 2), y[200:]).mean()
    assert scores["mixed"] > scores["linear"] - 0.02


def test_a_rough_term_does_not_pass_for_the_noise():
    rng = np.random.default_rng(1)
    X = rng.uniform(size=(600, 6))
    f = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + X[:, 3:5] @ [10, 5]
    y = f + rng.normal(size=600)
    model = TruncatedGPRegressor(covariance="mixed", scale="unskew", **QUICK).fit(X, y)
    assert model.noise_ * y.std() == pytest.approx(1, abs=4 / np.sqrt(2 * 600))


@pytest.mark.parametrize("name", ["squared_exponential", "matern32", "mixed"])
def test_the_covariance_of_many_inputs_is_the_same_by_either_route(name):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(80, 25))
    parts = len(PARTS[name])
    kernel = Covariance(name, rng.uniform(2, 9, (parts, 25)), np.full(parts, 1 / parts))
    assert kernel(x, x.copy()) == pytest.approx(kernel(x, x), abs=1e-13)
