"""From a table to fitted trees."""

import numpy as np
import xarray as xr

from pystan_mix.core.held_out import Folds
from pystan_mix.core.job import Checkpoint, Job, Settings
from pystan_mix.core.rows import Rows
from pystan_mix.core.scaling import learn_scaling
from pystan_mix.families.bernoulli import Bernoulli
from pystan_mix.families.catalogue import check_family
from pystan_mix.families.categorical import Categorical
from pystan_mix.formula.statement import Formula, Structure
from pystan_mix.gp.family_choice import choose_family, settled
from pystan_mix.settings import check_choice
from pystan_mix.terms.catalogue import term_groups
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
    encoder, target, rows, _ = learn_scaling(job, table.labelled(), "box", choice.mean)
    response = Response.of(choice.mean, rows)
    covariates = list(rows.covariates)
    folds = Folds.of(job.seed, rows, choice.mean)
    learned = Learner(job, choice.mean, target, encoder, response, covariates).learned(rows, folds)

    model = learned.adjustment.model
    held_out = {"f": (("output", "row"), learned.held_out), "fold_of": ("line", folds.fold_of)}
    groups = folds.scored_rows(rows).datasets(encoder.output_names) | term_groups(model.terms)
    groups |= {
        "ensemble": learned.ensemble.dataset(),
        "adjustment": learned.adjustment.dataset(),
        "held_out": xr.Dataset(held_out),
    }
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
