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
    rmse,
    standard_split,
    write_table,
)
from scipy import stats
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits

from pystan_mix import StackedClassifier, StackedRegressor, parallel_map

SPLITS = {"yacht": 20, "energy": 20, "concrete": 20, "kin8nm": 5, "power": 5, "wine": 5}
MOST_EXACT_ROWS = 2000
MOST_GRADES = 10
MOST_TREES = 600
# (RMSE, log-likelihood) over 20 splits. Sources: docs/results/accuracy.md.
PUBLISHED = {
    "MC dropout": {
        "yacht": (0.67, -1.25),
        "energy": (0.54, -1.21),
        "concrete": (4.82, -2.93),
        "kin8nm": (0.08, 1.14),
        "power": (4.01, -2.80),
        "wine": (0.62, -0.93),
    },
    "deep ensembles": {
        "yacht": (1.58, -1.18),
        "energy": (2.09, -1.38),
        "concrete": (6.03, -3.06),
        "kin8nm": (0.09, 1.20),
        "power": (4.11, -2.79),
        "wine": (0.64, -0.94),
    },
    "NGBoost": {
        "yacht": (0.50, -0.20),
        "energy": (0.46, -0.60),
        "concrete": (5.06, -3.04),
        "kin8nm": (0.16, 0.49),
        "power": (3.79, -2.79),
        "wine": (0.63, -0.91),
    },
    "best published": {
        "yacht": (0.48, -0.16),
        "energy": (0.42, -0.53),
        "concrete": (4.15, -2.83),
        "kin8nm": (0.064, 1.31),
        "power": (3.19, -2.60),
        "wine": (0.61, -0.87),
    },
}

Lines = list[dict[str, Any]]
Job = tuple[str, int]  # a table, and the number of a split


def stack(split: Split, seed: int) -> Lines:
    """Return a line for the default stack, and then one for each of its members."""
    X, y, X_test, y_test = split
    # On a few grades a density can be as high as one likes, so they are taken as ordered classes.
    is_graded = len(np.unique(np.r_[y, y_test])) <= MOST_GRADES
    estimator: Any = StackedRegressor
    scores_of = measurement_scores
    if is_graded:
        estimator = partial(StackedClassifier, family="ordinal")
        scores_of = grade_scores

    def line_of(name: str, fit: Any, seconds: float, weight: float) -> dict[str, Any]:
        return {
            "model": name,
            **scores_of(fit, X_test, y_test),
            "converged": float(fit.diagnose().converged),
            "seconds": seconds,
            "weight": weight,
        }

    began = time.perf_counter()
    model = estimator(random_state=seed, progress=False).fit(X, y)
    seconds = time.perf_counter() - began
    stack_line = line_of("stack", model, seconds, weight=1.0)
    members = zip(model.names_, model.estimators_, model.seconds_, model.weights_, strict=True)
    member_lines = [line_of(*member) for member in members]

    diagnosis = model.diagnose()
    stack_line["good"] = float(diagnosis.verdict == "good")
    stack_line["test rows"] = len(y_test)
    stack_line["findings"] = " ".join(finding.code for finding in diagnosis.findings)
    if not is_graded:
        stack_line |= coverage_by_thirds(model, X_test, y_test)
    return [stack_line, *member_lines]


def coverage_by_thirds(model: Any, X: np.ndarray, y: np.ndarray) -> dict[str, float]:
    """Return what the intervals cover among the low, the middle and the high predictions."""
    frame = model.predict_frame(X)
    covered = (frame["lower"] <= y) & (y <= frame["upper"])
    thirds = pd.qcut(frame["mean"].rank(method="first"), 3, ["low", "middle", "high"])
    return covered.groupby(thirds).mean().add_suffix(" third").to_dict()


def measurement_scores(model: Any, X: np.ndarray, y: np.ndarray) -> dict[str, float]:
    names = {"rmse": "RMSE", "log_score": "log-lik", "crps": "CRPS"}
    return model.evaluate(X, y).rename(names).to_dict()


def grade_scores(model: Any, X: np.ndarray, y: np.ndarray) -> dict[str, float]:
    """The prediction is the expected grade, and the log-likelihood that of a probability."""
    probabilities = model.predict_proba(X)
    grades = model.classes_
    forecast_cdf = probabilities.cumsum(axis=1)
    observed_cdf = (y[:, None] <= grades).astype(float)
    crps = np.square(forecast_cdf - observed_cdf)[:, :-1] @ np.diff(grades)
    return {
        "RMSE": rmse(probabilities @ grades, y),
        "log-lik": model.log_predictive_density(X, y).mean(),
        "CRPS": crps.mean(),
    }


