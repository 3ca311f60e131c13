"""Splitting a table into its inputs and its target."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from .cells import Cells, is_missing
from .labels import MAX_CLASSES
from .names import find_column, fold, unique_names
from .origin import value_labels_of
from .quantities import Quantities
from .value_labels import is_non_answer
from .values import to_numbers

_CURE = (
    "The target of a regression must be numeric: choose another --target, correct the cell, or "
    "name it with --missing if it marks a gap. If its values are labels, add --family categorical"
)
# A file may give the marks of censoring or of events as words.
_MARKS = {"true": 1, "yes": 1, "right": 1, "false": 0, "no": 0, "left": -1}
# A cell of digits and punctuation alone was meant to be a number, even if it is not a valid one.
_LIKE_A_NUMBER = r"\W*\d[\d\W]*"


class LabelTarget(ValueError):
    """The target is not numeric, because it is a category or holds a few words that recur."""


def split_target(
    frame: pd.DataFrame, target: str, features: Iterable[str] = (), drop: Iterable[str] = ()
) -> tuple[pd.DataFrame, pd.Series]:
    """Return the inputs, and the target as floats with NaN where it is missing.

    The inputs are `features` (by default every other column) less `drop`. No row is removed.
    """
    frame = frame.set_axis(unique_names(frame.columns), axis=1)
    inputs, target = choose_columns(list(frame.columns), target, features, drop)
    values = frame[target]
    if isinstance(values.dtype, pd.CategoricalDtype):
        raise LabelTarget(f"Column {target!r} holds labels. {_CURE}.")
    return frame[inputs], to_target(values)


def unit_of(quantities: Quantities) -> str:
    """Return the unit of a column that is meant to be numbers, or ""."""
    # "2 °C" is a number however few values there are, but "grade 2" is a label.
    return quantities.measured_unit() if quantities.unit_first else quantities.common_unit()


def to_target(values: pd.Series, decimal: str | None = None, unit: str | None = None) -> pd.Series:
    """Return a file's column as floats, with NaN in its gaps. A fit may know its spelling."""
    values = to_codes(values)
    if unit is None and values.dtype.kind not in "biufcm":
        unit = unit_of(Quantities.of(Cells.of(values)))
    try:
        numbers = to_numbers(values, decimal, _CURE, unit or "")
    except ValueError as error:
        if _holds_labels(values):
            raise LabelTarget(str(error)) from None
        raise
    return pd.Series(numbers, values.index, name=values.name)


def _holds_labels(values: pd.Series) -> bool:
    """Tell whether a column that is not all numbers is a few words that recur."""
    if values.dtype.kind != "O":
        return False
    words = _words(values).dropna()
    if not len(words):
        return False
    # Among cells that are mostly numbers, a word is a slip of the pen, and not a further class.
    share_of_numbers = words.astype(str).str.fullmatch(_LIKE_A_NUMBER).mean()
    are_few_and_recur = words.nunique() <= min(MAX_CLASSES, len(words) / 2)
    return share_of_numbers < 0.5 and are_few_and_recur


def to_codes(values: pd.Series) -> pd.Series:
    """Return a file's column with its codes, if it shows their value labels.

    A label such as "refused" stays, since its code is no quantity.
    """
    labels = value_labels_of(values)
    if not (labels and isinstance(values.dtype, pd.CategoricalDtype)):
        return values
    code_of = {name: code for name, code in labels.codes.items() if not is_non_answer(name)}
    cells = Cells.of(values).map(lambda cell: code_of.get(cell, cell) or None, object)
    codes = pd.Series(cells, values.index, object, values.name)
    try:
        return codes.astype(float)
    except ValueError:
        return codes


def to_row_values(values: pd.Series, decimal: str | None = None, unit: str = "") -> np.ndarray:
    """Return a file's column of weights, exposures or censoring marks as numbers."""
    if values.dtype.kind == "O":
        words = _words(values)
        if words.dropna().isin(list(_MARKS)).all():
            return words.map(_MARKS).to_numpy(float)
    return to_numbers(to_codes(values), decimal, unit=unit)


def _words(values: pd.Series) -> pd.Series:
    """Return the cells in lower case, with gaps missing."""
    words = Cells.of(values).map(lambda cell: None if is_missing(cell) else fold(cell), object)
    return pd.Series(words, values.index, object, values.name)


def choose_columns(
    names: list[str], target: str, features: Iterable[str], drop: Iterable[str]
) -> tuple[list[str], str]:
    """Return the names of the inputs, and that of the target, as the table spells them."""
    target = find_column(names, target)
    chosen = list(dict.fromkeys(find_column(names, name) for name in features))
    dropped = {find_column(names, name) for name in drop}
    if target in chosen:
        raise ValueError(
            f"{target!r} is the target, so it cannot be an input too. Take it out of --features."
        )
    candidates = chosen or names
    inputs = [name for name in candidates if name != target and name not in dropped]
    return inputs, target
