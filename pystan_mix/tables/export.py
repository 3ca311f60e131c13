"""Keeping users' text from becoming a formula when a spreadsheet opens a CSV that we wrote."""

import re

import pandas as pd

# A spreadsheet may run a cell that begins in one of these ways.
_FORMULA = re.compile(r"[\t\r]|\s*[-+=@－＋＝＠]")
# A number with a sign begins so too, but it is harmless, and must stay a number.
_SIGNED_NUMBER = re.compile(r" *[-+][.,]?[0-9][0-9., ]*(?:[eE][-+]?[0-9]+)?%?")


def spreadsheet_safe(frame: pd.DataFrame) -> pd.DataFrame:
    """Return a copy with an apostrophe before each cell and header that could start a formula."""
    safe = frame.rename(columns=_defuse)
    for position, dtype in enumerate(frame.dtypes):
        may_hold_text = dtype.kind not in "biufcmM"
        if may_hold_text:
            safe.isetitem(position, frame.iloc[:, position].map(_defuse))
    return safe


def _defuse(value: object) -> object:
    if isinstance(value, str) and _FORMULA.match(value) and not _SIGNED_NUMBER.fullmatch(value):
        return f"'{value}"
    return value
