"""What the families of measurements, of counts and of labels each have in common."""

from typing import Any

import numpy as np

from pystan_mix.core.family import Family, Values, refuse_target
from pystan_mix.core.observations import Observations
from pystan_mix.tables.target_scale import TargetScale

_LARGEST_COUNT = 2**31 - 1  # of Stan's integers
_MOST_LOG_NOISE = 100.0  # either way, so that its square is finite and above zero


def finite_exp(x: np.ndarray) -> np.ndarray:
    """Return exp(x), positive and finite however far a row is extrapolated."""
    return np.exp(np.clip(x, -700, 700))


class Measurement(Family):
    """f places y, or its logarithm, and a noise spreads it."""

    kind = "measurement"

    def priors(self) -> dict[str, tuple[float, float]]:
        return {"noise": (0.5, 1.5)}

    def noise(self, f: np.ndarray, given: Values) -> Any:
        if len(f) == 1:
            return given["noise"]
        return given["noise"] * np.exp(np.clip(f[1], -_MOST_LOG_NOISE, _MOST_LOG_NOISE))

    def scaling(self, rows: Observations, name: str) -> TargetScale:
        return TargetScale.fit(rows.y, name)

    def standardised(self, y: np.ndarray, target: TargetScale) -> np.ndarray:
        return target.apply(y)

    def in_units(self, f: np.ndarray, given: Values, target: TargetScale) -> tuple[Any, Values]:
        return target.restore(f[:1]), {**given, "noise": target.spread * self.noise(f, given)}

    def mean(self, f: np.ndarray, given: Values) -> np.ndarray:
        return f[0]

    def standard_information(self, given: Values) -> tuple[Any, Any]:
        """Return Fisher's information about the location and the log scale, at unit noise."""
        return 1.0, 2.0

    def information(self, f: np.ndarray, given: Values) -> np.ndarray:
        location, scale = self.standard_information(given)
        found = np.zeros((len(f), *f.shape))
        found[0, 0], found[1:, 1:] = location / np.square(self.noise(f, given)), scale
        return found


class Count(Family):
    """y is a whole number, and f is the log of its mean."""

    kind = "count"

    def check_target(self, y: np.ndarray) -> None:
        outside = (y < 0) | (y > _LARGEST_COUNT) | (np.abs(y - np.round(y)) > 0)
        why = f"the {self.name} family is for whole numbers from 0 to {_LARGEST_COUNT:,}"
        cure = "For a rate, give the count as y and its denominator as the exposure."
        refuse_target(y, outside, why, f"{cure} Otherwise use family='lognormal' or 'normal'.")

    def scaling(self, rows: Observations, name: str) -> TargetScale:
        weights = 1 if rows.weights is None else rows.weights
        exposure = np.ones(len(rows)) if rows.exposure is None else rows.exposure
        # Half a count keeps the rate of a table of zeros finite.
        return TargetScale(
            name, float(np.log((np.sum(weights * rows.y) + 0.5) / np.sum(weights * exposure)))
        )

    def mean(self, f: np.ndarray, given: Values) -> np.ndarray:
        return np.exp(np.minimum(f[0], 300))  # so that its square is finite


class Label(Family):
    """y is the number of a class, from 0. A subclass gives `log_probabilities`."""

    kind = "label"

    def log_probabilities(self, f: np.ndarray, given: Values) -> np.ndarray:
        """Return each class's log probability, along the first axis."""
        raise NotImplementedError

    def probabilities(self, f: np.ndarray, given: Values) -> np.ndarray:
        return np.exp(self.log_probabilities(f, given))

    def log_density(self, y: np.ndarray, f: np.ndarray, given: Values) -> np.ndarray:
        each = self.log_probabilities(f, given)
        return np.take_along_axis(each, np.broadcast_to(y, each.shape[1:])[None].astype(int), 0)[0]

    def tail(self, y: np.ndarray, f: np.ndarray, given: Values, upper: bool = False) -> np.ndarray:
        each = enumerate(self.probabilities(f, given))
        return np.sum([probability * ((code > y) == upper) for code, probability in each], axis=0)

    def mean(self, f: np.ndarray, given: Values) -> np.ndarray:
        return np.tensordot(np.arange(self.n_classes), self.probabilities(f, given), 1)

    def draw(self, rng: np.random.Generator, f: np.ndarray, given: Values) -> np.ndarray:
        below = np.cumsum(self.probabilities(f, given), axis=0)[:-1]
        return (below <= rng.random(f[0].shape)).sum(axis=0)
