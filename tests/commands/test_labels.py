"""A target's classes and codes, from a file through `fit` to `evaluate`."""

import io
import json
import sys
import warnings

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from pystan_mix import cli
from pystan_mix.commands import results

pytestmark = pytest.mark.filterwarnings("ignore")
RNG = np.random.default_rng(0)
X = RNG.uniform(0, 3, 45).round(2)
RANK = np.digitize(X + RNG.normal(0, 0.3, 45), [1, 2])
EXACT = ("--model", "gp", "--set", "method=exact", "--set", "n_jobs=1")


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(results, "write_report", lambda *_: None)
    monkeypatch.setattr(cli.signal, "signal", lambda *_: None)
    monkeypatch.setattr(warnings, "showwarning", warnings.showwarning)

    def command(*words):
        monkeypatch.setattr(sys, "argv", ["pystan-mix", *words])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        printed = capsys.readouterr()
        assert not stop.value.code, printed.err
        return printed.out

    return command


@pytest.fixture
def fit(command, tmp_path):
    def fit(*words):
        command("fit", "table", "--target", "y", "--out", "out", *EXACT, *words)
        return json.loads((tmp_path / "out" / "summary.json").read_text())

    return fit


def save(names):
    pd.DataFrame({"x": X, "y": np.array(names)[RANK]}).to_csv("table", index=False)


def scores(command):
    return pd.read_csv(io.StringIO(command("evaluate", "out", "table"))).iloc[0].to_dict()


@pytest.mark.parametrize(
    ("names", "words", "family"),
    [
        (["AA", "Aa", "aa"], "", "categorical"),
        (["01", "1", "NA"], "--categorical y", "categorical"),
        (["01", "02", "1"], "--family categorical", "categorical"),
        (["1.5", "2", "10"], "--family ordinal", "ordinal"),
        ([0, 1, 2], "--levels 0,1,2", "ordinal"),
    ],
)
def test_each_code_is_a_class_in_fit_and_evaluate(command, fit, names, words, family):
    save(names)
    summary = fit(*words.split())
    assert (summary["classes"], summary["family"], summary["rows_used"]) == (names, family, 45)
    assert scores(command)["accuracy"] > 0.7


def test_evaluate_takes_other_spellings_of_a_class(command, fit):
    save(["No", "Yes", "Yes"])
    fit()
    expected = scores(command)
    save(["no", "YES", "yes "])
    assert scores(command) == expected


@pytest.mark.parametrize(
    ("family", "classes"), [("ordinal", ["none", "few", "many"]), ("poisson", None)]
)
def test_the_family_says_whether_labelled_codes_are_ranks_or_counts(command, fit, family, classes):
    labels = {"y": {0: "none", 1: "few", 2: "many"}}
    pyreadstat.write_dta(pd.DataFrame({"x": X, "y": RANK}), "table", variable_value_labels=labels)
    summary = fit("--family", family)
    assert (summary["family"], summary.get("classes"), summary["rows_used"]) == (
        family,
        classes,
        45,
    )
    from_labels = scores(command)
    if classes is None:
        save([0, 1, 2])
        assert scores(command) == from_labels
