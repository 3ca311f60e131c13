import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator

from tests.estimators.quick import CLASSIFIERS, NAMES, mixed_table, quick

pytestmark = pytest.mark.filterwarnings("ignore")

SLOWER = [name for name in (*NAMES, *CLASSIFIERS) if not name.startswith("gp")]


@pytest.mark.parametrize(
    "name",
    ["gp", "gp-classifier", *(pytest.param(name, marks=pytest.mark.slow) for name in SLOWER)],
)
def test_check_estimator_passes(name):
    copies = {"check_sample_weight_equivalence_on_dense_data": "Repeated measurements count once."}
    known = {} if name in CLASSIFIERS else copies
    if name == "stack-classifier":
        known = dict.fromkeys(copies, "It sets cv to a list of row numbers, and we take splitters.")
    results = check_estimator(quick(name), expected_failed_checks=known, on_fail=None)
    failed = {
        each["check_name"]: each["exception"] for each in results if each["status"] == "failed"
    }
    assert not failed
    assert sum(each["status"] == "passed" for each in results) > 45


@pytest.mark.parametrize("name", NAMES)
def test_a_clone_a_pickle_and_a_pipeline_predict_alike(name):
    X, y = mixed_table()
    model = quick(name).fit(X, y)
    expected = model.predict(X, return_std=True)
    pipeline = make_pipeline(FunctionTransformer(), clone(model)).fit(X, y)
    for other in (pickle.loads(pickle.dumps(model)), pipeline):
        assert np.array_equal(other.predict(X, return_std=True), expected)


def test_without_a_seed_numpys_global_one_decides():
    def seed_after(number):
        np.random.seed(number)  # noqa: NPY002
        return quick("gp").set_params(random_state=None).fit(*mixed_table()).seed_

    assert seed_after(1) == seed_after(1) != seed_after(2)


def test_set_params_reaches_a_stacks_members():
    stack = quick("stack")
    given = stack.estimators
    stack.set_params(smooth__n_terms=8, member0=4, spread=1.0)
    assert stack.get_params()["smooth__n_terms"] == stack.estimators[1][1].n_terms == 8
    assert (stack.estimators[0], given[0].n_neurons, stack.spread) == (4, 2, 1.0)
    grid = {"smooth__n_terms": [4, 16]}
    search = GridSearchCV(stack.set_params(estimators=stack.estimators[1:]), grid, cv=2)
    best = search.fit(*mixed_table()).best_estimator_
    assert best.estimators_[0].n_terms_ == search.best_params_["smooth__n_terms"]
