"""The prior that keeps many length scales from overfitting.

The log of each is its own median's, plus a normal shift that all share, plus a departure with
Student's tails. So inputs of which the rows say little keep together, and one that plainly matters
more or less than the others can still leave them.
"""

import numpy as np

from pystan_mix.solvers.climbing import Curved

# With a wider shift, a rough term could shorten all its scales at once and pass for the noise.
_SHIFT_SD = 0.75
_DEPARTURE = 0.4  # its scale, among many inputs
_DEGREES = 3
_REWEIGHTINGS = 30  # by which the best shift is found


def typical_length(n_inputs: int) -> float:
    """Return the prior's median, in spreads. Two typical rows then stay correlated for any d."""
    return float(np.sqrt(max(n_inputs, 1)))


def median_lengths(x: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """Return the prior's median for each input of x, in its units."""
    # A rare level has a tiny sd, and its rows would be unlike all the others.
    has_two_values = ((x == x.min(axis=0)) | (x == x.max(axis=0))).all(axis=0)
    spreads = np.where(has_two_values, np.maximum(spreads, np.ptp(x, axis=0) / 2), spreads)
    return typical_length(len(spreads)) * spreads


def log_prior(logs: np.ndarray) -> Curved:
    """Return that of the logs of the length scales over their medians, at the best shift."""
    scale = _DEPARTURE + 2 / max(len(logs), 1) ** 2  # one or two inputs cannot overfit
    # Student's t is a normal whose precision falls with the departure (Lange et al. 1989).
    precisions = np.full(len(logs), scale**-2)
    for _ in range(_REWEIGHTINGS):
        shift = precisions @ logs / (precisions.sum() + _SHIFT_SD**-2)
        squares = np.square(logs - shift)
        precisions = (_DEGREES + 1) / (_DEGREES * scale**2 + squares)
    of_departures = (_DEGREES + 1) * np.log1p(squares / (_DEGREES * scale**2)).sum()
    height = -(of_departures + (shift / _SHIFT_SD) ** 2) / 2
    shared = np.outer(precisions, precisions) / (precisions.sum() + _SHIFT_SD**-2)
    information = np.diag(precisions) - shared
    return Curved(float(height), -information @ logs, information)