def exact(X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> tuple[Any, Any]:
    """Return the exact GP's mean and sd. A split's rows are shuffled, so the first will do."""
    n_inputs = X.shape[1]
    lengths = np.full(n_inputs, np.sqrt(n_inputs))
    model = exact_process(lengths, amplitude=1.0, noise=np.sqrt(0.1), learn=True)
    model.fit(X[:MOST_EXACT_ROWS], y[:MOST_EXACT_ROWS])
    return model.predict(X_test, return_std=True)


def boosting(X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> tuple[Any, Any]:
    """Five folds choose the number of trees, and their error is the sd of a normal forecast."""
    trees = partial(
        HistGradientBoostingRegressor,
        max_leaf_nodes=16,
        min_samples_leaf=5,
        early_stopping=False,
        random_state=0,
    )
    squared_errors = np.zeros(MOST_TREES)  # with one tree, with two, and so on
    for train, held in KFold(5).split(X):
        stages = trees(max_iter=MOST_TREES).fit(X[train], y[train]).staged_predict(X[held])
        squared_errors += [np.square(stage - y[held]).sum() for stage in stages]
    model = trees(max_iter=squared_errors.argmin() + 1).fit(X, y)
    return model.predict(X_test), np.sqrt(squared_errors.min() / len(y))


def baselines(split: Split, seed: int) -> Lines:
    """Return a line for each baseline. They do not use the seed."""
    X, y, X_test, y_test = split
    lines = []
    for name, forecast in (("exact GP", exact), ("gradient boosting", boosting)):
        began = time.perf_counter()
        with threadpool_limits(1):  # again, since OpenMP's limit is for one thread
            mean, sd = forecast(X, y, X_test)
        lines.append(
            {
                "model": name,
                "RMSE": rmse(mean, y_test),
                "log-lik": stats.norm.logpdf(y_test, mean, sd).mean(),
                "coverage": np.mean(np.abs(y_test - mean) <= stats.norm.ppf(0.95) * sd),
                "seconds": time.perf_counter() - began,
            }
        )
    return lines


def run(measure: Callable[[Split, int], Lines], data: Path, out: Path, job: Job) -> Lines:
    """Measure one split of one table, with the split's number as the seed."""
    warnings.simplefilter("ignore")  # convergence is in the table
    table, split = job
    key = f"accuracy-{measure.__name__}-{table}-{split}"
    lines = remembered(out, key, lambda: measure(standard_split(data, table, split), split))
    return [{"table": table} | line for line in lines]


def over_splits(splits: pd.DataFrame) -> dict[str, Any]:
    """Return one model's mean figures on one table, but its median time."""
    numbers = splits.select_dtypes("number")
    averages = {**numbers.mean(), "seconds": numbers["seconds"].median()}
    standard_errors = numbers[["RMSE", "log-lik"]].sem().add_suffix(" se")
    return {"splits": len(splits), **averages, **standard_errors}


def summarise(lines: Lines) -> Lines:
    """Return, table by table, a line for each model and then the published ones."""
    summary = []
    for table, of_table in pd.DataFrame(lines).groupby("table", sort=False):
        for model, splits in of_table.groupby("model", sort=False):
            summary.append({"table": table, "model": model} | over_splits(splits))
        for model, figures in PUBLISHED.items():
            error, log_density = figures[table]
            summary.append({"table": table, "model": model, "RMSE": error, "log-lik": log_density})
    return summary


def jobs_in_order(tables: list[str], n_splits: int | None) -> list[Job]:
    """Return all the first splits before the second, so that a stopped run has seen every table."""
    counts = {table: n_splits or SPLITS[table] for table in tables}
    jobs = []
    for split in range(max(counts.values())):
        jobs += [(table, split) for table in tables if split < counts[table]]
    return jobs


def main() -> None:
    parts = {"stack": stack, "baselines": baselines}
    arguments = parser(__doc__, needs_data=True)
    arguments.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    arguments.add_argument("--splits", type=int, help="how many of the 20, for every table")
    arguments.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    arguments.add_argument("--scheduler", help="the address of a Dask scheduler")
    options = arguments.parse_args()
    jobs = jobs_in_order(options.tables, options.splits)
    cluster: Any = nullcontext()
    if options.scheduler:
        from distributed import Client

        cluster = Client(options.scheduler)
    lines = []
    with cluster:
        for name in options.only:
            task = partial(run, parts[name], options.data.resolve(), options.out.resolve())
            takes_all_cores = name == "stack"  # and a baseline takes one
            threads = None if takes_all_cores else 1
            n_jobs = 1 if takes_all_cores else -1
            with threadpool_limits(threads):
                for job_lines in parallel_map(task, jobs, n_jobs=n_jobs):
                    lines += job_lines
    write_table(options.out, "accuracy", summarise(lines))


if __name__ == "__main__":
    main()
