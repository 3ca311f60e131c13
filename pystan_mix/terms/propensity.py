"""A row's chance of having one level of a two-level column, as the other inputs give it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from pystan_mix.core.rows import Rows
from pystan_mix.terms.covariance import Covariance
from pystan_mix.terms.of_inputs import OfInputs


@dataclass(frozen=True, eq=False)
class Propensity(OfInputs):
    """Its one column is that chance, centred and scaled. The chance itself is learned beforehand.

    A prior that shrinks f hands what f misses to any treatment that goes with it. This column takes
    that part instead (Hahn, Murray & Carvalho 2020).
    """

    kind = "propensity"

    others: np.ndarray  # the positions of the inputs that it reads
    # Its log odds are a line, plus squared exponentials about some points.
    line: np.ndarray  # (1 + input,)
    points: np.ndarray  # (point, input)
    heights: np.ndarray  # (point,)
    length_scales: np.ndarray  # (1, input)
    average: float = 0.0
    prior_sd: float = 1.0  # of the change in f, between chances of 0 and 1

    @property
    def width(self) -> int:
        return 1

    def chances(self, rows: Rows) -> np.ndarray:
        x = self.standardised(rows.inputs[:, self.others])
        kernel = Covariance("squared_exponential", self.length_scales, np.ones(1))
        return expit(self.line[0] + x @ self.line[1:] + kernel(x, self.points) @ self.heights)

    def columns(self, rows: Rows) -> np.ndarray:
        return self.prior_sd * (self.chances(rows) - self.average)[:, None]
