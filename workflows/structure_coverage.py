"""Do the stack's intervals cover the truth, when rows come in groups or in time order?

The stack is told only which column is the group or the time. Beside it stands the right classical
model, which also knows the shape of the curve and what varies between groups.

Each design and seed adds a line to a file, so a stopped run goes on where it was. The summary is
of the seeds that were asked for: ask for fewer, to see those of a stopped run. Needs statsmodels.
"""

import argparse
import json
import multiprocessing
import os
import time
import traceback
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from common import parser, sources_hash, write_table
from scipy import stats
from scipy.special import expit
from statsmodels.tsa.arima.model import ARIMA

from pystan_mix import StackedClassifier, StackedRegressor, TruncatedGPRegressor

ROWS = 300
NEW_ROWS = 500
LEVEL = 0.9
EFFECT = 0.5
CLINIC_SD = 0.5  # beside noise with an sd of 1, so a fifth of the variance lies between clinics
LOGIT_EFFECT = 0.8
LOGIT_CLINIC_SD = 0.8
SLOPE_CLINICS = 20
SLOPE_SD = 0.4
AUTOCORRELATION = 0.7
KNOWN_CURVE = "x + np.sin(z)"


class Interval(NamedTuple):
    """An estimate and its interval: numbers for an effect, and arrays for rows."""

    mean: Any
    lower: Any
    upper: Any


class NewGroups(NamedTuple):
    """Rows of clinics that the fit has not seen, and the classical model's prediction."""

    table: pd.DataFrame
    y: np.ndarray
    classical: Interval


class Trial(NamedTuple):
    """A simulated table, its true effect, and the classical model's estimate of that."""

    table: pd.DataFrame
    y: np.ndarray
    truth: float
    classical: Interval
    structure: dict[str, str]  # keywords of `fit`
    question: dict[str, Any]  # keywords of `contrast`
    new_groups: NewGroups | None = None


BY_CLINIC = {"groups": "clinic"}
BY_DATE = {"time": "date"}
OF_TREATMENT = {"column": "treated", "first": 0, "second": 1}
OF_DOSE = {"column": "dose", "step": 1}


