"""Arithmetic on columns, as nested lists that JSON can hold. Nothing here runs a user's text.

A tree is an operation followed by its arguments, as in ["log", ["column", "age", 41.0]].
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

Tree = list[Any]
ONE: Tree = ["number", 1.0]
FUNCTIONS = {
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "sin": np.sin,
    "cos": np.cos,
    "I": np.positive,
}
OPERATORS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "**": np.power}


def evaluated(name: str, tree: Tree, covariates: Mapping[str, np.ndarray], count: int) -> Any:
    """Return a tree's value at so many rows. `name` is what an error calls it."""
    with np.errstate(all="ignore"):
        values = _value(tree, covariates) + np.zeros(count)
    is_finite = np.isfinite(values)
    if not is_finite.all():
        row = is_finite.argmin()
        where = ", ".join(f"{each} is {covariates[each][row]:g}" for each in columns_in(tree))
        raise ValueError(
            f"The formula's {name} is no finite number where {where.replace(' nan', ' missing')}. "
            "Correct those rows, or change the term."
        )
    return values


def _value(tree: Tree, covariates: Mapping[str, np.ndarray]) -> Any:
    match tree:
        case ["number", number]:
            return np.float64(number)
        case ["column", name]:
            return covariates[name]
        case ["column", name, fill]:
            return np.where(np.isnan(covariates[name]), fill, covariates[name])
        case ["gap", name]:
            return np.isnan(covariates[name]).astype(float)
        case ["level", name, code, share]:  # a row of no known level is the average one
            return np.where(covariates[name] >= 0, covariates[name] == code, share)
    operation, *arguments = tree
    return (FUNCTIONS | OPERATORS)[operation](*(_value(each, covariates) for each in arguments))


def columns_in(tree: Tree) -> list[str]:
    """Return the columns that a tree reads."""
    if tree[0] in ("column", "gap", "level"):
        return [tree[1]]
    branches = [branch for branch in tree if isinstance(branch, list)]
    return list(dict.fromkeys(name for branch in branches for name in columns_in(branch)))


def with_fills(tree: Tree, fills: Mapping[str, float]) -> Tree:
    """Return the tree in which a gap in each column takes that column's fill."""
    if tree[0] == "column":
        return ["column", tree[1], fills[tree[1]]]
    return [with_fills(part, fills) if isinstance(part, list) else part for part in tree]
