"""The one search for a covariance's length scales.

They maximise the evidence of the working response f + slope / information, which is how Laplace's
approximation sees the rows (Breslow & Clayton 1993). Under normal noise that is y itself.
"""

from dataclasses import dataclass, replace
from operator import add
from typing import Any, NamedTuple

import numpy as np

from pystan_mix.core.priors import Parameter
from pystan_mix.engine.parallel import cached_property, one_blas_thread
from pystan_mix.gp import length_prior
from pystan_mix.gp.evidence import Evidence, Target
from pystan_mix.solvers.climbing import Curved, Surface, scoring
from pystan_mix.tables.repeats import label_rows
from pystan_mix.terms.covariance import PARTS, Covariance

LEARNING_ROWS = 1200  # a gradient costs their cube
SCOUT_ROWS = 250  # on which several starts are climbed
_NOISE_LOG_SD = 3.0  # of the factor on the noise that the response states
_LOG_RANGE = 7.0  # how far from its prior's median any scale may go
_LEVEL = 0.1  # nats that a step must promise: the working response is only a guide
_STEPS = 40  # from afar
_FURTHER_STEPS = 6  # from an earlier answer,
_FURTHER_LEVEL = 0.5  # which is already within its own sds of the mode


@dataclass(frozen=True, eq=False)
class Response:
    """Normal observations of the functions that share a covariance, in an arbitrary order."""

    x: np.ndarray  # (row, input), standardised
    values: np.ndarray  # (function, row)
    precisions: np.ndarray  # (function, row), which include the weights
    weights: np.ndarray
    line: np.ndarray  # the columns of any trend, (row, coefficient)
    copies_mislead: bool = True  # whether equal values are too unlikely to be chance
    counts_rows_once: bool = False  # in what they tell of the noise, whatever their weights
    others: np.ndarray | None = None  # the covariance of any further terms, (row, row)

    def beside(self, others: np.ndarray) -> "Response":
        """Return the first rows, at which further terms have this covariance."""
        rows = slice(len(others))
        return replace(
            self,
            x=self.x[rows],
            values=self.values[:, rows],
            precisions=self.precisions[:, rows],
            weights=self.weights[rows],
            line=self.line[rows],
            others=others,
        )

    @cached_property
    def places(self) -> np.ndarray:
        """A number for each row, which rows with the same inputs share."""
        if self.others is not None:  # those terms tell such rows apart
            return np.arange(len(self.x))
        return label_rows(self.x, np.zeros(len(self.x)))  # there may be no inputs

    def evidence(self, covariance: str, most: int) -> Surface:
        """Return the log evidence of all the rows at the first so many distinct inputs."""
        seen = self.places < most
        places = self.places[seen]
        firsts = np.flatnonzero(seen)[np.unique(places, return_index=True)[1]]
        precisions = self.precisions[:, seen]
        count = self.weights[seen].sum()
        only_copies_repeat = len(firsts) == len(places) <= count - 1
        if self.copies_mislead and only_copies_repeat:
            # They would pass for proof that there is no noise, and shorten the scales.
            precisions = precisions / self.weights[seen]
            count = len(places)
        elif self.counts_rows_once:
            count = len(places)

        # Rows with the same inputs tell of f only by their mean, and of the noise by their scatter.
        targets = []
        scatter = 0.0
        for values, own_precisions in zip(self.values[:, seen], precisions, strict=True):
            totals = np.bincount(places, own_precisions)
            means = np.bincount(places, own_precisions * values) / totals
            targets.append(Target(means, 1 / totals))
            scatter += own_precisions @ np.square(values - means[places])
        degrees = count - len(firsts)
        line = self.line[firsts]
        fixed = line @ line.T
        if self.others is not None:
            fixed += self.others[np.ix_(firsts, firsts)]
        of_means = Evidence(covariance, self.x[firsts], targets, fixed)

        def of_all(point: np.ndarray) -> Curved:
            height, slopes, information = of_means(point)
            squares = scatter * np.exp(-2 * point[-1])
            slopes[-1] += squares - degrees
            information[-1, -1] += squares + max(degrees, 0)
            return Curved(height - squares / 2 - degrees * point[-1], slopes, information)

        return of_all


class Scales(NamedTuple):
    """What a search finds."""

    kernel: Covariance
    amplitude: float
    noise_factor: float = 1.0  # on the noise that the response states


