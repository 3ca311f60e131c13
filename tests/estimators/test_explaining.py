"""Odds, comparisons, Shapley values, ranking scores, plots and a notebook's display."""

import html
import warnings
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats
from scipy.special import expit

from pystan_mix import (
    ExtrapolationWarning,
    StackedRegressor,
    TruncatedGPClassifier,
    TruncatedGPRegressor,
)

pytestmark = pytest.mark.filterwarnings("error")
ROWS = 240
EXACT = {"method": "exact", "random_state": 0, "progress": False}
RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "dose $": RNG.uniform(0, 2, ROWS),
        "arm": RNG.choice(["old", "new"], ROWS),
        "sex": RNG.integers(0, 2, ROWS),
    }
)
DOSE, IS_NEW, SEX = X["dose $"], X["arm"] == "new", X["sex"]
Y = np.sin(2 * DOSE) + IS_NEW * (1 + SEX) + RNG.normal(0, 0.3, ROWS)
IS_ILL = RNG.random(ROWS) < expit(2 * DOSE - 5 + IS_NEW)


@pytest.fixture(scope="module")
def numbers():
    return StackedRegressor(["linear", "gp"], random_state=0, progress=False).fit(X, Y)


@pytest.fixture(scope="module")
def labels():
    return TruncatedGPClassifier(**EXACT).fit(X, np.where(IS_ILL, "ill", "well"))


def test_an_odds_ratio_is_that_of_the_average_probabilities(labels, numbers):
    old, new = (labels.predict_draws(X.assign(arm=arm))[..., 1].mean(-1) for arm in ("old", "new"))
    ratios = new / (1 - new) / (old / (1 - old))
    found = labels.contrast("arm", "old", "new", ratio="odds").iloc[0]
    expected = [ratios.mean(), *np.quantile(ratios, [0.05, 0.95])]
    assert found[["mean", "lower", "upper"]].tolist() == pytest.approx(expected, rel=0.1)
    assert numbers.contrast("arm", "old", "new", ratio="odds", above=1)["lower"][0] > 1
    with pytest.raises(ValueError, match="Odds are of a probability"):
        numbers.contrast("arm", "old", "new", ratio="odds")


def test_a_comparison_is_each_parts_contrast_less_the_firsts(numbers):
    each = numbers.contrast("arm", "old", "new", by="sex")
    (compared,) = numbers.contrast("arm", "old", "new", by="sex", compare=True).itertuples()
    assert (compared.sex, compared.mean) == (1, pytest.approx(np.diff(each["mean"])[0]))
    assert compared.lower < 1 < compared.upper < 1.3
    with pytest.raises(ValueError, match="Name one with `by`"):
        numbers.contrast("arm", "old", "new", compare=True)


def test_shapley_values_are_those_of_every_order_and_every_row(numbers):
    asked = X[:3].set_axis(list("abc"))
    expected = pd.DataFrame(0.0, asked.index, X.columns)
    for name, row in asked.iterrows():
        for order in permutations(X.columns):
            steps = [X.assign(**row[list(order[:count])]) for count in range(4)]
            gains = np.diff([numbers.predict(step).mean() for step in steps])
            expected.loc[name, list(order)] += gains / 6
    found = numbers.explain(asked)
    pd.testing.assert_frame_equal(found[X.columns], expected, atol=0.04)
    assert found["baseline"].tolist() == pytest.approx([numbers.predict(X).mean()] * 3)
    assert found.sum(axis=1).to_numpy() == pytest.approx(numbers.predict(asked))


def test_shapley_values_sum_to_each_class_and_to_a_count_with_its_exposure():
    grade = pd.cut(Y, 3, labels=list("abc")).astype(str)
    model = TruncatedGPClassifier(covariance="linear", **EXACT).fit(X, grade)
    sums = model.explain(X[:4]).sum(axis=1).unstack()
    assert sums.to_numpy() == pytest.approx(model.predict_proba(X[:4]))
    counts = TruncatedGPRegressor(family="poisson", covariance="linear", **EXACT)
    counts.fit(X, np.random.default_rng(1).poisson(np.exp(DOSE)))
    sums = counts.explain(X[:2], exposure=[1, 5]).sum(axis=1)
    assert sums.to_numpy() == pytest.approx(counts.predict(X[:2], exposure=[1, 5]))


