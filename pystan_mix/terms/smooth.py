"""A Gaussian process with any covariance, cut to its leading eigenfunctions on the rows."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from pystan_mix.core import triangles
from pystan_mix.core.rows import Rows
from pystan_mix.core.term import TermDraws
from pystan_mix.engine.parallel import cached_property
from pystan_mix.terms.covariance import Covariance
from pystan_mix.terms.of_inputs import Expansion, random_wave

_CHEAP_ROTATION = 300  # inducing points
_MOST_CANDIDATES = 3000  # for inducing points, unless more eigenfunctions than that are wanted
_ROTATION_ROWS = 10_000  # over which the eigenfunctions are orthogonal
_MOST_OMITTED = 0.1  # of the variance: what is negligible in a row can be plain over them all
_SMALLEST_PIVOT = 1e-10  # a smaller one would magnify rounding error into the columns


@dataclass(frozen=True, eq=False)
class Smooth(Expansion):
    """Its columns are rotation L⁻¹ k(inducing points, x), where L L' is k among those points."""

    kind = "smooth"

    covariance: str
    length_scales: np.ndarray  # (part, input)
    shares: np.ndarray  # (part,)
    inducing_points: np.ndarray  # (point, input). There are none until the scales are learned
    # (eigenfunction, point), or no rows if the points' own columns are used as they are.
    rotation: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    # With this power, averages of the stand-in have about the sd of those of the exact remainder.
    range_power: float = 2 / 3

    @property
    def width(self) -> int:
        return len(self.rotation) or len(self.inducing_points)

    @property
    def kernel(self) -> Covariance:
        return Covariance(self.covariance, self.length_scales, self.shares)

    @property
    def roughest_lengths(self) -> np.ndarray:
        return self.length_scales[-1]

    def columns(self, rows: Rows) -> np.ndarray:
        if not self.width:
            return super().columns(rows)
        return self._eigenfunctions(self.standardised(rows.inputs))

    def values(self, rows: Rows, coefficients: np.ndarray) -> np.ndarray:
        """This takes a step for each inducing point, where the columns take one for each pair."""
        covariances = self.kernel(self.standardised(rows.inputs), self.inducing_points)
        return covariances @ self.heights(coefficients)

    def unseen(self, columns: np.ndarray) -> np.ndarray:
        if not self.width:
            return np.zeros(len(columns))
        return np.maximum(1 - np.square(columns).sum(axis=1), 0)

    def unseen_values(
        self, rows: Rows, unseen: np.ndarray, drawn: TermDraws, normals: np.ndarray
    ) -> np.ndarray:
        """Among the rows, what the columns omit is short-ranged, and all but cancels in an average.

        Far from them it is the whole process. So the wave shortens with the share that is omitted.
        """
        shortening = np.maximum(unseen, _SMALLEST_PIVOT) ** self.range_power
        x = self.standardised(rows.inputs) / shortening[:, None]
        sds = np.sqrt(self.unseen_moments(unseen, drawn).variance)
        return sds * random_wave(x, self.roughest_lengths, normals)

    def expanded(
        self, kernel: Covariance, x: np.ndarray, most: int, negligible: float, *, fewest: bool
    ) -> Self:
        """Take up to `most` columns, which omit a `negligible` share at these shuffled rows.

        Eigenfunctions are the `fewest` that do. A closed form can afford more, and then takes the
        span of the most informative rows as it is, since to rotate it costs more than it saves.
        """
        # Nyström's method on a few times as many rows finds the leading eigenfunctions of them all.
        candidates = x[: max(most, min(3 * most, _MOST_CANDIDATES))]
        tolerance = float(np.clip(negligible, _SMALLEST_PIVOT, _MOST_OMITTED))
        _, order, rank, _ = lapack.dpstrf(kernel(candidates, candidates).T, tolerance, 1, 1)
        rotates = fewest or rank <= _CHEAP_ROTATION
        if not rotates:
            rank = min(rank, most)
        unrotated = replace(
            self,
            covariance=kernel.name,
            length_scales=kernel.length_scales,
            shares=kernel.shares,
            inducing_points=candidates[order[:rank] - 1],
            rotation=np.zeros((0, rank)),
        )
        return unrotated.rotated(x[:_ROTATION_ROWS], most, tolerance) if rotates else unrotated

    def rotated(self, x: np.ndarray, most: int, tolerance: float) -> Self:
        """Keep the fewest eigenfunctions on these rows that omit no more than the tolerance."""
        columns = self._eigenfunctions(x)
        values, vectors = linalg.eigh(columns.T @ columns / len(columns), driver="evd")
        omitted = 1 - np.cumsum(values[::-1])
        count = min(most, self.width, int((omitted > tolerance).sum()) + 1)
        return replace(self, rotation=np.ascontiguousarray(vectors[:, ::-1][:, :count].T))

    def heights(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the same function as a multiple of the covariance with each inducing point."""
        unrotated = coefficients @ self.rotation if len(self.rotation) else coefficients
        return unrotated @ self._inverse_root

    @cached_property
    def _inverse_root(self) -> np.ndarray:
        gram = self.kernel(self.inducing_points, self.inducing_points)
        gram.flat[:: len(gram) + 1] += _SMALLEST_PIVOT / 100
        return triangles.invert(triangles.factor(gram))

    def _eigenfunctions(self, x: np.ndarray) -> np.ndarray:
        """Return them as (row, eigenfunction). Their squares sum to at most 1."""
        covariances = self.kernel(x, self.inducing_points)
        columns = triangles.times_transpose(covariances, self._inverse_root)
        return columns @ self.rotation.T if len(self.rotation) else columns
