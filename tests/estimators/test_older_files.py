"""The files of every format open, predict and go on."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from pystan_mix import load
from pystan_mix.storage.files import FORMAT_VERSION
from tests.estimators.quick import NAMES, SAVED_FAMILIES, SAVED_SINCE, forecasts, mixed_table

pytestmark = pytest.mark.filterwarnings("ignore")

SAVED = Path(__file__).parent.parent / "saved"
X, Y = mixed_table()


@pytest.mark.parametrize(
    ("name", "version"),
    [(name, v) for name in NAMES for v in range(2 if name == "stack" else 1, FORMAT_VERSION + 1)],
)
def test_the_files_of_every_release_open_predict_report_and_go_on(name, version, tmp_path):
    model = load(SAVED / f"{name}-{version}.nc")
    expected = pd.read_csv(SAVED / f"{name}-{version}.csv").to_numpy()
    assert model.predict_frame(X).to_numpy() == pytest.approx(expected, rel=1e-6)
    model.report(tmp_path / "report.html")
    assert "mg/L" in (tmp_path / "report.html").read_text(encoding="utf-8")
    if name == "stack":
        model = model.estimators_[0]
        expected = model.predict_frame(X).to_numpy()
    further = model.extend() if hasattr(model, "audit") else model.partial_fit(X, Y)
    assert 0 < np.abs(further.predict(X) - expected[:, 0]).max() < 2 * Y.std()


@pytest.mark.parametrize("name", ["network", "gibbs"])
def test_a_network_of_format_1_keeps_its_prior_and_goes_on_moving(name, tmp_path):
    load(SAVED / f"{name}-1.nc").save(tmp_path / "again.nc")
    model = load(tmp_path / "again.nc")
    assert (model.gain_ceiling_, model.repeats_) == (None, "keep")
    before = model.datatree_["posterior"]["weights"].values
    after = model.set_params(draws=40).extend().datatree_
    assert np.array_equal(after["posterior"]["weights"][:, : before.shape[1]], before)
    assert after["sample_stats"]["acceptance_rate"][:, before.shape[1] :].mean() > 0.6


def test_a_stack_from_before_it_had_a_spread_opens_whole(tmp_path):
    load(SAVED / "stack-2-early.nc").save(tmp_path / "again.nc")
    model, expected = load(tmp_path / "again.nc"), pd.read_csv(SAVED / "stack-2-early.csv")
    assert model.predict_frame(X).to_numpy() == pytest.approx(expected.to_numpy(), rel=1e-6)
    assert (model.spread_, model.weights_.sum()) == (1, pytest.approx(1))
    model.report(tmp_path / "report.html")
    assert "smooth" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "version"),
    [
        (name, version)
        for name in (*SAVED_FAMILIES, *SAVED_SINCE)
        for version in range(SAVED_SINCE.get(name, 4), FORMAT_VERSION + 1)
        if (name, version) != ("gp-censored", 6)  # which has the next test
    ],
)
def test_the_saved_families_open_and_predict(name, version):
    found = forecasts(load(SAVED / f"{name}-{version}.nc"))
    expected = pd.read_csv(SAVED / f"{name}-{version}.csv")
    assert found.to_numpy() == pytest.approx(expected.to_numpy(), rel=1e-5)


def test_a_noise_that_was_capped_keeps_its_medians_and_is_no_narrower():
    found = forecasts(load(SAVED / "gp-censored-6.nc"))
    capped = pd.read_csv(SAVED / "gp-censored-6.csv")
    # The law is log-normal, so the product of an interval's ends is its median squared.
    assert found.eval("lower * upper").to_numpy() == pytest.approx(capped.eval("lower * upper"))
    widening = found["upper"] / capped["upper"]
    assert widening.min() == pytest.approx(1)
    assert widening.max() < 1.1


@pytest.mark.parametrize("name", ["network", "gp"])
def test_a_gamma_that_had_a_noise_gets_its_shape_and_goes_on(name):
    path = SAVED / f"{name}-gamma-6.nc"
    noise = xr.load_datatree(path, engine="h5netcdf")["posterior"]["noise"].to_numpy()
    model = load(path)
    expected = pd.read_csv(path.with_suffix(".csv")).to_numpy()
    assert forecasts(model).to_numpy() == pytest.approx(expected, rel=1e-6)
    tree = model.extend().datatree_
    earlier, later = np.split(tree["posterior"]["shape"].to_numpy(), 2, axis=1)
    assert earlier == pytest.approx(noise**-2)
    assert abs(np.log(later).mean() - np.log(earlier).mean()) < np.log(earlier).std()
    assert tree["sample_stats"]["acceptance_rate"][:, noise.shape[1] :].mean() > 0.6


@pytest.mark.parametrize(
    ("version", "weighting", "tolerance"),
    # In format 5 the stretch moved the mean a little. It is now read as holding it.
    [(5, "counts", 1e-4), (6, "sampling", 1e-6), (7, "sampling", 1e-6), (8, "sampling", 1e-6)],
)
def test_a_weighted_stack_of_a_skewed_target_keeps_its_meaning(
    version, weighting, tolerance, tmp_path
):
    path = SAVED / f"stack-skewed-{version}.nc"
    load(path).save(tmp_path / "again.nc")
    for model in (load(path), load(tmp_path / "again.nc")):
        expected = pd.read_csv(path.with_suffix(".csv")).to_numpy()
        assert forecasts(model).to_numpy() == pytest.approx(expected, rel=tolerance)
        of_members = [member.predict(X) for member in model.estimators_]
        assert model.predict(X) == pytest.approx(model.weights_ @ of_members, rel=1e-9)
        assert model.weighting_ == model.estimators_[0].weighting_ == weighting
        ends = [model.predict(X.assign(treated=each)) for each in (False, True)]
        gain = np.average(ends[1] - ends[0], weights=0.5 + X.index % 3)
        assert model.contrast("treated", False, True)["mean"][0] == pytest.approx(gain)
        model.report(tmp_path / "report.html")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_run_of_mala_keeps_its_draws_and_its_reweighting_and_goes_on():
    model = load(SAVED / "mala-5.nc")
    before = model.datatree_["posterior"]["weights"].to_numpy()
    tree = model.extend().datatree_
    assert tree["posterior"]["weights"].shape[1] == 40
    assert np.array_equal(tree["posterior"]["weights"][:, :20], before)
    assert tree["reweighting"]["weight_ess"].shape == (2, 20)
