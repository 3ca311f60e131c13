import numpy as np
import pandas as pd
import pytest

from pystan_mix import load
from pystan_mix.core.rows import Rows
from pystan_mix.gp import blocks as gp_blocks
from pystan_mix.gp.streaming import KEPT_ROWS
from tests.gp.examples import gp, wavy

pytestmark = pytest.mark.filterwarnings("ignore:Some predictions go beyond")


@pytest.fixture
def small_partitions(monkeypatch):
    monkeypatch.setattr(gp_blocks, "PARTITION_ROWS", 100)
    monkeypatch.setattr(gp_blocks, "SAMPLE_ROWS", 300)


def test_the_survey_is_a_uniform_sample_however_the_table_is_cut(small_partitions):
    X = np.arange(5000.0)[:, None]
    y = np.where(X[:, 0] % 10 == 0, np.nan, X[:, 0])
    survey = gp_blocks.take_survey(gp_blocks.split_rows(Rows(X, y))())
    assert (survey.rows, survey.rows_without_target, len(survey.sample)) == (4500, 500, 300)
    assert (survey.sample.inputs[:, 0] == survey.sample.y).all()
    assert (survey.sample.y == gp_blocks.take_survey([(X, y)]).sample.y).all()
    assert np.abs(np.histogram(survey.sample.y, 5, (0, 5000))[0] - 60).max() < 28  # 4 sd


def test_a_sorted_table_is_scaled_and_encoded_from_all_its_parts(small_partitions):
    X, y = wavy(3000, 1)
    frame = pd.DataFrame({"x": X[:, 0], "half": np.where(X[:, 0] > 0, "up", "down"), "y": y})
    frame = frame.sort_values("x")
    model = gp(n_terms=60).fit(frame[["x", "half"]], frame["y"])
    assert [column.kind for column in model.posterior_.encoder.columns] == ["number", "category"]
    assert np.std(model.predict(frame) - frame["y"]) < 0.21
    assert model.posterior_.rows_used == 3000


def test_the_number_of_jobs_changes_nothing(small_partitions):
    X, y = wavy(1000, 2)
    one, two = (gp(n_terms=40, n_jobs=jobs).fit(X, y).predict_draws(X[:5]) for jobs in (1, 2))
    assert (one == two).all()


@pytest.mark.parametrize("scalars", [{}, {"amplitude": 1.0, "noise": 0.3}])
def test_partial_fit_gives_the_posterior_of_one_fit(scalars, tmp_path):
    X, y = wavy(2500, 2)
    settings = {"n_terms": 50, "length_scale": [0.9, 1.6], "scale": False, **scalars}
    whole, model = gp(**settings).fit(X, y), gp(**settings)
    for rows in np.split(np.arange(2500), [20, 21, 40, 700]):
        model.partial_fit(X[rows], y[rows]).save(tmp_path / "fit.nc")
        model = load(tmp_path / "fit.nc")
    assert model.log_evidence_ == pytest.approx(whole.log_evidence_, abs=1e-6)
    np.testing.assert_allclose(model.predict_interval(X), whole.predict_interval(X), atol=1e-6)
    inputs, kept = model.posterior_.observations.inputs, model.posterior_.observations.y
    rows = pd.Index(y).get_indexer(kept)
    assert (X[rows] == inputs).all()
    assert len(set(rows)) == KEPT_ROWS
    assert abs((rows < 700).sum() - 560) < 36  # 4 sd


def test_partial_fit_keeps_the_first_basis_and_scaling():
    X, y = wavy(400, 1)
    model = gp().partial_fit(X[:100], y[:100])
    lengths, terms = model.length_scale_, model.n_terms_
    model.partial_fit(X[100:], np.r_[y[100:-1], np.nan])
    assert (model.length_scale_, model.n_terms_, model.posterior_.rows_used) == (
        lengths,
        terms,
        399,
    )
    inputs = (X[:-1] - X[:100].mean()) / X[:100].std()
    scaled = (y[:-1] - y[:100].mean()) / y[:100].std()
    one = gp(n_terms=terms, length_scale=lengths, scale=False).fit(inputs, scaled)
    expected = y[:100].mean() + y[:100].std() * one.predict(inputs)
    np.testing.assert_allclose(model.predict(X[:-1]), expected, atol=1e-7)


def test_a_refused_batch_loses_nothing():
    X, y = wavy(50, 2)
    model = gp(n_terms=20, scale=False).fit(X, y)
    before = model.predict(X)
    for batch in [(X[:, :1], y), (X, y[:-1]), (X * 1e80, y)]:
        with pytest.raises(ValueError, match=r"features|rows|limit"):
            model.partial_fit(*batch)
    assert (model.predict(X) == before).all()
    assert model.posterior_.rows_used == 50
