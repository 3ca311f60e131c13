"""Several classes in no order."""

import numpy as np
from scipy.special import log_softmax

from pystan_mix.core.family import Function, Values
from pystan_mix.families.label import LOG_ODDS, Label


class Categorical(Label):
    """Each class has a latent function, so that the prior treats them all alike."""

    name = "categorical"
    code = 7

    @property
    def functions(self) -> tuple[Function, ...]:
        return (LOG_ODDS,) * self.n_classes

    def log_probabilities(self, f: np.ndarray, given: Values) -> np.ndarray:
        return log_softmax(f, axis=0)

    def information(self, y: np.ndarray, f: np.ndarray, given: Values) -> np.ndarray:
        probabilities = self.probabilities(f, given)
        return probabilities[:, None] * (np.eye(len(f))[..., None] - probabilities)
