"""The evidence of normal observations under a whole Gaussian process, and its gradient.

These are (5.8) and (5.9) of Rasmussen & Williams (2006).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist

from pystan_mix.core import triangles
from pystan_mix.solvers.climbing import Curved
from pystan_mix.terms.covariance import PARTS, bands, correlation, correlation_slope

JITTER = 1e-10  # of the prior's variance, so that a Cholesky factor exists


class Target(NamedTuple):
    """Observations of one function at the rows, and the variances of their errors."""

    values: np.ndarray
    variances: np.ndarray


class _Solved(NamedTuple):
    """One target, under its whole covariance C."""

    log_density: float
    weights: np.ndarray  # C⁻¹ values
    root: np.ndarray  # the Cholesky factor of C


class _Band(NamedTuple):
    """One part's correlations of some rows with all the rows up to them, and their slopes."""

    correlations: np.ndarray
    slopes: np.ndarray


@dataclass(frozen=True, eq=False)
class Evidence:
    """A function of a point, which holds logarithms.

    They are those of each part's length scales and its amplitude, then of the sd of each of the
    `effects`, and last of a factor on the errors' sds. Only lower triangles are worked on.
    """

    covariance: str
    x: np.ndarray
    targets: Sequence[Target]
    fixed: np.ndarray  # the covariance of any other terms, such as a line
    effects: Sequence[np.ndarray] = ()  # that of further terms, each for an sd of 1

    def __call__(self, point: np.ndarray) -> Curved:
        """Return the log evidence, up to a constant, with its gradient and its information."""
        first_effect = len(point) - 1 - len(self.effects)
        parts = point[:first_effect].reshape(len(PARTS[self.covariance]), -1)
        scaled_inputs = [self.x * np.exp(-part[:-1]) for part in parts]
        part_variances = np.exp(2 * parts[:, -1])
        effect_variances = np.exp(2 * point[first_effect:-1])
        noise_factor = np.exp(2 * point[-1])

        prior, by_band = self._prior(scaled_inputs, part_variances)
        for variance, effect in zip(effect_variances, self.effects, strict=True):
            prior += variance * effect
        solved = [self._solved(prior, target, noise_factor) for target in self.targets]

        # The average information of Gilmour, Thompson & Cullis (1995) is a' Cᵢ C⁻¹ Cⱼ a / 2, where
        # a is the weights and Cᵢ a derivative of C. Unlike Fisher's, it takes no further n³ work.
        information = np.zeros((len(point), len(point)))
        for target, own in zip(self.targets, solved, strict=True):
            changes = []
            for part, u in enumerate(scaled_inputs):
                own_bands = [by_part[part] for by_part in by_band]
                changes.append(part_variances[part] * _changes(u, own_bands, own.weights))
            for variance, effect in zip(effect_variances, self.effects, strict=True):
                changes.append(2 * variance * effect @ own.weights)
            changes.append(2 * noise_factor * target.variances * own.weights)
            whitened = linalg.solve_triangular(
                own.root, np.column_stack(changes), lower=True, check_finite=False
            )
            information += whitened.T @ whitened / 2

        weights = [own.weights for own in solved]
        inverses = [triangles.invert_product(own.root) for own in solved]
        by_parts, by_effects = self._gradients(scaled_inputs, by_band, weights, inverses)
        by_noise = 0.0
        for target, pulls, inverse in zip(self.targets, weights, inverses, strict=True):
            by_noise += noise_factor * target.variances @ (np.square(pulls) - inverse.diagonal())
        gradient = np.r_[
            (part_variances[:, None] * by_parts).ravel(), effect_variances * by_effects, by_noise
        ]
        return Curved(float(sum(own.log_density for own in solved)), gradient, information)

    def _prior(
        self, scaled_inputs: list[np.ndarray], variances: np.ndarray
    ) -> tuple[np.ndarray, list[list[_Band]]]:
        """Return the covariance of f, and the pieces of it that the gradient needs again."""
        prior = self.fixed.copy()
        by_band = []
        for rows in bands(len(self.x)):
            by_part = []
            for kind, u, variance in zip(
                PARTS[self.covariance], scaled_inputs, variances, strict=True
            ):
                squares = cdist(u[rows], u[: rows.stop], "sqeuclidean")
                correlations = correlation(kind, squares)
                prior[rows, : rows.stop] += variance * correlations
                by_part.append(_Band(correlations, correlation_slope(kind, squares, correlations)))
            by_band.append(by_part)
        return prior, by_band

    def _solved(self, prior: np.ndarray, target: Target, noise_factor: float) -> _Solved:
        """A single target spoils `prior`, which saves copying it."""
        whole = prior.copy() if len(self.targets) > 1 else prior
        whole.flat[:: len(whole) + 1] += noise_factor * target.variances + JITTER * prior.diagonal()
        root = triangles.factor(whole)
        weights = linalg.cho_solve((root.T, False), target.values, check_finite=False)
        log_density = -(target.values @ weights / 2 + np.log(root.diagonal()).sum())
        return _Solved(log_density, weights, root)

    def _gradients(
        self,
        scaled_inputs: list[np.ndarray],
        by_band: list[list[_Band]],
        weights: list[np.ndarray],
        inverses: list[np.ndarray],
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return those by the parts and by the effects, each still to be times its variance."""
        by_parts = np.zeros((len(scaled_inputs), self.x.shape[1] + 1))
        by_effects = np.zeros(len(self.effects))
        for rows, by_part in zip(bands(len(self.x)), by_band, strict=True):
            seen = slice(rows.stop)
            # The gradient by the lower triangle of the covariance.
            by_targets = (
                np.outer(own[rows], own[seen]) - inverse[rows, seen]
                for own, inverse in zip(weights, inverses, strict=True)
            )
            by_matrix = reduce(np.add, by_targets)
            by_matrix[:, rows] *= np.tri(len(by_matrix)) - np.eye(len(by_matrix)) / 2
            for part, (u, band) in enumerate(zip(scaled_inputs, by_part, strict=True)):
                by_parts[part, :-1] += _weighted_squares(by_matrix * band.slopes, u[rows], u[seen])
                by_parts[part, -1] += 2 * np.vdot(by_matrix, band.correlations)
            for index, effect in enumerate(self.effects):
                by_effects[index] += 2 * np.vdot(by_matrix, effect[rows, seen])
        return by_parts, by_effects


def _changes(u: np.ndarray, by_band: list[_Band], weights: np.ndarray) -> np.ndarray:
    """Return each derivative of one part's correlations times the weights, (row, place)."""
    powers = weights[:, None] * np.column_stack([np.ones(len(u)), u, np.square(u)])
    sums = _symmetric_product([band.slopes for band in by_band], powers)
    constant, linear, quadratic = np.split(sums, [1, 1 + u.shape[1]], axis=1)
    by_amplitude = 2 * _symmetric_product([band.correlations for band in by_band], weights)
    return np.column_stack([np.square(u) * constant - 2 * u * linear + quadratic, by_amplitude])


def _symmetric_product(by_band: list[np.ndarray], vectors: np.ndarray) -> np.ndarray:
    """Multiply by a symmetric matrix, of which each band reaches as far as its diagonal block."""
    product = np.zeros_like(vectors)
    for rows, band in zip(bands(len(vectors)), by_band, strict=True):
        product[rows] += band @ vectors[: rows.stop]
        product[: rows.start] += band[:, : rows.start].T @ vectors[rows]
    return product


def _weighted_squares(weights: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return Σ_ij weights_ij (a_i - b_j)² for each input, without forming the differences."""
    squares = weights.sum(axis=1) @ np.square(a) + weights.sum(axis=0) @ np.square(b)
    return squares - 2 * np.einsum("ni,ni->i", a, weights @ b)
