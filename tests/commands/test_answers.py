"""What the commands' answers say of themselves, in a terminal and in a pipe."""

import io
import json
import sys

import numpy as np
import pandas as pd
import pytest

from pystan_mix import load


@pytest.fixture
def run(command, tmp_path, monkeypatch):
    """Fit labels with no model named, and return what runs a command on that fit."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"arm": rng.choice(["old", "new"], 120), "sex": rng.choice(["f", "m"], 120)}
    )
    table["state"] = np.where(rng.random(120) < 0.3 + 0.4 * (table["arm"] == "new"), "well", "ill")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("pystan_mix.commands.results.write_report", lambda *_: None)
    table.to_csv("t.csv", index=False)

    def run(words):
        return command(*words.split())

    assert not run("fit t.csv --target state --out out --set estimators=['linear']")[0]
    return run


def test_the_default_is_the_stack_and_the_networks_settings_say_so(run, tmp_path):
    assert (
        json.loads((tmp_path / "out/summary.json").read_text())["estimator"] == "StackedClassifier"
    )
    status, _, said = run("fit t.csv --target state --out other --set n_neurons=4")
    assert (status, "add --model network" in said) == (2, True)


def test_a_pipe_gets_whole_numbers_as_csv_and_the_heading_goes_to_stderr(run):
    _, printed, said = run(
        "effects out arm --from old --to new --odds --by sex --compare --level 0.8"
    )
    expected = load("out/model.nc").contrast(
        "arm", "old", "new", by="sex", level=0.8, ratio="odds", compare=True
    )
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(printed)), expected, check_dtype=False)
    assert " ".join(said.split()).startswith(
        "Odds ratio of average P(well), as arm goes from old to new, for each sex over that for "
        "the first, with 80% intervals."
    )


def test_a_terminal_gets_a_table_with_the_digits_that_the_interval_allows(run, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    _, printed, said = run("effects out arm --from old --to new")
    *heading, names, figures = printed.splitlines()
    expected = load("out/model.nc").contrast("arm", "old", "new").iloc[0]
    assert (said, names.split()) == ("", ["mean", "lower", "upper", "probability"])
    assert heading[0].startswith("Difference in average P(well)")
    assert figures.split() == [*(f"{each:.2f}" for each in expected[:3]), ">0.99"]


def test_explain_prints_rows_that_sum_to_the_predictions(run):
    explained = pd.read_csv(io.StringIO(run("explain out t.csv")[1]))
    predicted = pd.read_csv(io.StringIO(run("predict out t.csv")[1]))
    assert list(explained) == ["arm", "sex", "baseline"]
    assert explained.sum(axis=1).to_numpy() == pytest.approx(predicted["p_well"])
