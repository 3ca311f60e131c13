"""The table of Student's tail against SciPy."""

import numpy as np
import pytest
from scipy import stats

from pystan_mix.families.student_t import StudentT


@pytest.mark.parametrize("degrees", [2.001, 5, 80, 1e6])
def test_a_small_tail_keeps_its_digits(degrees):
    t = np.r_[np.random.default_rng(0).uniform(-35, 35, 2000), 0, -np.inf, np.inf, np.nan]
    given = {"noise": 1.0, "extra_degrees": degrees - 2}
    found = StudentT().tail(t, np.zeros((1, len(t))), given)
    np.testing.assert_allclose(found, stats.t.cdf(t, degrees), rtol=1e-9)
