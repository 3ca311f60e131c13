import numpy as np
import pytest
from scipy import linalg

from pystan_mix import theory

X, Y = [-1, -0.25, 0.5, 1.5], [-0.8, 0.1, 0.6, 0.4]


def test_reference_wasserstein_distance_and_rkhs_norm():
    terms = theory.gp_posterior_terms(X, Y, [0, 0.5, 0], 3, a=1, noise=0.5)
    assert terms.wasserstein == pytest.approx(0.08866038804, rel=1e-9)
    assert terms.posterior_tail == terms.truth_tail == 0
    mean = [0.07243317627, 0.2524573465, -0.04518640053]
    assert theory.gp_rkhs_norm(mean, a=1) ** 2 == pytest.approx(0.2817664636, rel=1e-9)


def test_rescaling_and_rate():
    assert theory.gp_rescaling(1000, 1) == pytest.approx(10)
    assert theory.gp_rescaling(10_000, 1, n_inputs=2) == pytest.approx(10)
    assert theory.gp_contraction_rate(100_000, 2) == pytest.approx(0.01)


@pytest.mark.parametrize(("n", "alpha", "a1", "a2"), [(1000, 1, 41, 26), (100_000, 2, 106, 76)])
def test_the_largest_levels_that_the_assumptions_allow(n, alpha, a1, a2):
    def at(k):
        return theory.gp_assumptions(n, k, a=theory.gp_rescaling(n, alpha))

    assert (at(a1).a1, at(a1 + 1).a1) == (True, False)
    assert (at(a2).a2, at(a2 + 1).a2) == (True, False)


@pytest.mark.parametrize("a", [0.05, 0.5, 20])
def test_the_grid_finds_the_largest_eigenfunction(a):
    largest = np.abs(theory.gp_eigenfunctions(np.linspace(0, 80, 200_001), 8, a=a)).max()
    expected = largest**2 * 8 * np.log(8) / 100
    assert theory.gp_assumptions(100, 8, a=a).a2_ratio == pytest.approx(expected, rel=1e-3)


def test_terms_of_the_whole_process_match_a_dense_posterior_and_bound_its_mass():
    rng, k, noise = np.random.default_rng(0), 6, 0.3
    truth, x = np.arange(1.0, 21) ** -2.5, rng.normal(size=300)
    phi = theory.gp_eigenfunctions(x, 60, a=1)
    y = phi[:, :20] @ truth + rng.normal(0, noise, len(x))
    terms = theory.gp_posterior_terms(x, y, truth, k, a=1, noise=noise, truncated=False)

    # Conditioning on y with the kernel itself, which involves no truncation.
    prior = noise**2 * theory.gp_eigenvalues(60, a=1)
    dense = noise**2 * (np.exp(-np.square(x[:, None] - x)) + np.eye(len(x)))
    gain = linalg.solve(dense, phi * prior).T
    mean, covariance = gain @ y, np.diag(prior) - gain @ (phi * prior)
    error = mean - np.r_[truth, np.zeros(40)]
    apart = linalg.sqrtm(covariance[:k, :k]) - noise / np.sqrt(len(x)) * np.eye(k)
    assert terms.wasserstein == pytest.approx(error[:k] @ error[:k] + np.square(apart).sum())
    assert terms.posterior_tail == pytest.approx(mean[k:] @ mean[k:] + covariance[k:, k:].trace())
    assert terms.risk == pytest.approx(error @ error + covariance.trace())

    distances = np.linalg.norm(rng.multivariate_normal(error, covariance, 4000), axis=1)
    for radius in (0.05, 0.1, 0.3, 1.0):
        assert (distances > radius).mean() <= sum(terms.bound(radius))
    assert sum(terms.bound(1.0)) < 0.1
    assert terms.bound(np.sqrt(terms.truth_tail) / 2) == (np.inf, np.inf)


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="x has 4 values but y has 3"):
        theory.gp_posterior_terms(X, Y[:3], [0], 3, a=1, noise=1)
    with pytest.raises(ValueError, match="limit is 4,096"):
        theory.gp_posterior_terms(X, Y, [0], 3, a=1e4, noise=1, truncated=False)
    with pytest.raises(ValueError, match="smoothness=0"):
        theory.gp_rescaling(10, 0)
