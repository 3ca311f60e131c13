"""Simulation-based calibration (Talts et al. 2018) of each of a formula's terms.

Draw the scalars from the model's own priors, f from a covariance that is written out here, and y
with normal noise. Then sample the posterior, and rank the truth among the draws. The model is built
once, since the truth can be drawn only from priors that have not seen y.

In each control the term is WRONG_SIZE times as large as its prior says, and the same test must
reject it. The linear terms' prior is too vague for that to show, so theirs squares the likelihood.
The closed form is ranked too, for the record: it is an approximation, and no test holds it to this.
Run it as `PYTHONPATH=. python workflows/term_calibration.py`, since it shares the tests' models.
"""

from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from common import parser, remembered, write_table
from scipy import stats
from simulation_calibration import (
    NOISE,
    NOISE_LOG_SD,
    RANKED_DRAWS,
    Quantities,
    Ranks,
    least_p_value,
    p_values,
    ranks_of_truth,
    spaced_draws,
)

from pystan_mix.core.priors import Parameter
from pystan_mix.engine.runner import Runner
from pystan_mix.solvers.averaging import averaged_draws
from pystan_mix.solvers.laplace import Laplace
from pystan_mix.solvers.nuts import TermsNuts
from pystan_mix.solvers.tuning import tuned
from tests.terms.models import Stated, stated

REPLICATIONS = 40
CONTROL_REPLICATIONS = 24
WRONG_SIZE = 5.0
WRONG_POWER = 2.0
WARMUP = 150  # the least with which the sampler adapts its metric
SPACING = 5  # steps between ranked draws, which must be nearly independent
CLOSED_FORM_DRAWS = 256  # the fewest at which its nodes are weighted

FORMULAS = {
    "linear": "x * arm + log(time + 1) + I(x**2)",
    "smooth": "s(x)",
    "monotone": "increasing(x)",
    "season": "season(time, 12)",
    "drifting season": "season(time, 4, drifts=True)",
    "group intercepts": "(1 | group)",
    "correlated slopes": "(1 + x | group)",
    "AR errors": "ar(time, by=arm)",
}
_ROWS = np.arange(48)
TABLE = pd.DataFrame(
    {
        "x": np.random.default_rng(0).uniform(-1, 1, len(_ROWS)),
        "time": _ROWS // 3 + _ROWS // 12,  # every fifth time is skipped
        "arm": np.array(["a", "b", "c"])[_ROWS % 3],
        "group": _ROWS % 8,
    }
)


class Unknowns(NamedTuple):
    """The truth and then the draws, or only one of the two."""

    f: np.ndarray  # (state, row)
    scalars: np.ndarray  # (state, scalar), with the noise last


@cache
def model_of(name: str) -> Stated:
    """Return one of FORMULAS. The noise has a narrow prior, whose extremes need no long chain."""
    found = stated(FORMULAS[name], TABLE)
    noise = Parameter("noise", NOISE, NOISE_LOG_SD)
    return found._replace(model=found.model.with_noise_prior(noise))


def same(column: str) -> np.ndarray:
    """Tell which pairs of rows agree in a column."""
    labels = TABLE[column].to_numpy()
    return labels[:, None] == labels


def groups_covariance(scalars: np.ndarray) -> np.ndarray:
    """Take the intercepts' sd, and any slopes' sd over one sd of x and exp(Fisher's z)."""
    if len(scalars) == 1:
        return scalars[0] ** 2 * same("group")
    intercept_sd, slope_sd, exp_z = scalars
    x = TABLE["x"].to_numpy()
    loadings = np.c_[np.full(len(x), intercept_sd), slope_sd * x / x.std()]
    correlation = np.tanh(np.log(exp_z))
    return loadings @ [[1, correlation], [correlation, 1]] @ loadings.T * same("group")


def errors_covariance(scalars: np.ndarray) -> np.ndarray:
    """Take the sd of an AR(1) series' innovations, and the time in which it forgets by 1 / e."""
    innovation_sd, memory = scalars
    correlation = np.exp(-1 / memory)
    times = TABLE["time"].to_numpy()
    lags = np.abs(times[:, None] - times)
    return innovation_sd**2 / (1 - correlation**2) * correlation**lags * same("arm")


