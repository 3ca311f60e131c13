"""What held-out forecasts promise, and the rule that picks a stack's next member by it."""

from types import SimpleNamespace

import numpy as np
import pytest

from pystan_mix.core.rows import Rows
from pystan_mix.families.normal import normals
from pystan_mix.stack.promise import HeldOut, doubt_share, gain_in_mean, unevenness
from pystan_mix.stack.recipe import PRICE, Candidate, automatic
from pystan_mix.stack.weights import sharpens

ROWS = 4000
RNG = np.random.default_rng(0)
X = RNG.normal(size=(ROWS, 3))
NOISE = RNG.normal(size=ROWS)


def forecast(y, means, sd=1.0):
    means = np.reshape(means + np.zeros((ROWS, 1)).T, (-1, ROWS)).T
    return HeldOut(normals(means, np.full_like(means, sd)), Rows(X, y))


def test_a_member_gains_the_log_of_the_ratio_of_errors_and_nothing_if_it_adds_nothing():
    y = X[:, 0] + NOISE
    knowing, ignorant = forecast(y, X[:, 0]), forecast(y, 0.0)
    assert gain_in_mean(knowing, [ignorant]) == pytest.approx(np.log(2) / 2, abs=0.03)
    assert gain_in_mean(ignorant, [knowing]) == pytest.approx(0, abs=0.002)
    assert sharpens(knowing.score, [ignorant.score], np.ones(ROWS))
    assert not sharpens(forecast(y, X[:, 0] + X[:, 1]).score, [knowing.score], np.ones(ROWS))


def test_unevenness_is_what_a_noise_of_two_sizes_would_gain():
    assert unevenness(forecast(NOISE, 0.0)) < 0.002
    y = np.where(X[:, 1] > 0, 2, 1) * NOISE
    expected = np.log(np.sqrt(2.5) / np.sqrt(2))
    assert unevenness(forecast(y, 0.0, np.sqrt(2.5))) == pytest.approx(expected, abs=0.02)


def test_doubt_is_the_variance_between_components():
    assert doubt_share(forecast(NOISE, np.array([[-1.0], [1.0]]))) == pytest.approx(0.5)


def test_the_best_promise_for_its_cost_comes_first_and_a_poor_one_never():
    offered = [
        Candidate("dear", "dear", promise=20 * PRICE, cost=100),
        Candidate("poor", "poor", promise=PRICE / 2, cost=100),
        Candidate("cheap", "cheap", promise=PRICE, cost=1),
        Candidate("first", "first"),
    ]
    situation = SimpleNamespace(candidates=lambda: offered, fitted={})
    assert list(automatic(situation, [None])) == ["first", "cheap", "dear"]
