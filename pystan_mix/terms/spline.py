"""A smooth curve of one variable: s(age), s(age, by=sex), or trend(date).

Its slope is a random walk, so that its posterior mean is a cubic smoothing spline (Wahba 1978).
Its straight part is among the linear terms.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import linalg
from scipy.interpolate import CubicSpline

from pystan_mix.core.priors import Parameter
from pystan_mix.core.rows import Rows
from pystan_mix.core.term import Request, Term, TermDraws
from pystan_mix.formula.expressions import ONE
from pystan_mix.formula.statement import Call
from pystan_mix.terms.features import Feature, is_category, label, levels, number, value_of

MAX_CURVES = 12  # for the levels of one `by`, since each has a scale to be learned
_KNOTS = {"s": 20, "trend": 30}
# The prior median of its sd about a line. Correlated errors share a trend's work.
_SCALES = {"s": 0.3, "trend": 0.1}
_CLOSEST_KNOTS = 1e-3  # of the range
_FARTHEST = 1e6  # ranges


class Curve(NamedTuple):
    """One curve that a formula asks for. It is multiplied by `by`."""

    call: Call
    name: str
    x: Feature
    by: Feature

    @property
    def line(self) -> Feature:
        """Its straight part."""
        return Feature(self.name, ["*", self.x.tree, self.by.tree])


def curves_of(request: Request) -> list[Curve]:
    """Return the formula's curves. A `by` that is a category has one for each level."""
    curves = []
    for call in request.formula.calls_of(*_KNOTS):
        x = number(call.variable, request)
        name = f"{call.function}({x.name})"
        if call.by is None:
            curves.append(Curve(call, name, x, Feature("", ONE)))
            continue
        by = call.by
        factors = levels(by, request) if is_category(by, request) else [number(by, request)]
        if len(factors) > MAX_CURVES:
            raise ValueError(
                f"{call} would have {len(factors)} curves, and the limit is {MAX_CURVES}. Give the "
                f"groups slopes instead, as in (1 + {call.variable} | {by})."
            )
        curves += [Curve(call, f"{name}:{factor.name}", x, factor) for factor in factors]
    return curves


def knots_of(values: np.ndarray, most: int) -> np.ndarray:
    """Return quantiles of the distinct values, without any that all but coincide."""
    distinct = np.unique(values)
    knots = np.quantile(distinct, np.linspace(0, 1, min(most, len(distinct))))
    cells = np.round((knots - knots[0]) / np.ptp(knots) / _CLOSEST_KNOTS)
    kept = knots[np.unique(cells, return_index=True)[1]]
    return np.r_[kept[:-1], knots[-1]]


def check_varies(call: Call, values: np.ndarray, fewest: int) -> None:
    """Refuse a curve through fewer distinct values than it needs."""
    count = len(np.unique(values))
    if count < fewest:
        raise ValueError(
            f"The data cannot identify {call}: it needs {fewest} distinct values, and has {count}. "
            "Write it as a linear term, or leave it out."
        )


@dataclass(frozen=True, eq=False)
class Spline(Term):
    """Its columns are natural cubic splines, which go on straight past the last knots."""

    kind = "spline"
    is_stated = True

    x: list[Any]
    by: list[Any]
    knots: np.ndarray
    heights: np.ndarray  # (knot, coefficient)
    wander: float  # the sd that its slope gains over one range, in heights for each range

    @classmethod
    def asked_for(cls, request: Request) -> list[Self]:
        return [cls._for(curve, request) for curve in curves_of(request)]

    @classmethod
    def _for(cls, curve: Curve, request: Request) -> Self:
        by = value_of(curve.by, request.rows)
        x = value_of(curve.x, request.rows)[by != 0]
        check_varies(curve.call, x, fewest=3)
        knots = knots_of(x, _KNOTS[curve.call.function])
        places = (knots - knots[0]) / np.ptp(knots)
        heights = _of_unit_curvature(places)

        # Without their straight parts at the rows, the columns' sd is that about a line.
        at_rows = (x - knots[0]) / np.ptp(knots)
        columns = CubicSpline(places, heights, bc_type="natural")(at_rows)
        lines = np.linalg.lstsq(np.vander(at_rows, 2), columns)[0]
        bends = (columns - np.vander(at_rows, 2) @ lines) * by[by != 0, None]
        wander = float(np.sqrt(len(x)) / max(np.linalg.norm(bends), 1e-300))
        heights = wander * (heights - np.vander(places, 2) @ lines)
        scale = Parameter(label(f"sd({curve.name})"), _SCALES[curve.call.function] * request.size)
        return cls(list(curve.x), list(curve.by), knots, heights, wander, scale=scale)

    @property
    def width(self) -> int:
        return self.heights.shape[1]

    def columns(self, rows: Rows) -> np.ndarray:
        places = (self.knots - self.knots[0]) / np.ptp(self.knots)
        spline = CubicSpline(places, self.heights, bc_type="natural")
        inside, beyond = self._positions(rows)
        columns = spline(inside) + beyond[:, None] * spline(inside, 1)
        return columns * value_of(self.by, rows)[:, None]

    @property
    def n_normals(self) -> int:
        return 1

    def unseen_at(self, rows: Rows, columns: np.ndarray) -> np.ndarray:
        """Past the knots the slope goes on walking."""
        _, beyond = self._positions(rows)
        return np.square(self.wander * value_of(self.by, rows)) * np.abs(beyond) ** 3 / 3

    def stand_in(self, rows: Rows, normals: np.ndarray) -> np.ndarray:
        return normals

    def quoted(self, drawn: TermDraws, unit: float) -> dict[str, np.ndarray]:
        return {self.prior.parameters[0].name: unit * drawn.values[..., 0]}

    def _positions(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's nearest place among the knots, from 0 to 1, and how far past it is."""
        places = (value_of(self.x, rows) - self.knots[0]) / np.ptp(self.knots)
        inside = np.clip(places, 0, 1)
        return inside, np.clip(places - inside, -_FARTHEST, _FARTHEST)


def _of_unit_curvature(places: np.ndarray) -> np.ndarray:
    """Return heights at the knots, (knot, curve), of splines whose f'' are orthonormal.

    These are the matrices Q and R of Green & Silverman (1994), section 2.1.2.
    """
    gaps = np.diff(places)
    bends = np.diff(np.diff(np.eye(len(places)), axis=0) / gaps[:, None], axis=0)
    overlaps = np.diag((gaps[:-1] + gaps[1:]) / 3) + np.diag(gaps[1:-1] / 6, -1)
    return np.linalg.pinv(bends) @ linalg.cholesky(overlaps, lower=True)
