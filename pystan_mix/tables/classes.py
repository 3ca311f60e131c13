"""A file's column as the classes of a target."""

import re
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

# A leading zero makes a code, so that 01 is not 1.
_WHOLE_NUMBER = re.compile(r"([-+]?(?:0|[1-9]\d*))(?:[.,]00?)?")


def to_classes(
    values: pd.Series, levels: Iterable[str] = (), *, ordinal: bool = False
) -> pd.Series:
    """Return the column as a category, in the order of `levels` if there are any.

    Otherwise codes and numbers keep their own order, which is one of rank if `ordinal`.
    """
    cells = Cells.of(values)
    levels = list(dict.fromkeys(name.strip() for name in split_names(levels, cells.spellings)))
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
    each = pd.Categorical(cells.map(class_of.get, object), classes, ordered)
    return pd.Series(each, values.index, name=values.name)


def to_known_classes(
    values: pd.Series, classes: Sequence[Any], labels: Mapping[str, str] | None = None
) -> pd.Series:
    """Return each row's class among a model's, however it is spelt. Others stay as they are.

    `labels` has the class for each code, if the model's own file had value labels.
    """
    cells, names = Cells.of(values), [str(name) for name in classes]
    is_blank = is_gap if _are_numbers(names) else is_missing
    found = {}
    for cell, place in zip(cells.spellings, _places(cells.spellings, names, values), strict=True):
        if place >= 0:
            found[cell] = classes[place]
        elif not is_blank(cell):
            found[cell] = (labels or {}).get(cell.removesuffix(".0"), cell)
    return pd.Series(cells.map(found.get, object), values.index, object, values.name)


def _class_of_each_spelling(values: pd.Series, cells: Cells, levels: list[str]) -> dict[str, Any]:
    """Return the class for each spelling that is not a gap."""
    counts = dict(zip(cells.spellings, cells.counts.tolist(), strict=True))
    counts.pop("", None)
    if values.dtype.kind == "b":
        return {cell: cell == "True" for cell in counts}
    if isinstance(values.dtype, pd.CategoricalDtype):  # declared labels, of which "NA" is one
        return (
            {cell: cell for cell in counts} if value_labels_of(values) else usual_spellings(counts)
        )
    is_blank = is_gap if _are_numbers(cell for cell in counts if not is_gap(cell)) else is_missing
    counts = {cell: count for cell, count in counts.items() if cell in levels or not is_blank(cell)}
    whole = {cell: int(found[1]) for cell in counts if (found := _WHOLE_NUMBER.fullmatch(cell))}
    if len(whole) == len(counts):
        return whole
    return usual_spellings(counts) | {cell: str(number) for cell, number in whole.items()}


def _in_order_of(levels: list[str], classes: list[Any], values: pd.Series) -> list[Any]:
    """Sort the classes, each of which must have a level of its own."""
    names = [str(name) for name in classes]
    places = dict(zip(names, _places(names, levels, values).tolist(), strict=True))
    shared = {place for place in places.values() if [*places.values()].count(place) > 1}
    lacking = [
        name
        for name, place in places.items()
        if place < 0 or (place in shared and name not in levels)
    ]
    if lacking:
        raise ValueError(
            f"--levels lacks {listed(lacking)}. List every class of the target, lowest first."
        )
    return sorted(classes, key=lambda name: places[str(name)])


def _places(cells: list[str], names: list[str], values: pd.Series) -> np.ndarray:
    """Find cells of a column among `names`, or give -1. The names may be labels or their codes."""
    ways = [cells]
    if labels := value_labels_of(values):
        codes = labels.codes
        ways.append([codes.get(cell, cell) for cell in cells])
        ways.append([labels.names.get(cell.removesuffix(".0"), cell) for cell in cells])
    return max((match_labels(way, names) for way in ways), key=lambda found: (found >= 0).sum())


def _are_numbers(names: Iterable[str]) -> bool:
    bare = [read_quantity(name).is_bare for name in names]
    return bool(bare) and all(bare)
