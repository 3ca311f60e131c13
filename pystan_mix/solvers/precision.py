"""The precision of a model's coefficients, in a dense block and a sparse one, and its factor.

SuperLU eliminates the sparse terms' coefficients, and LAPACK factors what that leaves of the dense
terms', which is their Schur complement.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, combinations_with_replacement, pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from pystan_mix.core import triangles
from pystan_mix.core.model import Design, Model
from pystan_mix.engine.parallel import cached_property

_SOLVED_AT_ONCE = 2**21  # numbers, which bounds the memory


class Triplets(NamedTuple):
    """A sparse matrix, in which entries at one place add up. SciPy's cost more to make."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Triplets"]) -> Self:
        """Return their sum."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def matrix(self, size: int) -> Any:
        """Return it in compressed columns."""
        order = np.argsort(self.columns, kind="stable")
        starts = np.r_[0, np.cumsum(np.bincount(self.columns, minlength=size))].astype(np.int32)
        rows = self.rows[order].astype(np.int32)
        matrix = sparse.csc_array((self.values[order], rows, starts), (size, size))
        matrix.sum_duplicates()
        return matrix


_EMPTY = Triplets(np.zeros(0, int), np.zeros(0, int), np.zeros(0))


@dataclass(frozen=True, eq=False)
class PriorPrecision:
    """It is diagonal but for the sparse terms, whose block is `sparse`."""

    model: Model
    diagonal: np.ndarray  # of the dense terms
    sparse: Triplets
    log_determinant: float

    @classmethod
    def of(cls, model: Model, values: np.ndarray) -> Self:
        """Return it at some values of the scalars."""
        diagonals = [np.zeros(0)]
        parts = [_EMPTY]
        log_determinant = 0.0
        size = 0
        for placed in model.placed:
            entries = placed.term.prior.precision(values[placed.scalars])
            log_determinant += entries.log_determinant
            if placed.term.is_sparse:
                parts.append(Triplets(size + entries.rows, size + entries.columns, entries.values))
                size += placed.term.width
            else:
                diagonals.append(entries.values)
        return cls(model, np.concatenate(diagonals), Triplets.joined(parts), log_determinant)

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        model = self.model
        rows, columns, values = self.sparse
        product = np.empty(len(coefficients))
        product[model.dense_places] = self.diagonal * coefficients[model.dense_places]
        of_sparse = coefficients[model.sparse_places]
        product[model.sparse_places] = np.bincount(rows, values * of_sparse[columns])
        return product


@dataclass(frozen=True, eq=False)
class Blocks:
    """A symmetric matrix over a model's coefficients."""

    model: Model
    dense: np.ndarray  # only its lower triangle is sure to be filled
    cross: np.ndarray  # (sparse coefficient, dense coefficient)
    sparse: Triplets

    @classmethod
    def gram(cls, design: Design, information: np.ndarray) -> Self:
        """Return A' W A, for the design A and the rows' information W, (output, output, row)."""
        model = design.model
        columns = design.columns
        spans = _dense_spans(design)
        dense = np.zeros((spans[-1].stop, spans[-1].stop))
        for k, j in combinations_with_replacement(range(len(columns)), 2):
            if j == k:
                root = columns[j] * np.sqrt(information[j, j])[:, None]
                dense[spans[j], spans[j]] = root.T @ root
            elif information[j, k].any():
                dense[spans[j], spans[k]] = (columns[j].T * information[j, k]) @ columns[k]
        if design.sparse is None:
            return cls(model, dense, np.zeros((0, len(dense))), _EMPTY)

        def weighted(j: int, k: int) -> Any:
            return design.sparse.T * information[j, k]

        having = model.with_sparse
        cross = [[weighted(j, k) @ own for k, own in enumerate(columns)] for j in having]
        among = [[weighted(j, k) @ design.sparse for k in having] for j in having]
        entries = sparse.block_array(among, format="csc").tocoo()
        return cls(model, dense, np.block(cross), Triplets(entries.row, entries.col, entries.data))

    def plus(self, prior: PriorPrecision) -> Self:
        dense = self.dense.copy()
        dense.flat[:: len(dense) + 1] += prior.diagonal
        among = Triplets.joined([self.sparse, prior.sparse])
        return type(self)(self.model, dense, self.cross, among)

    def scaled(self, factors: np.ndarray) -> Self:
        """Return the Gram matrix if each function's information were multiplied by a factor."""
        model = self.model
        roots = np.repeat(np.sqrt(factors), model.widths)
        of_dense = roots[model.dense_places]
        of_sparse = roots[model.sparse_places]
        rows, columns, values = self.sparse
        return type(self)(
            model,
            of_dense[:, None] * self.dense * of_dense,
            of_sparse[:, None] * self.cross * of_dense,
            Triplets(rows, columns, of_sparse[rows] * values * of_sparse[columns]),
        )

    @property
    def among_sparse(self) -> Any:
        """The sparse block, as SciPy takes it."""
        return self.sparse.matrix(len(self.cross))


