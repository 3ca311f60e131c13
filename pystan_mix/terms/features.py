"""The columns that a formula's variables and their products stand for."""

from collections.abc import Sequence
from itertools import product as every_combination
from typing import NamedTuple

import numpy as np

from pystan_mix.core.rows import Rows
from pystan_mix.core.term import Request
from pystan_mix.formula.expressions import Tree, columns_in, evaluated, with_fills
from pystan_mix.formula.statement import Product, Variable
from pystan_mix.settings import check_size
from pystan_mix.tables.codings import Category

MAX_FEATURES = 2000
_MOST_CELLS = 1e8


class Feature(NamedTuple):
    """One column of numbers. A saved file has it as a list of these two."""

    name: str
    tree: Tree


def values_of(features: Sequence[Sequence], rows: Rows) -> np.ndarray:
    """Return some features at some rows, as (row, feature)."""
    values = np.empty((len(rows), len(features)))
    for place, (name, tree) in enumerate(features):
        values[:, place] = evaluated(name, tree, rows.covariates, len(rows))
    return values


def value_of(feature: Sequence, rows: Rows) -> np.ndarray:
    """Return one feature at some rows."""
    return values_of([feature], rows)[:, 0]


def is_category(variable: Variable, request: Request) -> bool:
    return variable.is_column and isinstance(request.codings[variable.name], Category)


def number(variable: Variable, request: Request, *, fills_gaps: bool = True) -> Feature:
    """Return a variable that must be a number. A gap takes the median, or else the latest time."""
    fills = {}
    for name in columns_in(variable.tree):
        if isinstance(request.codings[name], Category):
            raise ValueError(
                f"The formula needs a number for {variable}, but {name!r} is a category. Write it "
                "as a linear term, or as the `by` of a curve."
            )
        typical = np.nanmax if name == request.rows.structure.time else np.nanmedian
        fills[name] = float(typical(request.rows.covariates[name]))
    return Feature(variable.name, with_fills(variable.tree, fills) if fills_gaps else variable.tree)


def levels(variable: Variable, request: Request) -> list[Feature]:
    """Return an indicator for each level of a category. The first is the reference."""
    coding = request.codings[variable.name]
    assert isinstance(coding, Category)
    codes = request.rows.covariates[variable.name]
    shares = np.bincount(codes[codes >= 0].astype(int), minlength=len(coding.levels))
    return [
        Feature(f"{variable.name}[{level}]", ["level", variable.name, code, share / shares.sum()])
        for code, (level, share) in enumerate(zip(coding.levels, shares.tolist(), strict=True))
    ]


def features_of(products: Sequence[Product], request: Request, *, intercept: bool) -> list[Feature]:
    """Return the features of some linear terms.

    As in R, a category loses its reference level if the rest of its product is a term too.
    """
    present = {frozenset(product) for product in products}
    if intercept:
        present.add(frozenset())
    features: list[Feature] = []
    for product in products:
        factors = []
        for variable in product:
            if not is_category(variable, request):
                factors.append([number(variable, request)])
                continue
            has_reference = frozenset(product) - {variable} in present
            factors.append(levels(variable, request)[int(has_reference) :])
        count = len(features) + np.prod([float(len(each)) for each in factors])
        cure = "Use fewer interactions, or a group term such as (1 | a:b)."
        check_size(f"The covariance of {count:,.0f} linear terms", count**2, MAX_FEATURES**2, cure)
        check_size("The formula's linear terms", count * len(request.rows), _MOST_CELLS, cure)
        features += map(_multiplied, every_combination(*factors))
    return features


def _multiplied(factors: Sequence[Feature]) -> Feature:
    tree = factors[0].tree
    for factor in factors[1:]:
        tree = ["*", tree, factor.tree]
    return Feature(":".join(factor.name for factor in factors), tree)


def label(text: str) -> str:
    """Return a parameter's name, without the slash that a saved file's variables cannot have."""
    return text.replace("/", "÷")
