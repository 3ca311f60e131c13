"""Noise that varies by a factor of 15, and Friedman's (1991) function among useless inputs.

About 10 minutes.
"""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from common import parser, remembered, rmse, write_table
from sklearn.datasets import make_friedman1

from pystan_mix import NetworkRegressor, TruncatedGPRegressor

QUIET: Any = {"random_state": 0, "progress": False}
TEST_ROWS = 6000
FRIEDMAN_ROWS = 2500
FRIEDMAN_TRAINING_ROWS = 500
# Where in its range the log noise is, from 0 to 1.
SHAPES = {
    "rising": lambda X: (X[:, 1] + 1) / 2,
    "a bump": lambda X: np.cos(np.pi * X[:, 0] / 2) ** 2,
}
MODELS = {
    "network": partial(NetworkRegressor, **QUIET),
    "GP, Stan": partial(TruncatedGPRegressor, **QUIET),
    "GP, Laplace": partial(TruncatedGPRegressor, method="exact", **QUIET),
}


def coverage(model: str, noise: str, shape: str, rows: int, seed: int) -> dict[str, Any]:
    """Return what 90% intervals cover of 6,000 new rows, in each third of the log noise's range."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows + TEST_ROWS, 3))
    place = SHAPES[shape](X)
    f = np.sin(3 * X[:, 0]) + X[:, 1] * X[:, 2]
    y = rng.normal(f, 0.07 * 15**place)
    train = slice(rows)
    test = slice(rows, None)
    fit = MODELS[model](noise=noise).fit(X[train], y[train])
    lower, upper = fit.predict_interval(X[test]).T
    covered = (lower < y[test]) & (y[test] < upper)
    thirds = np.digitize(place[test], [1 / 3, 2 / 3])
    result = {}
    for third, name in enumerate(("quiet", "middle", "noisy")):
        result[name] = covered[thirds == third].mean()
    result["converged"] = fit.diagnose().converged
    return result


def friedman(prior: str, inputs: int, seed: int) -> dict[str, Any]:
    """Return the error in f after 500 rows with noise 1, of which five inputs matter."""
    X, f = make_friedman1(FRIEDMAN_ROWS, inputs, random_state=seed)
    y = f + np.random.default_rng(seed).normal(size=len(f))
    train = slice(FRIEDMAN_TRAINING_ROWS)
    test = slice(FRIEDMAN_TRAINING_ROWS, None)
    fit = NetworkRegressor(prior=prior, **QUIET).fit(X[train], y[train])
    return {
        "RMSE of f": rmse(fit.predict(X[test]), f[test]),
        "log score": fit.log_predictive_density(X[test], y[test]).mean(),
        "R-hat": fit.diagnose().max_rhat,
    }


def varying_noise_lines(out: Path, rows: int, seed: int) -> list[dict[str, Any]]:
    """Set each model with a varying noise beside one with a constant noise."""
    fits = [("GP, Laplace", "learn")]
    fits += [(model, "varying") for model in MODELS]
    lines = []
    for shape in SHAPES:
        for model, noise in fits:
            key = f"{model}-{noise}-{shape}-{rows}-{seed}"
            result = remembered(out, key, partial(coverage, model, noise, shape, rows, seed))
            lines.append({"shape": shape, "model": model, "noise": noise, **result})
    return lines


def relevance_lines(out: Path, seed: int) -> list[dict[str, Any]]:
    """Set the two priors side by side, without useless inputs and with them."""
    lines = []
    for inputs in (5, 100):
        for prior in ("uniform", "relevance"):
            key = f"friedman-{prior}-{inputs}-{seed}"
            result = remembered(out, key, partial(friedman, prior, inputs, seed))
            lines.append({"inputs": inputs, "prior": prior, **result})
    return lines


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, default=1000)
    arguments.add_argument("--seed", type=int, default=0)
    options = arguments.parse_args()
    warnings.simplefilter("ignore")
    out = options.out
    write_table(out, "varying_noise", varying_noise_lines(out, options.rows, options.seed))
    write_table(out, "relevance", relevance_lines(out, options.seed))


if __name__ == "__main__":
    main()
