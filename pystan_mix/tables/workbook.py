"""The rows of an .xlsx sheet, as a person who opens it sees them."""

import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from datetime import datetime, time
from itertools import islice, repeat
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError, fromstring

from .cells import UNCOMPUTED
from .layout import HEAD_ROWS, Row, SheetRow, TotalsRow, holds_values
from .names import find_name

MAX_SHEET_ROWS = 1_048_576  # as in a spreadsheet
MAX_UNPACKED_BYTES = 1e9  # a small archive can unpack to more than memory holds
_CHUNK_BYTES = 1 << 24  # of a sheet's XML, which is searched without being held whole
_MERGED = re.compile(rb"mergeCell ref=[\"']([A-Z0-9:]+)")
_COLUMN_RANGE = r"\$?{0}\$?\d+:\$?{0}\$?\d+"

_Bounds = tuple[int, int, int, int]  # first column and row, and last column and row, from 1


@dataclass
class _Extras:
    """What openpyxl leaves out when it streams a sheet."""

    merged: list[str] = field(default_factory=list)
    has_formulas: bool = False


def is_workbook(path: Path) -> bool:
    """Tell a workbook from another zip archive. A broken archive counts as a workbook."""
    try:
        with zipfile.ZipFile(path) as archive:
            return "[Content_Types].xml" in archive.namelist()
    except zipfile.BadZipFile:
        return True


def sheet_rows(path: Path, name: str | None, verbatim: bool) -> Iterator[Row]:
    """Return the rows of the named sheet, or of the first visible one that holds values."""
    import openpyxl  # slow to import, and most tables are not workbooks

    def book(stack: ExitStack, *, results: bool) -> Any:
        file = stack.enter_context(path.open("rb"))
        opened = openpyxl.load_workbook(file, read_only=True, data_only=results, keep_links=False)
        return stack.enter_context(closing(opened))

    try:
        with ExitStack() as stack:
            archive = stack.enter_context(zipfile.ZipFile(path))
            extras = _scan(path, archive)
            sheets = {sheet.title: sheet for sheet in book(stack, results=True).worksheets}
            parts = _sheet_parts(path)

            def rows(title: str) -> Iterator[Row]:
                part = parts[title]
                formulas = book(stack, results=False)[title] if extras[part].has_formulas else None
                found = _rows(sheets[title], formulas, _zeros_stand_in(archive), verbatim)
                totals = _totals_rows(archive, part)
                numbered = enumerate(_unmerged(found, extras[part].merged), 1)
                return (TotalsRow(row) if number in totals else row for number, row in numbered)

            if name is None:
                visible = [title for title in sheets if sheets[title].sheet_state == "visible"]
                heads = ((t, list(islice(rows(t), HEAD_ROWS))) for t in visible)
                name = next((title for title, head in heads if holds_values(head)), visible[0])
            yield from rows(find_name(list(sheets), name, "sheet"))
    except (zipfile.BadZipFile, zlib.error, LookupError, OSError, ParseError) as error:
        raise ValueError(
            f"{path} is not a whole .xlsx workbook ({error}). Save it again as .xlsx or as CSV."
        ) from error


def _sheet_parts(path: Path) -> dict[str, str]:
    """Return where each sheet's XML is in the archive, by the sheet's title."""
    from openpyxl.reader.excel import ExcelReader

    with path.open("rb") as file:
        reader = ExcelReader(file, keep_links=False)
        reader.read_manifest()
        reader.read_workbook()
        return {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}


def _scan(path: Path, archive: zipfile.ZipFile) -> dict[str, _Extras]:
    """Search the sheets' bytes, which takes a hundredth of the time of parsing them."""
    if (size := sum(part.file_size for part in archive.infolist())) > MAX_UNPACKED_BYTES:
        raise _too_large(path, f"unpacks to {size / 1e9:.1f} GB", "1 GB")
    extras: dict[str, _Extras] = defaultdict(_Extras)
    for part in filter(re.compile(r".*worksheets/[^/]+\.xml").fullmatch, archive.namelist()):
        rows, rest = 0, b""
        with archive.open(part) as xml:
            while chunk := xml.read(_CHUNK_BYTES):
                text, end, rest = (rest + chunk).rpartition(b">")
                text += end
                if (rows := rows + text.count(b"/row>") + text.count(b":row>")) > MAX_SHEET_ROWS:
                    raise _too_many_rows(path)
                extras[part].merged += [found.decode() for found in _MERGED.findall(text)]
                extras[part].has_formulas |= b"/f>" in text or b":f>" in text
    return extras


