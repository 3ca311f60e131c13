import copy
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import pytest
from sklearn.base import clone

from pystan_mix import NetworkRegressor, TruncatedGPRegressor, load
from pystan_mix.commands import results
from pystan_mix.commands.fit import run_fit
from pystan_mix.commands.request import FitRequest
from pystan_mix.engine import chains
from pystan_mix.engine.runner import Runner
from pystan_mix.tables import TableOptions
from tests.estimators.quick import quick
from tests.support import run_cli

pytestmark = pytest.mark.filterwarnings("ignore")

X = np.random.default_rng(0).uniform(-1, 1, (20, 2))
Y = np.sin(3 * X[:, 0])
EXACT = {"float_precision": "round_trip"}
RESULTS = {"model.nc", "report.html", "summary.json"}


def wait_until(condition):
    deadline = time.monotonic() + 240
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def samplers(process):
    with suppress(psutil.NoSuchProcess):
        return [each for each in psutil.Process(process.pid).children() if each.name() == "direct"]


def start(tmp_path, *settings):
    pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": Y}).to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "tmp").mkdir()
    arguments = ["fit", tmp_path / "t.csv", "--target", "y", "--out", tmp_path / "out"]
    arguments += ["--model", "network"]
    arguments += [word for setting in settings for word in ("--set", setting)]
    process = subprocess.Popen(
        [sys.executable, "-m", "pystan_mix", *arguments],
        env=os.environ | {"TMPDIR": str(tmp_path / "tmp")},
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # CI may ignore it
    )
    return process, arguments


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_process_and_no_temporary_file(tmp_path, number):
    process, _ = start(tmp_path, "sampler=direct", "warmup=100000", "n_jobs=2")
    try:
        children = wait_until(lambda: samplers(process))
        process.send_signal(number)
        stderr = process.communicate(timeout=60)[1]
    finally:
        process.kill()
    assert process.returncode == 128 + number
    assert "Traceback" not in stderr
    assert not any(child.is_running() for child in children)
    assert not list((tmp_path / "tmp").iterdir())


@pytest.mark.slow
def test_a_run_that_is_killed_in_its_warm_up_leaves_nothing_running_and_resumes(tmp_path):
    settings = ("sampler=direct", "n_neurons=2", "chains=2", "warmup=1000", "draws=20", "n_jobs=1")
    process, arguments = start(tmp_path, *settings)
    try:
        wait_until(lambda: list(tmp_path.glob("out/.checkpoint.nc.launches/*")))
        children = wait_until(lambda: samplers(process))
    finally:
        process.kill()
        process.communicate()
    wait_until(lambda: not any(map(is_alive, children)) and not list(tmp_path.glob("tmp/*")))
    saved = load(tmp_path / "out/checkpoint.nc")
    assert "interrupted" in saved.diagnose().notes[0]
    with pytest.raises(ValueError, match=r"no draws.*--resume"):
        saved.predict(X)
    assert "an interrupted fit" in run_cli(*arguments).stderr

    (tmp_path / "out/.pystan-mix-0123456789ab.part").write_text("half a file")
    result = run_cli(*arguments, "--resume")
    assert result.returncode == 0, result.stderr
    assert {path.name for path in (tmp_path / "out").iterdir()} == RESULTS
    resumed = load(tmp_path / "out/model.nc")
    whole = clone(resumed).fit(pd.read_csv(tmp_path / "t.csv", **EXACT)[["a", "b"]], Y)
    assert np.array_equal(resumed.predict_draws(X), whole.predict_draws(X))


def is_alive(process):
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


@pytest.fixture
def launches(monkeypatch):
    """Count the launches of CmdStan, and press Ctrl-C at the one numbered `stop`."""
    count, execute = SimpleNamespace(done=0, stop=None), Runner._execute

    def counted(*arguments):
        if count.done == count.stop:
            count.stop = None
            raise KeyboardInterrupt
        count.done += 1
        return execute(*arguments)

    monkeypatch.setattr(Runner, "_execute", counted)
    monkeypatch.setattr(chains, "_BLOCK_WORK", 0.0)  # blocks of ten draws
    return count


SHORT = {"chains": 2, "draws": 30, "random_state": 0, "n_jobs": 1, "progress": False}
MODELS = {
    "direct": NetworkRegressor(2, sampler="direct", warmup=100, max_depth=5, **SHORT),
    "gibbs": NetworkRegressor(2, sampler="gibbs", warmup=5, **SHORT),
    "gp": TruncatedGPRegressor(8, warmup=30, **SHORT),
}


@pytest.mark.parametrize("share", [0.15, 0.5, 0.9])
@pytest.mark.parametrize("name", MODELS)
def test_a_resumed_run_equals_one_never_stopped_and_repeats_no_launch(
    name, share, launches, tmp_path
):
    whole, checkpoint = clone(MODELS[name]).fit(X, Y), tmp_path / "checkpoint.nc"
    needed, launches.done = launches.done, 0
    launches.stop = int(share * needed)
    with pytest.raises(KeyboardInterrupt):
        clone(whole).fit(X, Y, checkpoint=checkpoint)
    resumed = load(checkpoint).extend(checkpoint=checkpoint)
    assert np.array_equal(resumed.predict_draws(X), whole.predict_draws(X))
    assert launches.done == needed
    assert list(tmp_path.iterdir()) == [checkpoint]


def test_an_interrupted_extension_keeps_its_goal(launches, tmp_path):
    model, checkpoint = clone(MODELS["direct"]).fit(X, Y), tmp_path / "checkpoint.nc"
    whole = copy.deepcopy(model).extend()
    launches.stop = launches.done + 3
    with pytest.raises(KeyboardInterrupt):
        model.extend(checkpoint=checkpoint)
    assert np.array_equal(load(checkpoint).extend().predict_draws(X), whole.predict_draws(X))


def test_a_damaged_journal_is_only_work_to_do_again(launches, tmp_path):
    whole, checkpoint = clone(MODELS["direct"]).fit(X, Y), tmp_path / "checkpoint.nc"
    launches.stop = launches.done + 3
    with pytest.raises(KeyboardInterrupt):
        clone(whole).fit(X, Y, checkpoint=checkpoint)
    for entry in tmp_path.glob(".*/*"):
        entry.write_bytes(entry.read_bytes().replace(b"\x3f", b"\x40"))
    resumed = load(checkpoint).extend(checkpoint=checkpoint)
    assert np.array_equal(resumed.predict_draws(X), whole.predict_draws(X))


@pytest.mark.parametrize("name", ["network", "gp", "stack"])
def test_a_command_stopped_after_its_last_draw_is_finished_and_not_extended(
    name, tmp_path, monkeypatch
):
    pd.DataFrame({"a": X[:, 0], "y": Y}).to_csv(tmp_path / "t.csv", index=False)
    monkeypatch.setattr(results, "audited", lambda fit, _, share: fit)

    def run(out, report, resume=False):
        monkeypatch.setattr(results, "write_report", report)
        request = FitRequest(tmp_path / "t.csv", TableOptions(), "y", [], [], out, resume, False)
        estimator = quick(
            name, **({"estimators": [2, "gp"], "warmup": 20} if name == "stack" else {})
        )
        run_fit(estimator, request)
        return load(out / "model.nc").predict_frame(X[:, :1])

    def stop(*_):
        raise KeyboardInterrupt

    whole = run(tmp_path / "whole", lambda *_: None)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "out", stop)
    assert run(tmp_path / "out", lambda *_: None, resume=True).equals(whole)
    assert {path.name for path in (tmp_path / "out").iterdir()} == RESULTS - {"report.html"}
