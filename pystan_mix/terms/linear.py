"""A formula's linear terms, such as dose + arm + dose:arm + log(age)."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pystan_mix.core.family import Function
from pystan_mix.core.rows import Rows
from pystan_mix.core.term import Request, Term, TermDraws
from pystan_mix.formula.statement import Formula
from pystan_mix.terms.features import Feature, features_of, value_of, values_of
from pystan_mix.terms.groups import INTERCEPT
from pystan_mix.terms.spline import curves_of

# A stated term is not to be shrunk, and it may be large beside others that it is tied to.
_VAGUENESS = 5.0  # its prior sd, over that of an input's slope
_NEW_SHARE = 1e-7  # of a column's length, that the columns before it must leave unexplained


@dataclass(frozen=True, eq=False)
class Linear(Term):
    """Each column is a feature less its centre, times the prior sd of its slope."""

    kind = "linear"
    is_stated = True

    features: list[Any]
    n_quoted: int  # the others are the straight parts of curves
    centres: np.ndarray
    spreads: np.ndarray
    effect_sd: float  # the prior's, over one spread

    @classmethod
    def asked_for(cls, request: Request) -> list[Self]:
        formula = request.formula
        rows = request.rows
        # The levels of a curve's `by` have curves that are centred, so each needs an intercept.
        by_levels = [(call.by,) for call in formula.calls_of("s") if call.by and call.by.is_column]
        products = list(dict.fromkeys([*by_levels, *formula.linear]))
        stated = features_of(products, request, intercept=True)
        stated = [_named_apart(feature, request) for feature in stated]
        stated += _unexplained(stated, _gaps(formula, rows), rows)
        _check_identified(stated, rows)
        lines = [curve.line for curve in curves_of(request)]
        features = stated + _unexplained(stated, lines, rows)
        if not features:
            return []
        values = values_of(features, rows)
        # A rare level has a tiny sd, and would be allowed any effect at all.
        spreads = np.maximum(_sds(values), np.ptp(values, axis=0) / 4)
        effect_sd = _VAGUENESS * request.size * request.family.functions[0].effect_sd
        return [cls(features, len(stated), values.mean(axis=0), spreads, effect_sd)]

    def beside_main(self, function: Function) -> Self:
        effect_sd = min(function.effect_sd, function.all_effects_sd / np.sqrt(self.width))
        return replace(self, effect_sd=float(effect_sd))

    @property
    def sds(self) -> np.ndarray:
        """The prior sd of each slope."""
        return self.effect_sd / self.spreads

    @property
    def width(self) -> int:
        return len(self.features)

    def columns(self, rows: Rows) -> np.ndarray:
        return (values_of(self.features, rows) - self.centres) * self.sds

    def quoted(self, drawn: TermDraws, unit: float) -> dict[str, np.ndarray]:
        slopes = unit * drawn.coefficients * self.sds
        return {self.features[place][0]: slopes[..., place] for place in range(self.n_quoted)}

    def intercept(self, drawn: TermDraws, unit: float) -> np.ndarray:
        return -unit * (drawn.coefficients * self.sds * self.centres)[..., : self.n_quoted].sum(-1)


def _named_apart(feature: Feature, request: Request) -> Feature:
    """Put a column such as "noise" in backticks, or it would share a line of the coefficients."""
    taken = [INTERCEPT, *(parameter.name for parameter in request.family.parameters)]
    return Feature(f"`{feature.name}`", feature.tree) if feature.name in taken else feature


def _gaps(formula: Formula, rows: Rows) -> list[Feature]:
    """Return an indicator for each column that has gaps, which are otherwise filled in."""
    names = [name for name in formula.taken if np.isnan(rows.covariates[name]).any()]
    return [Feature(f"{name} is missing", ["gap", name]) for name in names]


def _sds(values: np.ndarray) -> np.ndarray:
    sizes = np.maximum(np.abs(values).max(axis=0), 1e-300)  # so that no square overflows
    return sizes * (values / sizes).std(axis=0)


def _are_new(features: list[Feature], rows: Rows) -> np.ndarray:
    """Tell which are no sum of a constant and multiples of those before them."""
    basis = np.empty((len(rows), min(len(features) + 1, len(rows))), order="F")
    basis[:, 0] = len(rows) ** -0.5
    found = 1
    are_new = np.zeros(len(features), bool)
    for place, feature in enumerate(features):
        values = value_of(feature, rows)
        if np.ptp(values) <= 1e-13 * np.abs(values).max() or found == basis.shape[1]:
            continue
        left = (values - values.mean()) / np.ptp(values)
        length = np.linalg.norm(left)
        for _ in range(2):  # the second pass of Gram and Schmidt removes the first's rounding
            left -= basis[:, :found] @ (left @ basis[:, :found])
        if np.linalg.norm(left) > _NEW_SHARE * length:
            are_new[place] = True
            basis[:, found] = left / np.linalg.norm(left)
            found += 1
    return are_new


def _unexplained(known: list[Feature], others: list[Feature], rows: Rows) -> list[Feature]:
    if not others:
        return []
    are_new = _are_new(known + others, rows)[len(known) :]
    return [feature for feature, is_new in zip(others, are_new, strict=True) if is_new]


def _check_identified(features: list[Feature], rows: Rows) -> None:
    for feature, is_new in zip(features, _are_new(features, rows), strict=True):
        if not is_new:
            is_constant = not np.ptp(value_of(feature, rows))
            cause = (
                "is the same in every row" if is_constant else "follows from the terms before it"
            )
            raise ValueError(
                f"The data cannot identify the formula's term {feature.name!r}, which {cause}. "
                "Leave it out, or give rows in which it varies by itself."
            )
