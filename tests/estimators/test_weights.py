"""A weight is a count or a sampling weight, and means the same to every answer."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import ndtri

from pystan_mix import (
    NetworkRegressor,
    StackedClassifier,
    StackedRegressor,
    TruncatedGPClassifier,
    TruncatedGPRegressor,
    load,
)

pytestmark = pytest.mark.filterwarnings("ignore")
QUIET = {"random_state": 0, "progress": False, "n_jobs": 1}


def gp(**changes):
    return TruncatedGPRegressor(method="exact", draws=1000, **QUIET).set_params(**changes)


def tabulation(seed):
    """Return the cells of dose × site × score, and how many people fell in each."""
    rng = np.random.default_rng(seed)
    people = pd.DataFrame({"dose": rng.integers(0, 6, 400), "site": rng.choice(["n", "s"], 400)})
    people["y"] = rng.poisson(1 + people["dose"] * (people["site"] == "n") / 2)
    cells = people.value_counts().reset_index()
    return cells[["dose", "site"]], cells["y"], cells["count"]


MODELS = {
    "hermite": lambda: gp(repeats="keep", draws=200),
    "matern": lambda: gp(repeats="keep", draws=200, covariance="matern32"),
    "poisson": lambda: gp(family="poisson", draws=200),
    "labels": lambda: TruncatedGPClassifier(method="exact", draws=200, **QUIET),
    "stack": lambda: StackedRegressor(["linear", "gp"], family="counts", draws=200, **QUIET),
}


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=2)
@given(seed=st.integers(0, 1000))
def test_a_table_of_counts_gives_all_the_answers_of_its_long_form(name, seed):
    X, y, counts = tabulation(seed)
    lines = np.repeat(np.arange(len(y)), counts)
    X_long, y_long = X.iloc[lines].reset_index(drop=True), y.iloc[lines].reset_index(drop=True)
    short = MODELS[name]().fit(X, y, sample_weight=counts)
    long = MODELS[name]().fit(X_long, y_long)

    def answers(model):
        return [
            pd.DataFrame(model.log_predictive_density(X, y)),
            model.effect("dose"),
            model.contrast("dose", step=1, by="site"),
            model.contrast("site", "n", "s", by="dose"),
            model.importance(),
        ]

    for ours, theirs in zip(answers(short), answers(long), strict=True):
        pd.testing.assert_frame_equal(ours, theirs, rtol=1e-6)
    ours, theirs = short.evaluate(X, y, sample_weight=counts), long.evaluate(X_long, y_long)
    assert ours.drop("crps", errors="ignore").to_dict() == pytest.approx(
        theirs.drop("crps", errors="ignore").to_dict()  # which is a Monte Carlo estimate
    )
    assert short.score(X, y, counts) == pytest.approx(long.score(X_long, y_long))
    found = [[(each.code, each.level) for each in m.diagnose().findings] for m in (short, long)]
    assert found[0] == found[1]
    assert (short.weighting_, short.posterior_.rows_used) == ("counts", 400)


@pytest.mark.parametrize("total", [3000, 3_000_000])
@pytest.mark.parametrize("covariance", ["squared_exponential", "matern52"])
def test_the_noise_of_a_tabulation_is_that_within_its_cells(covariance, total):
    x, offset = np.repeat(np.arange(10.0), 3), np.tile([-1.0, 0.0, 1.0], 10)
    counts = np.tile([1, 2, 1], 10) * total // 40
    model = gp(covariance=covariance).fit(x[:, None], np.round(x / 3) + offset, counts)
    assert model.predict([[4.0]], return_std=True)[1][0] == pytest.approx(np.sqrt(0.5), rel=0.03)
    assert model.posterior_.rows_used == total


def test_effects_of_millions_average_over_the_people_and_not_the_lines():
    cells = pd.DataFrame({"big": [1, 1, 1, 1, 0, 0, 0, 0], "offer": [0, 0, 1, 1] * 2})
    counts = np.array([8100, 900, 8100, 900, 800, 200, 300, 700]) * 1000
    model = TruncatedGPClassifier(method="exact", **QUIET).fit(cells, [0, 1] * 4, counts)
    assert model.contrast("offer", 0, 1)["mean"][0] == pytest.approx(0.1 * 0.5, abs=0.002)


def test_a_column_that_names_each_line_is_still_dropped_once_the_lines_are_repeated():
    X, y, counts = tabulation(0)
    X = X.assign(name=[f"cell {k}" for k in X.index], cell_id=X.index)
    for model in (gp(), gp(family="poisson")):
        columns = model.fit(X, y, sample_weight=counts).posterior_.encoder.columns
        assert [each.kind for each in columns] == ["number", "category", "dropped", "dropped"]


def test_an_error_names_the_line_of_the_table_and_not_of_its_long_form():
    with pytest.raises(ValueError, match="in row 2 "):
        gp(family="poisson").fit([[0], [1], [2], [3]], [1, 2, 0.5, 3], [5, 5, 5, 5])


def survey(rows=600):
    """The treated are oversampled, and the rows that stand for many vary more."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"t": rng.integers(0, 2, rows), "x": rng.uniform(-1, 1, rows)})
    scarce = rng.random(rows) < 0.3
    weights = np.where(X["t"], 10.5, 63.0) * np.where(scarce, 3, 1)
    return X, X["x"] + 0.5 * X["t"] + np.where(scarce, 2, 0.5) * rng.normal(size=rows), weights


def sandwich_error(X, y, weights):
    design = np.c_[X, np.ones(len(X))]
    influence = np.linalg.solve(design.T * weights @ design, design.T * weights)
    return np.linalg.norm(influence[0] * (y - design @ (influence @ y))), influence[0] @ y


