"""The one way to state the prior of a positive scalar: it is log-normal, or else fixed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from pystan_mix.engine.stan import Data

LOG_SD = 1.5  # a factor of 20 either way holds 95%


@dataclass(frozen=True)
class Parameter:
    """A term's scale, a parameter of a family, or one of the network's scalars."""

    name: str
    centre: float  # the prior's median or, unless it is learned, the value
    log_sd: float = LOG_SD
    learned: bool = True

    def given(self, argument: float | str) -> Self:
        """Return it under a user's argument. A number fixes it, and a word leaves it learned."""
        if isinstance(argument, str):
            return self
        return replace(self, centre=float(argument), learned=False)

    def of_function(self, function: int) -> Self:
        """Return the copy that one of a row's latent functions has. The first keeps the name."""
        if function == 0:
            return self
        return replace(self, name=f"{self.name}_{function}")


@dataclass(frozen=True)
class Priors:
    """A model's scalars, in the order that its arrays of values and its Stan program have them."""

    parameters: tuple[Parameter, ...]

    def __len__(self) -> int:
        return len(self.parameters)

    def __iter__(self) -> Iterator[Parameter]:
        return iter(self.parameters)

    def __getitem__(self, name: str) -> Parameter:
        return self.parameters[self.place(name)]

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self)

    @cached_property
    def centre(self) -> np.ndarray:
        return np.array([parameter.centre for parameter in self], float)

    @cached_property
    def log_sd(self) -> np.ndarray:
        return np.array([parameter.log_sd for parameter in self], float)

    @cached_property
    def learned(self) -> np.ndarray:
        return np.array([parameter.learned for parameter in self], bool)

    @property
    def learned_names(self) -> list[str]:
        return [parameter.name for parameter in self if parameter.learned]

    def place(self, name: str) -> int:
        """Return a scalar's position."""
        return self.names.index(name)

    def named(self, values: np.ndarray) -> dict[str, Any]:
        """Name the first places along the last axis."""
        return {name: values[..., place] for place, name in enumerate(self.names)}

    def log_density(self, values: np.ndarray) -> np.ndarray:
        """Return the log density of their logarithms, up to a constant."""
        return -0.5 * np.square(np.log(values / self.centre) / self.log_sd).sum(axis=-1)

    def data(self) -> Data:
        """Return them as the programs for families take them."""
        return Data.of(learn=self.learned.astype(int), centre=self.centre, log_sd=self.log_sd)
