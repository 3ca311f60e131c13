"""The family's linear model, and its constant, on the rows by which a fit is checked."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pystan_mix.core.held_out import Checked
from pystan_mix.core.posterior import Posterior
from pystan_mix.core.scaling import Scaled
from pystan_mix.formula.statement import Formula
from pystan_mix.gp.learning import learn
from pystan_mix.gp.prior import LINEAR
from pystan_mix.terms.catalogue import stated_model

# So that it takes seconds at most.
_MOST_ROWS = 5000
_MOST_COEFFICIENTS = 1500


class Yardstick(NamedTuple):
    """Its forecasts of the checked rows, each left out."""

    log_density: np.ndarray
    mean: np.ndarray
    probabilities: np.ndarray | None  # (row, class), for labels


def yardsticks(fit: Posterior, checked: Checked) -> dict[str, Yardstick]:
    """Return the "constant" and, for a table that is plain and not wide, the "linear model"."""
    rows = checked.rows
    if len(np.unique(rows.y)) < 2 or len(rows) < 3:
        return {}
    once = fit.chosen.counts_copies_once
    training = fit.observations
    distinct = training.merged(once=once)
    if len(distinct) > _MOST_ROWS:
        training = rows
        distinct = rows.merged(once=once)
    family = replace(fit.family, varying=False, most_noise=None)
    stated = stated_model(
        family, Scaled(fit.encoder, family.scaling(training, ""), training, Formula())
    )

    def yardstick(columns: slice) -> Yardstick:
        process = learn(stated, distinct.with_columns(columns), LINEAR)
        law = process.left_out(rows.with_columns(columns))
        probabilities = law.probabilities() if family.n_classes else None
        return Yardstick(law.log_density(rows.y, rows.censored), law.mean(), probabilities)

    constant = {"constant": yardstick(slice(0))}
    # A line that lacked a formula's terms would be no fair rival.
    if rows.covariates or rows.inputs.shape[1] * family.outputs > _MOST_COEFFICIENTS:
        return constant
    return constant | {"linear model": yardstick(slice(None))}
