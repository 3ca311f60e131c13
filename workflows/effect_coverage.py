"""Do the default stack's contrasts cover the truth, on a skewed y and under sampling weights?

Each design is a randomised treatment with a known average effect. Beside the stack stands least
squares with a sandwich variance. 40 seeds of every design take about 40 minutes on one core.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from common import parser, remembered, write_table
from scipy.special import expit, ndtri

from pystan_mix import StackedClassifier, StackedRegressor

ROWS = 300
LEVEL = 0.9


class Sample(NamedTuple):
    """`effects` is each row's true gain in the mean of y from the treatment."""

    y: np.ndarray
    effects: np.ndarray
    weights: np.ndarray | None = None


# It takes a generator, each row's treatment t, which is 0 or 1, and a covariate x.
Design = Callable[[np.random.Generator, np.ndarray, np.ndarray], Sample]


def gain_in_a_tail(rng: np.random.Generator, t: np.ndarray, x: np.ndarray) -> Sample:
    """One treated row in ten gains 10."""
    untreated = 10 + x + rng.normal(size=ROWS)
    responds = rng.random(ROWS) < 0.1
    y = untreated + np.where(responds, 10 * t, 0)
    return Sample(y, effects=np.ones(ROWS))


def costs(errors: np.ndarray, t: np.ndarray, x: np.ndarray) -> Sample:
    """Take errors with a mean of 1. The treatment raises the mean by half."""
    untreated = 1000 * np.exp(0.3 * x)
    return Sample(untreated * (1 + 0.5 * t) * errors, effects=0.5 * untreated)


def gamma_costs(rng: np.random.Generator, t: np.ndarray, x: np.ndarray) -> Sample:
    return costs(rng.exponential(size=ROWS), t, x)


def lognormal_costs(rng: np.random.Generator, t: np.ndarray, x: np.ndarray) -> Sample:
    """The treated vary more, so the medians hardly differ."""
    sd = 0.7 + 0.4 * t
    return costs(np.exp(sd * rng.normal(size=ROWS) - sd**2 / 2), t, x)


def costs_with_zeros(rng: np.random.Generator, t: np.ndarray, x: np.ndarray) -> Sample:
    has_cost = rng.random(ROWS) < 0.4
    errors = np.where(has_cost, rng.exponential(2.5, ROWS), 0.0)
    return costs(errors, t, x)


def unrelated_weights(rng: np.random.Generator, t: np.ndarray, x: np.ndarray) -> Sample:
    y = x + 0.5 * t + rng.normal(size=ROWS)
    return Sample(y, effects=np.full(ROWS, 0.5), weights=rng.uniform(500, 1500, ROWS))


def unseen_strata(rng: np.random.Generator, t: np.ndarray, x: np.ndarray) -> Sample:
    """A third of the rows stand for five times as many people, and gain more, and vary more."""
    scarce = rng.random(ROWS) < 1 / 3
    effects = np.where(scarce, 1.0, 0.0)
    y = x + effects * t + np.where(scarce, 1.5, 0.7) * rng.normal(size=ROWS)
    return Sample(y, effects, weights=np.where(scarce, 502.5, 100.5))


def treated_oversampled(rng: np.random.Generator, t: np.ndarray, x: np.ndarray) -> Sample:
    y = x + 0.5 * t + rng.normal(size=ROWS)
    return Sample(y, effects=np.full(ROWS, 0.5), weights=np.where(t, 10.5, 84.0))


def weighted_labels(rng: np.random.Generator, t: np.ndarray, x: np.ndarray) -> Sample:
    y = rng.random(ROWS) < expit(x + 0.8 * t)
    effects = expit(x + 0.8) - expit(x)
    return Sample(y, effects, weights=100 * rng.lognormal(0, 0.6, ROWS))


DESIGNS: list[Design] = [
    gain_in_a_tail,
    gamma_costs,
    lognormal_costs,
    costs_with_zeros,
    unrelated_weights,
    unseen_strata,
    treated_oversampled,
    weighted_labels,
]


def least_squares(table: pd.DataFrame, y: np.ndarray, weights: np.ndarray) -> list[float]:
    """Return the treatment's coefficient and its interval, by the HC1 sandwich."""
    design = np.c_[table, np.ones(ROWS)]
    weighted = design.T * weights
    influence = np.linalg.solve(weighted @ design, weighted)  # of each row on each coefficient
    on_treatment = influence[table.columns.get_loc("t")]
    residuals = y - design @ (influence @ y)
    small_sample_factor = np.sqrt(ROWS / (ROWS - design.shape[1]))
    standard_error = np.linalg.norm(on_treatment * residuals) * small_sample_factor
    estimate = on_treatment @ y
    half_width = ndtri((1 + LEVEL) / 2) * standard_error
    return [estimate, estimate - half_width, estimate + half_width]


def one_run(design: Design, seed: int) -> dict[str, Any]:
    rng = np.random.default_rng([seed, DESIGNS.index(design)])
    table = pd.DataFrame({"t": rng.integers(0, 2, ROWS), "x": rng.normal(size=ROWS)})
    sample = design(rng, table["t"].to_numpy(), table["x"].to_numpy())
    estimator = StackedClassifier if sample.y.dtype == bool else StackedRegressor
    model = estimator(random_state=seed, effort=0.3, n_jobs=1, progress=False)
    model.fit(table, sample.y, sample_weight=sample.weights)
    weights = np.ones(ROWS) if sample.weights is None else sample.weights
    contrast = model.contrast("t", 0, 1, level=LEVEL).iloc[0]
    return {
        "truth": np.average(sample.effects, weights=weights),
        "stack": contrast[["mean", "lower", "upper"]].tolist(),
        "least squares": least_squares(table, sample.y.astype(float), weights),
        "verdict": model.diagnose().verdict,
    }


def summarised(runs: list[dict[str, Any]]) -> dict[str, float]:
    truth = np.array([run["truth"] for run in runs])
    summary = {}
    widths = {}
    for method in ("stack", "least squares"):
        estimate, lower, upper = np.transpose([run[method] for run in runs])
        errors = estimate - truth
        bias = errors.mean()
        summary[f"{method}: covers"] = np.mean((lower <= truth) & (truth <= upper))
        summary[f"{method}: bias / truth"] = bias / truth.mean()
        summary[f"{method}: bias / se"] = bias / errors.std(ddof=1) * np.sqrt(len(runs))
        widths[method] = np.mean(upper - lower)
    summary["width ratio"] = widths["stack"] / widths["least squares"]
    summary["bad verdicts"] = np.mean([run["verdict"] == "bad" for run in runs])
    return summary


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=40)
    arguments.add_argument("--designs", nargs="+", help="some of the designs, by name")
    options = arguments.parse_args()
    warnings.simplefilter("ignore")
    lines = []
    for design in DESIGNS:
        name = design.__name__
        if options.designs and name not in options.designs:
            continue
        runs = [
            remembered(options.out, f"effect-{name}-{seed}", partial(one_run, design, seed))
            for seed in range(options.seeds)
        ]
        lines.append({"design": name} | summarised(runs))
    write_table(options.out, "effect_coverage", lines)


if __name__ == "__main__":
    main()
