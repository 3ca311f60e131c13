"""What the checks speak for: known groups, new groups or later times."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import stats

from pystan_mix.core.findings import Finding
from pystan_mix.core.held_out import Checked
from pystan_mix.core.model_posterior import ModelPosterior
from pystan_mix.core.posterior import Posterior
from pystan_mix.core.rows import Rows
from pystan_mix.formula.periods import length_of
from pystan_mix.tables.names import listed
from pystan_mix.terms.season import Season
from pystan_mix.verdict.yardstick import Yardstick
from pystan_mix.words import number

_BEHIND = 1.2  # the ratio of errors at which a forecast is plainly worse than the naive one
_SIGNIFICANCE = 0.01


def scope_of(fit: Posterior, yardsticks: dict[str, Yardstick]) -> str:
    """Say it in a sentence or two, or say nothing if the rows are simply independent."""
    groupings = [column.name for column in fit.encoder.columns if column.kind == "groups"]
    held_out_by = fit.chosen.held_out_by
    if held_out_by == "time":
        known = f" in the known groups of {listed(groupings)}" if groupings else ""
        comparisons = [_beside(fit.checked, *named) for named in yardsticks.items()]
        return " ".join([f"The checks speak for forecasts of later times{known}.", *comparisons])
    if held_out_by == "groups":
        held, *others = _with_role(fit, "groups") or [""]
        named = f" of {held!r}" if held else ""
        known = f", in the known groups of {listed(others)}" if others else ""
        return f"The checks speak for new groups{named}, each held out whole{known}."
    if groupings and held_out_by != "cv":
        return (
            f"The checks speak for new rows in the known groups of {listed(groupings)}. To check "
            "new groups, name them as `groups` (--groups)."
        )
    return ""


def _beside(checked: Checked, name: str, naive: Yardstick) -> str:
    own = _root_mean_square(checked.observed - checked.mean)
    other = _root_mean_square(checked.observed - naive.mean)
    return f"Their RMSE is {number(own)}, and that of repeating {name} {number(other)}."


def naive_forecasts(fit: Posterior) -> dict[str, Yardstick]:
    """Return the yardstick that repeats last season's values, or else the last value."""
    checked = fit.checked
    times = _with_role(fit, "time")
    model = fit.contributors[0].model
    if not times or checked.clusters is None or not isinstance(model, ModelPosterior):
        return {}
    if fit.family.n_classes or checked.censored is not None:
        return {}
    rows = model.observations
    history = _keyed(rows, times[0], fit).assign(y=rows.y_per_unit)
    history = history.groupby(["time", "group"], as_index=False).mean()
    asked = _keyed(checked.rows, times[0], fit)
    # Each cluster was forecast from all that came before its first time.
    origins = asked["time"].groupby(checked.clusters).transform("min").to_numpy()
    seasons = [each.term for each in model.model.placed if isinstance(each.term, Season)]
    period = length_of(seasons[0].period) if seasons else None
    if period:
        asked["time"] -= period * (np.floor((asked["time"] - origins) / period + 0.01) + 1)

    means = np.empty(len(asked))
    for origin in np.unique(origins):
        earlier = history[history["time"] < origin]
        own = asked[origins == origin].sort_values("time")
        found = pd.merge_asof(own, earlier, on="time", by="group", direction="nearest")
        means[own.index] = found["y"].fillna(earlier["y"].mean())  # for a group that is new
    name = "last season's values" if period else "the last value"
    no_density = np.full(len(means), np.nan)
    return {name: Yardstick(no_density, means * _units(checked.rows), None)}


def behind_naive(checked: Checked, yardsticks: dict[str, Yardstick]) -> Iterator[Finding]:
    """Notice that the naive forecast is clearly the better."""
    for name, naive in yardsticks.items():
        own = np.abs(checked.observed - checked.mean)
        other = np.abs(checked.observed - naive.mean)
        if own.mean() <= _BEHIND * other.mean():
            continue
        gaps = (own - other) / own.max()
        n_rows = len(gaps) / checked.dependence.of_errors
        if stats.t.sf(gaps.mean() / gaps.std() * np.sqrt(n_rows), n_rows - 1) < _SIGNIFICANCE:
            cause = (
                f"Repeating {name} forecasts better: it misses by {number(other.mean())} on "
                f"average, and this fit by {number(own.mean())}."
            )
            cure = (
                "Look for a break in the series, and fit the rows after it, or add it as a column."
            )
            yield Finding("underfit", "care", cause, cure, {"ratio": own.mean() / other.mean()})


def _with_role(fit: Posterior, role: str) -> list[str]:
    return [column.name for column in fit.encoder.columns if column.use.role == role]


def _keyed(rows: Rows, time: str, fit: Posterior) -> pd.DataFrame:
    groupings = _with_role(fit, "groups")
    group = rows.covariates[groupings[0]] if groupings else 0.0
    return pd.DataFrame({"time": rows.covariates[time], "group": group}).astype({"group": int})


def _units(rows: Rows) -> np.ndarray | float:
    return 1.0 if rows.units is None else rows.units


def _root_mean_square(errors: np.ndarray) -> float:
    unit = np.abs(errors).max() or 1.0  # so that no square overflows
    return float(unit * np.sqrt(np.square(errors / unit).mean()))
