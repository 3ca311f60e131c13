"""From what trees say of a row to the law of its y, by a line that held-out rows have fitted.

Trees pull a small effect towards zero. So the line has some inputs beside their forecast, and gives
back what the held-out rows still show of those, as in Chernozhukov et al. (2018).
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import xarray as xr

from pystan_mix.core.model import Model
from pystan_mix.core.predictive import Predictive
from pystan_mix.core.rows import Rows
from pystan_mix.gp.learning import learn
from pystan_mix.gp.prior import LINEAR
from pystan_mix.trees import calibration

# Each input in the line costs about half a nat, in all.
_ROWS_PER_INPUT = 20
_MOST_TREATMENTS = 5
_FEWEST_AT_LEVEL = 25


@dataclass(frozen=True, eq=False)
class Adjustment:
    """For more than two classes there is no line, and the probabilities are only calibrated."""

    model: Model
    inputs: np.ndarray  # the places of those in the line
    coefficients: np.ndarray
    values: np.ndarray  # of the family's parameters
    calibrating: np.ndarray  # for labels: see `calibration`

    @classmethod
    def learned(cls, stated: Model, rows: Rows, forecasts: np.ndarray) -> tuple[Self, np.ndarray]:
        """Take linked forecasts of rows that were held out. Return also f with each left out."""
        none = np.zeros(0)
        has_labels = bool(stated.family.n_classes)
        calibrating = calibration.learned(forecasts, rows) if has_labels else none
        bare = cls(stated, _worth_adjusting(rows, has_labels), none, none, calibrating)
        regressors = bare.regressors(rows, forecasts)
        if not bare.has_line:
            return bare, regressors.inputs.T
        line = learn(stated, regressors, LINEAR).fit
        own = line.model.likelihood(replace(regressors, weights=rows.weights_of_one))
        left_out, _ = line.left_out(line.design, own)
        adjustment = replace(
            bare, model=line.model, coefficients=line.coefficients, values=line.values
        )
        return adjustment, left_out

    def dataset(self) -> xr.Dataset:
        """Return all its fields but the model, as a group of a DataTree."""
        return xr.Dataset(
            {
                "inputs": ("input", self.inputs),
                "coefficients": ("term", self.coefficients),
                "values": ("scalar", self.values),
                "calibrating": ("number", self.calibrating),
            }
        )

    def latent(self, rows: Rows, forecasts: np.ndarray) -> np.ndarray:
        """Return f, (output, row), from the trees' linked forecasts."""
        regressors = self.regressors(rows, forecasts)
        if not self.has_line:
            return regressors.inputs.T
        return self.model.design(regressors).values(self.coefficients)

    def law(self, rows: Rows, f: np.ndarray) -> Predictive:
        """The noise was learned from held-out rows, so it already holds the doubt about f."""
        no_doubt = np.zeros((len(rows), 1)) if self.model.family.absorbs_variance else None
        return self.model.law(rows, f[..., None], self.model.given(self.values), variance=no_doubt)

    @property
    def has_line(self) -> bool:
        return self.model.family.n_classes <= 2

    def regressors(self, rows: Rows, forecasts: np.ndarray) -> Rows:
        """Return the rows with the line's inputs or, if there is none, with f in their place."""
        if len(self.calibrating):
            forecasts = calibration.calibrated(forecasts, self.calibrating)
        if not self.has_line:
            return rows.with_inputs(forecasts)
        return rows.with_inputs(np.column_stack([forecasts, rows.inputs[:, self.inputs]]))


def _worth_adjusting(rows: Rows, has_labels: bool) -> np.ndarray:
    """Return every input if the rows can afford that, or else the likeliest treatments."""
    x = rows.inputs
    if not has_labels and len(x) >= _ROWS_PER_INPUT * x.shape[1]:
        return np.arange(x.shape[1])
    at_ends = np.array([(x == x.min(axis=0)).sum(axis=0), (x == x.max(axis=0)).sum(axis=0)])
    at_rarer_level = np.where(at_ends.sum(axis=0) == len(x), at_ends.min(axis=0), 0)
    most_even = np.argsort(-at_rarer_level, kind="stable")[:_MOST_TREATMENTS]
    return most_even[at_rarer_level[most_even] >= _FEWEST_AT_LEVEL]
