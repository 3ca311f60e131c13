import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator

from tests.estimators.quick import NAMES, mixed_table, quick

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("name", NAMES)
def test_check_estimator_passes(name):
    results = check_estimator(quick(name), on_fail=None)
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
