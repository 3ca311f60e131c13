"""A column of text, and the spellings of a missing value."""

import re
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

# Programs write these for a missing value. All are in lower case, as cells are when compared.
_MISSING_WORDS = ("", "na", "n/a", "n.a.", "nan", "nat", "null", "<na>", "\\n")
# A spreadsheet shows one of these where a formula has no value.
_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
MISSING = _MISSING_WORDS + _SPREADSHEET_ERRORS
# Arrow needs an array of its own to test a whole column at once.
MISSING_ARRAY = pa.array(MISSING, pa.large_string())
# Among numbers or dates these are gaps too, but in a category "None" or "-" can be a real level.
_PLACEHOLDER = re.compile(
    r"[-‐–—−.?*#_/]+|none|nil|missing|unknown|n\.?d\.?|n/d|no data|not available"
)
# A workbook's cell is read as this if it has a formula whose result was never stored.
UNCOMPUTED = "#UNCOMPUTED!"

# Unicode keeps a full-width twin of each visible ASCII character, at a fixed distance from it.
_FULL_WIDTH_TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
# Typesetting has several spaces, minus signs and apostrophes, and marks that cannot be seen.
_TYPOGRAPHY_TO_ASCII = (
    dict.fromkeys(map(ord, "\u00a0\u2007\u2009\u202f\u3000"), " ")
    | dict.fromkeys(map(ord, "−–‐‑"), "-")
    | dict.fromkeys(map(ord, "’"), "'")
    | dict.fromkeys(map(ord, "\0\u200b\u200e\u200f\ufeff"), "")
)
_TO_ASCII = _FULL_WIDTH_TO_ASCII | _TYPOGRAPHY_TO_ASCII


def is_missing(cell: str) -> bool:
    """Tell whether a cell is missing in a column of any kind."""
    return cell.lower() in MISSING


def is_gap(cell: str) -> bool:
    """Tell whether a cell is missing in a column of numbers or dates."""
    return is_missing(cell) or bool(_PLACEHOLDER.fullmatch(cell.lower()))


def plain(cell: str) -> str:
    """Return a cell without the typography that does not change a number or a date."""
    if cell.isascii() and "\0" not in cell:
        return cell
    return cell.translate(_TO_ASCII).strip()


def casts_to_text(arrow_type: pa.DataType) -> bool:
    """Tell whether a cast gives each cell as typed. Whole numbers may be too long for floats."""
    return (
        pa.types.is_large_string(arrow_type)
        or pa.types.is_string(arrow_type)
        or pa.types.is_integer(arrow_type)
    )


def is_numeric_type(arrow_type: pa.DataType) -> bool:
    """Tell whether an Arrow column is stored as integers or floats."""
    return pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type)


class Cells:
    """A column as stripped text, "" where it is empty. Each distinct spelling is read once."""

    def __init__(self, text: pa.Array | pa.ChunkedArray) -> None:
        if isinstance(text, pa.ChunkedArray):
            text = text.combine_chunks()
        if text.null_count:
            text = text.fill_null("")
        self.text = pc.utf8_trim_whitespace(text)

    @classmethod
    def of(cls, values: pd.Series | Iterable[str]) -> Self:
        """Return the cells of a column of any dtype."""
        if not isinstance(values, pd.Series):
            return cls(pa.array(values, pa.large_string()))
        if values.dtype == object:
            # Factorizing hashes the values, and an object such as a list cannot be hashed.
            values = values.map(str, na_action="ignore")
        codes, distinct = pd.factorize(values)
        # A missing value has the code -1. It is sent to an empty spelling, after the others.
        spellings = pa.array([*distinct.astype(str), ""], pa.large_string())
        positions = np.where(codes < 0, len(distinct), codes)
        return cls(spellings.take(positions))

    def __len__(self) -> int:
        return len(self.text)

    @cached_property
    def _encoded(self) -> pa.DictionaryArray:
        return self.text.dictionary_encode()

    @cached_property
    def spellings(self) -> list[str]:
        """The distinct cells, in order of appearance."""
        return self._encoded.dictionary.to_pylist()

    @cached_property
    def codes(self) -> np.ndarray:
        """Each row's position among `spellings`."""
        return self._encoded.indices.to_numpy()

    @cached_property
    def counts(self) -> np.ndarray:
        """How many rows have each of `spellings`."""
        return np.bincount(self.codes, minlength=len(self.spellings))

    def map(self, read: Callable[[str], Any], dtype: Any = bool) -> np.ndarray:
        """Return `read` of every row's cell, calling it only once for each distinct spelling."""
        by_spelling = np.array([read(cell) for cell in self.spellings], dtype=dtype)
        return by_spelling[self.codes]

    def take(self, rows: np.ndarray) -> "Cells":
        """Return the cells of some rows, given by their positions."""
        return Cells(self.text.take(rows))

    def strays(self, unread: np.ndarray) -> np.ndarray:
        """Return the positions of the stray cells: those that are `unread`, and yet not gaps."""
        rows = np.flatnonzero(unread)
        if not len(rows):
            return rows
        gaps = self.take(rows).map(is_gap)
        return rows[~gaps]

    def emptied(self, mask: np.ndarray | pa.Array) -> "Cells":
        """Return the cells with those of the marked rows made empty."""
        return Cells(pc.if_else(mask, pa.scalar("", self.text.type), self.text))

    def without(self, codes: Iterable[str]) -> "Cells":
        """Return the cells with these codes for missing values, in any letter case, made empty."""
        lower_codes = [code.strip().lower() for code in codes]
        if not lower_codes:
            return self
        is_code = pc.is_in(pc.utf8_lower(self.text), pa.array(lower_codes, self.text.type))
        return self.emptied(is_code)
