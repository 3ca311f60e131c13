"""Which seasons a series plainly has."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, stats

from pystan_mix.formula.periods import (
    MOST_HARMONICS,
    harmonics,
    length_of,
    most_harmonics,
    usual_step,
)
from pystan_mix.formula.whitening import Whitening, best_whitening

_OF_DATES = ("year", "week", "day")
# Plain numbers may have any period of up to so many steps, or else one of the usual longer ones.
_MOST_STEPS = 60
_LONG_PERIODS = (365.25 / 7, 96, 168, 365.25)
_FEWEST_CYCLES = 1.9
_SIGNIFICANCE = 0.02  # over all the periods that are tried
_HARMONICS = (1, 3, 6)  # that are tried, since a smooth season is best seen with few
_MOST_SEASONS = 3
_RETESTED = 3  # of the best-looking seasons, each with errors that are fitted beside it
_NEW_SHARE = (
    0.01  # of a whitened harmonic's size, that the other columns must leave for it to count
)
_MOST_TIMES = 20_000  # the latest, which bounds the work


class _Test(NamedTuple):
    """How much better a series is fitted with one more season."""

    merit: float  # Schwarz's criterion
    chance: float
    period: float | str
    n_harmonics: int


def supported_seasons(times: np.ndarray, y: np.ndarray, *, are_dates: bool) -> list[float | str]:
    """Return their periods, the plainest first."""
    distinct, places = np.unique(times, return_inverse=True)
    series = (np.bincount(places, y) / np.bincount(places))[-_MOST_TIMES:]
    distinct = distinct[-_MOST_TIMES:]
    step = usual_step(distinct)
    span = np.ptp(distinct) + step
    periods = [
        period
        for period in (_OF_DATES if are_dates else _periods_of_numbers(step))
        if most_harmonics(step, period) and span >= _FEWEST_CYCLES * length_of(period)
    ]
    if not periods:
        return []

    base = np.vander((distinct - distinct.mean()) / span, 4)  # a cubic trend
    found: list[float | str] = []
    while periods and len(found) < _MOST_SEASONS:
        best = _plainest(base, series, distinct, periods)
        if best is None:
            break
        found.append(best)
        periods = [period for period in periods if not _is_akin(period, best)]
        count = min(most_harmonics(step, best), MOST_HARMONICS)
        base = np.hstack([base, harmonics(distinct, best, count)])
    return found


def _periods_of_numbers(step: float) -> list[float]:
    """A period of about 1 is taken to be exactly that, as for times in years."""
    periods = [step * steps for steps in (*range(2, _MOST_STEPS + 1), *_LONG_PERIODS)]
    return [1.0, *(float(f"{each:.10g}") for each in periods if abs(each - 1) > 0.005)]


def _is_akin(period: float | str, found: float | str) -> bool:
    """Tell whether one is a low harmonic of the other, which a season's shape or drift explains."""
    short, long = sorted([length_of(period), length_of(found)])
    ratio = long / short
    return period == found or (round(ratio) <= max(_HARMONICS) and abs(ratio - round(ratio)) < 1e-3)


def _plainest(
    base: np.ndarray, series: np.ndarray, times: np.ndarray, periods: list[float | str]
) -> float | str | None:
    """Return the period that adds most to the `base` columns, if chance does not explain it."""
    step = usual_step(times)
    seasons = [
        (period, count)
        for period in periods
        for count in sorted({min(each, most_harmonics(step, period)) for each in _HARMONICS})
    ]
    if len(series) < base.shape[1] + 3:
        return None
    screened = _tests(base, series, times, seasons, best_whitening(base, series))
    # Without its season, a series' errors look larger and slower than they are.
    retested = []
    for test in sorted(screened, reverse=True, key=lambda test: test.merit)[:_RETESTED]:
        with_season = np.hstack([base, harmonics(times, test.period, test.n_harmonics)])
        season = test.period, test.n_harmonics
        retested += _tests(base, series, times, [season], best_whitening(with_season, series))
    passed = [test for test in retested if test.chance < _SIGNIFICANCE / len(seasons)]
    return passed[0].period if passed else None


def _tests(
    base: np.ndarray,
    series: np.ndarray,
    times: np.ndarray,
    seasons: list[tuple[float | str, int]],
    whitened: Whitening,
) -> list[_Test]:
    """Return an F test of each period with so many harmonics, beside the `base` columns."""
    basis = linalg.orth(whitened(base), rcond=1e-9)
    left = whitened(series)
    left -= basis @ (basis.T @ left)
    tests = []
    for period, count in seasons:
        columns = whitened(harmonics(times, period, count))
        own = columns - basis @ (basis.T @ columns)
        own, lengths, _ = np.linalg.svd(own, full_matrices=False)
        own = own[:, lengths > _NEW_SHARE * np.linalg.norm(columns, axis=0).max()]
        rank = own.shape[1]
        spare = len(series) - basis.shape[1] - rank
        if spare < 2 or not rank or not left.any():
            continue
        share_left = max(np.square(left - own @ (left @ own)).sum() / (left @ left), 1e-12)
        merit = -len(series) * np.log(share_left) - rank * np.log(len(series))
        chance = stats.f.sf((1 / share_left - 1) * spare / rank, rank, spare)
        tests.append(_Test(merit, chance, period, count))
    return tests
