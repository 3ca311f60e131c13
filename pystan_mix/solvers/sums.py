"""The sufficient statistics (G'G, G'y, y'y, n) of a term's columns G: as sums, and diagonalised."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from pystan_mix.core.rows import Rows
from pystan_mix.core.term import Term

_BLOCK_ROWS = 2048  # enough for BLAS to run at full speed
_EPSILON = float(np.finfo(float).eps)


@dataclass(frozen=True, eq=False)
class Sums:
    """The form in which the statistics of separate rows add up."""

    gram: np.ndarray
    cross: np.ndarray
    squares: float
    rows: int

    @classmethod
    def of(cls, term: Term, rows: Rows) -> Self:
        """Take encoded rows whose y is on the model's scale."""
        gram = np.zeros((term.width, term.width))
        cross = np.zeros(term.width)
        for block in map(rows.take, rows.blocks(_BLOCK_ROWS)):
            columns = term.columns(block)
            gram += columns.T @ columns
            cross += columns.T @ block.y
        return cls(gram, cross, float(rows.y @ rows.y), len(rows))

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(
            self.gram + other.gram,
            self.cross + other.cross,
            self.squares + other.squares,
            self.rows + other.rows,
        )

    def spectrum(self) -> "Spectrum":
        """Diagonalise. G has rank at most n, so only that many directions are kept."""
        values, vectors = linalg.eigh(self.gram, driver="evd")
        kept = slice(None, -self.rows - 1, -1)
        floor = max(4 * _EPSILON * values[-1], 1e-200)  # smaller eigenvalues are rounding error
        singular_values = np.sqrt(np.maximum(values[kept], floor))
        directions = np.ascontiguousarray(vectors[:, kept].T)
        projections = directions @ self.cross / singular_values
        residual = max(self.squares - projections @ projections, _EPSILON * self.squares)
        return Spectrum(directions, singular_values, projections, float(residual), self.rows)


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The statistics through G = U diag(singular_values) V'.

    Along the rows of V' the coefficients are independent, for any scale and noise. Across
    them the data say nothing.
    """

    directions: np.ndarray  # V', (direction, coefficient), with no more directions than rows
    singular_values: np.ndarray
    projections: np.ndarray  # U'y
    residual: float  # y'y - |U'y|²
    rows: int

    @classmethod
    def empty(cls, width: int) -> Self:
        return cls(np.zeros((0, width)), np.zeros(0), np.zeros(0), 0.0, 0)

    @property
    def squares(self) -> float:
        """y'y."""
        return float(self.projections @ self.projections + self.residual)

    @property
    def omitted_share(self) -> float:
        """The share of the prior's variance that the columns leave out, averaged over the rows."""
        return max(1 - float(self.singular_values @ self.singular_values) / self.rows, 0.0)

    def sums(self) -> Sums:
        root = self.singular_values[:, None] * self.directions
        return Sums(root.T @ root, root.T @ self.projections, self.squares, self.rows)

    def with_rows(self, term: Term, rows: Rows) -> "Spectrum":
        """Return the statistics of these rows and the earlier ones together."""
        if self.rows + len(rows) > term.width:
            return (self.sums() + Sums.of(term, rows)).spectrum()
        # With few rows this is quicker than going through G'G, and more accurate.
        root = np.hstack([self.directions.T * self.singular_values, term.columns(rows).T])
        right, singular_values, left = linalg.svd(root, full_matrices=False)
        projections = left @ np.r_[self.projections, rows.y]
        directions = np.ascontiguousarray(right.T)
        return Spectrum(directions, singular_values, projections, self.residual, len(projections))
