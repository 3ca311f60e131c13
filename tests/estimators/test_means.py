"""Predictions and effects are those of the mean of y, and all the answers describe one law."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

from pystan_mix import StackedRegressor, TruncatedGPRegressor, load

pytestmark = pytest.mark.filterwarnings("ignore")
QUIET = {"random_state": 0, "progress": False, "n_jobs": 1}
ROWS = 300


def skewed(name):
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"t": rng.integers(0, 2, ROWS), "x": rng.normal(size=ROWS)})
    t, x = X["t"].to_numpy(), X["x"].to_numpy()
    targets = {
        "tail": x + rng.normal(size=ROWS) + 12 * t * (rng.random(ROWS) < 0.12),
        "gamma": rng.gamma(0.6, 100 * np.exp(0.5 * t + 0.2 * x)),
        "lognormal": np.exp(0.3 * x + (0.4 + 0.8 * t) * rng.normal(size=ROWS)),
    }
    return X, targets[name]


@pytest.fixture(scope="module", params=["tail", "gamma", "lognormal"])
def stacked(request):
    X, y = skewed(request.param)
    return StackedRegressor(effort=0.2, **QUIET).fit(X, y), X, y


def difference_of_means(X, y):
    """Return the treatment's coefficient by least squares, and its sandwich error."""
    design = np.c_[X, np.ones(len(X))]
    influence = np.linalg.pinv(design)
    return influence[0] @ y, np.linalg.norm(influence[0] * (y - design @ (influence @ y)))


def test_predictions_average_to_y_and_the_effect_is_that_of_least_squares(stacked):
    model, X, y = stacked
    assert model.predict(X).mean() == pytest.approx(y.mean(), abs=y.std() / np.sqrt(ROWS))
    found, (estimate, error) = model.contrast("t", 0, 1).iloc[0], difference_of_means(X, y)
    assert found["mean"] == pytest.approx(estimate, abs=error)
    assert 0.75 < (found["upper"] - found["lower"]) / (2 * 1.645 * error) < 1.33
    assert "biased_mean" not in [each.code for each in model.diagnose().findings]


def test_every_answer_describes_one_law(stacked):
    model, X, y = stacked
    means = model.predict(X)
    treated, untreated = (model.predict(X.assign(t=t)).mean() for t in (1, 0))
    assert model.contrast("t", 0, 1)["mean"][0] == pytest.approx(treated - untreated)
    assert model.effect("t")["mean"].tolist() == pytest.approx([untreated, treated])
    assert means == pytest.approx(model.weights_ @ [m.predict(X) for m in model.estimators_])
    draws = model.predict_draws(X)[0].mean(axis=1)
    assert draws.mean() == pytest.approx(means.mean(), abs=4 * draws.std() / np.sqrt(500))

    data = model.to_arviz()
    new = data["posterior_predictive"]["y"].to_numpy()[0].mean(axis=1)
    assert new.mean() == pytest.approx(means.mean(), abs=4 * new.std() / np.sqrt(len(new)))
    each = data["log_likelihood"]["y"].to_numpy()[0]
    averaged = logsumexp(each, axis=0) - np.log(len(each))
    assert averaged.mean() == pytest.approx(model.log_predictive_density(X, y).mean(), abs=0.03)


def test_the_spread_reaches_the_likelihood_but_not_the_means(stacked, tmp_path):
    model, X, y = stacked
    model.save(tmp_path / "fit.nc")
    wider = load(tmp_path / "fit.nc")
    wider.spread_ = 3 * model.spread_
    assert wider.predict(X) == pytest.approx(model.predict(X))
    pd.testing.assert_frame_equal(wider.contrast("t", 0, 1), model.contrast("t", 0, 1))
    assert wider.predict_interval(X, of="mean") == pytest.approx(
        model.predict_interval(X, of="mean")
    )
    each = wider.to_arviz()["log_likelihood"]["y"].to_numpy()[0]
    averaged = logsumexp(each, axis=0) - np.log(len(each))
    assert averaged.mean() == pytest.approx(wider.log_predictive_density(X, y).mean(), abs=0.05)
    assert averaged.mean() < model.log_predictive_density(X, y).mean() - 0.1


@pytest.mark.parametrize(("name", "family"), [("tail", "normal"), ("gamma", "gamma")])
def test_one_model_passes_over_a_family_that_misses_the_mean(name, family):
    X, y = skewed(name)
    model = TruncatedGPRegressor(family="auto", method="exact", **QUIET).fit(X, y)
    estimate, error = difference_of_means(X, y)
    assert model.family_ == family
    assert model.contrast("t", 0, 1)["mean"][0] == pytest.approx(estimate, abs=error)
    assert not any("'auto'" in each.cure for each in model.diagnose().findings)


@pytest.mark.parametrize(("name", "family"), [("tail", "student_t"), ("gamma", "lognormal")])
@pytest.mark.parametrize("stack", [False, True])
def test_a_family_that_is_insisted_on_is_found_to_miss_the_mean(name, family, stack):
    X, y = skewed(name)
    model = TruncatedGPRegressor(family=family, method="exact", covariance="linear", **QUIET)
    model = StackedRegressor(["linear"], family=family, **QUIET) if stack else model
    findings = {each.code: each for each in model.fit(X, y).diagnose().findings}
    assert "family='auto'" in findings["biased_mean"].cure


@pytest.mark.parametrize("family", ["student_t", "lognormal"])
def test_a_family_that_is_right_is_not_accused(family):
    accused = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = np.c_[rng.integers(0, 3, 200), rng.normal(size=200)]
        errors = rng.standard_t(3, 200) if family == "student_t" else 0.8 * rng.normal(size=200)
        y = X.sum(axis=1) / 2 + errors
        model = TruncatedGPRegressor(family=family, method="exact", covariance="linear", **QUIET)
        model.fit(X, y if family == "student_t" else np.exp(y))
        accused += "biased_mean" in [each.code for each in model.diagnose().findings]
    assert accused <= 1  # at its error rate of 1%, two or more would come once in 60 times


def test_a_member_that_discounts_a_tail_may_sharpen_the_mean_but_gives_no_draws_of_it():
    # With next to no noise the line's errors are its own, and Student's t has nothing to discount.
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (120, 1))
    f = np.sin(3 * X[:, 0])
    curved = TruncatedGPRegressor(family="student_t", method="exact")
    stack = StackedRegressor(["linear", curved], random_state=0, progress=False)
    stack.fit(X, f + 0.01 * rng.normal(size=120))
    assert np.abs(stack.predict(X) - f).max() < 0.05
    assert stack.predict_frame(X)["mean"].to_numpy() == pytest.approx(stack.predict(X))
    assert not stack.datatree_["posterior"]["member"].any()
    assert stack.predict_draws(X).mean(axis=(0, 1)) == pytest.approx(stack.predict(X))


@pytest.mark.parametrize(("shape", "is_chosen"), [(4, True), (40, False)])
def test_a_weibull_is_chosen_only_if_it_is_not_brittle(shape, is_chosen):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (600, 1))
    y = np.exp(X[:, 0]) * rng.weibull(shape, 600)
    model = TruncatedGPRegressor(family="auto", method="exact", random_state=0, progress=False)
    assert ("So weibull" in model.fit(X, y).family_reason_) == is_chosen
