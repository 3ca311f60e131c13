"""An offset: a number for each row that is added to f as it is, on the link's scale."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pystan_mix.core.rows import Rows
from pystan_mix.core.term import Request, Term, TermDraws
from pystan_mix.terms.features import number, value_of


@dataclass(frozen=True, eq=False)
class Offset(Term):
    """A formula's offset(x), less its mean in training.

    The priors of the other terms are centred on the level of y, so that level is left to them.
    """

    kind = "offset"
    is_stated = True

    x: list[Any]
    centre: float

    @classmethod
    def asked_for(cls, request: Request) -> list[Self]:
        terms = []
        for call in request.formula.calls_of("offset"):
            request.refuse_for_unordered_classes(str(call))
            x = [str(call), number(call.variable, request, fills_gaps=False).tree]
            centre = np.average(value_of(x, request.rows), weights=request.rows.weights)
            terms.append(cls(x, float(centre)))
        return terms

    def known(self, rows: Rows) -> np.ndarray:
        return value_of(self.x, rows) - self.centre

    def intercept(self, drawn: TermDraws, unit: float) -> float:
        return -self.centre
