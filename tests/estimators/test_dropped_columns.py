"""A fit says once which columns it dropped."""

import warnings

import numpy as np
import pandas as pd
import pytest

from pystan_mix import (
    OnlineNetworkRegressor,
    StackedRegressor,
    TruncatedGPClassifier,
    TruncatedGPRegressor,
)

QUIET = {"random_state": 0, "progress": False, "n_jobs": 1}
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"id": range(40), "x": RNG.normal(size=40), "site": "north"})
Y = TABLE["x"] + RNG.normal(size=40)


def said_by(call, *arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call(*arguments)
    return [each for each in caught if str(each.message).startswith("Dropped")]


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (TruncatedGPRegressor(method="exact", **QUIET), Y),
        (TruncatedGPClassifier(method="exact", **QUIET), Y > 0),
        (StackedRegressor(["linear", "gp"], family="normal", **QUIET), Y),
    ],
)
def test_each_fit_names_them_in_one_warning(model, y):
    for _ in range(2):
        (warning,) = said_by(model.fit, TABLE, y)
        assert "'id': looks like an ID" in str(warning.message)
        assert "'site': constant" in str(warning.message)
        assert warning.filename == __file__
    assert not said_by(model.fit, TABLE[["x"]], y)


@pytest.mark.parametrize(
    ("model", "count"),
    [
        (TruncatedGPRegressor(method="exact", **QUIET), "2 columns"),
        (OnlineNetworkRegressor(n_neurons=2, particles=50, **QUIET), "1 column"),
    ],
)
def test_further_rows_do_not_repeat_it(model, count):
    (warning,) = said_by(model.partial_fit, TABLE[:20], Y[:20])
    assert count in str(warning.message)
    assert not said_by(model.partial_fit, TABLE[20:], Y[20:])
