"""What a report says of formulas, groups and time, and the labels that it keeps back."""

import time

import numpy as np
import pandas as pd
import pytest

from pystan_mix import TruncatedGPClassifier, TruncatedGPRegressor
from pystan_mix.commands.results import write_results
from pystan_mix.effects.columns import Input
from pystan_mix.effects.overview import overview
from pystan_mix.report.formula import link_scale, to_precision
from pystan_mix.report.outlook import outlook
from pystan_mix.report.privacy import LabelMask
from pystan_mix.report.times_ahead import times_ahead
from pystan_mix.tables import Encoder
from tests.report.test_page import Page

EXACT = {"method": "exact", "draws": 200, "random_state": 0, "progress": False, "n_jobs": 1}
SECRET = "Zq"  # Every private label starts so.


def labels(places):
    return [f"{SECRET}{place}" for place in places]


def written(model, folder):
    """Return the page's text with that of its pictures, having seen that no label is written."""
    write_results(model.posterior_, folder, time.perf_counter())
    page = Page(folder / "report.html")
    text = " ".join([page.text, *page.figure_text()])
    assert SECRET.lower() not in (text + (folder / "summary.json").read_text()).lower()
    return text


def test_groups_and_ids_are_named_by_their_columns_and_never_by_their_labels(tmp_path):
    rng = np.random.default_rng(0)
    site = np.arange(90) // 10
    nurse, rater = rng.integers(0, 3, (2, 90))
    X = pd.DataFrame({"site": labels(site), "nurse_id": labels(nurse), "RaterID": labels(rater)})
    X["dose"], X["spare"] = rng.normal(size=(2, 90))
    noise = np.where(nurse == 0, 3, 0.1) * rng.normal(size=90)
    y = rng.normal(size=9)[site] + 3 * nurse + 3 * rater + X["dose"].to_numpy() + noise
    formula = "f(nurse_id) + RaterID + dose"
    model = TruncatedGPRegressor(formula=formula, **EXACT).fit(X, y, groups="site")
    text = written(model, tmp_path)

    dose = model.coefficients().loc["dose"]
    for words in [
        f"y ~ {formula} + (1 | site)",
        f"dose {to_precision(dose['mean'], dose['sd'])}",
        "Left out for naming an ID: 2 coefficients",
        "grouped by site (9 groups)",
        "site, in order of effect",
        "speak for new groups",
        "nurse_id category in f 3 levels, not listed",
        "dose number in a stated term",
        "site groups as groups",
        "spare – not in the formula",
    ]:
        assert words in text
    assert "left out in closed form" not in text


def test_a_label_is_hidden_only_where_its_column_is_named():
    levels = ["1", "10", "O'Neil/\\"]
    table = pd.DataFrame({"id": pd.Categorical(levels * 2), "acid": pd.Categorical(levels * 2)})
    mask = LabelMask(Encoder.fit(table, "box"))
    hidden = [mask.text(f"id = {level}") for level in levels]
    assert sorted(hidden) == [f"id = hidden {place}" for place in (1, 2, 3)]
    assert "Neil" not in mask.text(f"where {'id = ' + levels[2]!r} is high")
    assert "Neil" not in mask.text("sd(s(age):id[O'Neil÷\\])")
    finding = f"where 'id' is '1', {levels[2]!r} and 2 more, and y"
    assert mask.text(finding) == "where 'id' is at certain levels, and y"
    assert not mask.is_needed_in("acid = 1 in 10 rows")
    assert mask.table_note("Skipped a total in row 4 ('10 Total').") == "Skipped a total in row 4."


