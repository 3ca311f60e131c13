"""`workflows/family_calibration.py` for each family, and the checks of discrete forecasts."""

import numpy as np
import pytest
from family_calibration import MODELS, NAMES, WRONG_POWER, family_ranks
from scipy import stats
from simulation_calibration import THRESHOLD, least_p_value, p_values

from pystan_mix.core.predictive import Predictive
from pystan_mix.diagnostics.calibration import judge_pit
from pystan_mix.diagnostics.reliability import judge_probabilities
from pystan_mix.families.normal import normals
from tests.families.cases import CASES

QUICK = ("gp", "poisson")
FITS = [
    pytest.param(model, name, marks=() if (model, name) == QUICK else pytest.mark.slow)
    for model in MODELS
    for name in NAMES
]


@pytest.mark.parametrize(("model", "name"), FITS)
def test_the_truth_ranks_uniformly_among_the_draws(model, name):
    ranks = family_ranks(model, name)
    print(p_values(ranks))
    assert least_p_value(ranks) > THRESHOLD


@pytest.mark.parametrize(("model", "name"), FITS)
def test_the_same_test_rejects_a_wrong_likelihood(model, name):
    ranks = family_ranks(model, name, WRONG_POWER)
    print(p_values(ranks))
    assert least_p_value(ranks) < THRESHOLD


@pytest.mark.parametrize(("factor", "right"), [(1, True), (1.5, False)])
def test_the_pit_of_small_counts_is_uniform_only_if_their_means_are_right(factor, right):
    rng = np.random.default_rng(0)
    means = rng.uniform(0.1, 2, 1000)
    law = Predictive.of(CASES["poisson"], np.log(factor * means)[None, :, None], {})
    assert judge_pit(law.pit(rng.poisson(means)), "rows").calibrated is right


@pytest.mark.parametrize("n_rows", [50, 300, 1000])
def test_rows_that_tell_nothing_bring_no_luck_of_their_own_to_the_pit(n_rows):
    law = Predictive.of(CASES["poisson"], np.full((1, n_rows, 1), -30.0), {})
    assert stats.kstest(law.pit(np.zeros(n_rows)), "uniform").statistic < 1 / n_rows


def test_the_pit_of_censored_rows_is_uniform():
    y, limit = np.random.default_rng(0).normal(size=(2, 2000))
    sides = np.where(y > np.abs(limit), 1, np.where(y < -1, -1, 0))
    pit = normals(np.zeros((2000, 1)), np.ones((1, 1))).pit(np.clip(y, -1, np.abs(limit)), sides)
    assert stats.kstest(pit, "uniform").pvalue > 0.01


@pytest.mark.parametrize(("sharpness", "right"), [(1, True), (2, False), (0.4, False)])
def test_probabilities_that_are_too_bold_or_too_timid_are_found_out(sharpness, right):
    rng, family = np.random.default_rng(0), CASES["categorical"]
    f = rng.normal(0, 1.5, (3, 1000))
    y = family.draw(rng, f, {})
    assert (
        judge_probabilities(y, family.probabilities(sharpness * f, {}).T, "rows").calibrated
        is right
    )
