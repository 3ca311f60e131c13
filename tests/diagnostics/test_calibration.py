import numpy as np
import pytest
from scipy import stats

from pystan_mix.core.rows import Rows
from pystan_mix.diagnostics.calibration import judge_pit
from pystan_mix.diagnostics.leave_one_out import leave_one_out
from pystan_mix.families.normal import normals


def left_out(y, f, noise=1.0):
    """Take f as (chain, draw, row)."""
    f = f.reshape(-1, len(y)).T
    rows = Rows(np.zeros((len(y), 0)), y)
    return leave_one_out(rows, normals(f, np.full(f.shape[1], noise)), chains=4)


def mean_model(y, noise=1.0):
    """The posterior of a common mean under a flat prior, whose leave-one-out law is known."""
    mean = np.random.default_rng(0).normal(y.mean(), noise / np.sqrt(len(y)), (4, 1000, 1))
    return left_out(y, mean.repeat(len(y), axis=2), noise)


def test_leave_one_out_matches_the_closed_form():
    y = np.random.default_rng(1).normal(size=30)
    loo = mean_model(y)
    exact = stats.norm((y.sum() - y) / 29, np.sqrt(1 + 1 / 29))
    assert loo.mean == pytest.approx(exact.mean(), abs=0.015)
    assert loo.pit == pytest.approx(exact.cdf(y), abs=0.006)
    assert loo.interval == pytest.approx(np.column_stack(exact.interval(0.9)), abs=0.15)
    assert loo.smoothing.elpd == pytest.approx(exact.logpdf(y).sum(), abs=0.1)
    assert loo.calibration.calibrated


@pytest.mark.parametrize(("noise", "words"), [(0.6, "too narrow"), (2.0, "too wide")])
def test_a_wrong_noise_is_miscalibrated(noise, words):
    y = np.random.default_rng(1).normal(size=150)
    calibration = mean_model(y, noise).calibration
    assert calibration.calibrated is False
    assert words in calibration.problems[0]


def test_right_coverage_with_the_wrong_shape_is_miscalibrated():
    pit = np.r_[np.full(900, 0.5), np.full(50, 0.01), np.full(50, 0.99)]
    assert judge_pit(pit, "rows").calibrated is False


def test_what_cannot_be_checked_does_not_pass():
    rng = np.random.default_rng(0)
    y = rng.normal(size=40)
    constant = left_out(y, np.zeros((4, 100, 40)))
    swayed = left_out(y, rng.normal(y, 4, (4, 100, 40)))
    for loo in (constant, swayed, mean_model(y[:5])):
        calibration = loo.calibration
        assert calibration.calibrated is None
        assert calibration.problems
        assert "nan" not in calibration.summary
