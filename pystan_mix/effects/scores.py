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
from pystan_mix.diagnostics.ranking import ranking_scores
from pystan_mix.diagnostics.survival import concordance
from pystan_mix.settings import check_size, stream

# Each row gets so many draws. Over 100 rows the Monte Carlo error is then a quarter of a per cent.
_CRPS_DRAWS = 1000
# This limits rows times draws, in each of the two arrays that ArviZ is given.
_MOST_POINTWISE = 1e8
# It is apart from the streams of any fit.
_STREAM = 2**31 + 5
_OF_LABELS = ("log_score", "accuracy", "brier")  # the scores that each row has


def evaluate(fit: Posterior, rows: Rows) -> pd.Series:
    """Average each row's scores. Only the log score and the concordance can use a censored row."""
    rows = _scorable(rows)
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    if fit.job.labels:
        by_row = fit.by_blocks(rows, lambda law, block: _label_scores(law, rows.take(block)))
        own, probabilities = np.hsplit(by_row, [len(_OF_LABELS)])
        averages = dict(zip(_OF_LABELS, np.average(own, axis=0, weights=weights), strict=True))
        return pd.Series(averages | ranking_scores(rows.y, probabilities, weights))

    def number_scores(law: Predictive, block: slice) -> np.ndarray:
        return _number_scores(law, rows.take(block), stream(0, _STREAM, block.start))

    log_scores, errors, crps, covered = fit.by_blocks(rows, number_scores).T
    scores = pd.Series(np.nan, index=["log_score", "rmse", "crps", "coverage"])
    scores["log_score"] = np.average(log_scores, weights=weights)
    exact = np.ones(len(rows), bool) if rows.censored is None else rows.censored == 0
    if exact.any():
        # In this unit no square overflows.
        unit = np.abs(errors[exact]).max() or 1.0
        mean_square = np.average(np.square(errors[exact] / unit), weights=weights[exact])
        scores["rmse"] = unit * np.sqrt(mean_square)
        scores["crps"] = np.average(crps[exact], weights=weights[exact])
        scores["coverage"] = np.average(covered[exact], weights=weights[exact])
    if fit.observations.follow_up is not None or rows.follow_up is not None:
        # The plain mean may be ruled by a tail that no row has seen.
        horizon = fit.observations.follow_up or rows.y.max()
        expected = fit.by_blocks(rows, lambda law, _: law.capped_mean(horizon))
        scores["concordance"] = concordance(rows, expected)
    return scores


def _scorable(rows: Rows) -> Rows:
    """Return the rows that have some weight, and some of any exposure or trials."""
    scorable = np.ones(len(rows), bool) if rows.weights is None else rows.weights > 0
    if rows.units is not None:
        # A row that lacks them has no answer, and one with none has nothing to forecast.
        scorable &= rows.units > 0
    if len(rows) and not scorable.any():
        units = "an exposure" if rows.trials is None else "trials"
        raise ValueError(f"No row has {units} above zero, so none can be scored. Correct them.")
    return rows.take(scorable)


def _label_scores(law: Predictive, rows: Rows) -> np.ndarray:
    """Return the columns: each of `_OF_LABELS`, and then each class's probability."""
    log_score = law.log_density(rows.y, rows.censored)
    probabilities = law.probabilities()
    n_classes = probabilities.shape[1]
    is_right = probabilities.argmax(axis=1) == rows.y
    one_hot = np.eye(n_classes)[rows.y.astype(int)]
    brier = np.square(probabilities - one_hot).sum(axis=1)
    if n_classes == 2:
        brier = brier / 2  # The two squares are equal, and by custom only one counts.
    return np.c_[log_score, is_right, brier, probabilities]


def _number_scores(law: Predictive, rows: Rows, rng: np.random.Generator) -> np.ndarray:
    """Return the columns: the log score, the error, the CRPS, and whether the interval covers."""
    y = rows.y
    log_score = law.log_density(y, rows.censored)
    ranks = (np.arange(_CRPS_DRAWS) + 0.5) / _CRPS_DRAWS
    misses = np.sort(law.draw(rng, ranks), axis=1) - y[:, None]
    # The CRPS is E|Y - y| - E|Y - Y'| / 2 (Gneiting & Raftery 2007, (21)). The second term is found
    # from the ranks of the sorted draws.
    half_spread = misses @ (2 * ranks - 1) / (_CRPS_DRAWS - 1)
    crps = np.abs(misses).mean(axis=1) - half_spread
    low, high = law.interval(LEVEL).T
    covered = (low <= y) & (y <= high)
    return np.c_[log_score, law.mean() - y, crps, covered]


def for_arviz(fit: Posterior) -> Any:
    """Return the draws and the kept rows, as a DataTree or, for ArviZ 0.x, an InferenceData."""
    import arviz

    rows = fit.observations
    cure = "Fit fewer rows or draws; the report checks a sample of the rows."
    check_size("The pointwise log-likelihood", len(rows) * fit.n_draws, _MOST_POINTWISE, cure)
    log_likelihood = fit.log_likelihood_draws(rows) * rows.weights_of_one
    new_y = fit.new_draws(rows, stream(fit.job.seed, _STREAM))

    groups: dict[str, Any] = {}
    for name in ("posterior", "sample_stats"):
        if name in fit.tree.children:
            groups[name] = fit.tree.children[name].to_dataset()
    groups["log_likelihood"] = draws_dataset({"y": (("row",), log_likelihood)})
    groups["posterior_predictive"] = draws_dataset({"y": (("row",), new_y)})
    groups["observed_data"] = xr.Dataset({"y": ("row", rows.y.astype(new_y.dtype))})
    # These tell how to read y: that of a censored row is only a bound.
    if rows.extras:
        extras = {name: ("row", values) for name, values in rows.extras.items()}
        groups["constant_data"] = xr.Dataset(extras)
    for name, group in groups.items():
        if "row" in group.dims:
            groups[name] = group.assign_coords(row=np.arange(len(rows)))

    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**groups)
    return xr.DataTree.from_dict(groups)
