"""What `pystan-mix fit` was asked, and the rows that it reads."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from pystan_mix.commands.formula import as_typed, inputs_of_f, named_columns, two_targets
from pystan_mix.commands.group_labels import as_groups
from pystan_mix.core.job import Checkpoint
from pystan_mix.estimators import stack_members
from pystan_mix.families.catalogue import NUMBERS
from pystan_mix.formula.parsing import parse, sides_of
from pystan_mix.formula.statement import Structure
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
from pystan_mix.tables.encoder import MAX_COLUMNS
from pystan_mix.tables.origin import value_labels_of
from pystan_mix.tables.roles import Roles, spelling_of
from pystan_mix.tables.target import LabelTarget, to_target

CHECKPOINT = "checkpoint.nc"


class FitTable(NamedTuple):
    """The file's columns, sorted by what `fit` does with them."""

    X: pd.DataFrame
    y: pd.Series
    roles: Roles  # which columns hold the rows' other values, such as their weights
    row_values: dict[str, Any]  # those values, by the argument of `fit` that takes them


@dataclass(frozen=True)
class FitRequest:
    """The command's options, but for the model and its settings."""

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
    formula: str | None = None

    @property
    def wants_numbers(self) -> bool:
        """Whether the family that was given rules out a target of labels."""
        return self.family in (*NUMBERS, "counts")

    def split(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
        """Return the inputs and the numeric target of the table, or of a block of it."""
        inputs, target = self._choose(list(frame.columns))
        return split_target(frame[[*inputs, target]], target)

    def read(self, estimator: Any, labels: bool) -> FitTable:
        """Read the whole file.

        A target of labels comes as a category: if `labels` asks for that, or if it holds words.
        """
        class_column = self.target if labels or self.levels else None
        frame = self._read_frame(self.gauge(estimator), class_column)
        inputs, target = self._choose(list(frame.columns))
        roles = Roles.named_in(frame, self.roles)
        y = None if class_column else self._numeric_target(frame)
        if y is None:
            y = to_classes(frame[target], self.levels, ordinal=self.family == "ordinal")
            value_labels = value_labels_of(frame[target])
            roles = replace(roles, class_labels=value_labels.names if value_labels else {})
        else:
            spellings = {**roles.spellings, target: spelling_of(frame[target])}
            roles = replace(roles, spellings=spellings)
        return FitTable(frame[inputs], y, roles, roles.values(frame))

    def _numeric_target(self, frame: pd.DataFrame) -> pd.Series | None:
        """Return the target, or None if it holds labels and the family allows that."""
        if self.wants_numbers:
            try:
                return to_target(frame[find_column(frame.columns, self.target)])
            except LabelTarget:
                raise ValueError(
                    f"--family {self.family} is for numbers, but the target {self.target!r} "
                    "holds labels. Leave it out, or name another --target."
                ) from None
        try:
            _, y = self.split(frame)
        except LabelTarget:
            return None
        return y

    def gauge(self, estimator: Any) -> Gauge:
        """Return what stops the reading as soon as the table is too large for `estimator`.

        It also checks the formula against the file's names, before the other rows are read.
        """
        return Gauge(self._choose_for_f, partial(stack_members.check_size, estimator))

    def _read_frame(self, gauge: Gauge, class_column: str | None) -> pd.DataFrame:
        """Return the file's table, in which the columns of groups hold labels."""
        groupings = as_typed(self.formula).groupings
        if "groups" in self.roles:
            groupings.append(self.roles["groups"])
        options = replace(self.options, categorical=(*self.options.categorical, *groupings))
        frame = read_table(self.table, options, watch=gauge, classes=class_column)
        names = list(frame.columns)
        declared = _columns_in(self.options.categorical, names)
        for name in _columns_in(groupings, names) - declared:
            frame[name] = as_groups(frame[name])
        return frame

    def _choose_for_f(self, names: list[str]) -> tuple[list[str], str]:
        """Return the names of the flexible function's inputs, which set a fit's size."""
        inputs, target = self._choose(names)
        columns = self._roles_in(names).columns
        structure = Structure(self.formula, tuple(columns.get("groups", ())), columns.get("time"))
        return inputs_of_f(parse(self.formula, names), structure, inputs), target

    def _roles_in(self, names: list[str]) -> Roles:
        return Roles.named_in(pd.DataFrame(columns=names), self.roles)

    def _choose(self, names: list[str]) -> tuple[list[str], str]:
        """Return the names of the columns of X, and the target's."""
        inputs, target = self._choose_by_options(names)
        if self.formula is None:
            return inputs, target
        left_side = sides_of(self.formula).target
        if left_side is not None and find_column(names, left_side) != target:
            raise two_targets(self.target, left_side)
        formula = parse(self.formula, names)
        needed = self._needed_in_x(named_columns(formula), names, target)
        if len(inputs) > MAX_COLUMNS and not formula.has_dot:
            return needed, target  # X could not hold the others, even to pass them by.
        return list(dict.fromkeys([*inputs, *needed])), target

    def _needed_in_x(self, in_formula: list[str], names: list[str], target: str) -> list[str]:
        """Return the formula's columns but for the groups, and refuse those that it cannot have."""
        roles = self._roles_in(names)
        groups = roles.columns.get("groups", [])
        dropped = _columns_in(self.drop, names)
        needed = [name for name in in_formula if name not in groups]
        for name in needed:
            if name == target:
                raise ValueError(
                    f"{name!r} is the target, so it cannot be in a term too. Take it out of the "
                    "formula's right side."
                )
            if name in dropped:
                raise ValueError(
                    f"The formula names {name!r}, but so does --drop. Take it out of one of them."
                )
            if name in roles.not_inputs:
                raise ValueError(
                    f"The formula names {name!r}, but it has another role, which keeps it out of "
                    "every term. Take it out of the formula, or name a copy of that column."
                )
        return needed

    def _choose_by_options(self, names: list[str]) -> tuple[list[str], str]:
        """Return the inputs' names and the target's, and refuse options that contradict."""
        features = split_names(self.features, names)
        drop = split_names(self.drop, names)
        roles = self._roles_in(names)
        with_other_roles = roles.not_inputs
        inputs, target = choose_columns(names, self.target, features, [*drop, *with_other_roles])
        if target in with_other_roles or target == roles.columns.get("time"):
            raise ValueError(
                f"{target!r} is the target, so it cannot have another role. Name another column."
            )
        if any(find_column(names, name) == target for name in drop):
            raise ValueError(f"{target!r} is the target, so it is needed. Take it out of --drop.")
        for name in features:
            feature = find_column(names, name)
            if feature not in inputs:
                clash = "it has another role" if feature in with_other_roles else "so does --drop"
                raise ValueError(
                    f"--features names {feature!r}, but {clash}, which keeps it from being an "
                    "input. Take it out of one of the two."
                )
        return inputs, target

    @property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.out / CHECKPOINT, save)

    def source(self, fingerprint: str, **more: Any) -> dict[str, Any]:
        """Return what a fit remembers of its table, for `--resume` and for `predict`."""
        return {
            "fingerprint": fingerprint,
            "missing": list(self.options.missing),
            "date_format": self.options.date_format,
            **more,
        }


def _columns_in(lists: Iterable[str], names: list[str]) -> set[str]:
    """Return the columns that some A,B lists name, as the table spells them."""
    return {find_column(names, name) for name in split_names(lists, names)}
