"""From a formula's text to a `Formula`. `formulae` finds its syntax, and nothing is executed."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import chain, combinations
from typing import Any, NamedTuple

from formulae import expr
from formulae.parser import ParseError, Parser
from formulae.scanner import ScanError, Scanner
from formulae.token import Token

from pystan_mix.formula.expressions import FUNCTIONS, OPERATORS, Tree, columns_in
from pystan_mix.formula.periods import CALENDAR
from pystan_mix.formula.statement import Call, Formula, GroupEffects, Product, Variable, written
from pystan_mix.tables.names import find_column, listed, quoted

MAX_LENGTH = 4000  # characters
MAX_PRODUCTS = 500  # into which * and : may expand
# The terms that are written as functions, and what each takes after its variable.
_CALLS = {
    "s": ("by",),
    "trend": (),
    "increasing": (),
    "decreasing": (),
    "season": ("period", "drifts"),
    "ar": ("by",),
    "offset": (),
}
_FACTORS = ("factor", "C")
_TRUTHS = {"True": True, "TRUE": True, "False": False, "FALSE": False}
# A quoted name, a number with an exponent, or an operator that only R has.
_TO_RESPELL = re.compile(r"`[^`]*`|(?<![\w.])(?P<number>\d*\.?\d+[eE][-+]?\d{1,3}\b)|\^|\|\|")
_EXAMPLE = "Write it as in 'dose + s(age) + f(.) + (1 | clinic)', with any odd name in `backticks`."


class Sides(NamedTuple):
    """A formula's syntax, and the column that its left side names, if it has one."""

    target: str | None
    terms: Any


def sides_of(text: Any) -> Sides:
    """Read a formula as far as that takes no table."""
    if not isinstance(text, str) or not text.strip():
        raise ValueError(f"formula={text!r} is not allowed: use None, or text. {_EXAMPLE}")
    if len(text) > MAX_LENGTH:
        raise ValueError(
            f"The formula has {len(text):,} characters, and the limit is {MAX_LENGTH:,}. Let "
            "f(.) stand for the other columns."
        )
    plain = _TO_RESPELL.sub(_respelt, text).strip().removeprefix("~")  # R may start with a ~
    try:
        tokens = Scanner(plain).scan(add_intercept=False)
        parser = Parser(
            [Token("IDENTIFIER", ".") if each.lexeme == "." else each for each in tokens]
        )
        syntax = parser.parse()
        if not parser.at_end():
            raise ParseError(f"{parser.peek().lexeme!r} was not expected")
    except (ScanError, ParseError, ValueError, IndexError, RecursionError) as error:
        is_unclosed = isinstance(error, IndexError | RecursionError)
        cause = "something is not closed" if is_unclosed else error
        cause = str(cause).replace("Don't know how to parse ''", "it ends too soon").rstrip(".")
        raise ValueError(
            f"The formula {quoted(text)} cannot be read: {cause}. {_EXAMPLE}"
        ) from None
    if _operator(syntax) != "~":
        return Sides(None, syntax)
    target = _name(syntax.left)
    if target is None:
        raise ValueError(
            "The left side of a formula can only name the target. For log(y), use "
            "family='lognormal', which predicts y itself."
        )
    return Sides(target, syntax.right)


def _respelt(match: re.Match[str]) -> str:
    """Return a piece of a formula as `formulae` can read it."""
    if match["number"]:
        return f"{Decimal(match['number']):f}"
    if match[0] == "||":
        raise ValueError(
            "A formula has no ||. For an intercept and a slope that are uncorrelated, write "
            "(1 | g) + (0 + x | g)."
        )
    return "**" if match[0] == "^" else match[0]


def parse(text: str | None, columns: Sequence[str]) -> Formula:
    """Return what a formula says of a table with these columns."""
    if text is None:
        return Formula()
    try:
        return _Reader(list(columns)).formula(sides_of(text).terms)
    except RecursionError:
        raise ValueError("The formula has too many terms. Let f(.) stand for some.") from None