def prior_term(rng: np.random.Generator, found: Stated, term: Any, scalars: Any) -> np.ndarray:
    """Draw a term's values at the rows. Only a curve's columns are the package's."""
    covariances = {"groups": groups_covariance, "autoregression": errors_covariance}
    if term.kind in covariances:
        covariance = covariances[term.kind](scalars)
        return rng.multivariate_normal(np.zeros(len(TABLE)), covariance, method="eigh")
    coefficients = rng.normal(0, scalars[0] if len(scalars) else 1, term.width)
    if term.kind == "monotone":
        coefficients = np.abs(coefficients)
    return term.columns(found.rows) @ coefficients


def prior_unknowns(rng: np.random.Generator, found: Stated, size: float) -> Unknowns:
    """Draw the truth. The terms that have scalars are `size` times what those say."""
    priors = found.model.priors
    scalars = priors.centre * rng.lognormal(0, priors.log_sd)
    f = np.zeros(len(TABLE))
    for placed in found.model.placed:
        own = scalars[placed.scalars]
        f += (size if len(own) else 1) * prior_term(rng, found, placed.term, own)
    return Unknowns(f[None], scalars[None])


def stan_draws(runner: Runner, rng: np.random.Generator, start: Laplace) -> Unknowns:
    """Sample the posterior through `gp_family.stan`."""
    draws = spaced_draws(runner, rng, TermsNuts(tuned(start, roughly=True)), WARMUP, SPACING)
    scalars = np.column_stack([draws[name] for name in start.model.priors.names])
    return Unknowns(start.design.values(draws["coefficients"])[0], scalars)


def closed_form_draws(runner: Runner, rng: np.random.Generator, start: Laplace) -> Unknowns:
    """Draw as method="exact" does."""
    scalars, coefficients = averaged_draws(tuned(start), rng, CLOSED_FORM_DRAWS)
    return Unknowns(start.design.values(coefficients[:RANKED_DRAWS])[0], scalars[:RANKED_DRAWS])


SOLVERS = {"stan": stan_draws, "closed form": closed_form_draws}


def replicate(name: str, solver: str, is_control: bool, runner: Runner, seed: int) -> Quantities:
    """Simulate one table, and draw from its posterior."""
    found = model_of(name)
    rng = np.random.default_rng([list(FORMULAS).index(name), seed])
    truth = prior_unknowns(rng, found, WRONG_SIZE if is_control else 1.0)
    y = rng.normal(truth.f[0], truth.scalars[0, -1])
    power = WRONG_POWER if is_control and name == "linear" else 1.0
    drawn = SOLVERS[solver](runner, rng, found.laplace(y, weights=np.full(len(y), power)))

    f = np.vstack([truth.f, drawn.f])
    scalars = np.vstack([truth.scalars, drawn.scalars])
    quantities = {
        "log-likelihood": stats.norm.logpdf(y, f, scalars[:, -1:]).sum(axis=1),
        "f at a row": f[:, 0],
        "sd of f": f.std(axis=1),
    }
    return quantities | found.model.priors.named(scalars)


def term_ranks(
    name: str, solver: str = "stan", replications: int = REPLICATIONS, n_jobs: int = 1
) -> Ranks:
    """Return the truth's ranks for one of FORMULAS."""
    with Runner(n_jobs) as runner:
        task = partial(replicate, name, solver, False)
        return ranks_of_truth(runner.map(task, range(replications)))


def control_ranks(name: str, n_jobs: int = 1) -> Ranks:
    """Return them in Stan under a wrong prior or likelihood."""
    with Runner(n_jobs) as runner:
        task = partial(replicate, name, "stan", True)
        return ranks_of_truth(runner.map(task, range(CONTROL_REPLICATIONS)))


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--replications", type=int, default=REPLICATIONS)
    options.add_argument("--terms", nargs="+", choices=FORMULAS, default=FORMULAS)
    options.add_argument("--jobs", type=int, default=-1, help="cores to use, or -1 for all")
    given = options.parse_args()

    def measured(name: str, solver: str) -> Ranks:
        measure = partial(term_ranks, name, solver, given.replications, given.jobs)
        return remembered(given.out, f"sbc-{name}-{solver}-{given.replications}", measure)

    rows = []
    for name in given.terms:
        control = partial(control_ranks, name, given.jobs)
        of_closed_form = p_values(measured(name, "closed form"))
        worst = min(of_closed_form, key=of_closed_form.__getitem__)
        row = {
            "term": name,
            "least p": least_p_value(measured(name, "stan")),
            "control's least p": least_p_value(remembered(given.out, f"sbc-{name}", control)),
            "closed form's least p": of_closed_form[worst],
            "closed form's worst": worst,
        }
        print(row, flush=True)
        rows.append(row)
    write_table(given.out, "term_calibration", rows)


if __name__ == "__main__":
    main()
