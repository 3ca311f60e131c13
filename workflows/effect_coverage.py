"""Do the default stack's effects cover the truth, whatever the design of the study?

The designs are in `effect_designs.py`. Beside the stack stand least squares, which knows the shape
of the truth and has a sandwich variance, and with `--bart` stochtree's BART, which does not.
Install the `benchmark` extra. A stopped run goes on where it was.
"""

import argparse
import multiprocessing
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import parser, remembered, write_table
from effect_designs import DESIGNS, HORIZON, ROWS, Study
from scipy import stats
from threadpoolctl import threadpool_limits

from pystan_mix import StackedClassifier, StackedRegressor

LEVEL = 0.9
TAILS = [(1 - LEVEL) / 2, (1 + LEVEL) / 2]


def pseudo_values(times: np.ndarray, events: np.ndarray) -> np.ndarray:
    """Return each row's part in the area under Kaplan and Meier's curve (Andersen et al. 2004)."""
    order = np.argsort(times)
    widths = np.diff(times[order], prepend=0, append=HORIZON)

    def area(is_kept: np.ndarray) -> float:
        at_risk = np.maximum(np.cumsum(is_kept[::-1])[::-1], 1)
        return widths @ np.cumprod(np.r_[1, 1 - is_kept * events[order] / at_risk])

    without = np.array([area(order != row) for row in range(ROWS)])
    return ROWS * area(np.ones(ROWS, bool)) - (ROWS - 1) * without


def least_squares(study: Study) -> list[float]:
    """Return the treatment's coefficient and its interval, by a sandwich over any clusters."""
    y = np.asarray(study.y, float)
    if "event" in study.extras:
        y = pseudo_values(y, study.extras["event"])
    design = np.c_[study.table["t"], study.adjusted, np.ones(ROWS)]
    weighted = design.T * study.extras.get("sample_weight", 1.0)
    influence = np.linalg.solve(weighted @ design, weighted)  # of each row on each coefficient
    residuals = y - design @ (influence @ y)
    pulls = np.bincount(study.extras.get("groups", np.arange(ROWS)), influence[0] * residuals)
    degrees = len(pulls) - (2 if "groups" in study.extras else design.shape[1])
    standard_error = np.linalg.norm(pulls) * np.sqrt(len(pulls) / degrees)
    estimate = influence[0] @ y
    return [estimate, *stats.t.ppf(TAILS, degrees, estimate, standard_error)]


def bart(study: Study, seed: int) -> list[float]:
    """Return the same by BART's defaults, with t as an input. A label is taken as 0 or 1."""
    from stochtree import BARTModel

    table = study.table.fillna(0).join(study.table.isna().add_suffix(" is missing"))
    table = table.loc[:, table.nunique() > 1].astype(float)
    both = np.vstack([table.assign(t=0), table.assign(t=1)])
    model = BARTModel()
    model.sample(
        table.to_numpy(),
        np.asarray(study.y, float),
        X_test=both,
        num_mcmc=400,
        general_params={"random_seed": seed, "num_threads": 1},
    )
    untreated, treated = np.split(model.y_hat_test, 2)
    draws = (treated - untreated).mean(axis=0)
    return [draws.mean(), *np.quantile(draws, TAILS)]


def stack(study: Study, seed: int) -> dict[str, Any]:
    """Return the stack's answer, whether that came with a warning, and the useless importance."""
    estimator = StackedClassifier if study.y.dtype == bool else StackedRegressor
    model = estimator(random_state=seed, effort=0.3, n_jobs=1, progress=False)
    began = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        model.fit(study.table, study.y, **study.extras)
        importance = model.importance(level=LEVEL)
    with warnings.catch_warnings(record=True, action="always") as caught:
        contrast = model.contrast("t", 0, 1, level=LEVEL).iloc[0]
    return {
        "stack": contrast[["mean", "lower", "upper"]].tolist(),
        "warnings": [str(each.message) for each in caught],
        "useless is important": bool(importance.loc["useless", "lower"] > 0),
        "seconds": time.perf_counter() - began,
    }


def one_run(out: Path, with_bart: bool, task: tuple[str, int]) -> dict[str, Any]:
    name, seed = task
    study = DESIGNS[name](np.random.default_rng([seed, list(DESIGNS).index(name)]))
    effects = study.effects + np.zeros(ROWS)
    run = {"design": name, "truth": np.average(effects, weights=study.extras.get("sample_weight"))}
    run["least squares"] = least_squares(study)
    with threadpool_limits(1):
        run |= remembered(out, f"effect-{name}-{seed}", partial(stack, study, seed))
        if with_bart and not study.extras:  # which it has no way to take
            run["BART"] = remembered(out, f"bart-{name}-{seed}", partial(bart, study, seed))
    return run


def summarised(runs: pd.DataFrame) -> dict[str, float]:
    """The bias is over the interval's half-width, and the width over that of least squares."""
    summary = {"runs": len(runs)}
    classical_width = np.ptp(runs["least squares"].tolist(), axis=1)
    for method in ("stack", "least squares", "BART"):
        if method not in runs or runs[method].isna().any():
            continue
        estimate, lower, upper = np.transpose(runs[method].tolist())
        summary[f"{method}: covers"] = np.mean((lower <= runs["truth"]) & (runs["truth"] <= upper))
        if runs["design"].nunique() == 1:
            summary[f"{method}: bias"] = (
                2 * np.mean(estimate - runs["truth"]) / np.mean(upper - lower)
            )
            summary[f"{method}: width"] = np.mean(upper - lower) / classical_width.mean()
    summary["warned"] = runs["warnings"].map(bool).mean()
    summary["useless is important"] = runs["useless is important"].mean()
    summary["seconds"] = runs["seconds"].mean()
    return summary


def read_options() -> argparse.Namespace:
    arguments = parser(__doc__)
    arguments.add_argument("--first-seed", type=int, default=0)
    arguments.add_argument("--seeds", type=int, default=100, help="how many")
    arguments.add_argument("--designs", nargs="+", choices=list(DESIGNS), default=list(DESIGNS))
    arguments.add_argument("--bart", action="store_true")
    arguments.add_argument("--jobs", type=int, default=2, help="processes, each with one thread")
    return arguments.parse_args()


def main() -> None:
    options = read_options()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    # Seeds are the outer loop, so that a stopped run has as many of each design.
    tasks = [(name, seed) for seed in seeds for name in options.designs]
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
        runs = pd.DataFrame(pool.map(partial(one_run, options.out, options.bart), tasks))
    lines = [{"design": name} | summarised(own) for name, own in runs.groupby("design", sort=False)]
    sound = runs[runs["design"] != "poor_overlap"]
    if len(sound):
        lines.append({"design": "all but poor_overlap"} | summarised(sound))
    write_table(options.out, "effect_coverage", lines)


if __name__ == "__main__":
    main()
