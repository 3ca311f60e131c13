"""Classes in order: the proportional-odds model (McCullagh 1980)."""

from typing import Any

import numpy as np
from scipy.special import log_expit

from pystan_mix.core.family import Values
from pystan_mix.core.priors import Parameter
from pystan_mix.families.label import Label
from pystan_mix.tables.names import listed
from pystan_mix.words import warn


class Ordinal(Label):
    """The class is where f plus a logistic error falls among cutpoints, which average 0."""

    name = "ordinal"
    code = 8
    looser = "categorical"

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        # A gap of 4 / classes gives the middle ones about their share of a logistic law.
        middle_classes = range(1, self.n_classes - 1)
        return tuple(Parameter(f"gap_{code}", 4 / self.n_classes) for code in middle_classes)

    def check_classes(self, names: list[Any], ordered: bool) -> None:
        if not ordered and len(names) > 2 and isinstance(names[0], str):
            warn(
                f"The classes are taken in alphabetical order: {listed(names)}. For another, give "
                "y as an ordered pandas category, or use --levels.",
                stacklevel=7,
            )

    def log_probabilities(self, f: np.ndarray, given: Values) -> np.ndarray:
        gaps = [given[f"gap_{code}"] for code in range(1, self.n_classes - 1)]
        cuts = np.cumsum(np.broadcast_arrays(0.0, *gaps), axis=0)
        cuts = cuts - cuts.mean(axis=0)
        # Between cutpoints a and b: expit(f - a) expit(b - f) (1 - exp(a - b)).
        logs = np.zeros((self.n_classes, *np.broadcast_shapes(f[0].shape, cuts.shape[1:])))
        for code, cut in enumerate(cuts):
            below = log_expit(cut - f[0])
            logs[code] += below
            logs[code + 1] += below + (f[0] - cut)
        for code, gap in enumerate(gaps, 1):
            logs[code] += np.log(-np.expm1(-gap))
        return logs
