"""Particles under the lattice prior, moved by Metropolis steps on one or two neurons."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pystan_mix import theory
from pystan_mix.engine.runner import Runner
from pystan_mix.families import normal
from pystan_mix.network.model import Network
from pystan_mix.network.neurons import activate, evaluate
from pystan_mix.online.cloud import GAIN, NOISE, VARIATION
from pystan_mix.online.sequence import State

# Particles times rows in a temporary array, so that memory does not grow as their product.
_BLOCK = 2**16
# This share of proposals are drawn afresh from the prior, which lets a neuron leave its mode.
_FRESH_SHARE = 0.15
# This share move two neurons against each other, which the likelihood resists less.
_PAIRED_SHARE = 0.5
# A sweep makes at most so many proposals for one neuron, and at least so many for a network.
_PROPOSALS = 48
# Each learned scalar gets several proposals in a sweep, since not every step is of a useful size.
_SCALAR_PROPOSALS = 4


@dataclass(frozen=True, eq=False)
class LatticeMoves:
    """`Moves` whose proposals are all symmetric, so only the likelihood decides."""

    network: Network
    transitions: int
    resolution: int

    def draw_prior(self, rng: np.random.Generator, count: int) -> np.ndarray:
        K, d = self.network.shape
        return theory.draw_lattice(d, self.resolution, count * K, rng).reshape(count, K, d)

    def move(
        self, runner: Runner, rng: np.random.Generator, group: State, rows: int, power: float
    ) -> State:
        weights = group["weights"].copy()
        scalars = group["scalars"].copy()
        block_size = max(1, _BLOCK // rows)
        for first in range(0, len(weights), block_size):
            block = slice(first, first + block_size)
            for _ in range(self.transitions):
                sweep = _Sweep(self, rng, weights[block], scalars[block], rows, power)
                sweep.run()
        return {"weights": weights, "scalars": scalars}


class _Proposal(NamedTuple):
    """What is drawn for one attempt to move a neuron of each particle."""

    jump: np.ndarray  # (particle, d), in steps of the lattice
    fresh: np.ndarray  # (particle, d): a point from the prior
    is_fresh: np.ndarray  # (particle, 1): whether to go there, and not to jump


class _Sweep:
    """One pass over the neurons and the learned scalars of some particles, which change in place.

    The target is the posterior of the first `rows`, with the last of them raised to `power`.
    """

    def __init__(
        self,
        moves: LatticeMoves,
        rng: np.random.Generator,
        weights: np.ndarray,
        scalars: np.ndarray,
        rows: int,
        power: float,
    ) -> None:
        self.network = moves.network
        self.resolution = moves.resolution
        self.rng = rng
        self.weights = weights
        self.scalars = scalars
        self.X = self.network.X[:rows]
        self.y = self.network.y[:rows]
        self.row_powers = np.r_[np.ones(rows - 1), power]
        # These two follow the particles, so that a proposal need work out only what it changes.
        self.unit_f = self._unit_values(scalars)
        self.log_target = self._log_target_at(self.unit_f, scalars)

    def run(self) -> None:
        """Propose about one change for each weight, and a few for each learned scalar."""
        _, K, d = self.weights.shape
        n_proposals = max(min(d, _PROPOSALS), math.ceil(_PROPOSALS / K))
        for neuron in range(K):
            self._move_neuron(neuron, n_proposals)
        learned = np.flatnonzero(self.network.learned).tolist()
        for _ in range(_SCALAR_PROPOSALS):
            for index in learned:
                self._move_scalar(index)

    def _move_neuron(self, neuron: int, n_proposals: int) -> None:
        K = self.weights.shape[1]
        # The partner is another neuron, unless there is only one.
        partner = (neuron + self.rng.integers(1, max(K, 2))) % K
        terms = {k: self._term(k, self.weights[:, k]) for k in {neuron, partner}}
        for proposal in self._draw_proposals(n_proposals):
            new_weights = self._proposed_weights(neuron, partner, proposal)
            new_terms = {k: self._term(k, weights) for k, weights in new_weights.items()}
            new_unit_f = self.unit_f + sum(new_terms[k] - terms[k] for k in new_weights)
            norms = [np.abs(weights).sum(axis=1) for weights in new_weights.values()]
            # Half a step of the lattice allows for rounding, and lets in no point from outside.
            in_ball = np.max(norms, axis=0) < 1 + 0.5 / self.resolution
            accepted = self._accept(new_unit_f, self.scalars, in_ball)
            for k, weights in new_weights.items():
                self.weights[accepted, k] = weights[accepted]
                terms[k][accepted] = new_terms[k][accepted]

    def _proposed_weights(
        self, neuron: int, partner: int, proposal: _Proposal
    ) -> dict[int, np.ndarray]:
        """Return the new weights, (particle, d), of each neuron that is to change."""
        jumped = self._shifted(neuron, proposal.jump)
        if partner != neuron and self.rng.random() < _PAIRED_SHARE:
            # The partner makes up for the jump, so that f changes only at second order.
            signs = self.network.signs
            opposite = -signs[neuron] * signs[partner] * proposal.jump
            return {neuron: jumped, partner: self._shifted(partner, opposite)}
        return {neuron: np.where(proposal.is_fresh, proposal.fresh, jumped)}

    def _move_scalar(self, index: int) -> None:
        """Take a random-walk step on the logarithm of one scalar."""
        n_particles = len(self.scalars)
        # The conditional's width is unknown, so the step's scale is drawn too. It is log-uniform
        # between 0.5 / sqrt(rows) and 2.
        scale = 2 * (0.25 / np.sqrt(len(self.y))) ** self.rng.random(n_particles)
        new_scalars = self.scalars.copy()
        new_scalars[:, index] *= np.exp(scale * self.rng.normal(size=n_particles))
        # Only the gain changes f / V.
        new_unit_f = self._unit_values(new_scalars) if index == GAIN else self.unit_f
        accepted = self._accept(new_unit_f, new_scalars)
        self.scalars[accepted] = new_scalars[accepted]

    def _accept(
        self, new_unit_f: np.ndarray, new_scalars: np.ndarray, in_ball: np.ndarray | bool = True
    ) -> np.ndarray:
        """Return which particles pass Metropolis's test, and update what is kept of those."""
        proposed = self._log_target_at(new_unit_f, new_scalars)
        log_uniform = -self.rng.exponential(size=len(proposed))
        accepted = in_ball & (log_uniform < proposed - self.log_target)
        self.unit_f[accepted] = new_unit_f[accepted]
        self.log_target[accepted] = proposed[accepted]
        return accepted

    def _log_target_at(self, unit_f: np.ndarray, scalars: np.ndarray) -> np.ndarray:
        noise = scalars[:, NOISE]
        residuals = self.y - scalars[:, VARIATION, None] * unit_f
        squares = np.einsum("pn,n->p", np.square(residuals), self.row_powers)
        log_likelihood = normal.log_likelihood(squares / noise**2, self.row_powers.sum(), noise)
        return log_likelihood + self.network.log_scalar_prior(scalars)

    def _unit_values(self, scalars: np.ndarray) -> np.ndarray:
        """Return f / V, (particle, row)."""
        return evaluate(self.network.activation, self.X, self.weights, 1.0, scalars[:, GAIN])

    def _term(self, neuron: int, weights: np.ndarray) -> np.ndarray:
        """Return what a neuron with these weights adds to f / V, (particle, row)."""
        K = self.weights.shape[1]
        inner = (self.scalars[:, GAIN, None] * weights) @ self.X.T
        return self.network.signs[neuron] / K * activate(self.network.activation, inner)

    def _shifted(self, neuron: int, jump: np.ndarray) -> np.ndarray:
        """Return a neuron's weights after a jump. Whole numbers keep them on the lattice."""
        steps = np.rint(self.resolution * self.weights[:, neuron])
        return (steps + jump) / self.resolution

    def _draw_proposals(self, n_proposals: int) -> list[_Proposal]:
        """Draw all that one neuron needs at once.

        A jump changes one coordinate, or two by the same amount so as to slide along the boundary.
        """
        n_particles, _, d = self.weights.shape
        shape = (n_proposals, n_particles, 1)
        # Lengths are log-uniform, so that they suit a wide posterior and a narrow one.
        length = np.floor(self.resolution ** self.rng.random(shape))
        first_direction = self._draw_directions(shape)
        second_direction = self._draw_directions(shape)
        uses_second = self.rng.random(shape) < 0.5
        jumps = length * (first_direction + np.where(uses_second, second_direction, 0))
        fresh = theory.draw_lattice(d, self.resolution, n_proposals * n_particles, self.rng)
        fresh = fresh.reshape(n_proposals, n_particles, d)
        is_fresh = self.rng.random(shape) < _FRESH_SHARE
        return [_Proposal(*drawn) for drawn in zip(jumps, fresh, is_fresh, strict=True)]

    def _draw_directions(self, shape: tuple[int, int, int]) -> np.ndarray:
        """Return unit vectors along random axes, with random signs, (proposal, particle, d)."""
        d = self.weights.shape[2]
        axis = self.rng.integers(d, size=shape)
        sign = self.rng.choice([-1, 1], shape)
        return np.where(np.arange(d) == axis, sign, 0)
