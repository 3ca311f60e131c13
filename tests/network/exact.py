"""Answers that owe nothing to the package: a toy table, quadrature and importance sampling."""

import numpy as np

TOY_X = np.array([[1, 0.5], [1, -1], [1, 0.25]])
TOY_Y = np.array([0.3, -0.8, 0.5])
TOY = {"variation": 1.5, "gain": 1.0, "noise": 0.5**0.5}


def diamond_grid(order=60):
    """Return Gauss-Legendre nodes (m, 2) and probabilities for the uniform law on the 2-D ball."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    u, v = (each.ravel() for each in np.meshgrid(nodes, nodes))
    return np.column_stack([u + v, u - v]) / 2, np.outer(weights, weights).ravel() / 4


def uniform_by_rejection(rng, count, d):
    """Return uniform points of the ball, as the points of the cube that fall inside it."""
    kept = np.empty((0, d))
    while len(kept) < count:
        cube = rng.uniform(-1, 1, (2 * count, d))
        kept = np.concatenate([kept, cube[np.abs(cube).sum(axis=1) <= 1]])
    return kept[:count]


def network_values(X, weights, activation, variation, gain):
    """Return f, (sample, row), for weights (sample, K, d), straight from equation (1)."""
    K = weights.shape[1]
    inner = np.reshape(gain, (-1, 1, 1)) * (weights @ X.T)
    if activation == "tanh":
        total = np.tanh(inner).sum(axis=1)
    else:
        squares = np.clip(inner, 0, None) ** 2
        total = squares[:, : K // 2].sum(axis=1) - squares[:, K // 2 :].sum(axis=1)
    return np.reshape(variation, (-1, 1)) / K * total


def weighted_means(values, log_weights):
    """Return self-normalised importance-sampling means of (sample, m) values, and their errors."""
    weights = np.exp(log_weights - log_weights.max())
    weights /= weights.sum()
    means = weights @ values
    return means, np.sqrt(weights**2 @ (values - means) ** 2)
