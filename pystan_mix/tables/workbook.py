"""The rows of an .xlsx sheet, as a person who opens it sees them."""

import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from datetime import datetime, time
from itertools import islice, repeat
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError, fromstring

from .cells import UNCOMPUTED
from .layout import HEAD_ROWS
from .names import find_name
from .raw_rows import Row, SheetRow, TotalsRow, holds_values

# A spreadsheet has no more rows than this.
MAX_SHEET_ROWS = 1_048_576
# There is a limit because a small archive can unpack to more than memory holds.
MAX_UNPACKED_BYTES = 1e9
# A sheet's XML is searched this much at a time, so that it is never held whole.
_CHUNK_BYTES = 1 << 24

# A workbook is a zip archive, whose files are called parts. Each sheet is one part.
_SHEET_PART = re.compile(r".*worksheets/[^/]+\.xml")
_MERGED_RANGE = re.compile(rb"mergeCell ref=[\"']([A-Z0-9:]+)")
# XlsxWriter leaves this in the workbooks that it writes, whose formulas it does not compute.
_XLSXWRITER_MARK = b'calcId="124519" fullCalcOnLoad="1"'
# A spreadsheet counts days from here, so openpyxl gives a long duration as a date soon after it.
_DAY_ZERO = datetime(1899, 12, 31)

# These are openpyxl's codes for what a cell holds.
_FORMULA_TYPE = "f"
_TEXT_TYPES = ("s", "str")
_NUMBER_AND_DATE_TYPES = ("n", "d")


@dataclass(frozen=True)
class _Range:
    """A rectangle of cells. Columns and rows count from 1, and both ends are included."""

    first_column: int
    first_row: int
    last_column: int
    last_row: int

    @classmethod
    def parse(cls, reference: str) -> "_Range":
        """Read a reference such as A1:C4."""
        from openpyxl.utils import range_boundaries

        return cls(*range_boundaries(reference))


class _MergedCell(NamedTuple):
    """A range, and the one value that is shown across it."""

    cells: _Range
    value: str


@dataclass
class _SheetExtras:
    """What openpyxl leaves out when it streams a sheet."""

    merged_ranges: list[str] = field(default_factory=list)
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
    try:
        with ExitStack() as open_files:
            workbook = _Workbook(path, open_files, verbatim)
            if name is None:
                name = workbook.default_title()
            yield from workbook.rows(find_name(workbook.titles, name, "sheet"))
    except (zipfile.BadZipFile, zlib.error, LookupError, OSError, ParseError) as error:
        raise ValueError(
            f"{path} is not a whole .xlsx workbook ({error}). Save it again as .xlsx or as CSV."
        ) from error


class _Workbook:
    """An open workbook. Whatever it opens is closed with `open_files`."""

    def __init__(self, path: Path, open_files: ExitStack, verbatim: bool) -> None:
        self._path = path
        self._open_files = open_files
        self._verbatim = verbatim
        self._archive = open_files.enter_context(zipfile.ZipFile(path))
        # The scan comes first, since it refuses a workbook that is too large to parse.
        self._extras = _scan(path, self._archive)
        self._sheets = {sheet.title: sheet for sheet in self._load(results=True).worksheets}
        self._parts = _sheet_parts(path)
        self.titles = list(self._sheets)

    def default_title(self) -> str:
        """Return the first visible sheet that holds values, or else the first visible one."""
        visible = [title for title in self.titles if self._sheets[title].sheet_state == "visible"]
        first_visible = visible[0]
        for title in visible:
            if holds_values(list(islice(self.rows(title), HEAD_ROWS))):
                return title
        return first_visible

    def rows(self, title: str) -> Iterator[Row]:
        """Give a sheet's rows, with merged cells filled in and declared totals marked."""
        part = self._parts[title]
        extras = self._extras[part]
        formulas = self._load(results=False)[title] if extras.has_formulas else None
        zeros_are_uncomputed = _is_from_xlsxwriter(self._archive)
        totals = _declared_totals(self._archive, part)
        rows = _text_rows(self._sheets[title], formulas, zeros_are_uncomputed, self._verbatim)
        for number, row in enumerate(_unmerged(rows, extras.merged_ranges), start=1):
            yield TotalsRow(row) if number in totals else row

    def _load(self, *, results: bool) -> Any:
        """Open the workbook in openpyxl, which gives either the formulas or their results."""
        import openpyxl  # It is slow to import, and most tables are not workbooks.

        file = self._open_files.enter_context(self._path.open("rb"))
        book = openpyxl.load_workbook(file, read_only=True, data_only=results, keep_links=False)
        return self._open_files.enter_context(closing(book))