def test_a_series_with_no_input_of_f_is_forecast_by_months(tmp_path):
    months = pd.date_range("2020-01-01", periods=48, freq="MS")
    truth = 10 + 3 * np.sin(np.arange(48) * np.pi / 6)
    y = truth[:40] + np.random.default_rng(0).normal(0, 0.2, 40)
    model = TruncatedGPRegressor(**EXACT).fit(pd.DataFrame({"month": months[:40]}), y, time="month")
    text = written(model, tmp_path)
    for words in ["Last season's values", "for each new value", "month date as the time"]:
        assert words in text
    assert "The constant" not in text
    assert "a random" not in text

    fit = model.posterior_
    found = outlook(fit, Input.named(fit.encoder, "month"))
    assert list(found.later_times) == list(months[40:])
    np.testing.assert_allclose(found.history, y)
    np.testing.assert_allclose(found.held_out, truth[20:40], atol=1)
    expected = model.predict_frame(pd.DataFrame({"month": months[40:]}))
    np.testing.assert_allclose(np.transpose(found.ahead), expected[["mean", "lower", "upper"]])


def test_a_panel_of_labels_says_what_its_forecast_averages(tmp_path):
    rng = np.random.default_rng(0)
    shop, week = np.divmod(np.arange(80), 4)
    is_sold = week + rng.normal(size=20)[shop] + rng.logistic(size=80) > 1.5
    X = pd.DataFrame({"shop": labels(shop), "week": week})
    y = np.where(is_sold, "sold", "kept")
    model = TruncatedGPClassifier(**EXACT).fit(X, y, groups="shop", time="week")
    text = written(model, tmp_path)
    assert "share of sold" in text
    assert "average over the latest 20 rows" in text

    fit = model.posterior_
    found = outlook(fit, Input.named(fit.encoder, "week"))
    np.testing.assert_allclose(found.history, is_sold.reshape(20, 4).mean(axis=0))
    expected = model.predict_proba(X[week == 3].assign(week=4))[:, 1].mean()
    assert found.ahead.mean == pytest.approx([expected], abs=0.03)


def test_the_curve_of_a_season_follows_its_own_cycle_and_no_other():
    day = np.arange(400.0)
    y = np.sin(2 * np.pi * day / 7) + np.random.default_rng(0).normal(0, 0.1, 400)
    model = TruncatedGPRegressor(formula="season(day, 7)", **EXACT)
    (effect,) = overview(model.fit(pd.DataFrame({"day": day}), y).posterior_).effects
    assert effect.is_partial
    np.testing.assert_array_equal(effect.values, day[-150:])
    np.testing.assert_allclose(effect.mean[:, 0], np.sin(2 * np.pi * effect.values / 7), atol=0.1)


@pytest.mark.parametrize("spacing", ["MS", "ME", "QS", "YE", "28D", "B", "D", "h"])
def test_later_dates_keep_to_the_calendar(spacing):
    dates = pd.date_range("1999-01-01", periods=40, freq=spacing)
    days = ((dates - pd.Timestamp("1970-01-01")) / pd.Timedelta(days=1)).to_numpy()
    np.testing.assert_allclose(times_ahead(days[:30], 10, are_dates=True), days[30:], rtol=1e-12)


@pytest.mark.parametrize(
    ("value", "sd", "text"),
    [
        (251.405, 6.8, "251.4"),
        (1234567, 4321, "1,234,600"),
        (-0.0001, 0.3, "0.00"),
        (1.2345e-12, 1e-13, "1.23e-12"),
        (0.5, 1e-17, "0.5"),
    ],
)
def test_an_estimate_has_the_digits_that_its_sd_supports(value, sd, text):
    assert to_precision(value, sd) == text


@pytest.mark.parametrize(
    ("family", "scale"),
    [
        ("normal", "in the units of y"),
        ("gamma", "on the log scale"),
        ("beta", "on the scale of log odds"),
        ("binomial", "on the scale of log odds"),
    ],
)
def test_coefficients_are_said_to_be_on_the_scale_of_the_family(family, scale):
    dose, share = np.random.default_rng(0).uniform(0.1, 0.9, (2, 40))
    y = pd.Series(share.round() if family == "binomial" else share, name="y")
    model = TruncatedGPRegressor(formula="dose", family=family, **EXACT)
    assert link_scale(model.fit(pd.DataFrame({"dose": dose}), y).posterior_) == scale
