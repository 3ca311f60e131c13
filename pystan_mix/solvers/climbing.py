"""Maximise an evidence, within bounds."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize

Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]
_FIRST_STEP = 0.1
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


def climb(
    loss: Loss, start: np.ndarray, bounds: np.ndarray, steps: int, level: float
) -> np.ndarray:
    """Descend a loss in nats, with its gradient, until two steps gain less than `level`."""
    # L-BFGS-B's first step is the gradient itself. The start is near the mode, so it is scaled
    # to be short.
    first_value, first_slope = loss(start)
    is_free = np.ptp(bounds, axis=1) > 0
    steepness = float(np.linalg.norm(np.where(is_free, first_slope, 0)))
    stretch = np.sqrt(max(steepness / _FIRST_STEP, 1.0))
    losses = [first_value]

    def stretched(offset: np.ndarray) -> tuple[float, np.ndarray]:
        if not offset.any():
            return first_value, first_slope / stretch
        value, slope = loss(start + offset / stretch)
        return value, slope / stretch

    def stop_when_level(intermediate_result: optimize.OptimizeResult) -> None:
        # In nats, since a relative tolerance would depend on the units of y.
        losses.append(intermediate_result.fun)
        if len(losses) > 2 and losses[-3] - losses[-1] < level:
            raise StopIteration

    best = optimize.minimize(
        stretched,
        np.zeros(len(start)),
        jac=True,
        method="L-BFGS-B",
        bounds=(bounds - start[:, None]) * stretch,
        callback=stop_when_level,
        options={"maxiter": steps, "maxfun": 2 * steps, "ftol": 0.0, "gtol": 1e-4 / stretch},
    )
    return np.clip(start + best.x / stretch, *bounds.T)
