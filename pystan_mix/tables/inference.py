"""Deciding what a training column is: a number, a date, a category, or of no use."""

import re
from collections import Counter, defaultdict

import numpy as np
import pandas as pd

from . import cells
from .codings import Category, Coding, Date, Dropped, Number, Unscaled, spelling_key
from .names import fold, listed
from .scaling import FEW_VALUES, Scaling, differ
from .values import is_dated, text_decimal, to_labels, to_numbers, to_seconds

MAX_LEVELS = 500
# Up to this many distinct values, a column that repeats some of them is a grouping, not an ID.
FEW_LEVELS = 20

_ID_NAME = re.compile(
    r"(.*[ _.-])?(id|uuid|guid)|id[ _.-].*|index|row|obs|no\.|nr\.?|#|unnamed:? \d+"
    r"|(row|sample|record|serial|case|subject|patient|customer|order)"
    r"[ _.-]?(number|num|no|nr|id)\.?"
)
_NOTES_NAME = re.compile(r"(comment|note|remark|description)s?")
_STRAY_CURE = (
    "The rest of the column is mostly numbers: correct the cell, name it with --missing if it "
    "marks a gap, or give the column to --drop or --categorical (in Python, astype('category'))"
)


def infer(values: pd.Series, style: str) -> tuple[Coding, str]:
    """Return the coding for a training column, and a phrase that tells the user about it."""
    if style == "none":
        numbers = Unscaled.read(values)
        return Unscaled(float(numbers.min()), float(numbers.max())), "used as given"
    if isinstance(values.dtype, pd.CategoricalDtype):
        return _category(_label_counts(values), len(values))
    if is_dated(values):
        return _quantity(Date, to_seconds(values), style)
    if values.dtype.kind in "iufcm":
        return _number(values, style)
    return _from_text(values, style)


def _from_text(values: pd.Series, style: str) -> tuple[Coding, str]:
    counts = _label_counts(values)
    counts = counts[~cells.is_missing(counts.index.to_series())]
    filled = counts[~cells.is_gap(counts.index.to_series())]
    text = filled.index.to_series()

    def mostly(readable: np.ndarray) -> bool:
        strays = np.count_nonzero(~readable)
        too_many = 0 if _has_id_name(values) else max(FEW_LEVELS, len(text) / 4)
        if strays > too_many and _is_identifier(values, counts):
            return False  # codes, some of which are all digits
        return 2 * filled[readable].sum() > filled.sum() or readable.sum() > max(strays, 5)

    if mostly(~np.isnan(cells.parse_numbers(text))):
        return _number(values, style, text_decimal(text))
    if len(text) > FEW_VALUES and (unit := cells.shared_unit(text)):
        return _number(values, style, text_decimal(cells.without_unit(text, unit)), unit)
    if mostly(cells.looks_like_date(text)):
        order = cells.date_order(text)
        return _quantity(Date, to_seconds(values, order), style, order)
    if _is_free_text(values, counts):
        return Dropped(), "free text"
    merged = _merge_spellings(counts)
    if _is_identifier(values, merged):
        return Dropped(), f"looks like an ID ({len(merged):,} values in {merged.sum():,} rows)"
    coding, note = _category(merged, len(values))
    if len(merged) < len(counts):
        note += f"; {listed(counts.index.difference(merged.index))} taken as other spellings"
    return coding, note


def _number(
    values: pd.Series, style: str, decimal: str | None = None, suffix: str = ""
) -> tuple[Coding, str]:
    numbers = to_numbers(values, decimal, _STRAY_CURE, suffix)
    if _has_id_name(values):
        present = numbers[~np.isnan(numbers)]
        if (present % 1 == 0).all() and len(np.unique(present)) > min(len(present) - 1, FEW_LEVELS):
            return Dropped(), "looks like an ID (whole numbers under such a name)"
    return _quantity(Number, numbers, style, decimal, suffix)


