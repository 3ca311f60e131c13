"""A formula as a value: what it says of each column, with no numbers from any row."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

from pystan_mix.formula.expressions import Tree, columns_in


@dataclass(frozen=True)
class Variable:
    """A column, or arithmetic on columns."""

    name: str  # as the table of coefficients has it
    tree: Tree = field(compare=False)
    is_factor: bool = False  # its numbers are to be taken as labels

    @classmethod
    def of(cls, column: str) -> Self:
        return cls(column, ["column", column])

    @property
    def is_column(self) -> bool:
        return self.tree[0] == "column"

    def __str__(self) -> str:
        if not self.is_column:
            return self.name
        return f"factor({written(self.name)})" if self.is_factor else written(self.name)


Product = tuple[Variable, ...]


@dataclass(frozen=True)
class Call:
    """A term that is written as a function of a variable, such as s(age, by=sex)."""

    function: str
    variable: Variable
    by: Variable | None = None
    period: float | str | None = None
    drifts: bool = False

    def __str__(self) -> str:
        arguments = [str(self.variable)]
        if isinstance(self.period, str):
            arguments.append(f'"{self.period}"')
        elif self.period is not None:
            arguments.append(f"{self.period:.10g}")
        if self.by is not None:
            arguments.append(f"by={self.by}")
        if self.drifts:
            arguments.append("drifts=True")
        return f"{self.function}({', '.join(arguments)})"


@dataclass(frozen=True)
class GroupEffects:
    """An intercept and slopes for each combination of the labels in some columns."""

    by: tuple[str, ...]
    slopes: tuple[Product, ...] = ()
    has_intercept: bool = True

    @property
    def name(self) -> str:
        return ":".join(self.by)

    def __str__(self) -> str:
        effects = " + ".join([str(int(self.has_intercept)), *map(_product_text, self.slopes)])
        return f"({effects} | {':'.join(map(written, self.by))})"


@dataclass(frozen=True)
class Formula:
    """The default is f(.): the estimator's flexible function, of every column."""

    has_dot: bool = True
    flexible: tuple[str, ...] = ()  # the columns that f names
    linear: tuple[Product, ...] = ()
    calls: tuple[Call, ...] = ()
    groups: tuple[GroupEffects, ...] = ()

    def calls_of(self, *functions: str) -> list[Call]:
        return [call for call in self.calls if call.function in functions]

    @property
    def groupings(self) -> list[str]:
        """The columns whose labels mark groups."""
        names = [name for effects in self.groups for name in effects.by]
        names += [call.by.name for call in self.calls_of("ar") if call.by]
        return list(dict.fromkeys(names))

    @property
    def taken(self) -> list[str]:
        """The columns that the dot leaves out. A slope by group departs from f's, so it stays."""
        return _columns_of(self._shared_variables())

    @property
    def stated(self) -> list[str]:
        """The columns that its terms read."""
        return list(dict.fromkeys([*_columns_of(self.variables()), *self.groupings]))

    def variables(self) -> Iterator[Variable]:
        """Give those of every term."""
        yield from self._shared_variables()
        for effects in self.groups:
            for product in effects.slopes:
                yield from product

    def _shared_variables(self) -> Iterator[Variable]:
        for product in self.linear:
            yield from product
        for call in self.calls:
            yield call.variable
            if call.by:
                yield call.by

    def __str__(self) -> str:
        inputs = [*map(written, self.flexible), *(["."] if self.has_dot else [])]
        terms = [f"f({', '.join(inputs)})"] if inputs else []
        terms += [*map(_product_text, self.linear), *map(str, self.calls), *map(str, self.groups)]
        return " + ".join(terms) or "1"


@dataclass(frozen=True)
class Structure:
    """What a fit is told of how its rows are related. Groups and time are columns' names."""

    formula: str | None = None
    groups: tuple[str, ...] = ()
    time: str | None = None


def written(column: str) -> str:
    """Return a column's name as a formula must have it."""
    is_plain = re.fullmatch(r"[^\W\d_][\w.]*", column) and column not in ("True", "False", "None")
    return column if is_plain else f"`{column}`"


def _product_text(product: Product) -> str:
    return ":".join(map(str, product))


def _columns_of(variables: Iterator[Variable]) -> list[str]:
    return list(dict.fromkeys(name for each in variables for name in columns_in(each.tree)))
