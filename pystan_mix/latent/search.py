"""Choose a covariance's length scales.

They maximise the evidence of the working response f + slope / information, which is how Laplace's
approximation sees the rows (Breslow & Clayton 1993). Under normal noise that is y itself.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from pystan_mix.latent.climbing import Loss, climb
from pystan_mix.latent.covariance import PARTS, Covariance, log_evidence
from pystan_mix.latent.features import Features
from pystan_mix.latent.laplace import Laplace
from pystan_mix.tables.repeats import label_rows

LEARNING_ROWS = 1200  # a gradient costs their cube
_SCOUT_ROWS = 250  # on which several starts are climbed
_LENGTH_LOG_SD = 1.5  # about the root of the number of inputs
_LEVEL = 0.05  # nats: the working response is only a guide
_STEPS, _FURTHER_STEPS = 60, 15  # from afar, and from an earlier answer


@dataclass(frozen=True, eq=False)
class Search:
    """A point has the logs of each part's length scales and amplitude, and of the noise."""

    name: str
    fit: Laplace
    features: Features
    x: np.ndarray  # standardised, in an order that has nothing to do with their values
    given: np.ndarray | None  # length scales that are fixed
    rows: int = LEARNING_ROWS

    @property
    def outputs(self) -> int:
        """How many functions share the covariance."""
        family = self.fit.likelihood.family
        return 1 if family.varying else family.outputs

    def best(self, start: Covariance | None) -> tuple[Covariance, np.ndarray]:
        """Return the covariance, and the fit's scalars as they go with it."""
        scalars, values, d = self.fit.scalars, self.fit.values.copy(), self.x.shape[1]
        count, noise = len(PARTS[self.name]), np.array(scalars.names) == "noise"
        spreads = np.where(self.x.std(axis=0) > 0, self.x.std(axis=0), 1)
        lengths = np.sqrt(max(d, 1)) * spreads if self.given is None else self.given

        def laid_out(each_length: object, amplitude: object, factor: object) -> np.ndarray:
            return np.array(
                [*[*np.broadcast_to(np.array(each_length), d), amplitude] * count, factor]
            )

        medians = np.log(laid_out(lengths, scalars.centre[0] / np.sqrt(count), 1.0))
        # A bound's working response varies less than its variance says, and would end the noise.
        rescaled = scalars.learned[noise].any() and not self.fit.likelihood.censored.any()
        free = laid_out(self.given is None, scalars.learned[0], rescaled).astype(bool)
        loss_on = partial(self._loss, medians, laid_out(_LENGTH_LOG_SD, scalars.log_sd[0], 3.0))
        whole, point = loss_on(int(self.rows / self.outputs ** (1 / 3))), medians
        bounds = medians[:, None] + np.outer(free, [-7, 7])
        if free.any() and start is None:
            # The evidence has maxima at long and at short scales; the latter need close rows.
            factors = (1.0, 0.3, 0.08)[: 3 if d <= 2 else 2]
            starts = [medians + free * np.log(laid_out(factor, 1.0, 0.5)) for factor in factors]
            ends = [climb(loss_on(_SCOUT_ROWS), each, bounds, _STEPS, _LEVEL) for each in starts]
            point = climb(whole, min(ends, key=lambda end: whole(end)[0]), bounds, _STEPS, _LEVEL)
        elif free.any() and start is not None:
            point = np.r_[
                np.log(np.c_[start.length_scales, values[0] * np.sqrt(start.shares)]).ravel(), 0
            ]
            point = climb(whole, np.clip(point, *bounds.T), bounds, _FURTHER_STEPS, _LEVEL)
        parts = np.exp(point[:-1].reshape(count, -1))
        values[: self.outputs] = np.linalg.norm(parts[:, -1])
        values[noise] *= np.exp(point[-1])
        return Covariance(self.name, parts[:, :-1], np.square(parts[:, -1] / values[0])), values

    def _loss(self, medians: np.ndarray, sds: np.ndarray, size: int) -> Loss:
        """Return minus the log posterior, from all the rows at the first `size` distinct inputs."""
        places = label_rows(self.x, np.zeros(len(self.x)))  # there may be no inputs
        seen = places < size
        places = places[seen]
        x = self.x[seen][np.unique(places, return_index=True)[1]]
        slopes, information = self.fit.derivatives[0], np.einsum("jjn->jn", self.fit.derivatives[1])
        information = np.maximum(
            information, 1e-4 * information.mean(axis=1, keepdims=True) + 1e-300
        )
        working = self.fit.f + slopes / information
        rows = self.fit.likelihood
        count = rows.weights[seen].sum()
        # Copies alone would pass for proof that there is no noise, and shorten the scales.
        if rows.family.kind == "measurement" and len(x) == len(places) <= count - 1:
            information, count = information / rows.weights, len(places)
        elif rows.family.varying:  # as in `Laplace.counted`
            count = len(places)

        # Rows with the same inputs tell of f only by their mean, and of the noise by their scatter.
        targets, scatter = [], 0.0
        for values, precisions in zip(
            working[: self.outputs, seen], information[:, seen], strict=False
        ):
            totals = np.bincount(places, precisions)
            means = np.bincount(places, precisions * values) / totals
            targets.append((means, 1 / totals))
            scatter += precisions @ np.square(values - means[places])
        degrees = count - len(x)
        line = self.features.line_terms(x, 0)
        evidence = partial(log_evidence, self.name, x, line @ line.T, targets)

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = evidence(point)
            squares = scatter * np.exp(-2 * point[-1])
            value -= squares / 2 + degrees * point[-1]
            gradient[-1] += squares - degrees
            z = (point - medians) / sds
            return float(z @ z) / 2 - value, z / sds - gradient

        return loss
