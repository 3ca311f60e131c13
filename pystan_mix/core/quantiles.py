"""Find the y that has so much of a mixture in one tail: for each row, and for each kind of law."""

from typing import Any

import numpy as np
from scipy.special import ndtri

Mixture = Any  # a `Predictive`, which imports these functions
_MOST_NEWTON_STEPS = 100  # a few usually do, and bisection would need about 45


def quantile_beside_atoms(mixture: Mixture, tail: float, upper: bool) -> np.ndarray:
    """A bound is the quantile wherever its atom holds all that is to lie on its side."""
    support = mixture.family.support
    answer = np.full(len(mixture), np.nan)
    for bound in support.atoms:
        is_own_side = upper == (bound == support.highest)
        held = mixture.atom(np.full(len(mixture), bound))
        answer[held >= (tail if is_own_side else 1 - tail)] = bound
    between = np.isnan(answer)
    if between.any():
        answer[between] = newton_quantile(mixture.take(between), tail, upper)
    return answer


def newton_quantile(mixture: Mixture, tail: float, upper: bool) -> np.ndarray:
    """Use Newton's method on the probit scale, where the distribution is nearly linear.

    The components' own quantiles bracket the answer. Each row stops by itself.
    """
    sign = -1 if upper else 1
    target = sign * ndtri(tail)
    scale = mixture.sd()
    bounds = [part.family.about_quantile(tail, part.f, part.given, upper) for part in mixture.parts]
    low = np.min([lows.min(axis=1) for lows, _ in bounds], axis=0)
    high = np.max([highs.max(axis=1) for _, highs in bounds], axis=0)
    answer = np.clip(mixture.mean() + target * scale, low, high)
    # At a bound of the support there is no slope to go by.
    support = mixture.family.support
    at_bound = np.isin(answer, [support.lowest, support.highest])
    answer = np.where(at_bound, 0.9 * answer + 0.1 * (low / 2 + high / 2), answer)
    law = mixture
    rows = np.arange(len(answer))  # those that have not stopped
    for _ in range(_MOST_NEWTON_STEPS):
        at = answer[rows]
        with np.errstate(all="ignore"):
            probit = sign * ndtri(law.tail(at, upper))
            slope = np.sqrt(2 * np.pi) * law.density(at) * np.exp(0.5 * probit**2)
            newton = at - (probit - target) / slope
        low = np.where(probit < target, at, low)
        high = np.where(probit < target, high, at)
        inside = (newton >= low) & (newton <= high)
        answer[rows] = np.where(inside, newton, low / 2 + high / 2)
        # Convergence is quadratic, so the step from within 1e-4 ends within about 1e-8.
        # Beside an atom the curve bends sharply.
        close = inside & (np.abs(probit - target) < (1e-6 if support.atoms else 1e-4))
        going = ~close & (high - low > 1e-13 * scale[rows])
        if not going.any():
            break
        if not going.all():
            rows = rows[going]
            low = low[going]
            high = high[going]
            law = law.take(going)
    return answer


def whole_quantile(mixture: Mixture, tail: float, upper: bool) -> np.ndarray:
    """Bisect for the least count that reaches the probability, within Cantelli's bounds."""
    below = 1 - tail if upper else tail
    mean = mixture.mean()
    sd = mixture.sd()
    low = np.ceil(np.maximum(mean - sd * np.sqrt((1 - below) / below), 0)) - 2
    high = np.minimum(np.ceil(mean + sd * np.sqrt(below / (1 - below))), 2.0**52)
    while (high - low > 1).any():
        rows = np.flatnonzero(high - low > 1)
        # The geometric mean, since the bounds may be far apart. It needs ends above zero.
        left = low[rows] + 3
        right = high[rows] + 3
        middle = np.clip(np.round(np.sqrt(left * right)), left + 1, right - 1) - 3
        probability = mixture.take(rows).tail(middle, upper)
        reached = probability <= tail if upper else probability >= tail
        high[rows[reached]] = middle[reached]
        low[rows[~reached]] = middle[~reached]
    return high
