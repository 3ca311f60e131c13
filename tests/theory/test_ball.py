import numpy as np
import pytest

from pystan_mix.theory import ball_log_volume, ball_variance, replicated_variance


def test_volume_and_variances_match_high_precision_values():
    assert ball_log_volume(10) == pytest.approx(-8.172940767, rel=1e-9)
    assert ball_variance(10) == pytest.approx(0.01515151515, rel=1e-9)
    assert replicated_variance(3, 10) == pytest.approx(0.02016129032, rel=1e-9)


def test_volume_and_variances_match_rejection_sampling():
    cube = np.random.default_rng(0).uniform(-1, 1, (400_000, 4))
    inside = np.abs(cube).sum(axis=1) <= 1
    w = cube[inside]
    for draws, mean in [
        (16.0 * inside, np.exp(ball_log_volume(4))),
        (w[:, 0] ** 2, ball_variance(4)),
        ((w[:, 0] + w[:, 2]) ** 2, replicated_variance(2, 2)),
    ]:
        assert abs(draws.mean() - mean) < 4 * draws.std() / np.sqrt(draws.size)


def test_numpy_counts_do_not_wrap_round():
    assert ball_variance(np.int32(100_000)) == ball_variance(100_000)


@pytest.mark.parametrize("d", [0, -3, 2.5, True, None])
def test_a_bad_dimension_is_refused(d):
    with pytest.raises(ValueError, match=r"d=.*whole number"):
        ball_variance(d)
