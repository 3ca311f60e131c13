"""Read what comes with rows that are to be predicted or scored."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pystan_mix.core.posterior import Posterior
from pystan_mix.core.rows import Rows
from pystan_mix.tables.roles import Roles
from pystan_mix.tables.row_values import read_bounds, read_new_exposure, read_weights
from pystan_mix.tables.target_scale import read_target
from pystan_mix.words import counted, warn


@dataclass(frozen=True, eq=False)
class NewRows:
    """A table that a fit is asked about. Each value for a row is given, or read from its column."""

    fit: Posterior
    table: Any

    def to_predict(self, exposure: Any = None) -> Rows:
        """Return the encoded rows with their exposure, which is NaN where it is unusable."""
        return Rows.of(self.fit.encode(self.table), exposure=self._exposure(exposure))

    def to_average(self) -> Rows:
        """Return the encoded rows with any weights that the table holds."""
        return Rows.of(self.fit.encode(self.table), weights=self.weights(None, expected=False))

    def to_score(self, y: Any, exposure: Any, censored: Any, event: Any) -> Rows:
        """Return the encoded rows with their observed y, their exposure and their censoring."""
        labels = self.fit.job.labels
        family = self.fit.family
        inputs = self.fit.encode(self.table)
        y = read_target(labels.numbers(y) if labels else y, len(self.table), missing_allowed=False)
        if family.support.discrete:  # a measurement outside the support merely has no density
            family.check_target(y)
        sides = self._censoring(censored, event)
        if sides is not None and sides.any() and "censored" not in family.accepts:
            raise ValueError(f"The {family.name} family cannot be censored. Leave `censored` out.")
        return Rows(inputs, y, exposure=self._exposure(exposure), censored=sides)

    def weights(self, given: Any, *, expected: bool = True) -> np.ndarray | None:
        """Return each row's weight. If they are `expected`, their column's absence is said."""
        values = self._values("sample_weight", given)
        lacking = self._lacking("sample_weight")
        if values is None and expected and lacking:
            warn(f"{lacking}, so every row counts alike.", stacklevel=4)
        return read_weights(values, np.ones(len(self.table), bool))

    def _exposure(self, given: Any) -> np.ndarray | None:
        if given is not None and "exposure" not in self.fit.family.accepts:
            raise ValueError(
                f"An exposure multiplies the mean of a count, but this fit's family is "
                f"{self.fit.family.name}. Leave it out, or fit with family='counts'."
            )
        values = self._values("exposure", given, strays_as_gaps=True)
        if values is None:
            if self.fit.observations.exposure is not None:
                cause = self._lacking("exposure") or "The fit had an exposure and none is given"
                warn(f"{cause}, so the predictions are for an exposure of 1.", stacklevel=5)
            return None
        exposure = read_new_exposure(values, len(self.table))
        unusable = np.isnan(exposure)
        if unusable.any():
            warn(
                "The exposure is missing, negative or no number in "
                f"{counted(int(unusable.sum()), 'row')}, first in row {unusable.argmax()} "
                "(counting from 0). Those rows get no answer.",
                stacklevel=5,
            )
        return exposure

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
    """Return the answers with NaN for the rows that had no usable exposure."""
    if rows.exposure is None or not np.isnan(rows.exposure).any():
        return answers
    with_gaps = answers.astype(float)
    np.moveaxis(with_gaps, axis, 0)[np.isnan(rows.exposure)] = np.nan
    return with_gaps
