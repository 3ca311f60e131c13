"""Simulation-based calibration (Talts et al. 2018) of every family, in both models.

Draw all that is learned from its prior and y from SciPy, fit, and rank the truth among the draws.
The ranks are uniform if the whole fit is right. The control fits the same rows with their
likelihood cubed, and must fail. Run it as `PYTHONPATH=. python workflows/family_calibration.py`,
since it shares the tests' references.
"""

import warnings
from functools import partial
from typing import Any

import numpy as np
from common import parser, remembered, write_table
from simulation_calibration import RANKED_DRAWS, p_values

import pystan_mix
from pystan_mix.terms.line import line_sds
from tests.families import cases

X = np.linspace(-1, 1, 12)[:, None]
VARIATION, GAIN, AMPLITUDE, LENGTH, NOISE = 1.5, 1.2, 0.8, 0.7, 0.5
SPACING = {"network": 12, "gp": 4}  # steps between ranked draws, which must be nearly independent
QUANTITIES = ("mean at -1", "log-likelihood")
NAMES = [name for name, family in cases.CASES.items() if not family.varying]


def prior_function(model: str, rng: np.random.Generator) -> np.ndarray:
    """Return one latent function at the rows, without its trend."""
    if model == "gp":
        kernel = AMPLITUDE**2 * np.exp(-0.5 * np.square((X - X.T) / LENGTH))
        return rng.multivariate_normal(np.zeros(len(X)), kernel, method="eigh")
    weights = rng.dirichlet(np.ones(3), 2)[:, :2] * rng.choice([-1, 1], (2, 2))
    return VARIATION * np.tanh(GAIN * np.c_[np.ones(len(X)), X] @ weights.T).mean(axis=1)


def ranks(model: str, name: str, power: float, replication: int) -> list[int]:
    """Return the truth's rank, from 0 to RANKED_DRAWS, for each of QUANTITIES."""
    rng, family = np.random.default_rng(replication), cases.CASES[name]
    # The process's prior for a measurement's trend depends on y, so that is left out.
    trend = model == "network" or family.kind != "measurement"
    while True:  # choosing tables by their y leaves the ranks uniform
        lines = rng.normal(0, line_sds(X, family)).T @ np.c_[np.ones(len(X)), X].T
        f = np.array([prior_function(model, rng) for _ in lines]) + trend * lines
        p = {k: median * rng.lognormal(0, sd) for k, (median, sd) in family.priors().items()}
        y = cases.draw(family, rng, f, p := p | {"noise": NOISE})
        if family.kind != "label" or len(set(y)) == family.n_classes:
            break
    extras: dict[str, Any] = {"sample_weight": np.full(len(X), power)}
    if family.kind == "measurement":  # the first row is known only to within a limit
        limit = np.exp(0.3) if family.of_logarithm else 0.3
        extras["censored"] = np.r_[y[0] > limit, np.zeros(len(X) - 1, bool)]
        y[0] = min(y[0], limit)
    settings: dict[str, Any] = {"n_neurons": 2, "variation": VARIATION, "gain": GAIN}
    if model == "gp":
        settings = {"length_scale": LENGTH, "amplitude": AMPLITUDE, "n_terms": 9}
    settings |= {"noise": NOISE} if family.kind == "measurement" else {}
    settings |= {"chains": 1, "warmup": 99, "draws": SPACING[model] * RANKED_DRAWS, "scale": False}
    kind = ("Network" if model == "network" else "TruncatedGP") + (
        "Classifier" if family.n_classes else "Regressor"
    )
    fit = getattr(pystan_mix, kind)(
        family=name, trend=trend, random_state=replication, progress=False, **settings
    )
    posterior = fit.fit(X, y, **extras).posterior_
    latent, drawn = (
        posterior.latent(X, SPACING[model])[:, 0],
        posterior.parameters.thinned(SPACING[model]),
    )
    states = [(f, p)] + [
        (latent[:, s], {k: drawn[k][0, s] for k in family.priors()}) for s in range(RANKED_DRAWS)
    ]
    table = np.array(
        [
            (
                cases.REFERENCES[name](*state).mean()[0],
                cases.log_likelihood(family, y, *state, extras.get("censored", 0)).sum(),
            )
            for state in states
        ]
    )
    return (table[1:] < table[0]).sum(axis=0).tolist()


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--replications", type=int, default=120)
    options.add_argument("--controls", type=int, default=40, help="replications of each control")
    options.add_argument("--models", nargs="+", choices=SPACING, default=list(SPACING))
    options.add_argument("--families", nargs="+", choices=NAMES, default=NAMES)
    given, rows = options.parse_args(), []
    warnings.simplefilter("ignore")  # one short chain never passes the verdict
    for model in given.models:
        for name in given.families:
            row: dict[str, Any] = {"model": model, "family": name}
            for power, count in ((1, given.replications), (3, given.controls)):
                each = partial(ranks, model, name, power)
                measure = partial(pystan_mix.parallel_map, each, range(count))
                found = p_values(
                    remembered(given.out, f"sbc-{model}-{name}-{power}-{count}", measure)
                )
                row |= (
                    dict(zip(QUANTITIES, found, strict=True))
                    if power == 1
                    else {"control": found.min()}
                )
            print(row, flush=True)
            rows.append(row)
    write_table(given.out, "family_calibration", rows)


if __name__ == "__main__":
    main()
