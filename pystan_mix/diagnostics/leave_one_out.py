"""Forecast each training row from the others, by PSIS-LOO (Vehtari, Gelman & Gabry 2017)."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from pystan_mix.core.findings import Calibration, Finding
from pystan_mix.core.held_out import Checked, Folds, Smoothing
from pystan_mix.core.posterior import Posterior
from pystan_mix.core.predictive import Predictive
from pystan_mix.core.rows import Rows
from pystan_mix.diagnostics.calibration import check_forecasts
from pystan_mix.settings import check_size

_FEWEST_DRAWS = 100  # for a Pareto fit to the largest 20 weights
_MOST_UNRELIABLE = 0.1  # of the rows; more could move the coverage past its slack
# In place of folds the estimates must hold for nearly every row. A few rows are tried first.
_MOST_UNRELIABLE_FOR_FOLDS, _SCREENED_ROWS, _FOLD_DRAWS = 0.02, 150, 1000
_MOST_POINTWISE = 5e7  # rows x draws, of which ArviZ makes several copies
LEFT_OUT = "is predicted as if it had been left out of the fit."
_CURE = "Check the intervals on rows that were held out of the fit."


def pointwise_tree(rows: Rows, draws: Predictive, chains: int) -> xr.DataTree:
    """Return what ArviZ's `loo` takes. `draws` has a component for each draw of each chain.

    What is left out is one observation, though a row may count as many.
    """
    (part,), dims, y = draws.parts, ("chain", "draw", "row"), rows.y
    side = None if rows.censored is None else rows.censored[:, None]
    each = part.family.log_likelihood(y[:, None], side, part.f, part.given)
    each *= rows.weights_of_one[:, None]
    f, log_likelihood = (values.T.reshape(chains, -1, len(y)) for values in (part.f[0], each))
    scalars = {
        name: (dims[:2], values[0].reshape(chains, -1)) for name, values in part.given.items()
    }
    groups = {
        "posterior": xr.Dataset({"f": (dims, f)} | scalars),
        "log_likelihood": xr.Dataset({"y": (dims, log_likelihood)}),
        "observed_data": xr.Dataset({"y": ("row", y)}),
    }
    return xr.DataTree.from_dict(groups)


def arviz_loo(fit: Posterior) -> Any:
    """Return ArviZ's PSIS-LOO over all the training rows, as the installed `compare` takes it."""
    import arviz_stats

    rows, cure = fit.observations, "The report has PSIS-LOO for a sample of the rows."
    check_size("The pointwise log-likelihood", len(rows) * fit.n_draws, _MOST_POINTWISE, cure)
    tree = pointwise_tree(rows, fit.draws_at(rows), fit.n_chains)
    return _for_installed_arviz(arviz_stats.loo(tree, pointwise=True))


def _for_installed_arviz(loo: Any) -> Any:
    """ArviZ 1 takes arviz-stats's result as it is. ArviZ 0.x has a class of its own for it."""
    import arviz

    if not arviz.__version__.startswith("0."):
        return loo
    # ArviZ 0.x reads the first three by position.
    fields = {"elpd_loo": loo.elpd, "se": loo.se, "p_loo": loo.p, "loo_i": loo.elpd_i}
    # ArviZ 1's names too, so that one program serves both versions.
    for name in ("elpd", "p", "elpd_i"):
        fields[name] = getattr(loo, name)
    for name in ("n_samples", "n_data_points", "warning", "pareto_k", "scale", "good_k"):
        fields[name] = getattr(loo, name)
    return arviz.ELPDData(data=list(fields.values()), index=list(fields))


def smoothed_weights(
    rows: Rows, draws: Predictive, chains: int
) -> tuple[np.ndarray, Smoothing] | str:
    """Return the weights (row, chain, draw) that leave each row out, or why there are none."""
    import arviz_stats

    tree, count = pointwise_tree(rows, draws, chains), draws.parts[0].f.shape[-1]
    if count < _FEWEST_DRAWS:
        return f"Leave-one-out checks need {_FEWEST_DRAWS} draws, and there are {count}."
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # high Pareto k is reported in words instead
        try:
            f = tree["posterior"]["f"].to_numpy()[..., :50]
            ess = arviz_stats.ess(f, method="mean", chain_axis=0, draw_axis=1)
            efficiency = float(np.clip(np.nan_to_num(np.mean(ess)) / count, 0.01, 1))
            loo = arviz_stats.loo(tree, pointwise=True, reff=efficiency)
        except ValueError as error:
            return f"PSIS-LOO failed ({error}), as it does when the draws barely vary."
    weights = np.exp(loo.log_weights.transpose("row", "chain", "draw").values)
    if not (np.isfinite(weights).all() and np.isfinite(loo.elpd)):
        return "PSIS-LOO failed: some rows are too improbable under the fit to be reweighted."
    figures = map(float, (loo.good_k, loo.elpd, np.nan_to_num(loo.se), loo.p))
    smoothing = Smoothing(loo.pareto_k.values, *figures)
    return weights / weights.sum(axis=(1, 2), keepdims=True), smoothing


def leave_one_out(rows: Rows, draws: Predictive, chains: int) -> Checked:
    """Judge the left-out forecasts, as far as their Pareto k lets them be trusted."""
    if isinstance(found := smoothed_weights(rows, draws, chains), str):
        seen = "is predicted by a fit that has seen it, which flatters the fit."
        finding = Finding("unchecked", "care", "Calibration could not be checked.", _CURE)
        calibration = Calibration(None, found, (finding,))
        return replace(check_forecasts(rows, draws, seen), calibration=calibration)
    weights, smoothing = found
    checked = check_forecasts(rows, draws.reweighted(weights.reshape(len(rows), -1)), LEFT_OUT)
    calibration, unreliable = checked.calibration, smoothing.unreliable
    if unreliable > _MOST_UNRELIABLE * len(rows):
        cause = (
            f"{unreliable:,} of {len(rows):,} rows sway the fit too much for PSIS-LOO (Pareto k "
            f"above {smoothing.good_k:.2f}), so its figures are likely optimistic."
        )
        summary = f"{calibration.summary} But {unreliable:,} of those estimates are unreliable."
        finding = Finding("unchecked", "care", cause, _CURE, {"unreliable_rows": unreliable})
        calibration = Calibration(None, summary, (*calibration.findings, finding))
    return replace(checked, calibration=calibration, smoothing=smoothing)


def fold_forecasts(fit: Posterior, folds: Folds) -> Predictive | None:
    """Return the scored rows' forecasts in place of the folds', if Pareto's k allows it."""
    counted_once = fit.chosen.counts_copies_once
    # It leaves out one of the rows that the likelihood counts, and no more.
    if not (
        folds.by == "rows"
        or (folds.by == "copies" and counted_once and folds.has_twin.mean() > 0.5)
    ):
        return None
    for rows in (folds.scored[:: -(-len(folds.scored) // _SCREENED_ROWS)], folds.scored):
        scored = fit.observations.take(rows)
        draws = fit.draws_at(scored, fit.every(_FOLD_DRAWS))
        found = smoothed_weights(scored, draws, fit.n_chains)
        if isinstance(found, str) or found[1].unreliable > _MOST_UNRELIABLE_FOR_FOLDS * len(rows):
            return None
        weights = np.maximum(found[0], 1e-300)
    if counted_once and folds.by == "rows":
        weights[folds.has_twin[rows]] = 1  # without the row, its twin would stand in
    # The fit predicts with its chains in equal shares, whether or not they agree.
    weights /= fit.n_chains * weights.sum(axis=2, keepdims=True)
    return draws.reweighted(weights.reshape(len(rows), -1))
