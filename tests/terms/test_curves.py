"""Smooth, periodic and monotone curves are what their names say."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate
from scipy.interpolate import make_smoothing_spline

from tests.terms.models import regressor, stated

pytestmark = pytest.mark.filterwarnings("ignore")

FEW = np.array([2.0, 3.0, 3.5, 5.0, 7.5, 8.0, 11.0, 12.0])  # so that each is a knot


def test_a_smooth_curve_is_scipys_smoothing_spline():
    found = stated("s(x)", pd.DataFrame({"x": FEW}))
    term = found.term("spline")
    y = np.sin(FEW) + FEW / 4
    grid = np.linspace(2, 12, 41)
    penalty = 0.5  # the noise's variance over that of the coefficients

    def columns(x):
        return np.c_[np.ones(len(x)), x, term.columns(found.at(pd.DataFrame({"x": x})))]

    penalties = np.diag([0, 0, *[penalty] * term.width])
    coefficients = np.linalg.solve(columns(FEW).T @ columns(FEW) + penalties, columns(FEW).T @ y)
    # Wahba (1978): λ is the noise's variance over that which the slope gains in a unit of x.
    gained = term.wander**2 / np.ptp(FEW) ** 3
    expected = make_smoothing_spline(FEW, y, lam=penalty / gained)(grid)
    assert columns(grid) @ coefficients == pytest.approx(expected, abs=1e-8)


def test_past_its_knots_it_goes_on_straight_with_the_variance_of_a_walking_slope():
    found = stated("s(x)", pd.DataFrame({"x": FEW}))
    term = found.term("spline")
    rows = found.at(pd.DataFrame({"x": [12 - 1e-4, 12, 15, -1]}))
    near, end, beyond, _ = columns = term.columns(rows)
    assert (beyond - end) / 3 == pytest.approx((end - near) / 1e-4, abs=1e-6)
    gained = term.wander**2 / np.ptp(FEW) ** 3
    variance, _ = integrate.quad(lambda x: gained * (15 - x) ** 2, 12, 15)
    assert term.unseen_at(rows, columns) == pytest.approx([0, 0, variance, variance])


def test_its_scale_is_its_sd_about_a_line():
    x = np.random.default_rng(0).lognormal(size=200)
    found = stated("s(x)", pd.DataFrame({"x": x}))
    _, squares, *_ = np.linalg.lstsq(np.vander(x, 2), found.term("spline").columns(found.rows))
    assert squares.sum() / 200 == pytest.approx(1)


def test_each_level_of_by_has_its_own_curve():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.uniform(0, 6, 300), "sex": rng.choice(["f", "m"], 300)})
    truth = np.where(table["sex"] == "f", np.sin(table["age"]), 2 + np.cos(table["age"]))
    model = regressor("s(age, by=sex)", draws=64).fit(table, rng.normal(truth, 0.2))
    # Two curves of some ten degrees of freedom each leave an error of 0.2 √(20 / 300) = 0.05.
    assert np.sqrt(np.mean((model.predict(table) - truth) ** 2)) < 0.1


DAYS = pd.date_range("2019-01-01", periods=800)
SEASONS = {
    "season(t, 24)": (np.arange(100.0), 24 * 1000),
    "season(t, 2.5)": (np.arange(0, 10, 0.25), -2.5 * 3),
    'season(t, "week")': (DAYS, pd.Timedelta(weeks=300)),
    'season(t, "day")': (pd.date_range("2019-01-01", periods=99, freq="h"), pd.Timedelta(days=9)),
    'season(t, "year")': (DAYS, pd.DateOffset(years=8)),
    'season(t, "quarter")': (pd.date_range("2019", periods=30, freq="MS"), pd.DateOffset(months=3)),
}


@pytest.mark.parametrize("formula", SEASONS)
def test_a_season_repeats_and_has_the_same_variance_throughout(formula):
    times, later = SEASONS[formula]
    found = stated(formula, pd.DataFrame({"t": times}))
    term = found.term("season")
    columns = term.columns(found.rows)
    assert np.allclose(term.columns(found.at(pd.DataFrame({"t": times + later}))), columns)
    assert np.allclose(np.square(columns).sum(axis=1), 1)
    assert not np.allclose(columns[0], columns[1])


def test_a_fitted_season_forecasts_any_monthly_pattern():
    rng = np.random.default_rng(0)
    pattern = rng.normal(0, 1, 12)
    months = pd.DataFrame({"date": pd.date_range("2001", periods=132, freq="MS")})
    y = rng.normal(np.tile(pattern, 10), 0.1)
    model = regressor('season(date, "year")', draws=64).fit(months[:120], y)
    assert model.predict(months[120:]) == pytest.approx(pattern, abs=4 * 0.1 / np.sqrt(10))


def test_a_drifting_season_follows_a_growing_wave_that_a_steady_one_misses():
    table = pd.DataFrame({"t": np.arange(144)})
    truth = (1 + table["t"] / 36) * np.sin(2 * np.pi * table["t"] / 12)
    y = np.random.default_rng(0).normal(truth, 0.2)

    def error(formula):
        return np.std(regressor(formula, draws=64).fit(table, y).predict(table) - truth)

    assert error("season(t, 12, drifts=True)") < 0.2 < error("season(t, 12)")


SOLVERS = {
    "exact": {"draws": 16},
    "stan": {"method": "stan", "chains": 1, "warmup": 150, "draws": 100},
}


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("function", "sign", "family"),
    [("increasing", 1, "normal"), ("decreasing", -1, "poisson")],
)
def test_a_monotone_curve_is_so_in_every_draw_even_where_the_data_turn(
    solver, function, sign, family
):
    rng = np.random.default_rng(0)
    dose = rng.uniform(0, 6, 80)
    y = rng.poisson(np.exp(2 + sign * np.sin(dose)))  # it turns back from 1.6 to 4.7
    model = regressor(f"{function}(dose)", family=family, **SOLVERS[solver])
    model.fit(pd.DataFrame({"dose": dose}), y)
    grid = pd.DataFrame({"dose": np.linspace(-1, 7, 81)})
    steps = sign * np.diff(model.predict_draws(grid))
    assert steps.min() > -1e-9
    assert steps.sum(axis=-1).min() > 0
    assert (sign * np.diff(model.predict(grid))).min() > -1e-9


def test_a_monotone_curve_is_quoted_by_its_whole_change():
    dose = np.linspace(0, 10, 100)
    y = np.random.default_rng(0).normal(-30 * np.tanh(dose / 3), 1)
    model = regressor("decreasing(dose)", draws=16).fit(pd.DataFrame({"dose": dose}), y)
    line = model.coefficients().loc["decreasing(dose)"]
    assert line["mean"] == pytest.approx(-30 * np.tanh(10 / 3), abs=4 * line["sd"])
    assert line["sd"] < 2
