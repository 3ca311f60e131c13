import numpy as np
import pytest
from scipy.special import softmax

from pystan_mix import Coupling
from pystan_mix.network.coupling.spectrum import largest_variance
from tests.network.exact import TOY, TOY_X, TOY_Y, diamond_grid, network_values
from tests.support import LIMIT, standard_errors

XI = np.array([[0.4], [-0.2], [0.1]])


def exact_curvature(X, y, xi, rho, variation, gain, noise):
    nodes, prior = diamond_grid(120)
    residuals = y - network_values(X, nodes[:, None], "tanh", variation, gain)
    inner = nodes @ X.T
    energy = (residuals**2).sum(axis=1) / noise**2 + rho * ((xi.T - inner) ** 2).sum(axis=1)
    mass = softmax(np.log(prior) - energy / 2)
    return rho * np.linalg.eigvalsh(np.cov(inner.T, aweights=mass, bias=True))[-1]


def test_the_score_has_its_reference_value():
    coupling = Coupling(TOY_X, TOY_Y, 1, **TOY, rho=6.9)
    draws = coupling.sample_weights(XI, draws=4000, random_state=0)
    assert draws.shape == (4, 4000, 1, 2)
    errors = standard_errors(6.9 * draws[:, :, 0] @ TOY_X.T)
    score = coupling.score(XI, draws=4000, random_state=0)
    assert errors.max() < 0.03
    assert (
        np.abs((score[:, 0] - [-0.8062264738, -0.7789479926, 0.5783199397]) / errors).max() < LIMIT
    )


def test_the_curvature_brackets_its_reference_value():
    assert exact_curvature(TOY_X, TOY_Y, XI, 6.9, **TOY) == pytest.approx(0.6112315414, rel=1e-8)
    found = Coupling(TOY_X, TOY_Y, 1, **TOY, rho=6.9).curvature(XI, draws=3000, random_state=0)
    assert 0.5 < found.lower < 0.6112315414 < found.upper < 0.75
    assert found.lower <= found.estimate <= found.upper
    assert found.verdict == "holds"


@pytest.mark.parametrize("rho", ["certified", 500.0])
def test_two_modes_violate_between_them(rho):
    # One neuron can rise towards either end of a valley, but not towards both.
    X, y = np.array([[1.0, -1.0], [1.0, 0.0], [1.0, 1.0]]), np.array([1.0, -2.0, 1.0])
    scalars = {"variation": 1.0, "gain": 4.0, "noise": 0.4}
    coupling, between = Coupling(X, y, 1, **scalars, rho=rho), np.full((3, 1), -0.3)
    found = coupling.curvature(between, draws=4000, random_state=0)
    assert 1 < found.lower < exact_curvature(X, y, between, coupling.rho, **scalars) < found.upper
    assert found.verdict == "violated"


def test_a_rho_below_the_certified_one_is_flagged():
    with pytest.warns(UserWarning, match="rho=1 is below the certified 2.243"):
        assert Coupling(TOY_X, TOY_Y, 2, **TOY, rho=1).rho == 1


def test_hundreds_of_weights_raise_no_false_alarm():
    # With a flat likelihood the conditional is a truncated normal, for which T < 1 is a theorem.
    rng = np.random.default_rng(0)
    X = np.c_[np.ones(40), rng.uniform(-1, 1, (40, 9))]
    coupling = Coupling(X, np.zeros(40), 30, noise=1e6, rho=100.0)
    xi = coupling.sample_xi(rng.uniform(-0.08, 0.08, (30, 10)), random_state=0)
    found = coupling.curvature(xi, draws=250, random_state=0)
    assert 0.7 < found.lower < 1 < found.upper
    assert found.verdict == "undecided"


def test_the_bounds_cover_the_truth_where_the_sample_eigenvalue_does_not():
    rng = np.random.default_rng(0)
    for _ in range(10):
        draws = rng.normal(size=(4, 200, 30, 10))
        assert np.linalg.eigvalsh(np.cov(draws.reshape(800, -1).T))[-1] > 2
        bounds = largest_variance(draws, ceiling=100)
        assert 0.7 < bounds.lower < 1 < bounds.upper


def test_chains_that_disagree_bound_nothing():
    draws = np.random.default_rng(0).normal(
        [[[[0.0]]], [[[0]]], [[[9]]], [[[9]]]], 1, (4, 200, 1, 1)
    )
    bounds = largest_variance(draws, ceiling=100)
    assert (bounds.lower, bounds.upper) == (0, 100)


def test_xi_is_normal_around_the_inner_products():
    coupling = Coupling(np.tile(TOY_X, (3000, 1)), np.tile(TOY_Y, 3000), 2, **TOY)
    weights = np.array([[0.2, -0.5], [-0.4, 0.3]])
    xi = coupling.sample_xi(weights, random_state=0)
    standard = np.sqrt(coupling.rho) * (xi - np.tile(TOY_X, (3000, 1)) @ weights.T)
    assert coupling.rho == pytest.approx(2.242880204)
    assert abs(standard.mean()) < LIMIT / np.sqrt(xi.size)
    assert abs(standard.var() - 1) < LIMIT * np.sqrt(2 / xi.size)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": [[1, np.nan]] * 3}, r"X\[0, 1\] is NaN"),
        ({"y": [0, np.inf, 0]}, r"y\[1\] is infinity"),
        ({"X": np.empty((0, 2)), "y": []}, "no rows"),
        ({"X": [1, 1, 1]}, r"shape \(3,\)"),
        ({"y": [0, 1]}, "3 rows but y has 2"),
        ({"X": [[1, -2.5]] * 3}, r"Column 1 of X reaches -2.5.*MinMaxScaler"),
        ({"X": [["a", "b"]] * 3}, "array of numbers"),
        ({"n_neurons": 3, "activation": "squared_relu"}, "n_neurons=3 is odd.*such as 4"),
        ({"noise": "learn"}, "noise='learn' is not allowed"),
        ({"rho": 0}, "rho=0 is not allowed"),
    ],
)
def test_bad_arguments_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        Coupling(**{"X": TOY_X, "y": TOY_Y, "n_neurons": 2} | change)


def test_bad_weights_and_xi_are_refused():
    coupling = Coupling(TOY_X, TOY_Y, 2)
    with pytest.raises(ValueError, match=r"Row 1 of weights has l1 norm 1\.5"):
        coupling.sample_xi([[0, 0], [1, -0.5]])
    with pytest.raises(ValueError, match=r"shape \(2, 3\), but needs \(3, 2\)"):
        coupling.score(np.zeros((2, 3)))
    with pytest.raises(ValueError, match="is NaN"):
        coupling.sample_weights(np.full((3, 2), np.nan))
