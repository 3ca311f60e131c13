"""Reading a file into typed columns.

A column that is not wholly numbers or wholly dates stays text. If that is a fault, it is reported
when the column is used, so a flaw in a column that nobody asked for never stops a run.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from . import cells
from .names import find_column
from .options import TableOptions
from .sources import open_source
from .values import describe_cell

SETTLING_ROWS = 20_000  # `read_blocks` takes the column types from this many rows

_DEFAULTS = TableOptions()


def read_table(path: str | PathLike[str], options: TableOptions = _DEFAULTS) -> pd.DataFrame:
    """Read a CSV, TSV, xlsx or Parquet file: numbers as floats, dates as UTC, the rest as text."""
    source = open_source(Path(path), options)
    raw = pd.concat(source.batches, ignore_index=True)
    return _convert(raw, _settle(raw, options, source.sep), options)


def read_text_columns(
    path: str | PathLike[str], names: Iterable[str], options: TableOptions = _DEFAULTS
) -> pd.DataFrame:
    """Read some columns of the rows that `read_table` gives, with each cell as it was typed."""
    names = list(names)
    parts = [
        batch[[find_column(batch.columns, name) for name in names]].astype("str").fillna("")
        for batch in open_source(Path(path), options, verbatim=True).batches
    ]
    return pd.concat(parts, ignore_index=True)


def read_blocks(
    path: str | PathLike[str], options: TableOptions, rows: int
) -> Iterator[pd.DataFrame]:
    """Read a file `rows` rows at a time, in bounded memory. The index runs on across blocks."""
    if rows < 1:
        raise ValueError(f"A block cannot have {rows} rows. Ask for at least 1.")
    source = open_source(Path(path), options)
    blocks = _regroup(source.batches, rows)
    opening: list[pd.DataFrame] = []
    for block in blocks:
        opening.append(block)
        if len(opening) * rows >= SETTLING_ROWS:
            break
    types = _settle(pd.concat(opening), options, source.sep)
    for block in chain(opening, blocks):
        yield _convert(block, types, options)


def _regroup(batches: Iterator[pd.DataFrame], rows: int) -> Iterator[pd.DataFrame]:
    start, held = 0, []
    for batch in batches:
        held.append(batch)
        if sum(map(len, held)) >= rows:
            pool = pd.concat(held, ignore_index=True)
            pool.index += start
            whole = len(pool) - len(pool) % rows
            yield from (pool.iloc[k : k + rows] for k in range(0, whole, rows))
            start, held = start + whole, [pool.iloc[whole:]]
    rest = pd.concat(held, ignore_index=True)
    if len(rest) or not start:
        yield rest.set_axis(rest.index + start)


@dataclass(frozen=True)
class _Type:
    kind: str  # "number", "date", "category", "text", or "stored" to keep a Parquet type
    spelling: str | None = None  # the decimal mark, or the order of day and month
    pattern: str | None = None  # of dates, from the option
    unclear_marks: str = ""  # those that leave a number like 1,234 in doubt


def _settle(raw: pd.DataFrame, options: TableOptions, sep: str | None) -> dict[str, _Type]:
    """Decide how to read each column."""
    categorical = {find_column(raw.columns, name) for name in options.categorical}
    types: dict[str, _Type] = {}
    numeric: dict[str, pd.Series] = {}
    for name, values in raw.items():
        if name in categorical or isinstance(values.dtype, pd.CategoricalDtype):
            types[name] = _Type("category")
            continue
        if values.dtype.kind in "biufmM":
            types[name] = _Type("stored")
            continue
        text = _text(values.drop_duplicates() if values.dtype == "str" else values, options)
        text = text[~cells.is_gap(text)]
        pattern = options.date_format
        if pattern and len(text) and not np.isnat(cells.parse_dates(text, None, pattern)).any():
            types[name] = _Type("date", pattern=pattern)
        elif not np.isnan(cells.parse_numbers(text)).any():
            if values.dtype == object:  # Parquet's decimals, which were never text
                types[name] = _Type("number", ".")
            else:
                numeric[name] = text
        elif cells.looks_like_date(text).all():
            types[name] = _Type("date", cells.date_order(text))
        else:
            types[name] = _Type("text")
    return types | _number_types(numeric, options.decimal, sep)


def _number_types(
    columns: dict[str, pd.Series], decimal: str | None, sep: str | None
) -> dict[str, _Type]:
    """Take a column's decimal mark from the option, its own cells, or else the other columns."""
    if decimal:
        return dict.fromkeys(columns, _Type("number", decimal))
    proved = {name: cells.decimal_marks(text) for name, text in columns.items()}
    in_file = set().union(*proved.values())
    # Commas between fields suggest decimal points; semicolons are used with either mark.
    unproved = {",": "", ";": ".,"}.get(sep or "", ",")
    types = {}
    for name in columns:
        marks = proved[name] or in_file
        unclear = (unproved, "", ".,")[len(marks)]
        types[name] = _Type("number", "," if marks == {","} else ".", unclear_marks=unclear)
    return types


def _convert(raw: pd.DataFrame, types: dict[str, _Type], options: TableOptions) -> pd.DataFrame:
    columns = {name: _typed(values, types[name], options) for name, values in raw.items()}
    return pd.DataFrame(columns, index=raw.index)


def _typed(values: pd.Series, how: _Type, options: TableOptions) -> pd.Series | np.ndarray:
    if how.kind == "stored":
        return _without_codes(values, options) if values.dtype.kind in "iuf" else values
    text = _text(values, options)
    if how.kind == "number":
        _refuse_unclear(text, how.unclear_marks)
        numbers = cells.parse_numbers(text, how.spelling or ".")
        if _only_gaps(text, np.isnan(numbers)):
            return _without_codes(pd.Series(numbers, text.index), options)
    elif how.kind == "date":
        dates = cells.parse_dates(text, how.spelling, how.pattern)
        if _only_gaps(text, np.isnat(dates)):
            return dates
    text = text.mask(cells.is_missing(text))
    return text.astype("category") if how.kind == "category" else text


def _refuse_unclear(text: pd.Series, marks: str) -> None:
    if marks and (unclear := cells.ambiguous_numbers(text, marks)).any():
        raise ValueError(
            f"{describe_cell(text, int(unclear.argmax()))}, whose mark could be a decimal mark or "
            "separate thousands. Give the file's decimal mark with --decimal '.' or --decimal ','."
        )


def _only_gaps(text: pd.Series, unread: np.ndarray) -> bool:
    # With no value beside them, "None" and "-" may be levels of a category.
    is_gap = cells.is_missing if unread.all() else cells.is_gap
    return not unread.any() or bool(is_gap(text[unread]).all())


def _without_codes(numbers: pd.Series, options: TableOptions) -> pd.Series:
    """Return floats, without the codes for missing values however spelt: -999 or -999.0."""
    if not options.missing:
        return numbers.astype(float)
    codes = cells.parse_numbers(pd.Series(options.missing, dtype="str"), options.decimal or ".")
    if numbers.dtype.kind == "f":
        codes = codes.astype(numbers.dtype)  # -99.9 is another number in single precision
    return numbers.astype(float).mask(numbers.isin(codes))


def _text(values: pd.Series, options: TableOptions) -> pd.Series:
    text = cells.as_text(values)
    if not options.missing:
        return text
    return text.mask(text.str.lower().isin([code.strip().lower() for code in options.missing]), "")
