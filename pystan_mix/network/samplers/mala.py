"""Metropolis-adjusted Langevin moves on the marginal of xi, as McDonald & Barron sketch them.

The score (69) and the ratio p(xi') / p(xi) both come from a finite inner run, so the chain is
approximate. Its error in the variance is of order step / inner draws.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from pystan_mix.engine.runner import Runner
from pystan_mix.engine.sampler import State, WarmedUp
from pystan_mix.network.coupling.reverse import ReverseMove
from pystan_mix.network.model import Network
from pystan_mix.network.program import Condition
from pystan_mix.network.samplers.gibbs import CoupledSampler, Gibbs
from pystan_mix.network.samplers.scalars import update_scalars

# Inner transitions thrown away after xi has moved.
_SETTLING = 4
# The step is in units of 1 / rho; a Gibbs step has the spread of 2.
_LARGEST_STEP = 1.0
_LEAST_ACCEPTANCE = 0.7
_EVEN = 0.5  # the share of their draws that importance weights must keep to be used
# Over a quarter of a period, so that successive inner draws err in opposite ways.
_DURATION = 2.2


def _inner_run(
    rng: np.random.Generator, condition: Condition, state: State, reverse: ReverseMove, draws: int
) -> np.ndarray:
    return reverse(rng, condition, state["weights"], _SETTLING + draws)[_SETTLING:].swapaxes(0, 1)


def _weight_ess(log_weights: np.ndarray) -> np.ndarray:
    """Return Kish's effective sample size of each row, as a share of its length."""
    log_ess = 2 * logsumexp(log_weights, axis=1) - logsumexp(2 * log_weights, axis=1)
    return np.exp(log_ess) / log_weights.shape[1]


def mala_step(
    rng: np.random.Generator, state: State, *, network: Network, reverse: ReverseMove
) -> State:
    """Propose xi' from the estimated score, and accept it by the estimated ratio.

    The state holds "xi" (B, K, rank), the "inner" draws of w given it (B, M, K, d), and the
    "outer_step" (B,). The result also holds "outer_acceptance" and "weight_ess".
    """
    xi = state["xi"]
    inner = state["inner"]
    scalars = state["scalars"]
    rho = network.rho_at(scalars)
    step = state["outer_step"][:, None, None]

    def centre(at: np.ndarray, draws: np.ndarray) -> np.ndarray:
        # Half a step along the score rho (E[Xw | xi] - xi), (69).
        return at + step / 2 * (draws.mean(axis=1) @ network.root.T - at)

    def squared(values: np.ndarray) -> np.ndarray:
        return rho * np.square(values).sum(axis=(1, 2))

    proposal = rng.normal(centre(xi, inner), np.sqrt(step / rho[:, None, None]))
    proposed = _inner_run(rng, Condition(proposal, rho, scalars), state, reverse, inner.shape[1])

    # Both runs are reweighted to the midpoint m: p(m) / p(xi) = E[p(m | w) / p(xi | w) | xi].
    # That has a quarter of the log variance of reweighting one run all the way.
    tilt = rho[:, None, None] * (proposal - xi) @ network.root / 2
    there = np.einsum("bkd,bmkd->bm", tilt, inner)
    back = -np.einsum("bkd,bmkd->bm", tilt, proposed)
    # With many weights the reweighting is uneven. The trapezoid rule on the two scores is then
    # better, since its noise cancels that of the proposal, as a control variate's would.
    evenness = (_weight_ess(there) + _weight_ess(back)) / 2
    reweighted = logsumexp(there, axis=1) - logsumexp(back, axis=1)
    log_ratio = np.where(evenness >= _EVEN, reweighted, (there - back).mean(axis=1))
    log_ratio += (squared(xi) - squared(proposal)) / 2
    log_ratio += (
        squared(proposal - centre(xi, inner)) - squared(xi - centre(proposal, proposed))
    ) / (2 * state["outer_step"])
    acceptance = np.exp(np.minimum(log_ratio, 0))
    accepted = rng.random(len(xi)) < acceptance

    inner = np.where(accepted[:, None, None, None], proposed, inner)
    return state | {
        "xi": np.where(accepted[:, None, None], proposal, xi),
        "inner": inner,
        "weights": inner[:, rng.integers(inner.shape[1])],
        "outer_acceptance": acceptance,
        "weight_ess": evenness,
    }


@dataclass(frozen=True, eq=False)
class Mala(CoupledSampler):
    """The `Sampler` that repeats `mala_step`. The variation, gain and noise must be fixed."""

    inner_draws: int

    @property
    def transitions(self) -> int:
        return _SETTLING + self.inner_draws

    @property
    def duration(self) -> float:
        return _DURATION

    @property
    def recorded(self) -> tuple[str, ...]:
        return (*super().recorded, "outer_step", "outer_acceptance", "weight_ess")

    def step(self, rng: np.random.Generator, state: State, reverse: ReverseMove) -> State:
        network = self.network
        if network.learned.any():  # any trend and terms move given w; xi and the inner run follow
            pairs = zip(state["weights"], state["scalars"], strict=True)
            scalars = np.array([update_scalars(rng, network, *pair) for pair in pairs])
            state = self._coupled(rng, state | {"scalars": scalars}, reverse)
        return mala_step(rng, state, network=network, reverse=reverse)

    def _coupled(self, rng: np.random.Generator, state: State, reverse: ReverseMove) -> State:
        """Draw xi given the weights, and an inner run given it."""
        rho = self.network.rho_at(state["scalars"])
        xi = rng.normal(state["weights"] @ self.network.root.T, rho[:, None, None] ** -0.5)
        condition = Condition(xi, rho, state["scalars"])
        return state | {
            "xi": xi,
            "inner": _inner_run(rng, condition, state, reverse, self.inner_draws),
        }

    def warm_up(
        self, runner: Runner, rng: np.random.Generator, chains: int, steps: int
    ) -> WarmedUp:
        # Gibbs steps reach the posterior and tune the inner move at a fraction of the cost.
        network = self.network
        langevin_steps = steps // 4
        gibbs = Gibbs(network, self.max_depth, self.target_acceptance, overrelaxation=0.0)
        state = gibbs.warm_up(runner, rng, chains, steps - langevin_steps).state
        reverse = self.reverse(runner, state)
        state = self._coupled(rng, state, reverse)
        state["outer_step"] = np.full(chains, state["xi"][0].size ** (-1 / 3))  # as MALA's scales
        for done in range(1, langevin_steps + 1):
            state = self.step(rng, state, reverse)
            margin = state["outer_acceptance"].mean() - _LEAST_ACCEPTANCE
            larger = state["outer_step"] * np.exp(2 * margin * done**-0.6)
            state["outer_step"] = np.minimum(larger, _LARGEST_STEP)
            runner.advance(chains)
        return WarmedUp(state, steps, steps * self.step_work(chains))
