"""Give draws of f the spread of a robust fit, whatever the model that they come from.

A posterior's variance is right only if the rows scatter as its likelihood says. Under sampling
weights, or a family that has only the mean right, they do not. For any quantity g, let A_i be its
posterior covariance with f at row i. The rows then account for Σ A_i² information_i of g's
variance, and the prior for the rest. The sandwich (White 1982; Binder 1983) has Σ A_i² slope_i² in
place of the first. Both are quadratic forms in g's draws, so one linear map of the draws serves
every g.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from pystan_mix.core.family import Values
from pystan_mix.core.likelihood import Likelihood

MOST_VALUES = 5000  # of f at the rows that are looked at; the others are taken to be like them
_BATCH = 1000  # draws that share a map, which costs their cube
_MOST_LEVERAGE = 1 - 1e-6


@dataclass(frozen=True, eq=False)
class Sandwich:
    """For each batch of draws, the matrix that remixes them. It leaves their mean alone."""

    maps: tuple[np.ndarray, ...]

    @classmethod
    def of(
        cls, f: np.ndarray, given: Values, rows: Likelihood, counts: np.ndarray, share: float
    ) -> Self:
        """Take the draws of f at a `share` of the rows, as (output, chain, draw, row).

        Each of the `rows` has the weight of one observation, and is `counts` of them.
        """
        pooled = f.reshape(len(f), -1, f.shape[-1])
        slopes, information = rows.derivatives(pooled.mean(axis=1), given)
        batches = -(-pooled.shape[1] // _BATCH)
        maps = (
            _remixing(pooled[:, first::batches], slopes, information, rows.weights, counts, share)
            for first in range(batches)
        )
        return cls(tuple(maps))

    def __call__(self, f: np.ndarray) -> np.ndarray:
        """Return the same draws, at any rows, with the robust spread."""
        outputs, chains, draws, n_rows = f.shape
        pooled = f.reshape(outputs, chains * draws, n_rows).astype(float)
        for first, remix in enumerate(self.maps):
            batch = pooled[:, first :: len(self.maps)]
            centre = batch.mean(axis=1, keepdims=True)
            batch[...] = centre + remix @ (batch - centre)
        return pooled.reshape(f.shape)


def _remixing(
    f: np.ndarray,
    slopes: np.ndarray,
    information: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    share: float,
) -> np.ndarray:
    """Return the map of one batch of draws, which are (output, draw, row)."""
    outputs, n_draws, _ = f.shape
    offsets = (f - f.mean(axis=1, keepdims=True)) / np.sqrt(n_draws)
    informed = np.einsum("jkn,ksn->jsn", information, offsets)
    pulls = np.einsum("jn,jsn->sn", slopes, offsets)

    def modelled(factors: np.ndarray) -> np.ndarray:
        return np.tensordot(informed * factors, offsets, axes=([0, 2], [0, 2]))

    # A row that fixes its own f has no residual, so there the model's variance must stand in.
    leverage = np.einsum("jsn,jsn->n", informed, offsets) / outputs
    leverage = np.clip(leverage, 0, _MOST_LEVERAGE)
    unseen = np.minimum(leverage / share, 1)
    stands_for = counts / share
    bread = modelled(stands_for)
    meat = (pulls * stands_for * (1 - unseen) / (1 - leverage)) @ pulls.T
    meat += modelled(stands_for * unseen * weights)

    # Along each axis, the rows account for this share of the variance. Only chance exceeds 1.
    from_rows, axes = linalg.eigh(bread, driver="evd")
    axes_in_range = axes / np.sqrt(np.maximum(from_rows, 1))
    variance = axes_in_range.T @ meat @ axes_in_range + np.diag(np.maximum(1 - from_rows, 0))
    values, vectors = linalg.eigh(variance, driver="evd")
    vectors = axes @ vectors
    return vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T
