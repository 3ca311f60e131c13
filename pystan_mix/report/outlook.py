"""The numbers of a forecast: the history, its held-out forecasts, and what follows."""

import warnings
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from pystan_mix.core.held_out import LEVEL
from pystan_mix.core.posterior import Posterior
from pystan_mix.core.rows import Rows
from pystan_mix.effects.columns import Input
from pystan_mix.effects.overview import in_own_units, season_lengths
from pystan_mix.report.times_ahead import times_ahead
from pystan_mix.settings import stream

# More times than this, or more cycles of the longest season, would merge in the picture.
_MOST_TIMES = 240
_MOST_CYCLES = 15
# A forecast reaches ahead by this share of the times that are shown.
_SHARE_AHEAD = 0.2
# The other columns keep their values from the rows of this share of the times, the latest.
_SHARE_LATEST = 0.1
# These bound the time that it takes.
_MOST_LATEST_ROWS = 200
_MOST_DRAWS = 400
_TAILS = ((1 - LEVEL) / 2, (1 + LEVEL) / 2)

# "series": the time is all that there is. "row": a time has one row, with other columns too.
# "average": a time has several rows, or they hold labels.
Kind = Literal["series", "row", "average"]


class Ahead(NamedTuple):
    """The forecast at each of some later times, and the edges of its band."""

    mean: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


@dataclass(frozen=True)
class Outlook:
    """Each series is indexed by the time in its own units, and averages the rows at a time."""

    kind: Kind
    history: pd.Series
    held_out: pd.Series
    later_times: np.ndarray
    ahead: Ahead
    n_times: int  # of which the history may show only the latest
    n_latest_rows: int  # whose other columns the forecast keeps


def outlook(fit: Posterior, time: Input) -> Outlook:
    """Forecast beyond the training rows. For labels it is of the last class's share."""
    rows = fit.observations
    times = np.unique(rows.covariates[time.name])
    kind = _kind(fit, has_one_row_each=len(times) == len(rows))
    n_shown = _n_times_shown(times, season_lengths(fit, time.name))
    n_steps = max(round(_SHARE_AHEAD * n_shown), 1)
    later = times_ahead(times, n_steps, are_dates=time.column.kind == "date")
    later_times = in_own_units(time, later)

    n_latest_times = 1 if kind == "series" else int(np.ceil(_SHARE_LATEST * len(times)))
    latest = rows.take(rows.covariates[time.name] >= times[-n_latest_times])
    n_latest_rows = len(latest)
    latest = replace(latest.per_unit(), censored=None).thinned(_MOST_LATEST_ROWS)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # A forecast lies past the training times by design.
        encoded = time.encoded(later_times)
    by_step = [_forecast(fit, time.set_to(latest, step), kind) for step in encoded]

    checked = fit.checked
    forecasts = checked.mean if checked.probabilities is None else checked.probabilities[:, -1]
    observed = rows.y == fit.family.n_classes - 1 if fit.job.labels else rows.y
    history = _by_time(time, rows, observed).iloc[-n_shown:]
    # The checked rows already come as often as their weights say.
    held_out = _by_time(time, replace(checked.rows, weights=None), forecasts)
    return Outlook(
        kind=kind,
        history=history,
        held_out=held_out[held_out.index >= history.index[0]],
        later_times=later_times,
        ahead=Ahead(*np.transpose(by_step)),
        n_times=len(times),
        n_latest_rows=n_latest_rows,
    )


def _n_times_shown(times: np.ndarray, seasons: list[float]) -> int:
    widest = _MOST_CYCLES * max(seasons, default=np.inf)
    return min(int(np.sum(times > times[-1] - widest)), _MOST_TIMES)


def _kind(fit: Posterior, *, has_one_row_each: bool) -> Kind:
    if fit.job.labels or not has_one_row_each or fit.observations.units is not None:
        return "average"
    n_used = sum(column.is_used for column in fit.encoder.columns)
    return "series" if n_used == 1 else "row"


def _by_time(time: Input, rows: Rows, values: np.ndarray) -> pd.Series:
    """Return some values' weighted average at each time, per unit of any exposure or trials."""
    times, places = np.unique(rows.covariates[time.name], return_inverse=True)
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    sizes = weights if rows.units is None else weights * rows.units
    averages = np.bincount(places, weights * values) / np.bincount(places, sizes)
    return pd.Series(averages, index=in_own_units(time, times))


def _forecast(fit: Posterior, rows: Rows, kind: Kind) -> tuple[float, float, float]:
    """Return the mean and the band at one later time, to which the rows have been moved."""
    if kind == "series":
        law = fit.predictor()(rows)
        lower, upper = law.interval(LEVEL)[0]
        return law.mean()[0], lower, upper
    every = fit.every(_MOST_DRAWS)
    means = np.concatenate(fit.mean_draws(rows, every))
    if means.ndim == 3:
        means = means[..., -1]  # It has a probability for each class.
    averages = np.average(means, axis=1, weights=rows.weights)
    # Each step takes the same random numbers, so that the band's edges do not jitter.
    spread = fit.new_draws(rows, stream(0, 0), every) if kind == "row" else averages
    lower, upper = np.quantile(spread, _TAILS)
    return averages.mean(), lower, upper
