"""What the families of counts share: y is a whole number, and f is the log of its mean."""

import numpy as np

from pystan_mix.core.family import COUNTS, Family, Function, Values, refuse_target
from pystan_mix.core.rows import Rows
from pystan_mix.tables.row_values import LARGEST_COUNT
from pystan_mix.tables.target_scale import TargetScale

LARGEST_DRAWN_MEAN = 1e18  # NumPy draws 64-bit integers


class Count(Family):
    """The base of the families of counts."""

    support = COUNTS
    accepts = frozenset({"exposure", "zeros"})

    @property
    def functions(self) -> tuple[Function, ...]:
        # A log rate ranges more widely than a standardised measurement.
        return (Function("log mean", effect_sd=1.5, all_effects_sd=3.0),)

    def check_target(self, y: np.ndarray, trials: np.ndarray | None = None) -> None:
        outside = (y < 0) | (y > LARGEST_COUNT) | (np.abs(y - np.round(y)) > 0)
        why = f"the {self.name} family is for whole numbers from 0 to {LARGEST_COUNT:,}"
        cure = "For a rate, give the count as y and its denominator as the exposure."
        refuse_target(y, outside, why, f"{cure} Otherwise use family='auto'.")

    def scaling(self, rows: Rows, name: str) -> TargetScale:
        weights = 1 if rows.weights is None else rows.weights
        exposure = np.ones(len(rows)) if rows.exposure is None else rows.exposure
        # Half a count keeps the rate of a table of zeros finite.
        rate = (np.sum(weights * rows.y) + 0.5) / np.sum(weights * exposure)
        return TargetScale(name, float(np.log(rate)))

    def linked(self, y: np.ndarray) -> np.ndarray:
        return np.sqrt(y)

    def mean(self, f: np.ndarray, given: Values) -> np.ndarray:
        return np.exp(np.minimum(f[0], 300))  # so that its square is finite
