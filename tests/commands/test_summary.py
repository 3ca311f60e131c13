"""What `fit` prints, and how much of an audit it runs."""

import json
import time

import numpy as np
import pandas as pd
import pytest

from pystan_mix import StackedRegressor, load
from pystan_mix.commands import results
from pystan_mix.commands.terminal import print_summary
from pystan_mix.network import fitting
from tests.estimators.quick import mixed_table, quick

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture
def printed(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(results, "write_report", lambda *_: None)

    def finish(model, audit=False):
        summary = results.write_results(
            model.posterior_, tmp_path, time.perf_counter(), None, audit
        )
        print_summary(model.posterior_, summary, tmp_path)
        return capsys.readouterr().out

    return finish


@pytest.mark.parametrize("family", ["normal", "student_t"])
def test_a_closed_form_says_so_once(printed, family):
    text = " ".join(printed(quick("gp", family=family).fit(*mixed_table())).split())
    assert text.count("at point estimates") == 1
    assert "method='stan' samples" in text


def test_a_stack_names_its_closed_forms_in_one_note(printed):
    stack = StackedRegressor(["linear", "gp"], family="normal", random_state=0, progress=False)
    text = " ".join(printed(stack.fit(*mixed_table())).split())
    assert text.count("at point estimates") == 1
    assert f"is learned: {stack.names_[0]!r}, {stack.names_[1]!r}." in text


def test_a_wide_tables_stack_fits_one_screen_and_leaves_the_rest_to_the_file(printed, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(100, 25))).add_prefix("a rather long name for column ")
    y = X.iloc[:, 0] + rng.normal(size=100)
    members = ["linear", *((f"process {k}", quick("gp", n_terms=k)) for k in range(4, 10))]
    model = StackedRegressor(members, draws=20, random_state=0, progress=False)
    text = printed(model.fit(X.assign(**dict.fromkeys("abcdefgh", 1)), y))
    assert len(text.splitlines()) <= 24
    assert max(map(len, text.splitlines()[:-1])) < 100  # the last has the folder's path
    assert "and 23 more" in text
    notes = json.loads((tmp_path / "summary.json").read_text())["notes"]
    assert f"{len(notes) - text.count('Note  ')} further notes in summary.json" in text


def test_only_those_who_ask_for_the_coupling_hear_of_it(printed):
    assert not {"ρ", "Theory"} & set(printed(quick("network").fit(*mixed_table()), None).split())
    text = printed(quick("network", sampler="gibbs", warmup=4).fit(*mixed_table()), None)
    assert "Theory" in text


def test_the_audit_is_short_by_default_and_the_summary_keeps_its_keys(
    printed, tmp_path, monkeypatch
):
    model, budgets, run = quick("network").fit(*mixed_table()), [], fitting.run_audit

    def spied(runner, fit, points, draws, max_time, seed, work):
        budgets.append(work)
        return run(runner, fit, 1, 20, max_time, seed, work)

    monkeypatch.setattr(fitting, "run_audit", spied)
    summaries, tried = [], []
    for audit in (False, None, True):
        printed(model, audit)
        summaries.append(json.loads((tmp_path / "summary.json").read_text()))
        found = load(tmp_path / "model.nc").posterior_.audit
        tried.append(found and len(found.inner))
    assert budgets == [pytest.approx(model.posterior_.record.work / 5), None]
    assert tried == [None, 0, 1]
    assert summaries[0].keys() == summaries[1].keys() == summaries[2].keys()
    assert summaries[0]["audit"] == "not run"
    assert "Nothing was measured" in summaries[1]["audit_caution"]
