"""Draw the scalars with the coefficients, so that a closed form carries the doubt about both.

The log scalars' posterior is often skewed or bent, as where noise and correlated errors can stand
in for each other. So it is explored by adaptive importance sampling (Cornuet et al. 2012), from a
first proposal that has the curvature at the mode.
"""

import numpy as np
from scipy import stats
from scipy.special import logsumexp, ndtri, softmax
from scipy.stats import qmc

from pystan_mix.solvers.evidence import Evidence
from pystan_mix.solvers.laplace import Laplace
from pystan_mix.solvers.positive import Constraint, imposed_together
from pystan_mix.solvers.quadrature import even_normals

_WORK = 2e10  # operations that the nodes may take in all
_LOG2_NODES = (4, 8)  # the range of their number
_DRAWS_PER_NODE = 4
_FEWEST_TO_WEIGH = 64  # a fit that affords fewer has so many rows that its scalars are near normal
_STAGES = 4
_DEGREES = 6  # of freedom of each proposal, whose tails must outlast the posterior's
_WIDEST = 2.0  # the sd of a log scalar, where the curvature says nothing


def averaged_draws(
    fit: Laplace, rng: np.random.Generator, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return draws of the scalars, (draw, scalar), and of the coefficients given them."""
    evidence = Evidence(fit)
    points, weights = _nodes(evidence, rng, _affordable_nodes(fit, count))
    ends = np.round(count * np.cumsum(weights) / weights.sum()).astype(int)
    scalars = []
    laws = []
    offsets = []
    cuts = []
    for point, own_count in zip(points, np.diff(ends, prepend=0), strict=True):
        if not own_count:
            continue
        law = evidence.at(point)
        own = law.factor.offsets(rng, own_count)
        if len(fit.model.positive_places):
            cuts.append(Constraint(law.mean, law.factor).cut)
        scalars.append(np.tile(evidence.values_at(point), (own_count, 1)))
        laws.append(np.broadcast_to(law.mean, own.shape))
        offsets.append(own)
    if cuts:
        whole = [mean + own for mean, own in zip(laws, offsets, strict=True)]
        coefficients = np.concatenate(imposed_together(rng, cuts, whole))
    else:
        coefficients = np.concatenate(offsets)
        if count > 1:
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
    centre = evidence.start
    if not len(centre):
        return centre[None], np.ones(1)
    precisions, axes = np.linalg.eigh(evidence.curvatures(centre))
    shape = axes / np.maximum(precisions, _WIDEST**-2) @ axes.T
    if count < _FEWEST_TO_WEIGH:
        nodes = even_normals(len(centre), max(count // 2, 2 ** len(centre).bit_length())).T
        return centre + nodes @ _root(shape), np.ones(len(nodes))

    proposals = []
    points = np.zeros((0, len(centre)))
    heights = np.zeros(0)
    for _ in range(_STAGES):
        proposals.append(stats.multivariate_t(centre, shape, _DEGREES))
        new = centre + _even_students(rng, len(centre), count // _STAGES) @ _root(shape)
        points = np.vstack([points, new])
        heights = np.r_[heights, [_height_within_bounds(evidence, point) for point in new]]
        # Each point is weighed as if it had come from all the proposals so far.
        log_weights = heights - logsumexp([each.logpdf(points) for each in proposals], axis=0)
        weights = softmax(log_weights)
        # The next proposal goes to the points' moments, as far as their effective number allows.
        trust = 1 / (1 + len(centre) * (weights @ weights))
        offsets = points - centre
        shape = (1 - trust) * shape + trust * (weights * offsets.T) @ offsets
        centre = centre + trust * weights @ offsets
    return points, np.minimum(weights, count**-0.5)  # Ionides (2008): no node may rule the rest


def _height_within_bounds(evidence: Evidence, point: np.ndarray) -> float:
    lowest, highest = evidence.bounds.T
    is_within = ((lowest <= point) & (point <= highest)).all()
    return evidence.height(point, is_far=True) if is_within else -1e30


def _root(shape: np.ndarray) -> np.ndarray:
    return np.linalg.cholesky(shape).T


def _even_students(rng: np.random.Generator, width: int, count: int) -> np.ndarray:
    """Return evenly spread points of a standard multivariate t law."""
    uniforms = np.clip(qmc.Sobol(width + 1, rng=rng).random(count), 1e-9, 1 - 1e-9)
    return ndtri(uniforms[:, 1:]) / np.sqrt(stats.chi2.ppf(uniforms[:, :1], _DEGREES) / _DEGREES)
