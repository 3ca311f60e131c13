"""The unit l1 ball and its signed-simplex coordinates, as in `stan/network.stanfunctions`."""

import numpy as np


def draw_uniform(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Draw from the prior, McDonald & Barron (22): the last axis is uniform on the ball."""
    return to_ball(rng.laplace(size=(*shape[:-1], shape[-1] + 1)))


def radius_shape(n_inputs: int, bent: bool = False) -> float:
    """Return the Gamma shape of the spare radius ||z||_1.

    The posterior's width in z is proportional to the radius, so a wide law makes a funnel; a very
    narrow one sharpens the kinks at z = 0. A spread of about 1/7 needs the fewest leapfrog steps.
    The bend removes the kinks only as far as the shape is near the width of z.
    """
    width = n_inputs + 1.0
    return max(min(48.0, 2 * width) if bent else 48.0, width)


def log_radius_prior(free: np.ndarray, bent: bool = False) -> np.ndarray:
    """Return the Stan programs' `log_prior` of (..., K, d + 1) free numbers."""
    width = free.shape[-1]
    radius = np.abs(free).sum(axis=-1)
    shape = radius_shape(width - 1, bent)
    return ((shape - width) * np.log(radius) - shape / width * radius).sum(axis=-1)


def to_ball(free: np.ndarray) -> np.ndarray:
    """Map (..., d + 1) free numbers to (..., d) weights."""
    return free[..., :-1] / np.abs(free).sum(axis=-1, keepdims=True)


def to_free(rng: np.random.Generator, weights: np.ndarray, bent: bool = False) -> np.ndarray:
    """Draw z given the weights. Restarting at a fixed radius would change the target."""
    d = weights.shape[-1]
    slack = np.maximum(1 - np.abs(weights).sum(axis=-1, keepdims=True), 0)
    shape = radius_shape(d, bent)
    radius = rng.gamma(shape, (d + 1) / shape, slack.shape)
    return radius * np.concatenate([weights, rng.choice([-1, 1], slack.shape) * slack], axis=-1)
