"""A sum of smooth curves, one for each input, for a function of which the rows tell little."""

from dataclasses import dataclass

import numpy as np

from pystan_mix.core.rows import Rows
from pystan_mix.terms.of_inputs import OfInputs

_BUMPS = 5  # in each curve
_ENDS = (0.02, 0.98)  # the quantiles of its first bump and its last


@dataclass(frozen=True, eq=False)
class Curves(OfInputs):
    """Its columns are Gaussian bumps."""

    kind = "curves"

    bumps: np.ndarray  # (bump, 3): its input, its place and its width

    @property
    def width(self) -> int:
        return len(self.bumps)

    def columns(self, rows: Rows) -> np.ndarray:
        inputs, places, widths = self.bumps.T
        x = self.standardised(rows.inputs)[:, inputs.astype(int)]
        return np.exp(-0.5 * np.square((x - places) / widths))


def bumps_at_quantiles(x: np.ndarray) -> np.ndarray:
    """Return the bumps of each input that has more values than a line can join."""
    bumps = []
    for index, values in enumerate(x.T):
        if len(np.unique(values)) <= 2:
            continue
        low, high = np.quantile(values, _ENDS)
        width = max(high - low, values.std()) / (_BUMPS - 1)
        for place in np.unique(np.quantile(values, np.linspace(*_ENDS, _BUMPS))):
            bumps.append((index, place, width))
    return np.reshape(bumps, (-1, 3))
