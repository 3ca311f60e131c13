import subprocess
import sys
import tempfile

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from pystan_mix import NetworkRegressor, StanError
from pystan_mix.engine import scratch, stan
from pystan_mix.engine.parallel import one_blas_thread
from pystan_mix.engine.runner import Runner
from pystan_mix.network.model import Network
from pystan_mix.network.programs import NO_SQUEEZE, direct_data, network_program
from tests.network.exact import TOY_X, TOY_Y


def sample(network, start, tuning=stan.Tuning(), **length):  # noqa: B008
    with Runner() as runner:
        executable, rng = network_program("direct").executable(), np.random.default_rng(0)
        start = {"u": start, "log_scalars": []}
        return stan.sample(
            runner, executable, direct_data(network) | NO_SQUEEZE, start, tuning, rng, **length
        )


def test_data_that_stan_rejects_come_back_with_its_reason():
    with pytest.raises(StanError, match=r"(?s)direct\.stan.*X.* is -2, but must be greater"):
        sample(Network(2 * TOY_X, TOY_Y, 1), np.ones((1, 3)), draws=1)


def test_a_start_that_stan_rejects_comes_back_with_its_reason():
    with pytest.raises(StanError, match=r"(?s)Rejecting initial value.*Initialization failed"):
        sample(Network(TOY_X, TOY_Y, 1), np.zeros((1, 3)), draws=1)


@pytest.mark.parametrize("adapt_metric", [False, True])
def test_a_warm_up_changes_the_metric_only_when_asked(adapt_metric):
    tuning = stan.Tuning(0.01, np.array([1.0, 2.0, 3.0]))
    run = sample(
        Network(TOY_X, TOY_Y, 1),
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
    network, start = Network(TOY_X, TOY_Y, 1), np.ones((1, 3))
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


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_twenty_fits_leave_the_temporary_folder_as_it_was(tmp_path, monkeypatch):
    folder = tmp_path / "tmp, avec été"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    for sampler in ["direct", "gibbs"] * 10:
        model = NetworkRegressor(2, sampler=sampler, chains=2, warmup=2, draws=2, progress=False)
        model.fit(TOY_X, TOY_Y)
    assert not list(folder.iterdir())


MANY_CHAINS = """
import resource
import numpy as np
from pystan_mix.engine.many import transition_each
from pystan_mix.engine.runner import Runner
from pystan_mix.engine.stan import Tuning
from pystan_mix.network.model import Network
from pystan_mix.network.programs import NO_SQUEEZE, direct_data, network_program
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
starts = [{"u": np.ones((1, 3)), "log_scalars": []}] * 240
data, tuning = direct_data(Network(np.eye(2), np.ones(2), 1)) | NO_SQUEEZE, Tuning(0.1, np.ones(3))
with Runner() as runner:
    program, rng = network_program("direct").executable(), np.random.default_rng(0)
    print(len(transition_each(runner, program, data, starts, tuning, rng, 1)[0]))
"""


def test_many_chains_stay_within_the_open_files_that_macos_allows():
    result = subprocess.run([sys.executable, "-c", MANY_CHAINS], capture_output=True)
    assert result.stdout == b"240\n", result.stderr


@pytest.mark.parametrize("output", ["", "echo lp__ > out.csv", "printf 'lp__\\n1,2' > out.csv"])
def test_a_failure_with_status_0_is_a_stan_error_with_its_reason(tmp_path, output):
    program = tmp_path / "direct"
    program.write_text(f"#!/bin/sh\necho 'Posterior is improper.'\n{output}\n")
    program.chmod(0o755)
    data, rng = stan.Data.of(n=1), np.random.default_rng(0)
    with Runner() as runner, pytest.raises(StanError, match=r"(?s)direct\.stan.*improper"):
        stan.sample(runner, program, data, {"u": 1}, stan.Tuning(), rng, draws=0, warmup=1)


def test_the_folder_of_a_job_that_was_killed_is_removed_but_not_one_in_use(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with Runner() as first, first.folder() as in_use:
        (abandoned := tmp_path / "pystan-mix-killed").mkdir()
        (abandoned / "in-use.lock").touch()
        (other := tmp_path / "pystan-mix-notes").mkdir()
        scratch._remove_abandoned.cache_clear()
        with Runner() as second, second.folder():
            assert (in_use.exists(), abandoned.exists()) == (True, False)
    assert list(tmp_path.iterdir()) == [other]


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
