import itertools

import numpy as np
import pytest
from scipy import special, stats

from pystan_mix import theory
from pystan_mix.theory.gp_mercer import Constants, scaled_term_slopes, scaled_terms

# The reference values were computed independently, in 30-digit arithmetic.
close = lambda value: pytest.approx(value, rel=1e-9)  # noqa: E731


def test_reference_values_at_a_equal_to_one():
    assert Constants.of(1.0, 0.25).c == close(0.75)
    assert theory.gp_truncation_error(1, a=1) == close(0.5)
    assert theory.gp_eigenvalues(6, a=1)[5] == close(0.015625)
    phi = theory.gp_eigenfunctions([0.7, -0.3], 80, a=1)
    assert phi[0, [0, 1, 5]] == close([1.030097103, 1.248926363, 0.2805693178])
    kernel = np.cumsum(theory.gp_eigenvalues(80, a=1) * phi[0] * phi[1])
    assert kernel[[5, -1]] == close([0.3683647191, 0.3678794412])


def test_reference_values_at_large_a():
    assert theory.gp_truncation_error(1, a=10) == close(0.9317451415)
    assert theory.gp_truncation_error(41, a=10) == close(0.05510393469)
    assert theory.gp_eigenfunctions(3, 201, a=10)[0, 200] == close(5.540082073)


def test_a_term_survives_the_underflow_of_the_first():
    phi = theory.gp_eigenfunctions([3, 0.1], 1301, a=200)
    assert phi[0, 0] == 0
    assert phi[0, 1300] == close(-5.863737586)
    scaled = scaled_terms(np.array([3, 0.1]), 1301, 200, 0.25)
    assert scaled[1300] == close(np.sqrt(theory.gp_eigenvalues(1301, a=200)[-1]) * phi[:, 1300])


def test_omitted_mass_of_several_inputs():
    eigenvalues = theory.gp_eigenvalues(11, a=1)
    grid = [J for J in itertools.product(range(11), repeat=3) if sum(J) <= 10]
    assert 1 - eigenvalues[grid].prod(axis=1).sum() == close(0.01123046875)
    assert theory.gp_truncation_error(11, a=1, n_inputs=3) == close(0.01123046875)


@pytest.mark.parametrize(("a", "b", "k"), [(1, 0.25, 80), (5, 0.25, 300), (0.3, 1, 30)])
def test_the_eigenfunctions_are_orthonormal_under_the_design(a, b, k):
    x = np.linspace(-14, 14, 8001) / np.sqrt(4 * b)
    weights = stats.norm.pdf(x, scale=0.5 / np.sqrt(b)) * (x[1] - x[0])
    phi = theory.gp_eigenfunctions(x, k, a=a, b=b)
    np.testing.assert_allclose(phi.T * weights @ phi, np.eye(k), atol=1e-10)


def test_the_recurrence_agrees_with_the_hermite_polynomials():
    x, j, c = np.linspace(-3, 3, 7)[:, None], np.arange(25), 0.75
    norm = (c / 0.25) ** 0.25 / np.sqrt(2.0**j * special.factorial(j))
    expected = norm * np.exp(-0.5 * x**2) * special.eval_hermite(j, np.sqrt(2 * c) * x)
    np.testing.assert_allclose(theory.gp_eigenfunctions(x[:, 0], 25, a=1), expected, atol=1e-11)


@pytest.mark.parametrize("a", [1e-200, 1e-9, 1.0, 1e9, 1e200])
def test_scaled_terms_never_hold_more_than_the_prior(a):
    terms = scaled_terms(np.array([0, 1, -40, 1e6, -1e300]), 200, a, 0.25)
    assert (np.square(terms).sum(axis=0) <= 1 + 1e-12).all()


def test_slopes_match_finite_differences():
    x, step = np.linspace(-3, 3, 9), 1e-6
    up, at, down = (scaled_terms(x, 20, 0.8 * np.exp(h), 0.4) for h in (step, 0, -step))
    slopes = scaled_term_slopes(x, np.arange(20), at, np.roll(at, 1, axis=0), 0.8, 0.4)
    np.testing.assert_allclose(slopes, (up - down) / (2 * step), atol=1e-8)


def test_the_rkhs_norm_of_a_kernel_section_is_one():
    theta = theory.gp_eigenvalues(90, a=1) * theory.gp_eigenfunctions(0.4, 90, a=1)[0]
    assert theory.gp_rkhs_norm(theta, a=1) == close(1)
    assert theory.gp_rkhs_norm([1] + [0] * 5000, a=1) == close(np.sqrt(2))
    assert theory.gp_rkhs_norm([0] * 5000 + [1], a=1) == np.inf


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda: theory.gp_eigenvalues(0, a=1), "n_terms"),
        (lambda: theory.gp_eigenvalues(3, a=-1), "a=-1"),
        (lambda: theory.gp_eigenvalues(3, a=[1, 2]), "a has shape"),
        (lambda: theory.gp_eigenfunctions([np.nan], 3, a=1), "x of shape"),
        (lambda: theory.gp_truncation_error(3, a=1, b=0), "b=0"),
    ],
)
def test_bad_arguments_are_named(call, named):
    with pytest.raises(ValueError, match=named):
        call()
