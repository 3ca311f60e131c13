"""How wrong is `mala`, and what does it cost? About 2 minutes on two cores.

One neuron on three rows is compared with quadrature. Then 10 neurons on diabetes (Kd = 110) are
compared with `direct`. Errors are in the mean and the variance of predictions, and `gibbs`, which
is exact, shows what Monte Carlo error alone gives.
"""

import warnings
from functools import partial
from typing import Any

import arviz_stats
import numpy as np
from common import CHAIN_AND_DRAW, parser, remembered, write_table
from sklearn.datasets import load_diabetes

from pystan_mix import NetworkRegressor

TOY_X = np.array([[0.5], [-1.0], [0.25]])
TOY_Y = np.array([0.3, -0.8, 0.5])
PROBLEMS = {
    "toy": {"n_neurons": 1, "variation": 1.5, "gain": 1.0, "noise": 0.5**0.5, "scale": False},
    "diabetes": {"n_neurons": 10, "variation": 1.5, "gain": 1.5, "noise": 0.7},
}
DRAWS = {"direct": 5000, "gibbs": 1500, "mala": 1000}
PREDICTED_ROWS = 20


def quadrature() -> dict[str, Any]:
    """Return the toy's moments. The ball in two dimensions is a rotated square."""
    nodes, weights = np.polynomial.legendre.leggauss(80)
    u, v = np.meshgrid(nodes, nodes)
    intercept = (u + v).reshape(-1, 1) / 2
    slope = (u - v).reshape(-1, 1) / 2
    f = 1.5 * np.tanh(intercept + slope * TOY_X.T)  # (node, row)
    likelihood = np.exp(-np.square(TOY_Y - f).sum(axis=1))  # the noise's variance is 1/2
    mass = np.outer(weights, weights).ravel() * likelihood
    mean = np.average(f, axis=0, weights=mass)
    variance = np.average((f - mean) ** 2, axis=0, weights=mass)
    return {"moments": [mean, variance], "errors": np.zeros((2, len(TOY_Y)))}


def measure(problem: str, sampler: str) -> dict[str, Any]:
    """Return the mean and the variance of f at some rows, their Monte Carlo errors, and costs."""
    X, y = (TOY_X, TOY_Y) if problem == "toy" else load_diabetes(return_X_y=True)
    model = NetworkRegressor(sampler=sampler, warmup=400, draws=DRAWS[sampler], random_state=0)
    model.set_params(**PROBLEMS[problem], progress=False).fit(X, y)
    f = model.predict_draws(X[:PREDICTED_ROWS])
    n_chains, n_draws, _ = f.shape
    squares = np.square(f - f.mean(axis=(0, 1)))
    series = [f, squares]
    statistics = model.datatree_["sample_stats"]
    return {
        "moments": [draws.mean(axis=(0, 1)) for draws in series],
        "errors": [arviz_stats.mcse(draws, method="mean", **CHAIN_AND_DRAW) for draws in series],
        "ess": np.median(arviz_stats.ess(f, **CHAIN_AND_DRAW)),
        "draws": n_chains * n_draws,
        "leapfrogs": int(statistics["n_steps"].sum()),
        "step": float(statistics["outer_step"].mean()) if sampler == "mala" else np.nan,
    }


def compared(run: dict[str, Any], reference: dict[str, Any]) -> dict[str, float]:
    """Return how far a run's moments are from the reference's, and what it cost."""
    gaps = np.subtract(run["moments"], reference["moments"])
    mean_gap, variance_gap = gaps
    _, true_variance = np.array(reference["moments"])
    z = gaps / np.hypot(run["errors"], reference["errors"])
    return {
        "step": run["step"],
        "worst error in mean / sd": np.abs(mean_gap / np.sqrt(true_variance)).max(),
        "mean error in variance, %": 100 * (variance_gap / true_variance).mean(),
        "worst z": np.abs(z).max(),
        "rms z": np.sqrt(np.mean(z**2)),
        "median ESS": run["ess"],
        "gradients per ESS": run["leapfrogs"] / run["ess"],
        "steps per ESS": run["draws"] / run["ess"],
    }


def main() -> None:
    options = parser(__doc__).parse_args()
    warnings.simplefilter("ignore")
    lines = []
    for problem in PROBLEMS:
        runs = {}
        for sampler in DRAWS:
            key = f"mala-{problem}-{sampler}"
            runs[sampler] = remembered(options.out, key, partial(measure, problem, sampler))
        reference = quadrature() if problem == "toy" else runs["direct"]
        for sampler, run in runs.items():
            lines.append({"problem": problem, "sampler": sampler} | compared(run, reference))
    write_table(options.out, "mala_bias", lines)


if __name__ == "__main__":
    main()
