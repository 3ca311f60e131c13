"""The rows of a text file, compressed or not."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, Any, Self

import pyarrow as pa

from .cells import is_gap
from .number_spellings import read_quantity
from .options import TableOptions
from .raw_rows import Row

ZIP_SIGNATURE = b"PK\x03\x04"

# The sniffer sees only this many characters, since it parses them once for each dialect.
_DIALECT_SAMPLE = 1 << 14
# UTF-8 is tried first, since almost any bytes pass for Windows-1252.
_ENCODINGS = ("utf-8", "windows-1252")
# The sniffer chooses among these. Spaces are tested apart, since they also occur within cells.
_SEPARATORS = (",", ";", "\t", "|")
# The `csv` module needs a separator, so a file of one column gets one that text does not hold.
_NO_SEPARATOR = "\x1f"
_BYTE_ORDER_MARK = "\ufeff"
# Each way of unpacking has its own errors for a file that is cut short or corrupt.
_DAMAGE = (EOFError, OSError, RuntimeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)
# An archive also lists its folders, and the metadata that macOS adds. Neither is a table.
_NOT_A_MEMBER = re.compile(r"__MACOSX/|.*/$")


def _only_member(path: Path) -> IO[bytes]:
    """Open the one file in a zip archive."""
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not _NOT_A_MEMBER.match(name)]
        if len(names) != 1:
            raise ValueError(
                f"{path} is neither an .xlsx workbook nor an archive of one table: it holds "
                f"{len(names)} files. Unpack it, or save it as .xlsx or as CSV."
            )
        return archive.open(names[0])


def _open_by_signature(path: Path, signature: bytes) -> Any:
    """Open a file for its bytes, unpacked if its first ones show that it is compressed."""
    if signature.startswith(b"\x1f\x8b"):
        return gzip.open(path)
    if re.match(rb"BZh[1-9]1AY", signature):
        return bz2.open(path)
    if signature.startswith(b"\xfd7zXZ"):
        return lzma.open(path)
    if signature.startswith(b"\x28\xb5\x2f\xfd"):
        return pa.input_stream(path, compression="zstd")
    if signature.startswith(ZIP_SIGNATURE):
        return _only_member(path)
    return path.open("rb")


@contextmanager
def _unpacked(path: Path, signature: bytes) -> Iterator[IO[bytes]]:
    """Open a file, and report any damage that comes to light while it is read."""
    try:
        with _open_by_signature(path, signature) as file:
            yield file
    except _DAMAGE as error:
        raise ValueError(f"{path} cannot be read to its end ({error}). Copy it again.") from error


@dataclass(frozen=True)
class TextFile:
    """A file, and how its bytes become fields. `sep` is None if it has one column."""

    path: Path
    signature: bytes
    encoding: str
    sep: str | None
    quote: str = '"'
    escape: str | None = None
    lines_start_quoted: bool = False

    @classmethod
    def sniff(
        cls,
        path: Path,
        signature: bytes,
        options: TableOptions,
        sample_bytes: int,
        is_header: Callable[[str], bool],
    ) -> Self:
        """Work out what `options` leave unsaid. `is_header` knows the name of a lone column."""
        import clevercsv  # The standard library's sniffer is misled by titles and decimal commas.

        with _unpacked(path, signature) as file:
            data = file.read(sample_bytes)
        if len(data) == sample_bytes:
            data = _cut_between_characters(data)
        encoding = options.encoding or _encoding(path, data)
        sample = _dialect_sample(data, encoding)
        lines = [line for line in sample.splitlines() if line.strip()]

        separators = [options.sep] if options.sep else list(_SEPARATORS)
        dialect = clevercsv.Sniffer().sniff(sample, separators)
        sniffed_sep = dialect.delimiter if dialect else None
        sep = options.sep or _separator(lines, sniffed_sep, is_header)

        # An apostrophe or a backslash that never does the job is an ordinary character.
        quote = '"'
        if dialect and dialect.quotechar == "'" and _apostrophes_quote(sample, sep or ","):
            quote = "'"
        escape = None
        if dialect and dialect.escapechar == "\\" and _backslash_escapes(sample, sep or ",", quote):
            escape = "\\"
        lines_start_quoted = all(line.startswith(quote) for line in lines)
        return cls(path, signature, encoding, sep, quote, escape, lines_start_quoted)

    def rows(self) -> Iterator[Row]:
        """Return every line's fields, blank lines included."""
        with _unpacked(self.path, self.signature) as raw:
            file = io.TextIOWrapper(raw, self.encoding, newline="")
            try:
                first_line = file.readline().removeprefix(_BYTE_ORDER_MARK)
                reader = csv.reader(
                    chain([first_line], file),
                    delimiter=self.sep or _NO_SEPARATOR,
                    quotechar=self.quote,
                    escapechar=self.escape,
                    skipinitialspace=True,
                    strict=True,
                )
                yield from reader
            except UnicodeError as error:
                raise ValueError(
                    f"{self.path} is not all {self.encoding} text ({error}). Name its encoding "
                    "with --encoding, such as cp1252."
                ) from error
            except csv.Error as error:
                raise ValueError(
                    f"{self.path} has a stray or unclosed quote at or above line {reader.line_num} "
                    f"({error}). Correct it, or give the separator with --sep if it is not "
                    f"{self.sep or ','!r}."
                ) from error