def _sheet_parts(path: Path) -> dict[str, str]:
    """Return where each sheet's XML is in the archive, by the sheet's title."""
    from openpyxl.reader.excel import ExcelReader

    with path.open("rb") as file:
        reader = ExcelReader(file, keep_links=False)
        reader.read_manifest()
        reader.read_workbook()
        return {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}


def _scan(path: Path, archive: zipfile.ZipFile) -> dict[str, _SheetExtras]:
    """Search the sheets' bytes, which takes a hundredth of the time of parsing them."""
    unpacked_bytes = sum(part.file_size for part in archive.infolist())
    if unpacked_bytes > MAX_UNPACKED_BYTES:
        raise _too_large(path, f"unpacks to {unpacked_bytes / 1e9:.1f} GB", "1 GB")
    extras: dict[str, _SheetExtras] = defaultdict(_SheetExtras)
    for part in filter(_SHEET_PART.fullmatch, archive.namelist()):
        n_rows = 0
        for xml in _whole_tags(archive, part):
            # A tag may have a namespace's prefix, as </x:row> has.
            n_rows += xml.count(b"/row>") + xml.count(b":row>")
            if n_rows > MAX_SHEET_ROWS:
                raise _too_many_rows(path)
            extras[part].merged_ranges += [cells.decode() for cells in _MERGED_RANGE.findall(xml)]
            if b"/f>" in xml or b":f>" in xml:
                extras[part].has_formulas = True
    return extras


def _whole_tags(archive: zipfile.ZipFile, part: str) -> Iterator[bytes]:
    """Give a part's XML in chunks, none of which ends in the middle of a tag."""
    unfinished = b""
    with archive.open(part) as file:
        while True:
            chunk = file.read(_CHUNK_BYTES)
            if not chunk:
                return
            finished, last_bracket, unfinished = (unfinished + chunk).rpartition(b">")
            yield finished + last_bracket


def _too_large(path: Path | str, size: str, limit: str) -> ValueError:
    return ValueError(
        f"{path} {size}, and the limit for a workbook is {limit}. Save the table as CSV or "
        "Parquet, which have no such limit."
    )


def _too_many_rows(path: Path | str) -> ValueError:
    return _too_large(path, "has too many rows", f"{MAX_SHEET_ROWS:,}")


def _is_from_xlsxwriter(archive: zipfile.ZipFile) -> bool:
    """Tell whether the writer was XlsxWriter, which stores 0 for the result of each formula."""
    parts = [name for name in archive.namelist() if name.endswith("/workbook.xml")]
    return any(_XLSXWRITER_MARK in archive.read(part) for part in parts)


def _text_rows(
    results: Any, formulas: Any, zeros_are_uncomputed: bool, verbatim: bool
) -> Iterator[Row]:
    """Give each row as text, from one sheet opened for its results and, if any, its formulas."""
    # The sheet's size is forgotten, since some programs record a wrong one.
    results.reset_dimensions()
    if formulas is None:
        typed_rows = repeat(())
    else:
        formulas.reset_dimensions()
        typed_rows = formulas.iter_rows()

    both_views = zip(results.iter_rows(), typed_rows, strict=False)
    for index, (result_cells, typed_cells) in enumerate(both_views):
        if index >= MAX_SHEET_ROWS:
            raise _too_many_rows("The sheet")
        row = [_cell_text(cell, verbatim) for cell in result_cells]
        formula_positions = _formula_positions(typed_cells)
        for position in formula_positions:
            if _is_uncomputed(result_cells[position], zeros_are_uncomputed):
                row[position] = UNCOMPUTED
        if not any(row):
            row = []
        if formula_positions and _sums_columns(typed_cells):
            yield TotalsRow(row)
        else:
            yield SheetRow(row)


