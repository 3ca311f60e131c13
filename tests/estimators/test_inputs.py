"""Whatever holds the table, its values keep their meaning."""

import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from pystan_mix import NetworkRegressor, load
from pystan_mix.network.model import paper_network
from pystan_mix.network.squeeze import squeeze_matrix
from tests.estimators.quick import NAMES, mixed_table, quick

pytestmark = pytest.mark.filterwarnings("ignore")

TABLE, TARGET = mixed_table()
RNG = np.random.default_rng(0)
X = RNG.uniform(1, 10, (30, 2))
Y = 2 * X[:, 0] + 0.2 * RNG.normal(size=30)


def predicted(X, y, new):
    return quick("gp").fit(X, y).predict(new)


@pytest.mark.parametrize("dtype", [float, int, object])
def test_a_mask_is_a_gap_in_inputs_and_in_y(dtype):
    inputs, y = (100 * X).round(), (100 * Y).round()
    inputs[3, 1] = y[5] = -999
    masked = [np.ma.array(each.astype(dtype), mask=each == -999) for each in (inputs, y)]
    gaps = [np.where(each == -999, np.nan, each) for each in (inputs, y)]
    assert_allclose(predicted(*masked, masked[0]), predicted(*gaps, gaps[0]))


@pytest.mark.parametrize("kind", ["datetime64", "timedelta64"])
@pytest.mark.parametrize("unit", ["D", "s", "ns"])
def test_an_array_of_times_may_come_back_in_another_unit(kind, unit):
    days = (19_000 + np.arange(30)[:, None]).astype(f"{kind}[D]")
    found = predicted(
        days.astype(f"{kind}[us]"), np.arange(30) + Y / 100, days.astype(f"{kind}[{unit}]")
    )
    assert_allclose(found, np.arange(30), atol=0.5)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("convert", [polars.from_pandas, pa.table])
def test_the_frames_of_other_libraries_are_matched_by_name(name, convert):
    table = TABLE.astype({"état": "category"})
    expected = quick(name).fit(table, TARGET).predict(table)
    model = quick(name).fit(convert(table), polars.from_pandas(TARGET))
    assert list(model.feature_names_in_) == list(TABLE)
    assert_allclose(model.predict(convert(table.iloc[:, ::-1])), expected)


@pytest.mark.parametrize(
    "convert",
    [pd.DataFrame.to_numpy, lambda t: t.to_numpy().tolist(), lambda t: t.to_records(index=False)],
)
def test_an_array_with_text_and_dates_serves_as_its_frame_does(convert):
    expected = predicted(TABLE, TARGET, TABLE)
    assert_allclose(predicted(TABLE, TARGET, convert(TABLE)), expected)
    assert_allclose(predicted(convert(TABLE), TARGET, convert(TABLE)), expected)


@pytest.mark.parametrize("dtype", ["category", "Int64", "int64[pyarrow]", object])
@pytest.mark.parametrize("gap", [False, True])
def test_whole_numbers_are_a_target_in_any_dtype(dtype, gap):
    y = pd.Series(Y.round().astype(int))
    kept = y.index != 3 * gap - (not gap)
    assert_allclose(predicted(X, y.astype(dtype).where(kept), X), predicted(X, y.where(kept), X))


def test_a_target_that_varies_only_by_rounding_is_constant():
    with pytest.raises(ValueError, match="constant"):
        quick("gp").fit(X, RNG.dirichlet(np.ones(30), 30).cumsum(axis=1)[:, -1])


@pytest.mark.parametrize("name", NAMES)
def test_the_margin_of_a_pivot_table_is_left_out_and_that_is_said(name, tmp_path):
    frame = pd.DataFrame({"x": X[:, 0], "y": Y}, index=[f"shop {k}" for k in range(30)])
    expected = quick(name).fit(frame[["x"]], frame["y"]).predict(X[:, :1])
    frame.loc["All"] = frame.sum()
    with pytest.warns(UserWarning, match="row 31 .'All'."):
        quick(name).fit(frame[["x"]], frame["y"]).save(tmp_path / "model.nc")
    assert_allclose(load(tmp_path / "model.nc").predict(X[:, :1]), expected)


def test_an_input_over_six_decades_is_fitted_and_its_report_says_how(tmp_path):
    dose = 10 ** RNG.uniform(-3, 3, (200, 1))
    model = quick("gp").fit(dose[:100], np.log10(dose[:100, 0]) + 0.1 * RNG.normal(size=100))
    assert_allclose(model.predict(dose[100:]), np.log10(dose[100:, 0]), atol=0.1)
    model.report(tmp_path / "report.html")
    assert "on a log scale" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("variation", "flat"), [(0.2, True), (1.0, True), (5.0, False)])
def test_a_variation_that_cannot_reach_y_is_named_and_its_cure_works(variation, flat):
    model = quick("network", variation=variation, gain=1.0, warmup=100, draws=50).fit(X, Y)
    found = [text for text in model.diagnose().problems if "too flat" in text]
    assert len(found) == flat
    if flat:
        assert f"variation={variation:g} and gain=1" in found[0]
        enough = float(found[0].split("at least ")[1].split(",")[0])
        assert model.set_params(variation=enough).fit(X, Y).score(X, Y) > 0.9


@st.composite
def degenerate_tables(draw):
    levels, each = draw(st.integers(2, 24)), draw(st.integers(1, 3))
    rng, row = np.random.default_rng(draw(st.integers(0, 99))), np.arange(levels * each)
    x = rng.normal(size=len(row))
    columns = {
        "balanced": pd.Categorical(row // each),
        "crossed": pd.Categorical(row % each),
        "nested": pd.Categorical(row // each // 2),
        "x": x,
        "twin": x,
        "multiple": 3 - 2 * x,
        "constant": 1.0,
        "tied": row % 2,
    } | {f"wide {j}": rng.normal(size=len(row)) for j in range(draw(st.sampled_from([0, 0, 80])))}
    left_out = draw(st.sets(st.sampled_from(list(columns)[:8]), max_size=7))
    return pd.DataFrame(columns).drop(columns=list(left_out)), rng.normal(size=len(row))


@settings(max_examples=25)
@given(degenerate_tables(), st.sampled_from(["direct", "gibbs", "gp", "online"]))
def test_a_degenerate_design_is_fitted(table, name):
    model = quick(name) if name in NAMES else quick("network", sampler=name, warmup=10)
    mean, sd = model.set_params(n_jobs=1).fit(*table).predict(table[0], return_std=True)
    assert np.abs(mean).max() < 10
    assert (sd > 0).all()


@pytest.mark.parametrize("levels", range(13, 60, 3))
def test_tied_singular_values_give_a_finite_squeeze(levels):
    design = np.column_stack([np.ones(5 * levels), 2 * np.eye(levels).repeat(5, axis=0) - 1])
    for strength in (0.3, 2.0, 20.0):
        assert np.isfinite(squeeze_matrix(paper_network(design, design[:, 1], 2), strength)).all()


def test_a_balanced_panel_is_fitted():
    firms = pd.DataFrame({"firm": np.repeat([f"f{k}" for k in range(20)], 10)})
    y = np.repeat(RNG.normal(size=20), 10) + 0.3 * RNG.normal(size=200)
    model = NetworkRegressor(8, sampler="direct", chains=2, warmup=100, draws=50, random_state=0)
    assert model.set_params(progress=False).fit(firms, y).score(firms, y) > 0.7
