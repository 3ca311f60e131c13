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
from .layout import Row
from .number_spellings import read_quantity
from .options import TableOptions

_DIALECT_SAMPLE = 1 << 14  # characters; few, as the sniffer parses them once for each dialect
_ENCODINGS = ("utf-8", "windows-1252")  # in this order, as almost any bytes pass for the second
_DAMAGE = (EOFError, OSError, RuntimeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


def _only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not re.match(r"__MACOSX/|.*/$", name)]
        if len(names) != 1:
            raise ValueError(
                f"{path} is neither an .xlsx workbook nor an archive of one table: it holds "
                f"{len(names)} files. Unpack it, or save it as .xlsx or as CSV."
            )
        return archive.open(names[0])


_UNPACKERS: dict[bytes, Callable[[Path], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{f"BZh{level}1AY".encode(): bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda path: pa.input_stream(path, compression="zstd"),
    b"PK\x03\x04": _only_member,
}


@contextmanager
def _unpacked(path: Path, signature: bytes) -> Iterator[IO[bytes]]:
    unpack = next((way for start, way in _UNPACKERS.items() if signature.startswith(start)), None)
    try:
        with unpack(path) if unpack else path.open("rb") as file:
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
    quoted_starts: bool = False  # whether every line begins with a quote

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
        import clevercsv  # the standard library's sniffer is misled by titles and decimal commas

        with _unpacked(path, signature) as file:
            data = file.read(sample_bytes)
        if len(data) == sample_bytes:  # cut between characters, in UTF-8 and UTF-16 alike
            data = data[: next((k for k in range(len(data) - 2, 0, -2) if data[k] < 128), 0)]
        encoding = options.encoding or _encoding(path, data)
        text = data[: 4 * _DIALECT_SAMPLE].decode(encoding, "ignore").removeprefix("\ufeff")
        sample = text[:_DIALECT_SAMPLE].replace("\0", "")
        if len(text) > _DIALECT_SAMPLE:
            sample = sample.rpartition("\n")[0] or sample
        lines = [line for line in sample.splitlines() if line.strip()]
        dialect = clevercsv.Sniffer().sniff(sample, [options.sep] if options.sep else [*",;\t|"])
        sep = options.sep or _separator(lines, dialect.delimiter if dialect else None, is_header)
        # An apostrophe or a backslash that never does the job is an ordinary character.
        edge = re.escape(sep or ",")
        quoting = dialect and dialect.quotechar == "'"
        quote = "'" if quoting and re.search(f"(?m)(^|{edge}) *'.+'({edge}|\r?$)", sample) else '"'
        escaping = dialect and dialect.escapechar == "\\"
        escape = "\\" if escaping and re.search(rf"\\[{quote}{edge}]", sample) else None
        starts = all(line.startswith(quote) for line in lines)
        return cls(path, signature, encoding, sep, quote, escape, starts)

    def rows(self) -> Iterator[Row]:
        """Return every line's fields, blank lines included."""
        with _unpacked(self.path, self.signature) as raw:
            file = io.TextIOWrapper(raw, self.encoding, newline="")
            try:
                reader = csv.reader(
                    chain([file.readline().removeprefix("\ufeff")], file),
                    delimiter=self.sep or "\x1f",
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


def _encoding(path: Path, data: bytes) -> str:
    from bs4 import UnicodeDammit

    found = UnicodeDammit(data + b"\n" * (not data), user_encodings=_ENCODINGS)
    encoding, text = found.original_encoding or "utf-8", found.unicode_markup or ""
    known = encoding in _ENCODINGS or encoding.startswith("utf-")
    if not known or found.contains_replacement_characters or 4 * text.count("\0") > len(text) + 8:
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
    bare = (line.strip('" ') for line in lines)
    words = [line for line in bare if not (is_gap(line) or read_quantity(line).is_bare)]
    return None if words and not any("," in line for line in words) else ","


def _is_spaced(lines: list[str]) -> bool:
    """Tell whether spaces alone split the lines evenly, as R's `write.table` has them."""
    header, *body = csv.reader(map(str.rstrip, lines), delimiter=" ", skipinitialspace=True)
    widths = {len(row) for row in body}
    if len(header) < 2 or widths not in ({len(header)}, {len(header) + 1}):
        return False
    has_numbers = any(read_quantity(cell).is_bare for row in body for cell in row)
    return has_numbers and not any("," in name for name in header)
