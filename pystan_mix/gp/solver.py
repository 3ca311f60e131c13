"""What a Gaussian process's posterior needs of the way in which its rows were taken in."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import xarray as xr

from pystan_mix.core.draws import ParameterDraws
from pystan_mix.core.forecaster import Predictor
from pystan_mix.core.held_out import Folds
from pystan_mix.core.model import Model
from pystan_mix.core.predictive import Predictive
from pystan_mix.core.rows import Rows
from pystan_mix.engine.sampler import Draws
from pystan_mix.solvers.nuts import Nuts
from pystan_mix.terms.of_inputs import Expansion
from pystan_mix.theory.gp_rates import GPAssumptions


class Omitted(NamedTuple):
    """What the eigenfunctions leave out at the training rows: see `Truncation`."""

    share: float
    design_share: float
    beside_noise: float
    noise_share: float  # one over a typical row's information, as a share of the prior's variance


@dataclass(frozen=True, eq=False)
class Solver(ABC):
    """A model with the point estimates of its scalars, and all that its rows have told of it."""

    monitored_rows: ClassVar[int]  # whose predictions R-hat and ESS judge

    model: Model
    values: np.ndarray  # in the order of the model's priors
    rows: Rows  # the training rows that the fit keeps

    @property
    def estimates(self) -> dict[str, float]:
        """The point estimates by name."""
        return dict(zip(self.model.priors.names, self.values.tolist(), strict=True))

    @property
    def expansion(self) -> Expansion | None:
        """The term that is the Gaussian process itself. The linear model has none."""
        return next((term for term in self.model.terms[0] if isinstance(term, Expansion)), None)

    @property
    @abstractmethod
    def length_scales(self) -> np.ndarray:
        """The point estimates, as (part, input)."""

    @property
    @abstractmethod
    def rows_used(self) -> int: ...

    @abstractmethod
    def datasets(self) -> dict[str, xr.Dataset]:
        """Return the groups that it adds to a fit's tree."""

    @abstractmethod
    def sampler(self) -> Nuts: ...

    @abstractmethod
    def exact_draws(self, rng: np.random.Generator, count: int) -> Draws:
        """Return independent draws of the "coefficients", and of any scalars not held fixed."""

    @abstractmethod
    def latent(self, rows: Rows, drawn: ParameterDraws) -> np.ndarray:
        """Return f at these draws, (output, chain, draw, row)."""

    @abstractmethod
    def predictor(self, drawn: ParameterDraws, *, has_chains: bool) -> Predictor:
        """Return the predictor of a fit with these draws. A closed form may not need them."""

    @abstractmethod
    def left_out(self) -> tuple[Rows, Predictive]:
        """Return some training rows, and the forecast of each from all the others."""

    @abstractmethod
    def held_out(
        self, rows: Rows, folds: Folds, n_jobs: int | None
    ) -> tuple[Predictive, str] | None:
        """As for a `Forecaster`."""

    @abstractmethod
    def omitted(self, drawn: ParameterDraws) -> Omitted: ...

    def quick_means(self, rows: Rows) -> np.ndarray | None:
        """Return a closed form's means of y, if they can be had without its variances."""
        return None

    def sampled_first(self) -> list[str]:
        """Name what its chains sample with the coefficients integrated out, if they do that."""
        return []

    def degrees(self) -> np.ndarray | None:
        """Return each input's highest degree, if the eigenfunctions are polynomials."""
        return None

    def assumptions(self) -> GPAssumptions | None:
        """Return how the contraction theorem's assumptions stand, if it speaks of this model."""
        return None
