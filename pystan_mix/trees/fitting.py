"""From a table to fitted trees."""

from typing import Any

import numpy as np
import xarray as xr

from pystan_mix.core.held_out import Folds
from pystan_mix.core.job import Checkpoint, Job, Settings
from pystan_mix.core.model import Model
from pystan_mix.core.rows import Rows
from pystan_mix.core.scaling import learn_scaling
from pystan_mix.families.bernoulli import Bernoulli
from pystan_mix.families.catalogue import check_family
from pystan_mix.families.categorical import Categorical
from pystan_mix.formula.statement import Formula, Structure
from pystan_mix.gp.family_choice import choose_family, settled
from pystan_mix.gp.learning import learn
from pystan_mix.gp.prior import LINEAR
from pystan_mix.settings import check_choice
from pystan_mix.terms.catalogue import stated_model, term_groups
from pystan_mix.trees.calibration import best_values
from pystan_mix.trees.learner import METHODS, Learner
from pystan_mix.trees.posterior import TreesChoices, TreesPosterior
from pystan_mix.trees.response import Response

FEWEST_ROWS = 50  # with fewer, held-out rows can neither stop the boosting nor weigh the trees


def check_settings(settings: Settings) -> None:
    """Refuse the bad arguments that can be told without the table."""
    check_choice("method", settings["method"], *METHODS)
    if "family" in settings:
        check_family(settings, labels=False)


def can_fit(table: Rows) -> bool:
    """Tell whether trees suit these rows. They would know no term, and take a bound for a value."""
    rows = table.labelled()
    is_plain = table.structure in (Structure(), Structure(str(Formula()))) and rows.censored is None
    return is_plain and len(rows) >= FEWEST_ROWS and np.ptp(rows.y_per_unit) > 0


def fit(job: Job, table: Rows, checkpoint: Checkpoint | None) -> TreesPosterior:
    """Grow the trees, and learn the law of y about them from held-out rows."""
    check_settings(job.settings)
    if not can_fit(table):
        raise ValueError(
            f"Trees need at least {FEWEST_ROWS} rows whose y varies, and take no formula, groups, "
            "time or censoring. Use another model."
        )
    if job.labels:
        n_classes = len(job.labels.classes)
        choice = settled((Categorical if n_classes > 2 else Bernoulli)(n_classes=n_classes))
    else:
        choice = choose_family(job, table)
    scaled = learn_scaling(job, table.labelled(), "box", choice.mean)
    encoder, target, rows, _ = scaled
    response = Response.of(choice.mean, rows)
    covariates = list(rows.covariates)
    folds = Folds.of(job.seed, rows, choice.mean)
    ensemble, forecasts = Learner(job, choice.mean, response, covariates).grown(rows, folds)

    scored = folds.scored_rows(rows)
    learned: dict[str, Any] = {
        "forecasts": (("row", "output"), forecasts),
        "fold_of": ("line", folds.fold_of),
    }
    model = Model.of(choice.mean, target)
    if job.labels:
        counts = np.bincount(rows.y.astype(int), rows.weights, n_classes) + 0.5
        frequencies = counts / counts.sum()
        values = best_values(forecasts, frequencies, scored)
        learned |= {"frequencies": ("class", frequencies), "values": ("scalar", values)}
    else:
        on_forecasts = scored.with_inputs(forecasts)
        offsets = stated_model(choice.mean, scaled._replace(rows=on_forecasts, formula=Formula()))
        line = learn(offsets, on_forecasts, LINEAR).fit
        model = line.model
        learned |= {"coefficients": ("term", line.coefficients), "values": ("scalar", line.values)}
    groups = {"ensemble": ensemble.dataset(), "learned": xr.Dataset(learned)}
    groups |= scored.datasets(encoder.output_names) | term_groups(model.terms)
    return TreesPosterior(
        job=job,
        family=model.family,
        encoder=encoder,
        target=target,
        rows_dropped=table.without_target,
        chosen=TreesChoices(n_rows=rows.count, covariates=covariates, held_out_by=folds.by),
        tree=xr.DataTree.from_dict(groups),
        response=response,
        model=model,
    )
