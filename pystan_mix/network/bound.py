"""The bound on the rows' slopes, which makes the coupling's rho finite beyond the paper's model."""

import numpy as np

from pystan_mix.core.family import Values
from pystan_mix.core.likelihood import Likelihood


def steepest_slope(
    likelihood: Likelihood, given: Values, beside: np.ndarray | float, reach: float
) -> float | None:
    """Return max_i weight_i |g_i'|, where f cannot leave `beside` ± `reach` but for its known part.

    It is None unless each row's log density g_i is concave in a single f, and has such a bound.
    """
    family = likelihood.family
    if family.outputs > 1 or likelihood.censored.any():
        return None
    middle = likelihood.shift[0] + beside
    bounds = family.slope_bound(
        likelihood.y, middle - reach, middle + reach, likelihood.with_trials(given)
    )
    return None if bounds is None else float(np.max(likelihood.weights * bounds))
