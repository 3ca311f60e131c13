"""How far a stack stretches its forecasts, on laws whose right stretch is known."""

import numpy as np
import pytest
from scipy import stats

from pystan_mix.core.predictive import Predictive
from pystan_mix.core.rows import Rows
from pystan_mix.families.catalogue import FAMILIES
from pystan_mix.families.normal import normals
from pystan_mix.stack.spread import best_profile, best_spread
from tests.support import LIMIT


def rows_of(y, censored=None):
    return Rows(np.zeros((len(y), 1)), y, censored=censored)


@pytest.mark.parametrize(("true_sd", "expected"), [(1.0, 1.0), (0.7, 0.7), (1.4, 1.4)])
def test_the_spread_is_changed_only_on_evidence(true_sd, expected):
    y = np.random.default_rng(0).normal(5, true_sd, 1000)
    found = best_spread(normals(np.full((1000, 1), 5.0), np.ones((1000, 1))), rows_of(y))
    assert found == pytest.approx(expected, abs=0 if true_sd == 1 else LIMIT * true_sd / 2000**0.5)


@pytest.mark.parametrize("errors", [stats.t(3), stats.uniform(-2, 4), stats.laplace(0, 0.6)])
def test_the_spread_makes_intervals_cover_when_the_errors_are_not_normal(errors):
    rows = 1500
    y = errors.rvs(rows, random_state=0)
    found = best_spread(normals(np.zeros((rows, 1)), np.ones((rows, 1))), rows_of(y))
    covered = 1 - 2 * errors.sf(found * stats.norm.ppf(0.95))
    assert covered == pytest.approx(0.9, abs=LIMIT * np.sqrt(0.09 / rows))


@pytest.mark.parametrize(("true_sd", "expected"), [(0.01, 0.5), (100, 2)])
def test_the_spread_keeps_to_its_range(true_sd, expected):
    y = np.random.default_rng(0).normal(0, true_sd, 200)
    assert best_spread(normals(np.zeros((200, 1)), np.ones((200, 1))), rows_of(y)) == expected


@pytest.mark.parametrize(("log_sd", "follow_up"), [(1.35, np.inf), (1.5, 0.7)])
def test_skewed_forecasts_that_are_right_are_never_stretched_far(log_sd, follow_up):
    # In a few of these tables the intervals cover too few by chance.
    n_rows = 800
    noise = np.full((n_rows, 1), log_sd)
    law = Predictive.of(FAMILIES["lognormal"](), np.zeros((1, n_rows, 1)), {"noise": noise})
    median = law.quantile_at(0.5)[0]
    rng = np.random.default_rng(0)
    spreads = []
    for _ in range(150):
        y = median * np.exp(log_sd * rng.normal(size=n_rows))
        end = follow_up * median
        spreads.append(best_spread(law, rows_of(np.minimum(y, end), 1 * (y > end))))
    assert 1 < max(spreads) < 1.2
    assert min(spreads) > 1 / 1.2


@pytest.mark.parametrize("growth", [0.0, 1.0])
def test_the_spread_follows_the_prediction_only_on_evidence(growth):
    rng = np.random.default_rng(0)
    means = rng.uniform(-1, 1, 1500)
    y = rng.normal(means, np.exp(growth * means))
    profile = best_profile(normals(means[:, None], np.ones((1500, 1))), rows_of(y))
    if not growth:
        assert profile is None
    else:  # each knot has about 300 rows
        places = np.array([-0.8, 0, 0.8])
        assert np.log(profile(places)) == pytest.approx(places, abs=LIMIT / np.sqrt(2 * 300))
