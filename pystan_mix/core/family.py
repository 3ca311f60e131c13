"""What a family is: the law of y, given a row's latent functions and some named parameters."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from pystan_mix.core.priors import Parameter
from pystan_mix.core.rows import Rows
from pystan_mix.tables.target_scale import TargetScale

# A family's parameters by name, and any "trials" of the rows. Each broadcasts against f[0].
Values = Mapping[str, Any]


@dataclass(frozen=True)
class Support:
    """The values that y can take."""

    noun: str
    discrete: bool = False  # equal values of y are then ordinary data, and no sign of copies
    positive: bool = False  # y is above zero, but for any atom, and f is on the scale of its log
    multiplicative: bool = False  # a change in f multiplies the mean
    lowest: float = -np.inf
    highest: float = np.inf
    atoms: tuple[float, ...] = ()  # the bounds that have a probability, beside a density between

    @property
    def has_ties(self) -> bool:
        """Whether many rows may have the same y."""
        return self.discrete or bool(self.atoms)

    @property
    def is_open(self) -> bool:
        """Whether it has no atom and no top, so that f alone shifts or scales the whole of y."""
        return not self.atoms and self.highest == np.inf

    def pools_with(self, other: "Support") -> bool:
        """Tell whether their laws can be mixed. A probability cannot be added to a density."""
        return (self.discrete, self.atoms) == (other.discrete, other.atoms)


REAL = Support("measurements")
POSITIVE = Support("measurements", positive=True, multiplicative=True, lowest=0)
PROPORTIONS = Support("measurements", lowest=0, highest=1)
COUNTS = Support("counts", discrete=True, multiplicative=True, lowest=0)
SUCCESSES = Support("successes", discrete=True, lowest=0)
CLASSES = Support("labels", discrete=True)


@dataclass(frozen=True)
class Function:
    """One of a row's latent values. A model gives it a sum of terms."""

    name: str
    # The prior sd of an input's linear effect over one of its own sds, and of all the inputs'.
    effect_sd: float
    all_effects_sd: float
    # Rows tell far less about a function that is not a main one, so its flexible part is simpler.
    is_main: bool = True
    modifies: str | None = None  # a parameter of the family, which is then its intercept


