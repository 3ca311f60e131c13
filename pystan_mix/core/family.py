"""What a family is: the law of y given a row's latent values."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

# Parameters by name. Each broadcasts against f[0], as y does.
Values = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Family:
    """The base of the families. The first axis of `f` runs over a row's latent functions."""

    name: ClassVar[str]

    def log_density(self, y: np.ndarray, f: np.ndarray, given: Values) -> np.ndarray:
        """Return the log density of y, or its log probability."""
        raise NotImplementedError

    def tail(self, y: np.ndarray, f: np.ndarray, given: Values, upper: bool = False) -> np.ndarray:
        """Return P(Y <= y) or, if `upper`, P(Y > y). Each is accurate where it is small."""
        raise NotImplementedError

    def quantile(self, tail: float, f: np.ndarray, given: Values, upper: bool) -> np.ndarray:
        """Return the y that has so much in that tail."""
        raise NotImplementedError

    def mean(self, f: np.ndarray, given: Values) -> np.ndarray:
        """Return the mean of y."""
        raise NotImplementedError

    def sd(self, f: np.ndarray, given: Values) -> np.ndarray:
        """Return the standard deviation of y, whose square might overflow."""
        raise NotImplementedError
