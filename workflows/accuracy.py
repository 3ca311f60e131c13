"""The default stack and its members on the standard splits, beside baselines and published rows.

It takes hours on two cores, and goes on from `--out` if it is stopped. With `--scheduler` the
splits run on a Dask cluster, whose workers need this folder and the data at the same paths.
"""

import time
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import (
    TABLES,
    Split,
    exact_process,
    parser,
    remembered,
    standard_split,
    write_table,
)
from scipy import stats
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits

from pystan_mix import StackedClassifier, StackedRegressor, parallel_map

SPLITS = dict(zip(TABLES, (20, 20, 20, 5, 5, 5), strict=True))
MOST_EXACT_ROWS = 2000
MOST_GRADES = 10
# (RMSE, log-likelihood) in the order of TABLES, over 20 splits. Sources: docs/results/accuracy.md.
PUBLISHED = {
    "MC dropout": [
        (0.67, -1.25),
        (0.54, -1.21),
        (4.82, -2.93),
        (0.08, 1.14),
        (4.01, -2.80),
        (0.62, -0.93),
    ],
    "deep ensembles": [
        (1.58, -1.18),
        (2.09, -1.38),
        (6.03, -3.06),
        (0.09, 1.20),
        (4.11, -2.79),
        (0.64, -0.94),
    ],
    "NGBoost": [
        (0.50, -0.20),
        (0.46, -0.60),
        (5.06, -3.04),
        (0.16, 0.49),
        (3.79, -2.79),
        (0.63, -0.91),
    ],
    "best published": [
        (0.48, -0.16),
        (0.42, -0.53),
        (4.15, -2.83),
        (0.064, 1.31),
        (3.19, -2.60),
        (0.61, -0.87),
    ],
}

Lines = list[dict[str, Any]]


def stack(split: Split, seed: int) -> Lines:
    X, y, X_test, y_test = split
    kind, grades = StackedRegressor, np.unique(np.r_[y, y_test])
    if ordered := len(grades) <= MOST_GRADES:  # on these a density can be as high as one likes
        kind = partial(StackedClassifier, family="ordinal")
    began = time.perf_counter()
    model = kind(random_state=seed, progress=False).fit(X, y)
    seconds = time.perf_counter() - began
    members = zip(model.names_, model.estimators_, model.seconds_, model.weights_, strict=True)
    lines = []
    for name, each, time_taken, weight in [("stack", model, seconds, 1.0), *members]:
        found = (graded if ordered else measured)(each, X_test, y_test)
        found |= {"converged": float(each.diagnose().converged), "seconds": time_taken}
        lines.append({"model": name, **found, "weight": weight})
    diagnosis = model.diagnose()
    lines[0] |= {"good": float(diagnosis.verdict == "good"), "test rows": len(y_test)}
    lines[0]["findings"] = " ".join(each.code for each in diagnosis.findings)
    if not ordered:
        frame = model.predict_frame(X_test)
        covered = (frame["lower"] <= y_test) & (y_test <= frame["upper"])
        thirds = pd.qcut(frame["mean"].rank(method="first"), 3, ["low", "middle", "high"])
        lines[0] |= covered.groupby(thirds).mean().add_suffix(" third").to_dict()
    return lines


def measured(model: Any, X: np.ndarray, y: np.ndarray) -> dict[str, float]:
    names = {"rmse": "RMSE", "log_score": "log-lik", "crps": "CRPS"}
    return model.evaluate(X, y).rename(names).to_dict()


def graded(model: Any, X: np.ndarray, y: np.ndarray) -> dict[str, float]:
    """The prediction is the expected grade, and the log-likelihood that of a probability."""
    each, grades = model.predict_proba(X), model.classes_
    misses = np.square(each.cumsum(axis=1) - (y[:, None] <= grades))[:, :-1] @ np.diff(grades)
    return {
        "RMSE": np.sqrt(np.mean(np.square(each @ grades - y))),
        "log-lik": model.log_predictive_density(X, y).mean(),
        "CRPS": misses.mean(),
    }


