"""How wrong is `mala`, and what does it cost? About 10 minutes on two cores.

One neuron on three rows is compared with quadrature. Then 10 neurons on diabetes (Kd = 110) are
compared with `direct`. `gibbs`, which is exact, shows what Monte Carlo error alone gives.

Errors come from the scatter of many separate chains, so they owe nothing to an ESS. The predictions
are first made uncorrelated, or one stroke of luck would move them all.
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
CHAINS = 32
DRAWS = 1000
PREDICTED_ROWS = 60
LEAST_VARIANCE = 0.01  # of a principal component that is kept, over that of the first


def quadrature() -> tuple[np.ndarray, np.ndarray]:
    """Return the toy's mean and covariance. The ball in two dimensions is a rotated square."""
    nodes, weights = np.polynomial.legendre.leggauss(80)
    u, v = np.meshgrid(nodes, nodes)
    intercept = (u + v).reshape(-1, 1) / 2
    slope = (u - v).reshape(-1, 1) / 2
    f = 1.5 * np.tanh(intercept + slope * TOY_X.T)  # (node, row)
    likelihood = np.exp(-np.square(TOY_Y - f).sum(axis=1))  # the noise's variance is 1/2
    mass = np.outer(weights, weights).ravel() * likelihood
    return np.average(f, axis=0, weights=mass), np.cov(f.T, aweights=mass, bias=True)


def measure(problem: str, sampler: str) -> dict[str, Any]:
    """Return each chain's moments of f at some rows, with what ArviZ makes of them, and costs."""
    X, y = (TOY_X, TOY_Y) if problem == "toy" else load_diabetes(return_X_y=True)
    model = NetworkRegressor(sampler=sampler, chains=CHAINS, warmup=200, draws=DRAWS)
    model.set_params(**PROBLEMS[problem], random_state=0, progress=False).fit(X, y)
    f = model.predict_draws(X[:PREDICTED_ROWS])
    statistics = model.datatree_["sample_stats"]
    return {
        "means": f.mean(axis=1),
        "products": f.mT @ f / DRAWS,
        "errors": arviz_stats.mcse(f, method="mean", **CHAIN_AND_DRAW),
        "ess": np.median(arviz_stats.ess(f, **CHAIN_AND_DRAW)),
        "leapfrogs": int(statistics["n_steps"].sum()),
    }


def pooled(run: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    mean = np.mean(run["means"], axis=0)
    return mean, np.mean(run["products"], axis=0) - np.outer(mean, mean)


def departures(run: dict[str, Any], mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Return each chain's error in the mean of every standardised principal component.

    A last column has its relative error in their variance, on average.
    """
    variances, axes = np.linalg.eigh(covariance)
    is_kept = variances > LEAST_VARIANCE * variances[-1]
    whitening = axes[:, is_kept] / np.sqrt(variances[is_kept])
    means = np.array(run["means"]) @ whitening
    centre = mean @ whitening
    squares = np.einsum("ia,cij,ja->ca", whitening, run["products"], whitening)
    about_centre = squares - 2 * means * centre + np.square(centre)
    return np.c_[means - centre, about_centre.mean(axis=1) - 1]


def compared(run: dict[str, Any], direct: dict[str, Any], problem: str) -> dict[str, float]:
    """Return how far a run's moments are from the reference's, and what it cost."""
    reference = quadrature() if problem == "toy" else pooled(direct)
    own = departures(run, *reference)
    variances = own.var(axis=0, ddof=1)
    if problem != "toy":
        variances = variances + departures(direct, *reference).var(axis=0, ddof=1)
    errors = np.sqrt(variances / CHAINS)
    z = (own.mean(axis=0) / errors)[:-1]
    scatter = np.var(run["means"], axis=0, ddof=1) / CHAINS
    return {
        "components": len(z),
        "worst z of a mean": np.abs(z).max(),
        "rms z": np.sqrt(np.mean(z**2)),
        "error in variance, %": 100 * own[:, -1].mean(),
        "its standard error": 100 * errors[-1],
        "scatter over ArviZ's error": np.sqrt(np.mean(scatter / np.square(run["errors"]))),
        "gradients per ESS": run["leapfrogs"] / run["ess"],
        "steps per ESS": CHAINS * DRAWS / run["ess"],
    }


def main() -> None:
    options = parser(__doc__).parse_args()
    warnings.simplefilter("ignore")
    lines = []
    for problem in PROBLEMS:
        runs = {}
        for sampler in ("direct", "gibbs", "mala"):
            key = f"mala-{problem}-{sampler}"
            runs[sampler] = remembered(options.out, key, partial(measure, problem, sampler))
        for sampler, run in runs.items():
            line = compared(run, runs["direct"], problem)
            lines.append({"problem": problem, "sampler": sampler} | line)
    write_table(options.out, "mala_bias", lines)


if __name__ == "__main__":
    main()
