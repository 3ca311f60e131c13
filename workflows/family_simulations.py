"""Noise that varies by a factor of 15, and Friedman's (1991) function among useless inputs.

About 10 minutes.
"""

import warnings
from functools import partial
from typing import Any

import numpy as np
from common import parser, remembered, write_table
from sklearn.datasets import make_friedman1

from pystan_mix import NetworkRegressor, TruncatedGPRegressor

QUIET: Any = {"random_state": 0, "progress": False}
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
    X = rng.uniform(-1, 1, (rows + 6000, 3))
    place = SHAPES[shape](X)
    y = rng.normal(np.sin(3 * X[:, 0]) + X[:, 1] * X[:, 2], 0.07 * 15**place)
    fit = MODELS[model](noise=noise).fit(X[:rows], y[:rows])
    low, high = fit.predict_interval(X[rows:]).T
    inside, third = (low < y[rows:]) & (y[rows:] < high), np.digitize(place[rows:], [1 / 3, 2 / 3])
    found = {name: inside[third == k].mean() for k, name in enumerate(("quiet", "middle", "noisy"))}
    return found | {"converged": fit.diagnose().converged}


def friedman(prior: str, inputs: int, seed: int) -> dict[str, Any]:
    """Return the error in f after 500 rows with noise 1, of which five inputs matter."""
    X, f = make_friedman1(2500, inputs, random_state=seed)
    y = f + np.random.default_rng(seed).normal(size=len(f))
    fit = NetworkRegressor(prior=prior, **QUIET).fit(X[:500], y[:500])
    error = np.sqrt(np.mean(np.square(fit.predict(X[500:]) - f[500:])))
    found = {"RMSE of f": error, "log score": fit.log_predictive_density(X[500:], y[500:]).mean()}
    return found | {"R-hat": fit.diagnose().max_rhat}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--rows", type=int, default=1000)
    options.add_argument("--seed", type=int, default=0)
    given = options.parse_args()
    warnings.simplefilter("ignore")
    rows = []
    for shape in SHAPES:
        for model, noise in [("GP, Laplace", "learn"), *((model, "varying") for model in MODELS)]:
            case = model, noise, shape, given.rows, given.seed
            found = remembered(given.out, "-".join(map(str, case)), partial(coverage, *case))
            rows.append({"shape": shape, "model": model, "noise": noise, **found})
    write_table(given.out, "varying_noise", rows)
    rows = []
    for inputs in (5, 100):
        for prior in ("uniform", "relevance"):
            measure = partial(friedman, prior, inputs, given.seed)
            found = remembered(given.out, f"friedman-{prior}-{inputs}-{given.seed}", measure)
            rows.append({"inputs": inputs, "prior": prior, **found})
    write_table(given.out, "relevance", rows)


if __name__ == "__main__":
    main()
