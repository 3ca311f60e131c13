"""Move a law to a given mean, so that one member can give the mean and another the shape."""

from dataclasses import replace

import numpy as np

from pystan_mix.core.predictive import Part, Predictive

# A positive part is scaled by at most this, where there are other parts to make up the rest.
_MOST_FACTOR = 10.0
# A mean is taken to be at least this, so that it has a logarithm.
_TINY = np.finfo(float).tiny


def moved(law: Predictive, mean: np.ndarray, share: float = 1.0) -> Predictive:
    """Return the law with this mean at each row. A positive y is scaled, and any other shifted.

    With a `share` below 1, only so much of the law is shifted, and that much further. This puts
    back a tail that the law discounts, and leaves its bulk where it is.
    """
    present_mean = law.mean()
    if all(is_positive(part) for part in law.parts):
        log_factor = np.log(np.maximum(mean, _TINY)) - np.log(np.maximum(present_mean, _TINY))
        return Predictive(tuple(_shifted(part, log_factor) for part in law.parts))
    if any(is_positive(part) for part in law.parts):
        factor = np.divide(mean, present_mean, out=np.ones(len(law)), where=present_mean > 0)
        law = _positive_parts_scaled(law, np.clip(factor, 1 / _MOST_FACTOR, _MOST_FACTOR))
        present_mean = law.mean()

    # The parts that can be shifted make up whatever is still lacking.
    movable_weight = sum(part.weights.sum(axis=1) for part in law.parts if not is_positive(part))
    step = (mean - present_mean) / (movable_weight * share)
    parts = []
    for part in law.parts:
        if is_positive(part):
            parts.append(part)
            continue
        parts.append(_shifted(_share_of(part, share), step))
        if share < 1:
            parts.append(_share_of(part, 1 - share))
    return Predictive(tuple(parts))


def condensed(law: Predictive, share: float, fewest: int | None) -> Predictive:
    """Return a member's law with only as many draws as its `share` of a mixture needs.

    Their Monte Carlo error enters the mixture times that share, so the square of it is kept, or the
    `fewest`. The mean stays that of all the draws.
    """
    support = law.family.support
    if fewest is None or not law.even or support.discrete or not support.is_open:
        return law
    count = law.parts[0].n_components
    every = int(count / max(count * share**2, fewest))
    return moved(law.thinned(every), law.mean()) if every > 1 else law


def is_positive(part: Part) -> bool:
    """Tell whether a part's y is positive. Its f is then a logarithm, so a shift of f scales y."""
    return part.family.support.positive


def _positive_parts_scaled(law: Predictive, factor: np.ndarray) -> Predictive:
    log_factor = np.log(factor)
    parts = [_shifted(part, log_factor) if is_positive(part) else part for part in law.parts]
    return Predictive(tuple(parts))


def _shifted(part: Part, step: np.ndarray) -> Part:
    return part.with_first(part.f[0] + step[:, None])


def _share_of(part: Part, share: float) -> Part:
    # A part that is split is anchored, since a stretch about the mean would move the bulk, which
    # lies to one side of it.
    return replace(part, weights=share * part.weights, anchored=share < 1)
