"""The C++ kernel, the Stan-language functions and NumPy agree in value and gradient."""

import subprocess
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import bisect

from pystan_mix import StanError
from pystan_mix.engine.build import stan_folder
from pystan_mix.engine.runner import Runner
from pystan_mix.engine.stan import Data, log_density
from pystan_mix.engine.toolchain import find_toolchain
from pystan_mix.network import ball
from pystan_mix.network.model import paper_network
from pystan_mix.network.neurons import ACTIVATIONS
from pystan_mix.network.program import Condition, Position
from pystan_mix.network.programs import program_of
from pystan_mix.network.squeeze import squeeze_matrix, unsqueezed
from tests.network.exact import gradient

# (n, d, K): below, at and past each vector width, block height and flush of the sums.
SHAPES = [(1, 1, 1), (3, 2, 2), (4, 3, 4), (8, 5, 16), (9, 1, 17), (256, 4, 34), (517, 37, 70)]
CASES = [(*s, a) for s in SHAPES for a in ACTIVATIONS if a == "tanh" or s[2] % 2 == 0]
PRECISION = {"stan": 1e-11, "double": 1e-11, "single": 2e-5}
STOCK = pytest.param("stan", marks=pytest.mark.slow)  # it has programs of its own to compile


def random_network(n, d, K, activation, scalars=("learn", "learn", "learn")):
    rng = np.random.default_rng([n, d, K])
    X = rng.uniform(-1, 1, (n, d))
    y = rng.normal(size=n)
    return rng, paper_network(X, y, K, activation, *scalars)


def with_target(network, y):
    return paper_network(network.X, y, network.n_neurons, network.activation, *network.centre)


def through_the_simplex(free, weight_gradient, squeeze):
    """Return the prior of z, and the gradient in u of the prior plus a function of w."""
    width, shape = free.shape[1], ball.radius_shape(free.shape[1] - 1)
    radius = np.abs(free).sum(axis=1)
    prior = ((shape - width) * np.log(radius) - shape / width * radius).sum()
    slopes = []
    for z, r, g in zip(free, radius, weight_gradient, strict=True):
        jacobian = np.eye(width - 1, width) / r - np.outer(z[:-1], np.sign(z)) / r**2
        slopes.append(g @ jacobian + ((shape - width) / r - shape / width) * np.sign(z))
    return prior, (np.array(slopes) @ (np.eye(width) - squeeze.T @ squeeze)).T.ravel()


def direct_density(network, free, scalars, directions=None):
    squeeze = squeeze_matrix(network, 20.0)[:directions]
    program = program_of(network)
    data = program.direct_data() | Data.of(directions=len(squeeze), squeeze=squeeze)
    u = unsqueezed(free, squeeze, bend=False)
    point = np.r_[u.T.ravel(), np.log(scalars)[network.learned]]
    with Runner() as runner:
        executable = program.direct.executable()
        values, gradients = log_density(runner, executable, data, point[None])
    return values[0], gradients[0]


def check_direct(kernel, n, d, K, activation, directions=None, ones=0):
    rng, network = random_network(n, d, K, activation)
    network.X[:ones, 0] = 1
    network = replace(network, gain_ceiling=7.0, prior_medians=(2, 5, 0.3), prior_log_sd=0.8)
    squeeze = squeeze_matrix(network, 20.0)[:directions]
    free, scalars = rng.laplace(size=(K, d + 1)), np.array([2.0, 12.0, 0.6])
    weights = ball.to_ball(free)
    prior, slopes = through_the_simplex(free, gradient(network, weights, scalars), squeeze)
    shifts = np.exp(1e-20j * np.eye(3))  # complex steps differentiate without cancellation
    residuals = [
        (network.y - complex_network(network, weights, *(scalars * shift)[:2]), scalars * shift)
        for shift in shifts
    ]
    scalar_slopes = [
        (-0.5 * (r @ r) / s[2] ** 2 - n * np.log(s[2]) + network.log_scalar_prior(s)).imag * 1e20
        for r, s in residuals
    ]
    value, found = direct_density(replace(network, kernel=kernel), free, scalars, directions)
    expected = np.r_[slopes, scalar_slopes]
    assert value == pytest.approx(
        prior + network.log_posterior(weights, scalars), PRECISION[kernel]
    )
    for part in (slice(0, -3), slice(-3, None)):
        error = np.abs(found[part] - expected[part]).max()
        assert error <= PRECISION[kernel] * np.abs(expected[part]).max()


