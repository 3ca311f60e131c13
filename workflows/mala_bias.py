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
from common import parser, remembered, write_table
from sklearn.datasets import load_diabetes

from pystan_mix import NetworkRegressor

AXES = {"chain_axis": 0, "draw_axis": 1}
TOY_X, TOY_Y = np.array([[0.5], [-1.0], [0.25]]), np.array([0.3, -0.8, 0.5])
PROBLEMS = {
    "toy": {"n_neurons": 1, "variation": 1.5, "gain": 1.0, "noise": 0.5**0.5, "scale": False},
    "diabetes": {"n_neurons": 10, "variation": 1.5, "gain": 1.5, "noise": 0.7},
}
DRAWS = {"direct": 5000, "gibbs": 1500, "mala": 1000}


def quadrature() -> dict[str, Any]:
    """Return the toy's moments. The ball in two dimensions is a rotated square."""
    nodes, weights = np.polynomial.legendre.leggauss(80)
    u, v = (each.reshape(-1, 1) for each in np.meshgrid(nodes, nodes))
    f = 1.5 * np.tanh((u + v) / 2 + (u - v) / 2 * TOY_X.T)
    mass = np.outer(weights, weights).ravel() * np.exp(-np.square(TOY_Y - f).sum(axis=1))
    mean = np.average(f, 0, mass)
    return {"moments": [mean, np.average((f - mean) ** 2, 0, mass)], "errors": np.zeros((2, 3))}


def measure(problem: str, sampler: str) -> dict[str, Any]:
    X, y = (TOY_X, TOY_Y) if problem == "toy" else load_diabetes(return_X_y=True)
    model = NetworkRegressor(sampler=sampler, warmup=400, draws=DRAWS[sampler], random_state=0)
    model.set_params(**PROBLEMS[problem], progress=False).fit(X, y)
    f = model.predict_draws(X[:20])
    series = [f, np.square(f - f.mean(axis=(0, 1)))]
    statistics = model.datatree_["sample_stats"]
    return {
        "moments": [each.mean(axis=(0, 1)) for each in series],
        "errors": [arviz_stats.mcse(each, method="mean", **AXES) for each in series],
        "ess": np.median(arviz_stats.ess(f, **AXES)),
        "draws": f.shape[0] * f.shape[1],
        "leapfrogs": int(statistics["n_steps"].sum()),
        "step": float(statistics["outer_step"].mean()) if sampler == "mala" else np.nan,
    }


def main() -> None:
    out = parser(__doc__).parse_args().out
    warnings.simplefilter("ignore")
    rows = []
    for problem in PROBLEMS:
        runs = {
            sampler: remembered(
                out, f"mala-{problem}-{sampler}", partial(measure, problem, sampler)
            )
            for sampler in DRAWS
        }
        reference = quadrature() if problem == "toy" else runs["direct"]
        truth = np.array(reference["moments"])
        for sampler, run in runs.items():
            gap = np.array(run["moments"]) - truth
            z = gap / np.hypot(run["errors"], reference["errors"])
            rows.append(
                {
                    "problem": problem,
                    "sampler": sampler,
                    "step": run["step"],
                    "worst error in mean / sd": np.abs(gap[0] / np.sqrt(truth[1])).max(),
                    "mean error in variance, %": 100 * (gap[1] / truth[1]).mean(),
                    "worst z": np.abs(z).max(),
                    "rms z": np.sqrt(np.mean(z**2)),
                    "median ESS": run["ess"],
                    "gradients per ESS": run["leapfrogs"] / run["ess"],
                    "steps per ESS": run["draws"] / run["ess"],
                }
            )
    write_table(out, "mala_bias", rows)


if __name__ == "__main__":
    main()
