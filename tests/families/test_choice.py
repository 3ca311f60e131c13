"""family="auto" finds the kind of target, and scores densities and probabilities on one scale."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.preprocessing import minmax_scale

from pystan_mix import StackedRegressor, TruncatedGPRegressor, load
from pystan_mix.core.predictive import Predictive
from pystan_mix.core.rows import Rows
from pystan_mix.diagnostics import one_scale
from pystan_mix.families.normal import normals
from tests.families.cases import CASES
from tests.support import LIMIT

pytestmark = pytest.mark.filterwarnings("ignore")
ROWS = 250
QUIET = {"random_state": 0, "progress": False}
X = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (ROWS, 2)), columns=["a", "b"])
A, B = X.to_numpy().T
TRIALS = np.random.default_rng(1).integers(5, 40, ROWS)


def proportions(rng):
    return rng.beta(5 * expit(1 + 1.5 * A), 5 * expit(-1 - 1.5 * A))


def costs(rng):
    return rng.gamma(2, 50 * np.exp(A)) * (rng.random(ROWS) > expit(2 * B))


# Each target, with the families that describe it, and whether they need a function for zeros.
TARGETS = {
    "proportions": (proportions, ["beta"], False),
    "proportions with ends": (
        lambda rng: rng.normal(0.5 + 0.4 * A, 0.2).clip(0, 1),
        ["beta"],
        False,
    ),
    "costs with zeros": (costs, ["gamma", "weibull"], True),
    "whole costs with zeros": (lambda rng: (20 * costs(rng)).round(), ["gamma", "weibull"], True),
    "counts": (lambda rng: rng.poisson(np.exp(0.5 + A)), ["poisson"], False),
    "clumped counts": (
        lambda rng: rng.poisson(rng.gamma(1.5, 2 * np.exp(A))),
        ["negative_binomial"],
        False,
    ),
    "inflated counts": (
        lambda rng: rng.poisson(np.exp(1.8 + A / 2)) * (rng.random(ROWS) > expit(B)),
        ["poisson"],
        True,
    ),
    "0 and 1": (lambda rng: rng.random(ROWS) < expit(2 * A), ["binomial"], False),
    "years": (lambda rng: rng.normal(1990 + 8 * A, 5).round(), ["normal"], False),
    "rounded pulses": (lambda rng: rng.normal(72 + 6 * A, 5).round(), ["normal"], False),
    "rescaled to 0 and 1": (
        lambda rng: minmax_scale(rng.normal(0.3 * A, 1)),
        ["normal", "beta"],
        False,
    ),
}


@pytest.mark.parametrize("kind", TARGETS)
def test_the_stack_finds_the_family_stays_in_its_support_and_averages_to_y(kind, tmp_path):
    draw, families, zeros = TARGETS[kind]
    y = draw(np.random.default_rng(2)).astype(float)
    StackedRegressor(["linear"], **QUIET).fit(X, y).save(tmp_path / "model.nc")
    model = load(tmp_path / "model.nc")
    assert model.family_ in families, model.family_reason_
    assert model.zeros_ == zeros
    assert model.diagnose().verdict == "good"
    predicted = model.predict_frame(X)
    assert predicted["lower"].min() >= 0
    assert predicted["upper"].max() <= (1 if y.max() <= 1 else np.inf)
    errors = predicted["mean"] - y
    assert abs(errors.mean()) < LIMIT * stats.sem(errors) / 4  # these rows are its own


@pytest.mark.parametrize(("precision", "family"), [(1e6, "binomial"), (4, "beta_binomial")])
def test_trials_are_read_from_their_column_and_multiply_the_prediction(precision, family):
    rng = np.random.default_rng(3)
    y = rng.binomial(TRIALS, rng.beta(precision * expit(A), precision * expit(-A)))
    table = X.assign(n=TRIALS)
    model = StackedRegressor(["linear"], **QUIET).fit(table, y, trials="n")
    assert (model.family_, model.feature_names_in_.tolist()) == (family, ["a", "b"])
    assert model.predict(table) == pytest.approx(TRIALS * model.predict(X, trials=1))
    assert (model.predict_interval(table, 0.999)[:, 1] <= TRIALS).all()
    effect = model.contrast("a", -0.5, 0.5).iloc[0]
    assert abs(effect["mean"] - (expit(0.5) - expit(-0.5))) < effect["upper"] - effect["lower"]
    with pytest.warns(
        UserWarning, match="no column 'n', so the predictions are for a single trial"
    ):
        model.predict(X)
    with pytest.warns(UserWarning, match="not whole in 1 row"):
        assert np.isnan(model.predict(X[:3], trials=[2, 2.5, 0])).tolist() == [False, True, False]


@pytest.mark.parametrize("family", ["gamma", "lognormal", "poisson"])
def test_an_exposure_multiplies_the_mean_and_leaves_the_structural_zeros_alone(family):
    rng = np.random.default_rng(4)
    years = rng.uniform(500, 5000, ROWS)
    y = np.ceil(years * rng.gamma(50, np.exp(A) / 5000)) * (rng.random(ROWS) > expit(B))
    model = TruncatedGPRegressor(
        family=family, zeros=True, formula="a + b", method="exact", **QUIET
    )
    model.fit(X, y, exposure=years)
    assert model.predict(X, exposure=3000) == pytest.approx(3 * model.predict(X, exposure=1000))
    chances = [model.predict_cdf(X, 0, exposure=each) for each in (1e4, 1e5)]
    assert chances[0] == pytest.approx(chances[1], abs=1e-9)
    table = model.coefficients()
    truth = pd.Series({"a": 1, "b": 0, "zero: Intercept": 0, "zero: a": 0, "zero: b": 1})
    assert ((table["mean"] - truth).abs() / table["sd"]).max() < LIMIT


def test_the_chance_of_a_zero_has_the_groups_effects_too():
    rng = np.random.default_rng(5)
    clinic = np.arange(ROWS) % 10
    y = rng.gamma(3, np.exp(A)) * (rng.random(ROWS) > np.where(clinic < 5, 0.1, 0.8))
    model = TruncatedGPRegressor(family="gamma", formula="a + (1 | g)", method="exact", **QUIET)
    table = X.assign(g=clinic)
    chances = model.fit(table, y).predict_cdf(table, 0)
    assert chances[clinic < 5].max() < 0.35 < 0.55 < chances[clinic >= 5].min()
    sds = model.coefficients()
    assert sds.loc["zero: sd(g)", "lower"] > sds.loc["sd(g)", "upper"]


def test_members_that_give_probabilities_are_not_pooled_with_densities():
    y = TARGETS["counts"][0](np.random.default_rng(2))
    line = TruncatedGPRegressor(covariance="linear", method="exact")
    beside_normal = StackedRegressor([line, "linear"], **QUIET).fit(X, y)
    assert not any(each.posterior_.family.support.has_ties for each in beside_normal.estimators_)
    poisson = TruncatedGPRegressor(family="poisson", covariance="linear", method="exact")
    assert StackedRegressor([poisson, "linear"], **QUIET).fit(X, y).family_ == "poisson"
    with pytest.raises(ValueError, match="families of one kind"):
        StackedRegressor([line, poisson], **QUIET).fit(X, y)


@pytest.mark.parametrize(
    ("target", "words"),
    [
        (proportions, "lies from 0 to 1, .*family='auto'"),
        (lambda rng: 100 * proportions(rng), "lies from 0 to 100, .*divide it by 100"),
        (costs, "never below zero.*family='auto'"),
    ],
)
def test_normal_intervals_that_pass_a_bound_are_found(target, words):
    y = target(np.random.default_rng(2))
    findings = TruncatedGPRegressor(method="exact", **QUIET).fit(X, y).diagnose().findings
    (finding,) = [each for each in findings if each.code == "outside_support"]
    assert pd.Series(str(finding)).str.contains(words).all()


def test_a_density_is_scored_by_the_cell_that_rounds_to_each_value():
    y = np.array([0.0, 10, 20, 20, 40])
    edges = np.array([[-5, 5], [5, 15], [15, 30], [15, 30], [30, 50]])
    laws = {
        stats.norm(15, 9): normals(np.full((5, 1), 15.0), np.full((1, 1), 9.0)),
        stats.poisson(15): Predictive.of(CASES["poisson"], np.full((1, 5, 1), np.log(15)), {}),
    }
    for reference, law in laws.items():
        expected = np.log(np.diff(reference.cdf(edges)) / np.diff(edges))[:, 0]
        assert one_scale.log_scores(law, Rows(np.zeros((5, 0)), y)) == pytest.approx(expected)


def test_values_that_lie_close_together_are_scored_by_their_density():
    y = 1 + np.array([0, 1e-13, 2e-13])
    law = normals(np.zeros((3, 1)), np.ones((1, 1)))
    scores = one_scale.log_scores(law, Rows(np.zeros((3, 0)), y))
    assert scores == pytest.approx(stats.norm.logpdf(y))


def test_counts_that_happen_to_stay_under_a_hundred_are_not_taken_for_a_percentage():
    rng = np.random.default_rng(2)
    days = rng.poisson(rng.gamma(1, 14 * np.exp(1.2 * A))).clip(0, 99)
    model = StackedRegressor(["linear"], **QUIET).fit(X, days)
    assert (model.predict_interval(X)[:, 1] > 100).mean() > 0.05
    assert "outside_support" not in [finding.code for finding in model.diagnose().findings]


def test_large_sums_that_are_cut_off_at_zero_are_not_taken_for_counts():
    balances = np.random.default_rng(2).normal(500 + 700 * A + 300 * B, 10).clip(0).round()
    model = StackedRegressor(["linear"], **QUIET).fit(X, balances)
    assert model.family_ in ("gamma", "weibull", "lognormal"), model.family_reason_
    assert len(model.family_reason_) < 500
