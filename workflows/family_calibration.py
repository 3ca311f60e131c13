"""Simulation-based calibration (Talts et al. 2018) of each family, in each of the two models.

Draw all that is learned from its prior and y from SciPy, sample the posterior, and rank the truth
among the draws. The ranks are uniform if the likelihood, the priors and the sampler are all right.
Each control samples the same tables with the likelihood squared, and the same test must reject it.
Run it as `PYTHONPATH=. python workflows/family_calibration.py`, since it shares the tests'
references.
"""

from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from common import parser, remembered, write_table
from scipy.spatial.distance import cdist
from simulation_calibration import (
    GAIN,
    N_NEURONS,
    NOISE,
    NOISE_LOG_SD,
    VARIATION,
    Quantities,
    Ranks,
    least_p_value,
    prior_network,
    ranks_of_truth,
    sampler_of,
    spaced_draws,
)

from pystan_mix.core.family import COUNTS, Family
from pystan_mix.core.model import Model
from pystan_mix.core.priors import Parameter
from pystan_mix.core.rows import Rows
from pystan_mix.engine.runner import Runner
from pystan_mix.gp.prior import Specification, with_process
from pystan_mix.network.model import Network
from pystan_mix.solvers.laplace import Laplace
from pystan_mix.solvers.nuts import TermsNuts
from pystan_mix.solvers.tuning import tuned
from pystan_mix.tables.target_scale import TargetScale
from pystan_mix.terms.line import line_sds
from tests.families import cases

REPLICATIONS = 40
WRONG_POWER = 2.0  # of the control's likelihood
MODELS = ("network", "gp")
# The ceiling of a noise that varies depends on y, so there is no prior to draw it from.
# Zeros are one mechanism, so one hurdle and one inflation stand for all.
NAMES = [name for name, family in cases.CASES.items() if not (family.varying or family.zeros)]
NAMES += ["gamma with zeros", "negative_binomial with zeros"]

# A wrong likelihood shows in each direction that the rows fix, so there are several inputs.
_HALF = np.random.default_rng(0).uniform(-1, 1, (20, 7))
INPUTS = np.vstack([_HALF, -_HALF])  # centred, so that both models' lines have the same prior
X = np.column_stack([np.ones(len(INPUTS)), INPUTS])
AMPLITUDE = 0.5
LENGTH_SCALE = 2.0
WARMUP = {"network": 100, "gp": 150}  # the least with which each adapts its metric
SPACING = {"network": 4, "gp": 4}  # steps between ranked draws, which must be nearly independent

_LESSER_MEDIANS = 1.0, 3.0  # of the variation and the gain of the network for zeros
_CENSORED_ROWS = 4  # of a measurement, which are known only up to a limit
_LARGEST_COUNT = 300
_TRIALS = np.resize([1, 4, 10, 25], len(INPUTS))  # of a row of successes
_LEAST_PROPORTION = 1e-12  # from either end, beyond which rounding would change y
# The shape is this power of the noise. It is stated here so as not to rest on the package's word.
_SHAPE_POWERS = {"gamma": -2, "weibull": -1, "beta": -2}


class Unknowns(NamedTuple):
    """The truth, or one draw of it."""

    f: np.ndarray  # (function, row)
    parameters: dict[str, float]  # the family's


def prior_process(rng: np.random.Generator) -> np.ndarray:
    """Draw a Gaussian process's values at the rows, without the package's help."""
    squared_distances = cdist(INPUTS, INPUTS, "sqeuclidean")
    covariance = AMPLITUDE**2 * np.exp(-squared_distances / (2 * LENGTH_SCALE**2))
    return rng.multivariate_normal(np.zeros(len(INPUTS)), covariance, method="cholesky")


def prior_unknowns(rng: np.random.Generator, model: str, family: Family) -> Unknowns:
    """Draw each function as a line plus a curve, and the family's parameters."""
    functions = []
    for function in family.functions:
        line = X @ rng.normal(0, line_sds(INPUTS, function))
        curve = 0.0
        if function.is_main:
            curve = prior_process(rng) if model == "gp" else prior_network(rng, X)
        elif model == "network":
            variation, gain = rng.lognormal(np.log(_LESSER_MEDIANS), 1.0)
            curve = prior_network(rng, X, variation, gain)
        functions.append(line + curve)

    parameters = {}
    for parameter in family.parameters:
        if parameter.name == family.noise_parameter:
            noise = NOISE * rng.lognormal(0, NOISE_LOG_SD)
            parameters[parameter.name] = noise ** _SHAPE_POWERS.get(family.name, 1)
        else:
            parameters[parameter.name] = parameter.centre * rng.lognormal(0, parameter.log_sd)
    return Unknowns(np.array(functions), parameters)


def observed(family: Family, y: np.ndarray) -> Rows:
    """Return the table, with its first rows censored from above if the family allows it."""
    if "censored" not in family.accepts:
        return Rows(INPUTS, y, trials=_TRIALS if "trials" in family.accepts else None)
    limits = np.full(len(y), np.inf)
    limits[:_CENSORED_ROWS] = 1.0 if family.support.positive else 0.0
    return Rows(INPUTS, np.minimum(y, limits), censored=(y > limits).astype(int))


def is_informative(family: Family, y: np.ndarray) -> bool:
    """Tell whether y says enough to test a likelihood, and not so much that chains are slow."""
    if family.n_classes:
        counts = np.bincount(y.astype(int), minlength=family.n_classes)
        return counts.min() >= len(y) / (2 * family.n_classes)
    if family.name == "beta":
        between = y[~np.isin(y, family.support.atoms)]
        is_inside = np.minimum(between, 1 - between) > _LEAST_PROPORTION
        return is_inside.all() and len(between) >= 0.4 * len(y)
    if "trials" in family.accepts:
        return np.mean((y > 0) & (y < _TRIALS)) >= 0.3
    if family.support == COUNTS and y.max() > _LARGEST_COUNT:
        return False
    return np.mean(y != 0) >= 0.4


