import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from pystan_mix import load
from tests.support import run_cli

QUICK = [
    "--set",
    "n_neurons=2",
    "--set",
    "warmup=30",
    "--set",
    "draws=30",
    "--set",
    "sampler=direct",
]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "code": [f"{row:03d}" for row in range(30)],
            "dose, mg/L": rng.uniform(0, 9, 30).round(2),
            "site": rng.choice(["north", "=1+1"], 30),
            "lab": "same",
        }
    )
    frame["Yield"] = (frame["dose, mg/L"] + rng.normal(size=30)).round(2).mask(frame.index == 4)
    frame.loc[7, "dose, mg/L"] = -999
    path = tmp_path_factory.mktemp("mes données") / "été.csv"
    frame.to_csv(path, index=False)
    return path


def fit_arguments(table, out):
    return [
        "fit",
        table,
        "--model",
        "network",
        "--target",
        "yield",
        "--drop",
        "code",
        "--missing",
        -999,
        "--out",
        out,
        *QUICK,
    ]


def changed(arguments, old, new):
    return [new if word == old else word for word in arguments]


@pytest.fixture(scope="module")
def fitted(table):
    out = table.parent / "le résultat"
    result = run_cli(*fit_arguments(table, out))
    assert result.returncode == 0, result.stderr
    return out, result


def test_fit_writes_three_files_and_says_plainly_that_it_has_not_converged(fitted):
    out, result = fitted
    assert {path.name for path in out.iterdir()} == {"model.nc", "report.html", "summary.json"}
    summary = json.loads((out / "summary.json").read_text())
    assert (summary["rows_used"], summary["sampler"], summary["converged"]) == (29, "direct", False)
    assert summary["columns"] == {"dose, mg/L": "number", "site": "category", "lab": "dropped"}
    cure = summary["findings"][0]["cure"]
    assert "draws" in cure
    for words in ("NOT converged", cure, "1 without a target", "Dropped lab"):
        assert words in " ".join(result.stdout.split())
    assert "Warming up" in result.stderr


def test_predict_gives_a_row_per_row_and_keeps_text_as_text(command, fitted, table):
    model = fitted[0] / "model.nc"
    status, stdout, _ = command("predict", model, table, "--level", 0.5, "--keep", "code,site")
    found = pd.read_csv(io.StringIO(stdout), dtype={"code": str})
    assert status == 0
    assert list(found) == ["code", "site", "mean", "sd", "lower", "upper"]
    assert list(found["code"]) == [f"{row:03d}" for row in range(30)]
    assert set(found["site"]) == {"north", "'=1+1"}
    # The code for a missing value is remembered from the fit.
    expected = load(model).predict_frame(pd.read_csv(table, na_values=[-999]), 0.5)
    assert found[list(expected)].to_numpy() == pytest.approx(expected.to_numpy())


def test_the_summary_says_what_was_done_to_the_table_and_predict_remembers_it(command, tmp_path):
    dose = np.logspace(-3, 3, 25)
    rows = [
        f"{k + 1}/01/2024;{each:.6f};{np.log10(each) + 4 + k % 3 / 9:.2f}"
        for k, each in enumerate(dose)
    ]
    y = sum(float(row.split(";")[2]) for row in rows)
    text = "\n".join(["day;dose;y", *rows, f"Insgesamt;{dose.sum():.6f};{y:.2f}"])
    (tmp_path / "t.csv").write_text(text.replace(".", ","))
    (tmp_path / "new.csv").write_text("dose;day\n1,000;12/01/2024\n")
    fit = ("fit", tmp_path / "t.csv", "--target", "y", "--out", tmp_path / "out", "--model", "gp")
    status, stdout, stderr = command(*fit, "--set", "method=exact")
    assert (status, "Insgesamt" in stderr) == (0, True)
    for words in ("Rows 25 used", "Log scale 'dose'", "row 26 ('Insgesamt')"):
        assert words in " ".join(stdout.split())
    assert "Insgesamt" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    found = pd.read_csv(io.StringIO(command("predict", tmp_path / "out", tmp_path / "new.csv")[1]))
    assert found["mean"].item() == pytest.approx(4, abs=0.3)


