"""Checks of users' settings, shared by every layer. Each names the value and the cure."""

import json
import math
from numbers import Integral, Real
from typing import Any

import numpy as np

# A double takes eight bytes.
_GB_PER_NUMBER = 8e-9
# A seed that is drawn lies below this, so that it fits a signed 32-bit integer.
_SEED_LIMIT = 2**31


def _refusal(name: str, value: Any, expected: str, words: tuple[str, ...]) -> ValueError:
    """Return the error for a value that is neither what was `expected` nor one of `words`."""
    alternatives = "".join(f" or {word!r}" for word in words)
    shown = value.item() if isinstance(value, np.generic) else value
    return ValueError(f"{name}={shown!r} is not allowed: use {expected}{alternatives}.")


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _is_whole_number(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _is_one_of(value: Any, words: tuple[str, ...]) -> bool:
    # The type is tested first, since comparing an array with a word gives no single answer.
    return isinstance(value, str) and value in words


def check_positive(name: str, value: Any, *words: str) -> None:
    """Accept a finite number above zero, or one of `words`."""
    is_positive = _is_number(value) and value > 0
    if not (is_positive or _is_one_of(value, words)):
        raise _refusal(name, value, "a positive, finite number", words)


def check_count(name: str, value: Any, *words: str, least: int = 1) -> None:
    """Accept a whole number from `least` up, or one of `words`."""
    is_count = _is_whole_number(value) and int(value) >= least
    if not (is_count or _is_one_of(value, words)):
        raise _refusal(name, value, f"a whole number of at least {least}", words)


def check_fraction(name: str, value: Any) -> None:
    """Accept a number strictly between 0 and 1."""
    if not (_is_number(value) and 0 < value < 1):
        raise _refusal(name, value, "a number between 0 and 1, exclusive", ())


def check_choice(name: str, value: Any, *words: str) -> None:
    """Accept one of `words`."""
    if not _is_one_of(value, words):
        raise _refusal(name, value, repr(words[0]), words[1:])


def check_flag(name: str, value: Any, *words: str) -> None:
    """Accept True, False or one of `words`."""
    if not (isinstance(value, bool | np.bool_) or _is_one_of(value, words)):
        raise _refusal(name, value, "True or False", words)


def check_jobs(value: Any) -> None:
    """Accept joblib's `n_jobs`."""
    if value is not None and (not isinstance(value, Integral) or value == 0):
        raise _refusal("n_jobs", value, "a number of cores, or -1 for all of them", ())


def check_size(what: str, numbers: float, limit: float, cure: str) -> None:
    """Refuse an array of more than `limit` doubles, before it is made."""
    if numbers > limit:
        needed_gb = _GB_PER_NUMBER * numbers
        limit_gb = _GB_PER_NUMBER * limit
        raise ValueError(
            f"{what} would need {numbers:.3g} numbers ({needed_gb:,.1f} GB), and the limit is "
            f"{limit:.3g} ({limit_gb:,.1f} GB). {cure}"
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
        index = np.argwhere(~np.isfinite(array))[0].tolist()
        value = "NaN" if np.isnan(array[tuple(index)]) else "infinity"
        raise ValueError(f"{name}{index} is {value}. Drop that row or fill in a number.")
    return array


def resolve_seed(random_state: Any) -> int:
    """Return the integer that all of a job's random streams derive from."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(_SEED_LIMIT))
    if random_state is None:
        # The global generator is used so that np.random.seed fixes the job, as in scikit-learn.
        return int(np.random.randint(_SEED_LIMIT))  # noqa: NPY002
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(_SEED_LIMIT))
    check_count("random_state", random_state, least=0)
    return int(random_state)


def stream(seed: int, *path: int) -> np.random.Generator:
    """Return the generator for one piece of work, whoever runs it and in whatever order."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=path))


def as_json(value: Any) -> Any:
    """Return `value` as it would come back from a saved header: arrays and tuples as lists."""
    return json.loads(json.dumps(value, default=_stand_in))


def _stand_in(value: Any) -> Any:
    """Return something that JSON can hold, in place of a value that it cannot."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return repr(value)
