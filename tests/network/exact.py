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


VALLEY_X = np.c_[np.ones(5), np.linspace(-1, 1, 5)]
VALLEY_Y = np.array([1.0, -0.5, -1.5, -0.5, 1.0])
VALLEY = {"variation": 1.0, "gain": 2.0, "noise": 1.0}


def pair_covariance(centres, rho, laplace=False, order=48):
    """Return rho Cov[Xw | xi] for two neurons on the valley, by quadrature, as (10, 10).

    `centres` are the weights (2, 2) at which xi = Xw.
    """
    nodes, prior = diamond_grid(order)
    if laplace:  # a product rule on each quadrant, within which the density is smooth
        half, weights = np.polynomial.legendre.leggauss(2 * order // 3)
        line = 0.75 * np.r_[-half - 1, half + 1]
        nodes = np.column_stack([each.ravel() for each in np.meshgrid(line, line)])
        prior = np.outer(np.tile(weights, 2), np.tile(weights, 2)).ravel()
        prior = prior * np.exp(-3 * np.abs(nodes).sum(axis=1))
    inner = nodes @ VALLEY_X.T
    f = VALLEY["variation"] / 2 * np.tanh(VALLEY["gain"] * inner) / VALLEY["noise"]
    alone = f @ VALLEY_Y / VALLEY["noise"] - np.square(f).sum(axis=1) / 2 + np.log(prior)
    first, second = (
        alone - rho / 2 * np.square(inner - VALLEY_X @ each).sum(axis=1) for each in centres
    )
    mass = np.exp(first[:, None] + second - f @ f.T)
    mass /= mass.sum()
    masses = mass.sum(axis=1), mass.sum(axis=0)
    a, b = (inner - each @ inner for each in masses)
    between = a.T @ mass @ b
    return rho * np.block([[a.T * masses[0] @ a, between], [between.T, b.T * masses[1] @ b]])


# Each has a rho, the weights at which xi = Xw, and whether the prior is Laplace's.
NEAR_ONE = {
    "below": (40.0, [[0.5, 0.3], [-0.4, 0.4]], False),
    "just below": (20.0, [[0.0, 0.5], [0.0, -0.5]], False),
    "just above": (40.0, [[0.0, 0.5], [0.0, -0.5]], False),
    "above": (10.0, [[-0.2, 0.2], [-0.2, -0.2]], False),
    "Laplace, below": (10.0, [[0.3, 0.0], [0.3, 0.0]], True),
    "Laplace, above": (40.0, [[0.5, 0.3], [-0.4, 0.4]], True),
}


def gradient(network, weights, scalars):
    """Return the gradient of the log-likelihood, (K, d): (43) with its sign corrected.

    Only the rows' slopes in f come from the package.
    """
    variation, gain = scalars[:2]
    inner = gain * network.X @ weights.T
    if network.activation == "tanh":
        values = np.tanh(inner)
        slopes = 1 - values**2
    else:
        values = np.maximum(inner, 0) ** 2
        slopes = 2 * np.maximum(inner, 0)
    outer = variation / network.n_neurons * network.signs
    pulls, _ = network.row_derivatives(values @ outer, scalars)
    return (pulls[:, None] * gain * outer * slopes).T @ network.X
