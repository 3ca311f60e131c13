"""An estimate of Cov[t | xi] from which the coupling's own normal law is integrated out.

Let s be the gradient of log p(w | xi), and ψ a vector field that is tangent to the ball's surface.
Integration by parts (Stein 1981) gives, for R = -(div ψ + ψ · s) and any smooth h,

    E[h R] = E[ψ · ∇h].

Each coordinate of each neuron's t gets a field that nearly moves it by 1. Its R is then nearly t
itself, so only the small rest, t - R, is left for the draws to measure.

The field is a fixed step e, less χ (sign(w) · e) c. Here c changes ||w||_1 by 1, so the field is
tangent where χ = 1, which is on the surface; χ fades within. c moves the weights that xi leaves
free, and none that is at 0, where sign(w) jumps.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from pystan_mix.engine.parallel import cached_property
from pystan_mix.network.coupling.conditional import Conditional

_FADING = 2.0  # sds of a neuron's l1 norm, over which χ falls by a factor e
_BATCHES = 32  # whose means give each coordinate's standard error
_NUMBERS_AT_ONCE = 2**17  # of the neurons' d × d matrices, which stay in the cache


class _Sliding(NamedTuple):
    """The field χ c at some draws, (..., K, d), and its divergence, (..., K)."""

    field: np.ndarray
    divergence: np.ndarray


@dataclass(frozen=True, eq=False)
class Covariance:
    """The terms of the estimate. But for `moves`, each is (chain, draw, K, rank).

    The rest t - R has two parts. That of the ball depends on one neuron's weights alone, so it is
    uncorrelated with another neuron's R, which is left out of their product.
    """

    t: np.ndarray  # centred
    of_ball: np.ndarray
    of_likelihood: np.ndarray
    moves: np.ndarray  # (K, rank): how far each step e moves its own coordinate
    slides: np.ndarray  # how far χ c moves t
    leans: np.ndarray  # sign(w) · e

    @classmethod
    def of(cls, conditional: Conditional, weights: np.ndarray) -> Self:
        """Take draws (chain, draw, K, d)."""
        network = conditional.network
        to_standard = conditional.to_standard
        steps = conditional.from_standard
        t = weights @ to_standard
        pulls = conditional.gradients(weights.reshape(-1, *network.shape)).reshape(weights.shape)
        mean_pull = pulls.mean(axis=(0, 1))
        own_pulls = (conditional.centre - t) @ to_standard.T + network.prior.gradient(weights)
        sliding = _sliding(conditional, weights)
        leans = np.sign(weights) @ steps.T

        def along_fields(gradients: np.ndarray) -> np.ndarray:
            of_slide = np.vecdot(sliding.field, gradients)[..., None]
            return gradients @ steps.T - leans * of_slide

        R = leans * sliding.divergence[..., None] - along_fields(own_pulls + mean_pull)
        R -= R.mean(axis=(0, 1))
        t -= t.mean(axis=(0, 1))
        # Where the ball has more say than xi, a shorter step leaves a smaller rest.
        moves = (t * R).sum(axis=(0, 1)) / (np.square(R).sum(axis=(0, 1)) + 1e-300)
        return cls(
            t=t,
            of_ball=t - moves * R,
            of_likelihood=moves * along_fields(pulls - mean_pull),
            moves=moves,
            slides=sliding.field @ to_standard,
            leans=moves * leans,
        )

    def of_chains(self, chains: slice) -> Self:
        by_draw = ("t", "of_ball", "of_likelihood", "slides", "leans")
        return replace(self, **{name: getattr(self, name)[chains] for name in by_draw})

    def along(self, direction: np.ndarray) -> np.ndarray:
        """Return terms (chain, draw) that average to the variance along a direction (K, rank)."""
        t, ball, likelihood, slide, lean = (
            np.vecdot(each, direction)
            for each in (self.t, self.of_ball, self.of_likelihood, self.slides, self.leans)
        )
        rest = ball + likelihood
        within_neurons = (ball * (t - rest) - slide * lean).sum(axis=-1)
        together = ball.sum(axis=-1) * rest.sum(axis=-1) + likelihood.sum(axis=-1) * t.sum(axis=-1)
        return (self.moves * np.square(direction)).sum() + within_neurons + together

    def times(self, direction: np.ndarray) -> np.ndarray:
        """Return the estimate times a direction (K, rank)."""
        t, ball, likelihood = (
            each.reshape(-1, direction.size) for each in (self.t, self.of_ball, self.of_likelihood)
        )
        of_t, of_ball, of_likelihood = (each @ direction.ravel() for each in (t, ball, likelihood))
        both_ways = (2 * of_ball + of_likelihood) @ ball + (of_ball + of_t) @ likelihood
        together = (both_ways + of_likelihood @ t).reshape(direction.shape) / (2 * len(t))
        return np.vecdot(self._within_neurons, direction[:, None]) + together

    @cached_property
    def without_likelihood(self) -> np.ndarray:
        """Nearly each neuron's covariance if the likelihood were linear, (K, rank, rank)."""
        of_steps = self.moves[..., None] * np.eye(self.moves.shape[1])
        of_fields = of_steps - _mean_products(self.slides, self.leans)
        return of_fields + _mean_products(self.of_ball, self.t)

    @cached_property
    def errors(self) -> np.ndarray:
        """The standard error of each coordinate's variance, (K, rank)."""
        terms = self.t * (self.of_ball + self.of_likelihood) - self.slides * self.leans
        batches = np.array_split(terms.reshape(-1, *terms.shape[2:]), _BATCHES)
        return np.std([batch.mean(axis=0) for batch in batches], axis=0, ddof=1) / _BATCHES**0.5

    @cached_property
    def _within_neurons(self) -> np.ndarray:
        rest = self.of_ball + self.of_likelihood
        return self.without_likelihood - _mean_products(self.of_ball, rest)


