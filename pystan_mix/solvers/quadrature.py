"""From the normal law of each row's latent values to the law of its y, by evenly spread nodes."""

from functools import cache

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from pystan_mix.core.family import Values
from pystan_mix.core.model import Model
from pystan_mix.core.predictive import Predictive
from pystan_mix.core.rows import Rows

_NODES = 128
_FEW_NODES = 32  # serve a family with a noise, since its components overlap
_SMOOTHED = 0.06  # the share of f's variance that widens each of those


def law_of_normal_f(
    model: Model, rows: Rows, means: np.ndarray, variances: np.ndarray, given: Values
) -> Predictive:
    """Take f's mean (output, row) and covariance (output, output, row), which is spoilt."""
    family = model.family
    if family.absorbs_variance:
        f = means[..., None]
        if family.varying:  # the noise's own function is independent of the mean
            f = f.repeat(_FEW_NODES, axis=-1)
            f[1] += np.sqrt(variances[1, 1])[:, None] * even_normals(1, _FEW_NODES)
        return model.law(rows, f, given, variance=variances[0, 0][:, None])
    if family.noise_parameter is None:
        return model.law(rows, _at_nodes(means, variances, _NODES), given)
    # Where the noise is far less than the doubt about f, bare nodes would make a comb.
    smoothed = _SMOOTHED * variances[0, 0][:, None]
    variances[0, 0] *= 1 - _SMOOTHED
    return model.law(rows, _at_nodes(means, variances, _FEW_NODES), given, variance=smoothed)


def _at_nodes(means: np.ndarray, variances: np.ndarray, count: int) -> np.ndarray:
    """Return f as (output, row, node)."""
    values, axes = np.linalg.eigh(variances.T)
    roots = axes * np.sqrt(np.maximum(values, 0))[:, None] @ axes.mT
    return means[..., None] + (roots @ even_normals(len(means), count)).swapaxes(0, 1)


@cache
def even_normals(outputs: int, count: int) -> np.ndarray:
    """Return evenly spread standard normal points, (output, node), with exact first two moments."""
    if outputs == 1:
        points = ndtri((np.arange(count) + 0.5) / count)[None]
    else:
        half = ndtri(qmc.Sobol(outputs, rng=0).random(count)).T
        points = np.hstack([half, -half])
    return np.linalg.solve(np.linalg.cholesky(points @ points.T / points.shape[1]), points)
