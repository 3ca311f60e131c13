"""What a model does with a column, and the coding that this calls for."""

from dataclasses import dataclass

import pandas as pd

from pystan_mix.words import counted

from .codings import Category, Dropped, Grouping, Inferred, Number
from .identifiers import dropped_as_id, has_id_name
from .infer_category import MAX_LEVELS, label_counts
from .inference import infer
from .origin import Origin

# A category with more levels has group effects, where the model allows that. Each level's own input
# would have few rows to go by, and a length scale or a row of weights to learn.
MANY_LEVELS = 100
NOT_IN_FORMULA = "not in the formula"


@dataclass(frozen=True)
class Use:
    """The default is an input of the flexible function, and nothing else."""

    is_input: bool = True  # it has outputs in the encoded matrix
    is_stated: bool = False  # terms read it, as a covariate
    read_as: str = ""  # "groups" or "labels", whatever its values look like
    role: str = ""  # "groups" or "time", if it was that argument of `fit`
    is_apart: bool = False  # it is no column of X, so a new table need not have it


AS_GROUPS = Use(is_input=False, is_stated=True)


def infer_for(
    use: Use, values: pd.Series, style: str, origin: Origin, *, may_group: bool
) -> tuple[Inferred, Use]:
    """Return a training column's coding, and its use, which very many levels may change."""
    if not (use.is_input or use.is_stated):
        return Inferred(Dropped(), NOT_IN_FORMULA), use
    if use.read_as == "groups":
        return _infer_groups(values, origin, is_named=True), use
    if use.read_as == "labels":
        values = values.astype("category")
    if not use.is_input:
        style = "box"  # terms read the values themselves, so even scale=False may have text
    if use.role == "time":
        return _infer_time(values, style, origin, use)
    inferred = infer(values, style, origin)
    if may_group and not use.is_stated and _has_many_levels(values, inferred):
        return _infer_groups(values, origin, is_named=False, like=inferred), AS_GROUPS
    if isinstance(inferred.coding, Category) and len(inferred.coding.levels) > MAX_LEVELS:
        raise ValueError(
            f"Column {values.name!r} has {len(inferred.coding.levels):,} levels, and the limit is "
            f"{MAX_LEVELS}, unless they are groups in a model that has group effects. Group the "
            "rare levels, or leave the column out with --drop."
        )
    if use.is_stated and isinstance(inferred.coding, Dropped):
        raise ValueError(
            f"The formula names {values.name!r}, but that column is of no use ({inferred.note}). "
            "Take it out of the formula."
        )
    return inferred, use


def _infer_time(values: pd.Series, style: str, origin: Origin, use: Use) -> tuple[Inferred, Use]:
    """Labels can put rows in order, but only numbers and dates can have a trend."""
    # Under its own name, such as "index", it might be taken for an ID.
    if has_id_name(values.name):
        values = values.rename("time")
    if isinstance(values.dtype, pd.CategoricalDtype):
        of_levels = infer(values.astype(object).infer_objects(), style, origin)
        if isinstance(of_levels.coding, Number):
            return of_levels, use
    as_time = infer(values, style, origin)
    if isinstance(as_time.coding, Number) or use.is_input:
        return as_time, use
    return Inferred(Dropped(), "it only orders the rows"), Use(False, is_apart=use.is_apart)


def _has_many_levels(values: pd.Series, inferred: Inferred) -> bool:
    if isinstance(inferred.coding, Category):
        return len(inferred.coding.levels) > MANY_LEVELS
    if not (isinstance(inferred.coding, Dropped) and has_id_name(values.name)):
        return False
    # An ID that repeats is dropped only for having too many values to be a category.
    counts = _group_sizes(values)
    return MANY_LEVELS < len(counts) <= values.count() / 2 and inferred == dropped_as_id(counts)


def _infer_groups(
    values: pd.Series, origin: Origin, *, is_named: bool, like: Inferred | None = None
) -> Inferred:
    """The note lists no label, since a report shows it."""
    are_whole = values.dtype.kind in "iuf" and bool((values.dropna() % 1 == 0).all())
    if like is not None and isinstance(like.coding, Category):
        levels = like.coding.levels
    else:
        levels = list(_group_sizes(values))
    if are_whole:
        levels = sorted(levels, key=float)
    if len(levels) < 2:
        raise ValueError(
            f"{values.name!r} has {counted(len(levels), 'group')}, so nothing tells how groups "
            "differ. Leave its term out."
        )
    labels = origin.value_labels.get(str(values.name))
    codes = [labels.codes.get(level, level) for level in levels] if labels else []
    coding = Grouping(levels, indicator=False, codes=codes, is_named=is_named, are_whole=are_whole)
    return Inferred(coding, f"{counted(len(levels), 'group')}, each with an effect")


def _group_sizes(values: pd.Series) -> dict[str, int]:
    """A word for a gap, such as NA, may be a group's label, but an empty cell is none."""
    return {label: size for label, size in label_counts(values).items() if label.strip()}
