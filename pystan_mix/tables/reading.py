"""Reading a file into typed columns.

A column that is not wholly numbers or wholly dates stays text. If that is a fault, it is reported
when the column is used, so a flaw in a column that nobody asked for never stops a run.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from .cells import Cells, casts_to_text
from .column_types import ColumnTypes
from .encoder import Encoder
from .frames import to_series
from .names import find_column, split_names
from .observations import SummaryFinder
from .options import TableOptions
from .sources import Source, open_source

# `read_blocks` cannot hold the whole file, so it takes the column types from this many rows.
SETTLING_ROWS = 20_000

# A part is cut off only from this many times its rows, so that the last is never just a few.
_CUTTING_MARGIN = 1.05

# A watch sees each batch as it is read, and may refuse the file by raising an error.
Watch = Callable[[pa.Table], None]

_DEFAULTS = TableOptions()


class _Part(NamedTuple):
    """Consecutive rows of a file, with any summaries still among them."""

    table: pa.Table
    is_last: bool


class _ObservedPart(NamedTuple):
    """A part without its summaries. `rows` has the number in the file's table of each row left."""

    table: pa.Table
    rows: pd.Index


def read_table(
    path: str | PathLike[str],
    options: TableOptions = _DEFAULTS,
    *,
    trained: Encoder | None = None,
    watch: Watch | None = None,
    classes: str | None = None,
) -> pd.DataFrame:
    """Read a file whole: numbers as floats, dates as UTC, the rest as text.

    For prediction, `trained` settles how each column is read. `classes` names a target of classes,
    whose cells stay as typed, so that `01` is not `1`.
    """
    source = open_source(Path(path), options, trained)
    whole = next(_observed_parts(source, watch=watch, trained=trained))
    types = ColumnTypes(whole.table, options, source.origin, trained, classes)
    return types.convert(whole.table, whole.rows)


def read_text_columns(
    path: str | PathLike[str],
    names: Iterable[str] | None,
    options: TableOptions = _DEFAULTS,
    *,
    trained: Encoder | None = None,
) -> pd.DataFrame:
    """Read some columns, or all, of the rows that `read_table` gives, with each cell as typed."""
    source = open_source(Path(path), options, trained, verbatim=True)
    whole = next(_observed_parts(source, trained=trained))
    all_names = whole.table.column_names
    if names is None:
        chosen = all_names
    else:
        chosen = [find_column(all_names, name) for name in split_names(names, all_names)]
    return pd.DataFrame({name: _as_typed(whole.table[name]) for name in chosen}, whole.rows)


def read_blocks(
    path: str | PathLike[str], options: TableOptions, rows: int, *, watch: Watch | None = None
) -> Iterator[pd.DataFrame]:
    """Read a file `rows` rows at a time, in bounded memory. The index runs on across blocks."""
    if rows < 1:
        raise ValueError(f"A block cannot have {rows} rows. Ask for at least 1.")
    source = open_source(Path(path), options)
    # The file is converted in parts, each a whole number of blocks and enough to settle the types.
    part_rows = rows * math.ceil(SETTLING_ROWS / rows)
    parts = _observed_parts(source, part_rows, watch)
    first_part = next(parts)
    types = ColumnTypes(first_part.table, options, source.origin, trained=None)
    for part in chain([first_part], parts):
        frame = types.convert(part.table, part.rows)
        # A part with no rows still gives one block, so that the caller learns the columns.
        for start in range(0, max(len(frame), 1), rows):
            yield frame.iloc[start : start + rows]


def _observed_parts(
    source: Source,
    part_rows: int | None = None,
    watch: Watch | None = None,
    trained: Encoder | None = None,
) -> Iterator[_ObservedPart]:
    """Give the ordinary rows, about `part_rows` at a time or else all at once."""
    finder = None
    start = 0
    for table, is_last in _regroup(source.batches, part_rows, watch):
        if finder is None:
            codings = trained.codings_for(table.column_names) if trained else None
            finder = SummaryFinder(table, codings)
        observed = finder.observed(table, start, whole_table=is_last and start == 0)
        if is_last:
            finder.tell(source.origin)
        rows = pd.RangeIndex(start, start + len(table))
        start += len(table)
        yield _keep_observed(table, rows, observed)


def _keep_observed(table: pa.Table, rows: pd.RangeIndex, observed: np.ndarray) -> _ObservedPart:
    if observed.all():
        return _ObservedPart(table, rows)
    # If only the last rows go, a slice keeps the index a plain range.
    n_observed = int(observed.sum())
    kept_rows = rows[:n_observed] if observed[:n_observed].all() else rows[observed]
    return _ObservedPart(table.filter(observed), kept_rows)


def _regroup(
    batches: Iterator[pa.Table], part_rows: int | None, watch: Watch | None
) -> Iterator[_Part]:
    """Show each batch to `watch`, and give parts of `part_rows` rows, or else a single part."""
    held: list[pa.Table] = []
    n_held = 0
    for batch in batches:
        if watch:
            watch(batch)
        held.append(batch)
        n_held += len(batch)
        while part_rows and n_held > _CUTTING_MARGIN * part_rows:
            joined = pa.concat_tables(held)
            yield _Part(joined[:part_rows], is_last=False)
            held = [joined[part_rows:]]
            n_held -= part_rows
    yield _Part(pa.concat_tables(held), is_last=True)


def _as_typed(column: pa.ChunkedArray) -> np.ndarray:
    if casts_to_text(column.type):
        text = column.cast(pa.large_string()).fill_null("")
    else:
        text = Cells.of(to_series(column)).text
    return text.to_numpy(zero_copy_only=False)
