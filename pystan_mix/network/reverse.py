"""The inner move: NUTS on the reverse conditional p(w | xi), through `conditional.stan`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pystan_mix import theory
from pystan_mix.engine import stan
from pystan_mix.engine.chains import State, transition_statistics
from pystan_mix.engine.runner import Runner
from pystan_mix.network.ball import draw_uniform, to_ball, to_free
from pystan_mix.network.model import Network
from pystan_mix.network.programs import model_data, network_program, unflatten

INNER_DEPTH = 8
TYPICAL_LEAPFROGS = 64
_FIRST_STEP = 0.3


@dataclass(frozen=True, eq=False)
class Condition:
    """What the weights of each of B copies are conditioned on."""

    xi: np.ndarray  # (B, K, rank): the reduced state, see `Network.root`
    rho: np.ndarray  # (B,)
    scalars: np.ndarray  # (B, 3)


# (rng, condition, weights (B, K, d), transitions) -> (transitions, B, K, d). It must leave
# p(w | xi) invariant.
ReverseMove = Callable[[np.random.Generator, Condition, np.ndarray, int], np.ndarray]


def condition_data(network: Network, condition: Condition) -> stan.Data:
    """Return the part of the data of `conditional.stan` that changes between launches."""
    variation, gain, noise = condition.scalars.T
    return stan.Data.of(
        copies=len(condition.rho),
        variation=variation,
        gain=gain,
        noise=noise,
        rho=condition.rho,
        Xt_xi=condition.xi @ network.root,
    )


def _narrowest_variance(network: Network, condition: Condition) -> np.ndarray:
    """Return roughly the least variance of z given xi, for each copy.

    The metric is a multiple of this, so one tuning serves whatever values the scalars take. It
    does not depend on w, which keeps the move exact.
    """
    K, d = network.shape
    variation, gain, noise = condition.scalars.T
    slope = gain if network.activation == "tanh" else gain**2 / 2
    precision = (condition.rho + (variation * slope / noise) ** 2 / K) * network.gram_max
    return (d + 1) ** 2 / (precision + 1 / theory.ball_variance(d))


class Reverse:
    """A `ReverseMove` for one batch. It tunes itself over its first `tuning_calls` calls."""

    def __init__(
        self,
        runner: Runner,
        network: Network,
        state: State,
        *,
        max_depth: int,
        target_acceptance: float,
        tuning_calls: int = 0,
    ) -> None:
        self._runner, self._network = runner, network
        self._executable = network_program("conditional", network.kernel).executable()
        self._data = model_data(network)
        self._max_depth, self._target_acceptance = max_depth, target_acceptance
        tuned = "step_size" in state
        self._step_size = float(state["step_size"][0]) if tuned else _FIRST_STEP
        self._metric = state["input_metric"][0] if tuned else np.ones(network.shape[1] + 1)
        self._tuning_calls, self._calls = tuning_calls, 0
        self._jumps = np.zeros_like(self._metric)
        self.statistics: dict[str, float] = {}  # of the last call

    def __call__(
        self, rng: np.random.Generator, condition: Condition, weights: np.ndarray, transitions: int
    ) -> np.ndarray:
        start = to_free(rng, weights)
        scale = _narrowest_variance(self._network, condition)
        # Unconstrained, an array of matrices lists each matrix in turn, by columns.
        metric = np.outer(scale, self._metric).repeat(self._network.n_neurons)
        run = stan.sample(
            self._runner,
            self._executable,
            self._data | condition_data(self._network, condition),
            {"z": start},
            stan.Tuning(self._step_size, metric, self._max_depth),
            rng,
            draws=transitions,
        )
        free = unflatten(run.values, start.shape)
        each = transition_statistics(run)
        self.statistics = {name: values.max() for name, values in each.items()}
        self.statistics["n_steps"] = each["n_steps"].sum()
        self.statistics["acceptance_rate"] = each["acceptance_rate"].mean()
        if self._calls < self._tuning_calls:
            self._tune(np.square(free[-1] - start) / scale[:, None, None])
        return to_ball(free)

    def tuning(self, copies: int) -> State:
        """Return the step size and the metric, as part of the state of `copies` chains."""
        return {
            "step_size": np.full(copies, self._step_size),
            "input_metric": np.tile(self._metric, (copies, 1)),
        }

    def _tune(self, squared_jumps: np.ndarray) -> None:
        self._calls += 1
        # Robbins-Monro on the logarithm of the step size.
        miss = self.statistics["acceptance_rate"] - self._target_acceptance
        self._step_size *= float(np.exp(miss * min(1.0, 2 * self._calls**-0.6)))
        # A jump between nearly independent draws given xi measures the conditional variance,
        # which the spread of the outer chain would overstate. Neurons are pooled.
        if self._calls > self._tuning_calls // 4:
            self._jumps += squared_jumps.mean(axis=(0, 1))
        if self._calls == self._tuning_calls // 2 >= 20 and self._jumps.all():
            self._metric = self._jumps / np.exp(np.log(self._jumps).mean())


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
    start = to_free(rng, draw_uniform(rng, (1, *network.shape)))
    first_step = _FIRST_STEP * float(np.sqrt(_narrowest_variance(network, condition)[0]))
    run = stan.sample(
        runner,
        network_program("conditional", network.kernel).executable(),
        model_data(network) | condition_data(network, condition),
        {"z": start},
        stan.Tuning(first_step, max_depth=max_depth),
        rng,
        draws=draws,
        warmup=warmup,
        adapt_metric=True,
        digits=12,
    )
    return to_ball(unflatten(run.values[warmup:], start.shape[1:])), run
