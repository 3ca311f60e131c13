"""Read what comes with rows that are to be predicted or scored."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pystan_mix.core.posterior import Posterior
from pystan_mix.core.rows import Rows
from pystan_mix.tables.keys import columns_of
from pystan_mix.tables.names import listed
from pystan_mix.tables.roles import Roles
from pystan_mix.tables.row_values import read_bounds, read_new_units, read_weights
from pystan_mix.tables.target_scale import read_target
from pystan_mix.words import counted, warn


class _Units(NamedTuple):
    """The words for what multiplies a row's mean."""

    some: str
    one: str
    unusable: str


_UNITS = {
    "exposure": _Units(
        "an exposure", "an exposure of 1", "The exposure is missing, negative or no number"
    ),
    "trials": _Units("trials", "a single trial", "The trials are missing, negative or not whole"),
}


@dataclass(frozen=True, eq=False)
class NewRows:
    """A table that a fit is asked about. Each value for a row is given, or read from its column."""

    fit: Posterior
    table: Any
    groups: Any = None
    time: Any = None
    exposure: Any = None
    trials: Any = None

    def to_predict(self) -> Rows:
        """Return the encoded rows with any exposure or trials, which are NaN where unusable."""
        rows = self._encoded()
        return replace(rows, exposure=self._units("exposure"), trials=self._units("trials"))

    def to_average(self) -> Rows:
        """Return the encoded rows with any weights that the table holds."""
        return replace(self._encoded(expected=False), weights=self.weights(None, expected=False))

    def to_score(self, y: Any, censored: Any, event: Any) -> Rows:
        """Return the same rows with their observed y and their censoring."""
        labels = self.fit.job.labels
        family = self.fit.family
        rows = self.to_predict()
        y = read_target(labels.numbers(y) if labels else y, len(self.table), missing_allowed=False)
        if family.support.discrete:  # a measurement outside the support merely has no density
            family.check_target(y, rows.trials)
        sides = self._censoring(censored, event)
        if sides is not None and sides.any() and "censored" not in family.accepts:
            raise ValueError(f"The {family.name} family cannot be censored. Leave `censored` out.")
        return replace(rows, y=y, censored=sides)

    def weights(self, given: Any, *, expected: bool = True) -> np.ndarray | None:
        """Return each row's weight. If they are `expected`, their column's absence is said."""
        values = self._values("sample_weight", given)
        lacking = self._lacking("sample_weight")
        if values is None and expected and lacking:
            warn(f"{lacking}, so every row counts alike.", stacklevel=4)
        return read_weights(values, np.ones(len(self.table), bool))

    def _encoded(self, *, expected: bool = True) -> Rows:
        """If a time or a category is `expected`, its absence is said. That of groups is no loss."""
        encoder = self.fit.encoder
        inputs = self.fit.encode(self.table)
        stated = [column for column in encoder.columns if column.use.is_stated]
        times = [column.name for column in stated if column.use.role == "time"]
        groupings = [column.name for column in stated if column.use.role == "groups"]
        groupings += [each.name for each in stated if each.kind == "groups" and not each.use.role]
        given = self._keyed("groups", self.groups, groupings) | self._keyed(
            "time", self.time, times
        )
        covariates = encoder.covariates(self.table, given)
        for name, values in covariates.items():
            if not (expected and len(values) and np.isnan(values).any()):
                continue
            if name in times:
                warn(
                    f"Rows that have no {name!r} are predicted for its latest value.", stacklevel=6
                )
            elif np.isnan(values).all() and not getattr(encoder.codings[name], "is_named", True):
                warn(f"No row has a {name!r}, so each is taken to have a new level.", stacklevel=6)
        return Rows.of(inputs, covariates=covariates)

    def _keyed(self, role: str, given: Any, names: list[str]) -> dict[str, pd.Series]:
        """Return an argument's values under the fit's names: their own, or else in order."""
        if given is None:
            return {}
        roles = Roles.named_in(self.table, {role: given})
        if roles.columns:
            given = roles.read(role, self.table)
        columns = columns_of(role, given, len(self.table))
        if all(str(column.name) in names for column in columns):
            return {str(column.name): column for column in columns}
        if len(columns) > len(names):
            has = f"only {listed(names)}" if names else "none"
            raise ValueError(
                f"{role} is given, but of such columns the fit has {has}. Leave it out."
            )
        return dict(zip(names, columns, strict=False))

    def _units(self, role: str) -> np.ndarray | None:
        """Return each row's "exposure" or "trials". A discrete law has them even if no row did."""
        given = getattr(self, role)
        words = _UNITS[role]
        family = self.fit.family
        fit_had_them = role in self.fit.observations.extras
        takes_them = role in family.accepts and (fit_had_them or family.support.discrete)
        if given is not None and not takes_them:
            raise ValueError(
                f"This fit's family is {family.name}, and it was fitted without {words.some}. "
                f"Leave `{role}` out, or give it to the fit too."
            )
        values = self._values(role, given, strays_as_gaps=True)
        if values is None:
            if fit_had_them:
                cause = self._lacking(role) or f"The fit had {words.some} and none is given"
                warn(f"{cause}, so the predictions are for {words.one}.", stacklevel=5)
            return None
        units = read_new_units(role, values, len(self.table))
        unusable = np.isnan(units)
        if unusable.any():
            warn(
                f"{words.unusable} in {counted(int(unusable.sum()), 'row')}, first in row "
                f"{unusable.argmax()} (counting from 0). Those rows get no answer.",
                stacklevel=5,
            )
        return units

    def _censoring(self, censored: Any, event: Any) -> np.ndarray | None:
        marks = {"censored": censored, "event": event}
        given_roles = [role for role, given in marks.items() if given is not None]
        for role in given_roles or marks:
            marks[role] = self._values(role, marks[role])
            lacking = self._lacking(role)
            if marks[role] is None and lacking:
                raise ValueError(f"{lacking}, which says where y is a bound. Add it to the table.")
        return read_bounds(marks["censored"], marks["event"], np.ones(len(self.table), bool))

    @property
    def _roles(self) -> Roles:
        return Roles.from_source(self.fit.job.source)

    def _values(self, role: str, given: Any, **reading: bool) -> Any:
        roles = self._roles
        if isinstance(given, str):
            named = Roles.named_in(self.table, {role: given})
            roles = replace(named, spellings={**named.spellings, **roles.spellings})
        elif given is not None:
            return given
        return roles.read(role, self.table, **reading) if roles.is_in(role, self.table) else None

    def _lacking(self, role: str) -> str:
        name = self._roles.columns.get(role)
        return "" if name is None else f"The table has no column {name!r}"


def blanked(answers: np.ndarray, rows: Rows, axis: int = 0) -> np.ndarray:
    """Return the answers with NaN for the rows that had no usable exposure or trials."""
    if rows.units is None or not np.isnan(rows.units).any():
        return answers
    with_gaps = answers.astype(float)
    np.moveaxis(with_gaps, axis, 0)[np.isnan(rows.units)] = np.nan
    return with_gaps
