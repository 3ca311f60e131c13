import numpy as np
import pytest

from pystan_mix.theory import activation_bounds

ACTIVATIONS = {"tanh": np.tanh, "squared_relu": lambda u: np.maximum(u, 0) ** 2}


def test_tanh_bounds_at_unit_gain():
    assert activation_bounds("tanh", 1) == pytest.approx((0.7615941560, 1, 0.7698003589), rel=1e-9)


@pytest.mark.parametrize("name", ACTIVATIONS)
@pytest.mark.parametrize("gain", [0.1, 0.6, 0.7, 3.0])
def test_bounds_are_the_numerical_suprema(name, gain):
    psi, u, h = ACTIVATIONS[name], np.linspace(-gain, gain, 20_001), 1e-4
    slope = (psi(u + h) - psi(u - h)) / (2 * h)
    bend = (psi(u + h) - 2 * psi(u) + psi(u - h)) / h**2
    suprema = np.abs([psi(u), slope, bend]).max(axis=1)
    assert activation_bounds(name, gain) == pytest.approx(tuple(suprema), rel=1e-5)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_array_of_gains_gives_an_array_of_each_bound(name):
    one_by_one = [activation_bounds(name, gain) for gain in (0.3, 2)]
    np.testing.assert_allclose(np.transpose(activation_bounds(name, [0.3, 2])), one_by_one)


def test_an_unknown_activation_is_named():
    with pytest.raises(ValueError, match=r"'relu'.*squared_relu"):
        activation_bounds("relu", 1)


@pytest.mark.parametrize("gain", [0, -1, np.nan, np.inf, None, "1", True, [1, -2]])
def test_a_bad_gain_is_refused(gain):
    with pytest.raises(ValueError, match=r"gain=.*above 0"):
        activation_bounds("tanh", gain)
