"""A term with coefficients, a scale and an unseen part, as `docs/architecture.md` explains it."""

from dataclasses import dataclass

import numpy as np

from pystan_mix.core.priors import Parameter
from pystan_mix.core.term import Term


@dataclass(frozen=True, eq=False)
class Levels(Term):
    """An effect for each value of the covariate "level". All new values share one draw."""

    kind = "levels"

    values: np.ndarray

    @classmethod
    def asked_for(cls, request):
        rows = request.rows
        if "level" not in rows.covariates:
            return []
        return [cls(np.unique(rows.covariates["level"]), scale=Parameter("level_sd", 0.5))]

    @property
    def width(self):
        return len(self.values)

    def columns(self, rows):
        return (rows.covariates["level"][:, None] == self.values).astype(float)

    @property
    def n_normals(self):
        return 1

    def unseen(self, columns):
        return 1 - columns.sum(axis=1)

    def stand_in(self, rows, normals):
        return normals.repeat(len(rows), axis=-1)
