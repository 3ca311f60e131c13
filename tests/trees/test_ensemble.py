"""Trees that are taken out of a library as arrays say what the library says."""

import lightgbm
import numpy as np
import pytest
from sklearn.tree import ExtraTreeRegressor

from pystan_mix.trees.ensemble import Ensemble
from pystan_mix.trees.growing import from_lightgbm

RNG = np.random.default_rng(0)
X = np.c_[RNG.normal(size=(400, 3)), RNG.integers(0, 2, 400)]
Y = np.sin(3 * X[:, 0]) + X[:, 1] * X[:, 3] + 0.1 * RNG.normal(size=400)
NEW = np.r_[X, 3 * RNG.normal(size=(2000, 4))]


@pytest.mark.parametrize(
    ("settings", "y"),
    [
        ({"objective": "l2"}, Y + 50),
        ({"objective": "poisson"}, np.exp(Y)),
        ({"objective": "multiclass", "num_class": 3}, np.digitize(Y, [-0.5, 0.5])),
        ({"objective": "l2", "min_data_in_leaf": 400}, Y),  # no tree can split
    ],
)
def test_boosted_trees_are_lightgbms(settings, y):
    settings = settings | {"verbosity": -1, "num_threads": 1}
    booster = lightgbm.train(settings, lightgbm.Dataset(X, y), 30)
    expected = booster.predict(NEW, raw_score=True, num_threads=1).reshape(len(NEW), -1)
    np.testing.assert_allclose(from_lightgbm(booster, expected.shape[1])(NEW), expected, atol=1e-12)


def test_deep_trees_are_scikit_learns():
    grown = [ExtraTreeRegressor(random_state=seed).fit(X, Y) for seed in range(20)]
    trees = []
    for nodes in (each.tree_ for each in grown):
        children = np.c_[nodes.children_left, nodes.children_right]
        trees.append(
            Ensemble.of_tree(nodes.feature, nodes.threshold, children, nodes.value[..., 0])
        )
    ensemble = Ensemble.sum_of(trees)
    np.testing.assert_allclose(ensemble(NEW)[:, 0], sum(each.predict(NEW) for each in grown))
    assert ensemble(NEW[:0]).shape == (0, 1)
