"""Draw the scalars with the coefficients, so that a closed form carries the doubt about both.

As in Rue, Martino & Chopin (2009, JRSS B 71), section 6.5, the log scalars' posterior is explored
along the axes of its curvature, with a width of its own on each side of the mode.
"""

import numpy as np
from scipy.special import ndtri, softmax
from scipy.stats import qmc

from pystan_mix.solvers.evidence import Evidence
from pystan_mix.solvers.laplace import Laplace
from pystan_mix.solvers.positive import Constraint

_WORK = 2e10  # operations that the nodes may take in all
_LOG2_NODES = (4, 8)  # the range of their number
_DRAWS_PER_NODE = 4
_FEWEST_TO_WEIGH = 64  # a fit that affords fewer has so many rows that its scalars are near normal
_PROBED = 2.0  # the sds at which the width of each side is measured
_WIDEST = 2.0  # the sd of a log scalar, where the curvature says nothing


def averaged_draws(
    fit: Laplace, rng: np.random.Generator, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return draws of the scalars, (draw, scalar), and of the coefficients given them."""
    evidence = Evidence(fit)
    points, weights = _nodes(evidence, rng, _affordable_nodes(fit, count))
    ends = np.round(count * np.cumsum(weights)).astype(int)
    scalars = []
    laws = []
    offsets = []
    for point, own_count in zip(points, np.diff(ends, prepend=0), strict=True):
        if not own_count:
            continue
        law = evidence.at(point)
        own = law.factor.offsets(rng, own_count)
        if len(fit.model.positive_places):
            own = Constraint(law.mean, law.factor).imposed(rng, law.mean + own) - law.mean
        scalars.append(np.tile(evidence.values_at(point), (own_count, 1)))
        laws.append(np.broadcast_to(law.mean, own.shape))
        offsets.append(own)
    coefficients = np.concatenate(offsets)
    if count > 1 and not len(fit.model.positive_places):
        coefficients -= coefficients.mean(axis=0)  # predictions then have no Monte Carlo error
    coefficients += np.concatenate(laws)
    order = rng.permutation(count)  # so that any thinning is a fair sample
    return np.concatenate(scalars)[order], coefficients[order]


def _affordable_nodes(fit: Laplace, n_draws: int) -> int:
    factor = fit.factor
    n_sparse, n_dense = factor.follow.shape
    # SuperLU's operations are the slower, and grow as those of a dense block of as many entries.
    work = n_dense**3 / 3 + 2 * n_sparse * n_dense**2 + 3 * factor.sparse_work**1.5 + 1
    log2_nodes = np.log2(min(_WORK / work, n_draws / _DRAWS_PER_NODE))
    return 2 ** int(np.clip(np.round(log2_nodes), *_LOG2_NODES))


def _nodes(
    evidence: Evidence, rng: np.random.Generator, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return points that stand for the log scalars' posterior, and their weights."""
    mode = evidence.start
    if not len(mode):
        return mode[None], np.ones(1)
    precisions, directions = np.linalg.eigh(evidence.curvatures(mode))
    axes = (directions / np.sqrt(np.maximum(precisions, _WIDEST**-2))).T
    top = evidence.height(mode)

    def width(axis: np.ndarray) -> float:
        drop = top - evidence.height(mode + _PROBED * axis)
        return float(np.clip(_PROBED / np.sqrt(2 * max(drop, 1e-9)), 0.3, 3))

    above = np.array([width(axis) for axis in axes])
    below = np.array([width(-axis) for axis in axes])
    # Each side has a half-normal law, and a share that makes the density continuous.
    uniforms = qmc.Sobol(len(mode), rng=rng).random(count)
    share_below = below / (below + above)
    is_below = uniforms < share_below
    tails = np.where(is_below, uniforms / share_below, (1 - uniforms) / (1 - share_below))
    depths = -ndtri(np.maximum(tails, 1e-12) / 2)
    points = mode + (depths * np.where(is_below, -below, above)) @ axes
    points = np.clip(points, *evidence.bounds.T)
    if count < _FEWEST_TO_WEIGH:
        return points, np.full(count, 1 / count)

    heights = np.array([evidence.height(point) for point in points])
    weights = softmax(heights + np.square(depths).sum(axis=1) / 2)
    weights = np.minimum(weights, count**-0.5)  # Ionides (2008): no node may rule the rest
    return points, weights / weights.sum()
