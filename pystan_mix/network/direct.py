"""NUTS on the posterior itself, through `direct.stan`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pystan_mix.engine import stan
from pystan_mix.engine.chains import Draws, State, transition_statistics
from pystan_mix.engine.runner import Runner
from pystan_mix.network.ball import draw_uniform, to_ball, to_free
from pystan_mix.network.model import Network
from pystan_mix.network.programs import direct_data, leapfrog_work, network_program, unflatten

# Shares of the warm-up. Each stage adapts the step size, and all but the last set the metric.
_STAGES = (0.15, 0.25, 0.35, 0.25)
_SHORTEST_STAGED = 100
# Numbers that one launch may write, which bounds the memory spent on parsing them.
_OUTPUT_LIMIT = 2_000_000


def affordable_depth(network: Network) -> int:
    """Return the tree depth at which a transition takes about 30 ms, kept between 8 and 10."""
    return int(np.clip(round(np.log2(0.03 / leapfrog_work(network))), 8, 10))


@dataclass(frozen=True, eq=False)
class Direct:
    """A `Sampler` with one chain to a process."""

    network: Network
    max_depth: int
    target_acceptance: float
    progress: bool = True
    longest_warmup = 1000

    def batch_size(self, chains: int) -> int:
        return 1

    def step_work(self, batch_size: int, leapfrogs: float | None = None) -> float:
        if leapfrogs is None:
            leapfrogs = 2**self.max_depth  # on real tables most trajectories reach the limit
        output = 1e-6 * np.prod(self.network.shape)
        return float(leapfrogs * leapfrog_work(self.network) + output)

    def warm_up(self, runner: Runner, rng: np.random.Generator, chains: int, steps: int) -> State:
        K, d = self.network.shape
        state = {
            "weights": draw_uniform(rng, (1, K, d)),
            "scalars": self.network.draw_scalars(rng, 1),
            "step_size": np.array([0.02]),
            "input_metric": np.full((1, d + 1), 2.0),  # the variance of a Laplace variable
            "scalar_metric": np.full((1, 3), 0.01),
        }
        shares = _STAGES if steps >= _SHORTEST_STAGED else (1.0,)
        lengths = np.diff(np.round(steps * np.cumsum([0, *shares]))).astype(int)
        for stage, length in enumerate(lengths):
            for piece in self._pieces(length):
                state, free, scalars, _ = self._run(runner, rng, state, warmup=piece)
                if stage < len(lengths) - 1:
                    # Neurons are exchangeable, so pooling them estimates the metric from K times
                    # as many draws as Stan's own adaptation would have.
                    late = slice(piece // 3, None)
                    state["input_metric"] = _spread(free[late])[None]
                    state["scalar_metric"] = np.log(scalars[late]).var(axis=0)[None] + 1e-4
        return state

    def advance(
        self, runner: Runner, rng: np.random.Generator, state: State, steps: int
    ) -> tuple[State, Draws]:
        state, free, scalars, run = self._run(runner, rng, state, draws=steps)
        draws = {"weights": to_ball(free), "scalars": scalars, **transition_statistics(run)}
        draws["energy"] = run.statistics["energy"]
        draws["lp"] = self.network.log_posterior(draws["weights"], scalars)
        # Drawn forward, xi has the same joint law with w as under the coupled samplers.
        spread = self.network.rho_at(scalars)[:, None] ** -0.5
        draws["xi_leading"] = rng.normal(draws["weights"] @ self.network.root[0], spread)
        return state, {name: values[None] for name, values in draws.items()}

    @cached_property
    def _data(self) -> stan.Data:
        return direct_data(self.network)

    def _pieces(self, steps: int) -> list[int]:
        longest = max(50, _OUTPUT_LIMIT // int(np.prod(self.network.shape)))
        parts = np.array_split(np.arange(steps), max(1, -(-steps // longest)))
        return [len(part) for part in parts if len(part)]

    def _run(
        self, runner: Runner, rng: np.random.Generator, state: State, **length: Any
    ) -> tuple[State, np.ndarray, np.ndarray, stan.Run]:
        network, learned = self.network, self.network.learned
        K, d = network.shape
        metric = np.r_[state["input_metric"][0].repeat(K), state["scalar_metric"][0, learned]]
        run = stan.sample(
            runner,
            network_program("direct", network.kernel).executable(),
            self._data,
            {
                "z": to_free(rng, state["weights"][0]),
                "log_scalars": np.log(state["scalars"][0, learned]),
            },
            stan.Tuning(state["step_size"][0], metric, self.max_depth),
            rng,
            **{"draws": 0, **length},
            target_acceptance=self.target_acceptance,
            digits=9,  # far finer than any posterior, and twice as quick to write and parse
            progress=self.progress,
        )
        free = unflatten(run.values[:, : K * (d + 1)], (K, d + 1))
        scalars = np.tile(network.centre, (len(free), 1))
        scalars[:, learned] = np.exp(run.values[:, K * (d + 1) :])
        moved = {"weights": to_ball(free[-1:]), "scalars": scalars[-1:]}
        return state | moved | {"step_size": np.array([run.tuning.step_size])}, free, scalars, run


def _spread(free: np.ndarray) -> np.ndarray:
    """Return each input's variance over the draws, averaged over the neurons."""
    return free.var(axis=0).mean(axis=0) + 1e-3
