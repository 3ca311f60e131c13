"""The rows of a Parquet file, whose columns have types of their own."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from .layout import check_width
from .names import tidy, unique_names


def parquet_batches(path: Path, cells: int) -> Iterator[pa.Table]:
    """Return tables of about so many cells. A pandas index is a column unless it only counts."""
    pa.array(pd.PeriodIndex([], freq="D"))  # teaches Arrow the types that only pandas has
    try:
        with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            schema, start = file.schema_arrow, 0
            check_width(len(schema))
            indexes = (schema.pandas_metadata or {}).get("index_columns", [])
            ranges = [each for each in indexes if isinstance(each, dict) and each["name"]]
            names, kept = _column_names(schema)
            names = unique_names([*names, *(tidy(str(each["name"])) for each in ranges)])
            batches = file.iter_batches(max(cells // max(len(schema), 1), 1))
            for batch in batches if file.metadata.num_rows else [schema.empty_table()]:
                rows = np.arange(start, start := start + len(batch))
                counted = [pa.array(each["start"] + each["step"] * rows) for each in ranges]
                yield pa.table([*(batch.column(j) for j in kept), *counted], names)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{path} is not a whole Parquet file ({error}). Save it again.") from error


def _column_names(schema: pa.Schema) -> tuple[list[str], list[int]]:
    names, kept = [], []
    for position, column in enumerate(schema):
        level = re.fullmatch(r"__index_level_(\d+)__", column.name)
        if not (level and pa.types.is_integer(column.type)):
            # As in a CSV file of the same frame.
            names.append(f"unnamed {int(level[1]) + 1}" if level else tidy(column.name))
            kept.append(position)
    return names, kept
