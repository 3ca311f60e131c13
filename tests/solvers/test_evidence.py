"""Under normal noise the scalars' posterior is known, and both solvers must find it."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from scipy.special import softmax

from pystan_mix.engine.runner import Runner
from pystan_mix.solvers import frames
from pystan_mix.solvers.averaging import averaged_draws
from pystan_mix.solvers.evidence import Evidence, at_best_evidence
from pystan_mix.solvers.nuts import TermsNuts
from tests.solvers.dense import NORMAL_TERMS, TABLE, log_posterior, random_values
from tests.support import LIMIT, standard_errors, z_scores
from tests.terms.models import stated


def test_the_evidence_is_the_dense_marginal_likelihood():
    found = stated(NORMAL_TERMS, TABLE)
    rng = np.random.default_rng(0)
    y = rng.normal(TABLE["x"])
    evidence = Evidence(found.laplace(y))
    differences = []
    for _ in range(4):
        values = random_values(found.model, rng)
        height, mean = log_posterior(found.model, found.rows, y, values)
        conditional = evidence.at(np.log(values))
        assert conditional.mean == pytest.approx(mean, abs=1e-7)
        differences.append(conditional.log_posterior - height)
    assert np.ptp(differences) < 1e-6


# With so few groups their sd is far from certain, and its posterior is skewed.
RNG = np.random.default_rng(1)
GROUP = np.arange(30) % 6
Y = RNG.normal(0, 0.7, 6)[GROUP] + RNG.normal(0, 0.5, 30)


@pytest.fixture(scope="module")
def one_way():
    return stated("(1 | group)", pd.DataFrame({"group": GROUP}))


@pytest.fixture(scope="module")
def best(one_way):
    return at_best_evidence(one_way.laplace(Y))


def summaries(scalars, coefficients):
    """Return the log sds, their squares, the intercept and the first group's effect."""
    logs = np.log(scalars)
    return np.concatenate([logs, logs**2, coefficients[..., :2]], axis=-1)


@pytest.fixture(scope="module")
def by_quadrature(one_way):
    grid = np.array(list(product(np.geomspace(0.005, 8, 36), np.geomspace(0.2, 1.5, 20))))
    answers = [log_posterior(one_way.model, one_way.rows, Y, values) for values in grid]
    heights, means = map(np.array, zip(*answers, strict=True))
    return softmax(heights) @ summaries(grid, means)


def test_the_climb_reaches_the_top(one_way, best):
    def depth(logs):
        return -log_posterior(one_way.model, one_way.rows, Y, np.exp(logs))[0]

    assert depth(np.log(best.values)) - optimize.minimize(depth, np.zeros(2)).fun < 0.01


@pytest.fixture(scope="module")
def closed_form(best):
    return summaries(*averaged_draws(best, np.random.default_rng(0), 1000))[None]


def test_the_closed_form_matches_quadrature(closed_form, by_quadrature):
    assert np.abs(z_scores(closed_form, by_quadrature)).max() < LIMIT


@pytest.mark.parametrize("most_joint", [600, 0], ids=["joint axes", "lone axes"])
def test_stan_matches_both(best, closed_form, by_quadrature, most_joint, monkeypatch):
    monkeypatch.setattr(frames, "_MOST_JOINT", most_joint)
    sampler = TermsNuts(best)
    rng = np.random.default_rng(0)
    with Runner(1) as runner:
        state = sampler.warm_up(runner, rng, 1, 200).state
        _, draws = sampler.advance(runner, rng, state, 2000)
    sampled = summaries(np.dstack([draws["sd(group)"], draws["noise"]]), draws["coefficients"])
    assert np.abs(z_scores(sampled, by_quadrature)).max() < LIMIT
    z = z_scores(sampled, closed_form.mean(axis=(0, 1)), standard_errors(closed_form))
    assert np.abs(z).max() < LIMIT
