"""`workflows/simulation_calibration.py` for each sampler, with a control that it must reject."""

import numpy as np
import pytest
from simulation_calibration import (
    CASES,
    RANKED_DRAWS,
    THRESHOLD,
    WRONG_NOISE,
    least_p_value,
    p_values,
    sampler_ranks,
)

SAMPLERS = [
    name if name == "direct" else pytest.param(name, marks=pytest.mark.slow) for name in CASES
]


@pytest.mark.parametrize("name", SAMPLERS)
def test_the_truth_ranks_uniformly_among_the_draws(name):
    ranks = sampler_ranks(name)
    print(p_values(ranks))
    assert least_p_value(ranks) > THRESHOLD


@pytest.mark.parametrize("name", SAMPLERS)
def test_the_same_test_rejects_a_wrong_noise(name):
    ranks = sampler_ranks(name, WRONG_NOISE)
    print(p_values(ranks))
    assert least_p_value(ranks) < THRESHOLD


@pytest.mark.parametrize(
    ("bias", "width", "rejecting"),
    [
        (0.0, 1.0, None),
        (0.5, 1.0, "x, mean"),
        (-0.5, 1.0, "x, mean"),
        (0.0, 0.6, "x, spread"),
        (0.0, 1.6, "x, spread"),
    ],
)
def test_the_ranks_show_a_bias_or_a_wrong_width_either_way(bias, width, rejecting):
    rng = np.random.default_rng(0)
    truths = rng.normal(size=500)
    draws = rng.normal(bias, width, (RANKED_DRAWS, 500))
    ranks = {"x": (draws < truths).sum(axis=0).tolist()}
    if rejecting:
        assert p_values(ranks)[rejecting] < THRESHOLD
    else:
        assert least_p_value(ranks) > THRESHOLD
