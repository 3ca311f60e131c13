import tempfile

import numpy as np
import psutil
import pytest
from cmdstanpy import CmdStanModel
from threadpoolctl import threadpool_info, threadpool_limits

from pystan_mix import NetworkRegressor, StanError
from pystan_mix.engine import stan
from pystan_mix.engine.build import kernel_program
from pystan_mix.engine.parallel import one_blas_thread
from pystan_mix.engine.runner import Runner
from pystan_mix.network.model import paper_network
from pystan_mix.network.programs import program_of
from tests.network.exact import TOY, TOY_X, TOY_Y, diamond_grid, network_values
from tests.support import LIMIT, z_scores


def sample(network, start, tuning=stan.Tuning(), **length):  # noqa: B008
    program = program_of(network)
    data = program.direct_data() | stan.Data.of(directions=0, squeeze=[])
    start = {"u": start, "log_scalars": []}
    rng = np.random.default_rng(0)
    with Runner() as runner:
        return stan.sample(runner, program.direct.executable(), data, start, tuning, rng, **length)


def test_data_that_stan_rejects_come_back_with_its_reason():
    with pytest.raises(StanError, match=r"(?s)direct\.stan.*X.* is -2, but must be greater"):
        sample(paper_network(2 * TOY_X, TOY_Y, 1), np.ones((1, 3)), draws=1)


def test_a_start_that_stan_rejects_comes_back_with_its_reason():
    with pytest.raises(StanError, match=r"(?s)Rejecting initial value.*Initialization failed"):
        sample(paper_network(TOY_X, TOY_Y, 1), np.zeros((1, 3)), draws=1)


@pytest.mark.parametrize("adapt_metric", [False, True])
def test_a_warm_up_changes_the_metric_only_when_asked(adapt_metric):
    tuning = stan.Tuning(0.01, np.array([1.0, 2.0, 3.0]))
    run = sample(
        paper_network(TOY_X, TOY_Y, 1),
        np.ones((1, 3)),
        tuning,
        draws=5,
        warmup=200,
        adapt_metric=adapt_metric,
    )
    assert run.values.shape == (205, 3)
    assert run.tuning.step_size > 0.05
    assert np.array_equal(run.tuning.inverse_metric, [1, 2, 3]) != adapt_metric


def test_a_fixed_trajectory_has_the_stated_length_and_thinning_keeps_the_stated_draws():
    # With so small a step the path is straight, so the distance is proportional to the steps.
    network = paper_network(TOY_X, TOY_Y, 1)
    start = np.ones((1, 3))
    one, seven = (
        sample(network, start, stan.Tuning(1e-6, np.ones(3), leapfrogs=count), draws=1).values - 1
        for count in (1, 7)
    )
    assert seven == pytest.approx(7 * one, rel=1e-3)
    tuning = stan.Tuning(0.1, np.ones(3), leapfrogs=5, jitter=0.2)
    every, thinned = (
        sample(network, start, tuning, draws=10),
        sample(network, start, tuning, draws=4, thin=3),
    )
    assert np.array_equal(thinned.values, every.values[::3])
    assert list(thinned.statistics["n_steps"]) == [15] * 4
    assert not every.statistics["diverging"].any()
    wild = sample(network, start, stan.Tuning(1e3, np.ones(3), leapfrogs=5), draws=5)
    assert wild.statistics["diverging"].all()


def test_legs_share_out_the_steps_and_keep_the_stated_part_of_the_momentum():
    network = paper_network(TOY_X, TOY_Y, 1)
    start = np.ones((1, 3))

    def moves(draws, **legs):
        tuning = stan.Tuning(1e-8, np.ones(3), leapfrogs=7, **legs)
        return np.diff(sample(network, start, tuning, draws=draws).values, axis=0, prepend=1)

    straight = moves(4, legs=3, persistence=1.0)
    assert straight == pytest.approx(np.tile(moves(1), (4, 1)), rel=1e-3)
    velocities = moves(4000, persistence=0.8) / 7e-8
    products = velocities[1:] * velocities[:-1]
    assert np.abs(z_scores(products[None], 0.8)).max() < LIMIT
    assert np.abs(z_scores(velocities[None] ** 2, 1.0)).max() < LIMIT


