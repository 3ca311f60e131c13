import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pystan_mix.network import ball
from pystan_mix.network.coupling.derivatives import hessian_product
from pystan_mix.network.coupling.spectrum import largest_curvature
from pystan_mix.network.model import paper_network
from pystan_mix.network.neurons import ACTIVATIONS, evaluate
from tests.network.exact import TOY, TOY_X, TOY_Y, diamond_grid, gradient, network_values

WEIGHTS = np.array([[0.2, -0.5], [-0.4, 0.3]])
NORMALISER = 3 * np.log(np.sqrt(2 * np.pi) * TOY["noise"])


def test_toy_rho_loss_gradient_and_curvature_have_their_reference_values():
    toy = paper_network(TOY_X, TOY_Y, 2, **TOY)
    direction = np.array([[1, 2], [-1, 0.5]])
    along = (direction * hessian_product(toy, WEIGHTS, toy.centre)(direction)).sum()
    assert toy.rho_at(toy.centre) == pytest.approx(2.242880204, rel=1e-9)
    assert toy.log_likelihood(WEIGHTS, toy.centre) + NORMALISER == pytest.approx(
        -1.373150285, rel=1e-9
    )
    assert gradient(toy, WEIGHTS, toy.centre).ravel() == pytest.approx(
        [1.031443694, 1.404916703, 0.8917246802, 1.358751574], rel=1e-9
    )
    assert along == pytest.approx(-5.797141468, rel=1e-9)


def test_one_neuron_has_its_reference_evidence_and_mean_by_quadrature():
    toy = paper_network(TOY_X, TOY_Y, 1, **TOY)
    nodes, prior = diamond_grid()
    mass = prior * np.exp(toy.log_likelihood(nodes[:, None], toy.centre) + NORMALISER)
    assert np.log(mass.sum()) == pytest.approx(-1.397337230, rel=1e-9)
    assert mass @ nodes / mass.sum() == pytest.approx([0.01535439722, 0.3615840153], rel=1e-9)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(("rows", "draws", "neurons"), [(1, 1, 2), (700, 50, 6), (3, 2, 70_000)])
def test_evaluation_in_blocks_equals_the_plain_formula(activation, rows, draws, neurons):
    rng = np.random.default_rng(0)
    X, weights = rng.uniform(-1, 1, (rows, 3)), ball.draw_uniform(rng, (draws, neurons, 3))
    variation, gain = rng.uniform(1, 3, (2, draws))
    expected = network_values(X, weights, activation, variation, gain)
    assert evaluate(activation, X, weights, variation, gain) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("rows", [slice(None), [211], [299, 3, 128]])
def test_single_precision_is_close_in_any_company(rows):
    rng = np.random.default_rng(0)
    X, weights = rng.uniform(-1, 1, (300, 9)), ball.draw_uniform(rng, (7, 100, 9))
    found = evaluate("tanh", X[rows], weights, 20.0, 100.0, np.float32)
    assert found == pytest.approx(network_values(X[rows], weights, "tanh", 20.0, 100.0), abs=2e-5)


@pytest.mark.parametrize("precision", [np.float32, float])
@pytest.mark.parametrize(("gain", "neurons", "inputs"), [(100.0, 100, 9), (1.0, 4, 9)])
def test_other_rows_change_a_value_only_by_rounding(precision, gain, neurons, inputs):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (300, inputs))
    weights = ball.draw_uniform(rng, (7, neurons, inputs))
    variation = 20.0
    bound = np.finfo(precision).eps * variation * (gain * inputs + neurons)
    whole = evaluate("tanh", X, weights, variation, gain, precision)
    for rows in ([211], [299, 3, 128], rng.permutation(300)):
        some = evaluate("tanh", X[rows], weights, variation, gain, precision)
        assert np.abs(some - whole[:, rows]).max() <= bound


@given(
    seed=st.integers(0, 2**20),
    activation=st.sampled_from(ACTIVATIONS),
    scalars=st.tuples(*[st.floats(0.1, 8)] * 3),
    shape=st.tuples(st.integers(1, 6), st.sampled_from([2, 4, 14]), st.integers(1, 4)),
)
def test_the_certified_rho_exceeds_the_curvature_everywhere(seed, activation, scalars, shape):
    rng = np.random.default_rng(seed)
    n, K, d = shape
    X = rng.uniform(-1, 1, (n, d))
    y = 5 * rng.normal(size=n)
    network = paper_network(X, y, K, activation, *scalars)
    curvature = largest_curvature(network, ball.draw_uniform(rng, (K, d)), network.centre)
    assert curvature <= network.rho_at(network.centre)


@pytest.mark.parametrize("neurons", [2, 20])
def test_largest_curvature_is_the_rho_at_which_the_dense_hessian_turns_negative(neurons):
    rng = np.random.default_rng(1)
    network = paper_network(
        rng.uniform(-1, 1, (9, 3)), 3 * rng.normal(size=9), neurons, "tanh", 2, 3, 0.5
    )
    weights = ball.draw_uniform(rng, network.shape)
    least_rho = largest_curvature(network, weights, network.centre)

    def top_eigenvalue(rho):
        units = np.eye(weights.size).reshape(-1, *weights.shape)
        slopes = [
            gradient(network, weights + 1e-6 * unit, network.centre)
            - gradient(network, weights - 1e-6 * unit, network.centre)
            for unit in units
        ]
        hessian = np.reshape(slopes, (weights.size, -1)) / 2e-6
        coupling = rho * np.kron(np.eye(neurons), network.X.T @ network.X)
        return np.linalg.eigvalsh(hessian - coupling)[-1]

    assert top_eigenvalue(0.99 * least_rho) > 0 > top_eigenvalue(1.01 * least_rho)


def test_the_reduced_state_keeps_the_gram_matrix_when_columns_repeat():
    network = paper_network(np.tile(TOY_X, 3), TOY_Y, 2)
    assert network.root.shape == (2, 6)
    assert network.root.T @ network.root == pytest.approx(network.X.T @ network.X)


def test_free_coordinates_return_the_weights_and_have_the_radius_of_the_stan_prior():
    rng = np.random.default_rng(2)
    weights = ball.draw_uniform(rng, (5000, 4))
    free = ball.to_free(rng, weights)
    assert ball.to_ball(free) == pytest.approx(weights)
    radius = stats.gamma(ball.radius_shape(4), scale=5 / ball.radius_shape(4))
    assert stats.kstest(np.abs(free).sum(axis=1), radius.cdf).pvalue > 0.001
