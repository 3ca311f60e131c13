"""Axes along which one function's coefficients are nearly independent, whatever the scales."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from pystan_mix.core.model import Placed
from pystan_mix.solvers.laplace import Laplace

# Past so many sparse coefficients, axes for them all would cost more than the steps they save.
_MOST_JOINT = 600


@dataclass(frozen=True, eq=False)
class Frame:
    """One function's coordinates. The first coefficients move jointly, and any others alone."""

    axes: np.ndarray  # (joint coefficient, axis). Each is about a posterior sd long
    lengths: np.ndarray  # of each lone coefficient's own axis
    follow: np.ndarray  # (lone axis, joint coefficient): how its centre moves with them
    shares: dict[int, np.ndarray]  # of each axis's precision, by the scalar whose prior gives it
    pulls: dict[int, np.ndarray]  # and likewise of its centre, of which the rows give the rest

    def along_axes(self, coefficients: np.ndarray) -> np.ndarray:
        joint, lone = np.split(coefficients, [len(self.axes)], axis=-1)
        return np.concatenate([joint @ np.linalg.inv(self.axes).T, lone / self.lengths], axis=-1)

    def followed(self, coefficients: np.ndarray) -> np.ndarray:
        """Return what the joint coefficients add to the centre of each axis."""
        joint = coefficients[..., : len(self.axes)]
        return np.concatenate([np.zeros_like(joint), joint @ self.follow.T], axis=-1)

    def centres_for(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the axes' centres at which z = 0 gives these coefficients. It is linear."""
        return self.along_axes(coefficients) - self.followed(coefficients)


class _Block(NamedTuple):
    """One term's coefficients, and the prior precision that each of its scales gives them."""

    columns: slice
    priors: dict[int, Any]  # each over all the function's coefficients


def frame_of(fit: Laplace, function: int) -> Frame:
    """Return one function's, as if the other functions were known."""
    model = fit.model
    span = model.spans[function]
    precision = fit.gram.plus(fit.prior_precision)
    own_dense = (span.start <= model.dense_places) & (model.dense_places < span.stop)
    own_sparse = (span.start <= model.sparse_places) & (model.sparse_places < span.stop)
    joint = precision.dense[np.ix_(own_dense, own_dense)]
    cross = precision.cross[np.ix_(own_sparse, own_dense)]
    lengths = np.zeros(0)
    follow = np.zeros((0, len(joint) + len(cross)))
    if len(cross):
        among = precision.among_sparse[own_sparse][:, own_sparse]
        if len(cross) <= _MOST_JOINT:
            joint = np.block([[joint, cross.T], [cross, among.toarray()]])
        else:
            regression = -splu(among.tocsc()).solve(cross)
            joint = joint + cross.T @ regression
            lengths = among.diagonal() ** -0.5
            follow = regression / lengths[:, None]

    count = len(joint)
    blocks = [_block(fit, placed) for placed in model.scaled if placed.function == function]
    of_joint = [block for block in blocks if block.columns.start < count]
    axes, owners = _triangular_axes(joint, of_joint)
    shares = {}
    for block in blocks:
        for place, prior in block.priors.items():
            along = np.einsum("ca,ca->a", prior[:count, :count] @ axes, axes)
            alone = np.square(lengths) * prior.diagonal()[count:]
            shares[place] = np.clip(np.r_[along, alone], 0, 1)
    return Frame(axes, lengths, follow, shares, _pulls(shares, of_joint, owners))


def _block(fit: Laplace, placed: Placed) -> _Block:
    """Where a term has several scales, each is credited with the entries at its own place."""
    width = fit.model.widths[placed.function]
    prior = placed.term.prior
    rows, columns, values, _ = prior.precision(fit.values[placed.scalars])
    priors = {}
    for place in range(prior.block):
        own = (rows % prior.block == place) & (columns % prior.block == place)
        where = placed.columns.start + rows[own], placed.columns.start + columns[own]
        priors[placed.scalars.start + place] = sparse.csr_array(
            (values[own], where), (width, width)
        )
    return _Block(placed.columns, priors)


def _triangular_axes(whole: np.ndarray, blocks: list[_Block]) -> tuple[np.ndarray, np.ndarray]:
    """Return axes of unit precision, and the block to which each belongs.

    A term that the rows hardly need may have a scale near zero, and its coefficients must then
    shrink with it. So it gets axes of its own, which carry the surer terms along by regression,
    while the axes of those leave it where it is. Coefficients with no scale go with the surest.
    """
    count = len(whole)
    owners = np.zeros(count, int)
    order = list(range(len(blocks)))
    if len(blocks) > 1:
        covariance = np.linalg.inv(np.tril(whole) + np.tril(whole, -1).T)
        order.sort(key=lambda index: _fixed_by_rows(blocks[index], covariance))
        owners[:] = order[-1]
        for index, block in enumerate(blocks):
            owners[block.columns] = index

    def axes_of(precision: np.ndarray, places: np.ndarray, turns: list[int]) -> np.ndarray:
        priors = blocks[turns[-1]].priors.values() if turns else []
        last = owners[places] == turns[-1] if turns else np.ones(len(places), bool)
        own = precision[np.ix_(last, last)]
        axes = np.zeros_like(precision)
        axes[np.ix_(last, last)] = _diagonalised(own, [_at(each, places[last]) for each in priors])
        if len(turns) > 1:
            cross = precision[np.ix_(last, ~last)]
            regression = -np.linalg.solve(own, cross)
            marginal = precision[np.ix_(~last, ~last)] + cross.T @ regression
            earlier = axes_of(marginal, places[~last], turns[:-1])
            axes[np.ix_(~last, ~last)] = earlier
            axes[np.ix_(last, ~last)] = regression @ earlier
        return axes

    return (axes_of(whole, np.arange(count), order) if count else whole), owners


def _at(matrix: Any, places: np.ndarray) -> np.ndarray:
    return matrix[places][:, places].toarray()


def _fixed_by_rows(block: _Block, covariance: np.ndarray) -> float:
    """Return the effective number of a term's coefficients (MacKay 1992)."""
    count = len(covariance)
    of_prior = sum((prior[:count, :count] * covariance).sum() for prior in block.priors.values())
    return block.columns.stop - block.columns.start - of_prior


def _diagonalised(whole: np.ndarray, priors: list[np.ndarray]) -> np.ndarray:
    """Find axes that diagonalise a precision, and as nearly as may be each scale's part of it.

    For one scale that is exact. Several are given unequal weights, which keeps their axes apart.
    """
    blend = np.zeros_like(whole)
    for rank, prior in enumerate(priors, 1):
        blend += prior / rank
    return linalg.eigh(blend, whole + 1e-12 * np.diag(whole.diagonal()))[1]


def _pulls(
    shares: dict[int, np.ndarray], blocks: list[_Block], owners: np.ndarray
) -> dict[int, np.ndarray]:
    """Return each scale's share of each axis's centre.

    A term's own prior pulls its axes towards zero. The priors of the terms that it carries along
    act as the rows do, since those terms are its noise.
    """
    pulls = {place: np.zeros(len(share)) for place, share in shares.items()}
    for index, block in enumerate(blocks):
        axes = np.flatnonzero(owners == index)
        not_own = np.maximum(1 - sum(shares[place][axes] for place in block.priors), 1e-9)
        others = [place for place in shares if place not in block.priors]
        total = np.maximum(not_own, sum(shares[place][axes] for place in others))
        for place in others:
            pulls[place][axes] = shares[place][axes] / total
    return pulls