@dataclass(frozen=True, eq=False)
class Search:
    """A point holds the logs of each part's length scales and amplitude, and of the noise factor.

    The last two are log-normal, unless they are fixed.
    """

    covariance: str
    response: Response
    spreads: np.ndarray  # of each input of x
    amplitude: Parameter
    learns_noise: bool
    given_lengths: np.ndarray | None = None
    most_rows: int = LEARNING_ROWS

    def best(self, earlier: Scales | None = None) -> Scales:
        """Return the scales at the posterior's mode, going on from any that were found earlier."""
        if earlier is None:
            return self.scales_at(self.climbed(self.scouted()))
        kernel = earlier.kernel
        parts = np.c_[kernel.length_scales, earlier.amplitude * np.sqrt(kernel.shares)]
        start = np.clip(np.r_[np.log(parts).ravel(), 0], *self._bounds.T)
        return self.scales_at(self.climbed(start, _FURTHER_STEPS, _FURTHER_LEVEL))

    @one_blas_thread()  # or the threads of NumPy's and of SciPy's spin against each other
    def scouted(self) -> np.ndarray:
        """Return the best of several climbs on a few rows. Long and short scales have maxima."""
        if not self._is_free.any():
            return self._medians
        # Very short scales can be told from noise only where the rows lie close together.
        factors = (1.0, 0.3, 0.08) if len(self.spreads) <= 2 else (1.0, 0.3)
        on_few = self._posterior(self.response.evidence(self.covariance, SCOUT_ROWS))
        ends = []
        for factor in factors:
            offsets = np.log(self._laid_out(lengths=factor, amplitude=1.0, noise=0.5))
            start = self._medians + self._is_free * offsets
            ends.append(scoring(on_few, start, self._bounds, _STEPS, _LEVEL))
        return max(ends, key=lambda end: self._on_most(end).height)

    @one_blas_thread()
    def climbed(self, start: np.ndarray, steps: int = _STEPS, level: float = _LEVEL) -> np.ndarray:
        """Return the mode near a start, on as many rows as can be afforded."""
        if not self._is_free.any():
            return self._medians
        return scoring(self._on_most, start, self._bounds, steps, level)

    def refined(self, evidence: Surface, start: np.ndarray, steps: int) -> np.ndarray:
        """Return the mode under another evidence, which holds only within a factor e of a start."""
        bounds = start[:, None] + np.outer(self._is_free, [-1, 1])
        return scoring(self._posterior(evidence), start, bounds, steps, _FURTHER_LEVEL)

    def scales_at(self, point: np.ndarray) -> Scales:
        parts = np.exp(point[:-1].reshape(self._n_parts, -1))
        amplitude = np.linalg.norm(parts[:, -1])
        kernel = Covariance(self.covariance, parts[:, :-1], np.square(parts[:, -1] / amplitude))
        return Scales(kernel, float(amplitude), float(np.exp(point[-1])))

    @property
    def _n_parts(self) -> int:
        return len(PARTS[self.covariance])

    def _laid_out(self, lengths: Any, amplitude: Any, noise: Any) -> np.ndarray:
        """Return a value for each place of a point."""
        part = [*np.broadcast_to(lengths, len(self.spreads)), amplitude]
        return np.array([*part * self._n_parts, noise])

    @cached_property
    def _medians(self) -> np.ndarray:
        lengths = self.given_lengths
        if lengths is None:
            lengths = length_prior.median_lengths(self.response.x, self.spreads)
        return np.log(self._laid_out(lengths, self.amplitude.centre / np.sqrt(self._n_parts), 1.0))

    @cached_property
    def _is_free(self) -> np.ndarray:
        learns_lengths = self.given_lengths is None
        return self._laid_out(learns_lengths, self.amplitude.learned, self.learns_noise)

    @cached_property
    def _bounds(self) -> np.ndarray:
        return self._medians[:, None] + np.outer(self._is_free, [-_LOG_RANGE, _LOG_RANGE])

    @cached_property
    def _on_most(self) -> Surface:
        affordable = int(self.most_rows / len(self.response.values) ** (1 / 3))
        return self._posterior(self.response.evidence(self.covariance, affordable))

    def _posterior(self, evidence: Surface) -> Surface:
        def posterior(point: np.ndarray) -> Curved:
            return Curved(*map(add, evidence(point), self._prior(point)))

        return posterior

    def _prior(self, point: np.ndarray) -> Curved:
        logs = point - self._medians
        precisions = self._laid_out(0.0, self.amplitude.log_sd**-2, _NOISE_LOG_SD**-2)
        height = -float(precisions @ np.square(logs)) / 2
        slopes = -precisions * logs
        information = np.diag(precisions)
        for first in range(0, len(point) - 1, len(self.spreads) + 1):
            lengths = slice(first, first + len(self.spreads))
            own = length_prior.log_prior(logs[lengths])
            height += own.height
            slopes[lengths] = own.slopes
            information[lengths, lengths] = own.information
        return Curved(height, slopes, information)
