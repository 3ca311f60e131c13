"""Files whose columns have types of their own: Parquet, Stata, SPSS and SAS."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from .inference import FEW_LEVELS
from .layout import check_width
from .names import tidy, unique_names

# How each kind of file begins, and pyreadstat's function for it.
_STATISTICAL = (
    (rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01", "Stata", "read_dta"),
    (rb"\$FL[23]@", "SPSS", "read_sav"),
    (rb"\0{12}\xc2\xea\x81\x60", "SAS", "read_sas7bdat"),
    (rb"HEADER RECORD\*{7}LIB", "SAS", "read_xport"),
)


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


def statistical_table(path: Path, signature: bytes) -> pa.Table | None:
    """Read a Stata, SPSS or SAS file whole, or return None if this is none of them."""
    kinds = (kind for start, *kind in _STATISTICAL if re.match(start, signature))
    if not (kind := next(kinds, None)):
        return None
    import pyreadstat

    program, function = kind
    catalogs = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
    try:
        frame, about = getattr(pyreadstat, function)(str(path))
        labels = about.variable_value_labels
        if function == "read_sas7bdat" and (catalog := next(filter(Path.is_file, catalogs), None)):
            formats = pyreadstat.read_sas7bcat(str(catalog))[1].value_labels
            labels = {name: formats.get(used, {}) for name, used in about.variable_to_label.items()}
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise ValueError(
            f"{path} is not a whole {program} file ({error}). Save it again, or as CSV."
        ) from error
    check_width(frame.shape[1])
    columns = [_labelled(values, labels.get(name, {})) for name, values in frame.items()]
    return pa.table(columns, unique_names(map(tidy, frame.columns)))


def _labelled(values: pd.Series, labels: dict[Any, str]) -> pa.Array:
    """Put labels in the place of their codes. A few among many numbers are stray text."""
    codes = values.dropna().unique()
    if not any(code in labels for code in codes):
        return pa.array(values, from_pandas=True)
    spelt = {code: labels.get(code, str(code).removesuffix(".0")) for code in codes}
    text = pa.array(values.map(spelt), pa.large_string(), from_pandas=True)
    unlabelled = sum(code not in labels for code in codes)
    return text if unlabelled > min(FEW_LEVELS, 4 * len(labels)) else text.dictionary_encode()
