"""What trees are grown on for each kind of y, and how their sum becomes a family's f."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import log_softmax, logit

from pystan_mix.core.family import Family
from pystan_mix.core.rows import Rows

# No leaf proves that a class or an amount is impossible, so each mean is raised by about this.
_FLOOR = 0.002


@dataclass(frozen=True)
class Response:
    """Trees are grown on (y - centre) / unit, where y is that of one trial or unit of exposure."""

    link: str  # "identity", "log", "logit" or "softmax"
    centre: float = 0.0
    unit: float = 1.0

    @classmethod
    def of(cls, family: Family, rows: Rows) -> Self:
        y = rows.y_per_unit
        size = float(np.abs(y).max()) or 1.0  # in which no square overflows
        if family.n_classes:
            return cls("softmax" if family.n_classes > 2 else "logit")
        if family.support.multiplicative:
            return cls("log", unit=size * float(np.mean(y / size)) or 1.0)
        if family.support.lowest == 0:
            return cls("logit")
        return cls("identity", float(np.median(y)), size * float(np.std(y / size)) or 1.0)

    def values(self, rows: Rows) -> np.ndarray:
        return (rows.y_per_unit - self.centre) / self.unit

    def linked(self, means: np.ndarray) -> np.ndarray:
        """Put means of those values, or the classes' probabilities, on the link's scale."""
        if self.link == "identity":
            return means
        if self.link == "logit":
            return logit((means + _FLOOR / 2) / (1 + _FLOOR))
        if self.link == "log":
            return np.log(means + _FLOOR)
        return log_softmax(np.log(means + _FLOOR / means.shape[1]), axis=1)
