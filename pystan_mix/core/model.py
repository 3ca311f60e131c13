"""A model is a family, and a sum of terms for each of its latent functions."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple, Self

import numpy as np

from pystan_mix.core.family import Family, Values
from pystan_mix.core.likelihood import Likelihood
from pystan_mix.core.predictive import Predictive
from pystan_mix.core.priors import Parameter, Priors
from pystan_mix.core.rows import Rows
from pystan_mix.core.term import Term
from pystan_mix.tables.target_scale import TargetScale

Terms = tuple[tuple[Term, ...], ...]  # of each function in turn; functions may share a term


class Placed(NamedTuple):
    """One term of one function, and where its numbers lie among those of the whole model."""

    term: Term
    function: int
    columns: slice  # among its function's
    coefficients: slice
    normals: slice
    scale: int | None  # its place in the model's priors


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
        coefficient = normal = scale = 0
        for function, terms in enumerate(self.terms):
            column = 0
            for term in terms:
                placed.append(
                    Placed(
                        term,
                        function,
                        columns=slice(column, column + term.width),
                        coefficients=slice(coefficient, coefficient + term.width),
                        normals=slice(normal, normal + term.n_normals),
                        scale=None if term.scale is None else scale,
                    )
                )
                column += term.width
                coefficient += term.width
                normal += term.n_normals
                scale += term.scale is not None
        return tuple(placed)

    @cached_property
    def scaled(self) -> tuple[Placed, ...]:
        """Those that have a scale, in the order of the priors."""
        return tuple(placed for placed in self.placed if placed.scale is not None)

    @cached_property
    def priors(self) -> Priors:
        """The terms' scales, and then the family's parameters."""
        scales = [
            placed.term.scale.of_function(placed.function)
            for placed in self.placed
            if placed.term.scale is not None
        ]
        return Priors((*scales, *self.parameters))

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

    def prior_precision(self, values: np.ndarray) -> np.ndarray:
        """Return that of each coefficient, given values of the scales."""
        precision = np.ones(self.n_coefficients)
        for place, placed in enumerate(self.scaled):
            precision[placed.coefficients] = values[place] ** -2
        return precision

    def log_prior(self, coefficients: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return that of the coefficients given the scales, up to a constant, for each draw."""
        total = np.zeros(coefficients.shape[:-1])
        for placed in self.placed:
            sd = _scale(placed, values)
            z = coefficients[..., placed.coefficients] / sd
            total -= (np.square(z) / 2 + np.log(sd)).sum(axis=-1)
        return total

    def design(self, rows: Rows) -> "Design":
        """Return the terms at some encoded rows."""
        by_terms = {}  # the classes of a label share their columns
        for terms in dict.fromkeys(self.terms):
            parts = [term.columns(rows) for term in terms]
            by_terms[terms] = np.hstack(parts) if parts else np.zeros((len(rows), 0))
        columns = tuple(by_terms[terms] for terms in self.terms)
        unseen = {
            placed.term: placed.term.unseen(columns[placed.function][:, placed.columns])
            for placed in self.placed
            if placed.term.n_normals
        }
        return Design(self, rows, columns, unseen)

    def known(self, rows: Rows) -> np.ndarray:
        """Return the part of f that has no coefficient, (output, row)."""
        known = np.zeros((len(self.terms), len(rows)))
        for placed in self.placed:
            values = placed.term.known(rows)
            if values is not None:
                known[placed.function] += values
        known[0] /= self.target.spread
        return known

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
        if variance is None:
            return Predictive.of(self.family, f, given, weights)
        doubt = self.target.spread * np.sqrt(np.maximum(variance, 0))
        given = self.family.with_noise(given, np.hypot(self.family.noise_of(given), doubt))
        return Predictive.of(self.family, f, given, weights, doubt)


@dataclass(frozen=True, eq=False)
class Design:
    """A model's terms at some rows. Leading axes of its methods' arguments run over draws."""

    model: Model
    rows: Rows
    columns: tuple[np.ndarray, ...]  # of each function, as (row, coefficient)
    unseen: dict[Term, np.ndarray]  # at each row, for a scale of 1

    def values(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the part of f that the coefficients give, (output, ..., row)."""
        pairs = zip(self.columns, self.model.spans, strict=True)
        if coefficients.ndim == 1:
            return np.array([columns @ coefficients[span] for columns, span in pairs])
        return np.array([coefficients[..., span] @ columns.T for columns, span in pairs])

    def pulled_back(self, pulls: np.ndarray) -> np.ndarray:
        """Turn a gradient by f, (output, row), into one by the coefficients."""
        pairs = zip(self.columns, pulls, strict=True)
        return np.concatenate([pull @ columns for columns, pull in pairs])

    def unseen_variance(self, scales: np.ndarray) -> np.ndarray:
        """Return the variance of the rest of f, (output, ..., row)."""
        variance = np.zeros((len(self.columns), *scales.shape[:-1], len(self.rows)))
        for placed in self.model.placed:
            if placed.term in self.unseen:
                variance[placed.function] += _scale(placed, scales) ** 2 * self.unseen[placed.term]
        return variance

    def unseen_values(self, scales: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """Return draws of the rest of f, (output, ..., row), from standard normal numbers."""
        values = np.zeros((len(self.columns), *normals.shape[:-1], len(self.rows)))
        for placed in self.model.placed:
            if placed.term in self.unseen:
                sd = _scale(placed, scales) * np.sqrt(self.unseen[placed.term])
                stand_in = placed.term.stand_in(self.rows, normals[..., placed.normals])
                values[placed.function] += sd * stand_in
        return values


def _scale(placed: Placed, scales: np.ndarray) -> np.ndarray | float:
    """Return a term's scale, shaped to multiply (..., row)."""
    return 1.0 if placed.scale is None else scales[..., placed.scale, None]
