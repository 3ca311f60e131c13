"""Splitting a table into its inputs and its target."""

from collections.abc import Iterable

import pandas as pd

from . import cells
from .names import find_column, unique_names
from .values import to_numbers

_CURE = (
    "The target of a regression must be numeric: choose another --target, correct the cell, or "
    "name it with --missing if it marks a gap"
)


def split_target(
    frame: pd.DataFrame, target: str, features: Iterable[str] = (), drop: Iterable[str] = ()
) -> tuple[pd.DataFrame, pd.Series]:
    """Return the inputs, and the target as floats with NaN where it is missing.

    The inputs are `features` (by default every other column) less `drop`. No row is removed.
    """
    names = unique_names(frame.columns)
    frame = frame.set_axis(names, axis=1)
    target = find_column(names, target)
    chosen = list(dict.fromkeys(find_column(names, name) for name in features))
    dropped = {find_column(names, name) for name in drop}
    if target in chosen:
        raise ValueError(
            f"{target!r} is the target, so it cannot be an input too. Take it out of --features."
        )
    inputs = [name for name in chosen or names if name != target and name not in dropped]
    values = frame[target]
    unit = cells.shared_unit(cells.as_text(values)) if values.dtype == "str" else ""
    y = pd.Series(to_numbers(values, cure=_CURE, suffix=unit), frame.index, name=target)
    return frame[inputs], y
