"""The outer steps around an exact inner move, so that an error can only be theirs."""

import numpy as np
import pytest
from scipy.special import softmax

from pystan_mix.network.model import paper_network
from pystan_mix.network.program import Condition
from pystan_mix.network.samplers import gibbs
from pystan_mix.network.samplers.mala import mala_step
from tests.network.exact import TOY, TOY_X, TOY_Y, diamond_grid, network_values
from tests.support import LIMIT, standard_errors, z_scores

# One neuron whose prior is a grid, on which the conditional can be drawn exactly.
NODES, PRIOR = diamond_grid(14)
RESIDUALS = TOY_Y - network_values(TOY_X, NODES[:, None], "tanh", TOY["variation"], TOY["gain"])
LOG_POSTERIOR = np.log(PRIOR) - (RESIDUALS**2).sum(axis=1) / (2 * TOY["noise"] ** 2)


def moments(weights):
    return np.concatenate([weights, weights**2], axis=-1)


TRUTH = softmax(LOG_POSTERIOR) @ moments(NODES)


def exact_reverse(network, rho_factor=1.0):
    def move(rng, condition, weights, transitions):
        gaps = ((condition.xi - NODES @ network.root.T) ** 2).sum(axis=-1)
        mass = softmax(LOG_POSTERIOR - rho_factor * condition.rho[:, None] / 2 * gaps, axis=1)
        uniform = rng.random((transitions, len(mass), 1))
        return NODES[(uniform > mass.cumsum(axis=1)[:, :-1]).sum(axis=-1)][:, :, None]

    return move


def run(step, state, steps, record):
    rng, rows = np.random.default_rng(1), []
    for _ in range(steps):
        state = step(rng, state)
        rows.append(record(state))
    return np.stack(rows[steps // 10 :], axis=1)


def gibbs_errors(network, reverse, overrelaxation=0.0, steps=600):
    def step(rng, state):
        return gibbs.gibbs_step(
            rng, state, network=network, reverse=reverse, overrelaxation=overrelaxation
        )

    start = gibbs.start(np.random.default_rng(0), network, 50)
    draws = run(step, start, steps, lambda state: moments(state["weights"][:, 0]))
    assert standard_errors(draws).max() < 0.006
    return np.abs(z_scores(draws, TRUTH)).max()


@pytest.mark.parametrize("overrelaxation", [0.0, 0.9])
@pytest.mark.parametrize(("rho_factor", "correct"), [(1.0, True), (0.3, False)])
def test_gibbs_is_exact_only_if_both_halves_share_rho(overrelaxation, rho_factor, correct):
    network = paper_network(TOY_X, TOY_Y, 1, **TOY)
    # An over-relaxed xi takes on much of a wrong precision, so the error is small.
    steps = 3000 if overrelaxation else 600
    worst = gibbs_errors(network, exact_reverse(network, rho_factor), overrelaxation, steps)
    assert (worst < LIMIT) == correct, worst


@pytest.mark.parametrize("correct", [True, False])
def test_a_tight_restriction_is_exact_only_if_the_rejections_count(monkeypatch, correct):
    network = paper_network(TOY_X, TOY_Y, 1, **TOY, rho=2.0, restrict=0.1)
    monkeypatch.setattr(gibbs, "threshold", lambda network, rho: 1.0)
    draw, counts = gibbs.draw_until_inside, []

    def counting(*arguments):
        tries = draw(*arguments)
        counts.append(len(tries))
        assert np.abs(tries[-1] @ network.root).max() <= 1.0
        return tries if correct else tries[-1:]

    monkeypatch.setattr(gibbs, "draw_until_inside", counting)
    worst = gibbs_errors(network, exact_reverse(network), steps=500)
    assert np.mean(counts) > 2, "the restriction must bind"
    assert (worst < LIMIT) == correct, worst


def test_mala_matches_the_exact_posterior_at_its_largest_step():
    network = paper_network(TOY_X, TOY_Y, 1, **TOY)
    chains = 30
    state = gibbs.start(np.random.default_rng(0), network, chains) | {
        "xi": np.zeros((chains, 1, 2)),
        "inner": np.zeros((chains, 32, 1, 2)),
        "outer_step": np.ones(chains),
    }
    reverse = exact_reverse(network)

    def step(rng, state):
        return mala_step(rng, state, network=network, reverse=reverse)

    draws = run(step, state, 1500, lambda state: moments(state["weights"][:, 0]))
    assert standard_errors(draws).max() < 0.006
    assert np.abs(z_scores(draws, TRUTH)).max() < LIMIT


@pytest.mark.parametrize("memory", [0.0, 0.8, -0.6])
def test_mala_with_many_weights_is_exact_however_poor_its_inner_run(memory):
    # With w ~ Normal(0, 1), X = I and rho = 1, xi is Normal(0, 2) in each of Kd = 24 dimensions.
    network = paper_network(np.eye(4), np.zeros(4), 6, rho=1.0, noise=1e6)
    chains = 200

    def reverse(rng, condition, weights, transitions):
        mean = condition.xi @ network.root / 2
        draws = []
        for _ in range(transitions):
            weights = rng.normal(mean + memory * (weights - mean), ((1 - memory**2) / 2) ** 0.5)
            draws.append(weights)
        return np.array(draws)

    def step(rng, state):
        return mala_step(rng, state, network=network, reverse=reverse)

    rng = np.random.default_rng(0)
    weights = rng.normal(size=(chains, 6, 4))
    xi = rng.normal(weights @ network.root.T)
    state = gibbs.start(rng, network, chains) | {
        "weights": weights,
        "xi": xi,
        "inner": reverse(rng, Condition(xi, None, None), weights, 4).swapaxes(0, 1),
        "outer_step": np.full(chains, 0.3),
    }

    def record(state):
        squares = np.square([state["xi"], state["weights"]]).mean(axis=(2, 3))
        return np.column_stack([*squares, state["outer_acceptance"]])

    draws = run(step, state, 2000, record)
    assert draws[..., 2].mean() > 0.2
    assert standard_errors(draws[..., 0]) < 0.01
    assert np.abs(z_scores(draws[..., :2], [2.0, 1.0])).max() < LIMIT
