"""Bhattacharya & Pati's process: the leading Mercer terms of a squared-exponential kernel."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from pystan_mix.core.rows import Rows
from pystan_mix.terms.of_inputs import Expansion
from pystan_mix.theory.gp_mercer import Constants, scaled_term_slopes, scaled_terms

# 1 - Σ g² is rounding error below this, and its square root would not be negligible.
_ROUNDING = 1e-13


class _Level(NamedTuple):
    """One step in forming the products: each is an earlier product times a factor of one input."""

    input: int
    parents: np.ndarray  # each product's place among those of the level before
    degrees: np.ndarray  # and its degree in this input


@dataclass(frozen=True, eq=False)
class Hermite(Expansion):
    """The eigenfunctions g_J(x) = Π_i sqrt(λ_{J_i}) φ_{J_i}(x_i), which depend on no rows.

    Over all J, Σ g_J(x) g_J(x') is the kernel, whatever the centres, widths and design precision:
    those only decide where few eigenfunctions suffice.
    """

    kind = "basis"
    dims: ClassVar = {
        "centres": ("feature",),
        "widths": ("feature",),
        "length_scales": ("feature",),
        "degrees": ("term", "feature"),
    }

    design_precision: float
    length_scales: np.ndarray  # (input,), in the units of the encoded inputs
    degrees: np.ndarray  # (eigenfunction, input)

    @property
    def width(self) -> int:
        return len(self.degrees)

    @property
    def roughest_lengths(self) -> np.ndarray:
        return self.length_scales / self.widths

    def columns(self, rows: Rows) -> np.ndarray:
        return self.eigenfunctions(rows.inputs).T

    def unseen(self, columns: np.ndarray) -> np.ndarray:
        return np.maximum(1 - _ROUNDING - np.einsum("nj,nj->n", columns, columns), 0.0)

    @property
    def rates(self) -> np.ndarray:
        """Each input's a, on the scale of the design."""
        return self.widths / (np.sqrt(2) * self.length_scales)

    @property
    def eigenvalues(self) -> np.ndarray:
        """Each term's share of the prior's variance under the design."""
        log_ratios = Constants.of(self.rates, self.design_precision).log_ratio
        return np.exp(np.log(-np.expm1(log_ratios)).sum() + self.degrees @ log_ratios)

    def leading(self, n_terms: int) -> Self:
        """Return the basis of the `n_terms` largest eigenvalues, the largest first."""
        costs = -Constants.of(self.rates, self.design_precision).log_ratio
        return replace(self, degrees=_cheapest_degrees(costs, n_terms))

    def eigenfunctions(
        self, inputs: np.ndarray, length_scales: np.ndarray | None = None
    ) -> np.ndarray:
        """Return G', as (eigenfunction, row). Each row may have `length_scales` of its own."""
        factors = self._factors(inputs, length_scales)
        products = np.ones((1, len(inputs)))
        for level in self._levels:
            products = products.take(level.parents, axis=0)
            products *= factors[level.input].take(level.degrees, axis=0)
        return products

    def length_slopes(self, inputs: np.ndarray, values: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the derivatives of `values`, the eigenfunctions there, by each log length scale."""
        x = self.standardised(inputs)
        places = {degrees.tobytes(): place for place, degrees in enumerate(self.degrees)}
        for i, step in enumerate(np.eye(self.n_inputs, dtype=self.degrees.dtype)):
            # A lower degree has a larger eigenvalue, so it is among the leading terms too.
            lowered = np.maximum(self.degrees - step, 0)
            below = values[[places[degrees.tobytes()] for degrees in lowered]]
            yield -scaled_term_slopes(
                x[:, i], self.degrees[:, i], values, below, self.rates[i], self.design_precision
            )

    def _factors(
        self, inputs: np.ndarray, length_scales: np.ndarray | None = None
    ) -> list[np.ndarray]:
        """Return each input's own eigenfunctions, as (degree, row)."""
        x = np.ascontiguousarray(self.standardised(inputs).T)
        rates = self.rates if length_scales is None else self.widths / (np.sqrt(2) * length_scales)
        return [
            scaled_terms(x[i], highest + 1, rates[..., i], self.design_precision)
            for i, highest in enumerate(self._highest)
        ]

    @cached_property
    def _highest(self) -> list[int]:
        return self.degrees.max(axis=0).tolist()

    @cached_property
    def _levels(self) -> list[_Level]:
        """The products to form, an input at a time, so that they share their common factors."""
        levels: list[_Level] = []
        places = np.zeros(self.width, dtype=int)
        for i in np.argsort(self._highest, kind="stable").tolist():
            keys = places * (self._highest[i] + 1) + self.degrees[:, i]
            if len(levels) < self.n_inputs - 1:  # the last level is the eigenfunctions, in order
                keys, places = np.unique(keys, return_inverse=True)
            levels.append(_Level(i, *np.divmod(keys, self._highest[i] + 1)))
        return levels


def _cheapest_degrees(costs: np.ndarray, n_terms: int) -> np.ndarray:
    """Return the multi-indices J of least Σ J_i costs_i, without visiting the grid.

    With the inputs sorted by cost, a term is a sorted list of factors. It has two successors, and
    neither is cheaper: repeat its last factor, or replace that by the next input.
    """
    if not len(costs):
        return np.zeros((1, 0), dtype=int)
    # Rounded, so that ties fall the same way in any units.
    steps = np.maximum(np.round(costs / costs.min() * 2**20), 1).tolist()
    order = np.argsort(steps, kind="stable").tolist()
    degrees = np.zeros((n_terms, len(costs)), dtype=int)
    totals = [0.0]
    heap = [(steps[order[0]], 0, 0)]  # total cost, the term that it extends, its last factor
    for term in range(1, n_terms):
        total, stem, last = heapq.heappop(heap)
        degrees[term] = degrees[stem]
        degrees[term, order[last]] += 1
        totals.append(total)
        heapq.heappush(heap, (total + steps[order[last]], term, last))
        if last + 1 < len(order):
            heapq.heappush(heap, (totals[stem] + steps[order[last + 1]], stem, last + 1))
    return degrees
