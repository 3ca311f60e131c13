"""What `--formula` means for the reading of a file: its target, and the columns that it needs."""

import re

from pystan_mix.formula.completion import uses_of
from pystan_mix.formula.parsing import parse, sides_of
from pystan_mix.formula.statement import Formula, Structure
from pystan_mix.tables.names import name_key

# This matches whatever could be a column's name: anything in backticks, or else a word.
_NAME = re.compile(r"`([^`]*)`|([^\W\d][\w.]*)")


def target_of(option: str | None, formula: str | None) -> str:
    """Return the target, which --target or the formula's left side names."""
    left_side = None if formula is None else sides_of(formula).target
    if left_side is None:
        if option is None:
            raise ValueError(
                "Nothing names the column to predict. Add --target COLUMN, or give --formula a "
                "left side, as in 'y ~ x'."
            )
        return option
    if option is not None and name_key(option) != name_key(left_side):
        raise two_targets(option, left_side)
    return option or left_side


def two_targets(option: str, left_side: str) -> ValueError:
    """Return the error for a left side that is not the column of --target."""
    return ValueError(
        f"--target is {option!r}, but the formula's left side is {left_side!r}. Choose one."
    )


def as_typed(formula: str | None) -> Formula:
    """Check a formula without its table, by taking every name in it for a column."""
    if formula is None:
        return Formula()
    sides_of(formula)  # It refuses what is no text, or is too long to search.
    names = [quoted or word for quoted, word in _NAME.findall(formula)]
    return parse(formula, list(dict.fromkeys(names)))


def named_columns(formula: Formula) -> list[str]:
    """Return the columns that a formula names, in f or in any other term."""
    return list(dict.fromkeys([*formula.flexible, *formula.stated]))


def inputs_of_f(formula: Formula, structure: Structure, names: list[str]) -> list[str]:
    """Return those of the columns that f takes, and refuse terms that clash."""
    uses = uses_of(formula, structure, names)
    return [name for name in names if uses[name].is_input]
