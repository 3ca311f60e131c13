"""Many quick chains on p(w | xi), for the audit, which needs thousands of draws at each xi.

At the certified rho the coupling's normal law is nearly all of w | xi. So a Gibbs sweep on that
law, cut to the ball, is a proposal that the likelihood seldom rejects. A draw then costs about two
evaluations of the network, where a trajectory in Stan costs hundreds.
"""

from dataclasses import dataclass

import numpy as np

from pystan_mix.engine.parallel import cached_property
from pystan_mix.network.coupling.chords import draw_between, exit_steps
from pystan_mix.network.coupling.conditional import Conditional
from pystan_mix.network.model import Network

CHAINS = 16
WARMUP = 40
# The likelihood's mean gradient is measured before these sweeps, and ignored until the first.
_TILTED_AT = (16, 20, 24)
_GROUPS = 16  # of neurons, each of which is accepted or rejected as one
_LEAST_PRECISION = 1e-6  # along a direction that X does not see, this is flat within the ball


def sweep_work(network: Network) -> float:
    """Return the nominal seconds of one sweep of all the chains, and of measuring T from it."""
    K, d = network.shape
    n = len(network.y)
    each = K * d * (d + 10) * 4e-8 + n * (K * (6 + 0.15 * d) + 12 * min(K, _GROUPS)) * 1e-9
    return CHAINS * each + 2e-4 * d + 5e-5 * min(K, _GROUPS)


@dataclass(eq=False)
class Sweeps:
    """The chains at one xi. They start from the prior, and so far apart."""

    conditional: Conditional
    rng: np.random.Generator

    def __post_init__(self) -> None:
        network = self.conditional.network
        self._weights = network.prior.draw(self.rng, CHAINS, network.n_neurons)
        self._tilt = np.zeros(network.shape)  # the likelihood's linear part joins the normal law
        for done in range(WARMUP):
            if done in _TILTED_AT:
                share = 1 / (1 + _TILTED_AT.index(done))
                gradient = self.conditional.gradients(self._weights).mean(axis=0)
                self._tilt += share * (gradient - self._tilt)
            if done < _TILTED_AT[0]:
                self._weights = self._proposed()
            else:
                self.draws(1)

    def draws(self, count: int) -> np.ndarray:
        """Go on for so many sweeps. Return (chain, draw, K, d)."""
        conditional = self.conditional
        weights = self._weights
        K = weights.shape[1]
        groups = np.array_split(np.arange(K), min(K, _GROUPS))
        parts = [conditional.part_of_f(weights[:, group], group) for group in groups]
        f = np.sum(parts, axis=0, dtype=float)
        heights = conditional.log_likelihood(f)
        kept = np.empty((CHAINS, count, *weights.shape[1:]))
        for draw in range(count):
            proposed = self._proposed()
            tilted = ((proposed - weights) * self._tilt).sum(axis=-1)
            for group, part in zip(groups, parts, strict=True):
                new_part = conditional.part_of_f(proposed[:, group], group)
                new_f = f - part + new_part
                new_heights = conditional.log_likelihood(new_f)
                log_ratios = new_heights - heights - tilted[:, group].sum(axis=1)
                moves = np.flatnonzero(self.rng.exponential(size=CHAINS) > -log_ratios)
                weights[moves[:, None], group] = proposed[moves[:, None], group]
                part[moves] = new_part[moves]
                f[moves] = new_f[moves]
                heights[moves] = new_heights[moves]
            kept[:, draw] = weights
        return kept

    def _proposed(self) -> np.ndarray:
        """Sweep along the axes of X'X. Their order is random, which makes the sweep reversible."""
        conditional = self.conditional
        prior = conditional.network.prior
        axes, sds = self._axes
        pulls = conditional.centre @ conditional.to_standard.T + self._tilt
        centres = np.tile(pulls @ axes.T * np.square(sds), (CHAINS, 1)).T
        points = self._weights.reshape(-1, prior.d).T.copy()  # (d, chain and neuron)
        for axis in self.rng.permutation(prior.d):
            step = sds[axis] * axes[axis, :, None]
            x = (axes[axis] @ points - centres[axis]) / sds[axis]
            radii = prior.radii(self.rng, np.abs(points).sum(axis=0))
            # Most draws of the whole normal law fall inside. Only the others need the chord.
            new_x = self.rng.standard_normal(len(x))
            out = np.flatnonzero(np.abs(points + (new_x - x) * step).sum(axis=0) > radii)
            leaving = points.take(out, axis=1)
            low = x[out] - exit_steps(leaving, -step, radii[out])
            high = x[out] + exit_steps(leaving, step, radii[out])
            new_x[out] = draw_between(self.rng, low, high)
            points += (new_x - x) * step
        return points.T.reshape(self._weights.shape).copy()

    @cached_property
    def _axes(self) -> tuple[np.ndarray, np.ndarray]:
        """The unit axes as rows, with any that X does not see, and the normal law's sd on each."""
        to_standard = self.conditional.to_standard
        axes, roots, _ = np.linalg.svd(to_standard)
        precisions = np.pad(np.square(roots), (0, len(axes) - len(roots)))
        return axes.T, np.maximum(precisions, _LEAST_PRECISION) ** -0.5
