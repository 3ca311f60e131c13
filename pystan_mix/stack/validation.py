"""Forecasts of rows that a model has not seen, and keeping them with a fit."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from pystan_mix.core.family import REAL
from pystan_mix.core.forecaster import Forecaster
from pystan_mix.core.held_out import Folds
from pystan_mix.core.job import Checkpoint
from pystan_mix.core.posterior import Posterior
from pystan_mix.core.predictive import Predictive
from pystan_mix.core.rows import Rows
from pystan_mix.diagnostics.stored import forecast_arrays, validation_dataset
from pystan_mix.families.normal import normals

Refit = Callable[[Rows], Forecaster]
COMPONENTS = 200  # of a row's forecast: enough to tune by, and quick
_AWAITED = "awaited_"  # the prefix of the groups in which a checkpoint keeps the rows


def forecast_unseen(
    fit: Forecaster, refit: Refit, rows: Rows, folds: Folds
) -> tuple[Predictive, str]:
    """Forecast the scored rows by the cheapest way that can be trusted, and name that way."""
    return fit.held_out(rows.encoded(fit.encoder), folds) or _by_refits(refit, rows, folds)


def _by_refits(refit: Refit, rows: Rows, folds: Folds) -> tuple[Predictive, str]:
    parts = []
    for fold, held in enumerate(map(rows.take, folds.held)):
        rest = refit(rows.take(folds.training(fold)))
        law = rest.predictor()(held.encoded(rest.encoder))
        # The folds' forecasts must have the same number of components.
        if rest.family.absorbs_variance and rest.family.support == REAL:
            parts.append(normals(law.mean()[:, None], law.sd()[:, None]))
        else:
            parts.append(law.resampled(COMPONENTS))
    return folds.gather(parts, "fitted anew")


def remembering(checkpoint: Checkpoint | None, table: Rows) -> Checkpoint | None:
    """Return a checkpoint that keeps any groups or time, for the checks that end the run."""
    if checkpoint is None or not _has_keys(table):
        return checkpoint

    def write(path: Any, fit: Posterior) -> None:
        if not is_awaited(fit) and "validation" not in fit.tree.children:
            rows = table.labelled().encoded(fit.encoder)
            fit = _with_groups(
                fit, rows.datasets(fit.encoder.output_names, _AWAITED, with_keys=True)
            )
        checkpoint.write(path, fit)

    return replace(checkpoint, write=write)


def is_awaited(fit: Posterior) -> bool:
    """Tell whether this is a checkpoint whose checks by groups or time are still to come."""
    return f"{_AWAITED}constant_data" in fit.tree.children


def validated(fit: Posterior, table: Rows | None, refit: Refit) -> Posterior:
    """Return the fit with forecasts that respect the rows' groups or time order, if any.

    Without a `table`, those are the ones that a checkpoint remembered.
    """
    if "validation" in fit.tree.children:
        return fit
    if table is not None and _has_keys(table):
        rows = table.labelled()
        encoded = rows.encoded(fit.encoder)
    elif is_awaited(fit):
        rows = encoded = Rows.from_tree(fit.tree, _AWAITED)
    else:
        return fit
    folds = Folds.of(fit.job.seed, encoded, fit.family)
    law, how = fit.held_out(encoded, folds) or _by_refits(refit, rows, folds)
    scored = encoded.take(folds.scored)
    groups = scored.datasets(fit.encoder.output_names, "held_")
    forecasts = [forecast_arrays(scored, law)]
    groups["validation"] = validation_dataset(forecasts, np.ones(1), [how], folds.clusters)
    return replace(_with_groups(fit, groups), chosen=replace(fit.chosen, held_out_by=folds.by))


def _has_keys(table: Rows) -> bool:
    return table.groups is not None or table.time is not None


def _with_groups(fit: Posterior, groups: dict[str, xr.Dataset]) -> Posterior:
    """Return the fit with these in its tree, in place of any rows that awaited their checks."""
    children = fit.tree.children.items()
    kept = {name: each.to_dataset() for name, each in children if not name.startswith(_AWAITED)}
    return replace(fit, tree=xr.DataTree.from_dict(kept | groups))
