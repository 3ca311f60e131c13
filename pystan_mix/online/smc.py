"""Sequential Monte Carlo over the rows (Chopin 2002), in groups that never exchange particles.

Every row has its own random stream in every group, so the result does not depend on how the rows
are split between calls, nor on who runs a group.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from pystan_mix.engine.runner import Runner
from pystan_mix.network.model import Network
from pystan_mix.network.neurons import activate, evaluate
from pystan_mix.online.cloud import GAIN, NOISE, VARIATION, Cloud, systematic_resample
from pystan_mix.online.forecasts import Forecast, log_likelihood, moments, normalise
from pystan_mix.online.sequence import Advanced, State
from pystan_mix.settings import stream

# A group is resampled and moved once its effective sample size is below this share of it.
RESAMPLE_BELOW = 0.5
# A row that would take the share below this is tempered, which is to bring it in by stages.
TEMPER_BELOW = 0.25
# A stage ends at this share. It is below `RESAMPLE_BELOW`, so a move follows each stage.
_STAGE_END = 0.35
# This bounds the time spent on one row. After so many stages the rest of it is taken at once.
MOST_STAGES = 50
# So many halvings fix a stage's length far more closely than it matters.
_BISECTIONS = 20
# NUTS starts with this factor on its step size, and adapts it after each move.
_FIRST_STEP = 0.5
# A network with less than this share of a cloud is lost in rounding, so it is left out.
_NEGLIGIBLE_SHARE = 1e-16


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


class _Place(NamedTuple):
    """A group's indices on the first two axes of the state."""

    variation: int
    group: int


class _GroupTask(NamedTuple):
    """One group, and the rows that it is to take."""

    place: _Place
    state: State
    rows: range


class _GroupResult(NamedTuple):
    """The group after those rows, and what it recorded of them."""

    state: State
    forecasts: np.ndarray  # (field, row)
    log_evidence: np.ndarray  # after each row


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
        return self._joined([self._start_group(place) for place in self._places()])

    def advance(self, runner: Runner, state: State, first: int, last: int) -> Advanced:
        tasks = []
        for place in self._places():
            group = {name: values[place] for name, values in state.items()}
            tasks.append(_GroupTask(place, group, range(first, last)))
        results = runner.map(self._advance_group, tasks)
        return Advanced(
            state=self._joined([result.state for result in results]),
            forecasts=Forecast(*self._side_by_side([result.forecasts for result in results])),
            log_evidence=self._side_by_side([result.log_evidence for result in results]),
        )

    def cloud(
        self, state: State, variation_shares: np.ndarray, average: str, most: int | None = None
    ) -> Cloud:
        if average == "last":
            weights = state["weights"]
            scalars = state["scalars"]
            shares = np.exp(state["log_weights"]) * variation_shares[-1][:, None, None]
        else:
            weights = state["kept_weights"]
            scalars = state["kept_scalars"]
            variation_index = np.arange(len(self.moves))[:, None, None]
            shares = variation_shares[state["kept_step"], variation_index]
        shares = np.where(shares > _NEGLIGIBLE_SHARE * shares.sum(), shares, 0)
        if most and np.count_nonzero(shares) > most:
            resampled = systematic_resample(shares.ravel(), most, offset=0.5)
            shares = np.bincount(resampled, minlength=shares.size).reshape(shares.shape)

        has_share = shares > 0
        weights = weights[has_share]
        scalars = scalars[has_share]
        shares = shares[has_share]
        activation = self.moves[0].network.activation

        def values(X: np.ndarray) -> np.ndarray:
            return evaluate(activation, X, weights, scalars[:, VARIATION], scalars[:, GAIN]).T

        return Cloud(shares / shares.sum(), scalars, values, lambda indices: weights[indices])

    def _places(self) -> list[_Place]:
        return [_Place(*indices) for indices in np.ndindex(len(self.moves), self.groups)]

    def _joined(self, groups: list[State]) -> State:
        """Return one state from those of the groups, which are in the order of `_places`."""
        state = {}
        for name in groups[0]:
            stacked = np.array([group[name] for group in groups])
            state[name] = stacked.reshape(len(self.moves), self.groups, *stacked.shape[1:])
        return state

    def _side_by_side(self, records: list[np.ndarray]) -> np.ndarray:
        """Return the groups' records as one array, whose last axes are (variation, group)."""
        stacked = np.stack(records, axis=-1)
        return stacked.reshape(*stacked.shape[:-1], len(self.moves), self.groups)

    def _start_group(self, place: _Place) -> State:
        """Draw the particles, and then the reservoir, from the prior."""
        rng = stream(self.seed, place.variation, place.group, 0)
        moves = self.moves[place.variation]
        network = moves.network
        count = self.particles + self.slots
        weights = moves.draw_prior(rng, count)
        log_sds = np.where(network.learned, network.prior_log_sd, 0.0)
        scalars = network.centre * np.exp(log_sds * rng.normal(size=(count, len(log_sds))))
        return {
            "weights": weights[: self.particles],
            "scalars": scalars[: self.particles],
            "log_weights": np.full(self.particles, -np.log(self.particles)),
            "kept_weights": weights[self.particles :],
            "kept_scalars": scalars[self.particles :],
            "kept_step": np.zeros(self.slots, dtype=int),
            "log_evidence": np.array(0.0),
            "step_size": np.array(_FIRST_STEP),
            # The rest are tallies, for the diagnosis and the report.
            "fewest_distinct": np.array(self.particles),
            "moves": np.array(0),
            "tempered_rows": np.array(0),
            "collapsed_rows": np.array(0),
        }

    def _advance_group(self, runner: Runner, task: _GroupTask) -> _GroupResult:
        place = task.place
        group = _copied(task.state)
        forecasts = []
        log_evidence = []
        for row in task.rows:
            step = row + 1  # With this row, the posterior is p_step.
            rng = stream(self.seed, place.variation, place.group, step)
            forecasts.append(absorb(runner, rng, self.moves[place.variation], group, row))
            _update_reservoir(rng, group, step)
            log_evidence.append(float(group["log_evidence"]))
        return _GroupResult(group, np.array(forecasts).T, np.array(log_evidence))


