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

ROWS, LEVEL = 300, 0.9


class Sample(NamedTuple):
    """`effects` is each row's true gain in the mean of y from the treatment."""

    y: np.ndarray
    effects: np.ndarray
    weights: np.ndarray | None = None


Design = Callable[[np.random.Generator, np.ndarray, np.ndarray], Sample]


def gain_in_a_tail(rng: np.random.Generator, t: np.ndarray, x: np.ndarray) -> Sample:
    """One treated row in ten gains 10."""
    y = 10 + x + rng.normal(size=ROWS) + 10 * t * (rng.random(ROWS) < 0.1)
    return Sample(y, np.ones(ROWS))


def costs(errors: np.ndarray, t: np.ndarray, x: np.ndarray) -> Sample:
    """Take errors with a mean of 1. The treatment raises the mean by half."""
    untreated = 1000 * np.exp(0.3 * x)
    return Sample(untreated * (1 + 0.5 * t) * errors, 0.5 * untreated)


def gamma_costs(rng: np.random.Generator, t: np.ndarray, x: np.ndarray) -> Sample:
    return costs(rng.exponential(size=ROWS), t, x)


def lognormal_costs(rng: np.random.Generator, t: np.ndarray, x: np.ndarray) -> Sample:
    """The treated vary more, so the medians hardly differ."""
    sd = 0.7 + 0.4 * t
    return costs(np.exp(sd * rng.normal(size=ROWS) - sd**2 / 2), t, x)


def costs_with_zeros(rng: np.random.Generator, t: np.ndarray, x: np.ndarray) -> Sample:
    return costs((rng.random(ROWS) < 0.4) * rng.exponential(2.5, ROWS), t, x)


def unrelated_weights(rng: np.random.Generator, t: np.ndarray, x: np.ndarray) -> Sample:
    y = x + 0.5 * t + rng.normal(size=ROWS)
    return Sample(y, np.full(ROWS, 0.5), rng.uniform(500, 1500, ROWS))


def unseen_strata(rng: np.random.Generator, t: np.ndarray, x: np.ndarray) -> Sample:
    """A third of the rows stand for five times as many people, and gain more, and vary more."""
    scarce = rng.random(ROWS) < 1 / 3
    effects = np.where(scarce, 1.0, 0.0)
    y = x + effects * t + np.where(scarce, 1.5, 0.7) * rng.normal(size=ROWS)
    return Sample(y, effects, np.where(scarce, 502.5, 100.5))


def treated_oversampled(rng: np.random.Generator, t: np.ndarray, x: np.ndarray) -> Sample:
    y = x + 0.5 * t + rng.normal(size=ROWS)
    return Sample(y, np.full(ROWS, 0.5), np.where(t, 10.5, 84.0))


def weighted_labels(rng: np.random.Generator, t: np.ndarray, x: np.ndarray) -> Sample:
    y = rng.random(ROWS) < expit(x + 0.8 * t)
    return Sample(y, expit(x + 0.8) - expit(x), 100 * rng.lognormal(0, 0.6, ROWS))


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
    influence = np.linalg.solve(design.T * weights @ design, design.T * weights)
    residuals = y - design @ (influence @ y)
    error = np.linalg.norm(influence[0] * residuals) * np.sqrt(ROWS / (ROWS - design.shape[1]))
    estimate, reach = influence[0] @ y, ndtri((1 + LEVEL) / 2) * error
    return [estimate, estimate - reach, estimate + reach]


def one_run(design: Design, seed: int) -> dict[str, Any]:
    rng = np.random.default_rng([seed, DESIGNS.index(design)])
    table = pd.DataFrame({"t": rng.integers(0, 2, ROWS), "x": rng.normal(size=ROWS)})
    sample = design(rng, table["t"].to_numpy(), table["x"].to_numpy())
    kind = StackedClassifier if sample.y.dtype == bool else StackedRegressor
    model = kind(random_state=seed, effort=0.3, n_jobs=1, progress=False)
    model.fit(table, sample.y, sample_weight=sample.weights)
    weights = np.ones(ROWS) if sample.weights is None else sample.weights
    found = model.contrast("t", 0, 1, level=LEVEL).iloc[0]
    return {
        "truth": np.average(sample.effects, weights=weights),
        "stack": found[["mean", "lower", "upper"]].tolist(),
        "least squares": least_squares(table, sample.y.astype(float), weights),
        "verdict": model.diagnose().verdict,
    }


def summarised(runs: list[dict[str, Any]]) -> dict[str, float]:
    truth = np.array([run["truth"] for run in runs])
    found, widths = {}, {}
    for method in ("stack", "least squares"):
        estimate, lower, upper = np.transpose([run[method] for run in runs])
        errors = estimate - truth
        found[f"{method}: covers"] = np.mean((lower <= truth) & (truth <= upper))
        found[f"{method}: bias / truth"] = errors.mean() / truth.mean()
        found[f"{method}: bias / se"] = errors.mean() / errors.std(ddof=1) * np.sqrt(len(runs))
        widths[method] = np.mean(upper - lower)
    found["width ratio"] = widths["stack"] / widths["least squares"]
    found["bad verdicts"] = np.mean([run["verdict"] == "bad" for run in runs])
    return found


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=40)
    arguments.add_argument("--designs", nargs="+", help="some of the designs, by name")
    asked = arguments.parse_args()
    warnings.simplefilter("ignore")
    rows = []
    for design in DESIGNS:
        name = design.__name__
        if not asked.designs or name in asked.designs:
            runs = [
                remembered(asked.out, f"effect-{name}-{seed}", partial(one_run, design, seed))
                for seed in range(asked.seeds)
            ]
            rows.append({"design": name} | summarised(runs))
    write_table(asked.out, "effect_coverage", rows)


if __name__ == "__main__":
    main()
