"""What `pystan-mix fit` was asked, and the rows that it reads."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from pystan_mix.core.family import COUNTS, REAL
from pystan_mix.core.job import Checkpoint
from pystan_mix.estimators import stack_members
from pystan_mix.families.catalogue import names_like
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
from pystan_mix.tables.origin import value_labels_of
from pystan_mix.tables.roles import Roles, spelling_of
from pystan_mix.tables.target import LabelTarget, to_target

CHECKPOINT = "checkpoint.nc"
Values = dict[str, Any]  # of each row, by the argument of `fit` that takes them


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
    family: str | None = None  # None if it was not given

    @property
    def wants_numbers(self) -> bool:
        """Whether the family that was given rules out a target of labels."""
        return self.family in (*names_like(REAL, COUNTS), "counts")

    def split(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
        """Return the inputs and the numeric target of the table, or of a block of it."""
        inputs, target = self._choose(list(frame.columns))
        return split_target(frame[[*inputs, target]], target)

    def read(self, estimator: Any, labels: bool) -> tuple[pd.DataFrame, pd.Series, Roles, Values]:
        """Return the inputs, the target, and the columns and the values of the other roles.

        A target of labels comes as a category: if `labels` asks for that, or if it holds words.
        """
        classes = self.target if labels or self.levels else None
        frame = read_table(self.table, self.options, watch=self.gauge(estimator), classes=classes)
        inputs, target = self._choose(list(frame.columns))
        roles = Roles.named_in(frame, self.roles)
        y = None if classes else self._numeric_target(frame)
        if y is None:
            y = to_classes(frame[target], self.levels, ordinal=self.family == "ordinal")
            named = value_labels_of(frame[target])
            roles = replace(roles, class_labels=named.names if named else {})
        else:
            roles = replace(
                roles, spellings={**roles.spellings, target: spelling_of(frame[target])}
            )
        return frame[inputs], y, roles, roles.values(frame)

    def _numeric_target(self, frame: pd.DataFrame) -> pd.Series | None:
        """Return the target, or None if it holds labels and the family allows that."""
        target = frame[find_column(frame.columns, self.target)]
        try:
            return to_target(target) if self.wants_numbers else self.split(frame)[1]
        except LabelTarget:
            if self.wants_numbers:
                raise ValueError(
                    f"--family {self.family} is for numbers, but the target {self.target!r} "
                    "holds labels. Leave it out, or name another --target."
                ) from None
        return None

    def gauge(self, estimator: Any) -> Gauge:
        """Return what stops the reading as soon as the table is too large for `estimator`."""
        return Gauge(self._choose, partial(stack_members.check_size, estimator))

    def _choose(self, names: list[str]) -> tuple[list[str], str]:
        features, drop = split_names(self.features, names), split_names(self.drop, names)
        used = Roles.named_in(pd.DataFrame(columns=names), self.roles).not_inputs
        inputs, target = choose_columns(names, self.target, features, [*drop, *used])
        if target in used:
            raise ValueError(
                f"{target!r} is the target, so it cannot have another role. Name another column."
            )
        if target in (find_column(names, name) for name in drop):
            raise ValueError(f"{target!r} is the target, so it is needed. Take it out of --drop.")
        for feature in (find_column(names, name) for name in features):
            if feature not in inputs:
                other = "it has another role" if feature in used else "so does --drop"
                raise ValueError(
                    f"--features names {feature!r}, but {other}, which keeps it from being an "
                    "input. Take it out of one of the two."
                )
        return inputs, target

    @property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.out / CHECKPOINT, save)

    def source(self, fingerprint: str, **more: Any) -> dict[str, Any]:
        """Return what a fit remembers of its table, for `--resume` and for `predict`."""
        reading = {"missing": list(self.options.missing), "date_format": self.options.date_format}
        return {"fingerprint": fingerprint, **reading, **more}
