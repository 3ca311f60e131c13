"""Columns that are no inputs but say something of each row, read in a new table as in the fit's."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from .cells import Cells, is_missing
from .codings import Number, match_labels
from .names import find_column, listed, split_names
from .origin import Origin, value_labels_of
from .quantities import Quantities
from .target import to_codes, to_row_values, unit_of

# These arguments of `fit` may each be given as the name of a column.
ROLES = ("sample_weight", "exposure", "trials", "censored", "event", "groups", "time")
# These roles are amounts, so their decimal mark and unit matter in a new table.
_AMOUNTS = ("sample_weight", "exposure", "trials")
# A fit saves these fields of `Roles` beside the columns' names.
_DETAILS = ("event_value", "spellings", "class_labels")


@dataclass(frozen=True)
class Roles:
    """The arguments of `fit` that were given as names of columns.

    Attributes:
        columns: The column for each such argument. That of "groups" is a list of columns.
        event_value: The value that marks an event, unless that is true or 1.
        spellings: The decimal mark and the unit of the target's column, and of each of amounts.
        class_labels: The label for each code of the target.
    """

    columns: Mapping[str, Any] = field(default_factory=dict)
    event_value: str | None = None
    spellings: Mapping[str, Any] = field(default_factory=dict)
    class_labels: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def named_in(cls, table: Any, given: Mapping[str, Any]) -> Self:
        """Find the columns for those of the `given` arguments that are names, and not values."""
        names = {role: value for role, value in given.items() if _is_name(role, value, len(table))}
        if not names:
            return cls()
        if not isinstance(table, pd.DataFrame):
            role, name = next(iter(names.items()))
            raise ValueError(
                f"{role}={name!r} names a column, but X is an array. Give X as a data frame, or "
                f"give the values of {role}."
            )
        table_names = [str(name) for name in table.columns]
        # An event may be given as "status=2", unless a column has that very name.
        event_value = None
        if "event" in names and names["event"] not in table_names and "=" in names["event"]:
            names["event"], event_value = names["event"].rsplit("=", 1)
        columns: dict[str, Any] = {}
        for role, name in names.items():
            if role == "groups":
                columns[role] = _find_groups(table_names, name)
            else:
                columns[role] = find_column(table_names, name)
        if columns.get("time") in columns.get("groups", []):
            raise ValueError(
                f"{columns['time']!r} is both the time and the groups. Give it as only one."
            )
        spellings = {name: spelling_of(_column(table, name)) for name in _amount_columns(columns)}
        return cls(columns, event_value, spellings)

    @classmethod
    def from_source(cls, source: Mapping[str, Any]) -> Self:
        """Undo `record`."""
        columns = {role: source[role] for role in ROLES if role in source}
        details = {name: source[name] for name in _DETAILS if name in source}
        return cls(columns, **details)

    def record(self) -> dict[str, Any]:
        """Return what a fit keeps of them, as JSON can hold it."""
        record = dict(self.columns)
        for name in _DETAILS:
            value = getattr(self, name)
            if value:
                record[name] = value
        return record

    @property
    def not_inputs(self) -> list[str]:
        """The columns that are taken out of X. The time stays, since effects may be asked of it."""
        names = [name for role, name in self.columns.items() if role not in ("groups", "time")]
        return [*names, *self.columns.get("groups", [])]

    def values(self, table: pd.DataFrame) -> dict[str, Any]:
        """Return each argument's values, from the training table."""
        arguments = {role: self.read(role, table) for role in self.columns}
        if self.event_value is not None and not np.nansum(arguments["event"]):
            seen = Cells.of(_column(table, self.columns["event"])).spellings
            raise ValueError(
                f"No row of column {self.columns['event']!r} is {self.event_value!r}, so there is "
                f"no event. Choose among {listed(seen, 10)}."
            )
        return arguments

    def is_in(self, role: str, table: Any) -> bool:
        """Tell whether a new table has the column that the fit took this role from."""
        if role not in self.columns or not isinstance(table, pd.DataFrame):
            return False
        try:
            find_column(table.columns, self.columns[role])
        except ValueError:
            return False
        return True

    def read(self, role: str, table: pd.DataFrame, *, strays_as_gaps: bool = False) -> Any:
        """Return one role's values. A cell that is no number is an error, or else a gap."""
        name = self.columns[role]
        if role == "groups":
            return pd.DataFrame({each: _column(table, each).array for each in name})
        values = _column(table, name)
        if role == "time":
            return _sortable_times(values)
        if role == "event" and self.event_value is not None:
            return _event_marks(values, self.event_value)
        decimal, unit = self._spelling(name)
        try:
            return to_row_values(values, decimal, unit)
        except ValueError:
            if not strays_as_gaps:
                raise
        quantities = Quantities.of(Cells.of(values))
        return quantities.values(quantities.decimal(decimal), unit)

    def codings(self, target: str | None) -> dict[str, Number]:
        """Return how a file's amounts are to be read, and any numeric `target`."""
        names = _amount_columns(self.columns)
        if target is not None:
            names.append(target)
        codings = {}
        for name in names:
            decimal, unit = self._spelling(name)
            codings[name] = Number.unfitted(decimal, unit)
        return codings

    def _spelling(self, name: str) -> tuple[str | None, str]:
        """Return a column's decimal mark and unit. A column of marks has neither on record."""
        return self.spellings.get(name, (None, ""))


