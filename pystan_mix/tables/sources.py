"""Each file format as a stream of DataFrames whose text is not yet interpreted."""

import csv
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime, time
from itertools import chain, islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import charset_normalizer
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .layout import HEAD_ROWS, Layout, Row, find_layout, holds_values
from .names import find_name, listed, quoted, tidy, unique_names
from .options import TableOptions

MAX_FILE_COLUMNS = 16_384  # as in a spreadsheet
BATCH_CELLS = 200_000
FOOTER_ROWS = 10
ENCODING_SAMPLE_BYTES = 1 << 24
DIALECT_SAMPLE_BYTES = 1 << 14


@dataclass(frozen=True)
class Source:
    """A file's batches of rows, of which there is at least one, and its separator if any."""

    batches: Iterator[pd.DataFrame]
    sep: str | None = None


def open_source(path: Path, options: TableOptions, *, verbatim: bool = False) -> Source:
    """Open a file by what it holds, whatever its extension. `verbatim` is for showing cells."""
    if path.exists() and not path.is_file():  # a pipe could be read only once
        raise ValueError(f"{path} is a folder or a pipe. Save the table to a file, and name that.")
    try:
        with path.open("rb") as file:
            signature = file.read(4)
    except OSError as error:
        raise ValueError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if signature == b"PAR1":
        return Source(_parquet_batches(path, verbatim))
    if signature == b"PK\x03\x04":
        return Source(_batches(_sheet_rows(path, options.sheet, verbatim), options, verbatim))
    if signature == b"\xd0\xcf\x11\xe0":
        raise ValueError(
            f"{path} is an old .xls workbook or has a password. Save it as plain .xlsx or as CSV."
        )
    encoding = options.encoding or _encoding(path)
    sep = options.sep or _separator(path, encoding)
    return Source(_batches(_text_rows(path, encoding, sep), options, verbatim), sep)


def _encoding(path: Path) -> str:
    with path.open("rb") as file:
        sample = file.read(ENCODING_SAMPLE_BYTES)
    if len(sample) == ENCODING_SAMPLE_BYTES:  # cut between characters, in UTF-8 and UTF-16 alike
        sample = sample[: next((k for k in range(len(sample) - 2, 0, -2) if sample[k] < 128), 0)]
    matches = charset_normalizer.from_bytes(sample, cp_isolation=["utf_8", "utf_16", "cp1252"])
    if not matches:
        raise ValueError(
            f"{path} is not a workbook, a Parquet file, or text in UTF-8, UTF-16 or Windows-1252. "
            "If it is text, name its encoding with --encoding."
        )
    # Not `best()`: it can rank cp1252, in which nearly any bytes are text, above valid UTF-8.
    return min((match.encoding for match in matches), key=lambda name: name == "cp1252")


def _separator(path: Path, encoding: str) -> str:
    import clevercsv  # the standard library's sniffer is misled by titles and decimal commas

    with path.open("rb") as file:
        sample = file.read(DIALECT_SAMPLE_BYTES).decode(encoding, "ignore").replace("\0", "")
    if path.stat().st_size > DIALECT_SAMPLE_BYTES:
        sample = sample.rpartition("\n")[0] or sample
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=[",", ";", "\t", "|"])
    return (dialect and dialect.delimiter) or ","


def _text_rows(path: Path, encoding: str, sep: str) -> Iterator[Row]:
    with path.open(encoding=encoding, newline="") as file:
        try:
            lines = chain([file.readline().removeprefix("\ufeff")], file)
            reader = csv.reader(lines, delimiter=sep, skipinitialspace=True, strict=True)
            yield from reader
        except UnicodeError as error:
            raise ValueError(
                f"{path} is not all {encoding} text ({error}). Name its encoding with --encoding, "
                "such as cp1252."
            ) from error
        except csv.Error as error:
            raise ValueError(
                f"{path} has a stray or unclosed quote at or above line {reader.line_num} "
                f"({error}). Correct it, or give the separator with --sep if it is not {sep!r}."
            ) from error


