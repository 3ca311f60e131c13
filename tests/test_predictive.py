import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pystan_mix.core.predictive import Predictive
from pystan_mix.families.gamma import Gamma
from pystan_mix.families.normal import NORMAL, normals
from pystan_mix.families.student_t import StudentT
from pystan_mix.stack.moving import condensed


@given(
    seed=st.integers(0, 2**20),
    components=st.integers(1, 30),
    apart=st.floats(1e-6, 1e3),
    level=st.floats(0.01, 0.999999),
)
def test_interval_ends_have_their_probabilities(seed, components, apart, level):
    rng = np.random.default_rng(seed)
    means, noise = rng.normal(0, apart, (5, components)), rng.lognormal(0, 1, components)
    ends = normals(means, noise).interval(level)
    tails = [stats.norm.cdf(ends[:, :1], means, noise), stats.norm.sf(ends[:, 1:], means, noise)]
    assert np.mean(tails, axis=2) == pytest.approx((1 - level) / 2, rel=1e-5)


def test_one_component_is_a_normal():
    mixture = Predictive.of(
        NORMAL, np.ones((1, 1, 1)), {"noise": np.array(5.0)}, doubt=np.array(3.0)
    )
    assert mixture.sd() == pytest.approx([5])
    assert mixture.log_density(np.array([2.0])) == pytest.approx([stats.norm.logpdf(2, 1, 5)])
    assert mixture.interval(0.8, of="mean")[0] == pytest.approx(stats.norm(1, 3).interval(0.8))


@pytest.mark.parametrize("size", [1e-290, 1, 1e290])
def test_a_pool_is_the_mixture_of_its_members_in_any_units(size):
    one, two = (
        normals(np.full((2, 1), size * m), np.full((1, 1), size * s)) for m, s in [(0, 1), (4, 2)]
    )
    pool = Predictive.pool([one, two], np.array([0.75, 0.25]))
    assert pool.mean() / size == pytest.approx(1)
    assert pool.sd() / size == pytest.approx(np.sqrt(0.75 + 0.25 * 20 - 1))
    assert pool.tail(pool.quantile(0.3)) == pytest.approx(0.3)
    assert pool.stretched(2).sd() / pool.sd() == pytest.approx(2)


def test_rows_are_joined_and_taken_with_their_own_noise():
    first, second = (
        normals(np.zeros((2, 1)), np.ones((1, 1))),
        normals(np.ones((1, 1)), np.full((1, 1), 3)),
    )
    taken = Predictive.join([first, second]).take(np.array([2, 0]))
    assert (taken.mean().tolist(), taken.sd().tolist()) == ([1, 0], [3, 1])


@pytest.mark.parametrize("family", [NORMAL, Gamma()])
def test_a_light_member_keeps_its_mean_and_few_draws(family):
    f = np.random.default_rng(0).normal(0, 0.1, (1, 50, 600))
    law = Predictive.of(family, f, family.with_noise({}, np.full((1, 1), 0.3)))
    light = condensed(law, share=0.1, fewest=40)
    assert light.parts[0].n_components == 40
    assert light.mean() == pytest.approx(law.mean())
    assert np.abs(light.interval(0.9) - law.interval(0.9)).max() < 0.15 * law.sd().mean()
    assert condensed(law, share=0.5, fewest=40).parts[0].n_components == 150
    assert condensed(law, share=0.9, fewest=40) is condensed(law, share=0.1, fewest=None) is law


@pytest.mark.parametrize("degrees", [2.001, 3.5, 40.0, 1e5])
def test_students_table_reaches_the_furthest_tails(degrees):
    t = np.r_[0, np.geomspace(1e-6, 1e12, 500), 1e200, np.inf]
    given = {"noise": np.ones(1), "extra_degrees": np.array([degrees - 2])}
    tails = StudentT().tail(t, np.zeros((1, 1)), given, upper=True)
    assert tails == pytest.approx(stats.t.sf(t, degrees), rel=1e-8, abs=1e-300)