SURVEY_MODELS = {
    "linear": lambda: gp(covariance="linear"),
    "network": lambda: NetworkRegressor(
        4, variation=6, gain=1, chains=2, warmup=200, draws=500, **QUIET
    ),
    "stack": lambda: StackedRegressor(["linear", "gp"], family="normal", **QUIET),
}


@pytest.mark.parametrize("name", SURVEY_MODELS)
def test_sampling_weights_give_the_interval_of_a_robust_survey_fit(name):
    X, y, weights = survey()
    error, estimate = sandwich_error(X, y, weights)
    model = SURVEY_MODELS[name]().fit(X, y, sample_weight=weights)
    found = model.contrast("t", 0, 1).iloc[0]
    # A quantile of 500 draws is off by 4% of the width. The posterior's own is 25% too wide.
    assert found["upper"] - found["lower"] == pytest.approx(2 * ndtri(0.95) * error, rel=0.14)
    assert found["mean"] == pytest.approx(estimate, abs=0.5 * error)
    assert model.weighting_ == "sampling"


def test_a_curves_robust_variance_is_the_sandwich_of_its_rows_and_its_prior():
    X, y, weights = survey(300)
    fixed = {"length_scale": 0.7, "amplitude": 0.8, "noise": 1.2, "scale": False, "n_terms": 40}
    model = gp(trend=False, **fixed).fit(X, y, weights)
    x, scaled = X.to_numpy(float), weights * weights.sum() / (weights @ weights)
    kernel = 0.8**2 * np.exp(-0.5 * np.square((x[:, None] - x) / 0.7).sum(axis=2))
    gain = kernel @ np.linalg.inv(kernel + np.diag(1.2**2 / scaled))
    missed = np.eye(300) - gain
    squares = np.square(missed @ y) + np.diag(gain) * 1.2**2
    variances = np.diag(missed @ kernel @ missed.T) + np.square(gain) @ squares
    ratios = model.predict_draws(X)[0].var(axis=0) / variances
    one = pytest.approx(1, abs=4 * np.sqrt(2 / 1000))
    assert ratios.mean() == one
    assert np.mean(np.diag(missed @ kernel) / variances) != one  # the posterior's own would fail


def test_the_interval_of_a_mean_is_robust_too_and_is_saved(tmp_path):
    X, y, weights = survey()
    model, at = gp(covariance="linear").fit(X, y, weights), pd.DataFrame({"t": [1], "x": [0.0]})
    design = np.c_[X, np.ones(len(X))]
    influence = np.array([1, 0, 1]) @ np.linalg.solve(
        design.T * weights @ design, design.T * weights
    )
    error = np.linalg.norm(influence * (y - model.predict(X)))
    model.save(tmp_path / "fit.nc")
    for each in (model, load(tmp_path / "fit.nc")):
        width = np.ptp(each.predict_interval(at, of="mean"))
        assert width == pytest.approx(2 * ndtri(0.95) * error, rel=0.12)


def test_only_the_ratios_of_sampling_weights_matter():
    X, y, weights = survey(100)
    fits = [gp(weighting="sampling").fit(X, y, factor * weights) for factor in (1e-6, 2000)]
    pd.testing.assert_frame_equal(*(each.contrast("t", 0, 1) for each in fits), rtol=1e-3)
    equal = gp().fit(X, y, np.full(100, 812.5))
    assert np.array_equal(equal.predict(X), gp().fit(X, y).predict(X))


@pytest.mark.parametrize("discrete", [False, True])
def test_large_whole_weights_on_individuals_are_ambiguous(discrete):
    X, y, weights = survey(100)
    X, y = (X[["t"]], (y > 0) * 1) if discrete else (X, y)
    with pytest.raises(ValueError, match=r"weighting='sampling'.*weighting='counts'"):
        gp().fit(X, y, np.round(20 * weights))


@pytest.mark.parametrize("covariance", ["squared_exponential", "matern52"])
def test_small_counts_on_individuals_do_not_make_the_fit_follow_the_noise(covariance):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (150, 2))
    model = gp(covariance=covariance).fit(X, rng.normal(X[:, 0], 0.5), rng.integers(1, 4, 150))
    assert np.std(model.predict(X) - X[:, 0]) < 0.25  # following it would give the noise's 0.5


def test_small_counts_on_individuals_are_named_as_the_cause_of_the_copies():
    X, y, _ = survey(60)
    (finding,) = [
        each
        for each in gp().fit(X, y, np.full(60, 3)).diagnose().findings
        if each.code == "dependent_rows"
    ]
    assert "weighting='sampling'" in finding.cure


def test_a_stack_never_forecasts_a_line_from_its_own_copies():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(80, 3)), rng.random(80) < 0.5
    model = StackedClassifier(["linear", "gp"], **QUIET).fit(X, y, np.full(80, 6))
    assert model.datatree_["validation"]["log_density"][-1].mean() < np.log(0.55)


def test_each_part_of_an_answer_is_weighted():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"sign": np.tile([1, -1], 60), "site": np.repeat(["n", "s"], 60)})
    X["x"], X["w"] = rng.uniform(0, 1, 120), np.where(X["sign"] > 0, 1.5, 0.5)
    y = 4 * X["sign"] * X["x"] + 0.05 * rng.normal(size=120)
    model = gp().fit(X, y, sample_weight="w")
    for rows in (None, X):
        found = model.contrast("x", 0.25, 0.75, X=rows, by="site")["mean"]
        assert found.tolist() == pytest.approx([1, 1], abs=0.1)


def test_a_bad_weighting_is_refused():
    with pytest.raises(ValueError, match="weighting"):
        gp(weighting="survey").fit(*survey(30))
