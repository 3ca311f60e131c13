"""Turn the trees' log odds into probabilities that come true, by two numbers from held-out rows.

One is a factor on the log odds (Platt 1999). The other is the share of rows whose label has nothing
to do with the inputs. Without it, a few such rows would keep all the probabilities timid.
"""

import numpy as np
from scipy import optimize
from scipy.special import expit, logit, softmax

from pystan_mix.core.rows import Rows

# The priors of the factor's logarithm and of the share's log odds.
_MEANS = np.array([0.0, logit(0.005)])
_SDS = np.array([0.5, 2.0])


def calibrated(linked: np.ndarray, frequencies: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the probabilities, (row, class). Two classes have only the second's log odds."""
    factor, share = values
    if linked.shape[1] == 1:
        linked = np.column_stack([np.zeros(len(linked)), linked])
    return (1 - share) * softmax(factor * linked, axis=1) + share * frequencies


def best_values(linked: np.ndarray, frequencies: np.ndarray, rows: Rows) -> np.ndarray:
    """Return the factor and the share at their posterior's mode."""
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights / rows.weights.mean()
    observed = np.arange(len(rows)), rows.y.astype(int)

    def values_at(point: np.ndarray) -> np.ndarray:
        return np.array([np.exp(point[0]), expit(point[1])])

    def loss(point: np.ndarray) -> float:
        probabilities = calibrated(linked, frequencies, values_at(point))[observed]
        return np.square((point - _MEANS) / _SDS).sum() / 2 - weights @ np.log(probabilities)

    bounds = _MEANS[:, None] + np.outer(_SDS, [-4, 4])
    return values_at(optimize.minimize(loss, _MEANS, bounds=bounds).x)
