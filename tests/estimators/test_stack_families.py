"""The stack's own choices, and the rows that it holds out together."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.model_selection import TimeSeriesSplit

from pystan_mix import (
    StackedClassifier,
    StackedRegressor,
    TruncatedGPClassifier,
    TruncatedGPRegressor,
    load,
)
from pystan_mix.core.held_out import Folds
from pystan_mix.core.rows import Rows
from pystan_mix.families.normal import NORMAL
from pystan_mix.stack.weights import Score, balanced_weights, stacking_weights
from tests.support import LIMIT

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore:Some predictions go beyond"
)
QUIET = {"random_state": 0, "progress": False}
X = np.random.default_rng(0).uniform(-1, 1, (150, 2))


def test_no_network_is_paid_for_where_a_line_will_do():
    y = X @ [2, -1] + np.random.default_rng(1).normal(0, 0.5, 150)
    model = StackedRegressor(**QUIET).fit(X, y)
    assert not any("network" in name for name in model.names_)
    assert (model.diagnose().verdict, model.diagnose().converged) == ("good", True)


def test_labels_are_pooled_as_probabilities_and_saved(tmp_path):
    truth = expit(3 * np.sin(3 * X[:, 0]))
    y = np.where(np.random.default_rng(1).random(150) < truth, "yes", "no")
    model = StackedClassifier(["linear", "gp", 4], warmup=60, draws=60, **QUIET).fit(X, y)
    each = np.array([member.predict_proba(X) for member in model.estimators_])
    assert model.predict_proba(X) == pytest.approx(np.tensordot(model.weights_, each, 1), abs=1e-3)
    assert np.abs(model.predict_proba(X)[:, 1] - truth).mean() < 0.1
    model.save(tmp_path / "model.nc")
    assert np.array_equal(load(tmp_path / "model.nc").predict(X), model.predict(X))
    model.report(tmp_path / "report.html")
    assert "could not draw" not in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_pooled_counts_stay_counts():
    exposure = np.random.default_rng(1).uniform(1, 3, 150)
    y = np.random.default_rng(2).poisson(exposure * np.exp(X[:, 0]))
    model = StackedRegressor(["linear", "gp"], **QUIET).fit(X, y, exposure=exposure)
    ends = model.predict_interval(X)
    assert model.family_ in ("poisson", "negative_binomial")
    assert ends.min() == 0
    assert np.array_equal(ends, ends.round())


def test_groups_are_held_out_together_and_expose_a_flattering_fit():
    rng = np.random.default_rng(1)
    groups = np.arange(150) // 5
    inputs = X[groups] + rng.normal(0, 0.01, X.shape)
    y = rng.normal(size=30)[groups] + rng.normal(0, 0.3, 150)

    def error(**given):
        model = StackedRegressor(["gp"], family="normal", **QUIET).fit(inputs, y, **given)
        return model.posterior_.checked.errors()[0]

    assert error(groups=groups) > 0.8 * y.std()
    folds = Folds.of(0, Rows(inputs, y, groups=groups), NORMAL)
    assert (pd.Series(folds.fold_of).groupby(groups).nunique() == 1).all()


def test_near_copies_share_a_fold():
    y = np.random.default_rng(1).normal(size=150)
    folds = Folds.of(0, Rows(np.r_[X, X.round(3)], np.r_[y, y.round(3)]), NORMAL)
    assert folds.by == "copies"
    assert np.array_equal(folds.fold_of[:150], folds.fold_of[150:])


@pytest.mark.parametrize("cv", [None, TimeSeriesSplit(3)])
def test_in_time_order_a_row_is_forecast_only_from_earlier_ones(cv):
    folds = Folds.of(0, Rows(X, X[:, 0], time=np.arange(150.0)), NORMAL, cv)
    assert len(folds.held) == (3 if cv else 5)
    assert all(folds.training(k).max() < held.min() for k, held in enumerate(folds.held))


@pytest.mark.parametrize("covariance", ["matern52", "matern32", "matern12", "mixed", "auto"])
def test_each_covariance_predicts_a_kinked_curve_with_calibrated_intervals(covariance):
    rng = np.random.default_rng(1)
    new = rng.uniform(-0.95, 0.95, (1000, 2))
    y, y_new = (np.abs(each[:, 0]) + rng.normal(0, 0.1, len(each)) for each in (X, new))
    model = TruncatedGPRegressor(covariance=covariance, method="exact", **QUIET).fit(X, y)
    found = model.evaluate(new, y_new)
    assert found["rmse"] < 0.12
    assert 0.83 < found["coverage"] < 0.96


def test_a_member_that_calls_the_hard_rows_noise_does_not_spoil_the_mean():
    rng = np.random.default_rng(0)
    hard = np.arange(400) < 40
    errors = rng.normal(0, np.where(hard, 0.3, 0.05)), rng.normal(0, np.where(hard, 5, 0.03))
    sds = 0.1, np.where(hard, 5, 0.03)
    scores = [Score(stats.norm.logpdf(e, 0, sd), e) for e, sd in zip(errors, sds, strict=True)]
    assert stacking_weights(np.array([each.log_density for each in scores]))[1] > 0.5
    weights = balanced_weights(scores)[0]
    assert np.std(weights @ errors) < 1.2 * errors[0].std()


def test_intervals_widen_with_the_prediction_when_no_member_knows_to(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (3600, 1))
    y = rng.normal(10 * X[:, 0], np.exp(1.2 * X[:, 0]))
    model = StackedRegressor(["linear"], family="normal", **QUIET).fit(X[:600], y[:600])
    low, high = model.predict_interval(X[600:]).T
    inside, third = (low < y[600:]) & (y[600:] < high), np.digitize(X[600:, 0], [-1 / 3, 1 / 3])
    assert all(0.85 < inside[third == k].mean() < 0.95 for k in range(3))
    model.save(tmp_path / "model.nc")
    assert np.array_equal(load(tmp_path / "model.nc").predict_interval(X[600:]), np.c_[low, high])


def test_a_long_tables_scales_are_tuned_on_rows_that_are_never_scored(monkeypatch):
    monkeypatch.setattr("pystan_mix.core.held_out.MOST_SCORED", 100)
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (300, 1))
    y = rng.normal(np.sin(4 * X[:, 0]), 0.2)
    member = TruncatedGPRegressor(method="exact", covariance="matern52")
    score = StackedRegressor([member], **QUIET).fit(X, y).posterior_.standings()[0]
    assert score.validation == "5 folds, with scales from the rows in no fold"
    assert score.rmse == pytest.approx(0.2, abs=LIMIT * 0.2 / np.sqrt(2 * 100))


@pytest.mark.parametrize("classes", [2, 3])
def test_timid_probabilities_are_sharpened_in_predictions_and_draws_alike(classes):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (400, 1))
    y = (4 * X * np.arange(classes) + rng.gumbel(size=(400, classes))).argmax(axis=1)
    timid = TruncatedGPClassifier(length_scale=1, amplitude=0.1, trend=False, method="exact")
    model = StackedClassifier([timid], **QUIET).fit(X, y)
    assert model.spread_ < 0.7
    each = model.predict_proba(X)
    assert each.sum(axis=1) == pytest.approx(1)
    assert model.evaluate(X, y)["log_score"] > model.estimators_[0].evaluate(X, y)["log_score"]
    drawn = model.posterior_.mean_draws(Rows.of(model.posterior_.encode(X)))[0].mean(axis=0)
    assert drawn == pytest.approx(each[:, 1] if classes == 2 else each, abs=0.01)


def test_a_member_with_a_wild_mean_leaves_the_others_weighed_by_their_errors():
    errors = np.random.default_rng(0).normal(size=200) * np.array([[1], [5], [1]])
    errors[2, 0] = 1e300
    weights, _ = balanced_weights([Score(np.zeros(200), each) for each in errors])
    assert weights[0] > 0.95


def test_a_price_whose_noise_vanishes_in_places_has_a_finite_mean():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (120, 3))
    y = np.exp(rng.normal(X[:, 0], np.where(X[:, 1] > 0, 0.5, 1e-6)))
    model = TruncatedGPRegressor(family="lognormal", noise="varying", method="exact", **QUIET)
    assert model.fit(X, y).predict(rng.uniform(-1.3, 1.3, (500, 3))).max() < 1e3 * y.max()
