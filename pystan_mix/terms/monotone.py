"""A curve that only rises or only falls: increasing(dose), decreasing(price)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.interpolate import BSpline

from pystan_mix.core.coefficient_priors import Positive
from pystan_mix.core.priors import Parameter
from pystan_mix.core.rows import Rows
from pystan_mix.core.term import Request, Term, TermDraws
from pystan_mix.terms.features import label, number, value_of
from pystan_mix.terms.spline import check_varies, knots_of

_SIGNS = {"increasing": 1.0, "decreasing": -1.0}
_KNOTS = 9
_DEGREE = 2
_WHOLE_RISE = 2.0  # the prior's median, in sizes of f


@dataclass(frozen=True, eq=False)
class Monotone(Term):
    """A sum of smooth steps from 0 to 1 with positive heights: Ramsay's (1988) I-splines.

    It is level past the training range.
    """

    kind = "monotone"
    is_stated = True

    name: str
    x: list[Any]
    sign: float
    knots: np.ndarray
    centres: np.ndarray  # of the steps, at the training rows

    @classmethod
    def asked_for(cls, request: Request) -> list[Self]:
        terms = []
        for call in request.formula.calls_of(*_SIGNS):
            request.refuse_for_unordered_classes(str(call))
            x = number(call.variable, request)
            values = value_of(x, request.rows)
            check_varies(call, values, fewest=2)
            knots = knots_of(values, _KNOTS)
            steps = _steps(knots, values)
            name = f"{call.function}({x.name})"
            scale = Parameter(label(f"sd({name})"), _WHOLE_RISE * request.size / steps.shape[1])
            sign = _SIGNS[call.function]
            terms.append(cls(name, list(x), sign, knots, steps.mean(axis=0), scale=scale))
        return terms

    @property
    def width(self) -> int:
        return len(self.centres)

    @cached_property
    def prior(self) -> Positive:
        assert self.scale is not None
        return Positive(self.width, (self.scale,))

    def columns(self, rows: Rows) -> np.ndarray:
        return self.sign * (_steps(self.knots, value_of(self.x, rows)) - self.centres)

    def quoted(self, drawn: TermDraws, unit: float) -> dict[str, np.ndarray]:
        """It is quoted by its whole change over the training range."""
        return {self.name: self.sign * unit * drawn.coefficients.sum(axis=-1)}


def _steps(knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the sum of the B-splines from each but the first on, as (row, step)."""
    places = (knots - knots[0]) / np.ptp(knots)
    count = len(places) + _DEGREE - 1
    later = np.tri(count, count - 1, -1)
    spline = BSpline(np.pad(places, _DEGREE, mode="edge"), later, _DEGREE)
    return spline(np.clip((values - knots[0]) / np.ptp(knots), 0, 1))
