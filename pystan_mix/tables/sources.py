"""Each file format as a stream of Arrow tables whose text is not yet interpreted."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from pystan_mix.words import warn

from .delimited import TextFile
from .encoder import Encoder
from .layout import (
    HEAD_ROWS,
    Layout,
    Row,
    SheetRow,
    TotalsRow,
    check_width,
    find_layout,
)
from .names import listed
from .notes import Line, filled_lines, without_notes
from .options import TableOptions
from .origin import Origin
from .parquet import parquet_batches
from .statistical_files import statistical_table
from .workbook import is_workbook, sheet_rows

BATCH_CELLS = 200_000  # bounds the memory of cells that are still Python strings
ENCODING_SAMPLE_BYTES = 1 << 24  # large, as the first byte that is not ASCII may come late


@dataclass(frozen=True)
class Source:
    """A file's batches of rows, of which there is at least one."""

    batches: Iterator[pa.Table]
    origin: Origin


def open_source(
    path: Path, options: TableOptions, trained: Encoder | None = None, *, verbatim: bool = False
) -> Source:
    """Open a file by what it holds, whatever its extension.

    `trained` is the model that the rows are for. `verbatim` is for showing cells, a second time.
    """
    if path.exists() and not path.is_file():  # a pipe could be read only once
        raise ValueError(f"{path} is a folder or a pipe. Save the table to a file, and name that.")
    try:
        with path.open("rb") as file:
            signature = file.read(32)
    except OSError as error:
        raise ValueError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    origin = Origin(quiet=verbatim)
    if signature.startswith(b"PAR1"):
        _warn_of_unused(options, "a Parquet file", "sep", "encoding", "sheet")
        return Source(parquet_batches(path, BATCH_CELLS), origin)
    if signature.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError(
            f"{path} is an old .xls workbook or has a password. Save it as plain .xlsx or as CSV."
        )
    if (table := statistical_table(path, signature, options, trained, origin)) is not None:
        _warn_of_unused(options, "a Stata, SPSS or SAS file", "sep", "sheet")
        return Source(iter([table]), origin)
    if signature.startswith(b"PK\x03\x04") and is_workbook(path):
        _warn_of_unused(options, "a workbook", "sep", "encoding")
        rows, row_names = sheet_rows(path, options.sheet, verbatim), "never"
    else:
        _warn_of_unused(options, "a text file", "sheet")
        is_header = partial(_is_only_input, trained)
        text = TextFile.sniff(path, signature, options, ENCODING_SAMPLE_BYTES, is_header)
        rows, origin.sep = text.rows(), text.sep
        # Between commas, a field too many is more often half of a number with a decimal comma.
        row_names = "counted" if text.sep == "," and not text.quoted_starts else "any"
    head = list(islice(rows, HEAD_ROWS))
    check_width(max(map(len, head), default=0))
    layout = find_layout(head, row_names, trained)
    if layout.units:
        origin.tell(f"Took the row below the header for units: {listed(layout.units)}.")
    body = enumerate(chain(head[layout.start :], rows), layout.start + 1)
    return Source(_batches(body, layout, options.keep_empty_rows, origin), origin)


def _warn_of_unused(options: TableOptions, kind: str, *unused: str) -> None:
    for name in unused:
        if getattr(options, name) is not None:
            warn(f"--{name} has no effect, since the table is {kind}.")


def _is_only_input(trained: Encoder | None, name: str) -> bool:
    return bool(trained and trained.by_name and trained.width and not trained.lacking([name]))


def _batches(
    rows: Iterator[tuple[int, Row]], layout: Layout, keep_empty: bool, origin: Origin
) -> Iterator[pa.Table]:
    size = max(BATCH_CELLS // layout.header_fields, 1)
    batch: list[Row] = []
    empty = [""] * layout.header_fields
    lines = _without_totals(filled_lines(rows, layout), origin)
    for number, row, _, empty_rows in without_notes(lines, layout, origin):
        if len(batch) >= size:
            yield _table(batch, layout)
            batch = []
        if keep_empty:
            batch += [empty] * empty_rows
        if len(row) != layout.header_fields or len(row) > layout.most_fields:
            if layout.overflows(row) and not isinstance(row, SheetRow):
                raise ValueError(
                    f"Line {number} has {len(row)} fields ({listed(row, 8)}), more than the "
                    f"{len(layout.columns)} columns of the header. Put quotes around any value "
                    "that contains the separator, or give the right one with --sep."
                )
            row = (row + empty)[: layout.header_fields]
        batch.append(row)
    yield _table(batch, layout)


def _without_totals(lines: Iterator[Line], origin: Origin) -> Iterator[Line]:
    for line in lines:
        if type(line.cells) is TotalsRow:
            origin.tell(f"Skipped row {line.number} of the sheet, which holds its totals.")
        else:
            yield line


def _table(rows: list[Row], layout: Layout) -> pa.Table:
    table = pa.array(rows, pa.list_(pa.large_string()))
    return pa.table({name: pc.list_element(table, j) for name, j in layout.columns.items()})
