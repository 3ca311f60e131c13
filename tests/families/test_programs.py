"""The Stan language and the C++ kernel agree with SciPy, for every family and a sum of terms."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from pystan_mix.core.family import COUNTS
from pystan_mix.core.likelihood import Likelihood
from pystan_mix.core.model import Model
from pystan_mix.core.priors import Parameter
from pystan_mix.core.rows import Rows
from pystan_mix.engine import stan
from pystan_mix.engine.runner import Runner
from pystan_mix.network import ball
from pystan_mix.network.model import Network
from pystan_mix.network.programs import program_of
from pystan_mix.network.squeeze import squeeze_matrix, squeezed
from pystan_mix.solvers.coordinates import Coordinates
from pystan_mix.solvers.laplace import Laplace
from pystan_mix.solvers.nuts import TermsNuts
from pystan_mix.tables.target_scale import TargetScale
from pystan_mix.terms.line import Line
from tests.families import cases
from tests.families.cases import WITH_CEILINGS, random_rows
from tests.network.exact import network_values
from tests.terms.levels import Levels

N = 37
each_family = pytest.mark.parametrize("family", WITH_CEILINGS.values(), ids=list(WITH_CEILINGS))
# Stock CmdStan needs builds of its own.
each_kernel = pytest.mark.parametrize(
    "kernel", ["double", pytest.param("stan", marks=pytest.mark.slow)]
)


def random_likelihood(family):
    """Return a generator, and rows with weights, a shift, and bounds if the family takes them."""
    rng, _, p, y = random_rows(family, N, seed=1)
    sides = rng.choice([-1, 0, 0, 0, 1], N) * ("censored" in family.accepts)
    if family.support == COUNTS:
        y[0] = 2000  # past the kernel's tally
    weights = rng.uniform(0, 2, N)
    shift = rng.normal(0, 0.3, (family.outputs, N))
    return rng, Likelihood(family, y, weights, sides, shift, p.get("trials"))


def design_of(likelihood, inputs, *, with_terms):
    """Return two scaled terms and a line in the first function, and one term in any other."""
    family = likelihood.family
    model = Model.of(family, TargetScale("y"))
    if with_terms:
        even = Levels(np.array([0.0, 2.0]), scale=Parameter("even", 0.5))
        odd = Levels(np.array([1.0, 3.0, 5.0]), scale=Parameter("odd", 2.0, log_sd=1.0))
        line = Line(np.zeros(2), np.ones(2), np.array([1.0, 2.0, 0.5]))
        model = replace(model, terms=((even, line, odd), *[(odd,)] * (family.outputs - 1)))
    return model.design(
        Rows(inputs, likelihood.y, covariates={"level": np.arange(N) % 6}, trials=likelihood.trials)
    )


def terms_by_hand(design, coefficients, named):
    """Return what the terms add to f, and the log prior of their coefficients."""
    f = np.zeros((len(design.model.terms), N))
    log_prior = 0.0
    left = list(coefficients)
    for function, terms in enumerate(design.model.terms):
        for term in terms:
            own = [left.pop(0) for _ in range(term.width)]
            sd = 1 if term.scale is None else named[term.scale.of_function(function).name]
            f[function] += term.columns(design.rows) @ own
            log_prior += stats.norm.logpdf(own, 0, sd).sum()
    return f, log_prior


def log_jacobian(coordinates, values):
    """Return that of the map from z to the coefficients, which is linear."""
    count = coordinates.model.n_coefficients
    images = coordinates.coefficients(np.eye(count + 1, count), values)
    return np.linalg.slogdet(images[:-1] - images[-1])[1]


def scalars_prior(priors, values):
    return stats.norm.logpdf(np.log(values), np.log(priors.centre), priors.log_sd).sum()


def by_scipy(rows, f, named):
    each = cases.log_likelihood(
        rows.family, rows.y, f + rows.shift, rows.with_trials(named), rows.censored
    )
    return rows.weights @ each


def assert_same_density(program, data, points, expected):
    with Runner() as runner:
        values, gradients = stan.log_density(runner, program.executable(), data, points)
    wanted = np.array([expected(point) for point in points])
    assert values - values[0] == pytest.approx(wanted - wanted[0], rel=1e-9, abs=1e-7)
    steps = 1e-6 * np.random.default_rng(0).normal(size=(6, points.shape[1]))
    slopes = [(expected(points[0] + step) - expected(points[0] - step)) / 2e-6 for step in steps]
    # Stan's own slope of the normal tail is good to about four digits.
    assert steps @ gradients[0] / 1e-6 == pytest.approx(
        slopes, rel=1e-4, abs=1e-4 * np.linalg.norm(gradients[0])
    )


@each_kernel
@each_family
@pytest.mark.parametrize(
    ("activation", "additions"),
    [
        ("tanh", {"trend"}),
        ("tanh", {"trend", "terms"}),
        ("squared_relu", {"trend", "relevance"}),
        ("tanh", set()),
    ],
    ids=["trend", "terms", "relevance", "alone"],
)
def test_the_networks_program_is_the_model(family, kernel, activation, additions):
    rng, rows = random_likelihood(family)
    d, K, J = 3, 18, family.outputs
    X = np.c_[np.ones(N), rng.uniform(-1, 1, (N, d - 1))]
    design = design_of(rows, X[:, 1:], with_terms="terms" in additions)
    network = Network(
        X,
        rows,
        replace(design, rows=replace(design.rows, weights=rows.weights)),
        K,
        activation,
        **dict.fromkeys(("variation", "gain", "noise"), "learn"),
        kernel=kernel,
        gain_ceiling=9.0,
        trend="trend" in additions,
        relevance="relevance" in additions,
        bent="relevance" not in additions,
    )
    program = program_of(network)
    guide = network.guide
    squeeze = squeeze_matrix(network, 3.0)
    size = J * K * (d + 1)

    def expected(point):
        z = squeezed(point[:size].reshape(d + 1, J * K).T, squeeze, network.bent)
        scalars = program.from_free(point[None, size:])[0]
        positive, lines, coefficients = network.split(scalars)
        named = network.priors.named(positive)
        inputs = X * np.r_[1, positive[-2:]] if network.relevance else X
        f, total = terms_by_hand(design, coefficients, named)
        total += log_jacobian(guide.terms, network.model_values(scalars))
        for j, weights in enumerate(np.split(ball.to_ball(z), J)):
            variation, gain = positive[2 * j : 2 * j + 2]
            g = network_values(inputs, weights[None], activation, variation, gain)[0]
            pull = X[:, : guide.q].T @ (guide.information[:, j] * g)
            beta = lines[j].copy()
            beta[: guide.q] -= guide.projections[j] @ pull
            f[j] += g + inputs[:, : len(beta)] @ beta
            total += stats.norm.logpdf(beta, 0, network.line_sds[:, j]).sum() - (gain / 9) ** 2
        total += network.prior.log_spare(z) + scalars_prior(network.priors, positive)
        return total + by_scipy(rows, f, named)

    start = np.r_[np.zeros(size), program.to_free(network.centre)[network.learned]]
    spread = np.where(np.arange(len(start)) < size, 1, 0.2)
    points = rng.normal(start, spread, (3, len(start)))
    data = program.direct_data() | stan.Data.of(directions=len(squeeze), squeeze=squeeze)
    assert_same_density(program.direct, data, points, expected)


@each_kernel
@each_family
def test_the_program_of_terms_alone_is_the_model(family, kernel):
    rng, rows = random_likelihood(family)
    design = design_of(rows, rng.normal(size=(N, 2)), with_terms=True)
    priors = design.model.priors
    guide = Laplace.start(rows, design, priors.centre).at_mode()
    sampler = TermsNuts(guide, kernel)
    coordinates = Coordinates.of(guide)

    def expected(point):
        values = np.exp(point[: len(priors)])
        named = priors.named(values)
        coefficients = coordinates.coefficients(point[len(priors) :], values)
        f, total = terms_by_hand(design, coefficients, named)
        total += log_jacobian(coordinates, values) + scalars_prior(priors, values)
        return total + by_scipy(rows, f, named)

    start = np.r_[np.log(guide.values), np.zeros(design.model.n_coefficients)]
    points = rng.normal(start, 0.2, (3, len(start)))
    assert_same_density(sampler.program, sampler.data(drawing=True), points, expected)
