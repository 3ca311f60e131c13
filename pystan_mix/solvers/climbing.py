"""Maximise an evidence, within bounds."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_LONGEST_STEP = 1.5  # in any one place of a point, which holds logarithms


class Curved(NamedTuple):
    """A log density at some point."""

    height: float
    slopes: np.ndarray
    information: np.ndarray  # about minus its second derivatives, and positive semi-definite


Surface = Callable[[np.ndarray], Curved]


def scoring(
    surface: Surface, start: np.ndarray, bounds: np.ndarray, steps: int, level: float
) -> np.ndarray:
    """Climb by Fisher's scoring in a trust region, until a step promises less than `level` nats.

    See Nocedal & Wright (2006), Algorithm 4.1.
    """
    lowest, highest = bounds.T
    point = start
    here = surface(point)
    reach = _LONGEST_STEP
    for _ in range(steps):
        is_free = np.where(here.slopes > 0, point < highest, point > lowest) & (lowest < highest)
        step = np.zeros(len(point))
        step[is_free] = _damped(here.information[is_free][:, is_free], here.slopes[is_free], reach)
        promised = step @ (here.slopes - here.information @ step / 2)
        ahead = np.clip(point + step, lowest, highest)
        if not promised > level:
            return ahead if promised > 0 else point
        there = surface(ahead)
        kept = (there.height - here.height) / promised
        if kept > 0:
            point = ahead
            here = there
        if not kept > 0.25:
            reach = np.abs(step).max() / 3
        elif kept > 0.75:
            reach = min(2 * reach, _LONGEST_STEP)
    return point


def _damped(information: np.ndarray, slopes: np.ndarray, reach: float) -> np.ndarray:
    """Return Newton's step, with enough added to the curvatures that no place moves too far."""
    curvatures, axes = np.linalg.eigh(information)
    pulls = slopes @ axes
    damping = 0.0
    while True:
        step = axes @ (pulls / (np.abs(curvatures) + damping + 1e-12))
        if not np.abs(step).max(initial=0) > reach:
            return step
        damping = 1.5 * damping + 0.1
