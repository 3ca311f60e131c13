"""The priors that a term's coefficients can have. `stan/terms.stanfunctions` has their twins.

Each is normal with mean zero, given the values of its `parameters`. Leading axes of a method's
arguments run over draws.
"""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from pystan_mix.core.priors import Parameter

NEW_SERIES = 1e12  # the gap before a series' first state, over which nothing is remembered


class Entries(NamedTuple):
    """A sparse precision, and the logarithm of its determinant."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    log_determinant: float


@dataclass(frozen=True, eq=False)
class Independent:
    """Each coefficient is Normal(0, scale), or Normal(0, 1) without a scale."""

    code: ClassVar[int] = 1  # its branch in `terms_prior_lp`

    width: int
    parameters: tuple[Parameter, ...]  # its scales come first

    @property
    def block(self) -> int:
        """How many coefficients in turn have each a scale of their own."""
        return 1

    @property
    def gaps(self) -> np.ndarray:
        """What only a Markov prior has."""
        return np.zeros(self.width)

    def log_density(self, coefficients: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return it up to a constant."""
        return _log_normal(coefficients, values[..., :1] if self.parameters else 1.0)

    def precision(self, values: np.ndarray) -> Entries:
        places = np.arange(self.width)
        diagonal = np.full(self.width, values[0] ** -2 if self.parameters else 1.0)
        return Entries(places, places, diagonal, np.log(diagonal).sum())


class Positive(Independent):
    """The same, but it is the coefficients' absolute values that multiply the columns."""

    code = 2


@dataclass(frozen=True, eq=False)
class Correlated(Independent):
    """The coefficients come in independent blocks, which share one covariance.

    Its parameters are an sd for each place in a block, and then exp(z) for each pair of places,
    where tanh(z) is their partial correlation (Lewandowski, Kurowicka & Joe 2009).
    """

    code = 3

    @property
    def block(self) -> int:
        return math.isqrt(2 * len(self.parameters))  # m places have m (m + 1) / 2 parameters

    def root(self, values: np.ndarray) -> np.ndarray:
        """Return the lower Cholesky factor of a block's covariance."""
        root = np.zeros((*values.shape[:-1], self.block, self.block))
        partials = iter(np.moveaxis(np.tanh(np.log(values[..., self.block :])), -1, 0))
        for row in range(self.block):
            left = values[..., row]  # the sd that the earlier places leave unexplained
            for column in range(row):
                partial = next(partials)
                root[..., row, column] = partial * left
                left = left * np.sqrt(1 - np.square(partial))
            root[..., row, row] = left
        return root

    def log_density(self, coefficients: np.ndarray, values: np.ndarray) -> np.ndarray:
        root = self.root(values)
        blocks = coefficients.reshape(*coefficients.shape[:-1], -1, self.block)
        z = np.linalg.solve(root, blocks.mT)
        log_sds = np.log(np.einsum("...ii->...i", root)).sum(axis=-1)
        return -np.square(z).sum(axis=(-2, -1)) / 2 - blocks.shape[-2] * log_sds

    def precision(self, values: np.ndarray) -> Entries:
        root = self.root(values)
        inverse = np.linalg.inv(root)
        firsts = np.arange(0, self.width, self.block)[:, None]
        rows, columns = np.divmod(np.arange(self.block**2), self.block)
        return Entries(
            (firsts + rows).ravel(),
            (firsts + columns).ravel(),
            np.tile((inverse.T @ inverse).ravel(), len(firsts)),
            -2 * len(firsts) * np.log(root.diagonal()).sum(),
        )


@dataclass(frozen=True, eq=False)
class Markov(Independent):
    """The coefficients are the states of stationary AR(1) series, at any times.

    Its parameters are the sd of the innovation over a gap of 1, which rows fix even for a random
    walk, and the gap over which the correlation falls to 1 / e.
    """

    code = 4

    since_last: np.ndarray  # the gap before each state

    @property
    def gaps(self) -> np.ndarray:
        return self.since_last

    @staticmethod
    def stationary_variance(values: np.ndarray) -> np.ndarray:
        return np.square(values[..., :1]) / -np.expm1(-2 / values[..., 1:])

    def _transitions(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the share of the last state that each keeps, and the variance about that."""
        decays = self.gaps / values[..., 1:]
        return np.exp(-decays), -np.expm1(-2 * decays) * self.stationary_variance(values)

    def log_density(self, coefficients: np.ndarray, values: np.ndarray) -> np.ndarray:
        kept, variances = self._transitions(values)
        innovations = coefficients - kept * np.roll(coefficients, 1, axis=-1)
        return _log_normal(innovations, np.sqrt(variances))

    def precision(self, values: np.ndarray) -> Entries:
        kept, variances = self._transitions(values)
        diagonal = 1 / variances + np.roll(np.square(kept) / variances, -1)
        later = np.flatnonzero(self.gaps < NEW_SERIES)
        links = -kept[later] / variances[later]
        places = np.arange(self.width)
        return Entries(
            np.concatenate([places, later, later - 1]),
            np.concatenate([places, later - 1, later]),
            np.concatenate([diagonal, links, links]),
            -np.log(variances).sum(),
        )


def _log_normal(values: np.ndarray, sds: np.ndarray | float) -> np.ndarray:
    return -(np.square(values / sds) / 2 + np.log(sds)).sum(axis=-1)
