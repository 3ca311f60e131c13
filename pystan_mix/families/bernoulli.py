"""Two classes."""

from typing import Any

import numpy as np
from scipy.special import log_expit

from pystan_mix.core.family import Values
from pystan_mix.core.rows import Rows
from pystan_mix.families.label import Label
from pystan_mix.tables.target_scale import TargetScale


class Bernoulli(Label):
    """f is the log odds of the second class."""

    name = "bernoulli"
    code = 6

    def check_classes(self, names: list[Any], ordered: bool) -> None:
        if len(names) != 2:
            raise ValueError(
                f"family={self.name!r} is for two classes, and y has {len(names)}. Use "
                "'categorical', or 'ordinal' if they are in order."
            )

    def scaling(self, rows: Rows, name: str) -> TargetScale:
        first, second = np.bincount(rows.y.astype(int), rows.weights, 2) + 0.5
        return TargetScale(name, float(np.log(second / first)))

    def log_probabilities(self, f: np.ndarray, given: Values) -> np.ndarray:
        of_likelier = -np.log1p(np.exp(-np.abs(f[0])))
        return of_likelier + np.minimum([-f[0], f[0]], 0)

    def log_density(self, y: np.ndarray, f: np.ndarray, given: Values) -> np.ndarray:
        return log_expit((2 * y - 1) * f[0])

    def slope_bound(
        self, y: np.ndarray, lowest: np.ndarray, highest: np.ndarray, given: Values
    ) -> np.ndarray:
        return np.ones_like(highest)  # the slope is y less its probability
