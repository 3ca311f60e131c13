"""Tune the direct sampler.

A chain stays with NUTS while its trajectories turn back sooner than fixed ones would end. Otherwise
it changes to those, which carry it further for the same gradients.

From the prior, a network creeps up to the least size that explains the rows. All such chains can
agree there, and miss a mode in which a large and sharp network fits those rows far better. So some
start high: their variation and gain are held large while the weights fit, and are then let go. If
there is no such mode they come down to the others, and if there is, R-hat shows it.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pystan_mix.engine import stan
from pystan_mix.engine.runner import Runner
from pystan_mix.engine.sampler import State, WarmedUp

# What a chain needs to get near the posterior of a large table, whatever the budget.
_FEWEST_LEAPFROGS = 4000
_STRONGEST_SQUEEZE = 10.0  # it also slows all that the data leave free in those directions
# Given the weights a scalar can hardly move, so a short run understates its spread.
_SCALAR_METRIC_FLOOR = 0.03
_WIDENING = 2.0  # of a scalar's variance in the metric, for the same reason
_HARMLESS_TURN = 0.25  # radians of a scalar's oscillation in a step, which add little to its error

# Where NUTS's stages end. Each adapts the step size; all but the last, the metric.
_STAGES = (0.05, 0.15, 0.4, 0.75, 1.0)
_SHORTEST_STAGED = 100
_TRIAL_DEPTH = 7  # NUTS is given up if it mostly goes this deep

# A high start has these multiples of √K as its variation, and of √d as its gain. Under the prior,
# the network's sd is then about 8, and that of a neuron's argument about 5.
_HIGH_VARIATION = 8.0
_HIGH_GAIN = 5.0
_HELD_SHARE = 0.08  # of the warm-up
_HELD_DEPTH = 6

_ROUNDS = 40  # launches over a whole warm-up; the step size is adapted between them


@dataclass
class Warmup:
    """One chain's warm-up. It ends when its steps, which are transitions, or its work run out."""

    sampler: Any  # a `Direct`, which calls this
    runner: Runner
    rng: np.random.Generator
    steps: int
    steps_done: int = 0
    work_done: float = 0.0

    def run(self) -> WarmedUp:
        """Start from the prior."""
        network = self.sampler.network
        scalars = self.sampler.program.draw_scalars(self.rng, 1)[0]
        high = self._high_scalars()
        for place, value in high.items():
            scalars[place] = max(scalars[place], value)
        return self.run_from(network.prior.draw(self.rng, network.shape[0]), scalars, list(high))

    def run_from(self, weights: np.ndarray, scalars: np.ndarray, held: list[int]) -> WarmedUp:
        """Start at a point. The scalars in the `held` places stay there at first."""
        state = {
            "weights": weights[None],
            "scalars": scalars[None],
            "step_size": np.array([0.02]),
            "scalar_metric": np.full((1, len(scalars)), 0.01),
            "squeeze": np.array([self._strength(scalars)]),
            "leapfrogs": np.array([0]),
        }
        if held:
            state = self._holding(state, held)
        state = self._nuts(state)
        if state["leapfrogs"][0]:
            state = self._fixed(state)
        return WarmedUp(state, self.steps_done, self.work_done)

    def _high_scalars(self) -> dict[int, float]:
        """Return those of a high start, by their places. The squared ReLU has no sharpness."""
        network = self.sampler.network
        has_time = self.steps >= _SHORTEST_STAGED
        if not (self.sampler.starts_high and has_time and network.activation == "tanh"):
            return {}
        variation = _HIGH_VARIATION * math.sqrt(network.n_neurons)
        gain = min(_HIGH_GAIN * math.sqrt(network.shape[1]), network.gain_ceiling or math.inf)
        high: dict[int, float] = {}
        for index, function in enumerate(network.family.functions):
            if function.is_main:
                high |= {2 * index: variation, 2 * index + 1: gain}
        return {place: value for place, value in high.items() if network.learned[place]}

    def _holding(self, state: State, held: list[int]) -> State:
        """Move all but those scalars, which a tiny variance in the metric holds still."""
        nuts = replace(self.sampler, max_depth=min(self.sampler.max_depth, _HELD_DEPTH))
        metric = state["scalar_metric"].copy()
        metric[0, held] = 1e-10
        wanted = self._steps_until(_HELD_SHARE, nuts.step_work(1, 2.0**nuts.max_depth, state))
        length = max(round(wanted), 10)
        start = state | {"scalar_metric": metric}
        moved, _, _, run = nuts.run(self.runner, self.rng, start, draws=0, warmup=length)
        self._spend(moved, length, run)
        return moved | {"scalar_metric": state["scalar_metric"]}

    def _nuts(self, state: State) -> State:
        """Let CmdStan adapt NUTS in stages, until the warm-up ends or NUTS is given up."""
        nuts = self.sampler
        trajectory = nuts.trajectory
        staged = self.steps >= _SHORTEST_STAGED
        on_trial = trajectory == "fixed" or (trajectory == "auto" and staged)
        ends: tuple[float, ...] = (1.0,)
        if on_trial:
            nuts = replace(nuts, max_depth=min(nuts.max_depth, _TRIAL_DEPTH))
            ends = (0.5, 1.0)
        if staged:
            ends = _STAGES
        leapfrogs = 2.0**nuts.max_depth
        for end in ends:
            wanted = self._steps_until(end, nuts.step_work(1, leapfrogs, state))
            # Adapting takes some steps, however little work is allowed.
            length = round(min(max(wanted, 10), self.steps - self.steps_done))
            for piece in nuts.pieces(length):
                state, _, scalars, run = nuts.run(
                    self.runner, self.rng, state, draws=0, warmup=piece
                )
                self._spend(state, piece, run)
                late = slice(piece // 3, None)
                leapfrogs = run.statistics["n_steps"][late].mean()
                if staged and end < 1:
                    state = self._with_metric(state, scalars[late])
            fixed = self._with_step_size(state, state["step_size"][0])
            turns = leapfrogs < min(0.75 * 2**_TRIAL_DEPTH, fixed["leapfrogs"][0])
            if trajectory == "fixed" or (on_trial and end < 1 and not turns):
                return fixed
        return state

    def _fixed(self, state: State) -> State:
        """Adapt between launches: CmdStan would keep the duration, however many steps it took."""
        sampler = self.sampler
        visited = []  # the scalars of each launch
        settled = []  # the step sizes of the last launches
        while self._share < 1 - 1e-9:
            share = self._share
            leapfrogs = state["leapfrogs"][0]
            step_work = sampler.step_work(1, leapfrogs, state)
            wanted = self._steps_until(min(share + 1 / _ROUNDS, 1), step_work)
            count = sampler.pieces(max(math.ceil(wanted - 1e-9), 1))[0]
            state, _, scalars, run = sampler.run(self.runner, self.rng, state, draws=count)
            self._spend(state, count, run)
            visited.append(scalars)
            # Robbins-Monro on the logarithm. Too long a step stops the chain dead, so the gain
            # stays high while the posterior is still narrowing.
            miss = run.statistics["acceptance_rate"].mean() - sampler.target_acceptance
            step_size = state["step_size"][0] * np.exp(miss * (1.0 if share < 0.6 else 0.5))
            state = self._with_step_size(state, step_size)
            if share < 0.75:
                state = self._with_metric(state, np.concatenate(visited[len(visited) // 2 :]))
            else:
                settled.append(step_size)
        return self._with_step_size(state, np.exp(np.log(settled).mean())) if settled else state

    @property
    def _work(self) -> float:
        return max(
            self.sampler.warmup_work, _FEWEST_LEAPFROGS * self.sampler.program.leapfrog_work()
        )

    @property
    def _share(self) -> float:
        if not self.steps:
            return 1.0
        return max(self.steps_done / self.steps, self.work_done / self._work)

    def _steps_until(self, share: float, step_work: float) -> float:
        by_work = (share * self._work - self.work_done) / step_work
        return min(share * self.steps - self.steps_done, by_work)

    def _spend(self, state: State, steps: int, run: stan.Run) -> None:
        shown = round(self._share * self.steps)
        self.steps_done += steps
        each = self.sampler.step_work(1, run.statistics["n_steps"].mean(), state)
        self.work_done += self.sampler.program.launch_work() + len(run.values) * each
        if self.sampler.progress:
            self.runner.advance(max(round(min(self._share, 1) * self.steps) - shown, 0))

    def _with_step_size(self, state: State, step_size: float) -> State:
        fixed = state | {"leapfrogs": np.ones(1, int)}
        return self.sampler.with_step_size(fixed, np.array([step_size]))

    def _with_metric(self, state: State, scalars: np.ndarray) -> State:
        """Fit the metric to recent draws of the scalars."""
        program = self.sampler.program
        precisions = program.precisions(scalars[-1])
        spread = program.to_free(scalars).var(axis=0)
        harmless = (_HARMLESS_TURN / state["step_size"][0]) ** 2 / precisions
        floor = np.maximum(_SCALAR_METRIC_FLOOR, 1 / precisions)
        metric = np.maximum(_WIDENING * spread, np.minimum(harmless, floor))
        return state | {
            "scalar_metric": metric[None],
            "squeeze": np.array([self._strength(scalars[-1])]),
        }

    def _strength(self, scalars: np.ndarray) -> float:
        """Return the likelihood's precision over the prior's, along an input of unit size."""
        network = self.sampler.network
        ratio = self.sampler.program.slope_precision(scalars) * network.prior.variance
        return min(float(ratio) * len(network.y), _STRONGEST_SQUEEZE)
