"""The prior of the linear trend."""

import numpy as np

from pystan_mix.core.family import Family

# The sd of an input's effect over one of its own sds, and that of all the inputs' together. A log
# odds or a log rate ranges more widely than a standardised y, and a log noise less.
_EFFECTS = {
    "measurement": (1.0, 2.0),
    "count": (1.5, 3.0),
    "label": (1.5, 3.0),
    "noise": (0.5, 1.0),
}
_INTERCEPT = 2.5


def line_sds(inputs: np.ndarray, family: Family) -> np.ndarray:
    """Return the prior sd of the intercept and of each slope, (1 + input, output)."""
    # A rare level has a tiny sd, and would be allowed any effect at all.
    spreads = np.maximum(inputs.std(axis=0), np.ptp(inputs, axis=0) / 4)
    spreads = np.where(spreads > 0, spreads, np.maximum(np.abs(inputs[0]), 1))
    columns = []
    for output in range(family.outputs):
        each, together = _EFFECTS["noise" if output and family.varying else family.kind]
        slopes = min(each, together / np.sqrt(max(len(spreads), 1))) / spreads
        columns.append(np.r_[np.linalg.norm([_INTERCEPT, *slopes * inputs.mean(axis=0)]), slopes])
    return np.column_stack(columns)
