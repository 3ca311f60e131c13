"""Read what comes with rows that are to be predicted or scored."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pystan_mix.core.observations import Observations
from pystan_mix.core.posterior import Posterior
from pystan_mix.tables.roles import Roles
from pystan_mix.tables.row_values import read_bounds, read_new_exposure, read_weights
from pystan_mix.tables.target_scale import read_target
from pystan_mix.words import counted, warn


@dataclass(frozen=True, eq=False)
class NewRows:
    """A table that a fit is asked about. Each value for a row is given, or read from its column."""

    fit: Posterior
    table: Any

    def exposure(self, given: Any) -> np.ndarray | None:
        """Return each row's exposure, which only counts take. It is NaN where it is unusable."""
        if given is not None and self.fit.family.kind != "count":
            raise ValueError(
                f"An exposure multiplies the mean of a count, but this fit's family is "
                f"{self.fit.family.name}. Leave it out, or fit with family='counts'."
            )
        values = self._values("exposure", given, strays_as_gaps=True)
        if values is None:
            if self.fit.observations.exposure is not None:
                cause = self._lacking("exposure") or "The fit had an exposure and none is given"
                warn(f"{cause}, so the predictions are for an exposure of 1.", stacklevel=4)
            return None
        exposure = read_new_exposure(values, len(self.table))
        if (unusable := np.isnan(exposure)).any():
            warn(
                "The exposure is missing, negative or no number in "
                f"{counted(int(unusable.sum()), 'row')}, first in row {unusable.argmax()} "
                "(counting from 0). Those rows get no answer.",
                stacklevel=4,
            )
        return exposure

    def weights(self, given: Any, *, expected: bool = True) -> np.ndarray | None:
        """Return each row's weight. If they are `expected`, their column's absence is said."""
        values = self._values("sample_weight", given)
        if values is None and expected and (cause := self._lacking("sample_weight")):
            warn(f"{cause}, so every row counts alike.", stacklevel=4)
        return read_weights(values, np.ones(len(self.table), bool))

    def scored(self, y: Any, given: Mapping[str, Any]) -> Observations:
        """Return the encoded rows with their observed y, their exposure and their censoring."""
        labels, family, count = self.fit.job.labels, self.fit.family, len(self.table)
        inputs = self.fit.encode(self.table)
        y = read_target(labels.numbers(y) if labels else y, count, missing_allowed=False)
        if family.kind == "count":
            family.check_target(y)
        sides = self._censoring(given["censored"], given["event"])
        if sides is not None and sides.any() and family.kind != "measurement":
            raise ValueError(f"The {family.name} family cannot be censored. Leave `censored` out.")
        return Observations(inputs, y, None, self.exposure(given["exposure"]), sides)

    def _censoring(self, censored: Any, event: Any) -> np.ndarray | None:
        marks = {"censored": censored, "event": event}
        asked = [role for role, given in marks.items() if given is not None]
        for role in asked or marks:
            marks[role] = self._values(role, marks[role])
            if marks[role] is None and (cause := self._lacking(role)):
                raise ValueError(f"{cause}, which says where y is a bound. Add it to the table.")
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


def usable(exposure: np.ndarray | None) -> np.ndarray | None:
    """Return the exposure with 1 in its gaps, so that every row can be worked on alike."""
    return None if exposure is None else np.nan_to_num(exposure, nan=1.0)


def blanked(answers: np.ndarray, exposure: np.ndarray | None, axis: int = 0) -> np.ndarray:
    """Return the answers with NaN for the rows that had no usable exposure."""
    if exposure is None or not np.isnan(exposure).any():
        return answers
    found = answers.astype(float)
    np.moveaxis(found, axis, 0)[np.isnan(exposure)] = np.nan
    return found
