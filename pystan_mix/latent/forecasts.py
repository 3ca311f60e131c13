"""From the normal law of each row's latent values to the law of its y."""

from functools import cache

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from pystan_mix.core.family import Family, Values
from pystan_mix.core.likelihood import Likelihood
from pystan_mix.core.observations import Observations
from pystan_mix.core.posterior import mixture
from pystan_mix.core.predictive import Predictive
from pystan_mix.latent.features import Features
from pystan_mix.latent.laplace import Block, Laplace
from pystan_mix.tables.target_scale import TargetScale

_NODES = 128  # quantiles of f; twice as many for several functions


@cache
def _nodes(outputs: int) -> np.ndarray:
    """Return evenly spread standard normal points, (output, node), with exact first two moments."""
    if outputs == 1:
        points = ndtri((np.arange(_NODES) + 0.5) / _NODES)[None]
    else:
        half = ndtri(qmc.Sobol(outputs, rng=0).random(_NODES)).T
        points = np.hstack([half, -half])
    return np.linalg.solve(np.linalg.cholesky(points @ points.T / points.shape[1]), points)


def forecast(
    family: Family, target: TargetScale, given: Values, means: np.ndarray, variances: np.ndarray
) -> Predictive:
    """Take f's mean (output, row) and covariance (output, output, row), on the model's scale."""
    if family.absorbs_variance:  # exactly; the noise's own function is independent of the mean
        f = means[..., None]
        if family.varying:
            f = (
                f
                + np.sqrt(variances[1, 1])[:, None]
                * np.array([[0], [1]])[..., None]
                * _nodes(1)[:, 2::4][0]
                / _nodes(1)[:, 2::4].std()
            )
        return mixture(family, target, f, given, variance=variances[0, 0][:, None])
    values, axes = np.linalg.eigh(variances.T)
    roots = axes * np.sqrt(np.maximum(values, 0))[:, None] @ axes.mT
    return mixture(
        family, target, means[..., None] + (roots @ _nodes(len(means))).swapaxes(0, 1), given
    )


def with_omitted(
    features: Features, fit: Laplace, blocks: list[Block], variances: np.ndarray
) -> np.ndarray:
    """Add the prior variance of the terms that were left out."""
    family, omitted = fit.likelihood.family, features.omitted(blocks[0])
    for j in range(1 if family.varying else family.outputs):
        variances[j, j] += fit.values[j] ** 2 * omitted
    return variances


def new_rows(
    features: Features, fit: Laplace, target: TargetScale, inputs: np.ndarray
) -> Predictive:
    """Return the law of y at some encoded rows, for an exposure of 1."""
    blocks = features.blocks(inputs, family := fit.likelihood.family)
    variances = with_omitted(features, fit, blocks, fit.variances(blocks))
    return forecast(family, target, fit.given, fit.means(blocks), variances)


def left_out(
    features: Features, fit: Laplace, target: TargetScale, rows: Observations
) -> Predictive:
    """Return the law of each of some training rows, with up to one unit of its weight left out."""
    blocks = features.blocks(rows.inputs, family := fit.likelihood.family)
    own = Likelihood.of(family, target, rows)
    own = Likelihood(family, own.y, np.minimum(own.weights, 1), own.censored, own.shift)
    means, variances = fit.left_out(blocks, own)
    found = forecast(
        family, target, fit.given, means, with_omitted(features, fit, blocks, variances)
    )
    return found.exposed(rows.exposure)
