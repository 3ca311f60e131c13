"""A file's column as the classes of a target."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .cells import Cells, is_gap, is_missing
from .codings import match_labels
from .names import listed, split_names
from .number_spellings import read_quantity
from .origin import value_labels_of
from .spellings import usual_spellings

# A leading zero makes a code, so that 01 is not 1. A whole number may still be written 1.0.
_WHOLE_NUMBER = re.compile(r"(?P<whole>[-+]?(?:0|[1-9]\d*))(?:[.,]00?)?")


def to_classes(
    values: pd.Series, levels: Iterable[str] = (), *, ordinal: bool = False
) -> pd.Series:
    """Return the column as a category, in the order of `levels` if there are any.

    Otherwise codes and numbers keep their own order, which is one of rank if `ordinal`.
    """
    cells = Cells.of(values)
    level_names = [name.strip() for name in split_names(levels, cells.spellings)]
    levels = list(dict.fromkeys(level_names))
    class_of = _class_of_each_spelling(values, cells, levels)
    classes = list(dict.fromkeys(class_of.values()))
    labels = value_labels_of(values)
    if levels:
        classes = _in_order_of(levels, classes, values)
        ordered = True
    elif labels and isinstance(values.dtype, pd.CategoricalDtype):
        classes = [name for name in labels.names.values() if name in classes]
        ordered = ordinal or (labels.ordinal and len(classes) > 2)
    elif _are_numbers(map(str, classes)):
        classes.sort(key=lambda name: read_quantity(str(name)).value)
        ordered = ordinal
    else:
        classes.sort()
        ordered = False
    category = pd.Categorical(cells.map(class_of.get, object), classes, ordered)
    return pd.Series(category, values.index, name=values.name)


def to_known_classes(
    values: pd.Series, classes: Sequence[Any], labels: Mapping[str, str] | None = None
) -> pd.Series:
    """Return each row's class among a model's, however it is spelt. Others stay as they are.

    `labels` has the class for each code, if the model's own file had value labels.
    """
    cells = Cells.of(values)
    names = [str(name) for name in classes]
    is_blank = is_gap if _are_numbers(names) else is_missing
    positions = _positions_among(cells.spellings, names, values)
    class_of = {}
    for cell, position in zip(cells.spellings, positions, strict=True):
        if position >= 0:
            class_of[cell] = classes[position]
        elif not is_blank(cell):
            class_of[cell] = _label_of_code(cell, labels or {})
    return pd.Series(cells.map(class_of.get, object), values.index, object, values.name)


def _class_of_each_spelling(values: pd.Series, cells: Cells, levels: list[str]) -> dict[str, Any]:
    """Return the class for each spelling that is not a gap."""
    counts = dict(zip(cells.spellings, cells.counts.tolist(), strict=True))
    counts.pop("", None)
    if values.dtype.kind == "b":
        return {cell: cell == "True" for cell in counts}
    if isinstance(values.dtype, pd.CategoricalDtype):
        # These labels were declared, so "NA" is one of them. A file's value labels never merge.
        if value_labels_of(values):
            return {cell: cell for cell in counts}
        return usual_spellings(counts)

    # Among numbers a cell such as "-" or "None" is a gap, but among words it may be a class.
    filled = [cell for cell in counts if not is_gap(cell)]
    is_blank = is_gap if _are_numbers(filled) else is_missing
    counts = {cell: count for cell, count in counts.items() if cell in levels or not is_blank(cell)}
    whole_numbers = {}
    for cell in counts:
        match = _WHOLE_NUMBER.fullmatch(cell)
        if match:
            whole_numbers[cell] = int(match["whole"])
    if len(whole_numbers) == len(counts):
        return whole_numbers
    # Beside words the numbers are text too, but 1 and 1.0 are still one class.
    return usual_spellings(counts) | {cell: str(number) for cell, number in whole_numbers.items()}


def _in_order_of(levels: list[str], classes: list[Any], values: pd.Series) -> list[Any]:
    """Sort the classes, each of which must have a level of its own."""
    names = [str(name) for name in classes]
    positions = _positions_among(names, levels, values).tolist()
    position_of = dict(zip(names, positions, strict=True))
    n_classes_at = Counter(position_of.values())
    lacking = []
    for name, position in position_of.items():
        # If 1 and 01 both find the level 1, it belongs to the one that is spelt as it is.
        borrows_level = n_classes_at[position] > 1 and name not in levels
        if position < 0 or borrows_level:
            lacking.append(name)
    if lacking:
        raise ValueError(
            f"--levels lacks {listed(lacking)}. List every class of the target, lowest first."
        )
    return sorted(classes, key=lambda name: position_of[str(name)])


def _positions_among(cells: list[str], names: list[str], values: pd.Series) -> np.ndarray:
    """Find cells of a column among `names`, or give -1.

    If the column has value labels, the names may be labels or codes. The cells are then tried as
    they are, as codes and as labels, and the reading that finds the most is taken.
    """
    readings = [cells]
    labels = value_labels_of(values)
    if labels:
        code_of = labels.codes
        readings.append([code_of.get(cell, cell) for cell in cells])
        readings.append([_label_of_code(cell, labels.names) for cell in cells])
    matches = [match_labels(reading, names) for reading in readings]
    return max(matches, key=lambda positions: (positions >= 0).sum())


def _label_of_code(cell: str, labels: Mapping[str, str]) -> str:
    """Return a code's label, or else the cell. A column of floats spells the code 2 as 2.0."""
    return labels.get(cell.removesuffix(".0"), cell)


def _are_numbers(names: Iterable[str]) -> bool:
    """Tell whether there are any names, and all of them are numbers."""
    is_number = [read_quantity(name).is_bare for name in names]
    return bool(is_number) and all(is_number)
