"""How well any posterior predicts some rows, in our own figures and as ArviZ takes it."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pystan_mix.core.draws import draws_dataset
from pystan_mix.core.held_out import LEVEL
from pystan_mix.core.posterior import Posterior
from pystan_mix.core.predictive import Predictive
from pystan_mix.core.rows import Rows
from pystan_mix.settings import check_size, stream

_CRPS_DRAWS = 1000  # for each row; over 100 rows the Monte Carlo error is a quarter of a per cent
_MOST_POINTWISE = 1e8  # rows x draws, in each of two arrays
_STREAM = 2**31 + 5


def evaluate(fit: Posterior, rows: Rows) -> pd.Series:
    """Average each row's scores. Only the log score can use a censored row."""
    counted = np.ones(len(rows), bool) if rows.weights is None else rows.weights > 0
    if rows.exposure is not None:
        counted &= rows.exposure > 0  # a gap has no answer, and zero nothing to forecast
    if len(rows) and not counted.any():
        raise ValueError("No row has an exposure above zero, so none can be scored. Correct them.")
    rows = rows.take(counted)

    def scores(law: Predictive, block: slice) -> np.ndarray:
        some = rows.take(block)
        y = some.y
        log_score = law.log_density(y, some.censored)
        if fit.job.labels:
            each = law.probabilities()
            squares = np.square(each - np.eye(each.shape[1])[y.astype(int)]).sum(axis=1)
            return np.c_[log_score, each.argmax(axis=1) == y, squares / (1 + (each.shape[1] == 2))]
        points = (np.arange(_CRPS_DRAWS) + 0.5) / _CRPS_DRAWS
        errors = np.sort(law.draw(stream(0, _STREAM, block.start), points), axis=1) - y[:, None]
        # E|Y - y| - E|Y - Y'| / 2, by the ranks (Gneiting & Raftery 2007, (21)).
        crps = np.abs(errors).mean(axis=1) - errors @ (2 * points - 1) / (_CRPS_DRAWS - 1)
        low, high = law.interval(LEVEL).T
        return np.c_[log_score, law.mean() - y, crps, (low <= y) & (y <= high)]

    table = fit.by_blocks(rows, scores)
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    if fit.job.labels:
        return pd.Series(np.average(table, 0, weights), ["log_score", "accuracy", "brier"])
    found = pd.Series(np.nan, ["log_score", "rmse", "crps", "coverage"])
    found["log_score"] = np.average(table[:, 0], weights=weights)
    exact = np.ones(len(rows), bool) if rows.censored is None else rows.censored == 0
    if exact.any():
        errors, crps, covered = table[exact, 1:].T
        size = np.abs(errors).max() or 1.0
        averages = np.average([np.square(errors / size), crps, covered], 1, weights[exact])
        found[["rmse", "crps", "coverage"]] = size * np.sqrt(averages[0]), *averages[1:]
    return found


def for_arviz(fit: Posterior) -> Any:
    """Return the draws and the kept rows, as a DataTree or, for ArviZ 0.x, an InferenceData."""
    import arviz

    rows, cure = (
        fit.observations,
        "Fit fewer rows or draws; the report checks a sample of the rows.",
    )
    check_size("The pointwise log-likelihood", len(rows) * fit.n_draws, _MOST_POINTWISE, cure)
    each = fit.log_likelihood_draws(rows) * rows.weights_of_one
    new = fit.new_draws(rows, stream(fit.job.seed, _STREAM))
    names = [name for name in ("posterior", "sample_stats") if name in fit.tree.children]
    groups: dict[str, Any] = {name: fit.tree.children[name].to_dataset() for name in names} | {
        "log_likelihood": draws_dataset({"y": (("row",), each)}),
        "posterior_predictive": draws_dataset({"y": (("row",), new)}),
        "observed_data": xr.Dataset({"y": ("row", rows.y.astype(new.dtype))}),
    }
    if rows.extras:  # a censored row's y is only a bound
        groups["constant_data"] = xr.Dataset({k: ("row", v) for k, v in rows.extras.items()})
    places = np.arange(len(rows))
    groups = {k: v.assign_coords(row=places) if "row" in v.dims else v for k, v in groups.items()}
    return (
        arviz.InferenceData(**groups)
        if arviz.__version__.startswith("0.")
        else xr.DataTree.from_dict(groups)
    )
