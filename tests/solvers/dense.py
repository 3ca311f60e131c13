"""Slow and obvious twins of the priors and the solvers, with dense matrices."""

import numpy as np
import pandas as pd
from scipy import linalg, stats

from pystan_mix.core.coefficient_priors import NEW_SERIES, Correlated, Markov

_RNG = np.random.default_rng(0)
_ROWS = np.arange(40)
TABLE = pd.DataFrame(
    {
        "x": _RNG.uniform(-1, 1, 40),
        "z": _RNG.normal(size=40),
        "dose": _RNG.uniform(0, 1, 40),
        "time": _RNG.integers(0, 9, 40),
        "group": _ROWS % 5,
        "site": _ROWS // 14,
    }
)
# Dense terms with and without a scale, and sparse ones with each of their priors.
NORMAL_TERMS = "x + season(time, 4) + (1 + x + z | group) + (1 | site) + ar(time, by=site)"


def correlations(partials, size):
    """Undo the recursion that defines partial correlations (Lewandowski et al. 2009, eq. 2)."""
    given = np.zeros((size, size))
    given[np.tril_indices(size, -1)] = partials
    matrix = np.eye(size)
    for i, j in zip(*np.tril_indices(size, -1), strict=True):
        value = given[i, j]
        for k in reversed(range(j)):
            left = np.sqrt((1 - given[i, k] ** 2) * (1 - given[j, k] ** 2))
            value = value * left + given[i, k] * given[j, k]
        matrix[i, j] = matrix[j, i] = value
    return matrix


def covariance_of(prior, values):
    """Return that of one term's coefficients."""
    if isinstance(prior, Correlated):
        sds, exp_z = np.split(values, [prior.block])
        block = np.outer(sds, sds) * correlations(np.tanh(np.log(exp_z)), prior.block)
        return np.kron(np.eye(prior.width // prior.block), block)
    if isinstance(prior, Markov):
        starts = prior.gaps == NEW_SERIES
        series = np.cumsum(starts)
        times = np.cumsum(np.where(starts, 0, prior.gaps))
        correlation = np.exp(-1 / values[1])
        lagged = correlation ** np.abs(times[:, None] - times) * (series[:, None] == series)
        return values[0] ** 2 / (1 - correlation**2) * lagged
    return np.eye(prior.width) * (values[0] ** 2 if len(values) else 1)


def prior_covariance(model, values):
    """Return that of all a model's coefficients."""
    parts = [covariance_of(each.term.prior, values[each.scalars]) for each in model.placed]
    return linalg.block_diag(*parts)


def columns_of(model, rows):
    """Return what multiplies all the coefficients, as (function, row, coefficient)."""
    columns = np.zeros((len(model.terms), len(rows), model.n_coefficients))
    for placed in model.placed:
        own = placed.term.columns(rows)
        columns[placed.function, :, placed.coefficients] = own @ np.eye(placed.term.width)
    return columns


def log_posterior(model, rows, y, values):
    """Return that of the log scalars under normal noise, and the coefficients' mean."""
    (columns,) = columns_of(model, rows)
    with_y = prior_covariance(model, values) @ columns.T
    of_y = columns @ with_y + values[-1] ** 2 * np.eye(len(y))
    priors = model.priors
    prior = stats.norm.logpdf(np.log(values), np.log(priors.centre), priors.log_sd).sum()
    return prior + stats.multivariate_normal.logpdf(y, cov=of_y), with_y @ np.linalg.solve(of_y, y)


def random_values(model, rng):
    """Return scalars near their priors' medians."""
    return model.priors.centre * rng.lognormal(0, 0.5, len(model.priors))
