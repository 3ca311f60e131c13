"""A new file's target, weights and exposure are read as the fit read them."""

import io
import json

import numpy as np
import pandas as pd
import pyreadstat
import pytest

ROWS = 60
RNG = np.random.default_rng(0)
X = RNG.uniform(1, 9, ROWS).round(2)
LINE = ["--model", "gp", "--set", "method=exact", "--set", "covariance=linear"]


@pytest.fixture
def run(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status, stdout, stderr = command(*arguments)
        assert not status, stderr
        return stdout

    return run


def fit(run, *options, table="t.csv"):
    return run("fit", table, "--target", "y", "--out", "out", *options)


def answer(run, *arguments):
    return pd.read_csv(io.StringIO(run(*arguments)))


def german(name, **columns):
    cells = pd.DataFrame(columns).map(lambda v: f"{v:,}".translate({44: 46, 46: 44}))
    cells.to_csv(name, sep=";", index=False)


def test_thousands_keep_their_meaning_in_a_file_that_proves_nothing(run):
    km, people = RNG.integers(1000, 9999, ROWS), RNG.integers(500, 1500, ROWS)
    german("t.csv", x=X, km=km, w=people, y=RNG.poisson(km / 2))
    options = ["--family", "poisson", "--exposure", "km", "--weights", "w"]
    assert "Weights       sampling" in fit(run, *LINE, *options, "--weighting", "sampling")

    german("new.csv", x=[5, 5], KM=[4000, 4000], w=[999, 1001], y=[2000, 2100])
    assert answer(run, "predict", "out", "new.csv")["mean"][0] == pytest.approx(2000, rel=0.01)
    assert answer(run, "evaluate", "out", "new.csv")["rmse"][0] == pytest.approx(71, abs=10)
    pd.DataFrame({"x": [5.5], "km": [4.125]}).to_csv("english.csv", index=False)
    assert answer(run, "predict", "out", "english.csv")["mean"][0] == pytest.approx(2.06, rel=0.01)


@pytest.mark.parametrize("model", [LINE, LINE[:4]], ids=["in memory", "streamed"])
def test_the_target_keeps_its_spelling(run, model):
    german("t.csv", x=X, y=(1000 * X + RNG.normal(0, 10, ROWS)).astype(int))
    fit(run, *model)
    german("new.csv", x=[3, 4], y=[3000, 4000])
    assert answer(run, "evaluate", "out", "new.csv")["rmse"][0] < 20


@pytest.mark.parametrize("event", ["status=dead", "status=2"])
def test_an_event_is_named_by_its_label_or_its_code_and_the_bounds_are_counted(run, event):
    life = np.exp(X / 4 + 0.2 * np.random.default_rng(1).normal(size=ROWS))
    table = pd.DataFrame({"x": X, "status": np.where(life < 5, 2, 1), "y": np.minimum(life, 5)})
    labels = {"status": {1: "alive", 2: "dead"}}
    pyreadstat.write_dta(table, "t.dta", variable_value_labels=labels)
    screen = fit(run, *LINE, "--family", "lognormal", "--event", event, table="t.dta")
    bounds = int((life >= 5).sum())
    assert f"in {bounds} rows y is taken for a lower bound" in screen
    with open("out/summary.json") as file:
        assert json.load(file)["rows_censored"] == {"lower": bounds, "upper": 0}
    assert answer(run, "evaluate", "out", "t.dta")["rmse"][0] < 1


def test_classes_that_had_labels_are_known_by_their_codes_too(run):
    table = pd.DataFrame({"x": X, "y": np.digitize(X, [4, 7])})
    labels = {"y": {0: "small", 1: "medium", 2: "large"}}
    pyreadstat.write_dta(table, "t.dta", variable_value_labels=labels)
    fit(run, *LINE, "--family", "ordinal", table="t.dta")
    table.to_csv("codes.csv", index=False)
    assert run("evaluate", "out", "codes.csv") == run("evaluate", "out", "t.dta")
    columns = answer(run, "predict", "out", "codes.csv").columns.tolist()
    assert columns == ["prediction", "p_small", "p_medium", "p_large"]
