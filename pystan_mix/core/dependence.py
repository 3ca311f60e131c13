"""How much less held-out rows tell when they come in clusters: groups, or one forecast's rows."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri


class Dependence(NamedTuple):
    """Design effects (Kish 1965): so many rows tell only as much as one independent row."""

    of_errors: float = 1.0  # for a test of where the forecasts lie
    of_sizes: float = 1.0  # for a test of how wide they are

    @classmethod
    def of(cls, pit: np.ndarray, clusters: np.ndarray | None) -> Self:
        """Estimate them from the forecasts' PIT values, and each row's cluster, if it has one."""
        if clusters is None:
            return cls()
        labels = np.unique(clusters, return_inverse=True)[1]
        scores = ndtri(np.clip(pit, 1e-3, 1 - 1e-3))
        others = (
            np.square(np.bincount(labels)).sum() / len(labels) - 1
        )  # in a typical row's cluster
        if not (others and scores.any()):
            return cls()
        inflation = np.square(np.bincount(labels, scores)).sum() / np.square(scores).sum()
        correlation = float(np.clip((inflation - 1) / others, 0, 1))
        # The squares of two normal errors have the square of their correlation.
        return cls(1 + others * correlation, 1 + others * correlation**2)


INDEPENDENT = Dependence()