def test_the_auc_is_mann_and_whitneys(labels):
    chances = labels.predict_proba(X)[:, 1]
    scores = labels.evaluate(X, np.where(IS_ILL, "ill", "well"))
    pairs = stats.mannwhitneyu(chances[~IS_ILL], chances[IS_ILL]).statistic
    assert scores["auc"] == pytest.approx(pairs / IS_ILL.sum() / (~IS_ILL).sum())
    is_well = ~IS_ILL.to_numpy()[np.argsort(-chances)]
    precisions = np.cumsum(is_well) / np.arange(1, ROWS + 1)
    assert scores["average_precision"] == pytest.approx(precisions[is_well].mean())
    assert np.isnan(labels.evaluate(X[:2], ["well", "well"])["auc"])


def test_the_plots_draw_the_answers_on_the_axes_that_are_given(numbers, labels):
    effect, importance, predictions, reliability, levels = Figure().subplots(5)
    assert numbers.plot_effect("dose $", by="arm", ax=effect) is effect
    table = numbers.effect("dose $", by="arm")
    curves = {line.get_label().strip(): line.get_ydata() for line in effect.lines[:2]}
    assert curves["new"] == pytest.approx(table.query("arm == 'new'")["mean"].to_numpy())
    assert not effect.xaxis.label.get_parse_math()
    bars = [bar.get_width() for bar in numbers.plot_importance(importance).patches]
    assert bars == pytest.approx(numbers.importance()["mean"].tolist())
    assert numbers.plot_predictions(predictions).get_xlabel() == "predicted"
    assert labels.plot_predictions(reliability).get_xlabel() == "forecast probability"
    ticks = numbers.plot_effect("sex", ax=levels).get_yticklabels()
    assert [tick.get_text() for tick in ticks] == ["0", "1"]
    effect.figure.draw_without_rendering()


def test_a_notebook_gets_the_page_in_a_frame_and_rare_labels_get_no_accuracy(labels):
    shown = labels.report()
    assert html.escape(shown.html) in shown._repr_html_()
    assert all(words in shown.html for words in ("AUC", "ROC", "Precision against recall"))
    assert "Class is right" not in shown.html
    first_screen = shown.html.split("</header>")[0]
    assert "The predictions." in first_screen
    assert "The effects." in first_screen
    assert "onverged" not in first_screen
    assert "<strong>Verdict: good." in labels.diagnose()._repr_html_()


def test_only_a_large_step_is_warned_of(numbers):
    numbers.contrast("dose $", step=0.1)
    with pytest.warns(ExtrapolationWarning, match="beyond the training data"):
        numbers.contrast("dose $", step=1)


@pytest.mark.parametrize(("steepness", "is_poor"), [(0, False), (1, False), (5, True)])
def test_poor_overlap_is_warned_of(steepness, is_poor):
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"x": rng.normal(size=ROWS)})
    table["t"] = rng.random(ROWS) < expit(steepness * table["x"])
    y = table["x"] + table["t"] + rng.normal(size=ROWS)
    model = TruncatedGPRegressor(covariance="linear", **EXACT).fit(table, y)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.contrast("t", False, True)
    assert any("overlap is poor" in str(each.message) for each in caught) == is_poor
    assert ("Only with care" in model.report().html) == is_poor


def test_an_answer_warns_of_few_groups_and_of_a_verdict_that_is_not_good():
    line = TruncatedGPRegressor(covariance="linear", **EXACT)
    with pytest.warns(UserWarning, match="only 4 groups"):
        line.fit(X.assign(site=np.arange(ROWS) % 4), Y, groups="site").effect("sex")
    with pytest.warns(UserWarning, match="verdict is not good"):
        line.fit(X, IS_ILL.astype(float)).effect("sex")