def complex_network(network, weights, variation, gain):
    inner = gain * network.X @ weights.T
    neurons = np.tanh(inner) if network.activation == "tanh" else (inner.real > 0) * inner**2
    return variation / network.n_neurons * neurons @ network.signs


@pytest.mark.parametrize("kernel", [STOCK, "double", "single"])
@pytest.mark.parametrize(("n", "d", "K", "activation"), CASES)
def test_the_direct_program_equals_numpy(kernel, n, d, K, activation):
    check_direct(kernel, n, d, K, activation)


@pytest.mark.parametrize("kernel", ["single", "double"])
@pytest.mark.parametrize(("n", "d", "K", "activation"), CASES)
def test_only_a_whole_column_of_ones_is_taken_for_an_intercept(kernel, n, d, K, activation):
    check_direct(kernel, n, d, K, activation, ones=n)
    check_direct(kernel, n, d, K, activation, ones=n - 1)


@pytest.mark.parametrize("kernel", [STOCK, "double", "single"])
def test_the_squeeze_may_have_no_directions(kernel):
    check_direct(kernel, *CASES[4], directions=0)


@pytest.mark.parametrize("kernel", [STOCK, "double", "single"])
@pytest.mark.parametrize(("n", "d", "K", "activation"), CASES[1:8])
def test_the_conditional_program_equals_numpy_on_the_whole_of_xi(kernel, n, d, K, activation):
    rng, network = random_network(n, d, K, activation)
    network = replace(network, kernel=kernel)
    free, xi = rng.laplace(size=(2, K, d + 1)), rng.normal(size=(2, n, K))
    rho, scalars = np.array([0.7, 9.0]), rng.uniform(0.5, 3, (2, 3))
    value, slopes = 0.0, []
    squeezes = np.array([squeeze_matrix(network, strength) for strength in (2.0, 30.0)])
    for z, x, precision, each, squeeze in zip(free, xi, rho, scalars, squeezes, strict=True):
        weights = ball.to_ball(z)
        gap = x - network.X @ weights.T
        pull = gradient(network, weights, each) + precision * gap.T @ network.X
        prior, slope = through_the_simplex(z, pull, squeeze)
        value += prior + network.log_likelihood(weights, each)
        value -= precision / 2 * ((gap**2).sum() - (x**2).sum())
        slopes.append(slope)
    reduced = xi.transpose(0, 2, 1) @ network.X @ np.linalg.pinv(network.root)
    program = program_of(network)
    u = unsqueezed(free, squeezes, bend=False)
    condition = Condition(reduced, rho, scalars)
    position = Position(ball.to_ball(free), u, squeezes)
    launch = program.conditional_launch(condition, position, with_trend=False)
    data = program.conditional_data(with_trend=False) | launch.data
    with Runner() as runner:
        executable = program.conditional.executable()
        found = log_density(runner, executable, data, u.transpose(0, 2, 1).reshape(1, -1))
    assert found[0][0] == pytest.approx(value, PRECISION[kernel])
    assert np.abs(found[1][0] - np.ravel(slopes)).max() <= PRECISION[kernel] * np.abs(slopes).max()


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(("noise", "chosen"), [(0.3, "single"), (1e-6, "double")])
def test_auto_leaves_single_precision_before_its_error_matters(activation, noise, chosen):
    scalars = np.array([10.0, 4.0, noise])
    rng, network = random_network(2000, 5, 32, activation, scalars)
    free = rng.laplace(size=(32, 6))
    y = rng.normal(complex_network(network, ball.to_ball(free), 10.0, 4.0), noise)
    network = with_target(network, y)
    values = {
        kernel: direct_density(replace(network, kernel=kernel), free, scalars)[0]
        for kernel in ("auto", "single", "double")
    }
    assert values["auto"] == values[chosen]
    assert abs(values["auto"] - values["double"]) < 0.01
    assert (abs(values["single"] - values["double"]) < 0.01) == (chosen == "single")


