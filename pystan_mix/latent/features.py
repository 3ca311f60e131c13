"""The terms of each latent function: a covariance's eigenfunctions on the rows, and a line."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import xarray as xr
from scipy import linalg
from scipy.linalg import lapack

from pystan_mix.core.family import Family
from pystan_mix.latent.covariance import Covariance
from pystan_mix.latent.laplace import Block
from pystan_mix.latent.line import line_sds

# The log noise is a sum of smooth curves, one for each input: rows tell far less about it than
# about the mean. Each curve has so many bumps, at the input's quantiles.
_BUMPS = 5
_CHEAP_ROTATION = 300
_MOST_OMITTED = 0.1  # of the variance: what is negligible in a row can be plain over them all
_SMALLEST_PIVOT = 1e-10  # a smaller one would magnify rounding error into the terms


@dataclass(frozen=True, eq=False)
class Features:
    """The terms are rotation L⁻¹ k(anchors, x), with L L' = k(anchors). These fields are saved."""

    centres: np.ndarray  # (input,): x is the inputs less these, over the widths
    widths: np.ndarray
    line: np.ndarray  # (1 + input or 0, output): prior sds
    bumps: np.ndarray  # (bump, 3): its input, its place and its width
    covariance: str
    length_scales: np.ndarray  # (part, input)
    shares: np.ndarray
    anchors: np.ndarray  # (anchor, input)
    rotation: np.ndarray  # (term, anchor), or no rows if all the terms are kept

    @classmethod
    def of_line(
        cls, inputs: np.ndarray, family: Family, size: float, scale: bool, trend: bool
    ) -> Self:
        """Return them without a covariance. `size` is that of the first function."""
        d, spreads = inputs.shape[1], inputs.std(axis=0)
        centres, widths = (
            inputs.mean(axis=0),
            np.where(spreads > 0, spreads, 1) if scale else np.ones(d),
        )
        x = (inputs - centres) / widths
        line = line_sds(x, family)[: (1 + d) * trend]
        line[:, 0] *= size
        line[:1, 1:] *= not family.varying  # the noise itself is that intercept
        bumps = [
            (
                i,
                place,
                max(np.diff(np.quantile(x[:, i], [0.02, 0.98]))[0], x[:, i].std()) / (_BUMPS - 1),
            )
            for i in range(d * family.varying)
            if len(np.unique(x[:, i])) > 2
            for place in np.unique(np.quantile(x[:, i], np.linspace(0.02, 0.98, _BUMPS)))
        ]
        nothing = (
            "squared_exponential",
            np.ones((1, d)),
            np.ones(1),
            np.zeros((0, d)),
            np.zeros((0, 0)),
        )
        return cls(centres, widths, line, np.reshape(bumps, (-1, 3)), *nothing)

    @property
    def n_terms(self) -> int:
        return len(self.rotation) or len(self.anchors)

    @property
    def kernel(self) -> Covariance:
        return Covariance(self.covariance, self.length_scales, self.shares)

    @cached_property
    def _root(self) -> np.ndarray:
        gram = self.kernel(self.anchors, self.anchors)
        gram.flat[:: len(gram) + 1] += _SMALLEST_PIVOT / 100
        return linalg.cholesky(gram, lower=True, check_finite=False)

    def standardised(self, inputs: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.clip((inputs - self.centres) / self.widths, -1e60, 1e60)

    def eigenfunctions(self, x: np.ndarray) -> np.ndarray:
        """Return the covariance's terms, (row, term). Their squares sum to at most 1."""
        if not len(self.anchors):
            return np.zeros((len(x), 0))
        near = self.kernel(x, self.anchors).T
        terms = linalg.solve_triangular(self._root, near, lower=True, check_finite=False).T
        return terms @ self.rotation.T if len(self.rotation) else terms

    def line_terms(self, x: np.ndarray, output: int) -> np.ndarray:
        return np.column_stack([np.ones(len(x)), x])[:, : len(self.line)] * self.line[:, output]

    def blocks(self, inputs: np.ndarray, family: Family) -> list[Block]:
        """Return each latent function's terms."""
        x = self.standardised(inputs)
        main = Block(np.hstack([self.eigenfunctions(x), self.line_terms(x, 0)]), self.n_terms)
        if not family.varying:
            return [main] * family.outputs
        which, places, widths = self.bumps.T
        bumps = np.exp(-0.5 * np.square((x[:, which.astype(int)] - places) / widths))
        return [main, Block(np.hstack([bumps, self.line_terms(x, 1)]), len(self.bumps))]

    def omitted(self, block: Block) -> np.ndarray:
        """Return the share of each row's prior variance that the eigenfunctions leave out."""
        kept = np.square(block.terms[:, : block.scaled]).sum(axis=1)
        return np.maximum(1 - kept, 0) * bool(len(self.anchors))

    def with_terms(
        self, kernel: Covariance, x: np.ndarray, most: int, negligible: float, *, fewest: bool
    ) -> Self:
        """Take up to `most` terms, which omit a `negligible` share at these shuffled rows.

        Eigenfunctions are the `fewest` that do. A closed form can afford more, and then takes the
        span of the most informative rows as it is, since to rotate it costs more than it saves.
        """
        # Nyström's method on a few times as many rows finds the leading eigenfunctions of them all.
        candidates = x[: max(most, min(3 * most, 3000))]
        tolerance = float(np.clip(negligible, _SMALLEST_PIVOT, _MOST_OMITTED))
        _, order, rank, _ = lapack.dpstrf(kernel(candidates, candidates).T, tolerance, 1, 1)
        unrotated = not fewest and rank > _CHEAP_ROTATION
        rank = min(rank, most) if unrotated else rank
        anchors, none = candidates[order[:rank] - 1], np.zeros((0, rank))
        found = replace(
            self,
            covariance=kernel.name,
            length_scales=kernel.length_scales,
            shares=kernel.shares,
            anchors=anchors,
            rotation=none,
        )
        if unrotated:
            return found
        terms = found.eigenfunctions(x[:10_000])
        values, vectors = linalg.eigh(terms.T @ terms / len(terms), driver="evd")
        lost = 1 - np.cumsum(values[::-1])
        count = min(most, rank, int((lost > tolerance).sum()) + 1)
        return replace(found, rotation=np.ascontiguousarray(vectors[:, ::-1][:, :count].T))

    def dataset(self) -> xr.Dataset:
        """Return the fields as a group of a DataTree."""
        parts = {field.name: np.asarray(getattr(self, field.name)) for field in fields(self)}
        return xr.Dataset(
            {
                k: ([f"{k}_{axis}" for axis in range(v.ndim)], v)
                for k, v in parts.items()
                if k != "covariance"
            }
        )

    @classmethod
    def from_arrays(cls, covariance: str, saved: dict[str, Any]) -> Self:
        """Undo `dataset`."""
        return cls(covariance=covariance, **saved)
