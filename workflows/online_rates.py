"""Claim: regret and risk stay below their bounds as N grows, and fall at least at their rates.

The truth is a two-neuron network of variation 1 on two inputs, with normal noise of sd 0.5. At
each N the lattice prior has the whole K and M, and the β, that minimise the bound in question, so
every assumption holds. Small lattices are enumerated, and the rest use particles. A few
core-minutes.
"""

import warnings
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from common import parser, write_figure, write_table
from scipy import stats

from pystan_mix import OnlineNetworkRegressor, theory

NOISE = 0.5
NEURONS = np.array([[0.1, 0.85, 0.05], [0.0, 0.7, -0.3]])
RATES = {
    "square regret (Theorem 9)": -1 / 4,
    "risk (Corollary 6)": -1 / 4,
    "KL divergence (Theorem 11)": -1 / 3,
    "risk (Theorem 12)": -1 / 3,  # times a logarithm
}


def truth(X: np.ndarray) -> np.ndarray:
    return np.tanh(NEURONS[:, 0] + X @ NEURONS[:, 1:].T).mean(axis=1)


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


def measure(n_rows: int, seed: int) -> list[list[Any]]:
    """Return, for each of `RATES`: the value, the tuned bound, the sharp one, the trivial one."""
    rng = np.random.default_rng([seed, n_rows])
    X, X_new = rng.uniform(-1, 1, (n_rows, 2)), rng.uniform(-1, 1, (200, 2))
    errors = NOISE * rng.normal(size=n_rows)
    y, sizes = truth(X) + errors, {"n_rows": n_rows, "n_inputs": 3, "variation": 1}
    c2, residual = np.mean(np.square(np.abs(errors) + 1)), np.sqrt(np.mean(errors**2))
    tunings = [
        theory.corollary5_tuning(**sizes, c2=c2, residual=residual),
        theory.corollary6_tuning(**sizes, noise=NOISE),
        theory.theorem11_tuning(**sizes, beta=NOISE**-2),
    ]
    models = [fit(tuning, X, y, seed) for tuning in tunings]
    tunings.append(theory.theorem12_tuning(**sizes, beta=NOISE**-2))  # the same K and M
    models.append(models[-1])

    regret = models[0].regret(truth(X))
    risks = [np.mean(np.square(model.predict(X_new) - truth(X_new))) / 2 for model in models[1:3]]
    nodes, weights = np.polynomial.hermite_e.hermegauss(12)
    logs = [models[2].log_predictive_density(X_new, truth(X_new) + NOISE * z).mean() for z in nodes]
    divergence = weights @ (stats.norm.logpdf(NOISE * nodes, 0, NOISE) - logs) / weights.sum()
    sharp = [models[1].risk_bounds(NOISE)["corollary6"], *[*models[2].risk_bounds().values()][1:]]
    values = regret.square, risks[0], divergence, risks[1]
    own = [(regret.square_bound, regret.trivial_bound), *((b.value, b.trivial) for b in sharp)]
    return [
        [value, tuning.bound.value, *bounds, model.diagnose().converged]
        for value, tuning, bounds, model in zip(values, tunings, own, models, strict=True)
    ]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, nargs="+", default=[64, 256, 1024, 4096])
    arguments.add_argument("--repeats", type=int, default=3)
    options = arguments.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # convergence is in the table
    sizes = np.array(options.rows)
    found = np.array([[measure(n, seed) for seed in range(options.repeats)] for n in options.rows])
    means, names = found.mean(axis=1), ("measured", "paper", "sharp", "trivial", "converged")
    figure, panels = plt.subplots(1, 4, figsize=(10, 2.9), layout="constrained", sharey=True)
    rows, slopes = [], []
    for index, ((quantity, rate), axes) in enumerate(zip(RATES.items(), panels, strict=True)):
        curves = dict(zip(names, means[:, index].T, strict=True))
        for at, n in enumerate(sizes):
            error = stats.sem(found[at, :, index, 0])
            values = {name: curve[at] for name, curve in curves.items()}
            rows.append({"quantity": quantity, "N": n, **values, "standard_error": error})
        slopes.append(
            {"quantity": quantity, "rate": rate}
            | {name: np.polyfit(np.log(sizes), np.log(curves[name]), 1)[0] for name in names[:3]}
        )
        for name, style in zip(names, ("o-", "--", "-.", "k:"), strict=False):
            axes.loglog(sizes, curves[name], style, label=name, markersize=3)
        axes.set(xlabel="N")
        axes.set_title(quantity, fontsize=10)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right", frameon=False)
    write_table(options.out, "online_rates", rows)
    write_table(options.out, "online_slopes", slopes)
    write_figure(options.out, "online_rates", figure)


if __name__ == "__main__":
    main()
