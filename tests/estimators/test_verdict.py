"""Each fault gets its finding, and the cure that the finding gives removes it."""

import json
import re
import runpy
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize
from typer.testing import CliRunner

from pystan_mix import NetworkRegressor, StackedRegressor, TruncatedGPRegressor
from pystan_mix.cli import app
from pystan_mix.gp.evidence import Evidence, Target
from pystan_mix.verdict.judge import judged, seed_share
from tests.support import run_cli

WORKFLOW = runpy.run_path(str(Path(__file__).parents[2] / "workflows/verdict_cases.py"))
CASES = WORKFLOW["CASES"]
EXACT = {"method": "exact", "random_state": 0, "progress": False}


def table(case):
    return CASES[case][0](np.random.default_rng(0))


def fitted(case, **cure):
    return TruncatedGPRegressor(**EXACT | CASES[case][2] | cure).fit(*table(case))


def codes(model):
    return [each.code for each in model.diagnose().findings]


def pasted(cure, **names):
    """Return the arguments in a cure, as Python reads them."""
    arguments = re.search(r"(\w+=.*?) \(", cure)[1]
    return eval(f"dict({arguments})", names)


@pytest.mark.parametrize("case", CASES)
def test_each_case_gets_its_finding_once(case):
    found, code = fitted(case).diagnose(), CASES[case][1]
    codes = [each.code for each in found.findings]
    assert (found.verdict == "good") == (code is None)
    assert codes.count(code) == (code is not None)
    assert found.converged


@pytest.mark.parametrize(
    "case",
    [
        "uneven noise",
        "outliers",
        "counts",
        "prices",
        "counted copies",
        "too stiff",
        "too little noise",
    ],
)
def test_the_cure_can_be_pasted_and_works(case):
    cure = fitted(case).diagnose().findings[0].cure
    assert fitted(case, **pasted(cure)).diagnose().verdict == "good"


@pytest.mark.parametrize(
    ("case", "model"),
    [
        ("leak", ["--model", "gp", "--set", "method=exact"]),
        ("yes or no", ["--model", "gp", "--set", "method=exact"]),
        (
            "uneven noise",
            ["--model", "stack", "--set", "estimators=['linear','gp']", "--family", "normal"],
        ),
    ],
)
def test_the_cures_flags_can_be_pasted_and_work(case, model, tmp_path, monkeypatch):
    monkeypatch.setattr("pystan_mix.commands.results.write_report", lambda *_: None)
    X, y = table(case)
    X.assign(y=y).rename(columns={"total": "the total"}).to_csv(tmp_path / "t.csv", index=False)

    def summary(*flags):
        words = ["fit", tmp_path / "t.csv", "--target", "y", "--out", tmp_path / "out", *flags]
        CliRunner().invoke(app, [*map(str, words), "--overwrite"], catch_exceptions=False)
        return json.loads((tmp_path / "out/summary.json").read_text())

    finding = summary(*model)["findings"][0]
    assert finding["code"] == CASES[case][1]
    flags = shlex.split(re.search(r"\((--.*)\)", finding["cure"])[1])
    assert summary("--model", "gp", "--set", "method=exact", *flags)["verdict"] == "good"


def test_intervals_that_are_too_wide_everywhere_are_not_blamed_on_one_range():
    model = TruncatedGPRegressor(noise=5.0, **EXACT).fit(*table("uneven noise"))
    assert codes(model) == ["miscalibrated"]


def test_a_stack_is_not_blamed_for_the_rows_that_its_folds_lack():
    X, y = CASES["sound and noisy"][0](np.random.default_rng(1))
    assert StackedRegressor(random_state=1, progress=False).fit(X, y).diagnose().verdict == "good"


