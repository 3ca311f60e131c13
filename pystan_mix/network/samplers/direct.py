"""Hamiltonian Monte Carlo on the posterior itself."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pystan_mix.engine import stan
from pystan_mix.engine.chains import transition_statistics
from pystan_mix.engine.runner import Runner
from pystan_mix.engine.sampler import Draws, Sampler, State, WarmedUp
from pystan_mix.network.coupling.forward import draw_leading
from pystan_mix.network.model import Network
from pystan_mix.network.program import NetworkProgram
from pystan_mix.network.programs import program_of
from pystan_mix.network.samplers.warmup import Warmup
from pystan_mix.network.squeeze import squeeze_matrix, squeezed, unsqueezed

_Z_VARIANCE = 2.0  # of a Laplace variable, and nearly that of z under the posterior of a wide net
# A fixed trajectory lasts about a fifth of the period of a weight under its prior. Where that
# would take many steps, errors build up, and it is cut to as little as an eighth.
_DURATION = 1.2
_LEAST_DURATION = 0.8
_MANY_LEAPFROGS = 100
_LEGS = 2  # of a fixed trajectory
_MEMORY = 6.0  # the duration over which the momentum is forgotten
_CAREFUL = 0.06  # the share of legs with short steps
_FINENESS = 32  # points of a grid to the least sd that it must resolve
_JITTER = 0.2  # so that no fixed length resonates with a period
_TYPICAL_LEAPFROGS = 100  # in a draw, before the warm-up has shown
_DRAW_WORK = 0.002  # nominal seconds; a cheaper draw costs more to keep and check than it tells
_MOST_THINNING = 4  # the draws are nearly independent by then
_ONE_IN = 4  # of the chains starts high
# Numbers that one launch may return, which bounds its memory.
_OUTPUT_LIMIT = 2_000_000


def affordable_depth(network: Network) -> int:
    """Return the tree depth at which a transition takes about 60 ms, kept between 8 and 10."""
    leapfrogs = 0.06 / program_of(network).leapfrog_work()
    return int(np.clip(round(np.log2(leapfrogs)), 8, 10))


class Launched(NamedTuple):
    """What one launch of CmdStan gives."""

    state: State
    free: np.ndarray  # each z
    scalars: np.ndarray  # as a state holds them
    run: stan.Run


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
    starts_high: bool = False  # see `Warmup`

    @property
    def program(self) -> NetworkProgram:
        return program_of(self.network)

    def auto_warmup(self, affordable: float) -> int:
        return 1000  # unless `warmup_work` runs out: the cost of a step cannot be foreseen

    def step_work(
        self, batch_size: int, leapfrogs: float | None = None, state: State | None = None
    ) -> float:
        each = self.program.leapfrog_work(state["scalars"][0] if state else None)
        if leapfrogs is None:
            fixed = round(state["leapfrogs"].mean()) if state else 0
            leapfrogs = fixed * self.thinning(fixed) or min(2**self.max_depth, _TYPICAL_LEAPFROGS)
        return float(leapfrogs * each + self.program.output_work())

    def for_chain(self, number: int) -> "Direct":
        return replace(self, starts_high=number % _ONE_IN == _ONE_IN - 1)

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
        scalars = self.program.drawn_scalars(scalars, run.values)
        prior = self.network.prior
        draws = {
            "weights": prior.to_weights(free),
            "scalars": scalars,
            **transition_statistics(run),
        }
        draws["energy"] = run.statistics["energy"]
        draws["lp"] = run.statistics["lp"] - prior.log_spare(free)
        if self.network.couples:  # drawn forward, xi has the same joint law with w as by Gibbs
            rho = self.network.rho_at(scalars)
            draws["xi_leading"] = draw_leading(rng, self.network, draws["weights"], rho)
            if self.rounds:
                draws["xi_leading"] = _on_grid(draws["xi_leading"], rho.max() ** -0.5 / _FINENESS)
        if self.rounds:
            # The step size resolves the posterior's narrowest direction, so less is not felt.
            weights = draws["weights"]
            step = state["step_size"][0] / prior.width / _FINENESS
            near = _on_grid(weights, step)
            inside = np.abs(near).sum(axis=-1, keepdims=True) <= prior.reach
            draws["weights"] = np.where(inside, near, _on_grid(weights, step, np.trunc))
        return state, {name: values[None] for name, values in draws.items()}

    def with_step_size(self, state: State, step_size: np.ndarray) -> State:
        wanted = np.clip(_MANY_LEAPFROGS, _LEAST_DURATION / step_size, _DURATION / step_size)
        leapfrogs = np.minimum(np.ceil(wanted), 2**self.max_depth - 1).astype(int)
        is_fixed = state["leapfrogs"] > 0
        return state | {"step_size": step_size, "leapfrogs": np.where(is_fixed, leapfrogs, 0)}

    def thinning(self, leapfrogs: int) -> int:
        """Return the transitions to a draw. Keeping every short one costs more than it tells."""
        if not leapfrogs:
            return 1
        wanted = _DRAW_WORK / self.program.leapfrog_work()
        return int(np.clip(round(wanted / leapfrogs), 1, _MOST_THINNING))

    @cached_property
    def _data(self) -> stan.Data:
        return self.program.direct_data()

    def pieces(self, steps: int) -> list[int]:
        """Split a run into launches."""
        longest = max(50, _OUTPUT_LIMIT // int(np.prod(self.network.shape)))
        parts = np.array_split(np.arange(steps), max(1, -(-steps // longest)))
        return [len(part) for part in parts if len(part)]

    def run(
        self, runner: Runner, rng: np.random.Generator, state: State, **length: Any
    ) -> Launched:
        """Launch CmdStan once."""
        network = self.network
        prior = network.prior
        u_shape = network.shape[0], prior.width
        n_free_weights = math.prod(u_shape)
        scalar_metric = state["scalar_metric"][0, network.learned]
        metric = np.r_[np.full(n_free_weights, _Z_VARIANCE), scalar_metric]
        squeeze = squeeze_matrix(network, state["squeeze"][0])
        start = self.program.scalar_start(state["scalars"][0])
        start["u"] = unsqueezed(prior.to_free(rng, state["weights"][0]), squeeze, network.bent)
        run = stan.sample(
            runner,
            self.program.direct.executable(),
            self._data | stan.Data.of(directions=len(squeeze), squeeze=squeeze),
            start,
            self._tuning(state, metric),
            rng,
            **length,
            target_acceptance=self.target_acceptance,
        )
        u = stan.unflatten(run.values[:, :n_free_weights], u_shape)
        free = squeezed(u, squeeze, network.bent)
        scalars = self.program.from_free(run.values[:, n_free_weights : len(metric)])
        moved = {
            "weights": prior.to_weights(free[-1:]),
            "scalars": scalars[-1:],
            "step_size": np.array([run.tuning.step_size]),
        }
        return Launched(state | moved, free, scalars, run)

    def _tuning(self, state: State, metric: np.ndarray) -> stan.Tuning:
        step_size = state["step_size"][0]
        leapfrogs = int(state["leapfrogs"][0])
        leg_duration = step_size * leapfrogs / _LEGS
        return stan.Tuning(
            step_size,
            metric,
            max_depth=self.max_depth,
            leapfrogs=leapfrogs,
            jitter=_JITTER,
            legs=_LEGS,
            persistence=math.exp(-leg_duration / _MEMORY),
            careful=_CAREFUL,
        )


def _on_grid(values: np.ndarray, most: float, rule: Any = np.rint) -> np.ndarray:
    """Round to multiples of a power of two, whose zero bits take no room in a compressed file."""
    step = 2.0 ** np.floor(np.log2(most))
    return rule(values / step) * step
