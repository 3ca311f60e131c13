"""What a row may carry beside its y: a weight, an exposure, trials, or a mark of a bound."""

from typing import Any

import numpy as np
import pandas as pd

from pystan_mix.tables.frames import unmasked
from pystan_mix.tables.keys import columns_of

LARGEST_COUNT = 2**31 - 1  # of Stan's integers
_CURE_FOR_A_GAP = "Fill it in, or drop the row."


def read_weights(values: Any, needed: np.ndarray) -> np.ndarray | None:
    """Return the weights, or None if they are all 1. Only the `needed` rows must have one."""
    if values is None:
        return None
    weights = _finite_numbers("sample_weight", values, needed)
    cure = "Use 0 to leave a row out."
    _refuse("sample_weight", weights, weights < 0, "cannot be negative", cure)
    if needed.any() and not weights[needed].any():
        raise ValueError(
            "Every sample weight is zero, so no row counts. Give some a positive weight."
        )
    return None if (weights == 1).all() else weights


def read_exposure(values: Any, needed: np.ndarray) -> np.ndarray | None:
    """Return the factor on each row's mean."""
    if values is None:
        return None
    exposure = _finite_numbers("exposure", values, needed)
    cure = "Correct that value, or drop the row: with no exposure it tells nothing."
    _refuse("exposure", exposure, exposure <= 0, "must be above zero", cure)
    return exposure


def read_trials(values: Any, needed: np.ndarray) -> np.ndarray | None:
    """Return the number of which each row's y is the successes."""
    if values is None:
        return None
    trials = _finite_numbers("trials", values, needed)
    wrong = (trials < 1) | (trials > LARGEST_COUNT) | (trials % 1 != 0)
    why = f"must be a whole number from 1 to {LARGEST_COUNT:,}"
    cure = "Correct that value, or drop the row: with no trials it tells nothing."
    _refuse("trials", trials, wrong, why, cure)
    return trials


def read_new_units(name: str, values: Any, n_rows: int) -> np.ndarray:
    """Return the "exposure" or "trials" of new rows, with NaN if unusable. Zero is usable."""
    units = np.broadcast_to(_floats(name, values, n_rows), n_rows)
    is_usable = np.isfinite(units) & (units >= 0)
    if name == "trials":
        is_usable &= (units == np.round(units)) & (units <= LARGEST_COUNT)
    return np.where(is_usable, units, np.nan)


def read_bounds(censored: Any, event: Any, needed: np.ndarray) -> np.ndarray | None:
    """Return `read_censored` of either kind of mark. An event is a time that was observed."""
    if event is None:
        return read_censored(censored, needed)
    if censored is not None:
        raise ValueError(
            "`event` and `censored` both say where y is a bound, in opposite ways. Give only one."
        )
    events = _finite_numbers("event", event, needed)
    cure = (
        "Use 1 or true where the time was observed, and else 0. For other codes, name the one that "
        "marks an event, as in event='status=2' (--event status=2)."
    )
    _refuse("event", events, ~np.isin(events, (0, 1)), "is not one of its codes", cure)
    # Where no event was seen, the time is a lower bound.
    return (1 - events).astype(int)


def read_censored(values: Any, needed: np.ndarray) -> np.ndarray | None:
    """Return 1 where y is a lower bound, -1 where it is an upper one, and 0 elsewhere."""
    if values is None:
        return None
    sides = _finite_numbers("censored", values, needed)
    cure = "Use 1 or true where y is a lower bound, -1 where it is an upper one, and else 0."
    _refuse("censored", sides, ~np.isin(sides, (-1, 0, 1)), "is not one of its codes", cure)
    return np.where(needed, sides, 0).astype(int)


def read_keys(name: str, values: Any, needed: np.ndarray) -> np.ndarray | None:
    """Number each row's group or time from 0, in sorted order."""
    if values is None:
        return None
    # The checks hold rows out by the first column of groups.
    first, *_ = columns_of(name, values, len(needed))
    codes, _ = pd.factorize(first, sort=True)
    missing = codes < 0
    nan_where_missing = np.where(missing, np.nan, 0)
    _refuse(name, nan_where_missing, needed & missing, "must be known", _CURE_FOR_A_GAP)
    if len(np.unique(codes[needed])) < 2:
        raise ValueError(
            f"{name} is the same in every row, so none can be held out by it. Leave it out."
        )
    return codes


def _finite_numbers(name: str, values: Any, needed: np.ndarray) -> np.ndarray:
    """Return a number for each row. A row that is not `needed` gets 1, which every check allows."""
    numbers = np.where(needed, _floats(name, values, len(needed)), 1.0)
    _refuse(name, numbers, ~np.isfinite(numbers), "must be a number", _CURE_FOR_A_GAP)
    return numbers


def _floats(name: str, values: Any, n_rows: int) -> np.ndarray:
    """Return one float for all the rows or one for each, with NaN in the gaps."""
    given = np.asarray(unmasked(values))
    if given.shape == (n_rows, 1):
        given = given[:, 0]
    if given.shape not in ((), (n_rows,)):
        raise ValueError(
            f"{name} has shape {given.shape}, but X has {n_rows} rows. Give one value for each row."
        )
    try:
        return np.where(pd.isna(given), np.nan, given.astype(object)).astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must hold numbers: {error}. Give its values, or the name of a column of X."
        ) from None


def _refuse(name: str, values: np.ndarray, wrong: np.ndarray, why: str, cure: str) -> None:
    """Raise an error about the first row that is `wrong`, if there is one."""
    if wrong.any():
        row = int(wrong.argmax())
        shown = "missing" if np.isnan(values[row]) else f"{values[row]:g}"
        raise ValueError(f"{name} is {shown} in row {row} (counting from 0), but {why}. {cure}")
