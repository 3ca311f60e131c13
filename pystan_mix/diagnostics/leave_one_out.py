"""Forecast each training row from the others, by PSIS-LOO (Vehtari, Gelman & Gabry 2017)."""

import math
import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from pystan_mix.core.findings import Calibration, Finding
from pystan_mix.core.held_out import Checked, Folds, Smoothing
from pystan_mix.core.posterior import Posterior
from pystan_mix.core.predictive import Predictive
from pystan_mix.core.rows import Rows
from pystan_mix.diagnostics.calibration import check_forecasts
from pystan_mix.settings import check_size

# With so many draws, the Pareto fit has the largest 20 weights to go by.
_FEWEST_DRAWS = 100
# A larger share of unreliable rows could move the coverage past its slack.
_MOST_UNRELIABLE = 0.1
# In place of folds, the estimates must hold for nearly every row.
_MOST_UNRELIABLE_FOR_FOLDS = 0.02
# So many rows are tried first, which spares most of the work where that fails.
_SCREENED_ROWS = 150
# The draws are thinned to about so many for that, which bounds the time and the memory.
_FOLD_DRAWS = 1000
# The draws' relative efficiency is only a rough figure, so a few rows are enough to measure it.
_EFFICIENCY_ROWS = 50
# This limits rows times draws, of which ArviZ makes several copies.
_MOST_POINTWISE = 5e7

LEFT_OUT = "is predicted as if it had been left out of the fit."
_NOT_LEFT_OUT = "is predicted by a fit that has seen it, which flatters the fit."
_CURE = "Check the intervals on rows that were held out of the fit."


class _Smoothed(NamedTuple):
    """The importance weights that leave each row out, and how far they can be trusted."""

    weights: np.ndarray  # (row, chain, draw), with a sum of 1 for each row
    smoothing: Smoothing


class _CannotSmooth(Exception):
    """There are no such weights. Its message is a sentence that says why."""


def pointwise_tree(rows: Rows, draws: Predictive, chains: int) -> xr.DataTree:
    """Return what ArviZ's `loo` takes. `draws` has a component for each draw of each chain.

    What is left out is one observation, though a row may count as many.
    """
    (part,) = draws.parts
    y = rows.y
    censored = None if rows.censored is None else rows.censored[:, None]
    log_likelihood = part.family.log_likelihood(y[:, None], censored, part.f, part.given)
    log_likelihood *= rows.weights_of_one[:, None]

    def by_chain(values: np.ndarray) -> tuple[tuple[str, ...], np.ndarray]:
        """Return values (row, component) as a variable of ArviZ's."""
        return ("chain", "draw", "row"), values.T.reshape(chains, -1, len(y))

    posterior = {"f": by_chain(part.f[0])}
    for name, values in part.family.given(part.given).items():
        posterior[name] = (("chain", "draw"), values[0].reshape(chains, -1))
    groups = {
        "posterior": xr.Dataset(posterior),
        "log_likelihood": xr.Dataset({"y": by_chain(log_likelihood)}),
        "observed_data": xr.Dataset({"y": ("row", y)}),
    }
    return xr.DataTree.from_dict(groups)


def arviz_loo(fit: Posterior) -> Any:
    """Return ArviZ's PSIS-LOO over all the training rows, as the installed `compare` takes it."""
    import arviz_stats

    rows = fit.observations
    cure = "The report has PSIS-LOO for a sample of the rows."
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


