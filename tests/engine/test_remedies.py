"""What an automatic run does by itself about divergences, slow chains and a large file."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from pystan_mix import NetworkRegressor, load
from pystan_mix.engine import chains as engine
from pystan_mix.engine.runner import Runner
from pystan_mix.network import posterior, settings

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
PLAN = engine.Plan(2, "auto", "auto", "auto", effort=10 / engine.AUTO_WORK)  # 5,000 steps a chain


@dataclass
class Counter(engine.Sampler):
    """Its draws are the numbers of its steps, and they diverge if the step size is over `safe`."""

    safe: float = 1.0
    size: int = 1

    def step_work(self, batch_size, leapfrogs=None, state=None):
        return 1e-3

    def warm_up(self, runner, rng, chains, steps):
        return engine.WarmedUp({"at": np.zeros(1), "step_size": np.ones(1)}, steps, 0.0)

    def advance(self, runner, rng, state, steps):
        at = state["at"][:, None] + np.arange(1, steps + 1)
        draws = {"at": at, "n_steps": np.ones_like(at), "load": np.zeros((1, steps, self.size))}
        diverging = np.full(at.shape, state["step_size"][0] > self.safe)
        return state | {"at": at[:, -1]}, draws | {"diverging": diverging}


def run(sampler, plan, needed, chains=None, remedy=False):
    def look(chains):
        return needed / np.ptp(chains.draws()["at"]), remedy

    with Runner(1) as runner:
        chains = chains or engine.warm_up(runner, sampler, plan, 0)
        engine.sample(runner, sampler, plan, chains, look)
    return chains


def test_divergences_halve_the_step_and_discard_the_draws_before():
    chains = run(Counter(safe=0.3), PLAN, 400)
    assert (chains.record.halvings, chains.record.stopped) == (2, "verdict")
    assert list(chains.state["step_size"]) == [0.25, 0.25]
    assert not chains.draws()["diverging"].any()
    assert chains.draws()["at"].min() == 1001
    assert run(Counter(safe=0), PLAN, 400).record.halvings == 3
    assert run(Counter(safe=0), replace(PLAN, warmup=10), 400).record.halvings == 0


def test_an_extension_keeps_every_earlier_draw(monkeypatch):
    monkeypatch.setattr(engine, "_KEPT_NUMBERS", 1e4)
    chains = run(Counter(), PLAN, 400)
    before = chains.draws()["at"]
    engine.reopen(chains.record, PLAN)
    after = run(Counter(safe=0), PLAN, 3000, chains).draws()["at"]
    assert after.shape[1] > 3000
    assert np.array_equal(after[:, : before.shape[1]], before)


@pytest.mark.parametrize(
    ("patience", "remedy", "needed", "stopped", "most_budgets"),
    [
        (1, False, 12_000, "max_time", 1.2),
        (4, False, 12_000, "verdict", 4),
        (2, False, 14_000, "max_time", 2.2),
        (4, False, 10**6, "stuck", 0.2),
        (4, True, 12_000, "remedy", 0.2),
    ],
)
def test_only_a_run_that_is_on_course_goes_past_its_budget(
    patience, remedy, needed, stopped, most_budgets
):
    record = run(Counter(size=300), replace(PLAN, patience=patience), needed, remedy=remedy).record
    assert record.stopped == stopped
    assert record.work <= most_budgets * PLAN.budget


def test_a_model_is_not_changed_for_a_dearer_one_that_the_budget_could_not_run():
    poor = replace(PLAN, effort=PLAN.effort / 10, patience=4)
    assert run(Counter(), poor, 10**6, remedy=True).record.stopped == "stuck"


def test_a_long_run_is_thinned_evenly():
    chains = run(Counter(size=5000), PLAN, 4000)
    assert 400 <= chains.record.draws == chains.draws()["at"].shape[1] <= 800
    assert set(np.diff(chains.draws()["at"]).ravel()) == {chains.record.thinning}


@pytest.mark.slow
def test_a_network_whose_chains_disagree_widens_and_says_so(monkeypatch, tmp_path):
    monkeypatch.setattr(settings, "auto_width", lambda rows: 1)
    monkeypatch.setattr(posterior, "WIDEST", 16)
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, 150)  # mirrored, so that one neuron has two equal modes
    X, y = np.r_[x, -x][:, None], np.tile(rng.normal(np.cos(3 * x), 0.4), 2)
    model = NetworkRegressor(chains=10, effort=0.15, random_state=0, progress=False)
    model.fit(X, y, checkpoint=tmp_path / "model.nc")
    assert model.n_neurons_ > 1
    assert model.datatree_["posterior"].sizes["neuron"] == model.n_neurons_
    saved = load(tmp_path / "model.nc")
    assert "widened from 1 neuron" in " ".join(saved.diagnose().notes)
    assert np.array_equal(saved.predict(X), model.predict(X))
    weights = saved.datatree_["posterior"]["weights"].to_numpy()
    assert np.abs(weights).sum(axis=-1).max() <= 1
    assert not (weights * 2**30 % 1).any(), "they are kept on a grid, so that the file is small"
