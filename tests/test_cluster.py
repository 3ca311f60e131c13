"""A real local Dask cluster gives what a local run gives, even if it loses a worker."""

import threading
import time
from contextlib import contextmanager

import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster

from pystan_mix import NetworkRegressor, load
from tests.online.cases import online, wave
from tests.support import run_cli

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:NOT converged")]

X, y = wave(70, inputs=2)
CHAINS = {"n_neurons": 4, "sampler": "direct", "warmup": 100, "draws": 100, "max_depth": 6}
SEQUENCES = {"n_neurons": 2, "variation": [1, 3], "gain": 2, "noise": 0.4, "scale": False}


def chains():
    model = NetworkRegressor(**CHAINS, random_state=0, progress=False).fit(X, y)
    return model.predict_draws(X).ravel()


def variations():
    model = online(**SEQUENCES, particles=32, chains=4).fit(X, y)
    return np.r_[model.forecasts_, model.variation_weights_, model.predict(X)]


@pytest.fixture(scope="module")
def local():
    return {fit: fit() for fit in (chains, variations)}


@pytest.fixture(scope="module")
def cluster(local, tmp_path_factory):
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        local_directory=str(tmp_path_factory.mktemp("workers")),
    ) as started:
        yield started


def tasks_run(cluster):
    return cluster.scheduler.n_tasks


@contextmanager
def losing_a_worker(cluster):
    """Kill one of this cluster's workers while it is running CmdStan."""
    workers = [psutil.Process(nanny.pid) for nanny in cluster.workers.values()]
    killed, finished = [], threading.Event()

    def watch():
        while not (killed or finished.is_set()):
            for worker in workers:
                if not killed and worker.children():
                    worker.kill()
                    killed.append(worker)
            time.sleep(0.01)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()
    assert killed, "the fit ended before a worker could be stopped"


@pytest.mark.parametrize("fit", [chains, variations])
def test_the_cluster_gives_the_local_result(fit, cluster, local):
    before = tasks_run(cluster)
    with Client(cluster):
        np.testing.assert_array_equal(fit(), local[fit])
    assert tasks_run(cluster) >= before + 8


@pytest.mark.parametrize("fit", [chains, variations])
def test_losing_a_worker_changes_nothing(fit, cluster, local):
    with Client(cluster) as client:
        client.wait_for_workers(2, timeout=60)
        with losing_a_worker(cluster):
            np.testing.assert_array_equal(fit(), local[fit])


def test_the_command_line_runs_on_a_scheduler(cluster, local, tmp_path):
    pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y}).to_parquet(tmp_path / "table.parquet")
    settings = SEQUENCES | {"particles": 32, "chains": 4}
    options = [word for name, value in settings.items() for word in ("--set", f"{name}={value}")]
    options += ["--model", "online", "--scheduler", cluster.scheduler_address]
    before = tasks_run(cluster)
    run = run_cli("fit", tmp_path / "table.parquet", "--target", "y", "--out", tmp_path, *options)
    assert run.returncode == 0, run.stderr
    assert tasks_run(cluster) >= before + 8
    np.testing.assert_array_equal(load(tmp_path / "model.nc").forecasts_, local[variations][:70])