@pytest.mark.parametrize("K", [4, 64])
@pytest.mark.parametrize("gain", [0.2, 4.0, 300.0])
def test_the_last_noise_at_which_auto_takes_single_precision_is_still_safe(K, gain):
    rng, network = random_network(2000, 5, K, "tanh", (10.0, gain, 1.0))
    program = program_of(network)
    edge = bisect(lambda noise: program._needs_double(10.0, gain, noise) - 0.5, 1e-9, 1.0)
    free = rng.laplace(size=(K, 6))
    y = rng.normal(complex_network(network, ball.to_ball(free), 10.0, gain), edge)
    network = with_target(network, y)

    def value(kernel, noise):
        changed = replace(network, noise=noise, kernel=kernel)
        return direct_density(changed, free, changed.centre)[0]

    assert value("auto", 0.99 * edge) == value("double", 0.99 * edge)
    assert value("auto", 1.01 * edge) == value("single", 1.01 * edge)
    assert abs(value("auto", 1.01 * edge) - value("double", 1.01 * edge)) < 0.01


@pytest.mark.slow
@pytest.mark.parametrize(
    ("instructions", "flag"), [("plain", ""), ("avx2", "avx2"), ("avx512", "avx512vl")]
)
@pytest.mark.parametrize("kernel", ["single", "double"])
def test_every_instruction_set_equals_numpy(monkeypatch, instructions, flag, kernel):
    processor = Path("/proc/cpuinfo")
    if flag not in (processor.read_text() if processor.exists() else ""):
        pytest.skip(f"this processor lacks {flag}")
    monkeypatch.setenv("PYSTAN_MIX_INSTRUCTIONS", instructions)
    for case in CASES:
        check_direct(kernel, *case)
        check_direct(kernel, *case, ones=case[0])


def test_an_unknown_instruction_set_is_named(monkeypatch):
    monkeypatch.setenv("PYSTAN_MIX_INSTRUCTIONS", "sse9")
    with pytest.raises(StanError, match="sse9 is not available"):
        check_direct("single", *CASES[0])


@pytest.mark.parametrize("kernel", [STOCK, "double"])
@pytest.mark.parametrize("learned", list(product([False, True], repeat=3)))
def test_any_of_the_scalars_may_be_fixed(kernel, learned):
    scalars = np.array([2.0, 1.3, 0.6])
    given = ["learn" if flag else value for flag, value in zip(learned, scalars, strict=True)]
    rng, network = random_network(5, 2, 2, "tanh", given)
    free = rng.laplace(size=(2, 3))
    prior, _ = through_the_simplex(free, np.zeros((2, 2)), np.zeros((0, 3)))
    value, _ = direct_density(replace(network, kernel=kernel), free, scalars)
    assert value == pytest.approx(prior + network.log_posterior(ball.to_ball(free), scalars))


TANH_ERROR = """
#include <cmath>
#include <cstdio>
#include "dispatch.hpp"
int main() {
  double worst = 0;
  for (volatile double x = -25; x < 25; x = x + 0.001) {
    const double found = pystan_mix::plain::tanh_lanes(pystan_mix::plain::Doubles{} + x)[0];
    worst = std::fmax(worst, std::fabs(found - std::tanh(x)));
  }
  std::printf("%g", worst);
}
"""


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["-ffast-math"], ["-funsafe-math-optimizations"]])
def test_a_users_own_compiler_flags_leave_tanh_exact(flags, tmp_path):
    (tmp_path / "main.cpp").write_text(TANH_ERROR)
    environment = find_toolchain().environment()
    compiler = [environment.get("CXX", "c++"), "-std=c++17", "-O3", *flags]
    command = [*compiler, "-I", stan_folder() / "tuned", "main.cpp", "-o", "main"]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    assert float(subprocess.check_output(tmp_path / "main")) < 1e-14
