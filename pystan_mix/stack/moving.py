"""Move a law to a given mean, so that one member can give the mean and another the shape."""

from dataclasses import replace

import numpy as np

from pystan_mix.core.predictive import Part, Predictive

_MOST_FACTOR = 10.0  # on a positive part, where others can make up the rest
_TINY = np.finfo(float).tiny


def moved(law: Predictive, mean: np.ndarray, share: float = 1.0) -> Predictive:
    """Return the law with this mean at each row. A positive y is scaled, and any other shifted.

    With a `share` below 1, only so much of the law is shifted, and that much further. This puts
    back a tail that the law discounts, and leaves its bulk where it is.
    """
    present = law.mean()
    if all(part.family.support.positive for part in law.parts):
        logs = np.log(np.maximum(mean, _TINY)) - np.log(np.maximum(present, _TINY))
        return Predictive(tuple(_shifted(part, logs) for part in law.parts))
    parts = list(law.parts)
    if any(part.family.support.positive for part in parts):
        factor = np.divide(mean, present, out=np.ones(len(law)), where=present > 0)
        logs = np.log(np.clip(factor, 1 / _MOST_FACTOR, _MOST_FACTOR))
        parts = [_shifted(part, logs) if part.family.support.positive else part for part in parts]
        present = Predictive(tuple(parts)).mean()
    movable = sum(part.weights.sum(axis=1) for part in parts if not part.family.support.positive)
    step = (mean - present) / (movable * share)
    found = []
    for part in parts:
        if part.family.support.positive:
            found.append(part)
            continue
        found.append(_shifted(_lightened(part, share), step))
        if share < 1:
            found.append(_lightened(part, 1 - share))
    return Predictive(tuple(found))


def _shifted(part: Part, step: np.ndarray) -> Part:
    return replace(part, f=part.f + step[:, None])


def _lightened(part: Part, share: float) -> Part:
    # A stretch about the mean would move the bulk, which lies to one side of it.
    return replace(part, weights=share * part.weights, anchored=share < 1)