@dataclass(frozen=True, eq=False)
class Factor:
    """The normal law with mean zero and some precision.

    The dense coefficients have the precision `root` root'. Given them, the sparse ones have the
    mean `follow` times them, and the precision that `eliminated` has factored.
    """

    model: Model
    root: np.ndarray
    follow: np.ndarray
    eliminated: Any

    @classmethod
    def of(cls, precision: Blocks) -> Self:
        """Factor a precision, whose dense block is spoilt."""
        dense = precision.dense
        dense.flat[:: len(dense) + 1] *= 1 + 1e-12  # rounding must not undo the prior
        follow = precision.cross
        eliminated = None
        if len(precision.cross):
            # The widest term comes first, which leaves as little fill as a search for an order.
            eliminated = splu(
                precision.among_sparse,
                "NATURAL",
                diag_pivot_thresh=0,
                options={"SymmetricMode": True},
            )
            follow = -eliminated.solve(precision.cross)
            dense += precision.cross.T @ follow
        root = triangles.factor(dense)
        return cls(precision.model, root, follow, eliminated)

    @property
    def sparse_work(self) -> int:
        """About the operations that the sparse part of one solution takes."""
        return 0 if self.eliminated is None else self.eliminated.nnz

    @cached_property
    def log_determinant(self) -> float:
        """That of the precision."""
        of_dense = 2 * np.log(self.root.diagonal()).sum()
        if self.eliminated is None:
            return float(of_dense)
        return float(of_dense + np.log(self.eliminated.U.diagonal()).sum())

    @property
    def own_variances(self) -> np.ndarray:
        """Those of the dense coefficients."""
        return np.einsum("ij,ij->j", self._inverse_root, self._inverse_root)

    @cached_property
    def _inverse_root(self) -> np.ndarray:
        return triangles.invert(self.root.copy())

    def solve(self, pulls: np.ndarray) -> np.ndarray:
        """Return the covariance times a vector, or times each column of a matrix."""
        if self.eliminated is None:
            return linalg.cho_solve((self.root.T, False), pulls, check_finite=False)
        on_sparse = pulls[self.model.sparse_places]
        on_dense = pulls[self.model.dense_places] + self.follow.T @ on_sparse
        dense = linalg.cho_solve((self.root.T, False), on_dense, check_finite=False)
        return self._joined(dense, self.eliminated.solve(on_sparse))

    def offsets(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Return independent draws, as (draw, coefficient)."""
        normals = rng.standard_normal((len(self.root), count))
        dense = linalg.solve_triangular(self.root, normals, trans="T", lower=True)
        if self.eliminated is None:
            return dense.T
        # Without pivoting U is D L', so L √D is a root of the precision.
        eliminated = self.eliminated
        normals = rng.standard_normal((len(self.follow), count))
        pulls = eliminated.L @ (np.sqrt(eliminated.U.diagonal())[:, None] * normals)
        return self._joined(dense, eliminated.solve(pulls[eliminated.perm_r])).T

    def variances(self, design: Design, *, jointly: bool) -> np.ndarray:
        """Return f's covariance at each row of a design, (output, output, row)."""
        columns = list(design.columns)
        spans = _dense_spans(design)
        variances = np.zeros((len(columns), len(columns), len(design.rows)))
        if design.sparse is not None:
            self._add_sparse_variances(design, variances)
            # Through the sparse coefficients, a function moves with all the dense ones.
            by_function = np.split(self.follow, len(self.model.with_sparse))
            for function, follow in zip(self.model.with_sparse, by_function, strict=True):
                whole = design.sparse @ follow
                whole[:, spans[function]] += columns[function]
                columns[function] = whole
                spans[function] = slice(None)
        whitened = [self._whitened(own, span) for own, span in zip(columns, spans, strict=True)]
        for j, k in combinations_with_replacement(range(len(columns)), 2):
            if jointly or j == k:
                shared = -min(whitened[j].shape[1], whitened[k].shape[1])
                products = np.einsum("nt,nt->n", whitened[j][:, shared:], whitened[k][:, shared:])
                variances[j, k] += products
                variances[k, j] = variances[j, k]
        return variances

    def _whitened(self, columns: np.ndarray, span: slice) -> np.ndarray:
        """Return the columns of some coefficients in those that are independent and standard.

        The root is triangular, so those before the span play no part, and are left out.
        """
        first, last, _ = span.indices(len(self.root))
        own = np.ascontiguousarray(self._inverse_root[span, span])
        within = triangles.times_transpose(columns, own)
        if last == len(self.root):
            return within
        return np.hstack([within, columns @ self._inverse_root[last:, first:last].T])

    def _add_sparse_variances(self, design: Design, variances: np.ndarray) -> None:
        """Add what they would be if the dense coefficients were known."""
        having = self.model.with_sparse
        for block in design.rows.blocks(max(_SOLVED_AT_ONCE // len(self.follow), 1)):
            own = design.sparse[block].toarray().T
            for place, function in enumerate(having):
                pulls = np.zeros((len(having), *own.shape))
                pulls[place] = own
                solved = self.eliminated.solve(np.concatenate(pulls)).reshape(pulls.shape)
                variances[function, having, block] += np.einsum("ksn,sn->kn", solved, own)

    def _joined(self, dense: np.ndarray, given_dense: np.ndarray) -> np.ndarray:
        """Return all the coefficients, from the dense ones and the others' own departures."""
        whole = np.empty((self.model.n_coefficients, *dense.shape[1:]))
        whole[self.model.dense_places] = dense
        whole[self.model.sparse_places] = given_dense + self.follow @ dense
        return whole


def _dense_spans(design: Design) -> list[slice]:
    """Return which of the dense coefficients are each function's."""
    widths = (columns.shape[1] for columns in design.columns)
    return [slice(*ends) for ends in pairwise(accumulate(widths, initial=0))]
