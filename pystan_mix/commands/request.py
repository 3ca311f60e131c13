"""What `pystan-mix fit` was asked, and the rows that it reads."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from pystan_mix.core.job import Checkpoint
from pystan_mix.estimators import stack_members
from pystan_mix.storage.saved import save
from pystan_mix.tables import (
    Gauge,
    TableOptions,
    choose_columns,
    find_column,
    read_table,
    split_names,
    split_target,
)
from pystan_mix.tables.classes import to_classes
from pystan_mix.tables.target import LabelTarget, to_codes, to_row_values, to_target

CHECKPOINT = "checkpoint.nc"


@dataclass(frozen=True)
class FitRequest:
    table: Path
    options: TableOptions
    target: str
    features: list[str]
    drop: list[str]
    out: Path
    resume: bool
    overwrite: bool
    roles: dict[str, str] = field(default_factory=dict)  # the column for an argument of `fit`
    levels: list[str] = field(default_factory=list)  # of an ordered target
    audit: bool | None = None

    def split(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
        """Return the inputs and the numeric target of the table, or of a block of it."""
        inputs, target = self._choose(list(frame.columns))
        return split_target(frame[[*inputs, target]], target)

    def read(self, estimator: Any, labels: bool) -> tuple[pd.DataFrame, pd.Series, dict[str, Any]]:
        """Return the inputs, the target, and any weights, exposure and censoring.

        A target of labels comes as a category: if `labels` asks for that, or if it holds words.
        """
        classes = self.target if labels or self.levels else None
        frame = read_table(self.table, self.options, watch=self.gauge(estimator), classes=classes)
        extras = {
            role: _values(role, frame[find_column(frame.columns, name)])
            for role, name in self.roles.items()
        }
        inputs, target = self._choose(list(frame.columns))
        family = getattr(estimator, "family", None)
        if classes is None:
            if family != getattr(type(estimator)(), "family", None):  # one of numbers was asked for
                return frame[inputs], to_target(frame[target]), extras
            try:
                return *self.split(frame), extras
            except LabelTarget:
                pass
        y = to_classes(frame[target], self.levels, ordinal=family == "ordinal")
        return frame[inputs], y, extras

    def gauge(self, estimator: Any) -> Gauge:
        """Return what stops the reading as soon as the table is too large for `estimator`."""
        return Gauge(self._choose, partial(stack_members.check_size, estimator))

    def _choose(self, names: list[str]) -> tuple[list[str], str]:
        features, drop = split_names(self.features, names), split_names(self.drop, names)
        used = [find_column(names, name) for role, name in self.roles.items() if role != "time"]
        inputs, target = choose_columns(names, self.target, features, [*drop, *used])
        if target in used:
            raise ValueError(
                f"{target!r} is the target, so it cannot have another role. Name another column."
            )
        return inputs, target

    @property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.out / CHECKPOINT, save)

    def source(self, fingerprint: str, **more: Any) -> dict[str, Any]:
        """Return what a fit remembers of its table, for `--resume` and for `predict`."""
        reading = {"missing": list(self.options.missing), "date_format": self.options.date_format}
        return {"fingerprint": fingerprint, **reading, **self.roles, **more}


def _values(role: str, column: pd.Series) -> Any:
    column = to_codes(column) if role == "time" else column
    if role == "time" and column.dtype.kind not in "iufMm":
        raise ValueError(
            f"--time {column.name} holds text, which has no order. Name a column of dates or "
            "numbers, or give --date-format."
        )
    return column if role in ("groups", "time") else to_row_values(column)
