"""Bounds on an activation and its derivatives, which set every constant of the coupling."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = float | NDArray[np.float64]


class ActivationBounds(NamedTuple):
    """The suprema of |ψ|, |ψ'| and |ψ''| on [-gain, gain], each shaped like the gain."""

    a0: Floats
    a1: Floats
    a2: Floats


def activation_bounds(activation: str, gain: ArrayLike) -> ActivationBounds:
    """Bound ψ = "tanh" or "squared_relu", max(u, 0)², and two derivatives on [-gain, gain].

    McDonald & Barron (arXiv 2411.17667, section III) take the gain and all three bounds to be 1;
    the exact values are our derivation. Derivatives are in u = gain · w·x, so the chain rule's
    powers of the gain are not included.
    """
    reach = positive("gain", gain)
    ones = np.ones_like(reach)
    if activation == "tanh":
        a0 = np.tanh(reach)
        peak = np.minimum(a0, 3**-0.5)  # |ψ''| = 2t(1 - t²) rises until t = tanh u = 1/√3
        return ActivationBounds(plain(a0), plain(ones), plain(2 * peak * (1 - peak**2)))
    if activation == "squared_relu":
        with np.errstate(over="ignore"):
            return ActivationBounds(plain(reach**2), plain(2 * reach), plain(2 * ones))
    raise ValueError(
        f"activation={activation!r} has no known bound on its second derivative. "
        'Use "tanh" or "squared_relu".'
    )


def positive(name: str, value: Any, *, or_zero: bool = False) -> NDArray[np.float64]:
    """Return `value` as a float array, having checked that it is finite and above 0."""
    array = np.asarray(value)
    if array.dtype.kind in "iuf":
        valid = np.isfinite(array) & (array >= 0 if or_zero else array > 0)
        if valid.all():
            return array.astype(np.float64, copy=False)
        value = array[~valid].flat[0].item()
    least = "of at least 0" if or_zero else "above 0"
    raise ValueError(f"{name}={value!r} is not a valid scale. Give a finite number {least}.")


def plain(value: Any) -> Any:
    """Return a Python scalar in place of a zero-dimensional NumPy value."""
    return value.item() if value.ndim == 0 else value
