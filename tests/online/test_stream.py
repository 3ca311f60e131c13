"""Rows in pieces, scaling that cannot see ahead, saved fits and bad input."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pystan_mix import OnlineNetworkRegressor, load
from pystan_mix.core.rows import Rows
from pystan_mix.online.smc import Smc
from tests.online import cases
from tests.online.cases import LATTICE, QUICK, TOY_X, TOY_Y, online

pytestmark = pytest.mark.filterwarnings(
    "ignore:NOT converged", "ignore:In .* left the range", "ignore:Some predictions"
)
KINDS = {
    "exact": LATTICE | {"scale": True, "resolution": 1, "variation": [1, 3]},
    "lattice": QUICK,
    "uniform": QUICK | {"prior": "uniform", "particles": 16, "variation": [1, 3], "noise": 0.8},
}


def table(n=40):
    """Return a table in which two columns vary only after the first 20 rows."""
    X, y = cases.wave(n, inputs=2)
    late = np.arange(n) >= 20
    frame = pd.DataFrame(
        {
            "dose mg/L": np.where(late, 5 + X[:, 1], 4.0),
            "x": np.where(np.arange(n) % 7 == 3, np.nan, X[:, 0]),
            "site": np.where(late, "south", "north"),
            "day": pd.date_range("2024-01-01", periods=n),
            "kind": pd.Categorical(np.arange(n) % 2),
        }
    )
    return frame, pd.Series(100 + 10 * (y + late), name="yield")


@pytest.mark.parametrize("kind", KINDS)
def test_pieces_saved_and_loaded_give_the_whole_fit_for_any_n_jobs(kind, tmp_path):
    X, y = table()
    whole = online(**KINDS[kind], window=8, n_jobs=2).fit(X, y)
    model = online(**KINDS[kind], window=8)
    for rows in np.split(np.arange(40), [1, 5, 12, 13, 25]):
        model.partial_fit(X.iloc[rows], y.iloc[rows]).save(tmp_path / "model.nc")
        model = load(tmp_path / "model.nc")
    for name in ("forecasts_", "log_normalisers_", "log_normaliser_errors_", "variation_weights_"):
        assert_array_equal(getattr(model, name), getattr(whole, name))
    assert_array_equal(model.predict_frame(X), whole.predict_frame(X))
    assert_array_equal(model.predict_draws(X), whole.predict_draws(X))
    assert [column.kind for column in model.posterior_.encoder.columns][:3] == [
        "number",
        "number",
        "category",
    ]


@pytest.mark.parametrize("kind", ["exact", "lattice"])
def test_no_forecast_depends_on_its_own_y_or_on_a_later_row(kind):
    X, y = table()
    other_X, other_y = X.copy(), y.copy()
    other_X.loc[16:, ["dose mg/L", "x", "site"]] = [-1e6, 50.0, "west"]
    other_y[15:] = 300
    first, second = (
        online(**KINDS[kind], window=8).fit(*rows) for rows in ((X, y), (other_X, other_y))
    )
    assert np.isnan(first.forecasts_[:8]).all()
    assert_array_equal(first.forecasts_[:16], second.forecasts_[:16])
    assert first.forecasts_[16] != second.forecasts_[16]


def test_a_forecast_is_the_last_posteriors_prediction():
    X, y = cases.wave(40)
    model = online(**QUICK, average="last", variation=[1, 2]).fit(X[:39], y[:39])
    expected = model.predict(X[39:])
    assert_allclose(model.partial_fit(X[39:], y[39:]).forecasts_[-1], expected)


def test_a_change_of_units_changes_only_the_units():
    X, y = table()
    other = X.assign(**{"dose mg/L": 3 + 1000 * X["dose mg/L"], "x": X["x"] / 9})
    first, second = (
        online(**KINDS["exact"], window=8).fit(*rows) for rows in ((X, y), (other, 5 * y - 2))
    )
    assert_allclose(second.forecasts_, 5 * first.forecasts_ - 2)
    assert_allclose(second.log_evidence_, first.log_evidence_ - 40 * np.log(5))
    before, after = first.regret(y + 1), second.regret(5 * (y + 1) - 2)
    assert (before.rows, before.applies) == (32, True)
    assert_allclose([after.square, after.log], [25 * before.square, 25 * before.log])
    assert before.square == pytest.approx(np.mean(np.square(y - first.forecasts_)[8:] - 1) / 2)


def test_leaving_the_windows_range_warns_and_is_not_clipped():
    x = np.linspace(0, 1, 30)[:, None]
    with pytest.warns(UserWarning, match="In 20 rows, 'x0' left the range"):
        model = online(**KINDS["exact"], window=10).fit(x, 3 * x[:, 0])
    assert (np.diff(model.predict(x)) > 0).all()
    assert "left the range" in model.diagnose().problems[0]
    assert model.diagnose().converged
    with pytest.warns(UserWarning, match="'x0' is outside the training range in 1 row"):
        model.predict([[0.9], [1.1]])


@pytest.mark.filterwarnings("error:In .* left the range", "error:Some predictions")
def test_given_ranges_need_no_window():
    X, y = table()
    X = X.drop(columns="x")
    ranges = {
        "dose mg/L": (0, 10),
        "site": ["north", "south", "west"],
        "day": ("2024-01-01", "2024-12-31"),
        "kind": (0, 1),
    }
    model = online(**KINDS["exact"], ranges=ranges, target_range=(80, 130))
    model.partial_fit(X[:1], y[:1]).partial_fit(X[1:], y[1:])
    assert (model.window_, model.regret(y).rows) == (0, 40)
    assert model.forecasts_[0] == pytest.approx(105)
    assert [column.kind for column in model.posterior_.encoder.columns] == [
        "number",
        "category",
        "date",
        "number",
    ]
    assert np.isfinite(model.predict(X)).all()


def test_an_interrupted_run_is_finished_from_its_checkpoint(tmp_path, monkeypatch):
    (X, y), advance = cases.wave(100), Smc.advance
    whole = online(**QUICK).fit(X, y)

    def interrupted(self, runner, state, first, last):
        if first:
            raise KeyboardInterrupt
        return advance(self, runner, state, first, last)

    monkeypatch.setattr(Smc, "advance", interrupted)
    with pytest.raises(KeyboardInterrupt):
        online(**QUICK).fit(X, y, checkpoint=tmp_path / "part.nc")
    monkeypatch.undo()
    model = load(tmp_path / "part.nc")
    assert "36 rows to go" in str(model.diagnose())
    assert_array_equal(model.extend(checkpoint=tmp_path / "part.nc").forecasts_, whole.forecasts_)
    assert_array_equal(load(tmp_path / "part.nc").forecasts_, whole.forecasts_)


def test_a_piece_without_a_target_is_dropped_and_counted():
    X, y = cases.wave(40)
    model = online(**QUICK).fit(X, y).partial_fit(X[:2], [np.nan, np.nan])
    assert (len(model.forecasts_), model.posterior_.rows_dropped) == (40, 2)


def test_memory_does_not_grow_as_rows_times_particles():
    def peak(n):
        model = online(**LATTICE | {"noise": 15}, sampler="smc", particles=8000, chains=2)
        X, y = cases.wave(n)
        tracemalloc.start()
        model.fit(X, y)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(1000) - peak(100) < 0.1 * 900 * 8000 * 8


def test_a_refused_piece_loses_nothing():
    model = online(**LATTICE).fit(TOY_X, TOY_Y)
    for X, y, message in (([[2.0]], [0], "reaches 2"), ([[0.0]], [1e200], "too large")):
        with pytest.raises(ValueError, match=message):
            model.partial_fit(X, y)
    assert len(model.partial_fit([[0.0]], [0]).forecasts_) == 4
    with pytest.raises(ValueError, match="has 4 rows"):
        model.regret([0, 0])
    with pytest.raises(ValueError, match=r"competitor_values\[1\] is NaN"):
        model.regret([0, np.nan, 0, 0])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"prior": "grid"}, "prior='grid'"),
        ({"variation": []}, "from 1 to 32 numbers"),
        ({"variation": [1, "learn"]}, "from 1 to 32 numbers"),
        ({"variation": [1, -2]}, "variation=-2"),
        ({"resolution": 0}, "resolution=0"),
        ({"chains": 1}, "chains=1"),
        ({"particles": 10**9}, "GB"),
        (LATTICE | {"resolution": 21, "variation": [*range(1, 13)]}, "sampler='smc'"),
        ({"window": 0}, "nothing to scale by"),
        ({"window": 5, "scale": False}, "Leave one of the two out"),
        ({"ranges": {"x1": (0, 1)}}, "no column 'x1'"),
        ({"ranges": [(1, 0)]}, "low < high"),
        ({"ranges": (0, 1)}, "does not describe"),
        ({"target_range": (0, np.inf)}, "low < high"),
        ({"activation": "squared_relu", "n_neurons": 3}, "odd"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        OnlineNetworkRegressor(**settings).fit(TOY_X, TOY_Y)


def test_the_window_lasts_until_the_target_varies():
    X, y = cases.wave(40)
    y[:33] = 0
    whole = online(**QUICK).fit(X, y)
    pieces = online(**QUICK).partial_fit(X[:32], y[:32]).partial_fit(X[32:], y[32:])
    assert whole.window_ == 34
    assert_array_equal(pieces.forecasts_, whole.forecasts_)
    with pytest.raises(ValueError, match="target is constant"):
        online(**QUICK).fit(X[:33], y[:33])


def test_rows_that_all_lie_in_the_window_have_no_regret():
    X, y = cases.wave(10)
    with pytest.raises(ValueError, match="All 10 rows lie in the scaling window"):
        online(**QUICK).fit(X, y).regret(y)


def test_many_particles_are_thinned_for_prediction_without_bias():
    X, y = cases.wave(8)
    model = online(**LATTICE | {"n_neurons": 128, "variation": [5, 10]}, particles=2048).fit(X, y)
    whole = model.posterior_.cloud()
    thinned = model.posterior_.predictor()(Rows.of(X))
    assert thinned.parts[0].f.shape[-1] <= 1024 < len(whole.shares)
    f = whole.values(np.c_[np.ones(8), X])
    assert (np.abs(model.predict(X) - f @ whole.shares) < 4 * f.std(axis=1) / 32).all()
