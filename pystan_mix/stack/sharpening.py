"""Carry draws of the members that have a posterior to the prediction of the whole stack.

Trees move a prediction and say nothing of how well it is known. So each draw takes that move times
a normal number of its own, with mean 1 and sd 1. The draws then average to the prediction, and any
effect's variance grows by the square of what the trees did to it. Its interval covers at least
about as often as before, even if the trees were wholly wrong.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import logit

from pystan_mix.core.family import Support
from pystan_mix.core.predictive import Predictive
from pystan_mix.solvers.quadrature import even_normals

_LEAST = 1e-12  # a chance, or a share of the largest mean, so that it has a logarithm
_SCALINGS = 6  # of Sinkhorn's iteration. Each leaves a fraction of the gap in the chances' means


def multipliers(count: int, rng: np.random.Generator) -> np.ndarray:
    """Return those numbers, for so many draws."""
    return 1 + rng.permutation(even_normals(1, count)[0]) if count > 1 else np.ones(count)


def sharpened_means(
    draws: np.ndarray, means: np.ndarray, times: np.ndarray, supports: Sequence[Support]
) -> np.ndarray:
    """Move (draw, row) to these means, so many `times` over, and stay within the members' support.

    Successes are those of one trial. Several classes have a further axis.
    """
    if any(support.lowest < 0 and not support.discrete for support in supports):
        return draws + times[:, None] * (means - draws.mean(axis=0))
    if any(support.multiplicative for support in supports):
        ratios = (means + np.finfo(float).tiny) / (draws.mean(axis=0) + np.finfo(float).tiny)
        scaled = draws * np.clip(ratios, _LEAST, 1 / _LEAST) ** times[:, None]
        return scaled * (means / (scaled.mean(axis=0) + np.finfo(float).tiny))
    if draws.ndim == 2:
        both_draws = np.stack([1 - draws, draws])
        both_means = np.stack([1 - means, means])
        return _sharpened_chances(both_draws, both_means, times)[1]
    return np.moveaxis(_sharpened_chances(np.moveaxis(draws, -1, 0), means.T, times), 0, -1)


def _sharpened_chances(draws: np.ndarray, means: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Move the log odds of (class, draw, row) to some means (class, row)."""
    draws = np.maximum(draws, _LEAST, order="C")
    means = np.maximum(means, _LEAST)[:, None]
    draws *= np.exp(times[:, None] * np.log(means / draws.mean(axis=1, keepdims=True)))
    for _ in range(_SCALINGS):
        draws /= draws.sum(axis=0)
        draws *= means / draws.mean(axis=1, keepdims=True)
    return draws / draws.sum(axis=0)


def sharpened_law(
    law: Predictive, before: np.ndarray, after: np.ndarray, times: np.ndarray
) -> Predictive:
    """Move a law that has a component for each draw, as its rows' means were moved."""
    (part,) = law.parts
    means = np.array([before, after])
    if part.family.support.multiplicative:
        means = np.log(np.maximum(means, _LEAST * np.abs(means).max(axis=0) + np.finfo(float).tiny))
    elif part.family.support.lowest == 0:
        means = logit(np.clip(means, _LEAST, 1 - _LEAST))
    steps = np.outer(means[1] - means[0], times)
    return Predictive((part.with_first(part.f[0] + steps),), law.even)
