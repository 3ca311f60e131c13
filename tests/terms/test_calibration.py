"""`workflows/term_calibration.py` for each term, in Stan."""

import pytest
from simulation_calibration import THRESHOLD, least_p_value, p_values
from term_calibration import FORMULAS, control_ranks, term_ranks

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("name", FORMULAS)]


def test_the_truth_ranks_uniformly_among_the_draws(name):
    ranks = term_ranks(name)
    print(p_values(ranks))
    assert least_p_value(ranks) > THRESHOLD


def test_the_same_test_rejects_a_wrong_prior_or_likelihood(name):
    ranks = control_ranks(name)
    print(p_values(ranks))
    assert least_p_value(ranks) < THRESHOLD
