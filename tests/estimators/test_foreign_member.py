"""A model from another library can be a stack's member, through `Forecaster` alone."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from sklearn.linear_model import BayesianRidge

from pystan_mix import StackedRegressor
from pystan_mix.core.forecaster import Forecaster
from pystan_mix.core.predictive import Predictive
from pystan_mix.core.rows import Rows
from pystan_mix.core.scaling import learn_scaling
from pystan_mix.estimators import jobs
from pystan_mix.families.normal import NORMAL
from pystan_mix.gp.family_choice import settled
from pystan_mix.report.layout import write_report
from pystan_mix.stack import fitting as stack
from pystan_mix.storage import saved
from pystan_mix.verdict.judge import judged

DRAWS = 400


@dataclass(frozen=True, eq=False, kw_only=True)
class Ridge(Forecaster):
    """scikit-learn's Bayesian ridge, on the powers of one input."""

    degree: int
    ridge: BayesianRidge
    n_draws = DRAWS

    @classmethod
    def fit(cls, job, degree, table):
        encoder, _, rows, _ = learn_scaling(job, table, "box", NORMAL)
        ridge = BayesianRidge(fit_intercept=False).fit(powers(rows, degree), rows.y)
        return cls(job=job, family=NORMAL, encoder=encoder, degree=degree, ridge=ridge)

    @property
    def nickname(self):
        return f"ridge of degree {self.degree}"

    def predictor(self):
        def law(rows):
            mean, sd = self.ridge.predict(powers(rows, self.degree), return_std=True)
            return Predictive.of(NORMAL, mean[None, :, None], {"noise": sd[:, None]})

        return law

    def mean_draws(self, rows, every=1, *, robust=None):
        rng = np.random.default_rng(0)
        coefficients = rng.multivariate_normal(self.ridge.coef_, self.ridge.sigma_, DRAWS)
        return (coefficients[::every] @ powers(rows, self.degree).T)[None]


def powers(rows, degree):
    return np.vander(rows.inputs[:, -1], degree + 1)


@pytest.fixture(scope="module")
def fit():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (200, 1))
    y = 3 * X[:, 0] ** 2 + rng.normal(0, 0.3, 200)
    job, table = jobs.task(StackedRegressor(random_state=0, progress=False), X, y)
    members = [
        stack.Member(None, job.settings, partial(Ridge.fit, job, degree), 0) for degree in (1, 2)
    ]
    return stack.fit(job, table, None, lambda *_: (members, settled(NORMAL)))


def test_the_better_one_gets_the_weight_and_makes_the_predictions(fit):
    rows = Rows.of(fit.encode(np.array([[-0.5], [0.0], [0.9]])))
    law = fit.predictor()(rows)
    assert fit.chosen.names == ["ridge of degree 1", "ridge of degree 2"]
    assert law.mean() == pytest.approx([0.75, 0, 2.43], abs=0.2)  # 4 standard errors at the edge
    assert law.sd() == pytest.approx([0.3] * 3, rel=4 / np.sqrt(2 * 200))
    assert fit.mean_draws(rows).mean(axis=(0, 1)) == pytest.approx(law.mean(), abs=0.02)


def test_it_is_judged_and_reported(fit, tmp_path):
    assert not judged(fit, fit.diagnosis).findings
    write_report(fit, tmp_path / "report.html")
    assert "ridge of degree 2" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_it_is_not_saved_unless_it_says_how(fit, tmp_path):
    with pytest.raises(ValueError, match="ridge of degree 1' cannot be saved"):
        saved.save(tmp_path / "model.nc", fit)
    assert not list(tmp_path.iterdir())