def _formula_positions(cells: tuple[Any, ...]) -> list[int]:
    return [position for position, cell in enumerate(cells) if cell.data_type == _FORMULA_TYPE]


def _is_uncomputed(result: Any, zeros_are_uncomputed: bool) -> bool:
    """Tell whether a formula has no stored result. Empty text is a result, though it reads None."""
    if result.value is None:
        return result.data_type not in _TEXT_TYPES
    return zeros_are_uncomputed and result.value == 0


def _sums_columns(cells: tuple[Any, ...]) -> bool:
    """Tell whether a row has no number of its own, and a formula on a range of its own column."""
    if any(cell.data_type in _NUMBER_AND_DATE_TYPES and cell.value is not None for cell in cells):
        return False
    return any(_is_on_own_column(cell) for cell in cells if cell.data_type == _FORMULA_TYPE)


def _is_on_own_column(formula: Any) -> bool:
    """Tell whether a formula in column B is like =SUM(B2:B9) or =SUBTOTAL(109,B2:B9)."""
    cell_in_column = rf"\$?{formula.column_letter}\$?\d+"
    pattern = rf"=[\w.]+\((\d+,)?{cell_in_column}:{cell_in_column}\)"
    return bool(re.fullmatch(pattern, str(formula.value)))


def _cell_text(cell: Any, verbatim: bool) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, datetime):
        return _datetime_text(value, cell)
    text = str(value)
    # A fourth decimal keeps a true 1.234 from ever being taken for a thousand.
    has_three_decimals = isinstance(value, float) and text[-4:-3] == "."
    if has_three_decimals and not verbatim:
        return text + "0"
    return text


def _datetime_text(value: datetime, cell: Any) -> str:
    # Such an early date, in a format with no day or year, is a time of more than 24 hours.
    if value.year < 1901 and not re.search("[dy]", cell.number_format, re.IGNORECASE):
        return str(value - _DAY_ZERO)
    is_midnight = value.time() == time()
    return str(value.date()) if is_midnight else str(value)


def _unmerged(rows: Iterator[Row], merged_ranges: list[str]) -> Iterator[Row]:
    """Give the cells of a merged range the value that is shown across them."""
    ranges_by_first_row: dict[int, list[_Range]] = defaultdict(list)
    for reference in merged_ranges:
        cells = _Range.parse(reference)
        ranges_by_first_row[cells.first_row].append(cells)

    spanning: list[_MergedCell] = []
    for number, row in enumerate(rows, start=1):
        spanning = [merged for merged in spanning if merged.cells.last_row >= number]
        if number in ranges_by_first_row:
            spanning += _merged_cells_from(row, ranges_by_first_row[number])
        for cells, value in spanning:
            row += [""] * (cells.last_column - len(row))
            width = cells.last_column - cells.first_column + 1
            row[cells.first_column - 1 : cells.last_column] = repeat(value, width)
        yield row


def _merged_cells_from(row: Row, ranges: list[_Range]) -> list[_MergedCell]:
    """Return the value of each range that starts in this row, which its first cell holds."""
    is_heading = not holds_values([row])
    merged = []
    for cells in ranges:
        value = row[cells.first_column - 1] if cells.first_column <= len(row) else ""
        if not value:
            continue
        if is_heading:
            # A title or a group's heading would look like the header if it were spread sideways.
            cells = replace(cells, last_column=cells.first_column)
        merged.append(_MergedCell(cells, value))
    return merged


def _declared_totals(archive: zipfile.ZipFile, part: str) -> set[int]:
    """Return the numbers of the rows that the sheet's tables declare to be their totals."""
    from openpyxl.packaging.relationship import get_dependents, get_rels_path

    links_part = get_rels_path(part)
    if links_part not in archive.namelist():
        return set()
    totals = set()
    for link in get_dependents(archive, links_part):
        if not link.Type.endswith("/table"):
            continue
        table = fromstring(archive.read(link.target))
        # The count is capped, since a file may claim any number.
        n_totals = min(int(table.get("totalsRowCount", 0)), HEAD_ROWS)
        for rows_from_end in range(n_totals):
            totals.add(_Range.parse(table.attrib["ref"]).last_row - rows_from_end)
    return totals
