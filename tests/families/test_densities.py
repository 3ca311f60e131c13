"""Each family's NumPy agrees with SciPy."""

from itertools import pairwise

import numpy as np
import pytest
from scipy import integrate, stats

from pystan_mix.core.likelihood import Likelihood
from pystan_mix.core.predictive import Predictive
from pystan_mix.tables.target_scale import TargetScale
from tests.families import cases
from tests.families.cases import CASES, WITH_CEILINGS, random_rows
from tests.support import LIMIT


def as_forecasts(family, f, p):
    """Return each row's law, with a single component."""
    location, given = family.in_units(f[..., None], p, TargetScale("y"))
    trials = np.reshape(p.get("trials", 1), (-1, 1))
    return Predictive.of(family, location, family.with_trials(given, trials))


@pytest.mark.parametrize("family", WITH_CEILINGS.values(), ids=list(WITH_CEILINGS))
def test_numpy_agrees_with_scipy(family):
    rng, f, p, y = random_rows(family, 50)
    law = cases.reference(family, f, p)
    sides = rng.integers(-1, 2, 50) * ("censored" in family.accepts)
    assert family.log_likelihood(y, sides, f, p) == pytest.approx(
        cases.log_likelihood(family, y, f, p, sides)
    )
    assert family.tail(y, f, p) == pytest.approx(law.cdf(y))
    assert family.tail(y, f, p, upper=True) == pytest.approx(law.sf(y))
    assert family.mean(f, p) == pytest.approx(law.mean())
    if not family.n_classes:
        assert family.sd(f, p) == pytest.approx(law.std())
        assert as_forecasts(family, f, p).interval(0.8) == pytest.approx(
            np.column_stack(law.interval(0.8)), rel=1e-6, abs=1e-11
        )


@pytest.mark.parametrize("name", [name for name in CASES if not CASES[name].n_classes])
@pytest.mark.parametrize("limit", [0.4, 3.0])
def test_a_capped_mean_is_the_integral_of_the_upper_tail(name, limit):
    family = CASES[name]
    _, f, p, _ = random_rows(family, 6)
    law = cases.reference(family, f, p)
    lowest = max(family.support.lowest, -1e4)
    # The tail is smooth between these, since any jump is at a whole number.
    edges = np.unique(np.clip([lowest, -30, -5, -2, 0, 1, 2, limit], lowest, limit))
    pieces = [integrate.quad_vec(law.sf, *ends, epsrel=1e-7)[0] for ends in pairwise(edges)]
    expected = lowest + np.sum(pieces, axis=0)
    assert as_forecasts(family, f, p).capped_mean(limit) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("precision", [0.5, 30, 1e5])
def test_the_beta_binomials_tails_hold_with_very_many_trials(precision):
    family = CASES["beta_binomial"]
    p = {"trials": np.array(3000), "precision": precision}
    y = np.arange(3001.0)
    for log_odds in (-4, 0.3):
        f = np.full((1, len(y)), log_odds)
        expected = np.cumsum(cases.reference(family, f, p).pmf(y))
        assert family.tail(y, f, p) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("family", CASES.values(), ids=list(CASES))
def test_draws_follow_the_law_and_the_information_is_the_variance_of_the_slope(family):
    rng, f, p, _ = random_rows(family, 1)
    count = 20_000
    f = f.repeat(count, axis=1)
    if "trials" in p:
        p["trials"] = np.full(count, 12)
    y = family.draw(rng, f, p).astype(float)
    assert stats.kstest(as_forecasts(family, f, p).pit(y), "uniform").pvalue > 1e-3
    rows = Likelihood(
        family, y, np.ones(count), np.zeros(count, int), np.zeros(f.shape), p.get("trials")
    )
    slopes, information = rows.derivatives(f, p)
    if family.name == "beta_binomial":  # it has its quasi-likelihood's, which is a little less
        assert 0.85 < information[0, 0].mean() / np.square(slopes[0]).mean() < 1.03
        return
    if family.zeros and 1 in family.support.atoms:  # each zero is taken to be structural
        assert information[-1, -1].mean() > np.square(slopes[-1]).mean()
        return
    gaps = slopes[:, None] * slopes - information
    assert (np.abs(gaps.mean(axis=2)) < 1e-5 + LIMIT * stats.sem(gaps, axis=2)).all()
