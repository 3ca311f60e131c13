"""The family's linear model, and its constant, on the rows by which a fit is checked."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pystan_mix.core.held_out import Checked
from pystan_mix.core.likelihood import Likelihood
from pystan_mix.core.posterior import Posterior
from pystan_mix.latent.learning import Wanted, learn

_MOST_ROWS, _MOST_COEFFICIENTS = 5000, 1500  # so that it takes seconds at most


class Yardstick(NamedTuple):
    """Its forecasts of the checked rows, each left out."""

    log_density: np.ndarray
    mean: np.ndarray
    probabilities: np.ndarray | None  # (row, class), for labels


def yardsticks(fit: Posterior, checked: Checked) -> dict[str, Yardstick]:
    """Return the "constant" and, unless the table is too wide, the "linear model"."""
    family, rows, found = type(fit.family)(n_classes=fit.family.n_classes), checked.rows, {}
    if len(np.unique(rows.y)) < 2 or len(rows) < 3:
        return {}
    once = fit.chosen.get("repeats") == "once"
    known = fit.observations
    distinct = known.merged(once=once)
    if len(distinct) > _MOST_ROWS:
        known = rows
        distinct = rows.merged(once=once)
    target = family.scaling(known, "")
    wide = rows.inputs.shape[1] * family.outputs > _MOST_COEFFICIENTS
    for name, columns in {
        "constant": slice(0),
        **({} if wide else {"linear model": slice(None)}),
    }.items():
        process = learn(
            Likelihood.of(family, target, distinct), distinct.inputs[:, columns], Wanted("linear")
        )
        law = process.left_out(target, replace(rows, inputs=rows.inputs[:, columns]))
        each = law.probabilities() if family.kind == "label" else None
        found[name] = Yardstick(law.log_density(rows.y, rows.censored), law.mean(), each)
    return found
