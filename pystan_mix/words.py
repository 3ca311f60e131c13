"""Small pieces of English that messages share, and the ways by which messages go out.

A table's text may hold codes that a terminal would obey, so messages leave by `say` or `warn`.
"""

import math
import re
import warnings
from typing import TextIO

# This matches control characters, Unicode's line breaks and overrides of direction, and surrogates,
# which stand for the raw bytes of a file's name. Joiners and no-break spaces are ordinary text.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# From here up a number has too many digits to read, so it is given an exponent.
_LARGEST_WRITTEN_OUT = 1e15
# Past these, a number has too many zeros to count, so it is given an exponent.
_MOST_DECIMALS = 7


def printable(text: str) -> str:
    """Return the text on one line, with each control character spelt out as `repr` spells it."""
    return _CONTROL.sub(_spelt_out, text)


def _spelt_out(control: re.Match[str]) -> str:
    return repr(control.group()).strip("'")


def say(message: str, file: TextIO | None = None) -> None:
    """Print a message, with no control character but its line breaks."""
    print(_printable_lines(message), file=file)


def warn(message: str, category: type[Warning] = UserWarning, stacklevel: int = 1) -> None:
    """Do as `warnings.warn`, with no control character but the message's line breaks."""
    warnings.warn(_printable_lines(message), category, stacklevel=stacklevel + 1)


def _printable_lines(message: str) -> str:
    return "\n".join(printable(line) for line in message.split("\n"))


def counted(count: int, noun: str) -> str:
    """Return "1 chain" or "1,000 chains"."""
    if count == 1:
        return f"{count:,} {noun}"
    return f"{count:,} {noun}s"


def format_rhat(value: float | None) -> str:
    """Round upward, so that a value past the limit never prints as the limit."""
    if value is None:
        return "undefined"
    # The small subtraction keeps an error in the last bit from adding a whole thousandth.
    thousandths = math.ceil(value * 1000 - 1e-9)
    return f"{thousandths / 1000:.3f}"


def format_ess(value: float | None) -> str:
    """Round downward, so that a value short of the limit never prints as the limit."""
    if value is None:
        return "undefined"
    return f"{int(value):,}"


def number(value: float | None, digits: int = 3) -> str:
    """Format a figure for reading, to `digits` significant digits. What is undefined says so."""
    if value is None or not math.isfinite(value):
        return "undefined"
    # A number with that many digits before its point reads better whole than with an exponent.
    if 10 ** (digits - 1) <= abs(value) < _LARGEST_WRITTEN_OUT:
        return f"{value:,.0f}"
    return f"{value:.{digits}g}"


def to_precision(value: float, sd: float) -> str:
    """Write an estimate as far as its sd's second digit, since later digits tell nothing."""
    # A value that was fixed has an sd that is only rounding.
    if not math.isfinite(value + sd) or sd <= 1e-10 * abs(value):
        return f"{value:.4g}"
    decimals = 1 - math.floor(math.log10(sd))
    rounded = round(value, decimals) + 0.0  # Adding zero turns -0.0 into 0.0.
    if decimals > _MOST_DECIMALS or abs(value) >= _LARGEST_WRITTEN_OUT:
        return f"{rounded:.12g}"
    return f"{rounded:,.{max(decimals, 0)}f}"
