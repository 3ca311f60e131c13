"""Grow trees with scikit-learn or LightGBM, and take them out of those libraries as arrays."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pystan_mix.core.splits import Split
from pystan_mix.engine.parallel import in_threads
from pystan_mix.trees.ensemble import Ensemble

# A long table gets fewer trees, within these bounds, so that trees × rows is about the third.
_EXTRA_TREES = (20, 100, 5e5)
_ROUNDS = (200, 700, 5e6)  # the most that are boosted
_FEWEST_TO_SPLIT = 5  # rows in a node, and on a long table this share of them:
_SHARE_TO_SPLIT = 1 / 1000
_MOST_TRIED = 30  # inputs, for each split

_OBJECTIVES = {"identity": "l2", "log": "poisson", "logit": "xentropy", "softmax": "multiclass"}
_MOST_BOOSTED_TREES = 3000  # since a round has a tree for each class
_WHOLE_RATE = 50.0  # the learning rate times the most rounds
_PATIENCE = 30  # rounds in which the held-out rows may gain nothing
_ROWS_PER_LEAF = 100
_LEAVES = (16, 64)


class Grown(NamedTuple):
    """The trees of all the rows, and what those of each split's training rows say of its others."""

    ensemble: Ensemble
    forecasts: list[np.ndarray]  # each as (row, output)


@dataclass(frozen=True, eq=False)
class Task:
    """Some rows to grow trees on."""

    x: np.ndarray
    y: np.ndarray  # a `Response`'s values
    weights: np.ndarray  # with a mean of 1
    link: str
    n_outputs: int
    seed: int
    n_jobs: int | None


def extra_trees(task: Task, splits: list[Split]) -> Grown:
    """Average deep trees with random thresholds (Geurts et al. 2006). They sum to means of y."""
    # Imported here, since predicting needs neither library.
    from sklearn.tree import ExtraTreeRegressor

    x = task.x.astype(np.float32)
    # On indicators of the classes, the squared error is Gini's impurity.
    y = np.eye(task.n_outputs)[task.y.astype(int)] if task.n_outputs > 1 else task.y[:, None]

    n_trees = _affordable(len(x), *_EXTRA_TREES)

    def grown(rows: np.ndarray) -> Ensemble:
        own = np.asfortranarray(x[rows]), y[rows], task.weights[rows]
        library_tree = ExtraTreeRegressor(
            min_samples_split=max(_FEWEST_TO_SPLIT, int(_SHARE_TO_SPLIT * len(rows))),
            max_features=min(x.shape[1], max(_MOST_TRIED, x.shape[1] // 3)),
            random_state=np.random.RandomState(task.seed),
        )
        trees = []
        for _ in range(n_trees):
            nodes = library_tree.fit(*own, check_input=False).tree_
            children = np.column_stack([nodes.children_left, nodes.children_right])
            values = nodes.value[..., 0] / n_trees
            trees.append(Ensemble.of_tree(nodes.feature, nodes.threshold, children, values))
        return Ensemble.sum_of(trees)

    trainings = [np.arange(len(x)), *(split.train for split in splits)]
    whole, *others = in_threads(grown, trainings, task.n_jobs)
    pairs = zip(others, splits, strict=True)
    return Grown(whole, [ensemble(task.x[split.test]) for ensemble, split in pairs])


def boosted_trees(task: Task, splits: list[Split]) -> Grown:
    """Boost small trees (Friedman 2001) while the held-out rows gain. They sum to a linked mean."""
    lightgbm = _lightgbm()
    most_rounds = min(_affordable(len(task.y), *_ROUNDS), _MOST_BOOSTED_TREES // task.n_outputs)
    settings = {
        "objective": _OBJECTIVES[task.link],
        "num_class": task.n_outputs,
        "learning_rate": min(_WHOLE_RATE / most_rounds, 0.2),
        "num_leaves": int(np.clip(len(task.y) / _ROWS_PER_LEAF, *_LEAVES)),
        "min_data_in_leaf": 5,
        "min_data_in_bin": 1,
        "lambda_l2": 1.0,
        "feature_fraction_bynode": 0.5,
        "bagging_fraction": 0.8,
        "bagging_freq": 1,
        "seed": task.seed,
        "num_threads": 1,  # with more, the trees would depend on how many
        "force_col_wise": True,  # or it would choose by timing
        "verbosity": -1,
    }
    # LightGBM refuses a fold of counts that are all zero.
    y = np.maximum(task.y, 1e-30) if task.link == "log" else task.y
    rows = lightgbm.Dataset(task.x, y, weight=task.weights, params=settings)
    stopping = lightgbm.early_stopping(_PATIENCE, verbose=False)
    by_split = lightgbm.cv(
        settings, rows, most_rounds, splits, callbacks=[stopping], return_cvbooster=True
    )["cvbooster"]
    rounds = by_split.best_iteration if by_split.best_iteration > 0 else most_rounds
    forecasts = []
    for booster, split in zip(by_split.boosters, splits, strict=True):
        sums = booster.predict(task.x[split.test], 0, rounds, raw_score=True, num_threads=1)
        forecasts.append(sums.reshape(len(split.test), task.n_outputs))
    return Grown(from_lightgbm(lightgbm.train(settings, rows, rounds), task.n_outputs), forecasts)


def from_lightgbm(booster: Any, n_outputs: int) -> Ensemble:
    """Return a booster's trees. Those of a round serve each output in turn."""
    trees = []
    for index, dumped in enumerate(booster.dump_model()["tree_info"]):
        nodes = [dumped["tree_structure"]]
        children = []
        for node in nodes:  # which grows as it is gone through
            if "left_child" in node:
                children.append((len(nodes), len(nodes) + 1))
                nodes += [node["left_child"], node["right_child"]]
            else:
                children.append((-1, -1))
        inputs, thresholds, leaf_values = (
            np.array([node.get(key, 0.0) for node in nodes], float)
            for key in ("split_feature", "threshold", "leaf_value")
        )
        values = np.outer(leaf_values, np.arange(n_outputs) == index % n_outputs)
        trees.append(Ensemble.of_tree(inputs, thresholds, np.array(children), values))
    return Ensemble.sum_of(trees)


def _affordable(n_rows: int, fewest: int, most: int, work: float) -> int:
    return int(np.clip(work / n_rows, fewest, most))


def _lightgbm() -> Any:
    try:
        import lightgbm
    except OSError as error:
        raise OSError(
            f"LightGBM, which grows a stack's boosted trees, cannot be loaded: {error}. It needs "
            "OpenMP: run `apt install libgomp1` on Linux, or `brew install libomp` on macOS."
        ) from None
    return lightgbm
