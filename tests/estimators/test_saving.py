import _thread
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import arviz
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from pystan_mix import load
from pystan_mix.storage import files as storage
from pystan_mix.storage.files import FORMAT_VERSION
from tests.estimators.quick import NAMES, SAVED_FAMILIES, forecasts, mixed_table, quick

pytestmark = pytest.mark.filterwarnings("ignore")

SAVED = Path(__file__).parent.parent / "saved"
X, Y = mixed_table()


@pytest.fixture(scope="module", params=NAMES)
def fitted(request):
    return quick(request.param).fit(X, Y)


@pytest.fixture
def path(fitted, tmp_path):
    fitted.save(tmp_path / "mon modèle.nc")
    return tmp_path / "mon modèle.nc"


def test_a_loaded_fit_is_the_same_fit(fitted, path, tmp_path):
    loaded = load(path)
    assert repr(loaded.get_params()) == repr(fitted.get_params())  # members are objects
    assert loaded.datatree_.identical(fitted.datatree_)
    assert {name for name in vars(fitted) if name.endswith("_")} <= set(vars(loaded))
    assert list(loaded.feature_names_in_) == list(X)
    assert loaded.predict_frame(X).equals(fitted.predict_frame(X))
    assert np.array_equal(loaded.predict_draws(X), fitted.predict_draws(X))
    assert loaded.diagnose() == fitted.diagnose()
    fitted.report(tmp_path / "before.html")
    loaded.report(tmp_path / "after.html")
    assert (tmp_path / "after.html").read_bytes() == (tmp_path / "before.html").read_bytes()


def test_arviz_opens_the_file(fitted, path):
    assert set(arviz.from_netcdf(path).posterior.data_vars) == set(
        fitted.datatree_["posterior"].data_vars
    )


SAVE_UNDER_A_LIMIT = """
import resource, signal, sys
from pystan_mix import load
model = load(sys.argv[1])
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
try:
    model.save(sys.argv[1])
except OSError as error:
    print(error)
"""


def test_a_save_that_finds_no_room_says_so_and_leaves_the_old_file_whole(tmp_path):
    path = Path(shutil.copy(SAVED / "gp-2.nc", tmp_path))
    result = subprocess.run(
        [sys.executable, "-c", SAVE_UNDER_A_LIMIT, path], capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert f"Cannot write {path}" in result.stdout
    assert path.read_bytes() == (SAVED / "gp-2.nc").read_bytes()
    assert list(tmp_path.iterdir()) == [path]


def test_ctrl_c_during_a_save_is_raised_and_not_printed(tmp_path, monkeypatch, capfd):
    model, write = load(SAVED / "gp-2.nc"), h5py.Dataset.__setitem__

    def interrupting(*arguments):
        monkeypatch.undo()
        _thread.interrupt_main()
        write(*arguments)

    monkeypatch.setattr(h5py.Dataset, "__setitem__", interrupting)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # CI may ignore it
    try:
        with pytest.raises(KeyboardInterrupt):
            model.save(tmp_path / "model.nc")
    finally:
        signal.signal(signal.SIGINT, handler)
    assert not capfd.readouterr().err
    assert not list(tmp_path.iterdir())


def test_every_damaged_sector_is_noticed_before_hdf5_reads_anything(path, monkeypatch):
    whole = path.read_bytes()
    monkeypatch.setattr(xr, "load_datatree", lambda *_, **__: pytest.fail("It was parsed."))
    for start in range(0, len(whole), 512):
        sector = whole[start : start + 512]
        for spoilt in (whole[:start] + bytes(len(sector)) + whole[start + 512 :], whole[:start]):
            if spoilt != whole and (len(spoilt) == len(whole) or start > 4096):
                path.write_bytes(spoilt)
                with pytest.raises(ValueError, match="damaged"):
                    load(path)


def resaved(change):
    """Return what saves a file again, as another release would have, with this change."""

    def spoil(path):
        tree, header = storage.read(path)
        with pytest.MonkeyPatch.context() as patch:
            change(tree, header, patch)
            storage.write(path, tree, header)

    return spoil


@resaved
def newer_format(tree, header, patch):
    patch.setattr(storage, "FORMAT_VERSION", FORMAT_VERSION + 1)


@resaved
def newer_argument(tree, header, patch):
    header["settings"]["novelty"] = 1


@resaved
def without_draws(tree, header, patch):
    del tree["posterior"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-500]), "truncated"),
        (lambda path: path.write_bytes(b""), "not a saved fit"),
        (lambda path: path.write_text("a,b\n1,2\n"), "not a saved fit"),
        (lambda path: xr.Dataset({"a": 1}).to_netcdf(path, engine="h5netcdf"), "not one that"),
        (newer_format, "newer pystan-mix.*Upgrade"),
        (newer_argument, "does not know novelty.*Upgrade"),
        (without_draws, "damaged"),
    ],
)
def test_an_unreadable_file_gets_a_clear_message(path, spoil, message):
    spoil(path)
    with pytest.raises(ValueError, match=message):
        load(path)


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


@pytest.mark.parametrize("version", range(4, FORMAT_VERSION + 1))
@pytest.mark.parametrize("name", SAVED_FAMILIES)
def test_the_saved_families_open_and_predict(name, version):
    found = forecasts(load(SAVED / f"{name}-{version}.nc"))
    expected = pd.read_csv(SAVED / f"{name}-{version}.csv")
    assert found.to_numpy() == pytest.approx(expected.to_numpy(), rel=1e-5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("version", "weighting"), [(5, "counts"), (6, "sampling")])
def test_a_weighted_stack_of_a_skewed_target_keeps_its_meaning(version, weighting, tmp_path):
    path, X = SAVED / f"stack-skewed-{version}.nc", mixed_table()[0]
    load(path).save(tmp_path / "again.nc")
    for model in (load(path), load(tmp_path / "again.nc")):
        expected = pd.read_csv(path.with_suffix(".csv")).to_numpy()
        assert forecasts(model).to_numpy() == pytest.approx(expected, rel=1e-6)
        assert model.weighting_ == model.estimators_[0].weighting_ == weighting
        ends = [model.predict(X.assign(treated=each)) for each in (False, True)]
        gain = np.average(ends[1] - ends[0], weights=0.5 + X.index % 3)
        assert model.contrast("treated", False, True)["mean"][0] == pytest.approx(gain)
        model.report(tmp_path / "report.html")
