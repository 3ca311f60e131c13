import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pystan_mix.core.predictive import Mixture


@given(
    seed=st.integers(0, 2**20),
    components=st.integers(1, 30),
    apart=st.floats(1e-6, 1e3),
    level=st.floats(0.01, 0.999999),
)
def test_interval_ends_have_their_probabilities(seed, components, apart, level):
    rng = np.random.default_rng(seed)
    means, noise = rng.normal(0, apart, (5, components)), rng.lognormal(0, 1, components)
    ends = Mixture(means, noise).interval(level, with_noise=True)
    tails = [stats.norm.cdf(ends[:, :1], means, noise), stats.norm.sf(ends[:, 1:], means, noise)]
    assert np.mean(tails, axis=2) == pytest.approx((1 - level) / 2, rel=1e-5)


def test_one_component_is_a_normal():
    mixture = Mixture(np.array([[1.0]]), np.array([4.0]), np.array([[9.0]]))
    assert mixture.std() == pytest.approx([5])
    assert mixture.log_density(np.array([2.0])) == pytest.approx([stats.norm.logpdf(2, 1, 5)])
    assert mixture.interval(0.8, with_noise=False)[0] == pytest.approx(
        stats.norm(1, 3).interval(0.8)
    )
