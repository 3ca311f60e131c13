"""Laplace's approximation for f_j = terms_j c_j with normal c (Rasmussen & Williams 2006, 3.4).

Under normal noise it is exact. Where the log density is not concave, Fisher's information stands
in for the curvature.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement, pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from pystan_mix.core.likelihood import Likelihood, Scalars

_MOST_STEPS = 120  # from any start, a dozen usually do
_STEPS_PER_FACTOR = 4
_FLAT = 1e-6  # nats that a Newton step must promise


class Block(NamedTuple):
    """One function's terms, (row, term). The first `scaled` have its amplitude as prior sd."""

    terms: np.ndarray
    scaled: int


@dataclass(frozen=True, eq=False)
class Laplace:
    """The normal law about `coefficients`. The scalars are the amplitudes, and then theta."""

    likelihood: Likelihood
    blocks: Sequence[Block]
    scalars: Scalars
    values: np.ndarray  # of the scalars
    coefficients: np.ndarray  # of all the functions, one after another
    # How far the step that the last climb left untaken would move any quantity, in its own sds.
    sds_from_mode: float = 0.0

    @classmethod
    def start(
        cls, likelihood: Likelihood, blocks: Sequence[Block], scalars: Scalars, values: np.ndarray
    ) -> Self:
        return cls(
            likelihood, blocks, scalars, values, np.zeros(sum(b.terms.shape[1] for b in blocks))
        )

    @cached_property
    def spans(self) -> list[slice]:
        """Which coefficients are whose."""
        ends = np.cumsum([0, *(block.terms.shape[1] for block in self.blocks)]).tolist()
        return [slice(*pair) for pair in pairwise(ends)]

    @property
    def given(self) -> dict[str, float]:
        named = self.scalars.named(self.values)
        return {name: named[name] for name in self.likelihood.family.priors()}

    @cached_property
    def prior_precision(self) -> np.ndarray:
        precision = np.ones(len(self.coefficients))
        for block, span, amplitude in zip(self.blocks, self.spans, self.values, strict=False):
            precision[span][: block.scaled] = amplitude**-2
        return precision

    @cached_property
    def f(self) -> np.ndarray:
        return self.means(self.blocks)

    @cached_property
    def derivatives(self) -> tuple[np.ndarray, np.ndarray]:
        return self.likelihood.derivatives(self.f, self.given)

    def precision(self, information: np.ndarray) -> np.ndarray:
        """Return the posterior's precision. Only its lower blocks are filled."""
        found = np.diag(self.prior_precision)
        for k, j in combinations_with_replacement(range(len(self.blocks)), 2):
            if j == k:
                root = self.blocks[j].terms * np.sqrt(information[j, j])[:, None]
                found[self.spans[j], self.spans[j]] += root.T @ root
            elif information[j, k].any():
                weighted = self.blocks[j].terms.T * information[j, k]
                found[self.spans[j], self.spans[k]] = weighted @ self.blocks[k].terms
        return found

    @cached_property
    def factor(self) -> np.ndarray:
        """The precision's lower Cholesky factor."""
        return self.factor_for(self.derivatives[1])

    def factor_for(self, information: np.ndarray) -> np.ndarray:
        """Return that for some information in the rows."""
        precision = self.precision(information)
        precision[np.diag_indices_from(precision)] *= 1 + 1e-12  # rounding must not undo the prior
        return linalg.cholesky(precision, lower=True, overwrite_a=True, check_finite=False)

    @cached_property
    def covariance(self) -> np.ndarray:
        lower = lapack.dpotri(self.factor, lower=True)[0] if self.factor.size else self.factor
        return lower + np.tril(lower, -1).T

    def log_joint(self) -> float:
        prior = self.prior_precision @ np.square(self.coefficients) / 2
        return float(self.likelihood.each(self.f, self.given).sum() - prior)

    def log_evidence(self) -> float:
        """Return log p(y | scalars) on the model's scale: their (3.32)."""
        widths = np.log(self.prior_precision).sum() / 2 - np.log(self.factor.diagonal()).sum()
        return self.log_joint() + float(widths)

    def means(self, blocks: Sequence[Block]) -> np.ndarray:
        """Return f at the rows of `blocks`, (output, row)."""
        return np.array(
            [b.terms @ self.coefficients[s] for b, s in zip(blocks, self.spans, strict=True)]
        )

    def variances(self, blocks: Sequence[Block], *, jointly: bool = True) -> np.ndarray:
        """Return f's covariance at each of those rows, (output, output, row)."""
        found = np.zeros((len(blocks), len(blocks), len(blocks[0].terms)))
        for j, k in combinations_with_replacement(range(len(blocks)), 2):
            if jointly or j == k:
                moved = blocks[j].terms @ self.covariance[self.spans[j], self.spans[k]]
                found[j, k] = found[k, j] = np.einsum("nt,nt->n", moved, blocks[k].terms)
        return found

    def left_out(self, blocks: Sequence[Block], rows: Likelihood) -> tuple[np.ndarray, np.ndarray]:
        """Return f's mean and covariance at some training rows, each without its own likelihood.

        These are the cavity laws of Vehtari et al. (2016, JMLR 17), section 3.3.
        """
        f, variances = self.means(blocks), self.variances(blocks).T
        slopes, information = rows.derivatives(f, self.given)
        kept = (1 + 1e-9) * np.eye(len(f)) - variances @ information.T
        without = np.linalg.solve(kept, variances)
        return f - np.einsum("njk,kn->jn", without, slopes), without.T

    @cached_property
    def leverages(self) -> np.ndarray:
        """How far each row fixes each of its own latent values, (output, row)."""
        return np.einsum(
            "jjn,jjn->jn", self.derivatives[1], self.variances(self.blocks, jointly=False)
        )

    def counted(self, leverages: Any) -> np.ndarray:
        """Return them once for each copy of a row, lest copies drive a varying noise to zero."""
        rows = self.likelihood
        return leverages * np.maximum(rows.weights, 1) if rows.family.varying else leverages

    def slope(self, pulls: np.ndarray) -> np.ndarray:
        """Return the log posterior's gradient, with further `pulls` on f."""
        pairs = zip(self.blocks, self.derivatives[0] + pulls, strict=True)
        by_rows = np.concatenate([pull @ block.terms for block, pull in pairs])
        return by_rows - self.prior_precision * self.coefficients

    def at_mode(
        self, steps: int = _MOST_STEPS, spent: np.ndarray | None = None, *, refresh: bool = True
    ) -> Self:
        """Climb by Newton's method. A factor costs many steps, so each serves several, or all.

        The mean follows each row by its leverage, `spent`, so a noise that varies must explain the
        mean's variance there too, as in EM. Or it would vanish wherever the mean interpolates.
        """
        varying, first = spent is not None and self.likelihood.family.varying, self.f

        def credit(at: Laplace) -> np.ndarray:
            found = np.zeros_like(first)
            if varying:
                found[1] = self.counted(spent) * np.exp(np.minimum(2 * (first[1] - at.f[1]), 100))
            return found

        def height(at: Laplace) -> float:
            return at.log_joint() - float(credit(at).sum()) / 2

        factor = self.factor
        for taken in range(steps):
            if refresh and taken % _STEPS_PER_FACTOR == _STEPS_PER_FACTOR - 1:
                factor = self.factor
            slope = self.slope(credit(self))
            step = linalg.cho_solve((factor, True), slope, check_finite=False)
            promised = slope @ step
            if promised < _FLAT:
                break
            before = height(self)
            tries = (replace(self, coefficients=self.coefficients + step / 2**k) for k in range(30))
            better = (t for k, t in enumerate(tries) if height(t) > before + 0.2 * promised / 2**k)
            if (moved := next(better, None)) is None:
                break
            self = moved
        found = copy(self)  # with all that it has worked out
        vars(found)["sds_from_mode"] = float(np.sqrt(abs(promised)))
        return found
