import numpy as np
import pytest
from scipy import stats

from pystan_mix import theory

TOY = {"y_max": 0.8, "n_neurons": 2, "variation": 1.5, "noise": 0.5**0.5}
ACTIVATIONS = {"tanh": np.tanh, "squared_relu": lambda u: np.maximum(u, 0) ** 2}


def test_rhos_match_high_precision_values():
    assert theory.paper_rho(**TOY) == pytest.approx(3.45, rel=1e-9)
    general = theory.certified_rho(**TOY, gain=1, activation="tanh")
    assert general == pytest.approx(2.242880204, rel=1e-9)
    each = theory.neuron_rhos(
        y_max=0.8, outer_weights=[1, -0.5], gain=3, noise=0.5**0.5, activation="tanh"
    )
    assert each == pytest.approx([31.76694984, 15.88347492], rel=1e-9)


def test_restriction_constants_match_high_precision_values():
    assert theory.restriction_f2(0.01) == pytest.approx(1.124078704, rel=1e-9)
    assert theory.restriction_f1(0.01) == pytest.approx(6.496314815, rel=1e-9)
    rho = theory.restriction_f2(0.01) * theory.paper_rho(**TOY)
    assert rho == pytest.approx(3.878071528, rel=1e-9)
    box = {"n_neurons": 2, "n_inputs": 2, "delta": 0.01}
    tau = theory.restriction_threshold(n_rows=3, rho=rho, **box)
    assert tau == pytest.approx(6.044627843, rel=1e-9)
    assert theory.escape_probability(**box) == pytest.approx(0.002147604994, rel=1e-9)


def test_certified_rho_broadcasts_and_keeps_scalars_plain():
    def rho(variation, gain, noise):
        return theory.certified_rho(
            y_max=1, n_neurons=4, variation=variation, gain=gain, noise=noise, activation="tanh"
        )

    expected = [[rho(v, g, s) for g, s in [(0.5, 1), (3, 2)]] for v in (1, 2)]
    np.testing.assert_allclose(rho([[1], [2]], [0.5, 3], [1, 2]), expected)
    assert type(rho(1, 1, 1)) is float


def top_curvature(w, *, X, y, c, gain, noise, activation, rho):
    """The largest eigenvalue of the Hessian of log p(w | ξ = 0), by finite differences."""

    def log_density(flat):
        z = flat.reshape(*flat.shape[:-1], *w.shape) @ X.T
        residual = y - c @ ACTIVATIONS[activation](gain * z)
        return -0.5 * ((residual**2).sum(-1) / noise**2 + (rho * (z**2).sum(-1)).sum(-1))

    step = 1e-4 * np.eye(w.size)
    corners = [
        a * b * log_density(w.ravel() + a * step[:, None] + b * step)
        for a in (1, -1)
        for b in (1, -1)
    ]
    return np.linalg.eigvalsh(sum(corners) / 4e-8)[-1]


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("gain", [0.5, 3.0])
@pytest.mark.parametrize("c", [[0.5, -0.5], [1.0, -0.2]])
def test_the_conditional_is_concave_at_the_certified_rho_and_not_far_below(activation, gain, c):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.ones(4), rng.uniform(-1, 1, 4)])
    model = {"gain": gain, "noise": 0.5, "activation": activation}
    rho = theory.neuron_rhos(y_max=20, outer_weights=c, **model)
    if c[0] == -c[1]:
        assert rho == pytest.approx(
            theory.certified_rho(y_max=20, n_neurons=2, variation=1, **model)
        )
    points = rng.dirichlet([1, 1, 1], (60, 2))[..., :2] * rng.choice([-1, 1], (60, 2, 2))
    data = {"X": X, "y": np.full(4, 20.0), "c": np.array(c), **model}
    assert max(top_curvature(w, **data, rho=rho) for w in points) < 0
    assert max(top_curvature(w, **data, rho=rho / 2) for w in points) > 0


def test_the_papers_rho_is_too_small_for_squared_relu():
    rho = theory.paper_rho(y_max=10, n_neurons=1, variation=1, noise=1)
    model = {"X": np.ones((1, 1)), "y": 10, "c": np.ones(1), "gain": 1, "noise": 1}
    top = top_curvature(np.array([[0.1]]), **model, activation="squared_relu", rho=rho)
    assert top == pytest.approx(8.94, rel=1e-5)


@pytest.mark.parametrize("n_inputs", [1, 2, 100])
def test_f2_makes_up_for_the_variance_that_restriction_removes(n_inputs):
    # Theorem 6 needs F2 · v ≥ 1, where v is the least variance of a standard normal kept on a
    # set as likely as A. A central interval attains it.
    for delta in np.geomspace(1e-12, 0.999, 60):
        escape = theory.escape_probability(n_neurons=1, n_inputs=n_inputs, delta=delta)
        edge = stats.norm.isf(escape / 2)
        variance = 1 - 2 * edge * stats.norm.pdf(edge) / (1 - escape)
        assert escape < delta
        assert theory.restriction_f2(delta) * variance >= 1


def test_escape_probability_bounds_the_worst_case_within_a_factor_of_two():
    # With x = w = 1, X'ξ has the largest mean and variance allowed and leaves by one side only.
    box = {"n_neurons": 3, "n_inputs": 1, "delta": 0.2}
    tau = theory.restriction_threshold(n_rows=5, rho=2, **box)
    xi = np.random.default_rng(0).normal(1, 2**-0.5, (100_000, 3, 5))
    escaped = ~theory.in_restricted_set(xi @ np.ones((5, 1)), tau)
    one_side = 1 - (1 - theory.escape_probability(**box) / 6) ** 3
    assert abs(escaped.mean() - one_side) < 4 * escaped.std() / np.sqrt(escaped.size)


def test_the_restricted_set_is_a_closed_box():
    assert theory.in_restricted_set([[2, -2]], 2) is True
    stacked = [[[1, -3]], [[1, -3]], [[0, np.nan]]]
    assert theory.in_restricted_set(stacked, [2, 4, 4]).tolist() == [False, True, False]


def test_relaxation_time_is_the_conjectured_bound_when_all_inputs_are_one():
    X = np.ones((7, 3))
    steps = theory.relaxation_steps(rho=5, gram_max=np.linalg.eigvalsh(X.T @ X)[-1], n_inputs=3)
    assert steps == pytest.approx(10.5)
    assert steps == pytest.approx(theory.conjectured_bound(n_rows=7, n_inputs=3, rho=5))


@pytest.mark.parametrize("delta", [0, 1, -0.1, np.nan, None, True, "0.1"])
def test_a_bad_delta_is_refused(delta):
    with pytest.raises(ValueError, match=r"delta=.*between 0 and 1"):
        theory.restriction_f2(delta)


@pytest.mark.parametrize("weights", [[], [[1.0]], [1, np.nan], ["a"]])
def test_bad_outer_weights_are_refused(weights):
    with pytest.raises(ValueError, match="outer_weights"):
        theory.neuron_rhos(y_max=1, outer_weights=weights, gain=1, noise=1, activation="tanh")


def test_a_flat_xt_xi_is_refused():
    with pytest.raises(ValueError, match=r"shape \(2,\)"):
        theory.in_restricted_set([1, 2], 3)