def _sheet_rows(path: Path, name: str | None, verbatim: bool) -> Iterator[Row]:
    import openpyxl  # slow to import, and most tables are not workbooks

    def rows(sheet: Any) -> Iterator[Row]:
        sheet.reset_dimensions()  # some programs record a wrong size
        for values in sheet.iter_rows(values_only=True):
            row = [_cell_text(value, verbatim) for value in values]
            yield SheetRow(row if any(row) else [])

    try:
        with (
            path.open("rb") as file,
            closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book,
        ):
            sheets = {sheet.title: sheet for sheet in book.worksheets}
            if name is None:
                visible = [title for title in sheets if sheets[title].sheet_state == "visible"]
                heads = ((t, list(islice(rows(sheets[t]), HEAD_ROWS))) for t in visible)
                name = next((title for title, head in heads if holds_values(head)), visible[0])
            yield from rows(sheets[find_name(list(sheets), name, "sheet")])
    except (zipfile.BadZipFile, KeyError, OSError, ParseError) as error:
        raise ValueError(
            f"{path} is not a whole .xlsx workbook ({error}). Save it again as .xlsx or as CSV."
        ) from error


class SheetRow(list[str]):
    """A workbook's row. Its cells cannot shift, so those beyond the header are only remarks."""


def _cell_text(value: object, verbatim: bool) -> str:
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    text = "" if value is None else str(value)
    # A fourth decimal keeps a true 1.234 from ever being taken for a thousand.
    return text + "0" if isinstance(value, float) and text[-4:-3] == "." and not verbatim else text


def _batches(rows: Iterator[Row], options: TableOptions, quiet: bool) -> Iterator[pd.DataFrame]:
    head = list(islice(rows, HEAD_ROWS))
    _check_width(max(map(len, head), default=0))
    layout = find_layout(head)
    size = max(BATCH_CELLS // layout.header_fields, 2 * FOOTER_ROWS)
    single = len(layout.columns) == 1
    batch: list[Row] = []
    empty, gap = [""] * layout.header_fields, 0
    for number, row in enumerate(chain(head[layout.start :], rows), layout.start + 1):
        # In a file of one column, "" is how a missing value is written.
        if not "".join(row).strip() and not (single and row == [""]):
            gap += options.keep_empty_rows and (len(row) > 1 or isinstance(row, SheetRow))
            continue
        batch += [empty] * gap
        gap = 0
        if len(row) != layout.header_fields or len(row) > layout.most_fields:
            if layout.overflows(row) and not isinstance(row, SheetRow):
                raise ValueError(
                    f"Line {number} has {len(row)} fields ({listed(row, 8)}), more than the "
                    f"{len(layout.columns)} columns of the header. Put quotes around any value "
                    "that contains the separator, or give the right one with --sep."
                )
            row = (row + [""] * layout.header_fields)[: layout.header_fields]
        batch.append(row)
        if len(batch) >= size:
            yield _frame(batch[:-FOOTER_ROWS], layout)
            batch = batch[-FOOTER_ROWS:]
    for _ in range(FOOTER_ROWS):
        if batch and batch[-1] is empty:  # it only set a footer apart
            batch.pop()
        elif len(batch) > 1 and layout.is_footer(batch[-1]):
            footer = quoted(tidy(" ".join(batch.pop())))
            if not quiet:
                warnings.warn(f"Skipped a total or note below the table: {footer}.", stacklevel=2)
    yield _frame(batch, layout)


def _frame(rows: list[Row], layout: Layout) -> pd.DataFrame:
    table = pa.array(rows, pa.list_(pa.large_string()))
    columns = {name: pc.list_element(table, j) for name, j in layout.columns.items()}
    return pa.table(columns).to_pandas()


def _parquet_batches(path: Path, verbatim: bool) -> Iterator[pd.DataFrame]:
    try:
        with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            schema = file.schema_arrow
            _check_width(len(schema))
            batches = file.iter_batches(max(BATCH_CELLS // max(len(schema), 1), 1))
            for batch in batches if file.metadata.num_rows else [schema.empty_table()]:
                frame = batch.to_pandas(ignore_metadata=True, integer_object_nulls=verbatim)
                frame.columns = unique_names(map(tidy, schema.names))
                yield frame.loc[:, ~frame.columns.str.startswith("__index_level_")]
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{path} is not a whole Parquet file ({error}). Save it again.") from error


def _check_width(columns: int) -> None:
    if columns > MAX_FILE_COLUMNS:
        raise ValueError(
            f"The file has {columns:,} columns, and the limit is {MAX_FILE_COLUMNS:,}. Save the "
            "columns that you need in a file of their own, with a row for each observation."
        )
