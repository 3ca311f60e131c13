"""Exact alternation of xi | w and w | xi, McDonald & Barron (49) and (53)-(54)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pystan_mix.engine.runner import Runner
from pystan_mix.engine.sampler import Draws, Sampler, State, WarmedUp
from pystan_mix.network.coupling.forward import draw_until_inside, threshold
from pystan_mix.network.coupling.reverse import Reverse, ReverseMove
from pystan_mix.network.model import Network
from pystan_mix.network.program import Condition
from pystan_mix.network.programs import program_of
from pystan_mix.network.samplers.scalars import sweep_work, update_scalars

_TYPICAL_LEAPFROGS = 64  # in a transition
# The metric gives w | xi a period near 2 pi, so this carries w to the far side of its mean.
_REFLECTION = 3.3
# Below so many outer steps to relax, fresh draws of w mix better than reflected ones.
_SLOW_RELAXATION = 5.0


def start(rng: np.random.Generator, network: Network, chains: int) -> State:
    """Return chains at draws from the prior."""
    return {
        "weights": network.prior.draw(rng, chains, network.shape[0]),
        "scalars": program_of(network).draw_scalars(rng, chains),
        "offset": rng.normal(size=(chains, network.n_neurons, len(network.root))),
    }


def gibbs_step(
    rng: np.random.Generator,
    state: State,
    *,
    network: Network,
    reverse: ReverseMove,
    overrelaxation: float = 0.0,
) -> State:
    """Update the learned scalars, then xi, then the weights. The result also holds "xi".

    The state carries xi as its offset sqrt(rho) (xi - X w), which under the joint law is standard
    normal and independent of all else. So the scalars, and rho with them, may move given w alone,
    and the offset may be reflected through zero (Adler 1981) rather than forgotten.
    """
    weights = state["weights"]
    scalars = state["scalars"]
    root = network.root
    if network.learned.any():
        pairs = zip(weights, scalars, strict=True)
        trend = not network.trend_moves_with_weights
        scalars = np.array([update_scalars(rng, network, *pair, trend) for pair in pairs])
    rho = network.rho_at(scalars)
    root_rho = np.sqrt(rho)[:, None, None]
    if network.restrict is None:
        fresh = rng.normal(size=state["offset"].shape)
        offset = np.sqrt(1 - overrelaxation**2) * fresh - overrelaxation * state["offset"]
        xi = weights @ root.T + offset / root_rho
        condition = Condition(xi, rho, scalars)
    else:
        tries = [
            draw_until_inside(rng, root, one, precision, threshold(network, precision))
            for one, precision in zip(weights, rho, strict=True)
        ]
        xi = np.array([each[-1] for each in tries])
        means = np.array([each.mean(axis=0) for each in tries])
        condition = Condition(means, rho * [len(each) for each in tries], scalars)
    weights = reverse(rng, condition, weights, 1)[0]
    offset = root_rho * (xi - weights @ root.T)
    return state | {"weights": weights, "scalars": scalars, "offset": offset, "xi": xi}


@dataclass(frozen=True, eq=False)
class CoupledSampler(Sampler):
    """What the `Sampler`s that call the conditional once per outer step have in common."""

    network: Network
    max_depth: int
    target_acceptance: float

    @property
    def transitions(self) -> int:
        """Inner transitions per outer step."""
        return 1

    @property
    def reflects(self) -> bool:
        """Whether the inner move is one trajectory of half a period, rather than NUTS."""
        return False

    @property
    def duration(self) -> float:
        """That of an inner trajectory, or 0 for NUTS."""
        return _REFLECTION if self.reflects else 0.0

    @property
    def moves_trend(self) -> bool:
        """Whether the inner move takes the trend along."""
        return False

    def step(self, rng: np.random.Generator, state: State, reverse: Reverse) -> State:
        """Take one outer step."""
        raise NotImplementedError

    def batch_size(self, chains: int) -> int:
        program = program_of(self.network)
        if not program.takes_copies:
            return 1
        # Chains of a batch share a trajectory, so R-hat needs at least two batches. Beyond a few
        # launches' worth of inner work, sharing saves nothing and leaves cores idle.
        inner = self.transitions * _TYPICAL_LEAPFROGS * program.leapfrog_work()
        return max(1, min(chains // 2, int(3 * program.launch_work() / inner)))

    def step_work(
        self, batch_size: int, leapfrogs: float | None = None, state: State | None = None
    ) -> float:
        if leapfrogs is None:
            leapfrogs = self.transitions * _TYPICAL_LEAPFROGS
        program = program_of(self.network)
        output = (self.transitions + 2) * program.output_work()
        inner = leapfrogs * program.leapfrog_work() + output
        return float(program.launch_work() + batch_size * (inner + sweep_work(self.network)))

    def advance(
        self, runner: Runner, rng: np.random.Generator, state: State, steps: int
    ) -> tuple[State, Draws]:
        reverse = self.reverse(runner, state)
        chains = len(state["weights"])
        rows = []
        for _ in range(steps):
            state = self.step(rng, state, reverse)
            rows.append(
                {name: np.full(chains, value) for name, value in reverse.statistics.items()}
                | {name: state[name] for name in self.recorded}
                | {"xi_leading": state["xi"][..., 0]}
            )
            runner.advance(chains)
        draws = {name: np.stack([row[name] for row in rows], axis=1) for name in rows[0]}
        draws["lp"] = self.network.log_posterior(draws["weights"], draws["scalars"])
        return state, draws

    @property
    def recorded(self) -> tuple[str, ...]:
        """The parts of the state that are kept at every step."""
        return ("weights", "scalars")

    def reverse(self, runner: Runner, state: State, tuning_calls: int = 0) -> Reverse:
        """Return the inner move, as `state` has it tuned."""
        rejections = 1 - self.target_acceptance
        if self.reflects:  # a rejected reflection turns the outer chain back
            rejections /= 2
        return Reverse(
            runner,
            self.network,
            state,
            max_depth=self.max_depth,
            target_acceptance=1 - rejections,
            duration=self.duration,
            with_trend=self.moves_trend,
            tuning_calls=tuning_calls,
        )


@dataclass(frozen=True, eq=False)
class Gibbs(CoupledSampler):
    """The `Sampler` that repeats `gibbs_step`."""

    overrelaxation: float
    trajectory: str = "auto"

    @cached_property
    def reflects(self) -> bool:
        if self.trajectory != "auto":
            return self.trajectory == "fixed"
        network = self.network
        slow = network.relaxation_steps(float(network.rho_at(network.centre))) > _SLOW_RELAXATION
        return slow and self.overrelaxation > 0 and network.restrict is None

    @property
    def moves_trend(self) -> bool:
        return self.network.trend_moves_with_weights

    def step(self, rng: np.random.Generator, state: State, reverse: Reverse) -> State:
        state = gibbs_step(
            rng,
            state,
            network=self.network,
            reverse=reverse,
            overrelaxation=self.overrelaxation,
        )
        if self.moves_trend:
            state["scalars"] = self.network.with_line(state["scalars"], reverse.trend)
        return state

    def warm_up(
        self, runner: Runner, rng: np.random.Generator, chains: int, steps: int
    ) -> WarmedUp:
        state = start(rng, self.network, chains)
        reverse = self.reverse(runner, state, tuning_calls=steps)
        for _ in range(steps):
            state = self.step(rng, state, reverse)
            runner.advance(chains)
        return WarmedUp(state | reverse.tuning(chains), steps, steps * self.step_work(chains))
