"""The factor of a precision in blocks gives what dense linear algebra gives."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy import stats

from pystan_mix.core.model import Design
from pystan_mix.solvers.precision import Blocks, Factor, PriorPrecision
from tests.families.cases import CASES
from tests.solvers.dense import NORMAL_TERMS, TABLE, columns_of, prior_covariance, random_values
from tests.support import LIMIT
from tests.terms.models import stated

MODELS = {
    "dense terms": ("normal", "x + season(time, 4)"),
    "sparse terms": ("normal", NORMAL_TERMS),
    "three classes, dense": ("categorical", "x + season(time, 4)"),
    "three classes, sparse": ("categorical", NORMAL_TERMS),
    "sparse terms in one function of two": ("normal, varying", NORMAL_TERMS),
}


class Case(NamedTuple):
    design: Design
    factor: Factor
    precision: np.ndarray


@pytest.fixture(scope="module", params=MODELS)
def case(request):
    family, formula = MODELS[request.param]
    model, rows, _ = stated(formula, TABLE, CASES[family])
    rng = np.random.default_rng(0)
    values = random_values(model, rng)
    roots = rng.normal(size=(len(model.terms), 3, len(rows)))
    information = np.einsum("jan,kan->jkn", roots, roots)

    design = model.design(rows)
    factor = Factor.of(Blocks.gram(design, information).plus(PriorPrecision.of(model, values)))
    columns = columns_of(model, rows)
    gram = np.einsum("jna,jkn,knb->ab", columns, information, columns, optimize=True)
    return Case(design, factor, gram + np.linalg.inv(prior_covariance(model, values)))


@pytest.mark.parametrize("shape", [(), (3,)], ids=["a vector", "a matrix"])
def test_it_solves(case, shape):
    pulls = np.random.default_rng(1).normal(size=(len(case.precision), *shape))
    assert np.allclose(case.factor.solve(pulls), np.linalg.solve(case.precision, pulls), atol=1e-9)


def test_its_log_determinant(case):
    assert case.factor.log_determinant == pytest.approx(np.linalg.slogdet(case.precision)[1])


def test_its_draws_have_the_inverse_as_their_covariance(case):
    count = 10_000
    draws = case.factor.offsets(np.random.default_rng(2), count)
    whitened = draws @ np.linalg.cholesky(case.precision)
    identity = np.eye(len(case.precision))
    z = (whitened.T @ whitened / count - identity) / np.sqrt((1 + identity) / count)
    z = z[np.tril_indices(len(z))]
    # The largest of so many errors is held to the chance that LIMIT gives to one.
    assert np.abs(z).max() < stats.norm.isf(stats.norm.sf(LIMIT) / len(z))
    assert np.mean(z**2) == pytest.approx(1, abs=LIMIT * np.sqrt(2 / len(z)))


def test_the_variances_of_f(case):
    columns = columns_of(case.design.model, case.design.rows)
    expected = np.einsum("jna,kna->jkn", columns @ np.linalg.inv(case.precision), columns)
    assert np.allclose(case.factor.variances(case.design, jointly=True), expected, atol=1e-9)
    each_alone = case.factor.variances(case.design, jointly=False)
    assert np.allclose(each_alone.diagonal(), expected.diagonal(), atol=1e-9)
