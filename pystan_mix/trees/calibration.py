"""Turn the trees' log odds into ones that come true, by two numbers from held-out rows.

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


def learned(log_odds: np.ndarray, rows: Rows) -> np.ndarray:
    """Return the factor and the share at their posterior's mode, and each class's frequency."""
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights / rows.weights.mean()
    classes = rows.y.astype(int)
    counts = np.bincount(classes, weights, max(log_odds.shape[1], 2)) + 0.5

    def numbers_at(point: np.ndarray) -> np.ndarray:
        return np.r_[np.exp(point[0]), expit(point[1]), counts / counts.sum()]

    def loss(point: np.ndarray) -> float:
        own = _probabilities(log_odds, numbers_at(point))[np.arange(len(rows)), classes]
        return np.square((point - _MEANS) / _SDS).sum() / 2 - weights @ np.log(own)

    bounds = _MEANS[:, None] + np.outer(_SDS, [-4, 4])
    return numbers_at(optimize.minimize(loss, _MEANS, bounds=bounds).x)


def calibrated(log_odds: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Take and return (row, class), or for two classes only the second's log odds."""
    logs = np.log(_probabilities(log_odds, numbers))
    return logs if log_odds.shape[1] > 1 else np.diff(logs, axis=1)


def _probabilities(log_odds: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    factor, share, *frequencies = numbers
    if log_odds.shape[1] == 1:
        log_odds = np.column_stack([np.zeros(len(log_odds)), log_odds])
    return (1 - share) * softmax(factor * log_odds, axis=1) + share * np.array(frequencies)
