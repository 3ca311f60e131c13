"""Each file format as a stream of Arrow tables whose text is not yet interpreted."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, repeat
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from pystan_mix.words import warn

from .delimited import ZIP_SIGNATURE, TextFile
from .encoder import Encoder
from .layout import HEAD_ROWS, Layout, RowNames, check_width, find_layout
from .names import listed
from .notes import Line, filled_lines, without_notes
from .options import TableOptions
from .origin import Origin
from .parquet import parquet_batches
from .raw_rows import Row, SheetRow, TotalsRow
from .statistical_files import statistical_table
from .workbook import is_workbook, sheet_rows

# A batch has about this many cells, which bounds the memory of those that are still Python strings.
BATCH_CELLS = 200_000
# The sample is large, since the first byte that is not ASCII may come late.
ENCODING_SAMPLE_BYTES = 1 << 24
# Every format that is read can be told from this many of a file's first bytes.
_SIGNATURE_BYTES = 32
_PARQUET_SIGNATURE = b"PAR1"
# Microsoft's compound file holds both .xls workbooks and .xlsx ones that have a password.
_COMPOUND_FILE_SIGNATURE = b"\xd0\xcf\x11\xe0"


@dataclass(frozen=True)
class Source:
    """A file's batches of rows, of which there is at least one."""

    batches: Iterator[pa.Table]
    origin: Origin


def open_source(
    path: Path, options: TableOptions, trained: Encoder | None = None, *, verbatim: bool = False
) -> Source:
    """Open a file by what it holds, whatever its extension.

    `trained` is the model that the rows are for. `verbatim` is for reading a file a second time, to
    show its cells: they stay as they were typed, and no warning about its rows is repeated.
    """
    signature = _read_signature(path)
    origin = Origin(quiet=verbatim)
    if signature.startswith(_PARQUET_SIGNATURE):
        _warn_of_unused(options, "a Parquet file", "sep", "encoding", "sheet")
        return Source(parquet_batches(path, BATCH_CELLS), origin)
    if signature.startswith(_COMPOUND_FILE_SIGNATURE):
        raise ValueError(
            f"{path} is an old .xls workbook or has a password. Save it as plain .xlsx or as CSV."
        )
    table = statistical_table(path, signature, options, trained, origin)
    if table is not None:
        _warn_of_unused(options, "a Stata, SPSS or SAS file", "sep", "sheet")
        return Source(iter([table]), origin)
    if signature.startswith(ZIP_SIGNATURE) and is_workbook(path):
        _warn_of_unused(options, "a workbook", "sep", "encoding")
        rows = sheet_rows(path, options.sheet, verbatim)
        return _table_among(rows, "never", options, trained, origin)

    _warn_of_unused(options, "a text file", "sheet")
    is_header = partial(_is_only_input, trained)
    text_file = TextFile.sniff(path, signature, options, ENCODING_SAMPLE_BYTES, is_header)
    origin.sep = text_file.sep
    # Between commas, a field too many is more often half of a number with a decimal comma.
    may_split_numbers = text_file.sep == "," and not text_file.lines_start_quoted
    row_names: RowNames = "counted" if may_split_numbers else "any"
    return _table_among(text_file.rows(), row_names, options, trained, origin)


def _read_signature(path: Path) -> bytes:
    # A pipe could be read only once, and a file is opened several times.
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is a folder or a pipe. Save the table to a file, and name that.")
    try:
        with path.open("rb") as file:
            return file.read(_SIGNATURE_BYTES)
    except OSError as error:
        raise ValueError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def _warn_of_unused(options: TableOptions, file_kind: str, *unused_options: str) -> None:
    for name in unused_options:
        if getattr(options, name) is not None:
            warn(f"--{name} has no effect, since the table is {file_kind}.")


def _is_only_input(trained: Encoder | None, name: str) -> bool:
    """Tell whether the model needs the column of this name, and no other."""
    if trained is None or not trained.by_name or not trained.width:
        return False
    return not trained.lacking([name])


def _table_among(
    rows: Iterator[Row],
    row_names: RowNames,
    options: TableOptions,
    trained: Encoder | None,
    origin: Origin,
) -> Source:
    """Find the table among the rows of a sheet or a text file, and stream its data."""
    head = list(islice(rows, HEAD_ROWS))
    check_width(max(map(len, head), default=0))
    layout = find_layout(head, row_names, trained)
    if layout.units:
        origin.tell(f"Took the row below the header for units: {listed(layout.units)}.")
    # The rows are numbered from 1, as an editor or a spreadsheet shows them.
    numbered_rows = enumerate(chain(head[layout.start :], rows), start=layout.start + 1)
    return Source(_batches(numbered_rows, layout, options.keep_empty_rows, origin), origin)


def _batches(
    numbered_rows: Iterator[tuple[int, Row]], layout: Layout, keep_empty_rows: bool, origin: Origin
) -> Iterator[pa.Table]:
    rows_per_batch = max(BATCH_CELLS // layout.header_fields, 1)
    empty_row = [""] * layout.header_fields
    lines = filled_lines(numbered_rows, layout)
    lines = _without_totals(lines, origin)
    lines = without_notes(lines, layout, origin)
    batch: list[Row] = []
    for line in lines:
        if len(batch) >= rows_per_batch:
            yield _to_table(batch, layout)
            batch = []
        if keep_empty_rows:
            batch.extend(repeat(empty_row, line.empty_rows_above))
        batch.append(_fitted_to_header(line, layout))
    yield _to_table(batch, layout)


def _fitted_to_header(line: Line, layout: Layout) -> Row:
    """Pad or cut a row to the header's width. One whose cells may have shifted is refused."""
    row = line.cells
    if len(row) == layout.header_fields and len(row) <= layout.most_fields:
        return row
    if layout.overflows(row) and not isinstance(row, SheetRow):
        raise ValueError(
            f"Line {line.number} has {len(row)} fields ({listed(row, 8)}), more than the "
            f"{len(layout.columns)} columns of the header. Put quotes around any value "
            "that contains the separator, or give the right one with --sep."
        )
    padded = row + [""] * layout.header_fields
    return padded[: layout.header_fields]


def _without_totals(lines: Iterator[Line], origin: Origin) -> Iterator[Line]:
    for line in lines:
        if isinstance(line.cells, TotalsRow):
            origin.tell(f"Skipped row {line.number} of the sheet, which holds its totals.")
        else:
            yield line


def _to_table(rows: list[Row], layout: Layout) -> pa.Table:
    arrow_rows = pa.array(rows, pa.list_(pa.large_string()))
    columns = {
        name: pc.list_element(arrow_rows, position) for name, position in layout.columns.items()
    }
    return pa.table(columns)
