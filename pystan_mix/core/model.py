"""A model is a family, and a sum of terms for each of its latent functions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from pystan_mix.core.coefficient_priors import Positive
from pystan_mix.core.family import Family, Values
from pystan_mix.core.likelihood import Likelihood
from pystan_mix.core.predictive import Predictive
from pystan_mix.core.priors import Parameter, Priors
from pystan_mix.core.rows import Rows
from pystan_mix.core.term import Moments, Term, TermDraws
from pystan_mix.tables.target_scale import TargetScale

# Those of each function in turn. Functions may share a term. Sparse terms come last, and a function
# has all of them or none.
Terms = tuple[tuple[Term, ...], ...]


class Placed(NamedTuple):
    """One term of one function, and where its numbers lie among those of the whole model."""

    term: Term
    function: int
    columns: slice  # among its function's
    coefficients: slice
    normals: slice
    scalars: slice  # among the model's priors

    def share_of(self, coefficients: np.ndarray, values: np.ndarray) -> TermDraws:
        """Return its own, out of all the model's coefficients and scalars."""
        return TermDraws(coefficients[..., self.coefficients], values[..., self.scalars])


@dataclass(frozen=True, eq=False)
class Model:
    """Its f is on the model's scale, and leaves out the known part unless a method says so."""

    family: Family
    target: TargetScale
    terms: Terms
    parameters: tuple[Parameter, ...]  # the family's, with the priors that this model gives them

    @classmethod
    def of(cls, family: Family, target: TargetScale, *terms: Term) -> Self:
        """Return the model with the default priors, and these terms in its first function."""
        others = ((),) * (family.outputs - 1)
        return cls(family, target, (terms, *others), family.parameters)

    @property
    def learns_noise(self) -> bool:
        """Whether the family has a noise, and it is not fixed."""
        name = self.family.noise_parameter
        return name is not None and self.priors[name].learned

    def with_noise_prior(self, noise: Parameter) -> Self:
        """Return the model whose noise, if it has one, has this prior."""
        return replace(self, parameters=self.family.parameters_with(noise))

    def with_term(self, old: Term, new: Term) -> Self:
        """Return the model with one term replaced, in every function that has it."""
        terms = tuple(tuple(new if term is old else term for term in own) for own in self.terms)
        return replace(self, terms=terms)

    @cached_property
    def placed(self) -> tuple[Placed, ...]:
        """Every function's terms, in the order of their coefficients."""
        placed = []
        coefficient = normal = scalar = 0
        for function, terms in enumerate(self.terms):
            column = 0
            for term in terms:
                n_scalars = len(term.prior.parameters)
                placed.append(
                    Placed(
                        term,
                        function,
                        columns=slice(column, column + term.width),
                        coefficients=slice(coefficient, coefficient + term.width),
                        normals=slice(normal, normal + term.n_normals),
                        scalars=slice(scalar, scalar + n_scalars),
                    )
                )
                column += term.width
                coefficient += term.width
                normal += term.n_normals
                scalar += n_scalars
        return tuple(placed)

    @cached_property
    def scaled(self) -> tuple[Placed, ...]:
        """Those that have a scale."""
        return tuple(placed for placed in self.placed if placed.term.prior.parameters)

    @cached_property
    def priors(self) -> Priors:
        """The terms' scalars, and then the family's parameters."""
        of_terms = [
            parameter.of_function(placed.function)
            for placed in self.placed
            for parameter in placed.term.prior.parameters
        ]
        return Priors((*of_terms, *self.parameters))

    @property
    def n_term_scalars(self) -> int:
        return len(self.priors) - len(self.parameters)

    @cached_property
    def has_stated_terms(self) -> bool:
        """Whether a formula has given it any."""
        return any(placed.term.is_stated for placed in self.placed)

    @cached_property
    def with_sparse(self) -> list[int]:
        """The functions that have the sparse terms."""
        return sorted({placed.function for placed in self.placed if placed.term.is_sparse})

    @cached_property
    def dense_places(self) -> np.ndarray:
        """Which coefficients are those of dense terms."""
        return self._places_of(lambda term: not term.is_sparse)

    @cached_property
    def sparse_places(self) -> np.ndarray:
        return self._places_of(lambda term: term.is_sparse)

    @cached_property
    def positive_places(self) -> np.ndarray:
        return self._places_of(lambda term: isinstance(term.prior, Positive))

    def _places_of(self, is_wanted: Callable[[Term], bool]) -> np.ndarray:
        wanted = [is_wanted(placed.term) for placed in self.placed]
        return np.flatnonzero(np.repeat(wanted, [placed.term.width for placed in self.placed]))

    @cached_property
    def widths(self) -> list[int]:
        """How many coefficients each function has."""
        return [sum(term.width for term in terms) for terms in self.terms]

    @cached_property
    def spans(self) -> list[slice]:
        """Which coefficients are each function's."""
        return [slice(*ends) for ends in pairwise(accumulate(self.widths, initial=0))]

    @property
    def n_coefficients(self) -> int:
        return sum(self.widths)

    @property
    def n_normals(self) -> int:
        """How many random numbers a draw of all the unseen parts takes."""
        return sum(placed.term.n_normals for placed in self.placed)

    def given(self, values: np.ndarray) -> Values:
        """Return the family's parameters, from values in the order of the priors."""
        return self.family.given(self.priors.named(values))

    def log_prior(self, coefficients: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return that of the coefficients given the scalars, up to a constant, for each draw."""
        total = np.zeros(coefficients.shape[:-1])
        for placed in self.placed:
            total += placed.term.prior.log_density(*placed.share_of(coefficients, values))
        return total

    def folded(self, coefficients: np.ndarray) -> np.ndarray:
        """Return them with the absolute values of those that must be positive."""
        if not len(self.positive_places):
            return coefficients
        folded = coefficients.copy()
        folded[..., self.positive_places] = np.abs(coefficients[..., self.positive_places])
        return folded

    def design(self, rows: Rows) -> "Design":
        """Return the terms at some encoded rows."""
        distinct = dict.fromkeys(placed.term for placed in self.placed)
        by_term = {term: term.columns(rows) for term in distinct}
        by_terms = {}  # the classes of a label share their columns
        for terms in dict.fromkeys(self.terms):
            parts = [by_term[term] for term in terms if not term.is_sparse]
            by_terms[terms] = np.hstack(parts) if parts else np.zeros((len(rows), 0))
        sparse_parts = [columns for term, columns in by_term.items() if term.is_sparse]
        return Design(
            self,
            rows,
            tuple(by_terms[terms] for terms in self.terms),
            sparse.hstack(sparse_parts, format="csr") if sparse_parts else None,
            {term: term.unseen_at(rows, by_term[term]) for term in distinct if term.n_normals},
        )

    def known(self, rows: Rows) -> np.ndarray:
        """Return the part of f that has no coefficient, (output, row)."""
        known = np.zeros((len(self.terms), len(rows)))
        for placed in self.placed:
            values = placed.term.known(rows)
            if values is not None:
                known[placed.function] += values
        known[0] /= self.target.spread
        return known

    def size(self, rows: Rows) -> float:
        """Return a typical size of f at some training rows."""
        return self.family.size(self.family.standardised(rows.y_per_unit, self.target))

    def likelihood(self, rows: Rows) -> Likelihood:
        """Return that of some training rows."""
        return Likelihood.of(self.family, self.target, rows, self.known(rows))

    def law(
        self,
        rows: Rows,
        f: np.ndarray,
        given: Values,
        weights: np.ndarray | None = None,
        variance: np.ndarray | None = None,
    ) -> Predictive:
        """Return the law of y, from f as (output, row, component).

        A measurement's noise may absorb a `variance` of f[0], and any later functions.
        """
        known = self.known(rows)
        if known.any():
            f = f + known[: len(f), :, None]
        f, given = self.family.in_units(f, given, self.target)
        given = self.family.with_trials(
            given, None if rows.trials is None else rows.trials[:, None]
        )
        if variance is None:
            return Predictive.of(self.family, f, given, weights)
        doubt = self.target.spread * np.sqrt(np.maximum(variance, 0))
        return Predictive.of(self.family, f, self.family.blurred(f, given, doubt), weights, doubt)


@dataclass(frozen=True, eq=False)
class Design:
    """A model's terms at some rows. Leading axes of its methods' arguments run over draws."""

    model: Model
    rows: Rows
    columns: tuple[np.ndarray, ...]  # of each function's dense terms, as (row, coefficient)
    sparse: Any  # those of the sparse terms, for the functions that have them; or None
    unseen: dict[Term, Any]  # see `Term.unseen_at`

    def columns_of(self, placed: Placed) -> Any:
        """Return one term's."""
        dense = self.columns[placed.function]
        if not placed.term.is_sparse:
            return dense[:, placed.columns]
        first = placed.columns.start - dense.shape[1]
        return self.sparse[:, first : first + placed.term.width]

    def values(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the part of f that the coefficients give, (output, ..., row)."""
        return self.products(self.model.folded(coefficients))

    def products(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the same, but with negative coefficients taken as they are."""
        functions = []
        for columns, span in zip(self.columns, self.model.spans, strict=True):
            dense, others = np.split(coefficients[..., span], [columns.shape[1]], axis=-1)
            f = columns @ dense if dense.ndim == 1 else dense @ columns.T
            if others.shape[-1]:
                f += (self.sparse @ others.reshape(-1, others.shape[-1]).T).T.reshape(f.shape)
            functions.append(f)
        return np.array(functions)

    def pulled_back(self, pulls: np.ndarray) -> np.ndarray:
        """Turn a gradient by f, (output, row), into one by the coefficients."""
        parts = []
        for function, pull in enumerate(pulls):
            parts.append(pull @ self.columns[function])
            if function in self.model.with_sparse:
                parts.append(pull @ self.sparse)
        return np.concatenate(parts)

    def unseen_moments(self, coefficients: np.ndarray, values: np.ndarray) -> Moments:
        """Return those of the rest of f, each as (output, ..., row)."""
        shape = len(self.columns), *values.shape[:-1], len(self.rows)
        total = Moments(np.zeros(shape), np.zeros(shape))
        for placed in self.model.placed:
            if placed.term in self.unseen:
                drawn = placed.share_of(coefficients, values)
                own = placed.term.unseen_moments(self.unseen[placed.term], drawn)
                total.mean[placed.function] += own.mean
                total.variance[placed.function] += own.variance
        return total

    def unseen_values(
        self, coefficients: np.ndarray, values: np.ndarray, normals: np.ndarray
    ) -> np.ndarray:
        """Return draws of the rest of f, (output, ..., row), from standard normal numbers."""
        total = np.zeros((len(self.columns), *normals.shape[:-1], len(self.rows)))
        for placed in self.model.placed:
            if placed.term in self.unseen:
                total[placed.function] += placed.term.unseen_values(
                    self.rows,
                    self.unseen[placed.term],
                    placed.share_of(coefficients, values),
                    normals[..., placed.normals],
                )
        return total