def _quantity(
    coding: type[Number],
    numbers: np.ndarray,
    style: str,
    spelling: str | None = None,
    suffix: str = "",
) -> tuple[Coding, str]:
    missing = np.isnan(numbers)
    present, gaps = numbers[~missing], int(missing.sum())
    if not len(present):
        return Dropped(), "no values"
    low, high = float(present.min()), float(present.max())
    if not differ(low, high):
        if not gaps:
            return Dropped(), "constant"
        return coding(None, low, True, spelling), f"one value; only its {gaps:,} gaps are used"
    fill = 2 * float(np.median(present / 2))
    scaling = Scaling.fit(np.where(missing, fill, numbers), box=style == "box")
    if coding is Date:
        first, last = (np.datetime64(int(end), "s").astype("datetime64[D]") for end in (low, high))
        notes = [f"{first} to {last}" + (f", read {spelling}" if spelling else "")]
    else:
        notes = [
            f"{low:.6g} to {high:.6g} {suffix}".rstrip() + (", read from text" if spelling else "")
        ]
    if wild := int(((present < scaling.core_low) | (present > scaling.core_high)).sum()):
        notes.append(f"{wild:,} extreme value{'s' * (wild > 1)} pulled in")
    if gaps:
        notes.append(f"{gaps:,} missing, filled with the median and flagged")
    return coding(scaling, fill, gaps > 0, spelling, suffix), "; ".join(notes)


def _category(counts: pd.Series, rows: int) -> tuple[Coding, str]:
    gaps = rows - int(counts.sum())
    if len(counts) + (gaps > 0) < 2:
        return Dropped(), "constant" if len(counts) else "no values"
    if len(counts) > MAX_LEVELS:
        raise ValueError(
            f"Column {counts.name!r} has {len(counts):,} levels, and the limit is {MAX_LEVELS}. "
            "Group the rare levels, or leave the column out with --drop."
        )
    levels = sorted(counts.index, key=lambda level: (fold(level), level))
    note = f"{len(levels)} level{'s' * (len(levels) > 1)}: {listed(levels)}"
    return Category(levels, gaps > 0), note + (f"; {gaps:,} missing, flagged" if gaps else "")


def _label_counts(values: pd.Series) -> pd.Series:
    codes, labels = to_labels(values)
    counts = np.bincount(codes[codes >= 0], minlength=len(labels))
    return pd.Series(counts, pd.Index(labels, dtype="str"), name=values.name).groupby(level=0).sum()


def _merge_spellings(counts: pd.Series) -> pd.Series:
    """Count `paris` and `Paris.` under the commonest spelling, but keep `Aa` apart from `AA`."""
    groups: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for label, count in counts.items():
        groups[spelling_key(label)][label] = count
    merged: dict[str, int] = {}
    for key, group in groups.items():
        is_word = len(key) > 2 or key == "no"
        merged |= {group.most_common(1)[0][0]: group.total()} if is_word else group
    return pd.Series(merged, name=counts.name, dtype=int)


def _has_id_name(values: pd.Series) -> bool:
    words = re.sub(r"(?<=[a-z])(?=I[Dd]$)", " ", str(values.name))  # PassengerId, but not Lipid
    return bool(_ID_NAME.fullmatch(fold(words)))


def _is_identifier(values: pd.Series, counts: pd.Series) -> bool:
    distinct, rows = len(counts), counts.sum()
    if distinct <= FEW_LEVELS:
        return distinct == rows > 2
    return 2 * distinct > rows or (distinct > MAX_LEVELS and _has_id_name(values))


def _is_free_text(values: pd.Series, counts: pd.Series) -> bool:
    """Tell remarks from long level names: remarks are often written only once."""
    if not len(counts) or (counts == 1).mean() < 1 / 3:
        return False
    words = np.mean([label.count(" ") + 1 for label in counts.index])
    return words >= 4 or bool(_NOTES_NAME.fullmatch(fold(str(values.name))))
