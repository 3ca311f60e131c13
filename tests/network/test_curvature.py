"""The audit's chains and its bounds on T, against quadrature on two neurons."""

from functools import cache

import numpy as np
import pytest
from scipy import stats

from pystan_mix import Coupling
from pystan_mix.network.coupling import stein
from pystan_mix.network.coupling.chords import draw_between, exit_steps
from pystan_mix.network.coupling.conditional import Conditional
from pystan_mix.network.coupling.curvature import format_ratio, measure_curvature
from pystan_mix.network.coupling.stein import Covariance
from pystan_mix.network.coupling.sweeps import Sweeps
from pystan_mix.network.model import paper_network
from tests.network.exact import NEAR_ONE, VALLEY, VALLEY_X, VALLEY_Y, gradient, pair_covariance
from tests.support import LIMIT, standard_errors, z_scores


def conditional_of(case):
    rho, centres, laplace = NEAR_ONE[case]
    network = paper_network(VALLEY_X, VALLEY_Y, 2, **VALLEY, rho=rho, laplace=laplace)
    return Conditional(network, network.centre, rho, np.array(centres) @ network.root.T)


@cache
def exact_covariance(case):
    """Return that of t, whose places are those of Xw on an orthonormal basis."""
    rho, centres, laplace = NEAR_ONE[case]
    basis = np.kron(np.eye(2), VALLEY_X @ np.linalg.pinv(conditional_of(case).network.root))
    return basis.T @ pair_covariance(np.array(centres), rho, laplace) @ basis


@cache
def draws_of(case):
    return Sweeps(conditional_of(case), np.random.default_rng(0)).draws(1500)


def z_of_estimates(case):
    """Compare the variances along the eigenvectors, and along some other directions."""
    exact = exact_covariance(case)
    directions = np.vstack(
        [np.linalg.eigh(exact)[1].T, np.random.default_rng(0).normal(size=(4, 4))]
    )
    covariance = Covariance.of(conditional_of(case), draws_of(case))
    terms = np.stack([covariance.along(each.reshape(2, 2)) for each in directions], axis=-1)
    return z_scores(terms, np.einsum("ai,ij,aj->a", directions, exact, directions))


@pytest.mark.parametrize("case", NEAR_ONE)
def test_the_sweeps_have_the_exact_covariance(case):
    t = (draws_of(case) @ conditional_of(case).to_standard).reshape(16, -1, 4)
    t = t - t.mean(axis=(0, 1))
    assert np.abs(z_scores(t[..., None] * t[..., None, :], exact_covariance(case))).max() < LIMIT


@pytest.mark.parametrize("case", NEAR_ONE)
def test_the_estimate_is_unbiased_and_far_more_precise_than_a_sample_variance(case):
    assert np.abs(z_of_estimates(case)).max() < LIMIT
    covariance = Covariance.of(conditional_of(case), draws_of(case))
    top = np.linalg.eigh(exact_covariance(case))[1][:, -1].reshape(2, 2)
    terms = covariance.along(top)
    assert np.vdot(top, covariance.times(top)) == pytest.approx(terms.mean())
    plain = np.square((covariance.t * top).sum(axis=(2, 3)))
    assert standard_errors(terms) < standard_errors(plain) / 3


def test_an_estimate_that_forgot_the_surface_would_be_caught(monkeypatch):
    monkeypatch.setattr(stein, "_FADING", 1e-9)
    assert np.abs(z_of_estimates("below")).max() > 2 * LIMIT


@pytest.mark.parametrize("case", NEAR_ONE)
def test_T_within_three_percent_of_one_is_decided_rightly(case):
    exact = np.linalg.eigvalsh(exact_covariance(case))[-1]
    found = measure_curvature(conditional_of(case), draws_of(case))
    assert abs(exact - 1) < 0.03
    assert found.lower < exact < found.upper
    assert found.verdict == ("holds" if exact < 1 else "violated")


@pytest.mark.parametrize("case", ["just below", "just above"])
def test_the_bounds_break_no_more_often_than_they_say(case):
    conditional = conditional_of(case)
    exact = np.linalg.eigvalsh(exact_covariance(case))[-1]
    chains = Sweeps(conditional, np.random.default_rng(1))
    found = [measure_curvature(conditional, chains.draws(60), false_alarm=0.1) for _ in range(60)]
    broken = sum(not each.lower < exact < each.upper for each in found)
    assert stats.binomtest(broken, len(found), 0.1, alternative="greater").pvalue > 1e-3


def test_the_sweeps_agree_with_stan_where_X_has_a_repeated_column():
    X = np.c_[VALLEY_X, VALLEY_X[:, 1]]
    coupling = Coupling(X, VALLEY_Y, 4, **VALLEY, activation="squared_relu")
    weights = np.tile([0.2, 0.3, -0.3], (4, 1))
    by_stan = coupling.sample_weights(X @ weights.T, draws=1500, random_state=0)
    network = paper_network(X, VALLEY_Y, 4, "squared_relu", **VALLEY)
    conditional = Conditional(network, network.centre, coupling.rho, weights @ network.root.T)
    swept = Sweeps(conditional, np.random.default_rng(0)).draws(500)
    for power in (1, 2):
        theirs = by_stan**power
        z = z_scores(swept**power, theirs.mean(axis=(0, 1)), standard_errors(theirs))
        assert np.abs(z).max() < LIMIT
    exact = gradient(network, swept[0, 0], network.centre)
    assert conditional.gradients(swept[0, :1])[0] == pytest.approx(exact, abs=1e-5)


def test_a_chord_ends_on_the_surface():
    rng = np.random.default_rng(0)
    points = rng.dirichlet(np.ones(8), 500)[:, :7].T * rng.choice([-1, 1], (7, 500))
    steps = rng.normal(size=(7, 1)) * (np.arange(7) > 1)[:, None]
    counts = exit_steps(points, steps, 1.0)
    assert counts.min() > 0
    assert np.abs(points + counts * steps).sum(axis=0) == pytest.approx(1)


@pytest.mark.parametrize("ends", [(-1, 2), (40, 40.1), (-300, -299), (0, 1e-6)])
def test_a_cut_normal_is_drawn_however_far_out(ends):
    low, high = (np.full(2000, float(end)) for end in ends)
    draws = draw_between(np.random.default_rng(0), low, high)
    assert stats.kstest(draws, stats.truncnorm(*ends).cdf).pvalue > 1e-3


def test_T_is_written_with_the_digits_that_tell_it_from_one():
    written = [format_ratio(each) for each in (0.4126, 0.99871, 1.0, 1.0123, 31.4)]
    assert written == ["0.413", "0.9987", "1", "1.012", "31.4"]
