"""How Stan should move a network's trend, from the linear model of the same rows.

The data fix the linear part of network plus trend far better than either's, so that is what Stan
samples, in units of its own posterior sd. None of this changes the posterior: see
`stan/latent.stanfunctions`.
"""

from typing import NamedTuple

import numpy as np

from pystan_mix.core.likelihood import Likelihood, Scalars
from pystan_mix.latent.laplace import Block, Laplace
from pystan_mix.latent.tuning import tuned


class Guide(NamedTuple):
    """The first q coefficients move together, and each of the others alone."""

    line: np.ndarray  # (output, p), at the linear model's mode
    noise: float  # a typical row's there, or 1
    information: np.ndarray  # (row, output)
    roots: np.ndarray  # (output, q, q)
    scales: np.ndarray  # (p - q, output)
    projections: np.ndarray  # (output, q, q)


def guide_for(
    rows: Likelihood, X: np.ndarray, sds: np.ndarray, scalars: Scalars, dense: bool
) -> Guide:
    """Take the trend's prior `sds`, (p, output). Unless `dense`, q is just the intercept."""
    (p, outputs), family = sds.shape, rows.family
    own = {name: scalars.names.index(name) for name in family.priors()}
    priors = {name: (scalars.centre[at], scalars.log_sd[at]) for name, at in own.items()}
    fixed = {name: scalars.centre[at] for name, at in own.items() if not scalars.learned[at]}
    linear = Scalars.of(dict.fromkeys(map(str, range(outputs)), (1.0, 1.0)) | priors, fixed)
    fit = tuned(
        Laplace.start(rows, [Block(X[:, :p] * each, 0) for each in sds.T], linear, linear.centre)
    )
    information, q = np.einsum("jjn->nj", fit.derivatives[1]).copy(), p if dense else min(p, 1)
    grams = np.array([X[:, :q].T * each @ X[:, :q] for each in information.T])
    covariances = np.linalg.inv(grams + np.eye(q) / np.square(sds[:q].T)[:, None])
    roots = np.linalg.cholesky((covariances + covariances.mT) / 2)
    scales = (np.square(X[:, q:p]).T @ information + sds[q:] ** -2) ** -0.5
    noise = fit.given.get("noise", 1.0) * (np.exp(fit.f[1].mean()) if family.varying else 1)
    line = fit.coefficients.reshape(outputs, p) * sds.T
    return Guide(line, float(noise), information, roots, scales, covariances)
