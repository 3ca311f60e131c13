"""The numbers that the bounds take and give: checks of arguments, and plain results."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]
Floats = float | Array


def count(name: str, value: Any) -> int:
    """Return a positive whole number as a Python int, whose products cannot wrap round."""
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not is_whole or int(value) < 1:
        raise ValueError(f"{name}={value!r} is not a count. Give a whole number of at least 1.")
    return int(value)


def holds_real_numbers(array: np.ndarray) -> bool:
    """Say whether an array holds integers or floats, and not truth values, text or objects."""
    return array.dtype.kind in "iuf"


def positive(name: str, value: Any, *, or_zero: bool = False) -> Array:
    """Return `value` as a float array, having checked that it is finite and above 0."""
    array = np.asarray(value)
    offender = value
    if holds_real_numbers(array):
        in_range = array >= 0 if or_zero else array > 0
        valid = np.isfinite(array) & in_range
        if valid.all():
            return array.astype(np.float64, copy=False)
        offender = array[~valid].flat[0].item()
    least = "of at least 0" if or_zero else "above 0"
    raise ValueError(f"{name}={offender!r} is not a valid scale. Give a finite number {least}.")


def one_positive(name: str, value: float, *, or_zero: bool = False) -> float:
    """Return a single positive, finite number."""
    checked = positive(name, value, or_zero=or_zero)
    if checked.ndim > 0:
        raise ValueError(f"{name} has shape {checked.shape}. Give a single number.")
    return float(checked)


def non_negative(name: str, value: Any) -> float:
    """Return a finite number of at least 0."""
    return float(positive(name, value, or_zero=True))


def finite_vector(name: str, values: ArrayLike) -> Array:
    """Return a number or a list of numbers as a vector."""
    vector = np.atleast_1d(np.asarray(values, dtype=float))
    if vector.ndim != 1 or len(vector) == 0 or not np.isfinite(vector).all():
        raise ValueError(
            f"{name} of shape {vector.shape} is not a list of finite numbers. Give one."
        )
    return vector


def plain(value: Any) -> Any:
    """Return a Python scalar in place of a zero-dimensional NumPy value."""
    return value.item() if value.ndim == 0 else value
