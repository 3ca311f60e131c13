"""Trees sharpen a stack's predictions, and cost its effects nothing."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pystan_mix import StackedClassifier, StackedRegressor
from pystan_mix.commands.predict import open_model
from pystan_mix.core.family import CLASSES, POSITIVE, REAL
from pystan_mix.core.findings import Diagnosis, Finding
from pystan_mix.estimators import jobs, stack_members
from pystan_mix.estimators.trees import TreesRegressor
from pystan_mix.stack import fitting
from pystan_mix.stack.sharpening import multipliers, sharpened_means
from pystan_mix.storage import saved

pytestmark = pytest.mark.filterwarnings("ignore:Some predictions go beyond")
QUIET = {"random_state": 0, "progress": False, "n_jobs": 1}
EFFECT = 0.4


def rules(n, seed=0):
    """Return a table, the steps in its mean, and y."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "c"])
    X["t"] = rng.integers(0, 2, n)
    steps = 4.0 * np.c_[X["a"] > 0, (X["b"] > 0.3) & (X["c"] < 0.5)]
    return X, steps, steps.sum(axis=1) + EFFECT * X["t"] + rng.normal(size=n)


@pytest.fixture(scope="module")
def stack():
    X, _, y = rules(240)
    return StackedRegressor(family="normal", **QUIET).fit(X, y)


def test_they_sharpen_a_table_of_rules_and_make_a_network_needless(stack):
    assert not any("network" in name for name in stack.names_)
    X, _, y = rules(2000, seed=1)
    process = stack.estimators_[1]
    gains = np.square(process.predict(X) - y) - np.square(stack.predict(X) - y)
    assert gains.mean() > 4 * stats.sem(gains)
    by_member = [member.predict(X) for member in stack.estimators_]
    np.testing.assert_allclose(stack.predict(X), stack.weights_ @ by_member, atol=1e-8)


def test_an_effect_agrees_with_the_predictions_and_is_no_surer_than_the_process(stack):
    X, _, _ = rules(240)
    found = stack.contrast("t", 0, 1).iloc[0]
    treated, untreated = (stack.predict(X.assign(t=t)).mean() for t in (1, 0))
    assert found["mean"] == pytest.approx(treated - untreated)
    assert found["lower"] < EFFECT < found["upper"]
    of_process = stack.estimators_[1].contrast("t", 0, 1).iloc[0]
    # Either width has a Monte Carlo error of about 4%.
    assert found["upper"] - found["lower"] > 0.85 * (of_process["upper"] - of_process["lower"])
    np.testing.assert_allclose(stack.predict_draws(X)[0].mean(axis=0), stack.predict(X), atol=1e-8)


@pytest.mark.parametrize("method", ["extra", "boosted"])
def test_the_adjustment_gives_back_the_effect_that_trees_shrink(method):
    gaps = []
    for seed in range(4):
        X, steps, y = rules(300, seed)
        trees = TreesRegressor(method, **QUIET).fit(X, y)
        effect = np.mean(trees.predict(X.assign(t=1)) - trees.predict(X.assign(t=0)))
        gaps.append(effect - np.linalg.lstsq(np.c_[X["t"], steps, np.ones(300)], y)[0][0])
    assert abs(np.mean(gaps)) < 0.25 * EFFECT


def test_alone_they_give_no_effects_and_stan_gets_the_others(stack, tmp_path):
    place = stack.names_.index("boosted trees")
    with pytest.raises(ValueError, match="Trees have no posterior"):
        stack.estimators_[place].contrast("t", 0, 1)
    stack.to_stan(tmp_path)
    assert len(json.loads((tmp_path / "weights.json").read_text())) == len(stack.names_)
    assert (tmp_path / "member_1" / "model.stan").exists()
    assert not (tmp_path / f"member_{place}").exists()


def test_they_stay_out_of_a_model_with_a_monotone_term():
    X, _, y = rules(80)
    model = StackedRegressor(family="normal", formula="increasing(a) + f(.)", **QUIET).fit(X, y)
    assert not any("trees" in name for name in model.names_)


def test_probabilities_of_rules_are_sharp_and_their_draws_average_to_them():
    X, steps, _ = rules(200)
    model = StackedClassifier(**QUIET).fit(X, steps.sum(axis=1).astype(str))
    new, new_steps, _ = rules(500, seed=1)
    labels = new_steps.sum(axis=1).astype(str)
    of_process = model.estimators_[1].log_predictive_density(new, labels).mean()
    assert model.log_predictive_density(new, labels).mean() > 0.6 * of_process
    draws = model.predict_draws(new[:50])[0]
    np.testing.assert_allclose(draws.sum(axis=-1), 1)
    np.testing.assert_allclose(draws.mean(axis=0), model.predict_proba(new[:50]), atol=0.02)


@pytest.mark.parametrize("move", [0, 0.5, 1, 3, 10])
def test_an_interval_keeps_its_coverage_however_wrong_the_trees_are(move):
    rng = np.random.default_rng(0)
    draws = rng.standard_normal((20_000, 1))
    moved = sharpened_means(draws, np.array([move]), multipliers(len(draws), rng), [REAL])
    assert moved.mean() == pytest.approx(move)
    lower, upper = np.quantile(moved, [0.05, 0.95])
    assert stats.norm.cdf(upper) - stats.norm.cdf(lower) > 0.9 - 4 * np.sqrt(0.09 / len(draws))


@pytest.mark.parametrize(("support", "highest"), [(POSITIVE, np.inf), (CLASSES, 1)])
def test_moved_draws_stay_within_the_support(support, highest):
    rng = np.random.default_rng(0)
    means = np.array([0.001, 0.3, 0.9])
    moved = sharpened_means(rng.beta(4, 6, (500, 3)), means, multipliers(500, rng), [support])
    assert ((moved > 0) & (moved < highest)).all()
    np.testing.assert_allclose(moved.mean(axis=0), means, rtol=0.02)


def test_predict_takes_the_verdict_from_the_file(stack, tmp_path, monkeypatch):
    bad = Diagnosis(True, None, None, findings=(Finding("underfit", "bad", "It is so.", "Refit."),))
    saved.save(tmp_path / "model.nc", stack.posterior_, bad)
    monkeypatch.setattr(StackedRegressor, "diagnose", None)
    with pytest.warns(UserWarning, match="verdict is bad. It is so. Refit."):
        open_model(tmp_path)


def test_a_single_count_above_zero_is_no_obstacle():
    X, _, _ = rules(60)
    model = StackedRegressor(**QUIET).fit(X, np.r_[3, np.zeros(59)])
    assert "boosted trees" in " ".join(model.names_)
    assert 0 < np.median(model.predict(X)) < 1


def test_a_saved_stack_with_other_members_is_not_carried_on():
    X, _, y = rules(60)
    earlier = StackedRegressor(["linear", "gp"], family="normal", **QUIET).fit(X, y).posterior_
    model = StackedRegressor(family="normal", **QUIET)
    job, rows = jobs.task(model, X, y)
    with pytest.raises(ValueError, match="other members than this release"):
        fitting.fit(job, rows, None, partial(stack_members.to_fit, model, job), earlier=earlier)
