"""What naming the groups or the time is enough for, and what the checks then speak of."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, ndtr

from pystan_mix import StackedRegressor, TruncatedGPClassifier, TruncatedGPRegressor
from pystan_mix.core.dependence import Dependence
from pystan_mix.formula.changes import effects_change
from pystan_mix.formula.seasons import supported_seasons
from pystan_mix.formula.slopes import varying_slopes
from tests.support import LIMIT

QUIET = {"random_state": 0, "progress": False}
SEEDS = range(200)
GROUP = np.repeat(np.arange(15), 8)
STEP = np.tile(np.arange(8.0), 15)


def is_share(found, chance):
    """Tell whether so many findings are no more than this chance would give."""
    return np.mean(found) < chance + LIMIT * np.sqrt(chance * (1 - chance) / len(found))


@pytest.mark.parametrize("period", [4, 12, 52])
def test_a_season_is_found_on_a_trend(period):
    times = np.arange(6.0 * period)
    noise = np.random.default_rng(0).normal(0, 0.3, len(times))
    y = times / period + np.cos(2 * np.pi * times / period) + noise
    assert supported_seasons(times, y, are_dates=False) == pytest.approx([period], rel=0.005)


@pytest.mark.parametrize("sums", [1, 2])
def test_a_random_walk_or_its_running_sum_seldom_has_a_season(sums):
    walks = [np.random.default_rng(seed).normal(size=120) for seed in SEEDS[:30]]
    for _ in range(sums):
        walks = np.cumsum(walks, axis=1)
    found = [bool(supported_seasons(np.arange(120.0), y, are_dates=False)) for y in walks]
    assert is_share(found, 0.05)


@pytest.mark.parametrize("slope_sd", [0, 0.6])
def test_slopes_are_taken_to_vary_when_they_do_and_otherwise_mostly_not(slope_sd):
    found = []
    for rng in map(np.random.default_rng, SEEDS):
        x = rng.normal(size=(len(GROUP), 2))
        y = rng.normal(size=15)[GROUP] + rng.normal(1, slope_sd, 15)[GROUP] * x[:, 1]
        found.append(varying_slopes(x, x, y + rng.normal(0, 0.5, len(y)), GROUP))
    if slope_sd:
        assert np.mean([each[:1] == [1] for each in found]) > 0.95
    else:
        assert np.mean([bool(each) for each in found]) < 0.5


@pytest.mark.parametrize("change", [0, 0.4])
def test_an_effect_that_grows_with_time_is_found_and_a_steady_one_at_the_stated_rate(change):
    found = []
    for rng in map(np.random.default_rng, SEEDS):
        x = np.c_[GROUP % 2, rng.normal(size=len(GROUP))]
        y = rng.normal(size=15)[GROUP] + np.sin(STEP) + x[:, 0] * (1 + change * STEP) + x[:, 1]
        found.append(effects_change(x, STEP, y + rng.normal(0, 0.7, len(y)), GROUP))
    assert np.mean(found) > 0.95 if change else is_share(found, 0.05)


def test_the_design_effect_is_kishs():
    rng = np.random.default_rng(0)
    clusters = np.repeat(np.arange(4000), 5)
    scores = np.sqrt(0.3) * rng.normal(size=4000)[clusters] + rng.normal(0, np.sqrt(0.7), 20_000)
    expected = 1 + 4 * 0.3, 1 + 4 * 0.3**2
    assert Dependence.of(ndtr(scores), clusters) == pytest.approx(expected, rel=0.05)
    assert Dependence.of(ndtr(scores), None) == (1, 1)


def test_a_cluster_trials_interval_is_that_of_the_clusters_means():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"clinic": GROUP, "arm": GROUP % 2, "x": rng.normal(size=len(GROUP))})
    y = rng.normal(size=15)[GROUP] + X["x"] + rng.normal(size=len(GROUP))
    model = StackedRegressor(["linear", "gp"], **QUIET).fit(X, y, groups="clinic")
    assert "new groups of 'clinic'" in model.diagnose().scope
    by_arm = (y - X["x"]).groupby(GROUP).mean().groupby(np.arange(15) % 2)
    error = np.sqrt((by_arm.var() / by_arm.count()).sum())
    effect = model.contrast("arm", 0, 1).iloc[0]
    assert effect["mean"] == pytest.approx(by_arm.mean().diff()[1], abs=error / 2)
    assert effect["upper"] - effect["lower"] == pytest.approx(2 * 1.77 * error, rel=0.25)


def test_an_effect_on_labels_is_averaged_over_the_population_of_groups():
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(60), 25)
    X = pd.DataFrame({"g": group, "x": rng.integers(0, 2, len(group))})
    y = rng.random(len(group)) < expit(rng.normal(0, 2, 60)[group] + 1.5 * X["x"])
    model = TruncatedGPClassifier(formula="x + (1 | g)", method="exact", **QUIET).fit(X, y)
    intercept, slope, sd = model.coefficients()["mean"][["Intercept", "x", "sd(g)"]]
    log_odds = intercept + sd * rng.normal(size=100_000)
    marginal = np.mean(expit(log_odds + slope) - expit(log_odds))
    assert model.contrast("x", 0, 1)["mean"][0] == pytest.approx(marginal, abs=0.01)
    assert expit(intercept + slope) - expit(intercept) > marginal + 0.05


@pytest.mark.filterwarnings("error")
def test_a_forecast_follows_trend_and_season_unwarned_and_is_set_beside_last_seasons_values():
    steps = np.arange(96)
    months = pd.DataFrame({"date": pd.date_range("2015-01", periods=96, freq="MS")})
    truth = steps + 10 * np.sin(steps * np.pi / 6)
    y = truth + np.random.default_rng(0).normal(0, 1, 96)
    model = TruncatedGPRegressor(method="exact", **QUIET).fit(months[:84], y[:84], time="date")
    assert np.abs(model.predict(months[84:]) - truth[84:]).max() < 2
    scope = model.diagnose().scope
    assert "forecasts of later times" in scope
    # Last year's value is short by a year's trend.
    assert float(scope.rstrip(".").split()[-1]) == pytest.approx(12, abs=0.6)


def test_the_stand_in_for_omitted_terms_leaves_an_average_the_width_that_all_the_terms_give():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (200, 3))
    y = np.sin(3 * X[:, 0]) + rng.normal(0, 0.5, 200)
    settings = {"covariance": "matern32", "length_scale": 2.0, "amplitude": 1.0, "noise": 0.5}

    def width(n_terms):
        model = TruncatedGPRegressor(n_terms, method="exact", **settings, **QUIET).fit(X, y)
        return model.predict_draws(X).mean(axis=-1).std()

    assert width(40) == pytest.approx(width(200), rel=0.2)