def test_a_stack_is_not_told_to_set_what_it_lacks():
    model = StackedRegressor(["linear", "gp"], family="normal", random_state=0, progress=False)
    cure = model.fit(*table("uneven noise")).diagnose().findings[0].cure
    assert "TruncatedGPRegressor(noise='varying') (--model gp" in cure


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_more_chains_cure_an_unstable_fit():
    X, y = table("sound")
    brief = {"sampler": "direct", "chains": 2, "warmup": 5, "draws": 4, "max_depth": 2}
    model = NetworkRegressor(2, noise=0.3, random_state=0, progress=False, **brief).fit(
        X[:40], y[:40]
    )
    (cure,) = (each.cure for each in model.diagnose().findings if each.code == "unstable")
    assert "unstable" not in codes(model.set_params(**pasted(cure)).fit(X[:40], y[:40]))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_draws_that_a_short_run_is_told_to_take_make_it_converge():
    X, y = (part[:60] for part in table("sound and noisy"))
    model = NetworkRegressor(8, "tanh", 3, 2, warmup=100, draws=60, random_state=0, progress=False)
    (cure,) = (f.cure for f in model.fit(X, y).diagnose().findings if f.code == "chains_disagree")
    assert model.set_params(**pasted(cure)).fit(X, y).diagnose().converged


def test_with_groups_given_they_are_no_longer_a_finding():
    X, y = table("groups")
    model = TruncatedGPRegressor(**EXACT).fit(X, y, groups=np.arange(len(y)) // 10)
    assert "dependent_rows" not in codes(model)


def test_the_cure_for_shuffled_groups_shows_the_error_on_new_ones():
    (X, y), before = table("shuffled groups"), fitted("shuffled groups")
    (finding,) = before.diagnose().findings
    after = TruncatedGPRegressor(**EXACT).fit(X, y, **pasted(finding.cure, X=X))
    assert "the same 'a', 'c' form" in finding.cause
    assert "dependent_rows" not in codes(after)
    floor = np.std(y - WORKFLOW["_truth"](X))  # no model can know a new subject's effect
    assert before.posterior_.checked.errors()[0] < floor < after.posterior_.checked.errors()[0]


def test_groups_are_only_a_note_if_many_rows_alone_are_covered():
    rng = np.random.default_rng(0)
    subject = rng.permutation(np.r_[np.arange(200) // 4, 50:200])
    X = np.c_[rng.uniform(-1, 1, (200, 2))[subject], rng.uniform(-1, 1, 350)]
    y = X[:, 0] + X[:, 2] + rng.normal(0, 0.3, 200)[subject] + rng.normal(0, 0.3, 350)
    found = TruncatedGPRegressor(covariance="linear", **EXACT).fit(X, y).diagnose()
    assert found.verdict == "good"
    assert "the 150 rows that are alone" in found.notes[0]


def test_the_gradient_of_the_groups_evidence_is_right():
    rng = np.random.default_rng(0)
    labels = np.arange(20) // 2
    x = rng.normal(size=(20, 2))
    targets = [Target(rng.normal(size=20), np.ones(20))]
    same_group = 1.0 * (labels[:, None] == labels)
    evidence = Evidence("squared_exponential", x, targets, np.zeros((20, 20)), [same_group])
    logs = rng.normal(size=5)
    slope = optimize.approx_fprime(logs, lambda each: evidence(each)[0])
    assert evidence(logs)[1] == pytest.approx(slope, abs=1e-4)


def test_predict_warns_of_a_bad_verdict(tmp_path):
    fitted("leak").save(tmp_path / "model.nc")
    table("leak")[0].to_csv(tmp_path / "t.csv", index=False)
    result = run_cli("predict", tmp_path / "model.nc", tmp_path / "t.csv")
    assert result.returncode == 0
    assert "'total' all but determines the target" in " ".join(result.stderr.split())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_climb_that_stopped_short_does_not_make_a_stable_stack_bad():
    X, y = table("sound")
    stack = StackedRegressor([4, "gp"], warmup=100, draws=60, random_state=0, progress=False)
    fit = stack.fit(X, y).posterior_
    network, process = fit.members
    stopped = replace(process, chosen=replace(process.chosen, sds_from_mode=1.0))
    changed = replace(fit, members=(network, stopped))
    assert not network.diagnosis.converged
    assert not stopped.diagnosis.converged
    assert seed_share(changed) == seed_share(fit) < 0.2
    assert [each.code for each in judged(changed, changed.diagnosis).findings] == ["mode_not_found"]
