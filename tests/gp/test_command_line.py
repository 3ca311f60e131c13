import json
import os

import numpy as np
import pandas as pd
import pytest

from pystan_mix import load
from pystan_mix.commands import results, stream
from pystan_mix.commands.fit import run_fit
from pystan_mix.commands.request import FitRequest
from pystan_mix.gp import blocks as gp_blocks
from pystan_mix.gp import streaming as gp_streaming
from pystan_mix.report.layout import sections
from pystan_mix.tables import TableOptions
from tests.gp.examples import gp, wavy
from tests.support import run_cli

pytestmark = pytest.mark.filterwarnings("ignore:Some predictions go beyond")


def sorted_table(n):
    X, y = wavy(n, 1)
    frame = pd.DataFrame({"x": X[:, 0].round(4), "site": (X[:, 0] > 1) + 1.0, "y": y.round(4)})
    frame.loc[frame["x"] < -1.5, "y"] = np.nan  # so that whole partitions have no target
    return frame.sort_values("x", ignore_index=True)


@pytest.fixture
def streaming(monkeypatch):
    """Make 4,000 rows a large table, and leave the report out."""
    monkeypatch.setattr(gp_blocks, "SAMPLE_ROWS", 200)
    monkeypatch.setattr(gp_blocks, "PARTITION_ROWS", 100)
    monkeypatch.setattr("pystan_mix.commands.request.read_table", None)
    monkeypatch.setattr(results, "write_report", lambda *_: None)


def fit_file(path, out, *, resume=False, options=None, **settings):
    request = FitRequest(path, options or TableOptions(), "y", [], [], out, resume, False)
    run_fit(gp(n_terms=30, **settings), request)
    return load(out / "model.nc")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_streamed_file_gives_the_fit_of_the_table_in_memory(suffix, streaming, tmp_path):
    frame, path = sorted_table(4000).astype({"site": int}), tmp_path / f"table.{suffix}"
    getattr(frame, f"to_{suffix}")(path, index=False)
    streamed = fit_file(path, tmp_path / "fit", options=TableOptions(categorical=("site",)))
    inputs = frame[["x", "site"]].astype({"site": "category"})
    expected = gp(n_terms=30).fit(inputs, frame["y"]).predict_interval(inputs)
    np.testing.assert_allclose(streamed.predict_interval(inputs), expected, atol=1e-9)
    summary = json.loads((tmp_path / "fit" / "summary.json").read_text())
    assert summary["columns"] == {"x": "number", "site": "category"}
    assert summary["rows_used"] == frame["y"].count() == 4000 - summary["rows_without_target"]


def test_an_interrupted_pass_resumes_where_it_stopped(streaming, monkeypatch, tmp_path):
    frame, path, out = sorted_table(4000), tmp_path / "table.csv", tmp_path / "fit"
    frame.to_csv(path, index=False)
    whole = fit_file(path, tmp_path / "whole")
    monkeypatch.setattr(gp_streaming, "_FIRST_CHECKPOINT", 0.0)
    running_sums = gp_blocks.running_sums

    def interrupted(*arguments):
        yield next(running_sums(*arguments))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(gp_blocks, "running_sums", interrupted)
        with pytest.raises(KeyboardInterrupt):
            fit_file(path, out)
    partial = load(out / "checkpoint.nc")
    assert 0 < partial.posterior_.rows_used < whole.posterior_.rows_used
    assert not partial.diagnose().converged
    assert "rows unread" in partial.diagnose().problems[0]
    assert "No, interrupted" in [
        part.verdict.answer for part in sections(partial.posterior_)[1] if part.verdict
    ]
    with pytest.raises(ValueError, match="rows to read"):
        partial.extend()

    frame.assign(y=frame["y"].mask(frame.index == 3999, 9)).to_csv(tmp_path / "b.csv", index=False)
    with pytest.raises(ValueError, match="other data"):
        fit_file(tmp_path / "b.csv", out, resume=True)
    resumed = fit_file(path, out, resume=True)
    assert resumed.posterior_.rows_used == whole.posterior_.rows_used
    np.testing.assert_allclose(resumed.predict(frame), whole.predict(frame), atol=1e-7)
    with pytest.raises(ValueError, match="nothing to do"):
        fit_file(path, out, resume=True)


def test_resume_extends_finished_chains(streaming, tmp_path):
    frame, path = sorted_table(600), tmp_path / "table.csv"
    frame.to_csv(path, index=False)
    first, second = (
        fit_file(path, tmp_path / "fit", resume=resume, method="stan", draws=20).predict_draws(
            frame
        )
        for resume in (False, True)
    )
    assert second.shape[1] == 40
    np.testing.assert_allclose(second[:, :20], first, rtol=0, atol=1e-12)


def test_a_file_that_changes_between_the_passes_is_refused(streaming, tmp_path):
    path = tmp_path / "table.csv"
    sorted_table(600).to_csv(path, index=False)
    request = FitRequest(path, TableOptions(), "y", [], [], tmp_path, False, False)
    streamed = stream.Streamed.read(gp().get_params(), path, request.options, request.split)
    sorted_table(500).to_csv(path, index=False)
    with pytest.raises(ValueError, match="changed while it was being read"):
        list(streamed.partitions())


def test_the_closed_form_needs_no_cmdstan(tmp_path):
    sorted_table(300).rename(columns={"x": "<b>mg/L"}).to_csv(tmp_path / "table.csv", index=False)
    bare = os.environ | {"PYSTAN_MIX_CACHE": str(tmp_path / "cache"), "CMDSTAN": ""}
    command = "fit table.csv --target y --model gp --set method=exact --out fit"
    done = run_cli(*command.split(), cwd=tmp_path, env=bare)
    assert done.returncode == 0, done.stderr
    assert not (tmp_path / "cache").exists()
    summary = json.loads((tmp_path / "fit" / "summary.json").read_text())
    assert (summary["sampler"], summary["converged"], summary["max_rhat"]) == ("exact", True, None)
    page = (tmp_path / "fit" / "report.html").read_text(encoding="utf-8")
    assert "Did the truncation lose anything?" in page
    assert "&lt;b&gt;mg/L" in page
    assert "<b>mg" not in page


@pytest.mark.slow
def test_partitions_are_summed_on_a_dask_cluster(tmp_path):
    from distributed import Client, LocalCluster, get_task_stream

    X, y = wavy(130_000, 2)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y})
    frame.to_parquet(tmp_path / "table.parquet")
    settings = {"n_terms": 40, "length_scale": 1.2}
    local = gp(**settings).fit(frame[["a", "b"]], y).predict(X[:20])
    workers = {"n_workers": 2, "threads_per_worker": 1, "local_directory": str(tmp_path)}
    with LocalCluster(**workers, dashboard_address=None) as cluster, Client(cluster):
        with get_task_stream() as tasks:
            clustered = gp(**settings).fit(frame[["a", "b"]], y).predict(X[:20])
        assert len(tasks.data) == 7
        assert len({task["worker"] for task in tasks.data}) == 2
        command = (
            "fit table.parquet --target y --model gp --set method=exact --set n_terms=40 "
            f"--set length_scale=1.2 --out fit --scheduler {cluster.scheduler_address}"
        )
        with get_task_stream() as tasks:
            done = run_cli(*command.split(), cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        assert len(tasks.data) == 7
    np.testing.assert_allclose(clustered, local, atol=1e-9)
    np.testing.assert_allclose(
        load(tmp_path / "fit" / "model.nc").predict(X[:20]), local, atol=1e-9
    )
