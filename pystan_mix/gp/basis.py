"""The leading Mercer terms of a squared-exponential kernel with a length scale for each input."""

import heapq
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from pystan_mix.theory.gp_mercer import Constants, scaled_term_slopes, scaled_terms

# 1 - Σ g² is rounding error below this, and its square root would not be negligible.
_ROUNDING = 1e-13


@dataclass(frozen=True, eq=False)
class Basis:
    """The terms g_J(x) = Π_i sqrt(λ_{J_i}) φ_{J_i}((x_i - centre_i) / width_i).

    Over all J, Σ g_J(x) g_J(x') is the kernel, whatever the centres, widths and design precision:
    those only decide where few terms suffice.
    """

    centres: np.ndarray  # (input,)
    widths: np.ndarray  # (input,)
    design_precision: float
    length_scales: np.ndarray  # (input,), in the units of x
    degrees: np.ndarray  # (term, input)

    @property
    def n_terms(self) -> int:
        return len(self.degrees)

    @property
    def n_inputs(self) -> int:
        return len(self.centres)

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

    def standardise(self, inputs: np.ndarray) -> np.ndarray:
        """Return the inputs on the scale of the design."""
        with np.errstate(over="ignore"):
            return np.clip((inputs - self.centres) / self.widths, -1e60, 1e60)

    def terms(self, inputs: np.ndarray, length_scales: np.ndarray | None = None) -> np.ndarray:
        """Return G', as (term, row). Each row may have `length_scales` of its own."""
        product = np.ones((1, len(inputs)))
        tables = self._tables(inputs, length_scales)
        for i, parents, degrees in self._levels:
            product = product.take(parents, axis=0)
            product *= tables[i].take(degrees, axis=0)
        return product

    def length_gradient(self, inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the gradient of Σ weights · terms(inputs) by the log length scales."""
        tables, x = self._tables(inputs), self.standardise(inputs)
        products = [np.ones((1, len(inputs)))]
        for i, parents, degrees in self._levels[:-1]:
            products.append(products[-1][parents] * tables[i][degrees])
        gradient = np.empty(self.n_inputs)
        for i, parents, degrees in reversed(self._levels):
            slopes = scaled_term_slopes(x[:, i], tables[i], self.rates[i], self.design_precision)
            product = products.pop()
            gradient[i] = -np.einsum("jn,jn,jn->", weights, product[parents], slopes[degrees])
            gather = sparse.csr_array((np.ones(len(parents)), (parents, np.arange(len(parents)))))
            weights = gather @ (weights * tables[i][degrees])
        return gradient

    def _tables(
        self, inputs: np.ndarray, length_scales: np.ndarray | None = None
    ) -> list[np.ndarray]:
        """Return each input's own terms, as (degree, row)."""
        x = np.ascontiguousarray(self.standardise(inputs).T)
        rates = self.rates if length_scales is None else self.widths / (np.sqrt(2) * length_scales)
        return [
            scaled_terms(x[i], highest + 1, rates[..., i], self.design_precision)
            for i, highest in enumerate(self._highest)
        ]

    @cached_property
    def _highest(self) -> list[int]:
        return self.degrees.max(axis=0).tolist()

    @cached_property
    def _levels(self) -> list[tuple[int, np.ndarray, np.ndarray]]:
        """The products to form, an input at a time, so that terms share their common factors.

        Each level has the input, and for each product its parent and its degree in that input.
        """
        levels: list[tuple[int, np.ndarray, np.ndarray]] = []
        nodes = np.zeros(self.n_terms, dtype=int)
        for i in np.argsort(self._highest, kind="stable").tolist():
            keys = nodes * (self._highest[i] + 1) + self.degrees[:, i]
            if len(levels) < self.n_inputs - 1:  # the last level is the terms, in their order
                keys, nodes = np.unique(keys, return_inverse=True)
            levels.append((i, *np.divmod(keys, self._highest[i] + 1)))
        return levels


def omitted_share(terms: np.ndarray) -> np.ndarray:
    """Return the share of each row's prior variance that (term, row) values leave out."""
    return np.maximum(1 - _ROUNDING - np.einsum("jn,jn->n", terms, terms), 0.0)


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
