"""Metropolis-adjusted Langevin moves on the marginal of xi, as McDonald & Barron sketch them.

Neither the score (69) nor the ratio p(xi') / p(xi) is known, and a chain that puts estimates in
their place is biased. So the weights stay in the state, and are dragged from xi to xi' through
the conditionals between (Neal 2005, arXiv math/0502099). That is exact for any number of draws.
"""

from dataclasses import dataclass

import numpy as np

from pystan_mix.engine.runner import Runner
from pystan_mix.engine.sampler import State, WarmedUp
from pystan_mix.network.coupling.reverse import ReverseMove
from pystan_mix.network.model import Network
from pystan_mix.network.program import Condition
from pystan_mix.network.programs import program_of
from pystan_mix.network.samplers.gibbs import CoupledSampler, Gibbs
from pystan_mix.network.samplers.scalars import update_scalars

# The step is in units of 1 / rho; a Gibbs step has the spread of 2.
_LARGEST_STEP = 1.0
_LEAST_ACCEPTANCE = 0.5
# Over a quarter of a period, so that successive inner draws err in opposite ways.
_DURATION = 2.2


def _stages(network: Network, inner_draws: int) -> int:
    """Return how many conditionals the weights are dragged through. Few weights need only few."""
    return min(inner_draws, 2 * network.n_neurons * len(network.root))


def mala_step(
    rng: np.random.Generator, state: State, *, network: Network, reverse: ReverseMove
) -> State:
    """Propose xi' from the estimated score, drag the weights there, and accept or reject both.

    The state holds "xi" (B, K, rank), the "weights", the "inner" draws (B, M, K, d) that go on from
    them given xi, and the "outer_step" (B,). The result also holds "outer_acceptance".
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
    path = [state["weights"]]
    for share in np.linspace(0, 1, _stages(network, inner.shape[1]) + 2)[1:-1]:
        between = Condition(xi + share * (proposal - xi), rho, scalars)
        path.append(reverse(rng, between, path[-1], 1)[0])
    arrived = Condition(proposal, rho, scalars)
    proposed = reverse(rng, arrived, path[-1], inner.shape[1]).swapaxes(0, 1)

    # Neal's log ratio is the path's mean of log p(xi' | w) - log p(xi | w), which is linear in w.
    fitted = np.mean(path, axis=0) @ network.root.T
    log_ratio = (squared(xi - fitted) - squared(proposal - fitted)) / 2
    there = squared(proposal - centre(xi, inner))
    back = squared(xi - centre(proposal, proposed))
    log_ratio += (there - back) / (2 * state["outer_step"])
    acceptance = np.exp(np.minimum(log_ratio, 0))
    accepted = (rng.random(len(xi)) < acceptance)[:, None, None]
    return state | {
        "xi": np.where(accepted, proposal, xi),
        "weights": np.where(accepted, path[-1], state["weights"]),
        "inner": np.where(accepted[..., None], proposed, inner),
        "outer_acceptance": acceptance,
    }


@dataclass(frozen=True, eq=False)
class Mala(CoupledSampler):
    """The `Sampler` that repeats `mala_step`. The variation, gain and noise must be fixed."""

    inner_draws: int

    @property
    def transitions(self) -> int:
        return _stages(self.network, self.inner_draws) + self.inner_draws

    def batch_size(self, chains: int) -> int:
        """Chains that shared a trajectory would not each have a reversible inner move."""
        return 1

    def step_work(
        self, batch_size: int, leapfrogs: float | None = None, state: State | None = None
    ) -> float:
        """The `leapfrogs` are those of the inner draws. Each stage of the drag is a launch."""
        stages = _stages(self.network, self.inner_draws)
        if leapfrogs is not None:
            leapfrogs *= 1 + stages / self.inner_draws
        launches = stages * program_of(self.network).launch_work()
        return super().step_work(batch_size, leapfrogs, state) + launches

    @property
    def duration(self) -> float:
        return _DURATION

    @property
    def recorded(self) -> tuple[str, ...]:
        return (*super().recorded, "outer_step", "outer_acceptance")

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
        inner = reverse(rng, condition, state["weights"], self.inner_draws).swapaxes(0, 1)
        return state | {"xi": xi, "inner": inner}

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
        # The variance of the log ratio is about the step times the weights over the draws.
        first_step = min(self.inner_draws / state["xi"][0].size, _LARGEST_STEP)
        state["outer_step"] = np.full(chains, first_step)
        for done in range(1, langevin_steps + 1):
            state = self.step(rng, state, reverse)
            margin = state["outer_acceptance"].mean() - _LEAST_ACCEPTANCE
            larger = state["outer_step"] * np.exp(2 * margin * done**-0.6)
            state["outer_step"] = np.minimum(larger, _LARGEST_STEP)
            runner.advance(chains)
        return WarmedUp(state, steps, steps * self.step_work(chains))
