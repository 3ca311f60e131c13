"""Tables and reference answers that the Gaussian process's tests share."""

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel

from pystan_mix import TruncatedGPRegressor


def wavy(n, d, seed=0, noise=0.2):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, np.sin(2 * X[:, 0]) + X[:, 0] * np.cos(X[:, -1]) / 2 + rng.normal(0, noise, n)


def gp(**settings):
    quiet = {"method": "exact", "random_state": 0, "progress": False}
    return TruncatedGPRegressor(**quiet | settings)


def dense_process(X, y, length_scale, amplitude, noise):
    kernel = ConstantKernel(amplitude**2) * RBF(length_scale)
    return GaussianProcessRegressor(kernel, alpha=noise**2, optimizer=None).fit(X, y)
