"""A small run of `workflows/family_calibration.py`, and the checks of discrete forecasts."""

import numpy as np
import pytest
from family_calibration import NAMES, ranks
from scipy import stats
from simulation_calibration import p_values

from pystan_mix import parallel_map
from pystan_mix.core.predictive import Predictive
from pystan_mix.diagnostics.calibration import judge_pit
from pystan_mix.diagnostics.reliability import judge_probabilities
from pystan_mix.families.normal import normals
from tests.families.cases import CASES

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("model", [pytest.param("network", marks=pytest.mark.slow), "gp"])
@pytest.mark.parametrize(("power", "right"), [(1, True), (9, False)])
def test_over_all_the_families_the_truth_ranks_uniformly_unless_the_likelihood_is_wrong(
    model, power, right
):
    each = 6 if right else 3
    runs = [
        (name, power, each * place + r) for place, name in enumerate(NAMES) for r in range(each)
    ]
    table = parallel_map(lambda run: ranks(model, *run), runs, n_jobs=1)
    assert (p_values(table).min() > 0.001) == right


@pytest.mark.parametrize(("factor", "right"), [(1, True), (1.5, False)])
def test_the_pit_of_small_counts_is_uniform_only_if_their_means_are_right(factor, right):
    rng = np.random.default_rng(0)
    means = rng.uniform(0.1, 2, 1000)
    law = Predictive.of(CASES["poisson"], np.log(factor * means)[None, :, None], {})
    assert judge_pit(law.pit(rng.poisson(means)), "rows").calibrated is right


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
