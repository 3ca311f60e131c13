"""Folds, scorers and routing behave as scikit-learn's users expect."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.metrics import get_scorer
from sklearn.model_selection import (
    KFold,
    PredefinedSplit,
    RepeatedKFold,
    StratifiedKFold,
    cross_val_score,
)

from pystan_mix import (
    StackedClassifier,
    StackedRegressor,
    TruncatedGPClassifier,
    load,
)
from tests.estimators.claims import CLAIMS, LIFE, QUIET, TABLE, X, line


def stack(cv):
    return StackedRegressor(["linear"], family="normal", cv=cv, draws=20, **QUIET)


def test_index_lists_speak_of_the_lines_that_were_given():
    y = np.log(LIFE).mask(TABLE.index < 5)
    splits = [(np.arange(40), np.arange(40, 60)), (np.arange(60), np.arange(60, 80))]
    held = stack(splits).fit(X, y).datatree_["observed_data"]["y"]
    assert held.to_numpy().tolist() == y[40:].tolist()


@pytest.mark.parametrize(
    "cv", [3, KFold(3, shuffle=True, random_state=1), RepeatedKFold(n_repeats=1, random_state=2)]
)
def test_a_saved_stack_keeps_its_folds(tmp_path, cv):
    model = stack(cv).fit(X, LIFE)
    model.save(tmp_path / "fit.nc")
    again = load(tmp_path / "fit.nc").fit(X, LIFE)
    assert again.datatree_["validation"].equals(model.datatree_["validation"])


def test_folds_that_could_not_be_saved_are_not_replaced_unasked(tmp_path):
    stack(PredefinedSplit(TABLE["clinic"] % 2)).fit(X, LIFE).save(tmp_path / "fit.nc")
    with pytest.raises(ValueError, match="cv="):
        load(tmp_path / "fit.nc").fit(X, LIFE)


def test_a_number_of_folds_is_stratified_for_labels():
    table, y = X.sort_values("x"), np.repeat(["a", "b", "c", "d"], 20)
    fits = [StackedClassifier(["linear"], cv=cv, **QUIET) for cv in (4, StratifiedKFold(4))]
    ours, theirs = (each.fit(table, y).datatree_["validation"] for each in fits)
    assert ours.equals(theirs)


def test_scikit_learn_routes_the_exposure_to_score():
    with sklearn.config_context(enable_metadata_routing=True):
        model = line(family="poisson").set_fit_request(exposure=True)
        model.set_score_request(exposure=True)
        scores = cross_val_score(model, X, CLAIMS, cv=2, params={"exposure": TABLE["years"]})
    assert scores.min() > 0.8


def test_ordered_classes_are_sorted_for_scikit_learn_and_keep_their_order_in_levels():
    y = pd.cut(LIFE, [0, 10, 15, np.inf], labels=["low", "middle", "high"])
    model = TruncatedGPClassifier(method="exact", covariance="linear", **QUIET).fit(X, y)
    assert model.classes_.tolist() == ["high", "low", "middle"]
    assert model.levels_.tolist() == ["low", "middle", "high"]
    assert get_scorer("roc_auc_ovr")(model, X, y) > 0.7
    at = pd.DataFrame({"x": [0.95]})
    assert model.predict(at) == ["high"]
    assert model.predict_draws(at).mean(axis=(0, 1)) == pytest.approx(
        model.predict_proba(at), abs=0.02
    )
