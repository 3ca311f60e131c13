import _thread
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import arviz
import h5py
import numpy as np
import pytest
import xarray as xr

from pystan_mix import load
from pystan_mix.storage import files as storage
from pystan_mix.storage.files import FORMAT_VERSION
from tests.estimators.quick import NAMES, mixed_table, quick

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
