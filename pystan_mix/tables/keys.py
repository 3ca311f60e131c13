"""The groups and the time of some rows, as named columns, however they were given."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .frames import as_frame, named_frame
from .names import unique_names


class Keys(NamedTuple):
    """Their names, and the values of those that are no columns of the table."""

    groups: tuple[str, ...]
    time: str | None
    apart: Mapping[str, Any]


def keys_of(table: Any, groups: Any, time: Any) -> Keys:
    """Return those of training rows. Values that repeat a column of the table are that column."""
    if groups is None and time is None:
        return Keys((), None, {})
    frame = as_frame(table)
    apart: dict[str, Any] = {}

    def name_of(values: pd.Series, default: str, candidates: list[str]) -> str:
        for name in candidates:
            if name in frame and frame[name].astype(object).tolist() == values.tolist():
                return name
        own = default if values.name is None else str(values.name)
        name = unique_names([*frame.columns, *apart, own])[-1]
        apart[name] = values.array
        return name

    # A column that merely equals the groups may be an input that is to be held out by its values.
    group_names = [
        name_of(values, "groups", [str(values.name)])
        for values in columns_of("groups", groups, len(frame))
    ]
    time_names = [
        name_of(values, "time", list(frame.columns))
        for values in columns_of("time", time, len(frame))
    ]
    if time_names and time_names[0] in group_names:
        raise ValueError(f"{time_names[0]!r} is both the time and the groups. Give it as only one.")
    return Keys(tuple(dict.fromkeys(group_names)), next(iter(time_names), None), apart)


def columns_of(role: str, values: Any, n_rows: int) -> list[pd.Series]:
    """Return an argument's values as columns. Only groups may have several."""
    if values is None:
        return []
    frame = named_frame(values)
    if frame is not None:
        columns = [column for _, column in frame.items()]
    elif _n_axes(role, values) == 2:
        columns = [pd.Series(column) for column in np.asarray(values).T]
    elif np.ndim(values) == 0:
        columns = [pd.Series([values] * n_rows)]
    else:
        columns = [pd.Series(values)]
    is_too_wide = len(columns) > 1 and role != "groups"
    if is_too_wide or not columns or len(columns[0]) != n_rows:
        raise ValueError(
            f"{role} has shape {np.shape(values)}, but X has {n_rows} rows. Give one value for "
            "each row."
        )
    return columns


def _n_axes(role: str, values: Any) -> int:
    try:
        n_axes = np.ndim(values)
    except ValueError:
        n_axes = None  # its rows have unequal lengths
    if n_axes is None or n_axes > 2:
        raise ValueError(f"{role} is neither a column nor a table. Give one value for each row.")
    return n_axes
