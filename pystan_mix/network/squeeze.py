"""The map from the sampler's u to z: a metric shared by all the neurons, and then a bend.

Every neuron meets the data through X'X, so the same few directions of the input space limit the
step size for all of them. CmdStan's own metric would have to be diagonal, or dense in all K·d
numbers. The bend smooths the prior's kinks. See `squeezed` in `stan/network.stanfunctions`.
"""

import numpy as np

from pystan_mix.network.model import Network

_MOST_DIRECTIONS = 12  # each adds to the cost of every gradient
_BEND_SCALE = 0.6


def squeeze_matrix(network: Network, strength: float) -> np.ndarray:
    """Return rows that divide the variance along each axis of X'X / n by 1 + strength * its value.

    Past `_MOST_DIRECTIONS` axes, the leading ones are brought level with the next.
    """
    axes = network.root[:_MOST_DIRECTIONS]
    precisions = 1 + strength * np.square(network.root).sum(axis=1) / len(network.y)
    level = precisions[len(axes) :].max(initial=1.0)
    # Where values tie, as a balanced category's do, rounding can put `level` above its fellows.
    lengths = np.sqrt(1 - np.sqrt(np.minimum(level / precisions[: len(axes)], 1)))
    rows = axes * (lengths / np.linalg.norm(axes, axis=1))[:, None]
    slack = np.zeros((len(rows), network.prior.width - rows.shape[1]))  # which is left alone
    return np.hstack([rows, slack])


def squeezed(position: np.ndarray, squeeze: np.ndarray, bend: bool) -> np.ndarray:
    """Map the sampler's u to z. Leading axes broadcast."""
    straight = position - position @ squeeze.mT @ squeeze
    if not bend:
        return straight
    scaled = _BEND_SCALE * straight
    return scaled * (1 + np.abs(scaled) / 2)


def unsqueezed(free: np.ndarray, squeeze: np.ndarray, bend: bool) -> np.ndarray:
    """Undo `squeezed`, for directions that are orthogonal."""
    straight = free
    if bend:
        straight = 2 * free / (1 + np.sqrt(1 + 2 * np.abs(free))) / _BEND_SCALE
    shrinkage = 1 - np.square(squeeze).sum(axis=-1, keepdims=True)
    return straight + straight @ squeeze.mT @ (squeeze / shrinkage)
