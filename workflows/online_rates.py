"""Claim: regret and risk stay below their bounds as N grows, and fall at least at their rates.

The truth is a two-neuron network of variation 1 on two inputs, with normal noise of sd 0.5. At
each N the lattice prior has the whole K and M, and the β, that minimise the bound in question, so
every assumption holds. Small lattices are enumerated, and the rest use particles. A few
core-minutes.
"""

import warnings
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from common import parser, write_figure, write_table
from scipy import stats

from pystan_mix import OnlineNetworkRegressor, theory

NOISE = 0.5
NEURONS = np.array([[0.1, 0.85, 0.05], [0.0, 0.7, -0.3]])  # the truth's weights
NEW_ROWS = 200
RATES = {
    "square regret (Theorem 9)": -1 / 4,
    "risk (Corollary 6)": -1 / 4,
    "KL divergence (Theorem 11)": -1 / 3,
    "risk (Theorem 12)": -1 / 3,  # times a logarithm
}
STYLES = {"measured": "o-", "paper": "--", "sharp": "-.", "trivial": "k:"}


class Outcome(NamedTuple):
    """One quantity on one simulated table, beside three bounds on it."""

    measured: float
    paper: float  # the bound that the fit was tuned to minimise
    sharp: float
    trivial: float
    converged: bool


def truth(X: np.ndarray) -> np.ndarray:
    intercepts = NEURONS[:, 0]
    slopes = NEURONS[:, 1:]
    return np.tanh(intercepts + X @ slopes.T).mean(axis=1)


def fit(tuning: theory.Tuning, X: np.ndarray, y: np.ndarray, seed: int) -> OnlineNetworkRegressor:
    setting = tuning.setting
    return OnlineNetworkRegressor(
        n_neurons=setting.n_neurons,
        resolution=setting.resolution,
        noise=setting.beta**-0.5,
        variation=1,
        gain=1,
        prior="lattice",
        particles=512,
        chains=4,
        moves=2,
        scale=False,
        random_state=seed,
        n_jobs=1,
        progress=False,
    ).fit(X, y)


def risk(model: OnlineNetworkRegressor, X: np.ndarray) -> float:
    return np.mean(np.square(model.predict(X) - truth(X))) / 2


def divergence(model: OnlineNetworkRegressor, X: np.ndarray) -> float:
    """Return that of the forecasts from the truth, by Gauss-Hermite quadrature over the noise."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(12)
    errors = NOISE * nodes
    true_logs = stats.norm.logpdf(errors, 0, NOISE)
    forecast_logs = [model.log_predictive_density(X, truth(X) + error).mean() for error in errors]
    return weights @ (true_logs - forecast_logs) / weights.sum()


def regret_outcome(model: OnlineNetworkRegressor, tuning: theory.Tuning, X: np.ndarray) -> Outcome:
    regret = model.regret(truth(X))
    return Outcome(
        measured=regret.square,
        paper=tuning.bound.value,
        sharp=regret.square_bound,
        trivial=regret.trivial_bound,
        converged=model.diagnose().converged,
    )


def risk_outcome(
    model: OnlineNetworkRegressor, tuning: theory.Tuning, measured: float, sharp: theory.Bound
) -> Outcome:
    return Outcome(
        measured=measured,
        paper=tuning.bound.value,
        sharp=sharp.value,
        trivial=sharp.trivial,
        converged=model.diagnose().converged,
    )


def measure(n_rows: int, seed: int) -> dict[str, Outcome]:
    """Return the outcome of each of `RATES`."""
    rng = np.random.default_rng([seed, n_rows])
    X = rng.uniform(-1, 1, (n_rows, 2))
    X_new = rng.uniform(-1, 1, (NEW_ROWS, 2))
    errors = NOISE * rng.normal(size=n_rows)
    y = truth(X) + errors
    sizes: dict[str, Any] = {"n_rows": n_rows, "n_inputs": 3, "variation": 1}
    outcomes = {}

    c2 = np.mean(np.square(np.abs(errors) + 1))
    residual = np.sqrt(np.mean(errors**2))
    tuning = theory.corollary5_tuning(**sizes, c2=c2, residual=residual)
    model = fit(tuning, X, y, seed)
    outcomes["square regret (Theorem 9)"] = regret_outcome(model, tuning, X)

    tuning = theory.corollary6_tuning(**sizes, noise=NOISE)
    model = fit(tuning, X, y, seed)
    sharp = model.risk_bounds(NOISE)["corollary6"]
    outcomes["risk (Corollary 6)"] = risk_outcome(model, tuning, risk(model, X_new), sharp)

    tuning = theory.theorem11_tuning(**sizes, beta=NOISE**-2)
    model = fit(tuning, X, y, seed)
    sharp = model.risk_bounds()["theorem11"]
    measured = divergence(model, X_new)
    outcomes["KL divergence (Theorem 11)"] = risk_outcome(model, tuning, measured, sharp)

    tuning = theory.theorem12_tuning(**sizes, beta=NOISE**-2)  # the same K and M, so the same fit
    sharp = model.risk_bounds()["theorem12"]
    outcomes["risk (Theorem 12)"] = risk_outcome(model, tuning, risk(model, X_new), sharp)
    return outcomes


def averaged(outcomes: list[Outcome]) -> dict[str, float]:
    """Return the means over the seeds, and the standard error of the measured value."""
    table = pd.DataFrame(outcomes, dtype=float)
    return {**table.mean(skipna=False), "standard_error": stats.sem(table["measured"].to_numpy())}


def slopes(means: pd.DataFrame) -> list[dict[str, Any]]:
    """Return the power of N at which each quantity and its bounds fall, beside the proved rate."""
    lines = []
    for quantity, rate in RATES.items():
        curves = means[means["quantity"] == quantity]
        line = {"quantity": quantity, "rate": rate}
        for name in ("measured", "paper", "sharp"):
            slope, _ = np.polyfit(np.log(curves["N"]), np.log(curves[name]), 1)
            line[name] = slope
        lines.append(line)
    return lines


def draw(means: pd.DataFrame) -> Any:
    figure, panels = plt.subplots(1, 4, figsize=(10, 2.9), layout="constrained", sharey=True)
    for quantity, axes in zip(RATES, panels, strict=True):
        curves = means[means["quantity"] == quantity]
        for name, style in STYLES.items():
            axes.loglog(curves["N"], curves[name], style, label=name, markersize=3)
        axes.set(xlabel="N")
        axes.set_title(quantity, fontsize=10)
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside right", frameon=False)
    return figure


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, nargs="+", default=[64, 256, 1024, 4096])
    arguments.add_argument("--repeats", type=int, default=3)
    options = arguments.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # convergence is in the table
    runs = {}
    for n_rows in options.rows:
        runs[n_rows] = [measure(n_rows, seed) for seed in range(options.repeats)]
    lines = []
    for quantity in RATES:
        for n_rows in options.rows:
            outcomes = [run[quantity] for run in runs[n_rows]]
            lines.append({"quantity": quantity, "N": n_rows, **averaged(outcomes)})
    means = write_table(options.out, "online_rates", lines)
    write_table(options.out, "online_slopes", slopes(means))
    write_figure(options.out, "online_rates", draw(means))


if __name__ == "__main__":
    main()
