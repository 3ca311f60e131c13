"""Splitting a table into its inputs and its target."""

from collections.abc import Iterable

import pandas as pd

from .cells import Cells
from .names import find_column, unique_names
from .quantities import Quantities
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
    frame = frame.set_axis(unique_names(frame.columns), axis=1)
    inputs, target = choose_columns(list(frame.columns), target, features, drop)
    values = frame[target]
    unit = ""
    if values.dtype.kind not in "biufcm":
        quantities = Quantities.of(Cells.of(values))
        # "2 °C" is a number however few values there are, but "grade 2" is a label.
        unit = quantities.measured_unit() if quantities.unit_first else quantities.common_unit()
    y = pd.Series(to_numbers(values, cure=_CURE, unit=unit), frame.index, name=target)
    return frame[inputs], y


def choose_columns(
    names: list[str], target: str, features: Iterable[str], drop: Iterable[str]
) -> tuple[list[str], str]:
    """Return the names of the inputs, and that of the target, as the table spells them."""
    target = find_column(names, target)
    chosen = list(dict.fromkeys(find_column(names, name) for name in features))
    dropped = {find_column(names, name) for name in drop}
    if target in chosen:
        raise ValueError(
            f"{target!r} is the target, so it cannot be an input too. Take it out of --features."
        )
    return [name for name in chosen or names if name != target and name not in dropped], target
