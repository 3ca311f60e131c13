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

    Past `_MOST_DIRECTIONS` axes, the leading ones are brought level with the next. A last row of
    ones asks for the bend.
    """
    axes = network.root[:_MOST_DIRECTIONS]
    precisions = 1 + strength * np.square(network.root).sum(axis=1) / len(network.y)
    level = precisions[len(axes) :].max(initial=1.0)
    # Where values tie, as a balanced category's do, rounding can put `level` above its fellows.
    lengths = np.sqrt(1 - np.sqrt(np.minimum(level / precisions[: len(axes)], 1)))
    rows = axes * (lengths / np.linalg.norm(axes, axis=1))[:, None]
    slack = np.zeros((len(rows), network.prior.width - rows.shape[1]))  # which is left alone
    return np.vstack([np.hstack([rows, slack]), np.ones((int(network.bent), network.prior.width))])


def squeezed(position: np.ndarray, squeeze: np.ndarray) -> np.ndarray:
    """Map the sampler's u to z. Leading axes broadcast."""
    if _bends(squeeze):
        straight = _BEND_SCALE * squeezed(position, squeeze[..., :-1, :])
        return straight * (1 + np.abs(straight) / 2)
    return position - position @ squeeze.mT @ squeeze


def unsqueezed(free: np.ndarray, squeeze: np.ndarray) -> np.ndarray:
    """Undo `squeezed`, for directions that are orthogonal."""
    if _bends(squeeze):
        straight = 2 * free / (1 + np.sqrt(1 + 2 * np.abs(free)))
        return unsqueezed(straight / _BEND_SCALE, squeeze[..., :-1, :])
    shrinkage = 1 - np.square(squeeze).sum(axis=-1, keepdims=True)
    return free + free @ squeeze.mT @ (squeeze / shrinkage)


def _bends(squeeze: np.ndarray) -> bool:
    return bool(squeeze.size and (squeeze[..., -1, :] == 1).all())
