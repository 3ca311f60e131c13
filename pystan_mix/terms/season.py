"""A periodic curve, season(date, "year"), or with drifts=True the slow change in its shape."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pystan_mix.core.priors import Parameter
from pystan_mix.core.rows import Rows
from pystan_mix.core.term import Request, Term, TermDraws
from pystan_mix.formula.periods import (
    MOST_HARMONICS,
    cycles,
    harmonics,
    length_of,
    most_harmonics,
    usual_step,
)
from pystan_mix.formula.statement import Call
from pystan_mix.tables.codings import Date
from pystan_mix.terms.features import label, number, value_of
from pystan_mix.terms.spline import check_varies

_MOST_DRIFTING = 6  # harmonics
_MOST_STRETCHES = 8  # of the training times, in each of which a drift is steady
_STRETCHES_AHEAD = (1, 4)  # where two further ones end. They carry the doubt about later drift
_SCALE = 0.3  # the prior's median, in sizes of f
_DRIFT_SCALE = 0.05


@dataclass(frozen=True, eq=False)
class Season(Term):
    """Its columns are harmonics, with prior sds that fall as one over their order.

    If it drifts, the coefficient of each is a random walk, which is straight between `knots`.
    """

    kind = "season"
    is_stated = True

    x: list[Any]
    period: Any
    n_harmonics: int
    knots: np.ndarray  # none, unless it drifts

    @classmethod
    def asked_for(cls, request: Request) -> list[Self]:
        calls = request.formula.calls_of("season")
        # A drift is a departure from the steady season, which must then be there too.
        steady = [replace(call, drifts=False) for call in calls]
        return [cls._for(call, request) for call in dict.fromkeys(steady + calls)]

    @classmethod
    def _for(cls, call: Call, request: Request) -> Self:
        period = call.period
        assert period is not None
        if isinstance(period, str) and not isinstance(
            request.codings.get(call.variable.name), Date
        ):
            raise ValueError(
                f"{call} needs dates, and {call.variable.name!r} has none. Give the period as a "
                "number in its own units, as in season(month, 12)."
            )
        x = number(call.variable, request)
        times = value_of(x, request.rows)
        check_varies(call, np.round(cycles(times, period), 6) % 1, fewest=2)
        count = max(most_harmonics(usual_step(times), period), 1)
        name = label(f"sd({call})")
        if not call.drifts:
            scale = Parameter(name, _SCALE * request.size)
            return cls(list(x), period, min(count, MOST_HARMONICS), np.zeros(0), scale=scale)
        n_stretches = int(np.clip(np.ptp(times) / length_of(period), 1, _MOST_STRETCHES))
        ends = np.r_[np.arange(n_stretches + 1), n_stretches + np.array(_STRETCHES_AHEAD)]
        knots = times.min() + np.ptp(times) * ends / n_stretches
        scale = Parameter(name, _DRIFT_SCALE * request.size)
        return cls(list(x), period, min(count, _MOST_DRIFTING), knots, scale=scale)

    @property
    def width(self) -> int:
        return 2 * self.n_harmonics * max(len(self.knots) - 1, 1)

    def columns(self, rows: Rows) -> np.ndarray:
        times = value_of(self.x, rows)
        sds = 1 / np.arange(1, self.n_harmonics + 1)
        waves = harmonics(times, self.period, self.n_harmonics) * np.repeat(sds, 2)
        waves /= np.linalg.norm(sds)
        if not len(self.knots):
            return waves
        return (self._walk(times)[:, :, None] * waves[:, None, :]).reshape(len(rows), self.width)

    def _walk(self, times: np.ndarray) -> np.ndarray:
        """Return a ramp for each stretch, less its mean over the training times."""
        last = self.knots[-1 - len(_STRETCHES_AHEAD)]
        span = last - self.knots[0]
        lengths = np.diff(self.knots)
        ramps = np.clip((times[:, None] - self.knots[:-1]) / lengths, 0, 1)
        means = np.maximum(last - self.knots[:-1] - lengths / 2, 0) / span
        return (ramps - means) * np.sqrt(lengths / span)

    def quoted(self, drawn: TermDraws, unit: float) -> dict[str, np.ndarray]:
        return {self.prior.parameters[0].name: unit * drawn.values[..., 0]}
