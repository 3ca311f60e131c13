"""Formulas, groups and time, from the command line."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pystan_mix import TruncatedGPRegressor, load
from pystan_mix.commands import results
from pystan_mix.commands.request import FitRequest
from pystan_mix.tables import TableOptions, gauge

EXACT = ["--model", "gp", "--set", "method=exact", "--set", "draws=200", "--set", "n_jobs=1"]
LINE = [*EXACT, "--set", "covariance=linear"]
# Read as numbers, the second and the third would be one group.
LABELS = ["007", "1.1", "1.10", "012", "5", "=A1"]

RNG = np.random.default_rng(0)
GROUP = np.repeat(np.arange(6), 6)
STEP = np.tile(np.arange(6), 6)
DOSE = RNG.uniform(1, 9, 36).round(1)
TABLE = pd.DataFrame(
    {
        "site": np.array(LABELS)[GROUP],
        "ward": STEP % 3 + 9,
        "day": [f"{step + 1:02}.03.2024" for step in STEP],
        "dose": DOSE,
        "spare": RNG.normal(size=36).round(2),
        "y": (2 * DOSE + 3 * GROUP + STEP + RNG.normal(0, 0.3, 36)).round(2),
    }
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(results, "write_report", lambda fit, path: None)  # It has its own tests.
    TABLE.to_csv("t.csv", index=False)


@pytest.fixture
def run(command):
    def run(*arguments):
        status, stdout, stderr = command(*arguments)
        assert not status, stderr
        return stdout

    return run


def answer(run, *arguments):
    return pd.read_csv(io.StringIO(run(*arguments)), dtype={"site": str})


def summary():
    return json.loads(Path("out/summary.json").read_text())


def test_a_formula_names_the_target_and_its_coefficients_are_printed(run, command):
    formula = "y ~ dose + (1 | site)"
    screen = run("fit", "t.csv", "--out", "out", *EXACT, "--formula", formula)
    assert "Formula       dose + (1 | site)" in screen
    assert "In no term    ward, day, spare" in screen
    assert summary()["formula"] == "dose + (1 | site)"

    table = answer(run, "coefficients", "out", "--level", "0.5").set_index("coefficient")
    pd.testing.assert_frame_equal(table, load("out/model.nc").coefficients(0.5))
    assert table["mean"]["dose"] == pytest.approx(2, abs=0.4)
    effects = answer(run, "coefficients", "out", "--groups", "Site")
    assert effects.sort_values("mean")["site"].tolist() == [*LABELS[:5], "'=A1"]
    assert "no grouping 'ward'" in command("coefficients", "out", "--groups", "ward")[2]

    # The same formula through --set is the same fit, so a stopped command can be finished with it.
    Path("out/summary.json").unlink()
    run("fit", "t.csv", "--out", "out", *EXACT, "--set", f"formula={formula}", "--resume")
    assert summary()["target"] == "y"
    other = command("fit", "t.csv", "--out", "out", *EXACT, "--formula", "y ~ dose", "--resume")
    assert "Cannot resume" in other[2]


def test_labels_that_look_like_numbers_are_kept_apart(run):
    TABLE[GROUP < 5].to_csv("t.csv", index=False)
    run("fit", "t.csv", "--out", "out", *EXACT, "--formula", "y ~ dose + (1 | site) + (1 | ward)")
    assert set(answer(run, "coefficients", "out", "--groups", "site")["site"]) == set(LABELS[:5])
    assert answer(run, "coefficients", "out", "--groups", "ward")["ward"].tolist() == [9, 10, 11]
    contrast = answer(run, "effects", "out", "site", "--from", "1.1", "--to", "1.10")
    assert contrast["mean"][0] == pytest.approx(3, abs=1.5)


def test_a_panel_reads_a_new_table_as_it_read_its_own(run, command):
    def write(table, name):
        table.to_csv(name, sep=";", decimal=",", index=False)

    write(TABLE, "t.csv")
    fit = ["fit", "t.csv", "--target", "y", "--out", "out", *LINE, "--date-format", "%d.%m.%Y"]
    fit += ["--groups", "site,ward", "--time", "day", "--features", "spare"]
    fit += ["--formula", "dose + day + (1 | site)"]
    run(*fit)
    assert summary()["columns"]["ward"] == "groups"

    # Alone, this date could be the third of February, and this label the number 1.1.
    known = TABLE[(GROUP == 2) & (STEP == 1)]
    write(known, "known.csv")
    write(known.drop(columns="site"), "new.csv")
    of_known = answer(run, "predict", "out", "known.csv").iloc[0]
    of_new = answer(run, "predict", "out", "new.csv").iloc[0]
    assert of_known["mean"] == pytest.approx(known["y"].item(), abs=1)
    assert of_new["sd"] > 4 * of_known["sd"]
    assert answer(run, "evaluate", "out", "known.csv")["rmse"][0] < 1
    days = answer(run, "effects", "out", "day", "--from", "02.03.2024", "--to", "04.03.2024")
    assert days["mean"][0] == pytest.approx(2, abs=0.5)

    Path("out/summary.json").unlink()
    run(*fit, "--resume")
    write(TABLE.assign(ward=TABLE["ward"][::-1].to_numpy()), "t.csv")
    assert "made from other data" in command(*fit, "--resume")[2]


def test_a_time_keeps_its_trend_though_it_is_no_feature(run):
    TABLE.assign(step=STEP, y=TABLE["y"] - 3 * GROUP)[STEP < 4].to_csv("t.csv", index=False)
    options = ["--target", "y", "--time", "step", "--features", "dose"]
    run("fit", "t.csv", "--out", "out", *LINE, *options)
    Path("new.csv").write_text("dose,step\n5,0\n5,3\n")
    assert answer(run, "predict", "out", "new.csv")["mean"].diff()[1] == pytest.approx(3, abs=0.5)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ([], "Add --target COLUMN"),
        (["--formula", "dose"], "Add --target COLUMN"),
        (["--formula", "y ~ dose", "--target", "spare"], "left side is 'y'"),
        (["--formula", "y ~ dose", "--set", "formula=y ~ 1"], "two values"),
        (["--formula", "y ~ dose", "--model", "online"], "takes no formula"),
        (["--formula", "y ~ dose +"], "cannot be read"),
        (["--formula", "y ~ system(dose)"], "no function 'system'"),
        (["--formula", "y ~ (1 | sight)"], "Did you mean 'site'?"),
        (["--formula", "y ~ dose + y"], "'y' is the target"),
        (["--formula", "y ~ dose", "--drop", "dose"], "so does --drop"),
        (["--formula", "y ~ dose", "--weights", "dose"], "another role"),
        (["--formula", "y ~ site", "--groups", "site"], "marks groups"),
        (["--target", "y", "--time", "y"], "cannot have another role"),
    ],
)
def test_a_mistake_is_refused_before_the_rows_are_counted(command, monkeypatch, options, words):
    monkeypatch.setattr(gauge, "_finite_numbers", lambda _: pytest.fail("The reading went on."))
    status, _, stderr = command("fit", "t.csv", "--out", "out", *options)
    assert status == 2
    assert words in stderr


def test_only_the_inputs_of_f_count_towards_the_size(tmp_path):
    names = ["y", *(f"x{place}" for place in range(6000))]
    formula = "f(x1, x2) + x3"
    options = TableOptions()
    request = FitRequest(tmp_path, options, "y", [], [], tmp_path, False, False, formula=formula)
    choose = request.gauge(TruncatedGPRegressor()).choose
    assert choose(names) == choose(names[:10]) == (["x1", "x2"], "y")


def test_a_category_of_very_many_levels_ends_the_streaming(run):
    town = np.arange(330) % 110
    y = RNG.normal(size=110)[town] + RNG.normal(0, 0.5, 330)
    pd.DataFrame({"town": [f"t{each}" for each in town], "y": y}).to_csv("t.csv", index=False)
    run("fit", "t.csv", "--target", "y", "--out", "out", *EXACT)
    assert summary()["formula"] == "(1 | town)"
