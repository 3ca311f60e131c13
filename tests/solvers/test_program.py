"""`gp_family.stan` has NumPy's log density and gradient, with every prior and each kind of axis."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from pystan_mix.solvers import frames
from pystan_mix.solvers.coordinates import Coordinates
from pystan_mix.solvers.nuts import TermsNuts
from tests.families import cases
from tests.families.test_programs import assert_same_density, log_jacobian, scalars_prior
from tests.solvers.dense import NORMAL_TERMS, TABLE, columns_of, prior_covariance
from tests.terms.models import stated

WITH_ALL_PRIORS = f"increasing(dose) + {NORMAL_TERMS}"
FORMULAS = {
    "normal": WITH_ALL_PRIORS,
    "poisson": WITH_ALL_PRIORS,
    "normal, varying": WITH_ALL_PRIORS,
    "categorical": NORMAL_TERMS,  # unordered classes have no monotone curve
}


@pytest.mark.parametrize("most_joint", [600, 0], ids=["joint axes", "lone axes"])
@pytest.mark.parametrize("name", FORMULAS)
def test_the_program_is_the_model(name, most_joint, monkeypatch):
    monkeypatch.setattr(frames, "_MOST_JOINT", most_joint)
    family = cases.CASES[name]
    found = stated(FORMULAS[name], TABLE, family)
    model = found.model
    priors = model.priors
    rng, _, _, y = cases.random_rows(family, len(TABLE), seed=1)
    # Any guide must give the same posterior. With so few rows, a varying noise is 0 at the mode.
    guide = replace(found.laplace(y), coefficients=rng.normal(0, 0.3, model.n_coefficients))
    axes = Coordinates.of(guide)
    assert (len(axes.frames[0].lengths) > 0) == (most_joint == 0)
    columns = columns_of(model, found.rows)
    is_positive = np.repeat(
        [placed.term.kind == "monotone" for placed in model.placed],
        [placed.term.width for placed in model.placed],
    )

    def expected(point):
        values = np.exp(point[: len(priors)])
        z = point[len(priors) :]
        coefficients = axes.coefficients(z, values)
        assert np.allclose(axes.free(coefficients, values), z)
        root = np.linalg.cholesky(prior_covariance(model, values))
        covariance = stats.Covariance.from_cholesky(root)
        total = stats.multivariate_normal.logpdf(coefficients, np.zeros(len(z)), covariance)
        total += log_jacobian(axes, values) + scalars_prior(priors, values)
        f = columns @ np.where(is_positive, np.abs(coefficients), coefficients)
        return total + cases.log_likelihood(family, y, f, priors.named(values), 0).sum()

    logs = rng.normal(np.log(priors.centre), 0.3, (3, len(priors)))
    points = np.c_[logs, rng.normal(size=(3, model.n_coefficients))]
    sampler = TermsNuts(guide, "double")
    assert_same_density(sampler.program, sampler.data(drawing=True), points, expected)
