"""Particles under the lattice prior, moved by Metropolis steps on one or two neurons."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pystan_mix import theory
from pystan_mix.engine.runner import Runner
from pystan_mix.families import normal
from pystan_mix.network.model import Network
from pystan_mix.network.neurons import activate, evaluate
from pystan_mix.online.cloud import State

# Particles times rows in a temporary array, so that memory does not grow as their product.
_BLOCK = 2**16
_FRESH_SHARE = 0.15
_PAIRED_SHARE = 0.5
_PROPOSALS = 48  # the most for one neuron in a sweep, and the fewest for a network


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
        weights, scalars = group["weights"].copy(), group["scalars"].copy()
        size = max(1, _BLOCK // rows)
        for first in range(0, len(weights), size):
            for _ in range(self.transitions):
                some = slice(first, first + size)
                self._sweep(rng, weights[some], scalars[some], rows, power)
        return {"weights": weights, "scalars": scalars}

    def _sweep(
        self,
        rng: np.random.Generator,
        weights: np.ndarray,
        scalars: np.ndarray,
        rows: int,
        power: float,
    ) -> None:
        """Propose about one change for each weight, and some for each learned scalar, in place."""
        network, (count, K, d) = self.network, weights.shape
        X, y = network.X[:rows], network.y[:rows]
        powers = np.r_[np.ones(rows - 1), power]

        def log_target(unit: np.ndarray, scalars: np.ndarray) -> np.ndarray:
            squares = np.einsum("pn,n->p", np.square(y - scalars[:, :1] * unit), powers)
            fit = normal.log_likelihood(squares / scalars[:, 2] ** 2, powers.sum(), scalars[:, 2])
            return fit + network.log_scalar_prior(scalars)

        def accepted(
            new_unit: np.ndarray, new_scalars: np.ndarray, inside: Any = True
        ) -> np.ndarray:
            proposed = log_target(new_unit, new_scalars)
            taken = inside & (-rng.exponential(size=count) < proposed - current)
            unit[taken], current[taken] = new_unit[taken], proposed[taken]
            return taken

        def neuron(k: int, inner: np.ndarray) -> np.ndarray:
            values = activate(network.activation, (scalars[:, 1:2] * inner) @ X.T)
            return network.signs[k] / K * values

        unit = evaluate(network.activation, X, weights, 1.0, scalars[:, 1])  # f / V
        current = log_target(unit, scalars)
        tries = max(min(d, _PROPOSALS), -(-_PROPOSALS // K))
        for k in range(K):
            partner = (k + rng.integers(1, max(K, 2))) % K
            held = {each: neuron(each, weights[:, each]) for each in {k, partner}}
            for jump, fresh, is_fresh in zip(*self._proposals(rng, tries, count), strict=True):
                changes = {k: np.where(is_fresh, fresh, self._shifted(weights[:, k], jump))}
                if partner != k and rng.random() < _PAIRED_SHARE:
                    # The partner makes up for the jump, so that f changes only at second order.
                    opposite = -network.signs[k] * network.signs[partner] * jump
                    changes = {
                        k: self._shifted(weights[:, k], jump),
                        partner: self._shifted(weights[:, partner], opposite),
                    }
                values = {each: neuron(each, new) for each, new in changes.items()}
                norms = np.max([np.abs(new).sum(axis=1) for new in changes.values()], axis=0)
                changed = unit + sum(values[each] - held[each] for each in changes)
                taken = accepted(changed, scalars, norms < 1 + 0.5 / self.resolution)
                for each, new in changes.items():
                    weights[taken, each], held[each][taken] = new[taken], values[each][taken]
        for index in np.tile(np.flatnonzero(network.learned), 4):
            trial = scalars.copy()
            # The conditional's width is unknown, so the step's scale is drawn too.
            scale = 2 * (0.25 / np.sqrt(rows)) ** rng.random(count)
            trial[:, index] *= np.exp(scale * rng.normal(size=count))
            changed = unit
            if index == 1:
                changed = evaluate(network.activation, X, weights, 1.0, trial[:, 1])
            taken = accepted(changed, trial)
            scalars[taken] = trial[taken]

    def _shifted(self, weights: np.ndarray, jump: np.ndarray) -> np.ndarray:
        return (np.rint(self.resolution * weights) + jump) / self.resolution

    def _proposals(
        self, rng: np.random.Generator, tries: int, count: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return jumps, fresh points, and which to use.

        A jump changes one coordinate, or two by the same amount so as to slide along the boundary.
        """
        d, shape = self.network.shape[1], (tries, count, 1)
        length = np.floor(self.resolution ** rng.random(shape))
        first, second = (
            (np.arange(d) == rng.integers(d, size=shape)) * rng.choice([-1, 1], shape)
            for _ in range(2)
        )
        jumps = length * (first + second * (rng.random(shape) < 0.5))
        fresh = theory.draw_lattice(d, self.resolution, tries * count, rng)
        return jumps, fresh.reshape(tries, count, d), rng.random(shape) < _FRESH_SHARE