def absorb(
    runner: Runner, rng: np.random.Generator, moves: Moves, group: State, row: int
) -> Forecast:
    """Take `group` from p_row to the next posterior, in place. Return its forecast of that row.

    The density of a tempered row is the product over its stages, which stays accurate where a
    plain average over the particles would rest on one of them.
    """
    network = moves.network
    y = network.y[row]
    f = _values_at(network, group, row)
    expected = moments(y, f, group["scalars"][:, NOISE], np.exp(group["log_weights"]))
    power = 0.0  # The row's likelihood has been brought in to this power.
    log_density = 0.0
    for stage in range(MOST_STAGES + 1):
        log_likelihoods = log_likelihood(y, f, group["scalars"][:, NOISE])
        remaining = 1 - power
        increment = remaining
        if _ess_share(group["log_weights"] + remaining * log_likelihoods) < TEMPER_BELOW:
            if stage == 0:
                group["tempered_rows"] += 1
            if stage == MOST_STAGES:
                group["collapsed_rows"] += 1
            else:
                increment = _stage_length(group["log_weights"], log_likelihoods, remaining)
        reweighted = group["log_weights"] + increment * log_likelihoods
        group["log_weights"], stage_log_density = normalise(reweighted)
        log_density += stage_log_density
        # The last stage must end at exactly 1, which a sum might miss by rounding.
        power = 1.0 if increment == remaining else power + increment
        if _ess_share(group["log_weights"]) < RESAMPLE_BELOW:
            _resample_and_move(runner, rng, moves, group, row + 1, power)
        if power == 1:
            break
        f = _values_at(network, group, row)
    group["log_evidence"] += log_density
    return Forecast(log_density, *expected)


def _copied(state: State) -> State:
    """Return copies in C's order, so that sums round alike wherever an array came from."""
    return {name: np.array(values, order="C") for name, values in state.items()}


def _values_at(network: Network, group: State, row: int) -> np.ndarray:
    """Return each particle's f at one row."""
    variation = group["scalars"][:, VARIATION]
    gain = group["scalars"][:, GAIN]
    inner = gain[:, None] * np.einsum("pkd,d->pk", group["weights"], network.X[row])
    neurons = activate(network.activation, inner)
    return variation / network.n_neurons * (neurons * network.signs).sum(axis=1)


def _ess_share(log_weights: np.ndarray) -> float:
    """Return the effective sample size as a share of the particles."""
    weights = np.exp(log_weights - log_weights.max())
    return float(weights.sum() ** 2 / np.square(weights).sum() / len(weights))


def _stage_length(log_weights: np.ndarray, log_likelihoods: np.ndarray, longest: float) -> float:
    """Return the power that takes `_ess_share` to `_STAGE_END`, by bisection on its logarithm."""
    # At the low end, the ratio of two particles' weights changes by at most a thousandth.
    low = min(longest, 1e-3 / np.ptp(log_likelihoods))
    high = longest
    for _ in range(_BISECTIONS):
        middle = np.sqrt(low) * np.sqrt(high)
        if _ess_share(log_weights + middle * log_likelihoods) > _STAGE_END:
            low = middle
        else:
            high = middle
    return float(low)


def _resample_and_move(
    runner: Runner, rng: np.random.Generator, moves: Moves, group: State, rows: int, power: float
) -> None:
    count = len(group["log_weights"])
    parents = systematic_resample(np.exp(group["log_weights"]), count, rng.random())
    group["weights"] = group["weights"][parents]
    group["scalars"] = group["scalars"][parents]
    group.update(_copied(moves.move(runner, rng, group, rows, power)))
    group["log_weights"] = np.full(count, -np.log(count))
    group["moves"] += 1
    distinct = _count_distinct(group["weights"])
    group["fewest_distinct"] = np.minimum(group["fewest_distinct"], distinct)


def _count_distinct(weights: np.ndarray) -> int:
    # A particle that stayed put comes back from CmdStan with a rounding error of its own, so they
    # are compared to five decimals.
    rounded = np.rint(1e5 * weights).astype(int)
    return len({particle.tobytes() for particle in rounded})


def _update_reservoir(rng: np.random.Generator, group: State, step: int) -> None:
    """Give each slot of the reservoir a draw from p_step, with probability 1 / (step + 1)."""
    n_slots = len(group["kept_step"])
    # Rounding at random keeps the expected number right.
    n_replaced = int(n_slots / (step + 1) + rng.random())
    if not n_replaced:
        return
    slots = rng.choice(n_slots, n_replaced, replace=False)
    drawn = systematic_resample(np.exp(group["log_weights"]), n_replaced, rng.random())
    group["kept_weights"][slots] = group["weights"][drawn]
    group["kept_scalars"][slots] = group["scalars"][drawn]
    group["kept_step"][slots] = step