def _mean_products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return each neuron's mean outer product of two terms, made symmetric."""
    first, second = (each.reshape(-1, *each.shape[2:]).swapaxes(0, 1) for each in (first, second))
    products = first.mT @ second / first.shape[1]
    return (products + products.mT) / 2


def _sliding(conditional: Conditional, weights: np.ndarray) -> _Sliding:
    """Take χ = ||w||_1 to a power. A prior without a surface needs no such field."""
    if np.isinf(conditional.network.prior.reach):
        return _Sliding(np.zeros_like(weights), np.zeros(weights.shape[:-1]))
    d = weights.shape[-1]
    precision = conditional.to_standard @ conditional.to_standard.T
    flat = weights.reshape(-1, d)
    blocks = np.array_split(flat, min(-(-flat.size * d // _NUMBERS_AT_ONCE), len(flat)))
    fields, divergences = zip(*(_easiest_growth(block, precision) for block in blocks), strict=True)
    norms = np.abs(weights).sum(axis=-1)
    powers = np.maximum(1 / (_FADING * norms.std(axis=(0, 1)) + 1e-12), 2)
    fades = norms**powers
    return _Sliding(
        fades[..., None] * np.concatenate(fields).reshape(weights.shape),
        fades * (np.concatenate(divergences).reshape(norms.shape) + powers / norms),
    )


def _easiest_growth(weights: np.ndarray, precision: np.ndarray) -> _Sliding:
    """Return c for weights (neuron, d): the shortest step with sign(w) · c = 1.

    Its length is in the metric M = precision + diag(1 / w²), as in Dikin's ellipsoid. So c is in
    proportion to M⁻¹ sign(w). M is scaled by |w| on both sides, to stay finite.
    """
    sizes = np.abs(weights)
    inverse = np.linalg.inv(sizes[:, :, None] * precision * sizes[:, None] + np.eye(len(precision)))
    scaled = np.vecdot(inverse, weights[:, None])
    growth = np.vecdot(scaled, weights)[:, None]
    diagonal = np.einsum("njj->nj", inverse)
    by_weight = 2 * np.sign(weights) * scaled * (diagonal - np.square(scaled) / growth) / growth
    return _Sliding(sizes * scaled / growth, by_weight.sum(axis=1))