def _smoothed_weights(rows: Rows, draws: Predictive, chains: int) -> _Smoothed:
    """Return the weights that leave each row out, or raise `_CannotSmooth`."""
    import arviz_stats

    tree = pointwise_tree(rows, draws, chains)
    n_draws = draws.parts[0].f.shape[-1]
    if n_draws < _FEWEST_DRAWS:
        raise _CannotSmooth(
            f"Leave-one-out checks need {_FEWEST_DRAWS} draws, and there are {n_draws}."
        )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # A high Pareto k is reported in words instead.
        try:
            f = tree["posterior"]["f"].to_numpy()[..., :_EFFICIENCY_ROWS]
            ess = arviz_stats.ess(f, method="mean", chain_axis=0, draw_axis=1)
            efficiency = float(np.clip(np.nan_to_num(np.mean(ess)) / n_draws, 0.01, 1))
            loo = arviz_stats.loo(tree, pointwise=True, reff=efficiency)
        except ValueError as error:
            raise _CannotSmooth(
                f"PSIS-LOO failed ({error}), as it does when the draws barely vary."
            ) from error
    weights = np.exp(loo.log_weights.transpose("row", "chain", "draw").values)
    if not (np.isfinite(weights).all() and np.isfinite(loo.elpd)):
        raise _CannotSmooth(
            "PSIS-LOO failed: some rows are too improbable under the fit to be reweighted."
        )
    smoothing = Smoothing(
        pareto_k=loo.pareto_k.values,
        good_k=float(loo.good_k),
        elpd=float(loo.elpd),
        elpd_se=float(np.nan_to_num(loo.se)),
        effective_parameters=float(loo.p),
    )
    return _Smoothed(weights / weights.sum(axis=(1, 2), keepdims=True), smoothing)


def leave_one_out(rows: Rows, draws: Predictive, chains: int) -> Checked:
    """Judge the left-out forecasts, as far as their Pareto k lets them be trusted."""
    try:
        weights, smoothing = _smoothed_weights(rows, draws, chains)
    except _CannotSmooth as reason:
        finding = Finding("unchecked", "care", "Calibration could not be checked.", _CURE)
        calibration = Calibration(None, str(reason), (finding,))
        return replace(check_forecasts(rows, draws, _NOT_LEFT_OUT), calibration=calibration)
    checked = check_forecasts(rows, draws.reweighted(weights.reshape(len(rows), -1)), LEFT_OUT)
    calibration = checked.calibration
    unreliable = smoothing.unreliable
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
    if not _holds_out_single_rows(fit, folds):
        return None
    stride = math.ceil(len(folds.scored) / _SCREENED_ROWS)
    screened = fit.observations.take(folds.scored[::stride])
    thinning = fit.every(_FOLD_DRAWS)
    if _reliable_weights(screened, fit.draws_at(screened, thinning), fit.n_chains) is None:
        return None

    scored = fit.observations.take(folds.scored)
    draws = fit.draws_at(scored, thinning)
    weights = _reliable_weights(scored, draws, fit.n_chains)
    if weights is None:
        return None
    # With this floor every chain has some weight, which can be scaled up below.
    weights = np.maximum(weights, 1e-300)
    if fit.chosen.counts_copies_once and folds.by == "rows":
        # Without such a row its twin would stand in, so the posterior would be the same.
        weights[folds.has_twin[folds.scored]] = 1
    # The fit predicts with its chains in equal shares, whether or not they agree.
    weights /= fit.n_chains * weights.sum(axis=2, keepdims=True)
    return draws.reweighted(weights.reshape(len(scored), -1))


def _holds_out_single_rows(fit: Posterior, folds: Folds) -> bool:
    """Tell whether what the folds hold out together is one row to the likelihood.

    PSIS-LOO can leave out that much, and no more.
    """
    if folds.by == "copies":
        return fit.chosen.counts_copies_once and folds.has_twin.mean() > 0.5
    return folds.by == "rows"


def _reliable_weights(rows: Rows, draws: Predictive, chains: int) -> np.ndarray | None:
    """Return the weights that leave each row out, if they are good enough to stand for folds."""
    try:
        weights, smoothing = _smoothed_weights(rows, draws, chains)
    except _CannotSmooth:
        return None
    if smoothing.unreliable > _MOST_UNRELIABLE_FOR_FOLDS * len(rows):
        return None
    return weights
