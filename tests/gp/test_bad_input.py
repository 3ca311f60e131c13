import numpy as np
import pandas as pd
import pytest

from pystan_mix import load
from tests.gp.examples import gp, wavy

pytestmark = [
    pytest.mark.filterwarnings("error"),
    pytest.mark.filterwarnings("ignore:Dropped . column"),
    pytest.mark.filterwarnings("ignore:Some predictions go beyond"),
]
X, Y = wavy(60, 2)
HEAVY = np.random.default_rng(1).standard_cauchy((60, 3))
WILD = np.vstack([X[:-1], [1e6, 0]])
TABLES = {
    "constant column": (np.c_[X, np.ones(60)], Y),
    "only constant columns": (np.ones((60, 2)), Y),
    "duplicated column": (X[:, [0, 0, 1]], Y),
    "duplicated rows": (X[:3].repeat(20, axis=0), Y[:3].repeat(20)),
    "two rows": (X[:2], Y[:2]),
    "heavy tails": (HEAVY[:, :2], HEAVY[:, 2]),
    "a wild input": (WILD, Y),
    "no noise": (X, X[:, 0]),
    "tiny numbers": (1e-30 * X, 1e-30 * Y),
}


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("name", TABLES)
def test_awkward_tables_give_finite_answers(name, scale):
    inputs, y = TABLES[name]
    model = gp(scale=scale, draws=20).fit(inputs, y)
    new = np.vstack([inputs, inputs + 1e6, np.full_like(inputs, -1e300)])
    assert np.isfinite(model.predict_frame(new)).all(axis=None)
    assert np.isfinite(model.predict_draws(new)).all()
    assert np.isfinite([model.log_evidence_, model.truncation_.beside_noise]).all()


@pytest.mark.parametrize("scale", [True, False])
def test_one_wild_input_does_not_spoil_the_rest(scale):
    assert np.std(gp(scale=scale).fit(WILD, Y).predict(X[:-1]) - Y[:-1]) < 0.3


@pytest.mark.parametrize("name", ["only constant columns", "two rows"])
def test_degenerate_fits_save_and_report(name, tmp_path):
    model = gp(draws=20).fit(*TABLES[name])
    model.save(tmp_path / "fit.nc")
    load(tmp_path / "fit.nc").report(tmp_path / "report.html")
    assert "The truncation" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (load(tmp_path / "fit.nc").predict_draws(X) == model.predict_draws(X)).all()


def test_a_constant_target():
    with pytest.raises(ValueError, match="target is constant"):
        gp().fit(X, np.full(60, 3.0))
    for value in (0.0, 3.0):
        predicted = gp(scale=False).fit(X, np.full(60, value)).predict(X)
        np.testing.assert_allclose(predicted, value, atol=1e-3)


def test_length_scales_may_be_given_by_column_or_by_encoded_input():
    frame = pd.DataFrame({"x": X[:, 0], "same": 1.0, "kind": [*"abc"] * 20})
    by_column = gp(n_terms=9, length_scale=[1, 7, 2]).fit(frame, Y)
    assert by_column.length_scale_.tolist() == [1, 2, 2, 2]
    again = gp(n_terms=9, length_scale=by_column.length_scale_).fit(frame, Y)
    assert again.log_evidence_ == by_column.log_evidence_


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_terms": 10**6}, r"8,000.0 GB.*at most 8,192 terms"),
        ({"n_terms": 0}, "n_terms=0"),
        ({"draws": 10**9}, "GB.*Lower draws"),
        ({"length_scale": [1, 2, 3]}, "3 values, but X has 2 columns"),
        ({"length_scale": []}, "0 values"),
        ({"length_scale": [1, -1]}, "length_scale=-1"),
        ({"length_scale": [1, "learn"]}, "length_scale='learn'"),
        ({"length_scale": "sample"}, "no closed form"),
        ({"length_scale": "sample", "method": "stan", "n_terms": 600}, "at most 512 terms"),
        ({"length_scale": 1.0, "smoothness": 2}, "Give one of them"),
        ({"smoothness": -1}, "smoothness=-1"),
        ({"noise": 0}, "noise=0"),
        ({"noise": 1e-200}, "too extreme"),
        ({"amplitude": "sample"}, "amplitude='sample'"),
        ({"design_precision": np.inf}, "design_precision=inf"),
        ({"method": "nuts"}, "method='nuts'"),
    ],
)
def test_bad_settings_are_refused_by_name(settings, message):
    with pytest.raises(ValueError, match=message):
        gp(**settings).fit(X, Y)


def test_tables_past_the_limits_are_refused():
    with pytest.raises(ValueError, match="at most 500 rows, and there are 501"):
        gp(length_scale="sample", method="stan").fit(*wavy(501, 1))
    with pytest.raises(ValueError, match="501 inputs"):
        gp(scale=False).fit(*wavy(5, 501))
    with pytest.raises(ValueError, match=r"y reaches .*scale=True"):
        gp(scale=False).fit(X, 1e200 * Y)
    with pytest.raises(ValueError, match="no chains to extend"):
        gp(n_terms=5).fit(X, Y).extend()