@dataclass(frozen=True)
class Family:
    """The base of the families. The first axis of `f` runs over a row's `functions`."""

    name: ClassVar[str]
    code: ClassVar[int]  # its place in `stan/families.stanfunctions`
    support: ClassVar[Support]
    # Which of "censored", "exposure", "trials", "noise" and "zeros" a fit may give it.
    accepts: ClassVar[frozenset[str]] = frozenset()
    # The noise is this parameter to this power. It spreads y about f.
    noise_parameter: ClassVar[str | None] = None
    noise_power: ClassVar[float] = 0.0
    zeros: ClassVar[bool] = False  # whether its last function is the log odds of a zero
    # Whether the fit finds the mean of y even if the shape is wrong (Gourieroux et al. 1984).
    aims_at_mean: ClassVar[bool] = True
    is_concave: ClassVar[bool] = True  # in f[0], as a log density that may be censored
    # Whether a normal doubt about f merely adds to the noise.
    absorbs_variance: ClassVar[bool] = False
    # The family of log y, if that is easier to work with.
    of_logarithm: ClassVar["Family | None"] = None
    # The name of a family that drops one of this one's assumptions, and of the reverse.
    looser: ClassVar[str | None] = None
    stricter: ClassVar[str | None] = None
    # The nominal cost in Stan of each function of a row, and of a censored row.
    row_seconds: ClassVar[float] = 1.2e-8
    tail_seconds: ClassVar[float] = 2e-7

    varying: bool = False  # f[1] is then the log of a factor on the noise
    n_classes: int = 0
    most_noise: float | None = field(default=None, compare=False)  # on the model's scale

    @property
    def label(self) -> str:
        """Its name in a sentence."""
        return self.name

    def record(self) -> dict[str, Any]:
        """Return what a saved file keeps of it."""
        return {"name": self.name, **asdict(self)}

    # What a model needs to know of it.

    @property
    def functions(self) -> tuple[Function, ...]:
        raise NotImplementedError

    @property
    def outputs(self) -> int:
        """How many latent functions a row has."""
        return len(self.functions)

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """Its positive parameters with their default priors, in Stan's order."""
        return ()

    def given(self, values: Values) -> dict[str, Any]:
        """Return its own parameters, out of all that a model has."""
        return {parameter.name: values[parameter.name] for parameter in self.parameters}

    def parameters_with(self, noise: Parameter) -> tuple[Parameter, ...]:
        """Return its parameters, where the noise, if it has one, has this prior."""
        return self.parameters

    def noise_of(self, given: Values) -> Any:
        """Return the noise that its parameters state, or 1 if it has none."""
        return 1.0

    def noise(self, f: np.ndarray, given: Values) -> Any:
        """Return each row's noise, which may vary with a function of its own."""
        return self.noise_of(given)

    def with_noise(self, given: Values, noise: Any) -> Values:
        """Return the parameters that state this noise, and are otherwise as given."""
        return given

    def blurred(self, f: np.ndarray, given: Values, doubt: np.ndarray) -> Values:
        """Return parameters whose wider noise stands in for an sd of f[0]."""
        return self.with_noise(given, np.hypot(self.noise_of(given), doubt))

    # What it makes of the rows.

    def suited_to(self, y: np.ndarray) -> Self:
        """Return the family with any atoms that these values call for."""
        return self

    def is_candidate(self, rows: Rows) -> bool:
        """Tell whether family="auto" should try it on rows that lie in its support."""
        return True

    def check_target(self, y: np.ndarray, trials: np.ndarray | None = None) -> None:
        """Refuse a y outside the support. NaN marks a gap."""

    def is_brittle(self, given: Values) -> bool:
        """Tell whether, at these parameters, it is too unforgiving to be chosen unasked."""
        return False

    def with_trials(self, given: Values, trials: np.ndarray | None) -> Values:
        """Return the parameters beside the rows' trials, if it takes any. They default to 1."""
        if "trials" not in self.accepts:
            return given
        return {**given, "trials": np.ones(1) if trials is None else np.nan_to_num(trials, nan=1.0)}

    def check_classes(self, names: list[Any], ordered: bool) -> None:
        """Refuse, or warn of, classes that do not suit it."""

    def scaling(self, rows: Rows, name: str) -> TargetScale:
        """Return the map from the model's f[0] to that of y's own units."""
        return TargetScale(name)

    def bounded_for(self, rows: Rows, target: TargetScale) -> Self:
        """Return the family with the ceiling that these rows set on a noise that varies."""
        return self

    def standardised(self, y: np.ndarray, target: TargetScale) -> np.ndarray:
        """Return y on the model's scale."""
        return y

    def centre_left(self, target: TargetScale) -> float:
        """Return the part of the target's centre that `standardised` could not take out of y."""
        return target.centre

    def log_jacobian(self, y: np.ndarray, target: TargetScale) -> Any:
        """Return how far each row's log density in its own units lies below the model's."""
        return 0.0

    def linked(self, y: np.ndarray) -> np.ndarray:
        """Return y on a scale where its errors have about the same size in every row."""
        return y

    def size(self, y: np.ndarray) -> float:
        """Return a typical size of f[0], given y on the model's scale."""
        return 1.0

    def in_units(self, f: np.ndarray, given: Values, target: TargetScale) -> tuple[Any, Values]:
        """Return f and the parameters that describe y in its own units."""
        return target.restore(f), given

    # The law.

    def log_density(self, y: np.ndarray, f: np.ndarray, given: Values) -> np.ndarray:
        """Return the log density of y or, at a whole number or an atom, its log probability."""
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

    def about_quantile(
        self, tail: float, f: np.ndarray, given: Values, upper: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return bounds on that quantile. A family that gives these need not find it exactly."""
        quantile = self.quantile(tail, f, given, upper)
        return quantile, quantile

    def mean(self, f: np.ndarray, given: Values) -> np.ndarray:
        """Return the mean of y."""
        raise NotImplementedError

    def mean_below(self, limit: float, f: np.ndarray, given: Values) -> np.ndarray:
        """Return the part of the mean that comes from values up to a limit: E[Y; Y <= limit]."""
        raise NotImplementedError

    def sd(self, f: np.ndarray, given: Values) -> np.ndarray:
        """Return the standard deviation of y, whose square might overflow."""
        raise NotImplementedError

    def log_probabilities(self, f: np.ndarray, given: Values) -> np.ndarray:
        """Return each class's log probability, along the first axis. Only labels need this."""
        raise NotImplementedError

    def probabilities(self, f: np.ndarray, given: Values) -> np.ndarray:
        """Return each class's probability, along the first axis."""
        return np.exp(self.log_probabilities(f, given))

    def draw(self, rng: np.random.Generator, f: np.ndarray, given: Values) -> np.ndarray:
        """Return a new y for each f."""
        raise NotImplementedError

    def information(self, y: np.ndarray, f: np.ndarray, given: Values) -> np.ndarray | None:
        """Return Fisher's information about f, (output, output, row), given any atom that y is at.

        None asks for the numerical second derivative, which suits one concave function.
        """
        return None

    def slope_bound(
        self, y: np.ndarray, lowest: np.ndarray, highest: np.ndarray, given: Values
    ) -> np.ndarray | None:
        """Bound |d log p / df| for f between two ends, if log p is concave. It makes rho finite."""
        return None

    def log_likelihood(self, y: Any, censored: Any, f: np.ndarray, given: Values) -> np.ndarray:
        """Return the log density, or the log tail where `censored` is not 0."""
        logs = self.log_density(y, f, given)
        if censored is None:
            return logs
        is_bound = np.broadcast_to(censored != 0, logs.shape)
        if not is_bound.any():
            return logs

        def at_bounds(values: Any) -> np.ndarray:
            return np.broadcast_to(values, logs.shape)[is_bound]

        f_at_bounds = np.array([at_bounds(function) for function in f])
        given_at_bounds = {name: at_bounds(values) for name, values in given.items()}
        sides = at_bounds(censored)
        logs[is_bound] = self.log_tail(at_bounds(y), f_at_bounds, given_at_bounds, sides)
        return logs


def refuse_target(y: np.ndarray, outside: np.ndarray, why: str, cure: str) -> None:
    """Name the first row, counted from 0, whose y a family cannot take."""
    if not outside.any():
        return
    row = int(outside.argmax())
    more = int(outside.sum()) - 1
    others = f" So it is with {more:,} more." if more else ""
    raise ValueError(f"y is {y[row]:g} in row {row} (counting from 0), but {why}.{others} {cure}")