def simulate(rng: np.random.Generator, model: str, family: Family) -> tuple[Unknowns, Rows]:
    """Return a truth and its table. To choose tables by their y alone leaves the ranks uniform."""
    while True:
        truth = prior_unknowns(rng, model, family)
        given = family.with_trials(truth.parameters, _TRIALS)
        rows = observed(family, cases.draw(family, rng, truth.f, given))
        if is_informative(family, rows.y):
            return truth, rows


@cache
def process_model(family: Family) -> Model:
    """Return the Gaussian process with its line, and an eigenfunction for every row.

    An estimator scales the priors by the size of y. Here that size is 1, since the truth can be
    drawn only from a prior that has not seen y.
    """
    asked = Specification(scale=False, amplitude=AMPLITUDE)
    model = with_process(Model.of(family, TargetScale("y")), INPUTS, 1.0, asked)
    smooth = model.scaled[0].term
    kernel = replace(smooth, length_scales=LENGTH_SCALE * smooth.length_scales).kernel
    expanded = smooth.expanded(kernel, INPUTS, len(INPUTS), negligible=0.0, fewest=True)
    model = model.with_term(smooth, expanded)
    if family.zeros:  # their curves have columns that depend on the inputs, so they keep the line
        model = replace(model, terms=(model.terms[0], model.terms[1][-1:]))
    return model.with_noise_prior(Parameter("noise", NOISE, NOISE_LOG_SD))


def process_draws(
    runner: Runner, rng: np.random.Generator, family: Family, rows: Rows
) -> list[Unknowns]:
    """Sample the Gaussian process's posterior, through `gp_family.stan`."""
    model = process_model(family)
    design = model.design(rows)
    guide = tuned(Laplace.start(model.likelihood(rows), design, model.priors.centre), roughly=True)
    draws = spaced_draws(runner, rng, TermsNuts(guide), WARMUP["gp"], SPACING["gp"])
    return one_by_one(design.values(draws["coefficients"]), family.given(draws))


def network_draws(
    runner: Runner, rng: np.random.Generator, family: Family, rows: Rows
) -> list[Unknowns]:
    """Sample the network's posterior, through `network_family.stan`."""
    model = Model.of(family, TargetScale("y"))
    network = Network(
        X,
        model.likelihood(rows),
        model.design(rows),
        N_NEURONS,
        variation=VARIATION,
        gain=GAIN,
        noise="learn",
        prior_medians=(VARIATION, GAIN, NOISE),
        prior_log_sd=NOISE_LOG_SD,
        trend=True,
        bent=True,
    )
    sampler = sampler_of(network, "direct")
    draws = spaced_draws(runner, rng, sampler, WARMUP["network"], SPACING["network"])
    f = network.values(X, draws["weights"], draws["scalars"])
    return one_by_one(f, network.given(draws["scalars"]))


def one_by_one(f: np.ndarray, parameters: dict[str, np.ndarray]) -> list[Unknowns]:
    """Take apart the draws of f, which is (function, draw, row), and of the parameters."""
    return [
        Unknowns(f[:, draw], {name: values[draw] for name, values in parameters.items()})
        for draw in range(f.shape[1])
    ]


def replicate(model: str, name: str, power: float, runner: Runner, seed: int) -> Quantities:
    """Simulate one table, and sample its posterior with the likelihood raised to a power."""
    family = cases.CASES[name]
    rng = np.random.default_rng([family.code, seed])
    truth, rows = simulate(rng, model, family)
    weighted = replace(rows, weights=np.full(len(rows), power))
    sample = process_draws if model == "gp" else network_draws
    states = [truth, *sample(runner, rng, family, weighted)]

    sides = 0 if rows.censored is None else rows.censored
    quantities = {
        "log-likelihood": [
            cases.log_likelihood(
                family, rows.y, state.f, family.with_trials(state.parameters, _TRIALS), sides
            ).sum()
            for state in states
        ],
        "mean of f": [state.f[0].mean() for state in states],
    }
    if family.zeros:
        quantities["mean log odds of a zero"] = [state.f[-1].mean() for state in states]
    for parameter in truth.parameters:
        quantities[parameter] = [state.parameters[parameter] for state in states]
    return {quantity: np.array(values) for quantity, values in quantities.items()}


def family_ranks(
    model: str, name: str, power: float = 1.0, replications: int = REPLICATIONS, n_jobs: int = 1
) -> Ranks:
    """Return the truth's ranks for one family in one model."""
    task = partial(replicate, model, name, power)
    with Runner(n_jobs) as runner:
        return ranks_of_truth(runner.map(task, range(replications)))


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--replications", type=int, default=REPLICATIONS)
    options.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    options.add_argument("--families", nargs="+", choices=NAMES, default=NAMES)
    options.add_argument("--jobs", type=int, default=-1, help="cores to use, or -1 for all")
    given = options.parse_args()

    def measured(model: str, name: str, power: float) -> Ranks:
        measure = partial(family_ranks, model, name, power, given.replications, given.jobs)
        return remembered(given.out, f"sbc-{model}-{name}-{power}-{given.replications}", measure)

    rows = []
    for model in given.models:
        for name in given.families:
            row = {
                "model": model,
                "family": name,
                "least p": least_p_value(measured(model, name, 1.0)),
                "control's least p": least_p_value(measured(model, name, WRONG_POWER)),
            }
            print(row, flush=True)
            rows.append(row)
    write_table(given.out, "family_calibration", rows)


if __name__ == "__main__":
    main()