def spelling_of(values: pd.Series) -> list[str | None]:
    """Return the decimal mark and the unit with which a column of numbers was written."""
    if values.dtype.kind == "O":
        quantities = Quantities.of(Cells.of(to_codes(values)))
        return [quantities.decimal(), unit_of(quantities)]
    return spelling_in(values, str(values.name))


def spelling_in(table: Any, name: str) -> list[str | None]:
    """Return the decimal mark and the unit of a column of the file that a table was read from."""
    origin = Origin.of(table)
    written = origin.spellings.get(name) if origin else None
    if written is None:
        return [None, ""]
    return [written.spelling, written.unit]


def _is_name(role: str, given: Any, n_rows: int) -> bool:
    """Tell whether an argument names columns. A list of groups does if it is too short for rows."""
    if role == "groups" and isinstance(given, list | tuple) and 0 < len(given) < n_rows // 2:
        return all(isinstance(item, str) for item in given)
    return isinstance(given, str)


def _find_groups(table_names: list[str], given: Any) -> list[str]:
    """Find the columns of groups, which are given as a list of names or as one text, "A,B"."""
    lists = [given] if isinstance(given, str) else given
    # A blank name splits into none. It is then looked up as it is, so that it gets its error.
    names = split_names(lists, table_names) or [given]
    return [find_column(table_names, name) for name in names]


def _amount_columns(columns: Mapping[str, Any]) -> list[str]:
    return [columns[role] for role in _AMOUNTS if role in columns]


def _column(table: pd.DataFrame, name: str) -> pd.Series:
    """Take a column by its position, since the frame's own labels need not be text."""
    names = [str(label) for label in table.columns]
    position = names.index(find_column(names, name))
    return table.iloc[:, position]


def _sortable_times(values: pd.Series) -> pd.Series:
    """Return a column of dates or numbers, and refuse one of text."""
    values = to_codes(values)
    if values.dtype.kind == "O" and pd.api.types.infer_dtype(values) in ("string", "categorical"):
        raise ValueError(
            f"The time {values.name!r} holds text, which has no order. Name a column of dates or "
            "numbers, or give --date-format (in Python, use pandas.to_datetime)."
        )
    return values


def _event_marks(values: pd.Series, event_value: str) -> np.ndarray:
    """Return 1 where a cell is the event, by its label or its code, 0 elsewhere and NaN in gaps."""
    cells = Cells.of(values)
    labels = value_labels_of(values)
    event_names = [event_value]
    if labels:
        event_names.append(labels.names.get(event_value, event_value))
        event_names.append(labels.codes.get(event_value, event_value))
    is_event = np.zeros(len(cells.spellings), bool)
    for name in event_names:
        is_event |= match_labels(cells.spellings, [name]) >= 0
    return np.where(cells.map(is_missing), np.nan, is_event[cells.codes].astype(float))
