"""Slice sampling along a line, and around an ellipse."""

from collections.abc import Callable

import numpy as np

_WIDTH = 4.0
_NARROWEST = 1e-12


def slice_step(rng: np.random.Generator, log_density: Callable[[float], float]) -> float:
    """Move from 0 by slice sampling with shrinkage (Neal 2003, figure 5) in a fixed width."""
    return _shrunk(rng, log_density, _WIDTH)


def elliptical_step(
    rng: np.random.Generator,
    log_ratio: Callable[[np.ndarray], float],
    point: np.ndarray,
    centre: np.ndarray,
    offset: np.ndarray,
) -> np.ndarray:
    """Move a point by elliptical slice sampling (Murray, Adams & MacKay 2010).

    `offset` is a fresh draw of a normal law about `centre`, less that centre, and `log_ratio` is
    the target's log density less that law's. If that is constant, the first angle is taken.
    """

    def turned(angle: float) -> np.ndarray:
        return point + (point - centre) * (np.cos(angle) - 1) + offset * np.sin(angle)

    return turned(_shrunk(rng, lambda angle: log_ratio(turned(angle)), 2 * np.pi))


def _shrunk(rng: np.random.Generator, log_density: Callable[[float], float], width: float) -> float:
    level = log_density(0.0) - rng.exponential()
    low = -width * rng.random()
    high = low + width
    while high - low > _NARROWEST:
        distance = rng.uniform(low, high)
        if log_density(distance) >= level:
            return distance
        if distance < 0:
            low = distance
        else:
            high = distance
    return 0.0
