"""What the families of labels share: y is the number of a class, from 0."""

import numpy as np

from pystan_mix.core.family import CLASSES, Family, Function, Values

# Log odds range more widely than a standardised measurement.
LOG_ODDS = Function("log odds", effect_sd=1.5, all_effects_sd=3.0)


class Label(Family):
    """The base of the families of labels. A subclass gives `log_probabilities`."""

    support = CLASSES

    @property
    def functions(self) -> tuple[Function, ...]:
        return (LOG_ODDS,)

    def log_density(self, y: np.ndarray, f: np.ndarray, given: Values) -> np.ndarray:
        by_class = self.log_probabilities(f, given)
        classes = np.broadcast_to(y, by_class.shape[1:]).astype(int)
        return np.take_along_axis(by_class, classes[None], 0)[0]

    def tail(self, y: np.ndarray, f: np.ndarray, given: Values, upper: bool = False) -> np.ndarray:
        in_tail = [
            np.where((code > y) == upper, probability, 0)
            for code, probability in enumerate(self.probabilities(f, given))
        ]
        return np.sum(in_tail, axis=0)

    def mean(self, f: np.ndarray, given: Values) -> np.ndarray:
        return np.tensordot(np.arange(self.n_classes), self.probabilities(f, given), 1)

    def draw(self, rng: np.random.Generator, f: np.ndarray, given: Values) -> np.ndarray:
        below = np.cumsum(self.probabilities(f, given), axis=0)[:-1]
        return (below <= rng.random(f[0].shape)).sum(axis=0)