def other_inputs(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    return pd.DataFrame({"x": rng.normal(size=rows), "z": rng.uniform(-2, 2, rows)})


def curve(table: pd.DataFrame) -> np.ndarray:
    return (0.5 * table["x"] + 0.8 * np.sin(table["z"])).to_numpy()


def in_clinics(rng: np.random.Generator, clinics: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return a table whose clinics are of nearly equal size, and the number of each row's."""
    clinic = np.arange(ROWS) % clinics
    table = other_inputs(rng, ROWS)
    table["clinic"] = [f"clinic {number}" for number in clinic]
    return table, clinic


def half_treated(rng: np.random.Generator, count: int) -> np.ndarray:
    return rng.permutation(count) % 2


def t_interval(mean: Any, standard_error: Any, degrees_of_freedom: float) -> Interval:
    half_width = stats.t.ppf((1 + LEVEL) / 2, degrees_of_freedom) * standard_error
    return Interval(mean, mean - half_width, mean + half_width)


def mixed_model(table: pd.DataFrame, y: np.ndarray, column: str, varying: str) -> Any:
    """Fit by REML. Powell's method copes with a variance at zero, where the default stops."""
    formula = f"y ~ {column} + {KNOWN_CURVE}"
    model = smf.mixedlm(formula, table.assign(y=y), groups="clinic", re_formula=varying)
    return model.fit(method="powell")


def rows_of_new_clinics(rng: np.random.Generator, fit: Any, clinics: int) -> NewGroups:
    """Give each row a clinic of its own, and predict it by the mixed model `fit`."""
    table = other_inputs(rng, NEW_ROWS)
    table["clinic"] = [f"new clinic {number}" for number in range(NEW_ROWS)]
    table["treated"] = half_treated(rng, NEW_ROWS)
    errors = rng.normal(0, CLINIC_SD, NEW_ROWS) + rng.normal(size=NEW_ROWS)
    y = curve(table) + EFFECT * table["treated"].to_numpy() + errors

    design = np.c_[np.ones(NEW_ROWS), table["treated"], table["x"], np.sin(table["z"])]
    names = fit.fe_params.index
    covariance = fit.cov_params().loc[names, names].to_numpy()
    variance_of_mean = np.sum(design @ covariance * design, axis=1)
    variance_of_row = fit.cov_re.iloc[0, 0] + fit.scale
    # Satterthwaite's (1946) degrees of freedom, for a sum of two mean squares.
    within = fit.scale * (1 - clinics / ROWS)
    between = variance_of_row - within
    degrees = variance_of_row**2 / (between**2 / (clinics - 2) + within**2 / (ROWS - clinics))
    sd = np.sqrt(variance_of_mean + variance_of_row)
    return NewGroups(table, y, t_interval(design @ fit.fe_params.to_numpy(), sd, degrees))


def cluster_numbers(rng: np.random.Generator, clinics: int) -> Trial:
    """Whole clinics are treated, and y is a number."""
    table, clinic = in_clinics(rng, clinics)
    table["treated"] = half_treated(rng, clinics)[clinic]
    errors = rng.normal(0, CLINIC_SD, clinics)[clinic] + rng.normal(size=ROWS)
    y = curve(table) + EFFECT * table["treated"].to_numpy() + errors
    fit = mixed_model(table, y, "treated", varying="1")
    classical = t_interval(fit.fe_params["treated"], fit.bse_fe["treated"], clinics - 2)
    new_groups = rows_of_new_clinics(rng, fit, clinics)
    return Trial(table, y, EFFECT, classical, BY_CLINIC, OF_TREATMENT, new_groups)


def risk_in_new_clinics(logits: np.ndarray) -> float:
    """Average over the rows, and over the clinics' effects by Gauss-Hermite quadrature."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    risks = expit(logits[:, None] + LOGIT_CLINIC_SD * nodes)
    return float(np.average(risks, axis=1, weights=weights).mean())


def cluster_level_analysis(table: pd.DataFrame, y: np.ndarray) -> Interval:
    """Compare the clinics' mean residuals, from a fit without the treatment, by a t test."""
    rows = table.assign(y=y.astype(float))
    rows["residual"] = smf.logit(f"y ~ {KNOWN_CURVE}", rows).fit(disp=False).resid_response
    clinics = rows.groupby("clinic")[["residual", "treated"]].mean()
    fit = smf.ols("residual ~ treated", clinics).fit()
    return t_interval(fit.params["treated"], fit.bse["treated"], fit.df_resid)


def cluster_labels(rng: np.random.Generator, clinics: int) -> Trial:
    """Whole clinics are treated. The truth is the difference of risks in new clinics."""
    table, clinic = in_clinics(rng, clinics)
    table["treated"] = half_treated(rng, clinics)[clinic]
    untreated = curve(table) - 0.5
    logits = untreated + LOGIT_EFFECT * table["treated"].to_numpy()
    y = rng.random(ROWS) < expit(logits + rng.normal(0, LOGIT_CLINIC_SD, clinics)[clinic])
    truth = risk_in_new_clinics(untreated + LOGIT_EFFECT) - risk_in_new_clinics(untreated)
    return Trial(table, y, truth, cluster_level_analysis(table, y), BY_CLINIC, OF_TREATMENT)


def varying_slope(rng: np.random.Generator) -> Trial:
    """Each clinic has its own slope. The truth is the mean in the population of clinics."""
    table, clinic = in_clinics(rng, SLOPE_CLINICS)
    dose = rng.normal(size=ROWS)
    table["dose"] = dose
    intercepts = rng.normal(0, CLINIC_SD, SLOPE_CLINICS)
    slopes = rng.normal(EFFECT, SLOPE_SD, SLOPE_CLINICS)
    y = curve(table) + intercepts[clinic] + slopes[clinic] * dose + rng.normal(size=ROWS)
    fit = mixed_model(table, y, "dose", varying="1 + dose")
    classical = t_interval(fit.fe_params["dose"], fit.bse_fe["dose"], SLOPE_CLINICS - 1)
    return Trial(table, y, EFFECT, classical, BY_CLINIC, OF_DOSE)


def autoregression(rng: np.random.Generator) -> np.ndarray:
    """Return a stationary AR(1) series with an sd of 1."""
    values = rng.normal(size=ROWS)
    for row in range(1, ROWS):
        innovation = np.sqrt(1 - AUTOCORRELATION**2) * values[row]
        values[row] = AUTOCORRELATION * values[row - 1] + innovation
    return values


def autocorrelated(rng: np.random.Generator) -> Trial:
    """The dose and the errors both carry over from one day to the next."""
    table = other_inputs(rng, ROWS)
    table["date"] = pd.date_range("2020-01-01", periods=ROWS)
    dose = autoregression(rng)
    table["dose"] = dose
    y = curve(table) + EFFECT * dose + autoregression(rng)
    inputs = table[["dose", "x"]].assign(sine=np.sin(table["z"]))
    fit = ARIMA(y, inputs, order=(1, 0, 0)).fit(cov_type="oim")
    classical = t_interval(fit.params["dose"], fit.bse["dose"], ROWS - len(fit.params))
    return Trial(table, y, EFFECT, classical, BY_DATE, OF_DOSE)


DESIGNS: dict[str, Callable[[np.random.Generator], Trial]] = {
    "numbers_12": partial(cluster_numbers, clinics=12),
    "numbers_40": partial(cluster_numbers, clinics=40),
    "labels_12": partial(cluster_labels, clinics=12),
    "labels_40": partial(cluster_labels, clinics=40),
    "varying_slope": varying_slope,
    "autocorrelated": autocorrelated,
}


def scored(interval: Interval, truth: Any) -> dict[str, float]:
    return {
        "covers": float(np.mean((interval.lower <= truth) & (truth <= interval.upper))),
        "error": float(np.mean(interval.mean - truth)),
        "width": float(np.mean(interval.upper - interval.lower)),
    }


def fitted(model_name: str, trial: Trial, seed: int) -> Any:
    """The line takes labels as the numbers 0 and 1, so that it needs no sampling."""
    settings = {"random_state": seed, "n_jobs": 1, "progress": False}
    if model_name == "line":
        line = TruncatedGPRegressor(covariance="linear", method="exact", **settings)
        return line.fit(trial.table, trial.y.astype(float), **trial.structure)
    estimator = StackedClassifier if trial.y.dtype == bool else StackedRegressor
    return estimator(effort=0.3, **settings).fit(trial.table, trial.y, **trial.structure)


def one_run(model_name: str, design: str, seed: int) -> dict[str, Any]:
    warnings.simplefilter("ignore")
    trial = DESIGNS[design](np.random.default_rng([seed, list(DESIGNS).index(design)]))
    new = trial.new_groups
    run: dict[str, Any] = {"design": design, "seed": seed}
    run["effect"] = {"classical": scored(trial.classical, trial.truth)}
    if new is not None:
        run["new groups"] = {"classical": scored(new.classical, new.y)}
    if model_name == "classical":
        return run

    began = time.perf_counter()
    model = fitted(model_name, trial, seed)
    run["seconds"] = time.perf_counter() - began
    run["verdict"] = model.diagnose().verdict
    contrast = model.contrast(**trial.question, level=LEVEL).iloc[0]
    interval = Interval(contrast["mean"], contrast["lower"], contrast["upper"])
    run["effect"]["ours"] = scored(interval, trial.truth)
    if new is not None:
        lower, upper = model.predict_interval(new.table, level=LEVEL).T
        run["new groups"]["ours"] = scored(Interval(model.predict(new.table), lower, upper), new.y)
    return run


def read_runs(path: Path) -> dict[tuple[str, int], dict[str, Any]]:
    """Return the stored runs, by design and seed."""
    if not path.exists():
        return {}
    runs = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    return {(run["design"], run["seed"]): run for run in runs}


def run_missing(path: Path, wanted: list[tuple[str, int]], model_name: str, jobs: int) -> None:
    """Add the runs that the file lacks. One that fails is printed, and tried again next time."""
    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ[f"{library}_NUM_THREADS"] = "1"  # the workers inherit it
    path.parent.mkdir(parents=True, exist_ok=True)
    stored = read_runs(path)
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"))
    try:
        keys = {pool.submit(one_run, model_name, *key): key for key in wanted if key not in stored}
        for future in as_completed(keys):
            if future.exception() is not None:
                print(f"Failed: {keys[future]}", flush=True)
                traceback.print_exception(future.exception())
                continue
            with path.open("a", encoding="utf-8") as file:
                file.write(json.dumps(future.result()) + "\n")
    finally:
        pool.shutdown(cancel_futures=True)


def as_table(runs: list[dict[str, Any]]) -> pd.DataFrame:
    """Return a row for each run and question, with columns such as "ours.covers"."""
    rows = []
    for run in runs:
        shared = {key: run.get(key) for key in ("design", "seed", "seconds", "verdict")}
        for question in ("effect", "new groups"):
            if question in run:
                rows.append(shared | {"question": question} | run[question])
    return pd.json_normalize(rows)


def summarised(rows: pd.DataFrame) -> dict[str, float]:
    """Standard errors come from the spread between seeds, as a seed's rows share their fits."""
    has_ours = "ours.covers" in rows
    summary = {"runs": len(rows)}
    for method in ["ours", "classical"] if has_ours else ["classical"]:
        covers = rows.groupby("seed")[f"{method}.covers"].mean()
        summary[f"{method}: covers"] = covers.mean()
        summary[f"{method}: se"] = covers.sem()
        summary[f"{method}: bias"] = rows[f"{method}.error"].mean()
    if not has_ours:
        return summary | {"classical: width": rows["classical.width"].mean()}
    errors = rows.groupby("seed")["ours.error"].mean()
    widths = rows.groupby(["question", "design"])[["ours.width", "classical.width"]].mean()
    summary["bias / se"] = errors.mean() / errors.sem()
    summary["width ratio"] = stats.gmean(widths["ours.width"] / widths["classical.width"])
    summary["seconds"] = rows["seconds"].mean()
    summary["not good"] = np.mean(rows["verdict"] != "good")
    return summary


def summary_lines(runs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    table = as_table(runs)
    lines = []
    for (question, design), rows in table.groupby(["question", "design"]):
        lines.append({"question": question, "design": design} | summarised(rows))
    effects = table[table["question"] == "effect"]
    lines.append({"question": "effect", "design": "pooled"} | summarised(effects))
    lines.append({"question": "both", "design": "pooled"} | summarised(table))
    return lines


def read_options() -> argparse.Namespace:
    arguments = parser(__doc__)
    arguments.add_argument("--first-seed", type=int, default=0)
    arguments.add_argument("--seeds", type=int, default=100, help="how many")
    arguments.add_argument("--designs", nargs="+", choices=list(DESIGNS), default=list(DESIGNS))
    arguments.add_argument("--model", choices=["stack", "line"], default="stack")
    arguments.add_argument("--classical-only", action="store_true")
    arguments.add_argument("--jobs", type=int, default=2, help="processes, each with one thread")
    arguments.add_argument(
        "--runs", type=Path, help="the file of runs; by default one for each version of the code"
    )
    return arguments.parse_args()


def main() -> None:
    options = read_options()
    model_name = "classical" if options.classical_only else options.model
    name = f"structure_coverage_{model_name}"
    path = options.runs or options.out / "parts" / sources_hash() / f"{name}.jsonl"
    print(f"The runs are kept in {path}", flush=True)
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    # Seeds are the outer loop, so that a stopped run has as many of each design.
    wanted = [(design, seed) for seed in seeds for design in options.designs]
    run_missing(path, wanted, model_name, options.jobs)
    stored = read_runs(path)
    runs = [stored[key] for key in wanted if key in stored]
    if runs:
        write_table(options.out, name, summary_lines(runs))
    if len(runs) < len(wanted):
        raise SystemExit(f"{len(wanted) - len(runs)} runs failed, and are not in the summary.")


if __name__ == "__main__":
    main()
