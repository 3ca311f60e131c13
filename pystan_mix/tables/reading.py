"""Reading a file into typed columns.

A column that is not wholly numbers or wholly dates stays text. If that is a fault, it is reported
when the column is used, so a flaw in a column that nobody asked for never stops a run.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from os import PathLike
from pathlib import Path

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

Watch = Callable[[pa.Table], None]  # sees each batch as it is read, and may refuse the file

_DEFAULTS = TableOptions()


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
    raw, rows = next(_observed_parts(source, watch=watch, trained=trained))
    return ColumnTypes(raw, options, source.origin, trained, classes).convert(raw, rows)


def read_text_columns(
    path: str | PathLike[str],
    names: Iterable[str] | None,
    options: TableOptions = _DEFAULTS,
    *,
    trained: Encoder | None = None,
) -> pd.DataFrame:
    """Read some columns, or all, of the rows that `read_table` gives, with each cell as typed."""
    source = open_source(Path(path), options, trained, verbatim=True)
    raw, rows = next(_observed_parts(source, trained=trained))
    known = raw.column_names
    names = known if names is None else [find_column(known, n) for n in split_names(names, known)]
    return pd.DataFrame({name: _as_typed(raw[name]) for name in names}, rows)


def read_blocks(
    path: str | PathLike[str], options: TableOptions, rows: int, *, watch: Watch | None = None
) -> Iterator[pd.DataFrame]:
    """Read a file `rows` rows at a time, in bounded memory. The index runs on across blocks."""
    if rows < 1:
        raise ValueError(f"A block cannot have {rows} rows. Ask for at least 1.")
    source = open_source(Path(path), options)
    size = rows * -(-SETTLING_ROWS // rows)
    parts = _observed_parts(source, size, watch)
    first = next(parts)
    types = ColumnTypes(first[0], options, source.origin, None)
    for raw, numbers in chain([first], parts):
        frame = types.convert(raw, numbers)
        yield from (frame.iloc[k : k + rows] for k in range(0, max(len(frame), 1), rows))


def _observed_parts(
    source: Source,
    size: int | None = None,
    watch: Watch | None = None,
    trained: Encoder | None = None,
) -> Iterator[tuple[pa.Table, pd.Index]]:
    """Give the ordinary rows, about `size` at a time or else all at once, and their numbers."""
    finder, start = None, 0
    for part, last in _regroup(source.batches, size, watch):
        if finder is None:
            known = trained.codings_for(part.column_names) if trained else None
            finder = SummaryFinder(part, known)
        observed = finder.observed(part, start, whole_table=last and not start)
        rows = pd.RangeIndex(start, start := start + len(part))
        if last:
            finder.tell(source.origin)
        if observed.all():
            yield part, rows
        else:
            count = int(observed.sum())
            yield part.filter(observed), rows[:count] if observed[:count].all() else rows[observed]


def _regroup(
    batches: Iterator[pa.Table], size: int | None, watch: Watch | None
) -> Iterator[tuple[pa.Table, bool]]:
    """Give tables of `size` rows, and whether each is the last. That is never just a few rows."""
    held: list[pa.Table] = []
    count = 0
    for batch in batches:
        if watch:
            watch(batch)
        held.append(batch)
        count += len(batch)
        while size and count > 1.05 * size:
            pool = pa.concat_tables(held)
            yield pool[:size], False
            held, count = [pool[size:]], count - size
    yield pa.concat_tables(held), True


def _as_typed(column: pa.ChunkedArray) -> np.ndarray:
    if casts_to_text(column.type):
        text = column.cast(pa.large_string()).fill_null("")
    else:
        text = Cells.of(to_series(column)).text
    return text.to_numpy(zero_copy_only=False)
