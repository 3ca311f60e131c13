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

ROLES = ("sample_weight", "exposure", "censored", "event", "groups", "time")
_AMOUNTS = ("sample_weight", "exposure")
_DETAILS = ("event_value", "spellings", "class_labels")


@dataclass(frozen=True)
class Roles:
    """The column for each argument of `fit` that was given as a name. Groups may have several."""

    columns: Mapping[str, Any] = field(default_factory=dict)
    event_value: str | None = None  # what marks an event, unless that is true or 1
    # The decimal mark and the unit of the target's column, and of each of amounts.
    spellings: Mapping[str, Any] = field(default_factory=dict)
    class_labels: Mapping[str, str] = field(default_factory=dict)  # for each code of the target

    @classmethod
    def named_in(cls, table: Any, given: Mapping[str, Any]) -> Self:
        """Find the columns for those of the `given` arguments that are names, and not values."""
        names = {role: each for role, each in given.items() if _is_name(role, each, len(table))}
        if not names:
            return cls()
        if not isinstance(table, pd.DataFrame):
            role, name = next(iter(names.items()))
            raise ValueError(
                f"{role}={name!r} names a column, but X is an array. Give X as a data frame, or "
                f"give the values of {role}."
            )
        known, event_value = [str(name) for name in table.columns], None
        if "event" in names and names["event"] not in known and "=" in names["event"]:
            names["event"], event_value = names["event"].rsplit("=", 1)
        columns: dict[str, Any] = {}
        for role, name in names.items():
            if role == "groups":
                several = split_names([name] if isinstance(name, str) else name, known)
                columns[role] = [find_column(known, each) for each in several or [name]]
            else:
                columns[role] = find_column(known, name)
        amounts = [columns[role] for role in _AMOUNTS if role in columns]
        return cls(
            columns, event_value, {name: spelling_of(_column(table, name)) for name in amounts}
        )

    @classmethod
    def from_source(cls, source: Mapping[str, Any]) -> Self:
        """Undo `record`."""
        columns = {role: source[role] for role in ROLES if role in source}
        return cls(columns, **{name: source[name] for name in _DETAILS if name in source})

    def record(self) -> dict[str, Any]:
        """Return what a fit keeps of them, as JSON can hold it."""
        others = {name: getattr(self, name) for name in _DETAILS}
        return {**self.columns, **{name: value for name, value in others.items() if value}}

    @property
    def not_inputs(self) -> list[str]:
        """The columns that f must not see. Time is an input too."""
        single = [name for role, name in self.columns.items() if role not in ("groups", "time")]
        return [*single, *self.columns.get("groups", [])]

    def values(self, table: pd.DataFrame) -> dict[str, Any]:
        """Return each argument's values, from the training table."""
        found = {role: self.read(role, table) for role in self.columns}
        if self.event_value is not None and not np.nansum(found["event"]):
            seen = Cells.of(_column(table, self.columns["event"])).spellings
            raise ValueError(
                f"No row of column {self.columns['event']!r} is {self.event_value!r}, so there is "
                f"no event. Choose among {listed(seen, 10)}."
            )
        return found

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
        if role == "groups":  # the checks hold out by the first
            return _column(table, name[0])
        values = _column(table, name)
        if role == "time":
            return _in_order(values)
        if role == "event" and self.event_value is not None:
            return _is_value(values, self.event_value)
        decimal, unit = self.spellings.get(name, (None, ""))
        try:
            return to_row_values(values, decimal, unit)
        except ValueError:
            if not strays_as_gaps:
                raise
        quantities = Quantities.of(Cells.of(values))
        return quantities.values(quantities.decimal(decimal), unit)

    def codings(self, target: str | None) -> dict[str, Number]:
        """Return how a file's amounts are to be read, and any numeric `target`."""
        names = [self.columns[role] for role in _AMOUNTS if role in self.columns]
        if target is not None:
            names.append(target)
        return {
            name: Number(None, 0.0, False, *self.spellings.get(name, (None, ""))) for name in names
        }


def spelling_of(values: pd.Series) -> list[str | None]:
    """Return the decimal mark and the unit with which a column of numbers was written."""
    if values.dtype.kind == "O":
        quantities = Quantities.of(Cells.of(to_codes(values)))
        return [quantities.decimal(), unit_of(quantities)]
    return spelling_in(values, str(values.name))


def spelling_in(table: Any, name: str) -> list[str | None]:
    """Return the same for a column of the file that any part of a table was read from."""
    origin = Origin.of(table)
    spelt = origin.spellings.get(name) if origin else None
    return [spelt.spelling, spelt.unit] if spelt else [None, ""]


def _is_name(role: str, given: Any, n_rows: int) -> bool:
    if role == "groups" and isinstance(given, list | tuple) and 0 < len(given) < n_rows // 2:
        return all(isinstance(each, str) for each in given)
    return isinstance(given, str)


def _column(table: pd.DataFrame, name: str) -> pd.Series:
    names = [str(each) for each in table.columns]
    return table.iloc[:, names.index(find_column(names, name))]


def _in_order(values: pd.Series) -> pd.Series:
    values = to_codes(values)
    if values.dtype.kind == "O" and pd.api.types.infer_dtype(values) in ("string", "categorical"):
        raise ValueError(
            f"The time {values.name!r} holds text, which has no order. Name a column of dates or "
            "numbers, or give --date-format (in Python, use pandas.to_datetime)."
        )
    return values


def _is_value(values: pd.Series, wanted: str) -> np.ndarray:
    """Return 1 where a cell is `wanted`, by its label or its code, 0 elsewhere and NaN in gaps."""
    cells, labels = Cells.of(values), value_labels_of(values)
    names = [wanted]
    if labels:
        names += [labels.names.get(wanted, wanted), labels.codes.get(wanted, wanted)]
    found = np.max([match_labels(cells.spellings, [name]) >= 0 for name in names], axis=0)
    marks = dict(zip(cells.spellings, found, strict=True))
    return cells.map(lambda cell: np.nan if is_missing(cell) else marks[cell], float)
