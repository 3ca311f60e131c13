"""What reading a file learned and its DataFrame cannot show. It rides in the frame's `attrs`."""

from dataclasses import dataclass, field
from typing import Any, Self

import pandas as pd

from pystan_mix.words import warn

from .value_labels import ValueLabels

# Other libraries use `attrs` too, so the origin is kept under the package's name.
_KEY = "pystan_mix"


@dataclass(frozen=True)
class Spelling:
    """How a column of numbers or dates was written."""

    spelling: str | None = None  # It is the decimal mark, or the order or pattern of dates.
    unit: str = ""
    zone: str | None = None
    year: int | None = None  # A two-digit year gets the century that puts it nearest this.


@dataclass(eq=False)
class Origin:
    """What is known of a table's file: its separator, and how each column was written.

    It is shared by all the blocks of one table, and so is complete once the last has been read.
    `notes` say what was done to the table. If it is `quiet`, they are kept without a warning.
    """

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
        """Make this the frame's origin, in place of any other `attrs`, and return the frame."""
        frame.attrs = {_KEY: self}
        return frame

    def tell(self, note: str) -> None:
        """Warn of something that was done to the table, and keep it for the summary."""
        self.notes.append(note)
        if not self.quiet:
            warn(note, UserWarning, stacklevel=2)

    def __deepcopy__(self, memo: object) -> Self:
        """Stay one shared object, although pandas copies `attrs` deeply at every step."""
        return self


def value_labels_of(values: pd.Series) -> ValueLabels | None:
    """Return the labels that a column's codes had in its file, if any."""
    origin = Origin.of(values)
    return origin.value_labels.get(str(values.name)) if origin else None
