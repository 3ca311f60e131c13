"""Several classes in no order."""

import numpy as np
from scipy.special import log_softmax

from pystan_mix.core.family import Values
from pystan_mix.families.kinds import Label


class Categorical(Label):
    """Each class has a latent function, so that the prior treats them all alike."""

    name, code = "categorical", 7

    @property
    def outputs(self) -> int:
        return self.n_classes

    def log_probabilities(self, f: np.ndarray, given: Values) -> np.ndarray:
        return log_softmax(f, axis=0)

    def information(self, f: np.ndarray, given: Values) -> np.ndarray:
        each = self.probabilities(f, given)
        return each[:, None] * (np.eye(len(f))[..., None] - each)
