"""The linear trend: an intercept, and a slope for each input."""

from dataclasses import dataclass

import numpy as np

from pystan_mix.core.family import Function
from pystan_mix.core.rows import Rows
from pystan_mix.terms.of_inputs import OfInputs

_INTERCEPT_SD = 2.5  # at the inputs' means


@dataclass(frozen=True, eq=False)
class Line(OfInputs):
    """Its columns are 1 and x, each times the prior sd of its coefficient."""

    kind = "line"

    sds: np.ndarray  # (1 + input,)

    @property
    def width(self) -> int:
        return len(self.sds)

    def columns(self, rows: Rows) -> np.ndarray:
        return np.column_stack([np.ones(len(rows)), self.standardised(rows.inputs)]) * self.sds


def line_sds(x: np.ndarray, function: Function) -> np.ndarray:
    """Return the prior sd of the intercept and of each slope, for a function of these inputs."""
    # A rare level has a tiny sd, and would be allowed any effect at all.
    spreads = np.maximum(x.std(axis=0), np.ptp(x, axis=0) / 4)
    spreads = np.where(spreads > 0, spreads, np.maximum(np.abs(x[0]), 1))
    effect_sd = min(function.effect_sd, function.all_effects_sd / np.sqrt(max(len(spreads), 1)))
    slopes = effect_sd / spreads
    intercept = np.linalg.norm([_INTERCEPT_SD, *slopes * x.mean(axis=0)])
    return np.r_[intercept, slopes]
