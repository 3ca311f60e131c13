"""How the members' laws become the stack's.

Student's t and the log-normal win on log score by discounting the tail that holds the mean. So
where such members stand beside others, the two jobs are kept apart: the members that aim at the
mean settle it, and all of them give the shape about it. Such a member has a part in the mean too
only where it clearly lowers the squared error, as it can when there is little noise to discount.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from pystan_mix.core.dependence import INDEPENDENT, Dependence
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
from pystan_mix.stack.weights import (
    LOWEST_LOG_DENSITY,
    Score,
    balanced_weights,
    mean_weights,
    sharpens,
    stacking_weights,
)

# These degrees of freedom are tried for a closed form's tails. Their reciprocals are about evenly
# spaced.
_TAILS = (8.0, 5.0, 3.5, 2.7)
# These shares of a law are tried as the part that carries what its mean lacks.
_MOVED_SHARES = (1.0, 0.3, 0.1, 0.03)


@dataclass(frozen=True, eq=False)
class Pooling:
    """A member that discounts a tail is first moved to the stack's mean.

    One that has no weight, and no share in the shape either, is idle.
    """

    weights: np.ndarray  # of the members' means
    shape_weights: np.ndarray | None = None  # of their laws, if those differ
    discounting: np.ndarray | None = None  # which members do, if there are two sets of weights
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
        dependence: Dependence = INDEPENDENT,
        *,
        strictly: bool = False,
    ) -> "Pooling":
        """Take each member's forecasts of `rows`, and which members are `settling` the mean.

        Unless that is meant `strictly`, another that sharpens their mean joins them.
        The spread is learned if it is "auto". If `tails`, heavier ones are tried for closed forms.
        Rows with a `dependence` count for less, so they leave the weights nearer to equal.
        """
        tails_to_try: list[float | None] = [None]
        if tails and any(is_closed_form(law) for law in laws):
            tails_to_try += _TAILS
        row_weights = unit_weights(rows) / dependence.of_errors
        if settling.all():
            best = _best_mixture(laws, rows, row_weights, tails_to_try)
        else:
            weights = _weights_of_means(laws, rows, row_weights, settling, strictly)
            first = cls(weights, discounting=~settling)
            best = _best_shape(first, laws, rows, row_weights, tails_to_try)
        if laws[0].discrete and not laws[0].family.n_classes:
            return best  # Stretching would leave the support.
        if spread != "auto":
            return replace(best, spread=float(spread))
        # A stretch of labels' log odds moves their probabilities, and that of a number only widens.
        design_effect = dependence.of_errors if laws[0].family.n_classes else dependence.of_sizes
        best = replace(best, profile=best_profile(best(laws), rows, design_effect))
        return replace(best, spread=best_spread(best(laws), rows, design_effect))

    def record(self) -> dict[str, Any]:
        """Return all but the weights, as JSON can hold it."""
        return {
            "shape_weights": None if self.shape_weights is None else self.shape_weights.tolist(),
            "moved_share": self.moved_share,
            "tails": self.tails,
            "spread": self.spread,
            "spread_profile": None if self.profile is None else list(self.profile),
        }

    @property
    def shares(self) -> np.ndarray:
        """Each member's share of the stack's law."""
        return self.weights if self.shape_weights is None else self.shape_weights

    @property
    def active(self) -> np.ndarray:
        """The places of the members that are not idle."""
        return np.flatnonzero(self.weights + self.shares)

    def of_active(self) -> "Pooling":
        """Return the pooling of those alone."""
        return self._by_member(lambda values: values[self.active])

    def beside_idle(self, is_active: np.ndarray) -> "Pooling":
        """Undo `of_active`."""
        placing = np.eye(len(is_active), dtype=bool)[is_active]
        return self._by_member(lambda values: values @ placing)

    def _by_member(self, change: Callable[[np.ndarray], np.ndarray]) -> "Pooling":
        """Return it with a change to each array that has a place for every member."""
        names = ("weights", "shape_weights", "discounting")
        arrays = {name: getattr(self, name) for name in names}
        changed: Any = {name: change(each) for name, each in arrays.items() if each is not None}
        return replace(self, **changed)

    @property
    def penalty(self) -> float:
        """The nats that its tails and its moved share must each earn, to be used."""
        penalty = 0.0
        if self.tails is not None:
            penalty += EVIDENCE
        if self.moved_share < 1:
            penalty += EVIDENCE
        return penalty

    def __call__(self, laws: Sequence[Predictive]) -> Predictive:
        """Return the stack's law, from its members'."""
        own = self.of_active()
        active_laws = [laws[member] for member in self.active]
        return own.pooled(active_laws, own.shaped(active_laws))

    def mean(self, laws: Sequence[Predictive]) -> np.ndarray:
        """Return the stack's mean at each row."""
        pairs = zip(self.weights, laws, strict=True)
        return np.sum([weight * law.mean() for weight, law in pairs if weight], axis=0)

    def shaped(
        self, laws: Sequence[Predictive], closed: Sequence[bool] | None = None
    ) -> list[Predictive]:
        """Return each member's law as it enters the mixture. `closed` forms get the tails."""
        closed = closed or [is_closed_form(law) for law in laws]
        # The stack's mean is needed only if some member is to be moved to it.
        mean = self.mean(laws) if self._is_moved.any() else None
        shaped = []
        for law, is_closed, is_moved in zip(laws, closed, self._is_moved, strict=True):
            if self.tails and is_closed:
                law = _with_tails(law, self.tails)
            if mean is not None and is_moved:
                law = moved(law, mean, self.moved_share)
            shaped.append(law)
        return shaped

    @property
    def _is_moved(self) -> np.ndarray:
        return np.zeros(len(self.weights), bool) if self.discounting is None else self.discounting

    def pooled(self, laws: Sequence[Predictive], shaped: Sequence[Predictive]) -> Predictive:
        """Return the mixture of the `shaped` laws, in order, with its mean and its spread set."""
        if self.shape_weights is not None:
            shaped = self._settlers_moved(shaped, self.mean(laws))
        pool = Predictive.pool(shaped, self.shares)
        if self.profile is None:
            return stretched(pool, self.spread)
        return stretched(pool, self.spread * self.profile(pool.mean()))

    def _settlers_moved(self, laws: Sequence[Predictive], mean: np.ndarray) -> list[Predictive]:
        """Move the members that settle the mean all together, so that they still disagree."""
        settlers = np.flatnonzero(~self._is_moved).tolist()
        others = [member for member in range(len(laws)) if member not in settlers]
        settlers_share = self.shares[settlers].sum()
        # The others are at the mean already, but for a positive law where that is not above zero.
        from_others = sum(self.shares[member] * laws[member].mean() for member in others)
        settlers_laws = [laws[member] for member in settlers]
        pool = Predictive.pool(settlers_laws, self.shares[settlers] / settlers_share)
        moved_pool = moved(pool, (mean - from_others) / settlers_share)
        result = list(laws)
        for member, moved_part in zip(settlers, moved_pool.parts, strict=True):
            # Only f is taken, since the pool's parts have the pool's weights.
            result[member] = Predictive((replace(laws[member].parts[0], f=moved_part.f),))
        return result


