"""The inner move: HMC on the reverse conditional p(w | xi), through `conditional.stan`."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from pystan_mix.engine import stan
from pystan_mix.engine.chains import transition_statistics
from pystan_mix.engine.runner import Runner
from pystan_mix.engine.sampler import State
from pystan_mix.network.model import Network
from pystan_mix.network.program import Condition, Position
from pystan_mix.network.programs import program_of
from pystan_mix.network.squeeze import squeeze_matrix, squeezed, unsqueezed

INNER_DEPTH = 8  # w given xi is log-concave, and needs no longer trajectories
_FIRST_STEP = 0.1  # only where adaptation starts
# A stronger one gains nothing: the radius ||z||_1 ties the stiff directions to the others.
_STRONGEST_SQUEEZE = 6.0
_JITTER = 0.1


# (rng, condition, weights (B, K, d), transitions) -> (transitions, B, K, d). Each must be
# reversible under p(w | xi).
ReverseMove = Callable[[np.random.Generator, Condition, np.ndarray, int], np.ndarray]


def _geometry(network: Network, condition: Condition) -> tuple[np.ndarray, np.ndarray]:
    """Return each copy's squeeze, and roughly the least variance of u given xi that is left.

    The metric is the latter, so one step size serves whatever values the scalars take. Neither
    depends on w, which keeps the move exact.
    """
    n, d = network.X.shape
    precision = condition.rho + program_of(network).slope_precision(condition.scalars)
    ratios = precision * n * network.prior.variance  # over the prior's, for an input of unit size
    strengths = np.minimum(ratios, _STRONGEST_SQUEEZE)
    leading = network.gram_max / n
    left = (1 + ratios * leading) / (1 + strengths * leading)
    squeezes = np.array([squeeze_matrix(network, strength) for strength in strengths])
    return squeezes, (d + 1) ** 2 * network.prior.variance / left


class _Conditional:
    """The conditional's program and its constant data."""

    def __init__(self, network: Network, with_trend: bool = False) -> None:
        self.network = network
        self.with_trend = with_trend
        self._program = program_of(network)
        self._executable = self._program.conditional.executable()
        self._data = self._program.conditional_data(with_trend)

    def run(
        self,
        runner: Runner,
        rng: np.random.Generator,
        condition: Condition,
        weights: np.ndarray,
        tuning: stan.Tuning,
        **length: Any,
    ) -> tuple[np.ndarray, stan.Run]:
        """Move weights (B, K, d). Return (iteration, B, K, d), and the run."""
        network = self.network
        squeezes, variances = _geometry(network, condition)
        u = unsqueezed(network.prior.to_free(rng, weights), squeezes, network.bent)
        position = Position(weights, u, squeezes)
        data, start = self._program.conditional_launch(condition, position, self.with_trend)
        metric = variances.repeat(u[0].size)
        if self.with_trend:
            # The trend's law is nearly normal, so reflections would never change its size.
            metric = np.r_[metric, np.full(network.shape[1], 0.25 if tuning.leapfrogs else 1)]
        tuning = replace(tuning, inverse_metric=metric)
        run = stan.sample(runner, self._executable, self._data | data, start, tuning, rng, **length)
        free = squeezed(stan.unflatten(run.values[:, : u.size], u.shape), squeezes, network.bent)
        return network.prior.to_weights(free), run


class Reverse:
    """A `ReverseMove` for one batch. It tunes itself over its first `tuning_calls` calls.

    With a `duration`, trajectories have that length instead of NUTS's. `with_trend`, they move a
    single chain's trend too, and leave it in `trend`.
    """

    def __init__(
        self,
        runner: Runner,
        network: Network,
        state: State,
        *,
        max_depth: int,
        target_acceptance: float,
        duration: float = 0.0,
        tuning_calls: int = 0,
        with_trend: bool = False,
    ) -> None:
        self._runner = runner
        self._conditional = _Conditional(network, with_trend)
        self._max_depth = max_depth
        self._target_acceptance = target_acceptance
        self._step_size = float(state["step_size"][0]) if "step_size" in state else _FIRST_STEP
        self._duration = duration
        self._tuning_calls = tuning_calls
        self._calls = 0
        self.statistics: dict[str, float] = {}  # of the last call
        self.trend = np.empty((1, 0))

    def __call__(
        self, rng: np.random.Generator, condition: Condition, weights: np.ndarray, transitions: int
    ) -> np.ndarray:
        step_size = self._step_size
        leapfrogs = min(math.ceil(self._duration / step_size), 2**self._max_depth - 1)
        if leapfrogs:
            step_size = min(step_size, self._duration / leapfrogs)
        tuning = stan.Tuning(step_size, None, self._max_depth, leapfrogs, _JITTER)
        moved, run = self._conditional.run(
            self._runner, rng, condition, weights, tuning, draws=transitions
        )
        if self._conditional.with_trend:
            self.trend = run.values[-1:, -weights.shape[-1] :]
        by_transition = transition_statistics(run)
        self.statistics = {name: values.max() for name, values in by_transition.items()}
        self.statistics["n_steps"] = by_transition["n_steps"].sum()
        self.statistics["acceptance_rate"] = by_transition["acceptance_rate"].mean()
        if self._calls < self._tuning_calls:  # Robbins-Monro on the logarithm
            self._calls += 1
            miss = self.statistics["acceptance_rate"] - self._target_acceptance
            self._step_size *= float(np.exp(miss * min(1.0, 2 * self._calls**-0.6)))
        return moved

    def tuning(self, copies: int) -> State:
        """Return the step size, as part of the state of `copies` chains."""
        return {"step_size": np.full(copies, self._step_size)}


def sample_conditional(
    runner: Runner,
    rng: np.random.Generator,
    network: Network,
    condition: Condition,
    *,
    draws: int,
    warmup: int,
    max_depth: int = 10,
) -> tuple[np.ndarray, stan.Run]:
    """Run one adapted chain on p(w | xi) from a prior draw. Return (draws, K, d), and the run."""
    moved, run = _Conditional(network).run(
        runner,
        rng,
        condition,
        network.prior.draw(rng, 1, network.shape[0]),
        stan.Tuning(_FIRST_STEP, max_depth=max_depth),
        draws=draws,
        warmup=warmup,
    )
    return moved[warmup:, 0], run