def _too_large(path: Path | str, size: str, limit: str) -> ValueError:
    return ValueError(
        f"{path} {size}, and the limit for a workbook is {limit}. Save the table as CSV or "
        "Parquet, which have no such limit."
    )


def _too_many_rows(path: Path | str) -> ValueError:
    return _too_large(path, "has too many rows", f"{MAX_SHEET_ROWS:,}")


def _zeros_stand_in(archive: zipfile.ZipFile) -> bool:
    """Tell whether the writer computed nothing, as XlsxWriter, which stores 0 for each result."""
    parts = (name for name in archive.namelist() if name.endswith("/workbook.xml"))
    return any(b'calcId="124519" fullCalcOnLoad="1"' in archive.read(name) for name in parts)


def _rows(sheet: Any, formulas: Any, zeros_stand_in: bool, verbatim: bool) -> Iterator[Row]:
    for each in filter(None, (sheet, formulas)):
        each.reset_dimensions()  # some programs record a wrong size
    sources = formulas.iter_rows() if formulas else repeat(())
    for number, (cells, written) in enumerate(zip(sheet.iter_rows(), sources, strict=False)):
        if number >= MAX_SHEET_ROWS:
            raise _too_many_rows("The sheet")
        row = [_cell_text(cell, verbatim) for cell in cells]
        computed = [j for j, cell in enumerate(written) if cell.data_type == "f"]
        for j in computed:
            stored = cells[j].value is not None or cells[j].data_type in ("s", "str")
            if not stored or (zeros_stand_in and cells[j].value == 0):
                row[j] = UNCOMPUTED
        kind = TotalsRow if computed and _sums_columns(written) else SheetRow
        yield kind(row if any(row) else [])


def _sums_columns(cells: tuple[Any, ...]) -> bool:
    """Tell whether a row has no number of its own, and a formula on a range of its own column."""
    if any(cell.data_type in "nd" and cell.value is not None for cell in cells):
        return False
    formulas = (cell for cell in cells if cell.data_type == "f")
    return any(
        re.fullmatch(rf"=[\w.]+\((\d+,)?{_COLUMN_RANGE.format(f.column_letter)}\)", str(f.value))
        for f in formulas
    )


def _cell_text(cell: Any, verbatim: bool) -> str:
    value = cell.value
    if isinstance(value, datetime):
        if value.year < 1901 and not re.search("[dy]", cell.number_format, re.IGNORECASE):
            value -= datetime(1899, 12, 31)  # a time of more than 24 hours
        elif value.time() == time():
            value = value.date()
    text = "" if value is None else str(value)
    # A fourth decimal keeps a true 1.234 from ever being taken for a thousand.
    return text + "0" if isinstance(value, float) and text[-4:-3] == "." and not verbatim else text


def _unmerged(rows: Iterator[Row], ranges: list[str]) -> Iterator[Row]:
    """Give the cells of a merged range the value that is shown across them."""
    from openpyxl.utils import range_boundaries

    starting: dict[int, list[_Bounds]] = defaultdict(list)
    for bounds in map(range_boundaries, ranges):
        starting[bounds[1]].append(bounds)
    spanning: list[tuple[_Bounds, str]] = []
    for number, row in enumerate(rows, 1):
        spanning = [each for each in spanning if each[0][3] >= number]
        # A title or a group's heading would look like the header if it were spread sideways.
        heading = number in starting and not holds_values([row])
        for bounds in starting.get(number, ()):
            if value := "".join(row[bounds[0] - 1 : bounds[0]]):
                narrow = (*bounds[:2], bounds[0], bounds[3])
                spanning.append((narrow if heading else bounds, value))
        for (first, _, last, _), value in spanning:
            row += [""] * (last - len(row))
            row[first - 1 : last] = [value] * (last - first + 1)
        yield row


def _totals_rows(archive: zipfile.ZipFile, part: str) -> set[int]:
    """Return the numbers of the rows that the sheet's tables declare to be their totals."""
    from openpyxl.packaging.relationship import get_dependents, get_rels_path
    from openpyxl.utils import range_boundaries

    if get_rels_path(part) not in archive.namelist():
        return set()
    links = get_dependents(archive, get_rels_path(part))
    tables = [fromstring(archive.read(x.target)) for x in links if x.Type.endswith("/table")]
    return {
        range_boundaries(table.attrib["ref"])[3] - above
        for table in tables
        for above in range(min(int(table.get("totalsRowCount", 0)), HEAD_ROWS))
    }