def exact(X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> tuple[Any, Any]:
    """A split's rows are in random order, so the first will do."""
    model = exact_process(np.full(X.shape[1], np.sqrt(X.shape[1])), 1.0, np.sqrt(0.1), learn=True)
    return model.fit(X[:MOST_EXACT_ROWS], y[:MOST_EXACT_ROWS]).predict(X_test, return_std=True)


def boosting(X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> tuple[Any, Any]:
    """Five folds choose the number of trees, and their error is the sd of a normal forecast."""
    trees = partial(
        HistGradientBoostingRegressor,
        max_leaf_nodes=16,
        min_samples_leaf=5,
        early_stopping=False,
        random_state=0,
    )
    squares = np.zeros(600)
    for train, held in KFold(5).split(X):
        stages = trees(max_iter=len(squares)).fit(X[train], y[train]).staged_predict(X[held])
        squares += [np.square(stage - y[held]).sum() for stage in stages]
    model = trees(max_iter=squares.argmin() + 1).fit(X, y)
    return model.predict(X_test), np.sqrt(squares.min() / len(y))


def baselines(split: Split, seed: int) -> Lines:
    X, y, X_test, y_test = split
    lines = []
    for name, forecast in (("exact GP", exact), ("gradient boosting", boosting)):
        began = time.perf_counter()
        with threadpool_limits(1):  # again, since OpenMP's limit is for one thread
            mean, sd = forecast(X, y, X_test)
        lines.append(
            {
                "model": name,
                "RMSE": np.sqrt(np.mean(np.square(mean - y_test))),
                "log-lik": stats.norm.logpdf(y_test, mean, sd).mean(),
                "coverage": np.mean(np.abs(y_test - mean) <= stats.norm.ppf(0.95) * sd),
                "seconds": time.perf_counter() - began,
            }
        )
    return lines


def run(
    measure: Callable[[Split, int], Lines], data: Path, out: Path, job: tuple[str, int]
) -> Lines:
    warnings.simplefilter("ignore")  # convergence is in the table
    table, split = job
    key = f"accuracy-{measure.__name__}-{table}-{split}"
    lines = remembered(out, key, lambda: measure(standard_split(data, table, split), split))
    return [{"table": table} | line for line in lines]


def summarise(lines: Lines) -> Lines:
    summary = []
    for table, found in pd.DataFrame(lines).groupby("table", sort=False):
        for _, splits in found.groupby("model", sort=False):
            names, numbers = splits.iloc[0][["table", "model"]], splits.select_dtypes("number")
            errors = numbers[["RMSE", "log-lik"]].sem().add_suffix(" se")
            means = {**numbers.mean(), "seconds": numbers["seconds"].median()}
            summary.append({**names, "splits": len(splits), **means, **errors})
        for name, figures in PUBLISHED.items():
            rmse, density = figures[TABLES.index(table)]
            summary.append({"table": table, "model": name, "RMSE": rmse, "log-lik": density})
    return summary


def main() -> None:
    parts = {"stack": stack, "baselines": baselines}
    arguments = parser(__doc__, needs_data=True)
    arguments.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    arguments.add_argument("--splits", type=int, help="how many of the 20, for every table")
    arguments.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    arguments.add_argument("--scheduler", help="the address of a Dask scheduler")
    options = arguments.parse_args()
    jobs = [(name, i) for name in options.tables for i in range(options.splits or SPLITS[name])]
    jobs.sort(key=lambda job: job[1])  # so that a stopped run has seen every table
    cluster: Any = nullcontext()
    if options.scheduler:
        from distributed import Client

        cluster = Client(options.scheduler)
    lines = []
    with cluster:
        for name in options.only:
            task = partial(run, parts[name], options.data.resolve(), options.out.resolve())
            # A stack takes all the cores, and a baseline one.
            with threadpool_limits(None if name == "stack" else 1):
                for found in parallel_map(task, jobs, n_jobs=1 if name == "stack" else -1):
                    lines += found
    write_table(options.out, "accuracy", summarise(lines))


if __name__ == "__main__":
    main()
