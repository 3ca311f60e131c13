"""NumPy, the Stan language and the C++ kernel agree with SciPy, for every family."""

from dataclasses import replace

import numpy as np
import pytest
from pystan_mix.gp.family_sampler import FamilyNuts
from pystan_mix.network.family import FamilyNetwork
from scipy import stats

from pystan_mix.core.likelihood import Likelihood
from pystan_mix.core.predictive import Predictive
from pystan_mix.engine import stan
from pystan_mix.engine.build import kernel_program
from pystan_mix.engine.runner import Runner
from pystan_mix.gp.learning import Wanted, learn
from pystan_mix.network import ball, programs
from pystan_mix.network.squeeze import squeeze_matrix, squeezed
from tests.families import cases
from tests.families.cases import CASES, REFERENCES
from tests.network.exact import network_values
from tests.support import LIMIT

each_family = pytest.mark.parametrize("family", CASES.values(), ids=list(CASES))
# Stock CmdStan needs builds of its own.
each_kernel = pytest.mark.parametrize(
    "kernel", ["double", pytest.param("stan", marks=pytest.mark.slow)]
)


def random_rows(family, count, seed=0):
    rng = np.random.default_rng(seed)
    f = rng.normal(size=(family.outputs, count))
    p = {name: median * rng.lognormal(0, 0.5) for name, (median, _) in family.priors().items()}
    return rng, f, p, cases.draw(family, rng, f, p)


@each_family
def test_numpy_agrees_with_scipy(family):
    rng, f, p, y = random_rows(family, 50)
    law, sides = (
        REFERENCES[family.name](f, p),
        rng.integers(-1, 2, 50) * (family.kind == "measurement"),
    )
    assert family.log_likelihood(y, sides, f, p) == pytest.approx(
        cases.log_likelihood(family, y, f, p, sides)
    )
    assert family.tail(y, f, p) == pytest.approx(law.cdf(y))
    assert family.tail(y, f, p, upper=True) == pytest.approx(law.sf(y))
    moments = law
    if family.of_logarithm and family.varying:  # they count a noise of at most 2
        moments = stats.lognorm(np.minimum(cases.noise(f, p), 2), scale=np.exp(f[0]))
    assert family.mean(f, p) == pytest.approx(moments.mean())
    if family.kind != "label":
        assert family.sd(f, p) == pytest.approx(moments.std())
        alone = Predictive.of(family, f[..., None], p)
        assert alone.interval(0.8) == pytest.approx(np.column_stack(law.interval(0.8)))


@each_family
def test_draws_follow_the_law_and_the_information_is_the_variance_of_the_slope(family):
    rng, f, p, _ = random_rows(family, 1)
    f, count = f.repeat(20_000, axis=1), 20_000
    y = family.draw(rng, f, p).astype(float)
    assert stats.kstest(Predictive.of(family, f[..., None], p).pit(y), "uniform").pvalue > 1e-3
    rows = Likelihood(family, y, np.ones(count), np.zeros(count, int), np.zeros(count))
    slopes, information = rows.derivatives(f, p)
    gaps = slopes[:, None] * slopes - information
    assert (np.abs(gaps.mean(axis=2)) < LIMIT * stats.sem(gaps, axis=2)).all()


def likelihood(family, count):
    rng, _, _, y = random_rows(family, count, seed=1)
    sides = rng.choice([-1, 0, 0, 0, 1], count) * (family.kind == "measurement")
    if family.kind == "count":
        y[0] = 2000  # past the kernel's tally
    return rng, Likelihood(family, y, rng.uniform(0, 2, count), sides, rng.normal(0, 0.3, count))


