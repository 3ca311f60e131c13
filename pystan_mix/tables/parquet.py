"""The rows of a Parquet file, whose columns have types of their own."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from .layout import check_width
from .names import tidy, unique_names

# A file is read through a buffer of this size, so that a large group of rows is not held whole.
_BUFFER_BYTES = 1 << 20
# This is what pandas calls a level of an index that has no name.
_UNNAMED_INDEX = re.compile(r"__index_level_(?P<level>\d+)__")


class _RangeIndex(NamedTuple):
    """A named index that counts in even steps. pandas describes it, and stores no column for it."""

    name: str
    start: int
    step: int


def parquet_batches(path: Path, batch_cells: int) -> Iterator[pa.Table]:
    """Return tables of about so many cells. A pandas index is a column unless it only counts."""
    # Converting any array of periods teaches Arrow the types that only pandas has.
    pa.array(pd.PeriodIndex([], freq="D"))
    try:
        with pq.ParquetFile(path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file:
            yield from _batches(file, batch_cells)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{path} is not a whole Parquet file ({error}). Save it again.") from error


def _batches(file: pq.ParquetFile, batch_cells: int) -> Iterator[pa.Table]:
    schema = file.schema_arrow
    check_width(len(schema))
    range_indexes = _named_range_indexes(schema)
    name_at = _stored_columns(schema)
    names = unique_names([*name_at.values(), *(index.name for index in range_indexes)])

    if file.metadata.num_rows:
        rows_per_batch = max(batch_cells // max(len(schema), 1), 1)
        batches = file.iter_batches(rows_per_batch)
    else:
        batches = [schema.empty_table()]  # The columns are still needed.
    first_row = 0
    for batch in batches:
        rows = np.arange(first_row, first_row + len(batch))
        first_row += len(batch)
        columns = [batch.column(position) for position in name_at]
        columns += [pa.array(index.start + index.step * rows) for index in range_indexes]
        yield pa.table(columns, names)


def _named_range_indexes(schema: pa.Schema) -> list[_RangeIndex]:
    metadata = schema.pandas_metadata or {}
    indexes = []
    for index in metadata.get("index_columns", []):
        # An index that is stored as a column is listed here by its name alone.
        if isinstance(index, dict) and index["name"]:
            indexes.append(_RangeIndex(tidy(str(index["name"])), index["start"], index["step"]))
    return indexes


def _stored_columns(schema: pa.Schema) -> dict[int, str]:
    """Return the names of the columns by position, but for an unnamed index of whole numbers."""
    name_at = {}
    for position, column in enumerate(schema):
        unnamed_index = _UNNAMED_INDEX.fullmatch(column.name)
        if not unnamed_index:
            name_at[position] = tidy(column.name)
        elif not pa.types.is_integer(column.type):
            # It gets the name that it would have in a CSV file of the same frame.
            name_at[position] = f"unnamed {int(unnamed_index['level']) + 1}"
    return name_at
