"""Labels, counts and censored times, from a file to predictions."""

import io
import json
import sys
import warnings

import numpy as np
import pandas as pd
import pytest

from pystan_mix import TruncatedGPRegressor, cli, load
from pystan_mix.commands import results

pytestmark = pytest.mark.filterwarnings("ignore")
EXACT = ("--model", "gp", "--set", "method=exact")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command in a folder with t.csv, without the report. Return its status and output."""
    rng = np.random.default_rng(0)
    x, years = rng.uniform(-2, 2, 80), rng.uniform(1, 5, 80)
    days, noisy = np.exp(rng.normal(3 + x / 2, 0.3)), x + rng.logistic(0, 0.4, 80)
    columns = {
        "x": x,
        "paid": np.where(noisy > 0, ["Yes", "Yes", "Yes", " yes"] * 20, "=No"),
        "grade": np.array(["low", "mid", "high"])[np.digitize(noisy, [-1, 1])],
        "flag": 1 * (noisy > 0),
        "years": years,
        "balance": noisy,
        "claims": rng.poisson(years * np.exp(x)),
        "days": np.minimum(days, 35),
        "alive": days > 35,
    }
    pd.DataFrame(columns).to_csv(tmp_path / "t.csv", index=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(results, "write_report", lambda *_: None)
    monkeypatch.setattr(cli.signal, "signal", lambda *_: None)
    monkeypatch.setattr(warnings, "showwarning", warnings.showwarning)

    def command(*words):
        fit = (
            ("t.csv", "--out", "out", "--features", "x") if words[0] == "fit" else ("out", "t.csv")
        )
        monkeypatch.setattr(sys, "argv", ["pystan-mix", words[0], *fit, *words[1:]])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        out, err = capsys.readouterr()
        table = words[0] == "predict" and not stop.value.code
        return stop.value.code, pd.read_csv(io.StringIO(out)) if table else out + err

    return command


def summary():
    with open("out/summary.json") as file:
        return json.load(file)


def test_a_text_target_just_works(run):
    status, said = run("fit", "--target", "paid", *EXACT)
    assert (status, summary()["family"], summary()["classes"]) == (0, "bernoulli", ["=No", "Yes"])
    assert "Probabilities" in said
    found = run("predict", "--keep", "x")[1]
    assert list(found) == ["x", "prediction", "p_=No", "p_Yes"]
    assert set(found["prediction"]) == {"'=No", "Yes"}
    assert found["p_Yes"].corr(found["x"]) > 0.9
    assert run("predict", "--above", "1")[0] == 2


def test_numbers_become_labels_on_request_and_a_run_is_resumed(run):
    short = [
        "--set",
        "n_neurons=2",
        "--set",
        "warmup=30",
        "--set",
        "draws=20",
        "--set",
        "chains=2",
        "--set",
        "max_depth=5",
    ]
    for more in ([], ["--resume"]):
        assert (
            run(
                "fit",
                "--target",
                "grade",
                "--levels",
                "low,mid,high",
                "--model",
                "network",
                *short,
                *more,
            )[0]
            == 0
        )
    assert (summary()["family"], summary()["classes"], summary()["draws"]) == (
        "ordinal",
        ["low", "mid", "high"],
        40,
    )
    assert run("fit", "--target", "flag", "--family", "bernoulli", "--overwrite", *EXACT)[0] == 0
    assert list(run("predict")[1]) == ["prediction", "p_0", "p_1"]


def test_counts_are_predicted_at_each_rows_exposure(run):
    assert (
        run("fit", "--target", "claims", "--family", "counts", "--exposure", "years", *EXACT)[0]
        == 0
    )
    found = run("predict", "--keep-all", "--quantiles", "0.05,0.5", "--above", "3")[1]
    model = load("out/model.nc")
    assert found["mean"].to_numpy() == pytest.approx(
        found["years"] * model.predict(found, exposure=1)
    )
    assert found["q_0.05"].equals(found["lower"])
    assert ((found["p_above_3"] > 0.5) == (found["q_0.5"] > 3)).all()


def test_censoring_and_weights_come_from_columns(run):
    more = ("--family", "lognormal", "--censored", "alive", "--weights", "years")
    assert run("fit", "--target", "days", *more, *EXACT)[0] == 0
    rows, table = load("out/model.nc").posterior_.observations, pd.read_csv("t.csv")
    assert rows.censored.tolist() == table["alive"].tolist()
    assert rows.weights / rows.weights[0] == pytest.approx(table["years"] / table["years"][0])
    model = TruncatedGPRegressor(family="lognormal", method="exact")
    model.fit(table[["x"]], table["days"], sample_weight=table["years"], censored=table["alive"])
    assert run("predict")[1]["mean"].to_numpy() == pytest.approx(model.predict(table), rel=0.01)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--target paid --model online", "holds labels"),
        ("--target paid --model network --set noise=1", "--set noise means nothing"),
        ("--target grade --levels low,mid", "--levels lacks 'high'"),
        ("--target claims --exposure claims", "another role"),
        ("--target days --weights balance", "sample_weight is -"),
    ],
)
def test_what_does_not_go_together_is_refused(run, words, message):
    status, said = run("fit", *words.split())
    assert status == 2
    assert message in said
