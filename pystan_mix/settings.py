"""Checks of users' settings, shared by every layer. Each names the value and the cure."""

import json
import math
from numbers import Integral, Real
from typing import Any

import numpy as np


def _refuse(name: str, value: Any, expected: str, words: tuple[str, ...]) -> ValueError:
    alternatives = "".join(f" or {word!r}" for word in words)
    shown = value.item() if isinstance(value, np.generic) else value
    return ValueError(f"{name}={shown!r} is not allowed: use {expected}{alternatives}.")


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def check_positive(name: str, value: Any, *words: str) -> None:
    """Accept a finite number above zero, or one of `words`."""
    if not (value in words if isinstance(value, str) else _is_number(value) and value > 0):
        raise _refuse(name, value, "a positive, finite number", words)


def check_count(name: str, value: Any, *words: str, least: int = 1) -> None:
    """Accept a whole number from `least` up, or one of `words`."""
    whole = isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least
    if not (value in words if isinstance(value, str) else whole):
        raise _refuse(name, value, f"a whole number of at least {least}", words)


def check_fraction(name: str, value: Any) -> None:
    """Accept a number strictly between 0 and 1."""
    if not (_is_number(value) and 0 < value < 1):
        raise _refuse(name, value, "a number between 0 and 1, exclusive", ())


def check_choice(name: str, value: Any, *words: str) -> None:
    """Accept one of `words`."""
    if not (isinstance(value, str) and value in words):
        raise _refuse(name, value, repr(words[0]), words[1:])


def check_flag(name: str, value: Any, *words: str) -> None:
    """Accept True, False or one of `words`."""
    if not (isinstance(value, bool | np.bool_) or (isinstance(value, str) and value in words)):
        raise _refuse(name, value, "True or False", words)


def check_jobs(value: Any) -> None:
    """Accept joblib's `n_jobs`."""
    if value is not None and (not isinstance(value, Integral) or value == 0):
        raise _refuse("n_jobs", value, "a number of cores, or -1 for all of them", ())


def check_size(what: str, numbers: float, limit: float, cure: str) -> None:
    """Refuse an array of more than `limit` doubles, before it is made."""
    if numbers > limit:
        raise ValueError(
            f"{what} would need {numbers:.3g} numbers ({8e-9 * numbers:,.1f} GB), and the limit is "
            f"{limit:.3g} ({8e-9 * limit:,.1f} GB). {cure}"
        )


def finite_array(name: str, values: Any, dimensions: int) -> np.ndarray:
    """Return a copy of `values` as floats, refusing a wrong rank, NaN and infinity."""
    try:
        array = np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}.") from None
    if array.ndim != dimensions:
        raise ValueError(
            f"{name} has shape {array.shape}, but must be {dimensions}-dimensional. Reshape it."
        )
    if not np.isfinite(array).all():
        at = np.argwhere(~np.isfinite(array))[0]
        value = "NaN" if np.isnan(array[tuple(at)]) else "infinity"
        raise ValueError(f"{name}{at.tolist()} is {value}. Drop that row or fill in a number.")
    return array


def resolve_seed(random_state: Any) -> int:
    """Return the integer that all of a job's random streams derive from."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if random_state is None:  # as in scikit-learn, np.random.seed then fixes it
        return int(np.random.randint(2**31))  # noqa: NPY002
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    check_count("random_state", random_state, least=0)
    return int(random_state)


def stream(seed: int, *path: int) -> np.random.Generator:
    """Return the generator for one piece of work, whoever runs it and in whatever order."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=path))


def as_json(value: Any) -> Any:
    """Return `value` as it would come back from a saved header: arrays and tuples as lists."""
    return json.loads(json.dumps(value, default=_as_list))


def _as_list(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else repr(value)