@dataclass(frozen=True)
class _Reader:
    """It gives each piece of syntax its meaning."""

    columns: list[str]

    def formula(self, syntax: Any) -> Formula:
        flexible: list[str] = []
        linear: list[Product] = []
        calls: list[Call] = []
        groups: list[GroupEffects] = []
        for node in _summands(syntax):
            if _number(node) == 1:
                continue
            if _number(node) == 0:
                raise ValueError("A model always has an intercept. Leave out the 0 or the -1.")
            if isinstance(node, expr.Unary) and node.operator.lexeme == "-":
                linear = _without(linear, self._products(node.right))
            elif _operator(node) == "|":
                groups += self._groups(node)
            elif _callee(node) == "f":
                flexible += self._inputs(node)
            elif _callee(node) in _CALLS:
                calls.append(self._call(node))
            else:
                linear += self._products(node)
        return Formula(
            has_dot="." in flexible,
            flexible=tuple(dict.fromkeys(name for name in flexible if name != ".")),
            linear=_distinct(linear),
            calls=tuple(dict.fromkeys(calls)),
            groups=tuple(dict.fromkeys(groups)),
        )

    def _inputs(self, node: Any) -> list[str]:
        names = [_name(argument) for argument in node.args]
        if not names or None in names:
            raise ValueError(
                "f takes columns as they are, as in f(age, dose), or else a dot: f(.)."
            )
        return ["." if name == "." else self._column(str(name)) for name in names]

    def _call(self, node: Any) -> Call:
        function = str(_callee(node))
        takes = ("variable", *_CALLS[function])
        given: dict[str, Any] = {}
        for place, argument in enumerate(node.args):
            name = takes[place] if place < len(takes) else f"argument {place + 1}"
            is_keyword = isinstance(argument, expr.Assign)
            if is_keyword:
                name = str(_name(argument.name))
            if name in given:
                raise ValueError(f"The formula's {function}() is given {name!r} twice. Keep one.")
            given[name] = argument.value if is_keyword else argument
        unknown = [name for name in given if name not in takes]
        if unknown or "variable" not in given:
            fault = f"has no {listed(unknown)}" if unknown else "lacks its variable"
            raise ValueError(f"The formula's {function}() {fault}. It takes {listed(takes)}.")
        call = Call(function, self._variable(given["variable"]))
        if "by" in given:
            call = replace(call, by=self._variable(given["by"]))
        if function == "ar" and call.by and not call.by.is_column:
            raise ValueError(f"In the formula's {call}, `by` must be a column that marks groups.")
        if function == "season":
            call = replace(call, period=_period(given.get("period")))
        if "drifts" in given:
            call = replace(call, drifts=_drifts(given["drifts"]))
        return call

    def _groups(self, node: Any) -> list[GroupEffects]:
        """(1 | a/b) is short for (1 | a) + (1 | a:b)."""
        effects = list(_summands(node.left))
        of_slopes = [part for part in effects if _number(part) not in (0, 1)]
        slopes = [each for part in of_slopes for each in self._products(part)]
        has_intercept = all(_number(part) != 0 for part in effects)
        groupings = self._products(node.right)
        if not (slopes or has_intercept) or not all(
            each.is_column for by in groupings for each in by
        ):
            raise ValueError(
                "Write a group term as (1 | school), (1 + day | subject) or (1 | a/b)."
            )
        return [
            GroupEffects(tuple(each.name for each in by), _distinct(slopes), has_intercept)
            for by in groupings
        ]

    def _products(self, node: Any) -> list[Product]:
        """Expand sums, interactions and nestings as Wilkinson & Rogers (1973) do."""
        node = _bare(node)
        operator = _operator(node)
        if isinstance(node, expr.Unary):
            raise _no_meaning(node.operator.lexeme)
        if operator is None:
            return [(self._variable(node),)]
        if operator == "**":
            return _up_to_order(_distinct(self._products(node.left)), _number(node.right))
        if operator not in ("+", ":", "*", "/"):
            raise _no_meaning(operator)
        left = self._products(node.left)
        right = self._products(node.right)
        if operator == "+":
            return left + right
        _check_count(len(left) * len(right))
        outer = [tuple(each for product in left for each in product)] if operator == "/" else left
        both = [tuple(dict.fromkeys(first + second)) for first in outer for second in right]
        return {":": both, "*": left + right + both, "/": left + both}[operator]

    def _variable(self, node: Any) -> Variable:
        node = _bare(node)
        if _callee(node) in _FACTORS and len(node.args) == 1 and _name(node.args[0]):
            return replace(self._variable(node.args[0]), is_factor=True)
        tree, text = self._arithmetic(node)
        if not columns_in(tree):
            raise ValueError(f"The formula's {text} reads no column. Leave it out.")
        if tree[0] == "column":
            return Variable.of(tree[1])
        return Variable(text, tree)

    def _arithmetic(self, node: Any) -> tuple[Tree, str]:
        """Return an expression's tree, and its text."""
        name = _name(node)
        if name is not None:
            column = self._column(name)
            return ["column", column], written(column)
        number = _number(node)
        if number is not None:
            return ["number", number], f"{number:.10g}"
        if isinstance(node, expr.Grouping):
            tree, text = self._arithmetic(node.expression)
            return tree, f"({text})"
        if isinstance(node, expr.Unary):
            tree, text = self._arithmetic(node.right)
            return [node.operator.lexeme, ["number", 0.0], tree], node.operator.lexeme + text
        operator = _operator(node)
        if operator == "**" and isinstance(node.left, expr.Unary):
            # `formulae` reads -x**2 as (-x)**2, and mathematics does not.
            power = expr.Binary(node.left.right, node.operator, node.right)
            return self._arithmetic(expr.Unary(node.left.operator, power))
        if operator == "**" and _operator(node.left) == "**":
            # Nor does it read 2**a**b as (2**a)**b.
            power = expr.Binary(node.left.right, node.operator, node.right)
            return self._arithmetic(expr.Binary(node.left.left, node.operator, power))
        if operator in OPERATORS:
            left, left_text = self._arithmetic(node.left)
            right, right_text = self._arithmetic(node.right)
            sign = operator if operator == "**" else f" {operator} "
            return [operator, left, right], f"{left_text}{sign}{right_text}"
        function = _callee(node)
        if function in FUNCTIONS and len(node.args) == 1:
            tree, text = self._arithmetic(node.args[0])
            return [function, tree], f"{function}({text})"
        raise ValueError(_why_no_arithmetic(function))

    def _column(self, name: str) -> str:
        if name == ".":
            raise ValueError("A formula's dot belongs inside f(.). Name each linear term's column.")
        try:
            return find_column(self.columns, name)
        except ValueError as error:
            raise ValueError(f"The formula names {name!r}. {error}") from None


