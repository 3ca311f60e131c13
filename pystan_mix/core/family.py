"""What a family is: the law of y given a row's latent values."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from pystan_mix.core.observations import Observations
from pystan_mix.tables.target_scale import TargetScale

# Parameters by name. Each broadcasts against f[0], as y does.
Values = Mapping[str, Any]


@dataclass(frozen=True)
class Family:
    """The base of the families. The first axis of `f` runs over a row's latent functions."""

    name: ClassVar[str]
    code: ClassVar[int]  # its place in `stan/families.stanfunctions`
    kind: ClassVar[Literal["measurement", "count", "label"]]
    # The family of log y, if that is easier to work with.
    of_logarithm: ClassVar["Family | None"] = None
    # Whether y is a measurement above zero, and f is on the scale of its logarithm.
    positive: ClassVar[bool] = False
    # Whether the fit finds the mean of y even if the shape is wrong (Gourieroux et al. 1984).
    aims_at_mean: ClassVar[bool] = True
    # Whether a normal doubt about f merely adds to the noise.
    absorbs_variance: ClassVar[bool] = False

    varying: bool = False  # f[1] is then the log of a factor on the noise
    n_classes: int = 0

    @property
    def outputs(self) -> int:
        """How many latent functions a row has."""
        return 1 + self.varying

    def priors(self) -> dict[str, tuple[float, float]]:
        """Return the median and the log sd of each positive parameter, in Stan's order."""
        return {}

    def check_target(self, y: np.ndarray) -> None:
        """Refuse a y outside the support. NaN marks a gap."""

    def scaling(self, rows: Observations, name: str) -> TargetScale:
        """Return the map from the model's f[0] to that of y's own units."""
        return TargetScale(name)

    def standardised(self, y: np.ndarray, target: TargetScale) -> np.ndarray:
        """Return y on the model's scale."""
        return y

    def in_units(self, f: np.ndarray, given: Values, target: TargetScale) -> tuple[Any, Values]:
        """Return f and the parameters that describe y in its own units."""
        return target.restore(f), given

    def log_density(self, y: np.ndarray, f: np.ndarray, given: Values) -> np.ndarray:
        """Return the log density of y, or its log probability."""
        raise NotImplementedError

    def tail(self, y: np.ndarray, f: np.ndarray, given: Values, upper: bool = False) -> np.ndarray:
        """Return P(Y <= y) or, if `upper`, P(Y > y). Each is accurate where it is small."""
        raise NotImplementedError

    def log_tail(self, y: np.ndarray, f: np.ndarray, given: Values, side: Any) -> np.ndarray:
        """Return log P(Y > y) where `side` is 1, and log P(Y < y) where it is -1."""
        raise NotImplementedError

    def quantile(self, tail: float, f: np.ndarray, given: Values, upper: bool) -> np.ndarray:
        """Return the y that has so much in that tail. Only measurements need this."""
        raise NotImplementedError

    def mean(self, f: np.ndarray, given: Values) -> np.ndarray:
        """Return the mean of y."""
        raise NotImplementedError

    def sd(self, f: np.ndarray, given: Values) -> np.ndarray:
        """Return the standard deviation of y, whose square might overflow."""
        raise NotImplementedError

    def probabilities(self, f: np.ndarray, given: Values) -> np.ndarray:
        """Return each class's probability, along the first axis. Only labels need this."""
        raise NotImplementedError

    def draw(self, rng: np.random.Generator, f: np.ndarray, given: Values) -> np.ndarray:
        """Return a new y for each f."""
        raise NotImplementedError

    def information(self, f: np.ndarray, given: Values) -> np.ndarray | None:
        """Return Fisher's information about f, (output, output, row).

        None asks for the numerical second derivative, which suits one concave function.
        """
        return None

    def slope_bound(self, y: np.ndarray, highest: np.ndarray) -> np.ndarray | None:
        """Bound |d log p / df| for f up to `highest`, if log p is concave. It makes rho finite."""
        return None

    def log_likelihood(self, y: Any, censored: Any, f: np.ndarray, given: Values) -> np.ndarray:
        """Return the log density, or the log tail where `censored` is not 0."""
        found = self.log_density(y, f, given)
        if censored is not None and (cut := np.broadcast_to(censored != 0, found.shape)).any():

            def at_cut(values: Any) -> np.ndarray:
                return np.broadcast_to(values, found.shape)[cut]

            there = {name: at_cut(values) for name, values in given.items()}
            found[cut] = self.log_tail(
                at_cut(y), np.array([*map(at_cut, f)]), there, at_cut(censored)
            )
        return found


def refuse_target(y: np.ndarray, outside: np.ndarray, why: str, cure: str) -> None:
    """Name the first row, counted from 0, whose y a family cannot take."""
    if outside.any():
        row, more = int(outside.argmax()), int(outside.sum()) - 1
        others = f" So it is with {more:,} more." if more else ""
        raise ValueError(
            f"y is {y[row]:g} in row {row} (counting from 0), but {why}.{others} {cure}"
        )