def test_a_saved_fit_predicts_and_reports_alike_without_cmdstan(
    fitted, table, tmp_path, monkeypatch
):
    monkeypatch.setenv("CMDSTAN", str(tmp_path / "nowhere"))
    monkeypatch.setenv("PYSTAN_MIX_CACHE", str(tmp_path / "cache"))
    out = fitted[0]
    assert run_cli("report", out / "model.nc", "--out", tmp_path / "again.html").returncode == 0
    assert (tmp_path / "again.html").read_bytes() == (out / "report.html").read_bytes()
    assert len(run_cli("predict", out / "model.nc", table).stdout.splitlines()) == 31
    assert not (tmp_path / "cache").exists()


def test_a_finished_fit_is_replaced_or_extended_only_when_asked(command, fitted, table, tmp_path):
    out = shutil.copytree(fitted[0], tmp_path / "out")
    before, arguments = (out / "model.nc").read_bytes(), fit_arguments(table, out)
    other = tmp_path / "other.csv"
    other.write_text(table.read_text().replace("north", "south"))
    refusals = {
        "already holds a finished fit": arguments,
        "a fit of your own": ["demo", "--out", out],
        "has n_neurons=2, not 4": [*changed(arguments, "n_neurons=2", "n_neurons=4"), "--resume"],
        "has random_state=0, not 5": [*arguments, "--resume", "--seed", 5],
        "other data": [*fit_arguments(other, out), "--resume"],
        "is the model itself": ["report", out / "model.nc", "--out", out / "model.nc"],
        "n_neurons=0": [*changed(arguments, "n_neurons=2", "n_neurons=0"), "--overwrite"],
    }
    for words, refused in refusals.items():
        status, _, stderr = command(*refused)
        assert (status, words in stderr) == (2, True), stderr
        assert (out / "model.nc").read_bytes() == before

    assert command(*arguments, "--resume")[0] == 0
    earlier, later = (
        load(f / "model.nc").datatree_["posterior"]["weights"] for f in (fitted[0], out)
    )
    assert later.sizes["draw"] == 60
    assert np.array_equal(later[:, :30], earlier)


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        (["--target", "yeild"], "'Yield'"),
        (["--target", "site"], "must be numeric"),
        (["--features", "dose, mg/L", "--features", "sight"], "'site'"),
        (["--set", "neurons=3"], "Did you mean n_neurons?"),
        (["--set", "noise"], "ARGUMENT=VALUE"),
        (["--set", "noise=-1"], "noise=-1 is not allowed"),
        (["--set", "scale=false"], "scale=True"),
        (["--model", "forest"], "use 'network'"),
        (["--resume", "--overwrite"], "Choose one"),
        (["--sep", "::"], "one character"),
    ],
)
def test_bad_input_exits_with_2_and_leaves_nothing(command, table, tmp_path, extra, words):
    arguments = fit_arguments(table, tmp_path / "out")
    if extra[0] in ("--target", "--model"):
        arguments = changed(arguments, arguments[arguments.index(extra[0]) + 1], extra[1])
    status, stdout, stderr = command(*arguments, *extra)
    assert (status, stdout) == (2, "")
    assert words in stderr
    assert not (tmp_path / "out").exists()


def test_a_missing_file_or_column_is_named(command, fitted, table, tmp_path):
    model, narrow = fitted[0] / "model.nc", tmp_path / "narrow.csv"
    pd.read_csv(table).drop(columns="site").to_csv(narrow, index=False)
    for words, arguments in {
        "absent.csv": fit_arguments(tmp_path / "absent.csv", tmp_path / "out"),
        "absent.nc": ["predict", tmp_path / "absent.nc", table],
        "not a saved fit": ["predict", table, table],
        "lacks 'site'": ["predict", model, narrow],
        "--level=90": ["predict", model, table, "--level", 90],
    }.items():
        status, _, stderr = command(*arguments)
        assert (status, words in stderr) == (2, True), stderr


def test_importing_is_quiet_and_the_help_loads_nothing_heavy():
    script = (
        "import sys, pystan_mix.cli\n"
        "assert not {'numpy', 'pandas', 'sklearn'} & set(sys.modules)\n"
        "from pystan_mix import *"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    assert "predict" in run_cli("--help").stdout
