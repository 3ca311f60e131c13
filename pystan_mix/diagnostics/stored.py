"""Held-out forecasts as a group of a DataTree, since making them again would mean sampling."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from pystan_mix.core.dependence import Dependence
from pystan_mix.core.family import Family
from pystan_mix.core.held_out import LEVEL, Checked, drawn_rows
from pystan_mix.core.predictive import Predictive
from pystan_mix.core.rows import Rows
from pystan_mix.diagnostics.calibration import judge_forecasts

Arrays = dict[str, np.ndarray]
# These are kept only for the last model, which is the fit itself, and have these dimensions.
_LAST_MODEL_ONLY = {"interval": ("row", "end"), "probabilities": ("row", "class")}


def forecast_arrays(rows: Rows, law: Predictive, *, whole: bool = True) -> Arrays:
    """Return what is kept of each row's forecast; if `whole`, its interval or classes too."""
    arrays = {
        "log_density": law.log_density(rows.y, rows.censored),
        "mean": law.mean(),
        "pit": law.pit(rows.y, rows.censored),
    }
    if not whole:
        return arrays
    if law.family.n_classes:
        arrays["probabilities"] = law.probabilities()
    else:
        arrays["interval"] = law.interval(LEVEL)
    return arrays


def validation_dataset(
    each: Sequence[Arrays], weights: np.ndarray, methods: Sequence[str], clusters: np.ndarray | None
) -> xr.Dataset:
    """Return the group "validation", from `each` model's arrays. The last is the fit itself."""
    variables: Any = {
        "weight": ("model", weights),
        "method": ("model", np.array(methods, dtype=object)),
    }
    if clusters is not None:
        variables["cluster"] = ("row", clusters)
    for name, values in each[-1].items():
        if name in _LAST_MODEL_ONLY:
            variables[name] = (_LAST_MODEL_ONLY[name], values)
        else:
            variables[name] = (("model", "row"), [arrays[name] for arrays in each])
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
    stored = checked_forecasts(tree, rows)
    rows = rows.sample(len(rows))  # Like the forecasts, each is there as often as its weight says.
    # The last model is the fit itself.
    mean = stored["mean"][-1]
    pit = stored["pit"][-1]
    log_density = stored["log_density"][-1]
    probabilities = stored.get("probabilities")
    if probabilities is None:
        interval = stored["interval"][drawn_rows(len(rows))]
    else:
        interval = np.empty((0, 2))
    clusters = stored.get("cluster")
    calibration = judge_forecasts(
        rows.y,
        pit,
        probabilities,
        "held-out rows",
        Dependence.of(pit, clusters),
        discrete=family.support.discrete,
    )
    return Checked(
        rows,
        mean,
        interval,
        pit,
        log_density,
        how,
        calibration,
        probabilities=probabilities,
        clusters=clusters,
    )
