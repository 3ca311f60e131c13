"""Weigh models by their forecasts of rows that they did not see (Yao et al. 2018)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import optimize
from scipy.special import logsumexp, softmax

from pystan_mix.core.observations import Observations
from pystan_mix.core.predictive import Part, Predictive
from pystan_mix.families.normal import NORMAL
from pystan_mix.families.student_t import StudentT
from pystan_mix.stack.spread import (
    EVIDENCE,
    Profile,
    best_profile,
    best_spread,
    stretched,
    unit_weights,
)

# Each member is credited with this many rows, so one that lost narrowly keeps a share of the tails.
_PRIOR_ROWS = 0.5
_WILD = 1e6
_TAILS = (8.0, 5.0, 3.5, 2.7)  # degrees of freedom, in about equal steps of 1 / them


class Score(NamedTuple):
    """How a member forecast the held-out rows."""

    log_density: np.ndarray
    errors: np.ndarray  # of the mean; zero for labels and censored rows, which have none

    @classmethod
    def of(cls, law: Predictive, rows: Observations) -> Self:
        errors = np.zeros(len(rows))
        if not law.parts[0].family.n_classes:
            errors = np.where(0 if rows.censored is None else rows.censored, 0, law.mean() - rows.y)
        return cls(law.log_density(rows.y, rows.censored), errors)


@dataclass(frozen=True, eq=False)
class Pooling:
    """How the members' laws become the stack's."""

    weights: np.ndarray
    spread: float = 1.0
    tails: float | None = None  # the degrees of freedom that a closed form's normal law is given
    profile: Profile | None = None

    @classmethod
    def learned(
        cls, laws: Sequence[Predictive], rows: Observations, spread: float | str, tails: bool
    ) -> Self:
        """Take each member's forecasts of `rows`. The spread is learned if it is "auto"."""
        tries, unit, plain = [], unit_weights(rows), [Score.of(law, rows) for law in laws]
        closed = [_is_closed_form(law.parts[0]) for law in laws]
        for degrees in (None, *_TAILS * (tails and any(closed))):
            scores = [
                Score.of(_with_tails(law, degrees), rows) if degrees and shaped else score
                for law, shaped, score in zip(laws, closed, plain, strict=True)
            ]
            weights, merit = balanced_weights(scores, unit)
            tries.append((merit - EVIDENCE * bool(degrees), cls(weights, 1.0, degrees)))
        best = max(tries, key=lambda each: each[0])[1]
        if laws[0].parts[0].family.kind == "count":  # stretching would leave the support
            return best
        if spread != "auto":
            return replace(best, spread=float(spread))
        best = replace(best, profile=best_profile(best(laws), rows))
        return replace(best, spread=best_spread(best(laws), rows))

    def __call__(self, laws: Sequence[Predictive]) -> Predictive:
        pool = Predictive.pool([_with_tails(law, self.tails) for law in laws], self.weights)
        return stretched(pool, self.stretch(pool.mean()) if self.profile else self.spread)

    def stretch(self, means: np.ndarray) -> np.ndarray | float:
        """Return the factor on the mixture's spread where it predicts these."""
        return self.spread * self.profile(means) if self.profile else self.spread


def _is_closed_form(part: Part) -> bool:
    return part.family == NORMAL and part.doubt is not None and part.f.shape[-1] == 1


def _with_tails(law: Predictive, degrees: float | None) -> Predictive:
    """Give a closed form's normal law a t shape, with the same variance."""
    if degrees is None or not _is_closed_form(part := law.parts[0]):
        return law
    given = {
        "noise": part.given["noise"] * np.sqrt(1 - 2 / degrees),
        "extra_degrees": np.full((1, 1), degrees - 2),
    }
    return Predictive((replace(part, family=StudentT(), given=given),))


def balanced_weights(
    scores: Sequence[Score], row_weights: np.ndarray | float = 1.0
) -> tuple[np.ndarray, float]:
    """Return the weights that serve both the density and the mean, and their merit in nats.

    By log score alone, a member that calls the hard rows noise wins, and spoils the mean there.
    So the mean is scored too, as a normal law with the best constant noise would score it.
    """
    log_densities, errors = (np.array(each) for each in zip(*scores, strict=True))
    unit = np.broadcast_to(row_weights, errors.shape[1:])
    densities = softmax(np.maximum(log_densities, -1e300), axis=0)
    # In the units of the best member, so that a wild one does not make the others' errors vanish.
    sizes = np.abs(errors := np.nan_to_num(errors)).max(axis=1)
    size = sizes[sizes > 0].min(initial=np.inf)
    errors = np.clip(errors, -_WILD * size, _WILD * size) / size
    products = (errors * unit) @ errors.T + 1e-300

    def loss(free: np.ndarray) -> tuple[float, np.ndarray]:
        weights = softmax(free)
        mixed, squares = weights @ densities, weights @ products @ weights
        merit = unit @ np.log(mixed) + _PRIOR_ROWS * np.log(weights).sum()
        slope = densities @ (unit / mixed) + _PRIOR_ROWS / weights
        slope -= unit.sum() * products @ weights / squares
        return unit.sum() / 2 * np.log(squares) - merit, weights * (weights @ slope - slope)

    start = np.log(stacking_weights(log_densities, unit))
    best = optimize.minimize(loss, start, jac=True, bounds=[(-30, 30)] * len(start))
    return softmax(best.x), float(unit @ logsumexp(log_densities, axis=0) - best.fun)


def stacking_weights(
    log_densities: np.ndarray, row_weights: np.ndarray | float = 1.0
) -> np.ndarray:
    """Return the mixture of the (member, row) forecasts that scores best, by EM."""
    count, rows = log_densities.shape
    weights, densities = (
        np.full(count, 1 / count),
        softmax(np.maximum(log_densities, -1e300), axis=0),
    )
    for _ in range(5000):
        credit = weights * (densities @ (row_weights / (weights @ densities)))
        before, weights = weights, (credit + _PRIOR_ROWS) / (rows + count * _PRIOR_ROWS)
        if np.abs(weights - before).max() < 1e-8:
            break
    return weights
