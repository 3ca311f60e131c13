"""Print tables: as CSV for a program, and rounded for a person."""

import sys
import textwrap
from typing import Any

import pandas as pd

from pystan_mix.tables import spreadsheet_safe
from pystan_mix.words import number, printable, say, to_precision

_WIDTH = 99  # of a heading


def print_table(table: pd.DataFrame) -> None:
    """Print CSV. A file or a program gets the cells as they are, and a terminal no control code."""
    if sys.stdout.isatty():
        table = table.map(_printable_cell).rename(columns=_printable_cell)
    table.to_csv(sys.stdout, index=False)


def print_answer(heading: str, table: pd.DataFrame) -> None:
    """Print a table for a person to read. A pipe gets CSV, and the heading goes to stderr."""
    heading = textwrap.fill(printable(heading), _WIDTH)
    if not sys.stdout.isatty():
        say(heading, file=sys.stderr)
        print_table(spreadsheet_safe(table))
        return
    say(heading)
    shown = _rounded(table).map(_printable_cell).rename(columns=_printable_cell)
    for line in shown.to_string(index=False).splitlines():
        say(line)


def _rounded(table: pd.DataFrame) -> pd.DataFrame:
    """Write an estimate and its interval to the second digit of the half-width, and others to 4."""
    shown = table.map(lambda cell: number(cell, 4) if isinstance(cell, float) else cell)
    if "lower" in table:
        half_widths = (table["upper"] - table["lower"]) / 2
        for name in {"mean", "sd", "lower", "upper"} & set(table):
            shown[name] = list(map(to_precision, table[name], half_widths))
    if "probability" in table:
        shown["probability"] = [_chance(each) for each in table["probability"]]
    return shown


def _chance(share: float) -> str:
    """The draws are too few to show that a chance is nil."""
    return "<0.01" if share < 0.01 else ">0.99" if share > 0.99 else f"{share:.2f}"


def _printable_cell(cell: Any) -> Any:
    return printable(cell) if isinstance(cell, str) else cell
