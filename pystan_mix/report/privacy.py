"""A report and a summary are made to be sent on, so they give no label of a group or an ID."""

import re
import zlib
from functools import cached_property
from typing import Any

from pystan_mix.effects.overview import has_private_labels
from pystan_mix.tables import Column, Encoder
from pystan_mix.tables.codings import Category
from pystan_mix.words import counted

# This matches what `names.listed` writes: some quoted items, and perhaps a count of the rest.
_QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_LISTED = rf"{_QUOTED}(?:, {_QUOTED})*(?: and [\d,]+ more)?"


class LabelMask:
    """Hides the private labels of a fit's columns.

    A label may be as short as "1", so it is known only by the column's name before it: as an
    input, "id = 1", as a coefficient, "id[1]", or in a finding, "where 'id' is '1'".
    """

    def __init__(self, encoder: Encoder) -> None:
        self._columns: dict[str, _PrivateColumn] = {}
        for column in encoder.columns:
            coding = encoder.codings[column.name]
            if has_private_labels(column) and isinstance(coding, Category):
                self._columns[column.name] = _PrivateColumn(column.name, coding)

    def text(self, text: str) -> str:
        """Return the text with a stand-in for each private label."""
        for column in self._columns.values():
            text = column.masked(text)
        return text

    def is_needed_in(self, text: str) -> bool:
        """Tell whether the text has a private label."""
        return self.text(text) != text

    def note(self, column: Column) -> str:
        """Return how a column was read. A category's own note lists its levels."""
        if column.kind != "category" or column.name not in self._columns:
            return column.note
        coding = self._columns[column.name].coding
        note = f"{counted(len(coding.levels), 'level')}, not listed since they look like IDs"
        return f"{note}; some missing, flagged" if coding.indicator else note

    def table_note(self, note: str) -> str:
        """Return a note on skipped rows without their text: a subtotal names its group."""
        if not self._columns:
            return note
        return re.sub(rf" \({_LISTED}\)|: {_LISTED}", "", note)

    def throughout(self, value: Any) -> Any:
        """Return a value that JSON can hold, with all its text masked, keys included."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self.throughout(key): self.throughout(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.throughout(item) for item in value]
        return value


class _PrivateColumn:
    """One column's labels, and what stands in for each."""

    def __init__(self, name: str, coding: Category) -> None:
        self.name = name
        self.coding = coding

    def masked(self, text: str) -> str:
        # Thousands of groups make a long pattern, which is built only if some text may need it.
        names = _spellings(self.name)
        if any(f"{name} = " in text or f"{name}[" in text for name in names):
            text = self._pattern.sub(lambda match: self._stand_ins[match[0]], text)
        where = f"where {self.name!r} is "
        return re.sub(re.escape(where) + _LISTED, lambda _: f"{where}at certain levels", text)

    @cached_property
    def _stand_ins(self) -> dict[str, str]:
        """Number the levels, in an order that does not follow their labels' own."""
        levels = sorted(self.coding.levels, key=lambda level: zlib.crc32(ascii(level).encode()))
        stand_ins: dict[str, str] = {}
        for place, level in enumerate(levels, start=1):
            for form in ("{} = {}", "{}[{}]"):
                stand_in = form.format(self.name, f"hidden {place}")
                stand_ins |= dict.fromkeys(_spellings(form.format(self.name, level)), stand_in)
        return stand_ins

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        longest_first = sorted(self._stand_ins, key=len, reverse=True)
        return re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, longest_first))})(?!\w)")


def _spellings(text: str) -> set[str]:
    """Return a name as it is, as a message quotes it, and as a parameter's name has it."""
    in_file = text.replace("/", "÷")
    return {text, repr(text)[1:-1], in_file, in_file.replace("_", " ")}
