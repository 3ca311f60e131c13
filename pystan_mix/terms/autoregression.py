"""Correlated errors: ar(date) for all the rows, or ar(date, by=subject) for each group's own."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from pystan_mix.core.coefficient_priors import NEW_SERIES, Markov
from pystan_mix.core.priors import Parameter
from pystan_mix.core.rows import Rows
from pystan_mix.core.term import Moments, Request, Term, TermDraws
from pystan_mix.formula.periods import usual_step
from pystan_mix.formula.statement import Call
from pystan_mix.terms.features import label, number, value_of
from pystan_mix.terms.of_inputs import LABEL_LENGTH, LABELS, WAVE_NORMALS, random_wave
from pystan_mix.terms.spline import check_varies

_TICKS_PER_STEP = 16  # times are rounded to these, or two all but equal ones would be ill-posed
_MOST_TIMES = 10_000  # past which neighbouring times share a state
_INNOVATION_SD = 0.2  # the prior's median, in sizes of f


class _Unseen(NamedTuple):
    """Where each row lies among the states of its series. Gaps are in steps."""

    before: np.ndarray
    after: np.ndarray
    gap_before: np.ndarray
    gap_after: np.ndarray
    is_new: np.ndarray


@dataclass(frozen=True, eq=False)
class Autoregression(Term):
    """An AR(1) process in continuous time, with a coefficient for each time in each series."""

    kind = "autoregression"
    is_stated = True
    is_sparse = True

    name: str
    time: list[Any]
    by: str | None
    start: float
    step: float
    tick: float
    series: np.ndarray  # of each state, in order
    ticks: np.ndarray  # since the start
    memory: Parameter  # in steps

    @classmethod
    def asked_for(cls, request: Request) -> list[Self]:
        return [cls._for(call, request) for call in request.formula.calls_of("ar")]

    @classmethod
    def _for(cls, call: Call, request: Request) -> Self:
        rows = request.rows
        time = number(call.variable, request)
        times = value_of(time, rows)
        check_varies(call, times, fewest=3)
        by = call.by.name if call.by else None
        series = _series(by, rows)
        start = float(times.min())
        step = usual_step(times)
        tick = step / _TICKS_PER_STEP
        if len(np.unique(times)) > _MOST_TIMES:
            tick = step = float(np.ptp(times)) / _MOST_TIMES
        states = np.unique(np.c_[series, np.round((times - start) / tick)], axis=0)

        name = f"ar({time.name} | {by})" if by else f"ar({time.name})"
        within_series = np.diff(states[:, 1])[np.diff(states[:, 0]) == 0]
        if not len(within_series):
            raise ValueError(
                f"The data cannot identify {call}: no group has two times. Leave it out."
            )
        step = max(step, tick * float(np.median(within_series)) - tick)
        states_each = len(states) / len(np.unique(series))
        memory = Parameter(label(f"memory({name})"), max(np.sqrt(states_each) / 3, 2.0))
        scale = Parameter(label(f"sd({name})"), _INNOVATION_SD * request.size)
        series, ticks = states.T.copy()
        return cls(name, list(time), by, start, step, tick, series, ticks, memory, scale=scale)

    @property
    def width(self) -> int:
        return len(self.ticks)

    @cached_property
    def prior(self) -> Markov:
        assert self.scale is not None
        gaps = np.diff(self.ticks, prepend=0) * self.tick / self.step
        starts_series = np.diff(self.series, prepend=np.nan) != 0
        gaps[starts_series] = NEW_SERIES
        return Markov(self.width, (self.scale, self.memory), gaps)

    def columns(self, rows: Rows) -> Any:
        located = self._located(rows)
        known = np.flatnonzero(~located.is_new)
        places = known, located.before[known]
        return sparse.csr_array((np.ones(len(known)), places), (len(rows), self.width))

    @property
    def n_normals(self) -> int:
        return WAVE_NORMALS + 1

    def unseen_at(self, rows: Rows, columns: Any) -> _Unseen | None:
        located = self._located(rows)
        return located if located.is_new.any() else None

    def unseen_moments(self, unseen: _Unseen | None, drawn: TermDraws) -> Moments:
        """A new time is told of by only the states on either side of it."""
        if unseen is None:
            return Moments(0.0, 0.0)
        memory = drawn.values[..., 1:]
        kept_before = np.exp(-unseen.gap_before / memory)
        kept_after = np.exp(-unseen.gap_after / memory)
        lost_before = 1 - np.square(kept_before)
        lost_after = 1 - np.square(kept_after)
        share = unseen.is_new / (1 - np.square(kept_before * kept_after))
        from_before = kept_before * lost_after * drawn.coefficients[..., unseen.before]
        from_after = kept_after * lost_before * drawn.coefficients[..., unseen.after]
        variance = self.prior.stationary_variance(drawn.values) * lost_before * lost_after
        return Moments(share * (from_before + from_after), share * variance)

    def stand_in(self, rows: Rows, normals: np.ndarray) -> np.ndarray:
        steps = (value_of(self.time, rows) - self.start) / self.step
        places = np.c_[steps, _series(self.by, rows) % LABELS]
        return random_wave(places, np.r_[self.memory.centre, LABEL_LENGTH], normals)

    def quoted(self, drawn: TermDraws, unit: float) -> dict[str, np.ndarray]:
        """It is quoted by the errors' sd, and their correlation over the usual step."""
        sd = np.sqrt(self.prior.stationary_variance(drawn.values))[..., 0]
        correlation = np.exp(-1 / drawn.values[..., 1])
        return {f"sd({self.name})": unit * sd, f"cor({self.name})": correlation}

    def _located(self, rows: Rows) -> _Unseen:
        series = _series(self.by, rows)
        ticks = np.round((value_of(self.time, rows) - self.start) / self.tick)
        # Complex numbers sort by their real part, and then by their imaginary one.
        first_later = np.searchsorted(self.series + 1j * self.ticks, series + 1j * ticks, "right")
        before = np.maximum(first_later - 1, 0)
        after = np.minimum(first_later, self.width - 1)

        def gap_to(states: np.ndarray, sign: int) -> np.ndarray:
            gaps = sign * (self.ticks[states] - ticks) * self.tick / self.step
            return np.where((self.series[states] == series) & (gaps >= 0), gaps, NEW_SERIES)

        gap_before = gap_to(before, -1)
        is_new = gap_before > 0
        gap_after = np.where(is_new, gap_to(after, 1), NEW_SERIES)
        return _Unseen(before, after, gap_before, gap_after, is_new)


def _series(by: str | None, rows: Rows) -> np.ndarray:
    return np.zeros(len(rows)) if by is None else np.nan_to_num(rows.covariates[by], nan=-1.0)