def _up_to_order(products: tuple[Product, ...], order: float | None) -> list[Product]:
    """(a + b + c)^2 is those terms, and the interaction of each pair."""
    if len(products) < 2 or not order or order % 1:
        raise _no_meaning("^")
    sizes = range(1, int(min(order, len(products))) + 1)
    _check_count(sum(math.comb(len(products), size) for size in sizes))
    chosen = [some for size in sizes for some in combinations(products, size)]
    return [tuple(dict.fromkeys(chain(*some))) for some in chosen]


def _without(products: list[Product], removed: list[Product]) -> list[Product]:
    for product in removed:
        kept = [each for each in products if set(each) != set(product)]
        if len(kept) == len(products):
            raise ValueError(
                f"The formula takes away {Formula(has_dot=False, linear=(product,))}, which is "
                "none of the linear terms before it. For a difference, write I(a - b)."
            )
        products = kept
    return products


def _check_count(n_products: int) -> None:
    if n_products > MAX_PRODUCTS:
        raise ValueError(f"The formula expands to over {MAX_PRODUCTS} terms. Use f() for some.")


def _no_meaning(operator: str) -> ValueError:
    return ValueError(
        f"The formula's {operator!r} has no meaning between these terms. Put arithmetic inside "
        "I(), as in I(x**2)."
    )


def _why_no_arithmetic(function: str | None) -> str:
    if function is None:
        return f"The formula holds something that is no column, number or function. {_EXAMPLE}"
    if function in (*FUNCTIONS, *_FACTORS):
        return f"The formula's {function}() takes one argument, as in {function}(age)."
    if function in (*_CALLS, "f"):
        return f"The formula's {function}() is a whole term. Add it to the others with +."
    known = ", ".join(["f", *_CALLS, "factor", *FUNCTIONS])
    return f"The formula has no function {function!r}. Its functions are {known}."


def _period(node: Any) -> float | str:
    period = node.value if isinstance(node, expr.Literal) else _name(node)
    if period in CALENDAR:
        return period
    number = _number(node)
    if number:
        return float(f"{number:.10g}")  # the digits with which it is written out
    raise ValueError(
        f"The formula's season() needs a period: a number, as in season(hour, 24), or for dates "
        f"one of {listed(CALENDAR, len(CALENDAR))}."
    )


def _drifts(node: Any) -> bool:
    word = str(node.value) if isinstance(node, expr.Literal) else _name(node)
    if word not in _TRUTHS:
        raise ValueError("The formula's season() takes only drifts=True or drifts=False.")
    return _TRUTHS[word]


def _summands(node: Any) -> Iterator[Any]:
    """Give the terms of a sum. To take away 1 is to add 0."""
    node = _bare(node)
    if _operator(node) == "+":
        yield from _summands(node.left)
        yield from _summands(node.right)
    elif _operator(node) == "-":
        yield from _summands(node.left)
        yield from _summands(expr.Unary(node.operator, node.right))
    elif isinstance(node, expr.Unary) and _number(node.right) == 1:
        yield expr.Literal(0 if node.operator.lexeme == "-" else 1)
    else:
        yield node


def _distinct(products: list[Product]) -> tuple[Product, ...]:
    """Return each once, with main effects before their interactions."""
    first_of: dict[frozenset[Variable], Product] = {}
    for product in sorted(products, key=len):
        first_of.setdefault(frozenset(product), product)
    return tuple(first_of.values())


def _bare(node: Any) -> Any:
    return _bare(node.expression) if isinstance(node, expr.Grouping) else node


def _operator(node: Any) -> str | None:
    return node.operator.lexeme if isinstance(node, expr.Binary) else None


def _callee(node: Any) -> str | None:
    return _name(node.callee) if isinstance(node, expr.Call) else None


def _name(node: Any) -> str | None:
    if isinstance(node, expr.QuotedName):
        return node.expression.lexeme[1:-1]
    if isinstance(node, expr.Variable) and node.level is None:
        return node.name.lexeme
    return None


def _number(node: Any) -> float | None:
    is_number = isinstance(node, expr.Literal) and type(node.value) in (int, float)
    return float(min(node.value, 1e308)) if is_number else None
