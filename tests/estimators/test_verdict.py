"""Each fault gets its finding, and the cure that the finding gives removes it."""

import ast
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

from pystan_mix import TruncatedGPRegressor
from tests.support import run_cli

CASES = runpy.run_path(str(Path(__file__).parents[2] / "workflows/verdict_cases.py"))["CASES"]


def fitted(case, **cure):
    make, _, settings = CASES[case]
    model = TruncatedGPRegressor(method="exact", random_state=0, progress=False, **settings | cure)
    return model.fit(*make(np.random.default_rng(0)))


@pytest.mark.parametrize("case", CASES)
def test_each_case_gets_its_finding_once(case):
    found, code = fitted(case).diagnose(), CASES[case][1]
    codes = [each.code for each in found.findings]
    assert (found.verdict == "good") == (code is None)
    assert codes.count(code) == (code is not None)
    assert found.converged


@pytest.mark.parametrize("case", ["uneven noise", "outliers", "counts", "prices"])
def test_the_cure_can_be_pasted_and_works(case):
    name, value = re.search(r"(\w+)=('\w+')", fitted(case).diagnose().findings[0].cure).groups()
    assert fitted(case, **{name: ast.literal_eval(value)}).diagnose().verdict == "good"


def test_with_groups_given_they_are_no_longer_a_finding():
    X, y = CASES["groups"][0](np.random.default_rng(0))
    model = TruncatedGPRegressor(method="exact", random_state=0, progress=False)
    found = model.fit(X, y, groups=np.arange(len(y)) // 10).diagnose()
    assert "dependent_rows" not in [each.code for each in found.findings]


def test_predict_warns_of_a_bad_verdict(tmp_path):
    fitted("leak").save(tmp_path / "model.nc")
    CASES["leak"][0](np.random.default_rng(0))[0].to_csv(tmp_path / "t.csv", index=False)
    result = run_cli("predict", tmp_path / "model.nc", tmp_path / "t.csv")
    assert result.returncode == 0
    assert "'total' all but determines the target" in " ".join(result.stderr.split())
