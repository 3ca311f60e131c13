"""What reading a file learned and its DataFrame cannot show. It rides in the frame's `attrs`."""

from dataclasses import dataclass, field
from typing import Any, Self

import pandas as pd

from pystan_mix.words import warn

from .value_labels import ValueLabels

_KEY = "pystan_mix"


@dataclass(frozen=True)
class Spelling:
    """How a column of numbers or dates was written."""

    spelling: str | None = None  # the decimal mark, or the order or pattern of dates
    unit: str = ""
    zone: str | None = None
    year: int | None = None  # near which two-digit years lie


@dataclass(eq=False)
class Origin:
    """Shared by all the blocks of one table, and so complete once the last has been read."""

    sep: str | None = None
    spellings: dict[str, Spelling] = field(default_factory=dict)
    value_labels: dict[str, ValueLabels] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    quiet: bool = False

    @staticmethod
    def of(table: Any) -> "Origin | None":
        """Return the origin that `attach` gave a frame, or any part of that frame."""
        return table.attrs.get(_KEY) if isinstance(table, pd.DataFrame | pd.Series) else None

    def attach(self, frame: pd.DataFrame) -> pd.DataFrame:
        frame.attrs = {_KEY: self}
        return frame

    def tell(self, note: str) -> None:
        """Warn of something that was done to the table, and keep it for the summary."""
        self.notes.append(note)
        if not self.quiet:
            warn(note, UserWarning, stacklevel=2)

    def __deepcopy__(self, memo: object) -> Self:  # as pandas does to `attrs` at every step
        return self


def value_labels_of(values: pd.Series) -> ValueLabels | None:
    """Return the labels that a column's codes had in its file, if any."""
    origin = Origin.of(values)
    return origin.value_labels.get(str(values.name)) if origin else None
