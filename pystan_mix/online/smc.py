"""Sequential Monte Carlo over the rows (Chopin 2002), in groups that never exchange particles.

Every row has its own random stream in every group, so the result does not depend on how the rows
are split between calls, nor on who runs a group.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pystan_mix.engine.runner import Runner
from pystan_mix.network.model import Network
from pystan_mix.network.neurons import activate, evaluate
from pystan_mix.online.cloud import Cloud, State, systematic
from pystan_mix.online.forecasts import log_likelihood, moments, normalise
from pystan_mix.settings import stream

# Effective sample sizes, as shares of a group: resample below the first, temper a row that would
# go below the second, and end each stage of it at the third.
RESAMPLE_BELOW, TEMPER_BELOW, _STAGE_END = 0.5, 0.25, 0.35
MOST_STAGES = 50
_FIRST_STEP = 0.5
_TALLIES = ("moves", "tempered_rows", "collapsed_rows")


class Moves(Protocol):
    """The prior of the weights, and a Markov kernel for the particles of one value of V."""

    @property
    def network(self) -> Network:
        """The model, with all the rows."""

    def draw_prior(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Return (count, K, d) weights."""

    def move(
        self, runner: Runner, rng: np.random.Generator, group: State, rows: int, power: float
    ) -> State:
        """Return new "weights" and "scalars", and any tuning.

        The move holds invariant the posterior of the first `rows`, the last to that `power`.
        """


@dataclass(frozen=True, eq=False)
class Smc:
    """A `PosteriorSequence` whose state has the axes (variation, group, ...).

    The Cesàro average is a reservoir: each of its slots holds a draw from p_n for a uniform n,
    which it records, so that it can be weighted by the probability that its V had then.
    """

    moves: Sequence[Moves]  # one for each value of V
    seed: int
    groups: int
    particles: int  # in a group
    slots: int  # in a group's reservoir

    def start(self) -> State:
        return self._joined([self._start_group(*place) for place in self._places()])

    def advance(
        self, runner: Runner, state: State, first: int, last: int
    ) -> tuple[State, np.ndarray, np.ndarray]:
        jobs = [
            (place, {name: part[place] for name, part in state.items()}, first, last)
            for place in self._places()
        ]
        results = runner.map(self._advance_group, jobs)
        records = np.stack([record for _, record in results], axis=-1)
        records = records.reshape(*records.shape[:2], len(self.moves), self.groups)
        return self._joined([group for group, _ in results]), records[:-1], records[-1]

    def cloud(
        self, state: State, variation_shares: np.ndarray, average: str, most: int | None = None
    ) -> Cloud:
        if average == "last":
            weights, scalars = state["weights"], state["scalars"]
            shares = np.exp(state["log_weights"]) * variation_shares[-1][:, None, None]
        else:
            weights, scalars = state["kept_weights"], state["kept_scalars"]
            shares = variation_shares[state["kept_step"], np.arange(len(self.moves))[:, None, None]]
        shares = np.where(shares > 1e-16 * shares.sum(), shares, 0)
        if most and np.count_nonzero(shares) > most:
            chosen = systematic(shares.ravel(), most, 0.5)
            shares = np.bincount(chosen, minlength=shares.size).reshape(shares.shape)
        counted = shares > 0
        weights, scalars, shares = weights[counted], scalars[counted], shares[counted]
        activation = self.moves[0].network.activation
        return Cloud(
            shares / shares.sum(),
            scalars,
            lambda X: evaluate(activation, X, weights, scalars[:, 0], scalars[:, 1]).T,
            weights.__getitem__,
        )

    def _places(self) -> list[tuple[int, ...]]:
        return list(np.ndindex(len(self.moves), self.groups))

    def _joined(self, groups: list[State]) -> State:
        stacks = {name: np.array([group[name] for group in groups]) for name in groups[0]}
        leading = len(self.moves), self.groups
        return {name: part.reshape(*leading, *part.shape[1:]) for name, part in stacks.items()}

    def _start_group(self, variation: int, group: int) -> State:
        rng, moves = stream(self.seed, variation, group, 0), self.moves[variation]
        network, count = moves.network, self.particles + self.slots
        weights = moves.draw_prior(rng, count)
        spread = network.prior_log_sd * network.learned
        scalars = network.centre * np.exp(spread * rng.normal(size=(count, 3)))
        return {
            "weights": weights[: self.particles],
            "scalars": scalars[: self.particles],
            "log_weights": np.full(self.particles, -np.log(self.particles)),
            "kept_weights": weights[self.particles :],
            "kept_scalars": scalars[self.particles :],
            "kept_step": np.zeros(self.slots, dtype=int),
            "log_evidence": np.array(0.0),
            "step_size": np.array(_FIRST_STEP),
            "fewest_distinct": np.array(self.particles),
        } | {name: np.array(0) for name in _TALLIES}

    def _advance_group(
        self, runner: Runner, job: tuple[tuple[int, ...], State, int, int]
    ) -> tuple[State, np.ndarray]:
        place, state, first, last = job
        group = {name: np.array(part, order="C") for name, part in state.items()}
        records = []
        for row in range(first, last):
            rng = stream(self.seed, *place, row + 1)
            forecast = absorb(runner, rng, self.moves[place[0]], group, row)
            _keep(rng, group, row + 1)
            records.append([*forecast, float(group["log_evidence"])])
        return group, np.array(records).T


