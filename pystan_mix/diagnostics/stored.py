"""Held-out forecasts as a group of a DataTree, since making them again would mean sampling."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from pystan_mix.core.family import Family
from pystan_mix.core.held_out import LEVEL, Checked, drawn_rows
from pystan_mix.core.predictive import Predictive
from pystan_mix.core.rows import Rows
from pystan_mix.diagnostics.calibration import judged

Arrays = dict[str, np.ndarray]
_OF_THE_LAST = {"interval": ("row", "end"), "probabilities": ("row", "class")}


def forecast_arrays(rows: Rows, law: Predictive, *, whole: bool = True) -> Arrays:
    """Return what is kept of each row's forecast; if `whole`, its interval or classes too."""
    found = {
        "log_density": law.log_density(rows.y, rows.censored),
        "mean": law.mean(),
        "pit": law.pit(rows.y, rows.censored),
    }
    if whole and law.family.n_classes:
        return found | {"probabilities": law.probabilities()}
    return found | ({"interval": law.interval(LEVEL)} if whole else {})


def validation_dataset(
    each: Sequence[Arrays], weights: np.ndarray, methods: Sequence[str]
) -> xr.Dataset:
    """Return the group "validation". The last model is the fit itself."""
    variables: Any = {
        "weight": ("model", weights),
        "method": ("model", np.array(methods, dtype=object)),
    }
    for name, values in each[-1].items():
        own = _OF_THE_LAST.get(name)
        variables[name] = (own, values) if own else (("model", "row"), [one[name] for one in each])
    return xr.Dataset(variables)


def checked_forecasts(tree: xr.DataTree, rows: Rows | None = None) -> Arrays:
    """Return the stored forecasts, with each row as often as its weight says.

    They are of the tree's own rows, unless they are of those given.
    """
    if rows is None:
        rows = Rows.from_tree(tree)
    sampled = tree["validation"].to_dataset().isel(row=rows.sampled_places(len(rows)))
    return {str(name): values.to_numpy() for name, values in sampled.items()}


def stored_check(tree: xr.DataTree, rows: Rows, how: str, family: Family) -> Checked:
    """Judge the fit's own forecasts of `rows`."""
    found = checked_forecasts(tree, rows)
    rows = rows.sample(len(rows))
    mean, pit, density = (found[name][-1] for name in ("mean", "pit", "log_density"))
    each = found.get("probabilities")
    interval = found["interval"][drawn_rows(len(rows))] if each is None else np.empty((0, 2))
    verdict = judged(rows.y, pit, each, "held-out rows", family.support.discrete)
    return Checked(rows, mean, interval, pit, density, how, verdict, probabilities=each)
