"""Read what comes with rows that are to be predicted or scored."""

from typing import Any

import numpy as np

from pystan_mix.core.observations import Observations
from pystan_mix.core.posterior import Posterior
from pystan_mix.tables.row_values import read_censored, read_exposure
from pystan_mix.tables.target_scale import read_target


def new_exposure(fit: Posterior, exposure: Any, n_rows: int) -> np.ndarray | None:
    """Return each row's exposure, which only a model of counts takes."""
    if exposure is not None and fit.family.kind != "count":
        raise ValueError(
            f"An exposure multiplies the mean of a count, but this fit's family is "
            f"{fit.family.name}. Leave it out, or fit with family='counts'."
        )
    return read_exposure(exposure, np.ones(n_rows, bool))


def scored_rows(
    fit: Posterior, inputs: np.ndarray, y: Any, exposure: Any, censored: Any
) -> Observations:
    """Return encoded rows with their observed y."""
    labels, family, count = fit.job.labels, fit.family, len(inputs)
    y = read_target(labels.numbers(y) if labels else y, count, missing_allowed=False)
    if family.kind == "count":
        family.check_target(y)
    sides = read_censored(censored, np.ones(count, bool))
    if sides is not None and sides.any() and family.kind != "measurement":
        raise ValueError(f"The {family.name} family cannot be censored. Leave `censored` out.")
    return Observations(inputs, y, None, new_exposure(fit, exposure, count), sides)
