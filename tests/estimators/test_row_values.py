"""Each value for a row may be a column's name, and then follows the fit to every new table."""

import warnings

import numpy as np
import pandas as pd
import pytest

from pystan_mix import (
    StackedRegressor,
    load,
)
from pystan_mix.core.job import Checkpoint
from tests.estimators.claims import CLAIMS, DIED, LIFE, QUIET, ROWS, TABLE, TIMES, X, line


@pytest.fixture(scope="module")
def rates():
    named = {"sample_weight": "w", "exposure": "years", "groups": ["clinic"]}
    return line(family="poisson").fit(TABLE, CLAIMS, **named)


def test_names_give_the_fit_of_their_values_and_are_no_inputs(rates, tmp_path):
    values = {"sample_weight": TABLE["w"], "exposure": TABLE["years"], "groups": TABLE[["clinic"]]}
    other = line(family="poisson").fit(X, CLAIMS, **values)
    rates.save(tmp_path / "fit.nc")
    for model in (rates, load(tmp_path / "fit.nc")):
        assert model.feature_names_in_.tolist() == ["x"]
        assert model.held_out_by_ == other.held_out_by_ == "groups"
        by_values = other.predict(X, exposure=TABLE["years"], groups=TABLE["clinic"])
        assert model.predict(TABLE) == pytest.approx(by_values)
        assert model.score(TABLE, CLAIMS) == pytest.approx(other.score(X, CLAIMS, **values))
        pd.testing.assert_series_equal(
            model.evaluate(TABLE, CLAIMS), other.evaluate(X, CLAIMS, **values)
        )


def test_an_exposure_that_is_assumed_is_warned_of(rates):
    by_value = line(family="poisson").fit(X, CLAIMS, exposure=TABLE["years"])
    for model in (rates, by_value):
        with pytest.warns(UserWarning, match="for an exposure of 1"):
            model.predict(X)
        with warnings.catch_warnings(action="error"):
            model.predict(X, exposure=1)
            model.contrast("x", 0.2, 0.8)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_a_bad_exposure_costs_only_its_own_row(family):
    model = line(family=family).fit(TABLE[["x", "years"]], CLAIMS, exposure="years")
    new = pd.DataFrame({"x": 0.5, "years": ["2", None, "-1", "n.d.", "0"]})
    with pytest.warns(UserWarning, match="in 3 rows, first in row 1"):
        found = model.predict_frame(new)
    assert found.iloc[0].equals(model.predict_frame(new[:1]).iloc[0])
    assert found.iloc[1:4].isna().all(axis=None)
    assert found.iloc[4].tolist() == [0, 0, 0, 0]
    with warnings.catch_warnings(action="ignore"):
        draws = model.predict_draws(new, "observation")
        assert np.isnan(draws).all(axis=(0, 1)).tolist() == [False, True, True, True, False]
        assert model.evaluate(new, [3, 9, 9, 9, 0]).equals(model.evaluate(new[:1], [3]))


def test_a_named_column_of_text_keeps_its_unit():
    table = X.assign(years=[f"{each:.1f} years" for each in TABLE["years"]])
    model = line(family="poisson").fit(table, CLAIMS, exposure="years")
    new = pd.DataFrame({"x": [0.5], "years": ["2 years"]})
    assert model.predict(new) == pytest.approx(2 * model.predict(new, exposure=1))


def test_an_event_is_the_reverse_of_censoring():
    expected = line(family="lognormal").fit(X, TIMES, censored=~DIED)
    scores = expected.evaluate(X, TIMES, censored=~DIED)
    for status, event in [
        (DIED, "status"),
        (DIED + 1, "status=2"),
        (np.where(DIED, "Dead", "alive"), "status=dead"),
    ]:
        table = X.assign(status=status)
        model = line(family="lognormal").fit(table, TIMES, event=event)
        assert model.predict(X) == pytest.approx(expected.predict(X))
        pd.testing.assert_series_equal(model.evaluate(table, TIMES), scores)
    pd.testing.assert_series_equal(expected.evaluate(X, TIMES, event=DIED), scores)
    with pytest.raises(ValueError, match="no column 'status'"):
        model.evaluate(X, TIMES)
    marks = model.to_arviz()["constant_data"]["censored"]
    assert marks.to_numpy().tolist() == (~DIED).tolist()


@pytest.mark.parametrize(
    ("table", "given", "words"),
    [
        (X, {"event": DIED, "censored": ~DIED}, "Give only one"),
        (X, {"event": DIED + 1}, "event='status=2'"),
        (X.assign(s=DIED + 1), {"event": "s=3"}, "No row of column 's' is '3'"),
        (X, {"sample_weight": "weight"}, "There is no column 'weight'"),
        (X.to_numpy(), {"sample_weight": "w"}, "X is an array"),
        (X, {"censored": np.ones(ROWS)}, "on the same side"),
    ],
)
def test_bad_row_values_are_refused(table, given, words):
    with pytest.raises(ValueError, match=words):
        line(family="lognormal").fit(table, TIMES, **given)


def test_rows_that_are_all_bounds_fix_y_if_they_lie_on_both_sides():
    sides = np.where(DIED, -1, 1)
    model = line(family="lognormal").fit(X, TABLE["years"], censored=sides)
    median = model.predict_quantiles(pd.DataFrame({"x": [0.5]}), 0.5)[0, 0]
    assert median == pytest.approx(np.exp(2.5), rel=0.2)


@pytest.mark.parametrize("family", ["lognormal", "auto"])
def test_censoring_at_time_zero_tells_nothing(family):
    times, died = np.r_[TIMES, 0, 0], np.r_[DIED, False, False]
    model = line(family=family).fit(pd.concat([X, X[:2]]), times, event=died)
    assert model.predict(X) == pytest.approx(
        line(family=family).fit(X, TIMES, event=DIED).predict(X)
    )


def test_time_stays_an_input_and_effects_average_over_all_of_it():
    table = pd.DataFrame({"day": np.linspace(0, 1, ROWS), "x": TABLE["x"]})
    y = table["day"] * table["x"] + 0.01 * np.random.default_rng(1).normal(size=ROWS)
    model = StackedRegressor(["gp"], family="normal", **QUIET).fit(table, y, time="day")
    assert model.held_out_by_ == "time"
    assert model.contrast("x", 0.25, 0.75)["mean"][0] == pytest.approx(0.25, abs=0.02)
    early, *_, late = model.contrast("x", 0.25, 0.75, by="day")["mean"]
    assert (early, late) == pytest.approx((0.5 / 8, 0.5 * 7 / 8), abs=0.02)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("covariance", ["squared_exponential", "linear"])
def test_a_checkpoint_keeps_its_groups(tmp_path, monkeypatch, covariance):
    path, y = tmp_path / "fit.nc", np.log(LIFE)
    model = line(method="stan", covariance=covariance, chains=2, warmup=50, draws=50)
    expected = model.fit(X, y, groups=TABLE["clinic"], checkpoint=path).datatree_["validation"]
    assert load(path).held_out_by_ == "groups"

    save = Checkpoint.save

    def save_and_stop(*arguments, **options):
        save(*arguments, **options)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Checkpoint, "save", save_and_stop)
        model.fit(X, y, groups=TABLE["clinic"], checkpoint=path)
    resumed = load(path).extend()
    assert resumed.held_out_by_ == "groups"
    assert resumed.datatree_["validation"]["mean"].values == pytest.approx(expected["mean"].values)
