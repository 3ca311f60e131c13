"""How well probabilities put the rows of a class before the others."""

from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

# With a smaller share, a fit that never names a class is right nearly as often as a good one.
_RARE = 0.2


def has_rare_class(y: np.ndarray, probabilities: Any) -> bool:
    """Tell whether there are two classes, of which one is seen but is rare."""
    is_pair = probabilities is not None and probabilities.shape[1] == 2
    return is_pair and bool(0 < min(y.mean(), 1 - y.mean()) < _RARE)


def rarer_class(y: np.ndarray, probabilities: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return which rows are of the rarer of two classes, and each row's chance of it."""
    code = int(y.mean() < 0.5)
    return y == code, probabilities[:, code]


def with_ties(predictions: np.ndarray) -> np.ndarray:
    """Drop the last bits, in which BLAS leaves the predictions of equal rows unequal."""
    fractions, exponents = np.frexp(predictions)
    return np.ldexp(fractions.round(10), exponents)


def ranking_scores(
    y: np.ndarray, probabilities: np.ndarray, weights: np.ndarray | None = None
) -> dict[str, float]:
    """Return those of the second of two classes, or else their mean over the classes that are seen.

    Each class is set against all the others. Rows of a single class have neither score.
    """
    seen = np.unique(y).astype(int)
    codes = [1] if probabilities.shape[1] == 2 else seen
    probabilities = with_ties(probabilities)
    scores = {}
    for name, score in (("auc", roc_auc_score), ("average_precision", average_precision_score)):
        scores[name] = np.nan
        if len(seen) > 1:
            each = [
                score(y == code, probabilities[:, code], sample_weight=weights) for code in codes
            ]
            scores[name] = float(np.mean(each))
    return scores
