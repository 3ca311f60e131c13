"""Bounds on an activation and its derivatives, which set every constant of the coupling."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .numeric import Floats, plain, positive


class ActivationBounds(NamedTuple):
    """Bounds on an activation ψ over [-gain, gain], each shaped like the gain.

    Attributes:
        a0: The supremum of |ψ|.
        a1: The supremum of |ψ'|.
        a2: The supremum of |ψ''|.
    """

    a0: Floats
    a1: Floats
    a2: Floats


def activation_bounds(activation: str, gain: ArrayLike) -> ActivationBounds:
    """Bound an activation and two derivatives on [-gain, gain].

    McDonald & Barron (arXiv 2411.17667, section III) take the gain and all three bounds to be 1;
    the exact values are our derivation. Derivatives are in u = gain · w·x, so the chain rule's
    powers of the gain are not included.

    Args:
        activation: ψ: "tanh", or "squared_relu" for max(u, 0)².
        gain: R, the factor on w·x inside the activation; may be an array.

    Returns:
        The suprema (a0, a1, a2) of |ψ|, |ψ'| and |ψ''|, each shaped like `gain`.
    """
    reach = positive("gain", gain)
    ones = np.ones_like(reach)
    if activation == "tanh":
        a0 = np.tanh(reach)
        # With t = tanh u, |ψ''| = 2t(1 - t²), which rises until t = 1/√3.
        peak = np.minimum(a0, 3**-0.5)
        a2 = 2 * peak * (1 - peak**2)
        return ActivationBounds(a0=plain(a0), a1=plain(ones), a2=plain(a2))
    if activation == "squared_relu":
        with np.errstate(over="ignore"):
            return ActivationBounds(a0=plain(reach**2), a1=plain(2 * reach), a2=plain(2 * ones))
    raise ValueError(
        f"activation={activation!r} has no known bound on its second derivative. "
        'Use "tanh" or "squared_relu".'
    )
