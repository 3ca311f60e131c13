"""What a user can say about a file that is ambiguous."""

import io
import re
from dataclasses import dataclass

import pandas as pd

# A tab or a space is hard to type on a command line, so each may be given by name.
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class TableOptions:
    """The command line's table options. Whatever is left unset is worked out from the file."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    date_format: str | None = None
    categorical: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    # In prediction, a row of empty cells above other rows is an observation with nothing known.
    keep_empty_rows: bool = False

    def __post_init__(self) -> None:
        if self.sep is not None:
            sep = _SEPARATOR_NAMES.get(self.sep.lower(), self.sep)
            if len(sep) != 1 or sep in '"\r\n':
                raise ValueError(
                    f"--sep {self.sep!r} cannot separate fields. Give one character, such as ';', "
                    "or the word tab or space."
                )
            object.__setattr__(self, "sep", sep)  # Plain assignment is barred in a frozen class.
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal {self.decimal!r} is not a decimal mark. Give '.' or ','.")
        try:
            # Unlike `codecs.lookup`, this also refuses codecs that are not for text, such as hex.
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except LookupError:
            raise ValueError(
                f"--encoding {self.encoding!r} is not a known text encoding. Give a name such as "
                "utf-8, cp1250 or shift_jis."
            ) from None
        if self.date_format is not None and not _is_date_format(self.date_format):
            raise ValueError(
                f"--date-format {self.date_format!r} is not a date format. Write it with "
                "strftime's codes, such as %d/%m/%Y for 31/01/2024."
            )


def _is_date_format(pattern: str) -> bool:
    """Try the pattern on any text. Under "coerce", only a fault of the pattern's own is raised."""
    try:
        pd.to_datetime(["0"], format=pattern, errors="coerce")
    except (ValueError, re.error):
        return False
    return "%" in pattern
