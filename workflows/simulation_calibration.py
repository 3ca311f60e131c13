"""Simulation-based calibration (Talts et al. 2018) of every sampler. About 4 minutes.

Draw a network from the prior and data from it, fit, and rank the truth among the draws. The ranks
are uniform if the sampler is right. The control fits with the wrong noise, and must fail.
"""

import warnings
from functools import partial
from typing import Any

import numpy as np
from common import parser, remembered, write_figure, write_table
from matplotlib import pyplot
from scipy import stats

from pystan_mix import NetworkRegressor

X = np.linspace(-1, 1, 5)[:, None]
TRUTH = {"variation": 1.5, "gain": 1.2, "noise": 0.8}
NOISE_PRIOR = stats.lognorm(1.5, scale=0.5)
RANKED_DRAWS = 19
CASES: dict[str, dict[str, Any]] = {
    "direct": {"sampler": "direct"},
    "gibbs": {"sampler": "gibbs"},
    "gibbs, restricted": {"sampler": "gibbs", "restrict": 0.5},
    "mala": {"sampler": "mala", "inner_draws": 16},
    "direct, noise learned": {"sampler": "direct", "noise": "learn"},
    "control: wrong noise": {"sampler": "direct", "noise": 0.2},
}
# Steps between ranked draws, which must be nearly independent.
SPACING = {"direct": 20, "gibbs": 5, "mala": 8}
QUANTITIES = ("f(-1)", "f(1)", "log-likelihood")


def ranks(case: str, replication: int) -> list[int]:
    """Return the truth's rank, from 0 to RANKED_DRAWS, for each of QUANTITIES."""
    rng, settings = np.random.default_rng(replication), TRUTH | CASES[case]
    weights = rng.dirichlet(np.ones(3), 2)[:, :2] * rng.choice([-1, 1], (2, 2))
    noise = NOISE_PRIOR.rvs(random_state=rng) if settings["noise"] == "learn" else TRUTH["noise"]
    inner = TRUTH["gain"] * np.c_[np.ones(len(X)), X] @ weights.T
    f = TRUTH["variation"] * np.tanh(inner).mean(axis=1)
    y = rng.normal(f, noise)

    spacing = SPACING[settings["sampler"]]
    run = {"chains": 1, "warmup": 200 if spacing > 10 else 32, "draws": spacing * RANKED_DRAWS}
    model = NetworkRegressor(2, scale=False, random_state=replication, progress=False)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # one short chain never passes the verdict
        model.set_params(**settings, **run).fit(X, y)
    values = np.r_[[f], model.predict_draws(X)[0, ::spacing]]
    noises = np.full(len(values), noise)
    if settings["noise"] == "learn":
        noises[1:] = model.datatree_["posterior"]["noise"][0, ::spacing]
    table = np.c_[values[:, [0, -1]], stats.norm.logpdf(y, values, noises[:, None]).sum(axis=1)]
    return (table[1:] < table[0]).sum(axis=0).tolist()


def uniform_values(table: Any) -> np.ndarray:
    """Spread ranks over (0, 1), so that right ones are exactly uniform."""
    return (np.asarray(table) + np.random.default_rng(0).random(np.shape(table))) / (
        RANKED_DRAWS + 1
    )


def p_values(table: Any) -> np.ndarray:
    """Return the Kolmogorov-Smirnov p-value of each quantity's ranks."""
    return np.array([stats.kstest(each, "uniform").pvalue for each in uniform_values(table).T])


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--replications", type=int, default=100)
    arguments = options.parse_args()
    count, out = arguments.replications, arguments.out
    figure, panels = pyplot.subplots(2, 3, figsize=(9.5, 5), sharey=True, layout="constrained")
    rows, grid, band = [], np.linspace(0, 1, 101), stats.kstwo.ppf(0.99, count)
    for index, (case, axes) in enumerate(zip(CASES, panels.ravel(), strict=True)):
        table = [remembered(out, f"sbc-{index}-{r}", partial(ranks, case, r)) for r in range(count)]
        rows.append({"case": case, **dict(zip(QUANTITIES, p_values(table), strict=True))})
        axes.axhspan(-band, band, color="grey", alpha=0.15)
        axes.plot(grid, (uniform_values(table) <= grid[:, None, None]).mean(axis=1) - grid[:, None])
        axes.set(title=case, xlabel="rank")
    panels[0, 0].legend(["99% band", *QUANTITIES], frameon=False, fontsize=8)
    figure.supylabel("ECDF less the uniform's", fontsize=10)
    write_table(out, "simulation_calibration", rows)
    write_figure(out, "simulation_calibration", figure)


if __name__ == "__main__":
    main()
