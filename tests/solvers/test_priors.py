"""Each prior of a term's coefficients is the multivariate normal law that it says it is."""

import numpy as np
import pytest
from scipy import sparse, stats

from pystan_mix.core.coefficient_priors import NEW_SERIES, Correlated, Independent, Markov, Positive
from pystan_mix.core.priors import Parameter
from tests.solvers.dense import covariance_of


def parameters(count):
    return tuple(Parameter(f"scalar {place}", 1.0) for place in range(count))


GAPS = np.array([NEW_SERIES, 1, 0.25, 3, NEW_SERIES, NEW_SERIES, 2, 1])
PRIORS = {
    "no scale": Independent(5, ()),
    "a scale": Independent(5, parameters(1)),
    "positive": Positive(5, parameters(1)),
    "blocks of 1": Correlated(4, parameters(1)),
    "blocks of 2": Correlated(6, parameters(3)),
    "blocks of 4": Correlated(12, parameters(10)),
    "three series": Markov(len(GAPS), parameters(2), GAPS),
}
each_prior = pytest.mark.parametrize("prior", PRIORS.values(), ids=list(PRIORS))


@each_prior
def test_the_log_density_is_scipys_at_each_draw(prior):
    rng = np.random.default_rng(0)
    values = rng.lognormal(0, 0.7, (2, 3, len(prior.parameters)))
    coefficients = rng.normal(size=(2, 3, prior.width))
    found = prior.log_density(coefficients, values) - prior.width * np.log(2 * np.pi) / 2
    for draw in np.ndindex(2, 3):
        law = stats.multivariate_normal(cov=covariance_of(prior, values[draw]))
        assert found[draw] == pytest.approx(law.logpdf(coefficients[draw]), rel=1e-9)


@each_prior
def test_the_precision_is_the_inverse_of_the_covariance(prior):
    values = np.random.default_rng(1).lognormal(0, 0.7, len(prior.parameters))
    covariance = covariance_of(prior, values)
    entries = prior.precision(values)
    precision = sparse.coo_array((entries.values, (entries.rows, entries.columns))).toarray()
    assert precision @ covariance == pytest.approx(np.eye(prior.width), abs=1e-9)
    assert entries.log_determinant == pytest.approx(-np.linalg.slogdet(covariance)[1])
