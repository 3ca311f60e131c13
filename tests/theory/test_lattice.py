from itertools import product

import numpy as np
import pytest
from scipy import stats

from pystan_mix import theory
from tests.support import LIMIT


@pytest.mark.parametrize(
    ("d", "M", "count"), [(2, 2, 13), (4, 3, 129), (10, 5, 36365), (100, 10, 29871434052884841)]
)
def test_count(d, M, count):
    assert theory.lattice_count(d, M) == count <= (2 * d + 1) ** M


@pytest.mark.parametrize(("d", "M"), [(1, 1), (1, 4), (2, 2), (4, 3), (2, 7), (5, 1)])
def test_points_are_those_of_a_brute_force_search(d, M):
    inside = [m for m in product(range(-M, M + 1), repeat=d) if sum(map(abs, m)) <= M]
    np.testing.assert_array_equal(theory.lattice_points(d, M), np.array(inside) / M)


@pytest.mark.parametrize(("d", "M"), [(1, 3), (4, 3), (3, 6), (6, 2)])
def test_draws_are_uniform(d, M):
    points, tallies = np.unique(theory.draw_lattice(d, M, 30_000, 0), axis=0, return_counts=True)
    np.testing.assert_array_equal(points, theory.lattice_points(d, M))
    assert stats.chisquare(tallies).pvalue > 1e-3


def test_a_fine_lattice_has_the_variance_of_the_ball():
    squares = np.square(theory.draw_lattice(30, 10**6, 4000, 0)).mean(axis=1)
    assert abs(squares.mean() - theory.ball_variance(30)) < LIMIT * stats.sem(squares)


def test_rounding_is_unbiased_and_lands_on_the_lattice():
    w = np.array([0.37, -0.41, 0.05])
    rounded = theory.round_to_lattice(np.tile(w, (20_000, 1)), 4, 0)
    assert {*map(tuple, rounded)} <= {*map(tuple, theory.lattice_points(3, 4))}
    assert (np.abs(rounded.mean(axis=0) - w) < LIMIT * stats.sem(rounded)).all()


@pytest.mark.parametrize(("gain", "M"), [(1, 1), (1, 5), (3, 8)])
def test_rounded_networks_are_within_lemma_11(gain, M):
    rng, K = np.random.default_rng(0), 6
    X = np.column_stack([np.ones(40), rng.uniform(-1, 1, (40, 2))])
    neurons = theory.draw_lattice(3, 1000, 3, rng)
    target = 2 * np.tanh(gain * neurons @ X.T).mean(axis=0)
    rounded = theory.round_to_lattice(neurons[rng.integers(3, size=(500, K))], M, rng)
    distance = np.square(2 * np.tanh(gain * rounded @ X.T).mean(axis=1) - target).mean()
    setting = theory.SequenceSetting(
        n_rows=40, n_inputs=3, n_neurons=K, resolution=M, variation=2, beta=1, gain=gain
    )
    assert 0 < distance < theory.lemma11_error(setting, "sharp")


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="too many to list"):
        theory.lattice_points(100, 10)
    with pytest.raises(ValueError, match="resolution=0"):
        theory.lattice_count(2, 0)
    for weights in ([0.8, 0.4], [np.nan, 0]):
        with pytest.raises(ValueError, match="outside the unit ball"):
            theory.round_to_lattice(weights, 3)