class _Candidate(NamedTuple):
    """A pooling that was tried, and its score in nats, before any penalty."""

    pooling: Pooling
    score: float


def _best_of(candidates: Sequence[_Candidate]) -> Pooling:
    best = max(candidates, key=lambda candidate: candidate.score - candidate.pooling.penalty)
    return best.pooling


def _best_mixture(
    laws: Sequence[Predictive],
    rows: Rows,
    row_weights: np.ndarray,
    tails_to_try: Sequence[float | None],
) -> Pooling:
    """Return one set of weights for both jobs."""
    plain_scores = [Score.of(law, rows) for law in laws]
    candidates = []
    for tails in tails_to_try:
        scores = list(plain_scores)
        for member, law in enumerate(laws):
            if tails and is_closed_form(law):
                scores[member] = Score.of(_with_tails(law, tails), rows)
        weights, score = balanced_weights(scores, row_weights)
        candidates.append(_Candidate(Pooling(weights, tails=tails), score))
    return _best_of(candidates)


def _weights_of_means(
    laws: Sequence[Predictive],
    rows: Rows,
    row_weights: np.ndarray,
    settling: np.ndarray,
    strictly: bool,
) -> np.ndarray:
    """Weigh the means by their squared error."""
    scores = [Score.of(law, rows) for law in laws]
    settlers = list(compress(scores, settling))
    counted = settling.copy()
    if not strictly:
        for member in np.flatnonzero(~settling):
            counted[member] = sharpens(scores[member], settlers, row_weights)
    weights = np.zeros(len(laws))
    weights[counted] = mean_weights(list(compress(scores, counted)), row_weights)
    return weights


def _best_shape(
    first: Pooling,
    laws: Sequence[Predictive],
    rows: Rows,
    row_weights: np.ndarray,
    tails_to_try: Sequence[float | None],
) -> Pooling:
    """Weigh the laws about the mean that the `first` pooling gives, by log score."""

    def with_shape_weights(pooling: Pooling) -> _Candidate:
        log_densities = np.array([law.log_density(rows.y) for law in pooling.shaped(laws)])
        shape_weights = stacking_weights(log_densities, row_weights)
        floored = np.maximum(log_densities, LOWEST_LOG_DENSITY)
        score = row_weights @ logsumexp(floored, axis=0, b=shape_weights[:, None])
        return _Candidate(replace(pooling, shape_weights=shape_weights), score)

    # The moved share is chosen first, and then the tails with that share.
    by_share = [replace(first, moved_share=share) for share in _MOVED_SHARES]
    best = _best_of([with_shape_weights(pooling) for pooling in by_share])
    by_tails = [replace(best, tails=tails) for tails in tails_to_try]
    return _best_of([with_shape_weights(pooling) for pooling in by_tails])


def is_closed_form(law: Predictive) -> bool:
    """Tell whether a law is one normal for each row, with the variance of f in its noise."""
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
