"""Where a line leaves the l1 ball, and the standard normal law that is cut there."""

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

_ROUNDING = 1e-12  # of the radius


def exit_steps(points: np.ndarray, steps: np.ndarray, radii: np.ndarray | float) -> np.ndarray:
    """Return how many `steps` take each point to the ball's surface. Both are (d, point).

    The norm is convex and piecewise linear along a line, so Newton's method from outside is exact
    after a step for each face that it meets.
    """
    signs = np.sign(steps)
    count = np.zeros(points.shape[1])
    for _ in range(len(points) + 1):
        # A plane that supports the ball meets the line at or beyond the surface.
        slopes = (signs * steps).sum(axis=0)
        lacking = radii - (signs * points).sum(axis=0)
        np.divide(lacking, slopes, out=count, where=slopes > 0)
        ahead = points + count * steps
        if (np.abs(ahead).sum(axis=0) <= radii * (1 + _ROUNDING)).all():
            break
        signs = np.sign(ahead)
    return np.maximum(count, 0)


def draw_between(rng: np.random.Generator, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Draw standard normals between these ends, however far out they are."""
    sides = np.where(low + high > 0, -1, 1)  # only the lower tail keeps its digits
    log_far = log_ndtr(np.minimum(sides * low, sides * high))
    log_near = log_ndtr(np.maximum(sides * low, sides * high))
    log_shares = np.log1p(rng.random(low.shape) * np.expm1(log_far - log_near))
    return np.clip(sides * ndtri_exp(log_near + log_shares), low, high)
