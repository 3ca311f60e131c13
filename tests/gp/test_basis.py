import itertools

import numpy as np
import pytest
from scipy import optimize, stats

from pystan_mix import theory
from pystan_mix.core.rows import Rows
from pystan_mix.gp.evidence import Evidence, Target
from pystan_mix.gp.truncated_evidence import truncated_evidence
from pystan_mix.solvers.closed_form import log_evidence
from pystan_mix.solvers.sums import Spectrum
from pystan_mix.terms.hermite import Hermite
from tests.gp.examples import dense_process, wavy


def basis_of(lengths, n_terms):
    d = len(lengths)
    first = Hermite(np.zeros(d), np.ones(d), 0.25, np.array(lengths), np.zeros((1, d), int))
    return first.leading(n_terms)


@pytest.mark.parametrize("lengths", [[0.5, 1.0, 3.0], [1.0, 1.0, 1.0], [900.0, 1.0, 0.8]])
def test_the_terms_are_those_of_largest_eigenvalue(lengths):
    basis = basis_of(lengths, 100)
    each = [theory.gp_eigenvalues(40, a=a) for a in basis.rates]
    grid = sorted(map(np.prod, itertools.product(*each)), reverse=True)
    np.testing.assert_allclose(basis.eigenvalues, grid[:100], rtol=1e-5)
    assert len(np.unique(basis.degrees, axis=0)) == 100


def test_many_inputs_need_no_grid():
    degrees = basis_of([20.0] * 300, 1000).degrees
    assert np.bincount(degrees.sum(axis=1)).tolist() == [1, 300, 699]


def test_terms_are_products_of_the_inputs_own():
    basis, (X, _) = basis_of([0.7, 2.0, 1.1, 50.0], 200), wavy(9, 4)
    expected = np.sqrt(basis.eigenvalues)
    for x, a, degrees in zip(X.T, basis.rates, basis.degrees.T, strict=True):
        expected = expected * theory.gp_eigenfunctions(x, 40, a=a)[:, degrees]
    np.testing.assert_allclose(basis.eigenfunctions(X).T, expected, atol=1e-14)


def test_omitted_share_runs_from_nothing_to_everything():
    basis = basis_of([1.0, 1.0], 600)
    columns = basis.columns(Rows.of(np.array([[0.3, -0.5], [0, 30], [1e6, 0]])))
    np.testing.assert_allclose(basis.unseen(columns), [0, 1, 1], atol=1e-9)


@pytest.mark.parametrize(("n", "k"), [(20, 40), (60, 15)])
def test_evidences_and_their_gradients(n, k):
    (X, y), lengths = wavy(n, 3), [0.8, 1.5, 1.1]
    basis, point = basis_of(lengths, k), np.log([*lengths, 1.3, 0.4])
    G = basis.eigenfunctions(X).T
    truncated = stats.multivariate_normal(cov=1.3**2 * G @ G.T + 0.16 * np.eye(n)).logpdf(y)
    full = dense_process(X, y, lengths, 1.3, 0.4).log_marginal_likelihood_value_
    spectrum = Spectrum.empty(k).with_rows(basis, Rows(X, y))
    whole = Evidence("squared_exponential", X, [Target(y, np.ones(n))], np.zeros((n, n)))
    for evidence, at, expected in [
        (whole, point, full + n * np.log(2 * np.pi) / 2),
        (lambda p: truncated_evidence(basis, X, y, p), point, truncated),
        (lambda p: log_evidence(spectrum, p), point[-2:], truncated),
    ]:
        value, gradient, *_ = evidence(at)
        assert value == pytest.approx(expected, abs=1e-6)
        numeric = optimize.approx_fprime(at, lambda p, evidence=evidence: evidence(p)[0])
        np.testing.assert_allclose(gradient, numeric, atol=1e-4)


@pytest.mark.parametrize(("n", "k"), [(20, 40), (60, 15)])
def test_the_truncated_information_is_that_of_the_dense_covariance(n, k):
    X, y = wavy(n, 3)
    point = np.log([0.8, 1.5, 1.1, 1.3, 0.4])
    basis = basis_of(np.exp(point[:3]), k)

    def covariance(logs):
        *lengths, amplitude, noise = np.exp(logs)
        G = basis.eigenfunctions(X, np.array(lengths))
        return amplitude**2 * G.T @ G + noise**2 * np.eye(n)

    weights = np.linalg.solve(covariance(point), y)
    changes = optimize.approx_fprime(point, lambda logs: covariance(logs) @ weights)
    expected = changes.T @ np.linalg.solve(covariance(point), changes) / 2
    found = truncated_evidence(basis, X, y, point).information
    np.testing.assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.parametrize("cuts", [[], [5], [5, 12, 30], [25, 26]])
def test_statistics_add_up_in_any_batches(cuts):
    basis, (X, y) = basis_of([0.8, 1.5], 20), wavy(50, 2)
    spectrum = Spectrum.empty(20)
    for rows in np.split(np.arange(50), cuts):
        spectrum = spectrum.with_rows(basis, Rows(X[rows], y[rows]))
    sums, G = spectrum.sums(), basis.eigenfunctions(X).T
    np.testing.assert_allclose(sums.gram, G.T @ G, atol=1e-12)
    np.testing.assert_allclose(sums.cross, G.T @ y, atol=1e-12)
    assert (sums.squares, sums.rows) == (pytest.approx(y @ y), 50)
