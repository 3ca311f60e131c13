"""Each family's NumPy agrees with SciPy."""

import numpy as np
import pytest
from scipy import stats

from pystan_mix.core.likelihood import Likelihood
from pystan_mix.core.predictive import Predictive
from pystan_mix.tables.target_scale import TargetScale
from tests.families import cases
from tests.families.cases import CASES, REFERENCES, WITH_CEILINGS, random_rows
from tests.support import LIMIT


@pytest.mark.parametrize("family", WITH_CEILINGS.values(), ids=list(WITH_CEILINGS))
def test_numpy_agrees_with_scipy(family):
    rng, f, p, y = random_rows(family, 50)
    law = REFERENCES[family.name](cases.bounded(family, f, p), p)
    sides = rng.integers(-1, 2, 50) * ("censored" in family.accepts)
    assert family.log_likelihood(y, sides, f, p) == pytest.approx(
        cases.log_likelihood(family, y, f, p, sides)
    )
    assert family.tail(y, f, p) == pytest.approx(law.cdf(y))
    assert family.tail(y, f, p, upper=True) == pytest.approx(law.sf(y))
    assert family.mean(f, p) == pytest.approx(law.mean())
    if not family.n_classes:
        assert family.sd(f, p) == pytest.approx(law.std())
        location, given = family.in_units(f[..., None], p, TargetScale("y"))
        alone = Predictive.of(family, location, given)
        assert alone.interval(0.8) == pytest.approx(np.column_stack(law.interval(0.8)))


@pytest.mark.parametrize("family", CASES.values(), ids=list(CASES))
def test_draws_follow_the_law_and_the_information_is_the_variance_of_the_slope(family):
    rng, f, p, _ = random_rows(family, 1)
    count = 20_000
    f = f.repeat(count, axis=1)
    y = family.draw(rng, f, p).astype(float)
    assert stats.kstest(Predictive.of(family, f[..., None], p).pit(y), "uniform").pvalue > 1e-3
    rows = Likelihood(family, y, np.ones(count), np.zeros(count, int), np.zeros(f.shape))
    slopes, information = rows.derivatives(f, p)
    gaps = slopes[:, None] * slopes - information
    assert (np.abs(gaps.mean(axis=2)) < LIMIT * stats.sem(gaps, axis=2)).all()
