"""A column of text, and the spellings of a missing value."""

import re
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

MISSING = (
    *("", "na", "n/a", "n.a.", "nan", "nat", "null", "<na>", "\\n"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
)
MISSING_ARRAY = pa.array(MISSING, pa.large_string())
# Among numbers or dates these are gaps too, but in a category "None" or "-" can be a real level.
_PLACEHOLDER = re.compile(
    r"[-‐–—−.?*#_/]+|none|nil|missing|unknown|n\.?d\.?|n/d|no data|not available"
)
# What a workbook's cell is read as if it has a formula whose result was never stored.
UNCOMPUTED = "#UNCOMPUTED!"

# Full-width characters, and every kind of space and minus, as ASCII; invisible marks as nothing.
_PLAIN = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)} | str.maketrans(
    "\u00a0\u2007\u2009\u202f\u3000−–‐‑’", "     ----'", "\0\u200b\u200e\u200f\ufeff"
)


def is_missing(cell: str) -> bool:
    """Tell whether a cell is missing in a column of any kind."""
    return cell.lower() in MISSING


def is_gap(cell: str) -> bool:
    """Tell whether a cell is missing in a column of numbers or dates."""
    return is_missing(cell) or bool(_PLACEHOLDER.fullmatch(cell.lower()))


def plain(cell: str) -> str:
    """Return a cell without the typography that does not change a number or a date."""
    return cell if cell.isascii() and "\0" not in cell else cell.translate(_PLAIN).strip()


def casts_to_text(kind: pa.DataType) -> bool:
    """Tell whether a cast gives each cell as typed. Whole numbers may be too long for floats."""
    return pa.types.is_large_string(kind) or pa.types.is_string(kind) or pa.types.is_integer(kind)


class Cells:
    """A column as stripped text, "" where it is empty. Each distinct spelling is read once."""

    def __init__(self, text: pa.Array | pa.ChunkedArray) -> None:
        whole = text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text
        self.text = pc.utf8_trim_whitespace(whole.fill_null("") if whole.null_count else whole)

    @classmethod
    def of(cls, values: pd.Series | Iterable[str]) -> Self:
        """Return the cells of a column of any dtype."""
        if not isinstance(values, pd.Series):
            return cls(pa.array(values, pa.large_string()))
        if values.dtype == object:  # its values need not be hashable
            values = values.map(str, na_action="ignore")
        codes, distinct = pd.factorize(values)
        spellings = pa.array([*distinct.astype(str), ""], pa.large_string())
        return cls(spellings.take(np.where(codes < 0, len(distinct), codes)))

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

    def each(self, read: Callable[[str], Any], dtype: Any = bool) -> np.ndarray:
        """Return `read` of every row's cell."""
        return np.array([read(cell) for cell in self.spellings], dtype=dtype)[self.codes]

    def take(self, rows: np.ndarray) -> "Cells":
        """Return the cells of some rows, given by their positions."""
        return Cells(self.text.take(rows))

    def strays(self, unread: np.ndarray) -> np.ndarray:
        """Return the positions of those `unread` rows that are not gaps."""
        rows = np.flatnonzero(unread)
        return rows[~self.take(rows).each(is_gap)] if len(rows) else rows

    def without(self, codes: Iterable[str]) -> "Cells":
        """Return the cells with these, in any letter case, made empty."""
        if not (lower := [code.strip().lower() for code in codes]):
            return self
        found = pc.is_in(pc.utf8_lower(self.text), pa.array(lower, self.text.type))
        return Cells(pc.if_else(found, pa.scalar("", self.text.type), self.text))
