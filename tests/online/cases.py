"""Small problems, and their answers by brute force."""

from itertools import product

import numpy as np
from scipy import stats
from scipy.special import logsumexp

from pystan_mix import OnlineNetworkRegressor

TOY_X, TOY_Y = np.array([[0.5], [-1], [0.25]]), np.array([0.3, -0.8, 0.5])
TOY = {"variation": 1.5, "gain": 1, "noise": 2**-0.5, "scale": False}
LATTICE = TOY | {"n_neurons": 2, "prior": "lattice", "resolution": 2}
# Any table, without CmdStan.
QUICK = {"n_neurons": 2, "prior": "lattice", "particles": 32, "chains": 2, "draws": 32}


def online(**settings):
    return OnlineNetworkRegressor(**{"random_state": 0, "n_jobs": 1, "progress": False} | settings)


def wave(n, inputs=1, noise=0.2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n, inputs))
    return X, np.tanh(2 * X[:, 0] + 0.3) + noise * rng.normal(size=n)


def every_network(d, M, K):
    points = [m for m in product(range(-M, M + 1), repeat=d) if sum(map(abs, m)) <= M]
    return np.array(list(product(points, repeat=K))) / M


def prior_draws(rng, count, K, d):
    """Draw uniformly from the l1 ball by rejection from the cube."""
    cube = rng.uniform(-1, 1, (int(1.2 * count * K * np.prod(range(1, d + 1))), d))
    return cube[np.abs(cube).sum(axis=1) <= 1][: count * K].reshape(count, K, d)


def values(weights, X, variation, gain, activation="tanh"):
    """Return f as (network, row)."""
    inner = np.reshape(gain, (-1, 1, 1)) * (weights[..., :1] + weights[..., 1:] @ np.transpose(X))
    if activation == "tanh":
        return np.reshape(variation, (-1, 1)) * np.tanh(inner).mean(axis=1)
    positive, negative = np.split(np.maximum(inner, 0) ** 2, 2, axis=1)
    return np.reshape(variation, (-1, 1)) * (positive - negative).mean(axis=1) / 2


def posteriors(f, y, noise):
    """Return the networks' probabilities after n = 0..N rows, and the log evidence of each n."""
    logs = np.cumsum(stats.norm.logpdf(y, f, np.reshape(noise, (-1, 1))), axis=1)
    logs = np.vstack([np.zeros(len(f)), logs.T])
    totals = logsumexp(logs, axis=1)
    return np.exp(logs - totals[:, None]), totals - np.log(len(f))
