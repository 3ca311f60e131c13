"""The report and the command line."""

import json

import numpy as np
import pandas as pd
import pytest

from pystan_mix import load
from tests.online import cases
from tests.online.cases import LATTICE, QUICK, online
from tests.support import run_cli

pytestmark = pytest.mark.filterwarnings("ignore:NOT converged", "ignore:In .* left the range")


@pytest.mark.parametrize(
    ("settings", "rows", "present", "absent"),
    [
        (
            LATTICE | {"variation": [1, 2]},
            60,
            ["Evidence over V", "are proved for"],
            "Why the bounds do not",
        ),
        (QUICK, 60, ["Evidence over V", "this fit learns", "Forecast PIT"], "are proved for this"),
        (QUICK, 10, ["no forecasts to check"], "Regret against"),
    ],
)
def test_the_report_says_what_is_proved(settings, rows, present, absent, tmp_path):
    online(**settings).fit(*cases.wave(rows)).report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert [text for text in present if text not in page] == []
    assert absent not in page


@pytest.mark.slow
def test_resume_takes_the_rows_that_a_table_has_gained_and_refuses_others(tmp_path):
    X, y = cases.wave(70)
    frame, path, out = pd.DataFrame({"x": X[:, 0], "y": y}), tmp_path / "t.csv", tmp_path / "fit"

    def fit(rows, *more, **changes):
        options = [f"--set={name}={value}" for name, value in (QUICK | changes).items()]
        rows.to_csv(path, index=False)
        return run_cli(
            "fit", path, "--target", "y", "--model", "online", "--out", out, *options, *more
        )

    assert fit(frame[:50]).returncode == 0
    before = load(out / "model.nc").forecasts_
    assert "other data" in fit(frame[1:], "--resume").stderr
    assert "draws=32" in fit(frame, "--resume", draws=64).stderr
    assert fit(frame, "--resume").returncode == 0
    after = load(out / "model.nc").forecasts_
    np.testing.assert_array_equal(after[:50], before)
    np.testing.assert_allclose(after, online(**QUICK).fit(X, y).forecasts_)
    summary = json.loads((out / "summary.json").read_text(encoding="utf-8"))
    assert (summary["rows_used"], summary["sampler"], summary["window"]) == (70, "smc", 30)
