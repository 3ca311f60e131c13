"""An offset: a number for each row that is added to f as it is, on the link's scale."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pystan_mix.core.family import Family
from pystan_mix.core.rows import Rows
from pystan_mix.core.term import Term


@dataclass(frozen=True, eq=False)
class Offset(Term):
    """The rows' covariate "offset", less its mean in training.

    The priors of the other terms are centred on the level of y, so that level is left to them.
    """

    kind = "offset"

    centre: float

    @classmethod
    def asked_for(cls, family: Family, rows: Rows) -> list[Self]:
        if "offset" not in rows.covariates:
            return []
        if family.n_classes and family.outputs > 1:
            raise ValueError(
                f"The {family.name} family has log odds for each class, so an offset has no one "
                "place to go. Give it as a column of X."
            )
        return [cls(float(np.average(rows.covariates["offset"], weights=rows.weights)))]

    def known(self, rows: Rows) -> np.ndarray:
        if "offset" not in rows.covariates:
            raise ValueError("The fit had an offset, and these rows have none. Give each its own.")
        return rows.covariates["offset"] - self.centre
