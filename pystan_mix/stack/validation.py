"""Forecasts of rows that a model has not seen, and keeping them with a fit."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import xarray as xr

from pystan_mix.core.held_out import Folds
from pystan_mix.core.observations import Observations
from pystan_mix.core.posterior import Posterior
from pystan_mix.core.predictive import Predictive
from pystan_mix.diagnostics.stored import forecast_arrays, validation_dataset
from pystan_mix.families.normal import normals

Refit = Callable[[Observations], Posterior]
COMPONENTS = 200  # of a row's forecast: enough to tune by, and quick


def forecast_unseen(
    fit: Posterior, refit: Refit, rows: Observations, folds: Folds
) -> tuple[Predictive, str]:
    """Forecast the scored rows by the cheapest way that can be trusted, and name that way."""
    encoded = replace(rows, inputs=fit.encoder.transform(rows.inputs, warn=False))
    if found := fit.held_out(encoded, folds):
        return found
    parts = []
    for fold, held in enumerate(map(rows.take, folds.held)):
        rest = refit(rows.take(folds.training(fold)))
        law = rest.predictor()(rest.encoder.transform(held.inputs, warn=False))
        if rest.family.name == "normal":  # however many components the folds have
            parts.append(normals(law.mean()[:, None], law.sd()[:, None]))
        else:
            parts.append(law.resampled(COMPONENTS).exposed(held.exposure))
    return folds.gather(parts, "fitted anew")


def validated(fit: Posterior, table: Observations, refit: Refit) -> Posterior:
    """Return the fit with forecasts that respect the rows' groups or time order, if any."""
    if (table.groups is None and table.time is None) or "validation" in fit.tree.children:
        return fit
    rows = table.labelled()
    encoded = replace(rows, inputs=fit.encoder.transform(rows.inputs, warn=False))
    folds = Folds.of(fit.job.seed, encoded, kind=fit.family.kind)
    law, how = forecast_unseen(fit, refit, rows, folds)
    scored = encoded.take(folds.scored)
    groups = scored.datasets(fit.encoder.output_names, "held_")
    groups["validation"] = validation_dataset([forecast_arrays(scored, law)], np.ones(1), [how])
    kept = {name: group.to_dataset() for name, group in fit.tree.children.items()}
    return replace(
        fit,
        tree=xr.DataTree.from_dict(kept | groups),
        chosen={**fit.chosen, "held_out_by": folds.by},
    )
