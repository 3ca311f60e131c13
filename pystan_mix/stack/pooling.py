"""How the members' laws become the stack's.

Student's t and the log-normal win on log score by discounting the tail that holds the mean. So
where such members stand beside others, the two jobs are kept apart: the members that aim at the
mean settle it, and all of them give the shape about it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any, Self

import numpy as np
from scipy.special import logsumexp

from pystan_mix.core.family import COUNTS
from pystan_mix.core.predictive import Predictive
from pystan_mix.core.rows import Rows
from pystan_mix.families.normal import NORMAL
from pystan_mix.families.student_t import StudentT
from pystan_mix.stack.moving import moved
from pystan_mix.stack.spread import (
    EVIDENCE,
    Profile,
    best_profile,
    best_spread,
    stretched,
    unit_weights,
)
from pystan_mix.stack.weights import Score, balanced_weights, mean_weights, stacking_weights

_TAILS = (8.0, 5.0, 3.5, 2.7)  # degrees of freedom, in about equal steps of 1 / them
_MOVED_SHARES = (1.0, 0.3, 0.1, 0.03)  # of a law, that may carry what its mean lacks


@dataclass(frozen=True, eq=False)
class Pooling:
    """A member whose weight is zero gives only shape, and is first moved to the others' mean."""

    weights: np.ndarray  # of the members' means
    shape_weights: np.ndarray | None = None  # of their laws, if those differ
    moved_share: float = 1.0
    tails: float | None = None  # the degrees of freedom that a closed form's normal law is given
    spread: float = 1.0
    profile: Profile | None = None

    @classmethod
    def learned(
        cls,
        laws: Sequence[Predictive],
        rows: Rows,
        settling: np.ndarray,
        spread: float | str,
        tails: bool,
    ) -> Self:
        """Take each member's forecasts of `rows`, and which members are `settling` the mean.

        The spread is learned if it is "auto".
        """
        degrees = (None, *_TAILS) if tails and any(map(is_closed_form, laws)) else (None,)
        if settling.all():
            best = cls._mixture(laws, rows, degrees)
        else:
            best = cls._mean_and_shape(laws, rows, settling, degrees)
        if laws[0].family.support == COUNTS:  # stretching would leave the support
            return best
        if spread != "auto":
            return replace(best, spread=float(spread))
        best = replace(best, profile=best_profile(best(laws), rows))
        return replace(best, spread=best_spread(best(laws), rows))

    @classmethod
    def _mixture(cls, laws: Sequence[Predictive], rows: Rows, degrees: Any) -> Self:
        """Return one set of weights for both jobs."""
        plain = [Score.of(law, rows) for law in laws]
        tries = []
        for tails in degrees:
            scores = [
                Score.of(_with_tails(law, tails), rows) if tails and is_closed_form(law) else score
                for law, score in zip(laws, plain, strict=True)
            ]
            weights, merit = balanced_weights(scores, unit_weights(rows))
            pooling = cls(weights, tails=tails)
            tries.append((merit - pooling.penalty, pooling))
        return max(tries, key=itemgetter(0))[1]

    @classmethod
    def _mean_and_shape(
        cls, laws: Sequence[Predictive], rows: Rows, settling: np.ndarray, degrees: Any
    ) -> Self:
        """Weigh the means by their squared error, and then the laws about them by log score."""
        unit = unit_weights(rows)
        weights = np.zeros(len(laws))
        settlers = [law for law, settles in zip(laws, settling, strict=True) if settles]
        weights[settling] = mean_weights([Score.of(law, rows) for law in settlers], unit)

        def weighed(pooling: Self) -> tuple[float, Self]:
            each = np.array([law.log_density(rows.y) for law in pooling.shaped(laws)])
            shape_weights = stacking_weights(each, unit)
            merit = unit @ logsumexp(np.maximum(each, -1e300), axis=0, b=shape_weights[:, None])
            return merit - pooling.penalty, replace(pooling, shape_weights=shape_weights)

        def best_of(tries: list[Self]) -> Self:
            return max([weighed(pooling) for pooling in tries], key=itemgetter(0))[1]

        best = best_of([cls(weights, moved_share=share) for share in _MOVED_SHARES])
        return best_of([replace(best, tails=tails) for tails in degrees])

    def record(self) -> dict[str, Any]:
        """Return all but the weights, as JSON can hold it."""
        return {
            "shape_weights": None if self.shape_weights is None else self.shape_weights.tolist(),
            "moved_share": self.moved_share,
            "tails": self.tails,
            "spread": self.spread,
            "spread_profile": self.profile and [*self.profile],
        }

    @property
    def shares(self) -> np.ndarray:
        """Each member's share of the stack's law."""
        return self.weights if self.shape_weights is None else self.shape_weights

    @property
    def penalty(self) -> float:
        """The nats that its tails and its moved share must each earn, to be used."""
        options = [self.tails is not None, self.moved_share < 1]
        return EVIDENCE * options.count(True)

    def __call__(self, laws: Sequence[Predictive]) -> Predictive:
        return self.pooled(self.shaped(laws))

    def mean(self, laws: Sequence[Predictive]) -> np.ndarray:
        """Return the stack's mean at each row."""
        pairs = zip(self.weights, laws, strict=True)
        return np.sum([weight * law.mean() for weight, law in pairs if weight], axis=0)

    def shaped(
        self, laws: Sequence[Predictive], closed: Sequence[bool] | None = None
    ) -> list[Predictive]:
        """Return each member's law as it enters the mixture. `closed` forms get the tails."""
        closed = closed or [is_closed_form(law) for law in laws]
        found = [
            _with_tails(law, self.tails) if self.tails and is_closed else law
            for law, is_closed in zip(laws, closed, strict=True)
        ]
        if self.weights.all():
            return found
        mean = self.mean(laws)
        return [
            law if weight else moved(law, mean, self.moved_share)
            for law, weight in zip(found, self.weights, strict=True)
        ]

    def pooled(self, shaped: Sequence[Predictive]) -> Predictive:
        """Return the mixture of those laws, in order, with its mean and its spread set."""
        if self.shape_weights is not None:
            shaped = self._settlers_moved(shaped)
        pool = Predictive.pool(shaped, self.shares)
        factor = self.spread * self.profile(pool.mean()) if self.profile else self.spread
        return stretched(pool, factor)

    def _settlers_moved(self, laws: Sequence[Predictive]) -> list[Predictive]:
        """Move the members that settle the mean all together, so that they still disagree."""
        places = np.flatnonzero(self.weights).tolist()
        share = self.shares[places].sum()
        # The others are at the mean already, but for a positive law where that is not above zero.
        others = sum(self.shares[k] * law.mean() for k, law in enumerate(laws) if k not in places)
        pool = Predictive.pool([laws[k] for k in places], self.shares[places] / share)
        together = moved(pool, (self.mean(laws) - others) / share)
        found = list(laws)
        for k, part in zip(places, together.parts, strict=True):
            found[k] = Predictive((replace(laws[k].parts[0], f=part.f),))
        return found


def is_closed_form(law: Predictive) -> bool:
    """Tell whether a law is one normal for each row, with the doubt about f in its noise."""
    part = law.parts[0]
    return part.family == NORMAL and part.doubt is not None and part.n_components == 1


def _with_tails(law: Predictive, degrees: float) -> Predictive:
    """Give a normal law a t shape, with the same variance."""
    part = law.parts[0]
    given = {
        "noise": part.given["noise"] * np.sqrt(1 - 2 / degrees),
        "extra_degrees": np.full((1, 1), degrees - 2),
    }
    return Predictive((replace(part, family=StudentT(), given=given),))