def by_scipy(rows, f, p):
    return rows.weights @ cases.log_likelihood(
        rows.family, rows.y, f + rows.shift, p, rows.censored
    )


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
    ("activation", "trend", "relevance"),
    [("tanh", True, False), ("squared_relu", True, True), ("tanh", False, False)],
)
def test_the_networks_program_is_the_model(family, kernel, activation, trend, relevance):
    (rng, rows), (n, d, K, J) = likelihood(family, 37), (37, 3, 18, family.outputs)
    X, sds = np.c_[np.ones(n), rng.uniform(-1, 1, (n, d - 1))], rng.uniform(1, 2, (d * trend, J))
    learned = dict.fromkeys(("variation", "gain", "noise"), "learn")
    network = FamilyNetwork(
        X,
        rows.y,
        K,
        activation,
        **learned,
        kernel=kernel,
        gain_ceiling=9.0,
        likelihood=rows,
        line_sds=sds,
        relevance=relevance,
        bent=not relevance,
    )
    squeeze, guide, size = squeeze_matrix(network, 3.0), network.guide, J * K * (d + 1)

    def expected(point):
        z = squeezed(point[:size].reshape(d + 1, J * K).T, squeeze)
        positive, lines = network.split(network.from_free(point[None, size:])[0])
        named, r = (
            dict(zip(network.scalars.names, positive, strict=True)),
            np.r_[1, positive[-2:] ** relevance],
        )
        total, f, q = network.prior.log_spare(z), np.zeros((J, n)), guide.roots.shape[1]
        for j, weights in enumerate(np.split(ball.to_ball(z), J)):
            g = network_values(X * r, weights[None], activation, *positive[2 * j : 2 * j + 2])[0]
            beta = lines[j].copy()
            beta[:q] -= guide.projections[j] @ X[:, :q].T @ (guide.information[:, j] * g)
            f[j] = g + (X * r)[:, : len(beta)] @ beta
            total += stats.norm.logpdf(beta, 0, sds[:, j]).sum() - (positive[2 * j + 1] / 9) ** 2
        prior = stats.norm.logpdf(
            np.log(positive), np.log(network.scalars.centre), network.scalars.log_sd
        )
        return total + prior.sum() + by_scipy(rows, f, named)

    start = np.r_[np.zeros(size), network.to_free(network.centre)[network.learned]]
    points = start + rng.normal(size=(3, len(start))) * np.where(
        np.arange(len(start)) < size, 1, 0.2
    )
    data = programs.direct_data(network) | stan.Data.of(directions=len(squeeze), squeeze=squeeze)
    assert_same_density(programs.program_of(network, "direct"), data, points, expected)


@each_kernel
@each_family
def test_the_processes_program_is_the_model(family, kernel, monkeypatch):
    rng, rows = likelihood(family, 37)
    wanted = Wanted(length_scales=np.ones(2), most_terms=6, all_terms=True)
    guide = learn(rows, rng.normal(size=(37, 2)), wanted).fit
    sampler, count = FamilyNuts(guide, 2, kernel), len(guide.values)
    program = kernel_program("gp_family", "stan" if kernel == "stan" else "auto")

    with monkeypatch.context() as patch:
        patch.setattr(stan.Data, "of", dict)
        given = replace(sampler).data

    def coefficients_at(point):
        change, parts, log_jacobian = np.exp(point[:count]) / guide.values, [], 0
        for j, (m, span) in enumerate(zip(given["width"], guide.spans, strict=True)):
            share, mode = (np.array(given[name][j][:m]) for name in ("prior_share", "mode"))
            sharper = change[family.outputs] ** -2 if given["has_noise"] and not j else 1
            spread = (share / change[j] ** 2 + (1 - share) * sharper) ** -0.5
            along = spread * (point[count:][span] + spread * mode * sharper)
            parts.append(np.array(given["axes"][j])[:m, :m] @ along)
            log_jacobian += np.log(spread).sum()
        return np.concatenate(parts), log_jacobian

    def expected(point):
        values, (coefficients, log_jacobian) = np.exp(point[:count]), coefficients_at(point)
        at = replace(guide, values=values, coefficients=coefficients)
        prior = stats.norm.logpdf(coefficients, 0, at.prior_precision**-0.5).sum()
        prior += stats.norm.logpdf(
            point[:count], np.log(guide.scalars.centre), guide.scalars.log_sd
        ).sum()
        return prior + log_jacobian + by_scipy(rows, at.f, at.given)

    points = rng.normal(
        np.r_[np.log(guide.values), np.zeros(len(guide.coefficients))],
        0.2,
        (3, count + len(guide.coefficients)),
    )
    assert_same_density(program, sampler.data, points, expected)
