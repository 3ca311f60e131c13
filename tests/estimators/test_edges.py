"""At the edge of what a fit can do, it still answers, and says only what happened."""

import numpy as np
import pandas as pd
import pytest

from pystan_mix import (
    StackedRegressor,
    TruncatedGPClassifier,
)
from pystan_mix.solvers import laplace
from tests.estimators.claims import CLAIMS, QUIET, ROWS, TABLE, X, line


def test_a_climb_that_gave_up_is_not_called_converged(monkeypatch, tmp_path):
    assert line(family="poisson").fit(X, CLAIMS).diagnose().converged
    monkeypatch.setattr(laplace.Laplace, "log_joint", lambda _: 0.0)  # no step is then uphill
    with pytest.warns(UserWarning, match="NOT converged"):
        model = line(family="poisson").fit(X, CLAIMS)
    model.report(tmp_path / "report.html")
    assert "No, short of the mode" in (tmp_path / "report.html").read_text(encoding="utf-8")
    found = model.diagnose()
    assert found.verdict == "bad"
    assert "mode_not_found" in [each.code for each in found.findings]
    with pytest.warns(UserWarning, match="NOT converged"):
        stack = StackedRegressor(["linear"], family="poisson", **QUIET).fit(X, CLAIMS)
    assert ("mode_not_found", "care") in [(f.code, f.level) for f in stack.diagnose().findings]


@pytest.mark.filterwarnings("ignore::pystan_mix.ExtrapolationWarning")
@pytest.mark.parametrize("family", ["normal", "student_t", "lognormal", "gamma"])
def test_a_far_row_has_an_answer_under_a_varying_noise(family):
    y = 5 + TABLE["x"] * np.random.default_rng(1).normal(size=ROWS)
    model = line(family=family, noise="varying").fit(X, y)
    found = model.predict_frame(pd.DataFrame({"x": [-1e9, -1e4, 1e4, 1e9]}))
    assert not found.isna().any(axis=None)
    assert (found["lower"] <= found["upper"]).all()


def test_the_automatic_terms_of_fifty_classes_are_within_the_limit():
    x = np.random.default_rng(0).normal(size=(300, 1))
    y = np.argsort(np.argsort(x[:, 0])) // 6
    model = TruncatedGPClassifier(method="exact", length_scale=3.0, amplitude=1.0, **QUIET)
    assert model.fit(x, y).predict_proba(x[:1]).shape == (1, 50)


def test_the_verdict_claims_only_the_families_that_were_tried():
    y = np.exp(3 * TABLE["x"] + np.random.default_rng(1).normal(size=ROWS))
    found = StackedRegressor([line()], **QUIET).fit(X, y).diagnose()
    assert not any("was tried" in note for note in found.notes)
    assert "Add a member" in found.findings[0].cure
