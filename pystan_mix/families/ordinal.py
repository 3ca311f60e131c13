"""Classes in order: the proportional-odds model (McCullagh 1980)."""

import numpy as np
from scipy.special import log_expit

from pystan_mix.core.family import Values
from pystan_mix.families.kinds import Label


class Ordinal(Label):
    """The class is where f plus a logistic error falls among cutpoints, which average 0."""

    name, code = "ordinal", 8

    def priors(self) -> dict[str, tuple[float, float]]:
        # A gap of 4 / classes gives the middle ones about their share of a logistic law.
        return {f"gap_{c}": (4 / self.n_classes, 1.5) for c in range(1, self.n_classes - 1)}

    def log_probabilities(self, f: np.ndarray, given: Values) -> np.ndarray:
        gaps = [given[name] for name in self.priors()]
        cuts = np.cumsum(np.broadcast_arrays(0.0, *gaps), axis=0)
        cuts = cuts - cuts.mean(axis=0)
        # Between cutpoints a and b: expit(f - a) expit(b - f) (1 - exp(a - b)).
        found = np.zeros((self.n_classes, *np.broadcast_shapes(f[0].shape, cuts.shape[1:])))
        for place, cut in enumerate(cuts):
            below = log_expit(cut - f[0])
            found[place] += below
            found[place + 1] += below + (f[0] - cut)
        for place, gap in enumerate(gaps, 1):
            found[place] += np.log(-np.expm1(-gap))
        return found
