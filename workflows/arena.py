"""The default stack on fourteen tables, beside default CatBoost and TabArena's published scores.

The error is the RMSE for numbers, 1 - AUC for two classes, and the log loss for more. Install the
`benchmark` extra. Each fold of all the tables takes about four minutes, and a stopped run goes on.
"""

import multiprocessing
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from common import parser, remembered, rmse, write_table
from scipy.stats import gmean
from sklearn.metrics import log_loss, roc_auc_score
from threadpoolctl import threadpool_limits

from pystan_mix import StackedClassifier, StackedRegressor

FOLDS = 3


class Task(NamedTuple):
    """One fold of a table."""

    X: pd.DataFrame
    y: pd.Series
    X_test: pd.DataFrame
    y_test: pd.Series
    has_labels: bool


def read_task(data: Path, name: str, fold: int) -> Task:
    """Take TabArena's first repeat where it has the table, and else deal the rows out."""
    table = pd.read_csv(data / f"{name}.csv")
    if name == "airfoil":  # TabArena takes the angle as a category
        table.isetitem(1, table.iloc[:, 1].map("angle {}".format))
    folds_file = data / f"{name}.folds.csv"
    if folds_file.exists():
        fold_of = pd.read_csv(folds_file)["repeat0"].to_numpy()
    else:
        fold_of = np.random.default_rng(0).permutation(len(table)) % FOLDS
    train = table[fold_of != fold]
    test = table[fold_of == fold]
    has_labels = pd.read_csv(data / "manifest.csv", index_col="name")["task"][name] != "regression"
    return Task(
        train.iloc[:, :-1], train.iloc[:, -1], test.iloc[:, :-1], test.iloc[:, -1], has_labels
    )


def error(model: Any, X: pd.DataFrame, task: Task) -> float:
    if not task.has_labels:
        return rmse(model.predict(X), task.y_test.to_numpy())
    probabilities = model.predict_proba(X)
    if len(model.classes_) == 2:
        return 1 - roc_auc_score(task.y_test == model.classes_[1], probabilities[:, 1])
    return log_loss(task.y_test, probabilities, labels=model.classes_)


def stack(task: Task) -> dict[str, Any]:
    estimator = StackedClassifier if task.has_labels else StackedRegressor
    began = time.perf_counter()
    model = estimator(random_state=0, n_jobs=1, progress=False).fit(task.X, task.y)
    seconds = time.perf_counter() - began
    diagnosis = model.diagnose()
    return {
        "stack": error(model, task.X_test, task),
        "coverage": model.evaluate(task.X_test, task.y_test).get("coverage"),
        "verdict": diagnosis.verdict,
        "findings": " ".join(finding.code for finding in diagnosis.findings),
        "has a network": any("network" in name for name in model.names_),
        "seconds": seconds,
    }


def catboost(task: Task) -> float:
    from catboost import CatBoostClassifier, CatBoostRegressor

    text = list(task.X.select_dtypes(exclude="number"))
    X, X_test = (
        table.assign(**table[text].fillna("missing").astype(object))
        for table in (task.X, task.X_test)
    )
    estimator = CatBoostClassifier if task.has_labels else CatBoostRegressor
    model = estimator(cat_features=text, thread_count=1, silent=True, allow_writing_files=False)
    return error(model.fit(X, task.y), X_test, task)


def one_run(data: Path, out: Path, job: tuple[int, str]) -> dict[str, Any]:
    warnings.simplefilter("ignore")
    fold, name = job
    task = read_task(data, name, fold)
    published = pd.read_csv(data / "published.csv", index_col="name")
    line = {"table": name, "fold": fold, "published": name in published.index and fold == 0}
    with threadpool_limits(1):
        line |= remembered(out, f"arena-{name}-{fold}", partial(stack, task))
        if line["published"]:
            line |= published.loc[name, ["CatBoost", "TabPFN-3"]].to_dict()
        else:
            line["CatBoost"] = remembered(out, f"catboost-{name}-{fold}", partial(catboost, task))
    line["ratio"] = line["stack"] / line["CatBoost"]
    print(line, flush=True)
    return line


def main() -> None:
    arguments = parser(__doc__, needs_data=True)
    arguments.add_argument("--tables", nargs="+", help="by default, all in the manifest")
    arguments.add_argument("--folds", nargs="+", type=int, default=list(range(FOLDS)))
    arguments.add_argument("--jobs", type=int, default=2, help="processes, each with one thread")
    options = arguments.parse_args()
    names = options.tables or pd.read_csv(options.data / "manifest.csv")["name"]
    jobs = [(fold, name) for fold in options.folds for name in names]
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
        lines = list(pool.map(partial(one_run, options.data, options.out), jobs))
    table = write_table(options.out, "arena", lines)
    for is_published, ratios in table.groupby("published")["ratio"]:
        source = "published" if is_published else "own"
        print(f"Over CatBoost's {source} errors: {gmean(ratios):.3f}, at most {ratios.max():.3f}")


if __name__ == "__main__":
    main()
