"""Hamiltonian Monte Carlo on the posterior itself, through `direct.stan`."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pystan_mix.engine import stan
from pystan_mix.engine.chains import Draws, Sampler, State, WarmedUp, transition_statistics
from pystan_mix.engine.runner import Runner
from pystan_mix.network import programs
from pystan_mix.network.model import Network
from pystan_mix.network.programs import direct_data, leapfrog_work, output_work
from pystan_mix.network.samplers.warmup import Warmup
from pystan_mix.network.squeeze import squeeze_matrix, squeezed, unsqueezed

_Z_VARIANCE = 2.0  # of a Laplace variable, and nearly that of z under the posterior of a wide net
# A fixed trajectory lasts over a quarter of the period of a weight under its prior. Where that
# would take many steps, errors build up, and it is cut to as little as an eighth.
_DURATION, _LEAST_DURATION, _MANY_LEAPFROGS = 1.8, 0.8, 100
_FINENESS = 32  # points of a grid to the least sd that it must resolve
_JITTER = 0.2  # so that no fixed length resonates with a period
_TYPICAL_LEAPFROGS = 100  # in a draw, before the warm-up has shown
_DRAW_WORK = 0.002  # nominal seconds; a cheaper draw costs more to keep and check than it tells
_MOST_THINNING = 4  # the draws are nearly independent by then
# Numbers that one launch may return, which bounds its memory.
_OUTPUT_LIMIT = 2_000_000


def affordable_depth(network: Network) -> int:
    """Return the tree depth at which a transition takes about 60 ms, kept between 8 and 10."""
    return int(np.clip(round(np.log2(0.06 / leapfrog_work(network))), 8, 10))


@dataclass(frozen=True, eq=False)
class Direct(Sampler):
    """A `Sampler` with one chain to a process.

    In its state, "leapfrogs" is the length of a fixed trajectory, or 0 for NUTS.
    """

    network: Network
    max_depth: int
    target_acceptance: float
    trajectory: str = "auto"
    warmup_work: float = math.inf  # nominal seconds for each chain
    progress: bool = True
    rounds: bool = False  # the draws that it returns, though not its state

    def auto_warmup(self, affordable: float) -> int:
        return 1000  # unless `warmup_work` runs out: the cost of a step cannot be foreseen

    def step_work(
        self, batch_size: int, leapfrogs: float | None = None, state: State | None = None
    ) -> float:
        each = leapfrog_work(self.network, state["scalars"][0] if state else None)
        if leapfrogs is None:
            fixed = round(state["leapfrogs"].mean()) if state else 0
            leapfrogs = fixed * self.thinning(fixed) or min(2**self.max_depth, _TYPICAL_LEAPFROGS)
        return float(leapfrogs * each + output_work(self.network))

    def warm_up(
        self, runner: Runner, rng: np.random.Generator, chains: int, steps: int
    ) -> WarmedUp:
        return Warmup(self, runner, rng, steps).run()

    def advance(
        self, runner: Runner, rng: np.random.Generator, state: State, steps: int
    ) -> tuple[State, Draws]:
        thin = self.thinning(state["leapfrogs"][0])
        state, free, scalars, run = self.run(
            runner, rng, state, draws=steps, thin=thin, progress=self.progress
        )
        scalars = programs.drawn_scalars(self.network, scalars, run.values)
        prior = self.network.prior
        draws = {
            "weights": prior.to_weights(free),
            "scalars": scalars,
            **transition_statistics(run),
        }
        draws["energy"] = run.statistics["energy"]
        draws["lp"] = run.statistics["lp"] - prior.log_spare(free)
        if self.network.couples:  # drawn forward, xi has the same joint law with w as by Gibbs
            spread = self.network.rho_at(scalars)[:, None] ** -0.5
            draws["xi_leading"] = rng.normal(draws["weights"] @ self.network.root[0], spread)
            if self.rounds:
                draws["xi_leading"] = _on_grid(draws["xi_leading"], spread.min() / _FINENESS)
        if self.rounds:
            # The step size resolves the posterior's narrowest direction, so less is not felt.
            weights, step = draws["weights"], state["step_size"][0] / prior.width / _FINENESS
            near = _on_grid(weights, step)
            inside = np.abs(near).sum(axis=-1, keepdims=True) <= prior.reach
            draws["weights"] = np.where(inside, near, _on_grid(weights, step, np.trunc))
        return state, {name: values[None] for name, values in draws.items()}

    def with_step_size(self, state: State, step_size: np.ndarray) -> State:
        wanted = np.clip(_MANY_LEAPFROGS, _LEAST_DURATION / step_size, _DURATION / step_size)
        leapfrogs = np.minimum(np.ceil(wanted), 2**self.max_depth - 1).astype(int)
        return state | {"step_size": step_size, "leapfrogs": leapfrogs * (state["leapfrogs"] > 0)}

    def thinning(self, leapfrogs: int) -> int:
        """Return the transitions to a draw. Keeping every short one costs more than it tells."""
        if not leapfrogs:
            return 1
        wanted = _DRAW_WORK / leapfrog_work(self.network)
        return int(np.clip(round(wanted / leapfrogs), 1, _MOST_THINNING))

    @cached_property
    def _data(self) -> stan.Data:
        return direct_data(self.network)

    def pieces(self, steps: int) -> list[int]:
        """Split a run into launches."""
        longest = max(50, _OUTPUT_LIMIT // int(np.prod(self.network.shape)))
        parts = np.array_split(np.arange(steps), max(1, -(-steps // longest)))
        return [len(part) for part in parts if len(part)]

    def run(
        self, runner: Runner, rng: np.random.Generator, state: State, **length: Any
    ) -> tuple[State, np.ndarray, np.ndarray, stan.Run]:
        """Launch CmdStan once. Return the new state, each z, each set of scalars, and the run."""
        network, learned = self.network, self.network.learned
        prior, K = network.prior, network.shape[0]
        size = K * prior.width
        metric = np.r_[np.full(size, _Z_VARIANCE), state["scalar_metric"][0, learned]]
        squeeze = squeeze_matrix(network, state["squeeze"][0])
        leapfrogs = int(state["leapfrogs"][0])
        run = stan.sample(
            runner,
            programs.program_of(network, "direct").executable(),
            self._data | stan.Data.of(directions=len(squeeze), squeeze=squeeze),
            {"u": unsqueezed(prior.to_free(rng, state["weights"][0]), squeeze)}
            | programs.scalar_start(network, state["scalars"][0]),
            stan.Tuning(state["step_size"][0], metric, self.max_depth, leapfrogs, _JITTER),
            rng,
            **length,
            target_acceptance=self.target_acceptance,
        )
        free = squeezed(stan.unflatten(run.values[:, :size], (K, prior.width)), squeeze)
        scalars = network.from_free(run.values[:, size : len(metric)])
        moved = {"weights": prior.to_weights(free[-1:]), "scalars": scalars[-1:]}
        return state | moved | {"step_size": np.array([run.tuning.step_size])}, free, scalars, run


def _on_grid(values: np.ndarray, most: float, rule: Any = np.rint) -> np.ndarray:
    """Round to multiples of a power of two, whose zero bits take no room in a compressed file."""
    step = 2.0 ** np.floor(np.log2(most))
    return rule(values / step) * step
