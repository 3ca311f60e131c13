"""No part of a command line is ignored: it takes effect, or a message names it."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer

from pystan_mix import cli, load
from pystan_mix.commands import results
from pystan_mix.commands.options import build_estimator

FIT = "fit t.csv --target y --out out"
EXACT = "--model gp --set method=exact"
SINGLE_VALUED = [
    (name, option.opts[0])
    for name, command in typer.main.get_command(cli.app).commands.items()
    for option in command.params
    if option.param_type_name == "option" and not (option.multiple or option.is_flag)
]


@pytest.fixture
def run(command, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(1, 2, (40, 3)), columns=["a", "b", "c"])
    table["y"] = 3 * table["a"] + rng.normal(0, 0.3, 40)
    table["kind"] = rng.choice(["red", "blue"], 40)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(results, "write_report", lambda *_: None)
    table.to_csv("t.csv", index=False)
    return lambda line: command(*line.split())


@pytest.mark.parametrize(("name", "option"), SINGLE_VALUED)
def test_every_single_valued_option_refuses_two_values(command, name, option):
    needed = {"fit": ["t.csv", "--target", "1", "--out", "1"], "report": ["m.nc", "--out", "1"]}
    needed |= {"predict": ["m.nc", "t.csv"], "evaluate": ["m.nc", "t.csv"], "effects": ["m.nc"]}
    needed |= {"coefficients": ["m.nc"], "explain": ["m.nc", "t.csv"]}
    status, _, stderr = command(name, *needed.get(name, []), option, "1", f"{option}=2")
    assert status == 2
    assert f"{option} takes one value, but was given '1' and '2'" in stderr


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"{FIT} --audit --no-audit", "--audit and --no-audit"),
        (f"{FIT} --set draws=5 --set draws=6", "--set draws=5 and --set draws=6"),
        (f"{FIT} --seed 0 --set random_state=2", "--seed 0 and --set random_state=2"),
        (f"{FIT} --family poisson --set family=normal", "--family poisson and --set family"),
        (f"{FIT} --model stack --time a --set cv=3", "--time and --set cv"),
        (f"{FIT} --features a,b --drop B", "--features names 'b', but so does --drop"),
        (f"{FIT} --features a,b --weights b", "--features names 'b', but it has another role"),
        (f"{FIT} --drop y", "Take it out of --drop"),
        (f"{FIT} --family normal --levels 1,2", "--levels orders labels"),
        ("fit t.csv --target kind --out out --family normal", "--family normal is for numbers"),
        (f"{FIT} {EXACT} --audit", "the gp model has no audit"),
        (f"{FIT} --censored a --event b", "--censored marks the bounds"),
        (f"{FIT} --weighting counts", "Add --weights"),
        ("predict out t.csv --keep a --keep-all", "--keep copies some columns"),
    ],
)
def test_options_that_conflict_or_would_be_ignored_are_refused(run, line, words):
    status, stdout, stderr = run(line)
    assert (status, stdout) == (2, "")
    assert words in stderr
    assert not Path("out").exists()


def test_lists_add_up_and_an_equal_value_may_be_repeated(run):
    same = "--target y --seed 3 --set random_state=3 --set method=exact --overwrite --overwrite"
    assert run(f"{FIT} {EXACT} {same} --drop b --drop c,kind")[0] == 0
    assert list(json.loads(Path("out/summary.json").read_text())["columns"]) == ["a"]
    asked = "--above 4 --above 0 --above 4 --quantiles 0.1 --quantiles 0.1,0.9 --keep a --keep b"
    found = pd.read_csv(io.StringIO(run(f"predict out t.csv {asked}")[1]))
    assert list(found) == [
        *("a", "b", "mean", "sd", "lower", "upper"),
        *("q_0.1", "q_0.9", "p_above_4", "p_above_0"),
    ]
    for threshold in (4, 0):
        expected = 1 - load("out/model.nc").predict_cdf(found[["a"]], threshold)
        assert found[f"p_above_{threshold}"].to_numpy() == pytest.approx(expected)


def test_options_for_numbers_are_refused_for_labels(run):
    assert run(f"fit t.csv --target kind --features a --out out {EXACT}")[0] == 0
    for option in ("--level 0.9", "--above 0", "--quantiles 0.5"):
        status, _, stderr = run(f"predict out t.csv {option}")
        assert status == 2
        assert f"{option.split()[0]} is for numbers" in stderr


def test_the_help_is_given_whatever_else_is_typed(run):
    assert run(f"{FIT} --target a --help")[0] == 0


@pytest.mark.parametrize(
    ("file", "option"),
    [
        ("t.csv", "--sheet 1"),
        ("t.xlsx", "--sep ;"),
        ("t.parquet", "--encoding cp1250"),
        ("t.dta", "--sheet 1"),
    ],
)
def test_an_option_for_another_kind_of_file_is_warned_of(run, file, option):
    table = pd.read_csv("t.csv")
    table.to_excel("t.xlsx")
    table.to_parquet("t.parquet")
    table.to_stata("t.dta")
    status, _, stderr = run(f"fit {file} --target y --out out {EXACT} {option}")
    assert status == 0
    assert f"{option.split()[0]} has no effect" in stderr


@pytest.mark.parametrize(
    ("model", "settings", "words"),
    [
        ("gp", {"method": "exact", "chains": 4}, "--set chains has no effect"),
        ("network", {"max_time": 9, "effort": 2}, "--set effort has no effect"),
        ("network", {"warmup": 9, "draws": 9, "max_time": 9}, "--set max_time has no effect"),
        ("network", {"inner_draws": 9}, "only for sampler=mala"),
        ("online", {"resolution": 4}, "only for prior=lattice"),
    ],
)
def test_an_argument_that_the_others_leave_idle_is_warned_of(model, settings, words):
    with pytest.warns(UserWarning, match=words):
        build_estimator(model, settings)


def test_an_audit_that_the_family_lacks_is_warned_of(run):
    short = "--set n_neurons=2 --set warmup=20 --set draws=10 --set chains=1 --set max_depth=4"
    status, _, stderr = run(f"{FIT} --model network --family student_t --audit {short}")
    assert status == 0
    assert "--audit has no effect" in stderr
    assert load("out/model.nc").family_ == "student_t"