def absorb(
    runner: Runner, rng: np.random.Generator, moves: Moves, group: State, row: int
) -> list[float]:
    """Take `group` from p_row to the next posterior, in place. Return its forecast of that row.

    The density of a tempered row is the product over its stages, which stays accurate where a
    plain average over the particles would rest on one of them.
    """
    network, y = moves.network, moves.network.y[row]
    f = _values(network, group, row)
    forecast = moments(y, f, group["scalars"][:, 2], np.exp(group["log_weights"]))
    power = log_density = 0.0
    for stage in range(MOST_STAGES + 1):
        gains = log_likelihood(y, f, group["scalars"][:, 2])
        step = 1 - power
        if _evenness(group["log_weights"] + step * gains) < TEMPER_BELOW:
            if stage == MOST_STAGES:
                group["collapsed_rows"] += 1
            else:
                step = _stage_length(group["log_weights"], gains, step)
                group["tempered_rows"] += stage == 0
        group["log_weights"], log_ratio = normalise(group["log_weights"] + step * gains)
        log_density += log_ratio
        power = 1.0 if step == 1 - power else power + step
        if _evenness(group["log_weights"]) < RESAMPLE_BELOW:
            _renew(runner, rng, moves, group, row + 1, power)
        if power == 1:
            break
        f = _values(network, group, row)
    group["log_evidence"] += log_density
    return [log_density, *forecast]


def _values(network: Network, group: State, row: int) -> np.ndarray:
    variation, gain, _ = group["scalars"].T
    inner = gain[:, None] * np.einsum("pkd,d->pk", group["weights"], network.X[row])
    neurons = activate(network.activation, inner)
    return variation / network.n_neurons * (neurons * network.signs).sum(axis=1)


def _evenness(log_weights: np.ndarray) -> float:
    """Return the effective sample size as a share of the particles."""
    weights = np.exp(log_weights - log_weights.max())
    return float(weights.sum() ** 2 / np.square(weights).sum() / len(weights))


def _stage_length(log_weights: np.ndarray, gains: np.ndarray, longest: float) -> float:
    """Return the power that takes the evenness to `_STAGE_END`, by bisection on its logarithm."""
    low, high = min(longest, 1e-3 / np.ptp(gains)), longest
    for _ in range(20):
        middle = np.sqrt(low) * np.sqrt(high)
        even = _evenness(log_weights + middle * gains) > _STAGE_END
        low, high = (middle, high) if even else (low, middle)
    return float(low)


def _renew(
    runner: Runner, rng: np.random.Generator, moves: Moves, group: State, rows: int, power: float
) -> None:
    count = len(group["log_weights"])
    parents = systematic(np.exp(group["log_weights"]), count, rng.random())
    group.update(weights=group["weights"][parents], scalars=group["scalars"][parents])
    moved = moves.move(runner, rng, group, rows, power)
    group.update({name: np.array(part, order="C") for name, part in moved.items()})
    group["log_weights"] = np.full(count, -np.log(count))
    group["moves"] += 1
    # A particle that stayed put comes back from CmdStan with a rounding error of its own.
    distinct = len({one.tobytes() for one in np.rint(1e5 * group["weights"]).astype(int)})
    group["fewest_distinct"] = np.minimum(group["fewest_distinct"], distinct)


def _keep(rng: np.random.Generator, group: State, step: int) -> None:
    """Give each slot of the reservoir a draw from p_step, with probability 1 / (step + 1)."""
    slots = len(group["kept_step"])
    if count := int(slots / (step + 1) + rng.random()):
        places = rng.choice(slots, count, replace=False)
        chosen = systematic(np.exp(group["log_weights"]), count, rng.random())
        group["kept_weights"][places] = group["weights"][chosen]
        group["kept_scalars"][places] = group["scalars"][chosen]
        group["kept_step"][places] = step
