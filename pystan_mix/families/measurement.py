"""What the families of measurements share: f places y, or its logarithm, and a noise spreads it."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from pystan_mix.core.family import POSITIVE, REAL, Family, Function, Values, refuse_target
from pystan_mix.core.priors import Parameter
from pystan_mix.core.rows import Rows
from pystan_mix.tables.target_scale import TargetScale

NOISE = Parameter("noise", 0.5)  # its default prior, on the scale of the standardised y
_KNEE = 0.5  # below the log ceiling, where the link of a varying noise starts to level off
_MOST_LOG_FACTOR = 100.0  # either way, so that the noise's square is finite and above zero


def finite_exp(x: np.ndarray) -> np.ndarray:
    """Return exp(x), positive and finite however far a row is extrapolated."""
    return np.exp(np.clip(x, -700, 700))


class Measurement(Family):
    """The base of the families whose y is any real number."""

    support = REAL
    accepts = frozenset({"censored", "noise"})
    noise_parameter: ClassVar[str] = "noise"
    noise_power = 1.0
    location: ClassVar[Function] = Function("location", effect_sd=1.0, all_effects_sd=2.0)

    @property
    def functions(self) -> tuple[Function, ...]:
        if not self.varying:
            return (self.location,)
        log_factor = Function("noise", 0.5, 1.0, is_main=False, modifies=self.noise_parameter)
        return self.location, log_factor

    @property
    def shape_parameters(self) -> tuple[Parameter, ...]:
        """Any parameters that it has beside the noise's."""
        return ()

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.parameters_with(NOISE)

    def parameters_with(self, noise: Parameter) -> tuple[Parameter, ...]:
        # A power of a log-normal variable is log-normal.
        own = Parameter(
            self.noise_parameter,
            noise.centre ** (1 / self.noise_power),
            noise.log_sd / abs(self.noise_power),
            noise.learned,
        )
        return own, *self.shape_parameters

    def noise_of(self, given: Values) -> Any:
        value = given[self.noise_parameter]
        return value if self.noise_power == 1 else value**self.noise_power

    def with_noise(self, given: Values, noise: Any) -> Values:
        value = noise if self.noise_power == 1 else noise ** (1 / self.noise_power)
        return {**given, self.noise_parameter: value}

    def noise(self, f: np.ndarray, given: Values) -> Any:
        if len(f) == 1:
            return self.noise_of(given)
        log_factor, _ = self._bounded(f[1], given)
        return self.noise_of(given) * np.exp(log_factor)

    def _bounded(self, f: np.ndarray, given: Values) -> tuple[np.ndarray, Any]:
        """Return the log factor and its slope in f: `bounded` of `stan/families.stanfunctions`.

        The log of the noise is uncertain, so without a ceiling the mean of a log-normal y would
        have no finite average, and one wild draw would rule it.
        """
        slope = 1.0
        if self.most_noise is not None:
            knee = np.log(self.most_noise) - _KNEE - np.log(self.noise_of(given))
            if (f > knee).any():
                level = np.tanh(np.maximum(f - knee, 0) / _KNEE)
                f = np.minimum(f, knee) + _KNEE * level
                slope = 1 - np.square(level)
        return np.clip(f, -_MOST_LOG_FACTOR, _MOST_LOG_FACTOR), slope

    def noise_ceiling(self, rows: Rows) -> float:
        """Return a noise, in the units of y, beyond any that these encoded rows could show."""
        return 4 * float(rows.y.max() / 2 - rows.y.min() / 2)

    def bounded_for(self, rows: Rows, target: TargetScale) -> Self:
        if not self.varying:
            return self
        return replace(self, most_noise=self.noise_ceiling(rows) / target.spread or None)

    def scaling(self, rows: Rows, name: str) -> TargetScale:
        return TargetScale.fit(rows.y, name)

    def standardised(self, y: np.ndarray, target: TargetScale) -> np.ndarray:
        return target.apply(y)

    def centre_left(self, target: TargetScale) -> float:
        return 0.0

    def log_jacobian(self, y: np.ndarray, target: TargetScale) -> Any:
        return np.log(target.spread)

    def size(self, y: np.ndarray) -> float:
        """Return the root mean square, with wild values pulled in: near 1, unless scale=False."""
        squares = np.square(self.linked(y))
        most = 25 * np.quantile(squares, 0.9) or np.inf
        return float(np.sqrt(np.minimum(squares, most).mean())) or 1.0

    def in_units(self, f: np.ndarray, given: Values, target: TargetScale) -> tuple[Any, Values]:
        noise = target.spread * self.noise(f, given)
        return target.restore(f[:1]), self.with_noise(given, noise)

    def mean(self, f: np.ndarray, given: Values) -> np.ndarray:
        return f[0]

    def standard_information(self, noise: Any, given: Values) -> tuple[Any, Any]:
        """Return Fisher's information about the location, in noises, and about the log noise."""
        return 1.0, 2.0

    def information(self, y: np.ndarray, f: np.ndarray, given: Values) -> np.ndarray:
        noise = self.noise(f, given)
        about_location, about_log_noise = self.standard_information(noise, given)
        information = np.zeros((len(f), *f.shape))
        information[0, 0] = about_location / np.square(noise)
        if len(f) > 1:
            information[1, 1] = about_log_noise * self.squared_link_slope(f, given)
        return information

    def squared_link_slope(self, f: np.ndarray, given: Values) -> np.ndarray:
        """It is floored, so that a row at the noise's ceiling still limits Newton's step."""
        _, slope = self._bounded(f[1], given)
        return np.maximum(np.square(slope), 0.1)


class PositiveMeasurement(Measurement):
    """The base of the families whose y is above zero, with f on the scale of its logarithm."""

    support = POSITIVE
    accepts = Measurement.accepts | {"exposure", "zeros"}

    def check_target(self, y: np.ndarray, trials: np.ndarray | None = None) -> None:
        cure = (
            "If it stands for 'below some limit', give that limit with censored=-1. Otherwise use "
            "family='auto'."
        )
        if not (y < 0).any():
            cure = f"If it is a true zero, use zeros=True. {cure}"
        refuse_target(y, y <= 0, f"the {self.name} family is for numbers above zero", cure)

    def noise_ceiling(self, rows: Rows) -> float:
        """It is three times a straight line's typical miss in log y, and at least 1.5.

        A mean can grow as exp(noise² / 2), so a higher one lets doubt about the noise inflate it.
        """
        log_y = np.log(rows.y_per_unit)
        columns = np.c_[np.ones(len(rows)), rows.inputs]
        coefficients, _, rank, _ = np.linalg.lstsq(columns, log_y)
        misses = log_y - columns @ coefficients
        # One further row misses by the whole spread, since a wide table leaves no others.
        variance = (misses @ misses + log_y.var()) / (len(rows) - rank + 1)
        return max(1.5, 3 * float(np.sqrt(variance)))

    def scaling(self, rows: Rows, name: str) -> TargetScale:
        """y is only divided by its mean, so that the parameters keep their usual meaning."""
        return TargetScale(name, float(np.log(TargetScale.fit(rows.y_per_unit, name).centre)))

    def standardised(self, y: np.ndarray, target: TargetScale) -> np.ndarray:
        return finite_exp(target.apply(np.log(y)))

    def log_jacobian(self, y: np.ndarray, target: TargetScale) -> Any:
        return np.log(target.spread) + (np.log(y) - np.log(self.standardised(y, target)))

    def linked(self, y: np.ndarray) -> np.ndarray:
        return np.log(y)