def _cut_between_characters(data: bytes) -> bytes:
    """Cut a sample before a late ASCII byte, so that it does not end inside a character.

    The search goes back two bytes at a time, which suits UTF-8 and UTF-16 alike.
    """
    for end in range(len(data) - 2, 0, -2):
        if data[end] < 128:
            return data[:end]
    return b""


def _dialect_sample(data: bytes, encoding: str) -> str:
    """Return the start of the text, without any line that the cut would leave unfinished."""
    # A character takes at most four bytes.
    text = data[: 4 * _DIALECT_SAMPLE].decode(encoding, "ignore").removeprefix(_BYTE_ORDER_MARK)
    sample = text[:_DIALECT_SAMPLE].replace("\0", "")
    if len(text) <= _DIALECT_SAMPLE:
        return sample
    whole_lines, _, _ = sample.rpartition("\n")
    return whole_lines or sample


def _apostrophes_quote(sample: str, sep: str) -> bool:
    """Tell whether some field begins and ends with an apostrophe."""
    sep = re.escape(sep)
    return bool(re.search(f"(?m)(^|{sep}) *'.+'({sep}|\r?$)", sample))


def _backslash_escapes(sample: str, sep: str, quote: str) -> bool:
    """Tell whether a backslash stands anywhere before a quote or a separator."""
    return bool(re.search(rf"\\[{quote}{re.escape(sep)}]", sample))


def _encoding(path: Path, data: bytes) -> str:
    """Return the encoding of the bytes, or refuse them if they are not text in a usual one."""
    from bs4 import UnicodeDammit

    # An empty file is given a line break to decode, and is reported as empty later.
    decoded = UnicodeDammit(data or b"\n", user_encodings=_ENCODINGS)
    encoding = decoded.original_encoding or "utf-8"
    text = decoded.unicode_markup or ""
    is_usual = encoding in _ENCODINGS or encoding.startswith("utf-")
    # Text may hold a few null characters, but over a quarter of them means a binary file.
    is_binary = 4 * text.count("\0") > len(text) + 8
    if not is_usual or decoded.contains_replacement_characters or is_binary:
        raise ValueError(
            f"{path} is not a kind of table that can be read, or its text is not in UTF-8, UTF-16 "
            "or Windows-1252. If it is text, name its encoding with --encoding."
        )
    return encoding


def _separator(
    lines: list[str], sniffed: str | None, is_header: Callable[[str], bool]
) -> str | None:
    """Check the sniffer's answer where it knows too little: one column, or spaces."""
    if sniffed and sniffed != ",":
        return sniffed
    if not lines or is_header(lines[0].strip('" ')):
        return None
    if _is_spaced(lines):
        return " "
    # Under a header without a comma, lines such as 2,5 are single numbers.
    unquoted = (line.strip('" ') for line in lines)
    text_lines = [line for line in unquoted if not (is_gap(line) or read_quantity(line).is_bare)]
    if text_lines and not any("," in line for line in text_lines):
        return None
    return ","


def _is_spaced(lines: list[str]) -> bool:
    """Tell whether spaces alone split the lines evenly, as R's `write.table` has them."""
    header, *body = csv.reader(map(str.rstrip, lines), delimiter=" ", skipinitialspace=True)
    widths = {len(row) for row in body}
    # The rows have one field more than the header if each begins with its name.
    splits_evenly = widths in ({len(header)}, {len(header) + 1})
    if len(header) < 2 or not splits_evenly:
        return False
    has_numbers = any(read_quantity(cell).is_bare for row in body for cell in row)
    return has_numbers and not any("," in name for name in header)
