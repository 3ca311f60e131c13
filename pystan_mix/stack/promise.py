"""What the held-out forecasts so far say that a further member could gain, in nats a row."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import ndtri

from pystan_mix.core.family import REAL
from pystan_mix.core.predictive import Part, Predictive
from pystan_mix.core.rows import Rows
from pystan_mix.stack.weights import Score, balanced_weights, mean_weights

_BINS = 4  # of an input, in each of which the errors' size is measured
_DEGREES = (20, 8, 4, 2)  # of the Student's t laws that are tried for the errors
_SCALES = np.geomspace(0.05, 2, 25)  # and their scales
_LEAST_TAIL = 1e-6  # of a PIT value, so that it has a normal score


class HeldOut(NamedTuple):
    """A member's forecasts of the scored rows, and those rows as it encodes them."""

    law: Predictive
    rows: Rows

    @property
    def score(self) -> Score:
        return Score.of(self.law, self.rows)


def gain_in_mean(member: HeldOut, others: Sequence[HeldOut]) -> float:
    """Return what a member adds to the others' best mean; for labels, to their best mixture."""
    scores = [each.score for each in (member, *others)]
    return _pooled(scores) - _pooled(scores[1:])


def _pooled(scores: list[Score]) -> float:
    """Return a mean's score under a constant normal noise, or else a mixture's own."""
    errors = np.array([score.errors for score in scores])
    if not errors.any():
        return balanced_weights(scores).score / errors.shape[1]
    pooled = mean_weights(scores, np.ones(errors.shape[1])) @ errors
    unit = np.abs(pooled).max() or 1.0  # in which no square overflows
    return -float(np.log(unit) + np.log(np.linalg.norm(pooled / unit) + 1e-300))


def doubt_share(member: HeldOut) -> float:
    """Return the share of its forecasts' variance that is doubt about the mean, and not noise."""
    law = member.law
    if law.family.n_classes:
        probabilities = law.probabilities()
        (part,) = law.parts
        at_each = part.family.probabilities(part.f, part.given)
        noise = law.average(lambda _: 1 - np.square(at_each).sum(axis=0))
        return float(1 - noise.sum() / np.sum(probabilities * (1 - probabilities)))
    unit = law.sd()[:, None] + np.finfo(float).tiny
    means = law.mean()[:, None]

    def share(part: Part) -> np.ndarray:
        # The doubt that a closed form counts in its noise is in the units of f.
        unseen = part.doubt if part.doubt is not None and part.family.support == REAL else 0
        return np.square((part.means() - means) / unit) + np.square(unseen / unit)

    return float(law.average(share).mean())


def unevenness(member: HeldOut) -> float:
    """Return what its errors would gain from heavier tails, or a size that follows one input."""
    law, rows = member
    z = ndtri(np.clip(law.pit(rows.y, rows.censored), _LEAST_TAIL, 1 - _LEAST_TAIL))
    z = z / (np.sqrt(np.square(z).mean()) or 1.0)
    as_normal = stats.norm.logpdf(z).mean()
    gains = [
        stats.t.logpdf(z[:, None], degrees, scale=_SCALES).mean(axis=0).max() - as_normal
        for degrees in _DEGREES
    ]
    for values in (law.mean(), *rows.regressors.T):
        bins = np.searchsorted(np.quantile(values, np.arange(1, _BINS) / _BINS), values)
        counts = np.bincount(bins)
        # One typical row is added to each bin, which keeps a tiny one from deciding.
        variances = (np.bincount(bins, np.square(z)) + 1) / (counts + 1)
        by_chance = np.count_nonzero(counts) - 1
        gains.append(-(counts @ np.log(variances) + 2 * by_chance) / (2 * len(z)))
    return max(0.0, *gains)