def test_legs_that_are_often_rejected_leave_the_posterior_as_quadrature_has_it():
    nodes, prior = diamond_grid()
    f = network_values(TOY_X, nodes[:, None], "tanh", TOY["variation"], TOY["gain"])
    mass = prior * np.exp(-np.square((TOY_Y - f) / TOY["noise"]).sum(axis=1) / 2)
    expected = mass @ np.hstack([nodes, nodes**2]) / mass.sum()

    legs = {"legs": 2, "persistence": 0.95, "careful": 0.1}
    tuning = stan.Tuning(0.4, np.ones(3), leapfrogs=4, jitter=0.2, **legs)
    run = sample(paper_network(TOY_X, TOY_Y, 1, **TOY), np.ones((1, 3)), tuning, draws=100_000)
    weights = run.values[:, :2] / np.abs(run.values).sum(axis=1, keepdims=True)
    assert run.statistics["acceptance_rate"].mean() < 0.6
    is_careful = run.statistics["step_size"] < 0.2
    assert abs(z_scores(1.0 * is_careful[None], 0.1)) < LIMIT
    assert np.abs(z_scores(np.hstack([weights, weights**2])[None], expected)).max() < LIMIT


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_twenty_fits_leave_no_file_and_no_process(tmp_path, monkeypatch):
    folder = tmp_path / "tmp, avec été"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    me = psutil.Process()
    before = me.children(), me.num_fds()
    for sampler in ["direct", "gibbs"] * 10:
        model = NetworkRegressor(2, sampler=sampler, chains=2, warmup=2, draws=2, progress=False)
        model.fit(TOY_X, TOY_Y)
    assert not list(folder.iterdir())
    assert me.children() == before[0]
    assert me.num_fds() <= before[1]


@pytest.mark.parametrize("warmup", [0, 160])
def test_a_resident_program_draws_what_cmdstans_own_command_does(warmup, tmp_path):
    data = {"n": 3, "d": 2, "K": 1, "X": TOY_X, "y": TOY_Y, "signs": [1], "activation": 1}
    data |= {"learn": [0, 0, 1], "centre": [1.5, 1, 0.7], "prior_log_sd": 1.5, "gain_penalty": 0}
    data |= {"directions": 0, "squeeze": [], "radius_shape": 48, "tolerance": 0, "last_power": 1}
    data |= {"laplace": 0, "bend": 0}
    start, executable = (
        {"u": [[1, 2, 3]], "log_scalars": [0]},
        kernel_program("direct").executable(),
    )
    theirs = CmdStanModel(exe_file=executable).sample(
        data,
        chains=1,
        inits=start,
        seed=int(np.random.default_rng(0).integers(2**32)),
        step_size=0.25,
        iter_warmup=warmup,
        iter_sampling=20,
        adapt_engaged=bool(warmup),
        sig_figs=17,
        show_progress=False,
        output_dir=tmp_path,
    )
    with Runner() as runner:
        for _ in range(2):  # the second is by a process that has already answered
            arguments = stan.Data.of(**data), start, stan.Tuning(0.25), np.random.default_rng(0)
            ours = stan.sample(
                runner, executable, *arguments, draws=20, warmup=warmup, adapt_metric=True
            )
            table = np.column_stack([*ours.statistics.values(), ours.values])
            assert table[warmup:] == pytest.approx(theirs.draws()[:, 0], rel=1e-12)
        assert [child.name() for child in psutil.Process().children()].count("direct") == 1


@pytest.mark.parametrize("ending", ["exit 0", "exit 3", "printf half", "kill -9 $$"])
def test_a_program_that_ends_early_is_a_stan_error_with_its_reason(tmp_path, ending):
    program = tmp_path / "direct"
    program.write_text(f"#!/bin/sh\necho 'Posterior is improper.' >&2\n{ending}\n")
    program.chmod(0o755)
    data, rng = stan.Data.of(X=np.ones(10**5)), np.random.default_rng(0)
    with Runner() as runner, pytest.raises(StanError, match=r"(?s)direct\.stan.*improper"):
        stan.sample(runner, program, data, {"u": 1}, stan.Tuning(), rng, draws=0, warmup=1)


def test_overlapping_limits_on_blas_end_where_they_began():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info()}

    with threadpool_limits(2):
        before, first, second = threads(), one_blas_thread(), one_blas_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert threads() == {1}
        second.__exit__(None, None, None)
        assert threads() == before == {2}
