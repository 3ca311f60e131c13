"""Deciding what a training column is: a number, a date, a category, or of no use."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd

from pystan_mix.words import counted

from .cells import Cells, is_gap, is_missing
from .codings import Category, Coding, Date, Dropped, Duration, Number, Unscaled
from .date_spellings import DAY_FIRST, looks_like_date
from .dates import Dates
from .durations import duration_spelling, is_duration
from .names import fold, listed
from .number_spellings import read_quantity
from .origin import Origin, Spelling
from .quantities import EXACT_WHOLE_NUMBERS, FEW_MEASUREMENTS, Quantities
from .scaling import Scaling, log_knee, on_log_scale, unskewing_knee, varies
from .spellings import usual_spellings
from .value_labels import ValueLabels
from .values import is_dated, to_durations, to_labels, to_numbers, to_seconds

MAX_LEVELS = 500  # of a category, since each level takes a column of the dense matrix
# Up to this many distinct values, a column that repeats some of them is a grouping, not an ID.
FEW_LEVELS = 20
_JUDGED_VALUES = 2000  # distinct ones tell a text column's kind; each is parsed in Python
_MOST_UNITS = 4  # more than these around the numbers, and they are codes or addresses

_ROW_NUMBER_NAME = re.compile(
    r"index|row|obs|no\.|nr\.?|#|unnamed:? \d+|row[ _.]?names"
    r"|(row|sample|record|serial)[ _.-]?(number|num|no|nr)\.?"
)
_ID_NAME = re.compile(
    r"(.*[ _.-])?(id\.?|uuid|guid)|id[ _.-].*|(row|sample|record|serial)id"
    r"|(case|subject|patient|customer|order)[ _.-]?(number|num|no|nr|id)\.?"
)
_NOTES_NAME = re.compile(r"(comment|note|remark|description)s?")
_STRAY_CURE = (
    "The rest of the column is mostly numbers: correct the cell, name it with --missing if it "
    "marks a gap, or give the column to --drop or --categorical (in Python, astype('category'))"
)

Inferred = tuple[Coding, str]


def infer(values: pd.Series, style: str, origin: Origin) -> Inferred:
    """Return the coding for a training column, and a phrase that tells the user about it.

    `origin` says how a file had the column, if it came from one.
    """
    spelt = origin.spellings.get(str(values.name), Spelling())
    if style == "none":
        numbers = Unscaled.read(values)
        return Unscaled(float(numbers.min()), float(numbers.max())), "used as given"
    if isinstance(values.dtype, pd.CategoricalDtype):
        return _declared_category(values, origin.value_labels.get(str(values.name)))
    if is_dated(values):
        return _date(values, style, spelt)
    if values.dtype.kind == "m":
        return _duration(values, style, None)
    if values.dtype.kind in "iufc":
        return _number(values, style, spelt)
    return _from_text(values, style, spelt)


def has_id_name(name: object) -> bool:
    """Tell whether a column's name says that it numbers the rows, or what they belong to."""
    words = re.sub(r"(?<=[a-z])(?=I[Dd]$)", " ", str(name))  # PassengerId, but not Lipid
    return any(pattern.fullmatch(fold(words)) for pattern in (_ID_NAME, _ROW_NUMBER_NAME))


def _from_text(values: pd.Series, style: str, spelt: Spelling) -> Inferred:
    counts = {label: n for label, n in _label_counts(values).items() if not is_missing(label)}
    filled = [label for label in counts if not is_gap(label)]
    judged = filled[:: -(-len(filled) // _JUDGED_VALUES) or 1]
    rows = np.array([counts[label] for label in judged], dtype=int)

    def mostly(readable: np.ndarray) -> bool:
        strays = np.count_nonzero(~readable)
        too_many = 0 if has_id_name(values.name) else max(FEW_LEVELS, len(judged) / 4)
        if strays > too_many and _is_identifier(values, counts):
            return False  # codes, some of which are all digits
        return 2 * rows[readable].sum() > rows.sum() or readable.sum() > max(strays, 5)

    def those(test: Callable[[str], bool]) -> np.ndarray:
        return np.array([*map(test, judged)], dtype=bool)

    read = [read_quantity(label) for label in judged]
    bare = np.array([each.is_bare for each in read], dtype=bool)
    quantities = None
    if mostly(np.array([each.is_number for each in read], dtype=bool)) or mostly(bare):
        quantities = Quantities.of(Cells.of(values))
        if (unit := quantities.measured_unit()) or mostly(bare):
            spelt = Spelling(quantities.decimal(spelt.spelling), unit)
            return _number(values, style, spelt, ", read from text")
    timed, dated = those(is_duration), those(looks_like_date)
    if timed.all() and dated.any() and np.isnat(Dates.of(Cells.of(judged), DAY_FIRST).times).any():
        return _duration(values, style, None)  # 18.00.00 has the shape of a date
    if mostly(dated):
        return _date(values, style, spelt)
    if len(judged) > FEW_MEASUREMENTS and mostly(timed):
        return _duration(values, style, duration_spelling(filled))
    if _is_free_text(values, counts):
        return Dropped(), "free text"
    merged = _merge_spellings(counts)
    if _is_identifier(values, merged):
        if quantities and not has_id_name(values.name):
            _refuse_mixed_units(values, quantities)
        return _dropped_id(merged)
    coding, note = _category(_alphabetical(merged), len(values), values.name)
    if len(merged) < len(counts):
        note += f"; {listed(sorted(set(counts) - set(merged)))} taken as other spellings"
    return coding, note


def _refuse_mixed_units(values: pd.Series, quantities: Quantities) -> None:
    units = quantities.unit_counts()
    spaced = all(" " in cell for cell in quantities.cells.spellings if not is_gap(cell))
    measured = quantities.proved_marks or (spaced and not quantities.unit_first)
    if 1 < len(units) <= _MOST_UNITS and measured and min(map(len, units)) <= 3:
        raise ValueError(
            f"Column {values.name!r} has numbers in several units ({listed(units)}). Convert them "
            "to one, or give the column to --drop or --categorical."
        )


def _number(values: pd.Series, style: str, spelt: Spelling, source: str = "") -> Inferred:
    numbers = to_numbers(values, spelt.spelling, _STRAY_CURE, spelt.unit)
    if has_id_name(values.name) and (found := _numeric_id(values, numbers)):
        return found
    return _quantity(
        Number(None, 0.0, False, spelt.spelling, spelt.unit),
        numbers,
        style,
        lambda low, high: f"{_short(low)} to {_short(high)} {spelt.unit}".rstrip() + source,
    )


def _numeric_id(values: pd.Series, numbers: np.ndarray) -> Inferred | None:
    """Whole numbers under an ID's name are labels: a category if they repeat, and else no use."""
    known = ~np.isnan(numbers)
    if not known.any() or (numbers[known] % 1 != 0).any():
        return None
    if np.abs(numbers[known]).max() < EXACT_WHOLE_NUMBERS:
        distinct, repeats = np.unique(numbers[known].astype(np.int64), return_counts=True)
        counts = dict(zip(map(str, distinct.tolist()), repeats.tolist(), strict=True))
    else:
        counts = _label_counts(values[known])
    numbers_rows = bool(_ROW_NUMBER_NAME.fullmatch(fold(str(values.name))))
    if len(counts) == known.sum() or (numbers_rows and len(counts) > FEW_LEVELS):
        return Dropped(), "looks like an ID (whole numbers under such a name)"
    if numbers_rows:  # a few that repeat, as of an index from 1 to 5, measure something
        return None
    if _is_identifier(values, counts):
        return _dropped_id(counts)
    return _category(counts, len(values), values.name)


def _dropped_id(counts: Mapping[str, int]) -> Inferred:
    return Dropped(), f"looks like an ID ({len(counts):,} values in {_total(counts):,} rows)"


def _short(value: float) -> str:
    return f"{value:,.0f}" if 1e6 <= abs(value) < 1e15 else f"{value:.6g}"


def _duration(values: pd.Series, style: str, spelling: str | None) -> Inferred:
    def describe(*ends: float) -> str:
        low, high = (timedelta(seconds=round(min(abs(end), 1e13), 3)) for end in ends)
        return f"{'-' * (ends[0] < 0)}{low} to {'-' * (ends[1] < 0)}{high}, in seconds"

    blank = Duration(None, 0.0, False, spelling)
    return _quantity(blank, to_durations(values, spelling), style, describe)


def _date(values: pd.Series, style: str, spelt: Spelling) -> Inferred:
    seconds, spelling, zone = to_seconds(values, spelt.spelling)
    blank = Date(None, 0.0, False, spelling or spelt.spelling, zone=zone or spelt.zone)

    def describe(*ends: float) -> str:
        first, last = (np.datetime64(int(end), "s").astype("datetime64[D]") for end in ends)
        return f"{first} to {last}" + (f", read {blank.spelling}" if blank.spelling else "")

    return _quantity(blank, seconds, style, describe)


def _quantity(
    blank: Number, numbers: np.ndarray, style: str, describe: Callable[[float, float], str]
) -> Inferred:
    """Complete a coding that knows only its spelling."""
    missing = np.isnan(numbers)
    present, gaps = numbers[~missing], int(missing.sum())
    if not len(present):
        return Dropped(), "no values"
    low, high = float(present.min()), float(present.max())
    if not varies(present):
        if not gaps:
            return Dropped(), "constant"
        note = f"one value; only its {gaps:,} gaps are used"
        return replace(blank, fill=low, indicator=True), note
    fill = 2 * float(np.median(present / 2))
    knee = 0.0 if isinstance(blank, Date) else log_knee(present)
    if style == "unskewed" and not (knee or isinstance(blank, Date)):
        knee = unskewing_knee(present)
    placed = on_log_scale(np.where(missing, fill, numbers), knee)
    scaling = Scaling.fit(placed, box=style != "standard")
    notes = [describe(low, high)] + ["on a log scale"] * (knee > 0)
    if wild := int(((placed < scaling.core_low) | (placed > scaling.core_high))[~missing].sum()):
        notes.append(f"{counted(wild, 'extreme value')} pulled in")
    if gaps:
        notes.append(f"{gaps:,} missing, filled with the median and flagged")
    coding = replace(blank, scaling=scaling, fill=fill, indicator=gaps > 0, knee=knee)
    return coding, "; ".join(notes)


def _declared_category(values: pd.Series, labels: ValueLabels | None) -> Inferred:
    """Keep the levels in the order of the dtype, and with any codes that their file gave them."""
    counts = _label_counts(values)
    order = to_labels(pd.Series(values.cat.categories, name=values.name))[1]
    ordered = {level: counts[level] for level in [*order, *counts] if level in counts}
    coding, note = _category(ordered, len(values), values.name)
    if labels and isinstance(coding, Category):
        codes = labels.codes
        coding = replace(coding, codes=[codes.get(level, level) for level in coding.levels])
    return coding, note


def _alphabetical(counts: Mapping[str, int]) -> dict[str, int]:
    return {level: counts[level] for level in sorted(counts, key=lambda each: (fold(each), each))}


def _category(counts: Mapping[str, int], rows: int, name: object) -> Inferred:
    """Return a category with its levels in the order of `counts`."""
    gaps = rows - _total(counts)
    if len(counts) + (gaps > 0) < 2:
        return Dropped(), "constant" if len(counts) else "no values"
    if len(counts) > MAX_LEVELS:
        raise ValueError(
            f"Column {name!r} has {len(counts):,} levels, and the limit is {MAX_LEVELS}. "
            "Group the rare levels, or leave the column out with --drop."
        )
    levels = list(counts)
    note = f"{counted(len(levels), 'level')}: {listed(levels)}"
    return Category(levels, gaps > 0), note + (f"; {gaps:,} missing, flagged" if gaps else "")


def _total(counts: Mapping[str, int]) -> int:
    return sum(counts.values())


def _label_counts(values: pd.Series) -> dict[str, int]:
    """Count the rows of each label, in alphabetical order. Empty cells have none."""
    codes, labels = to_labels(values)
    counts: Counter[str] = Counter()
    for label, count in zip(labels, np.bincount(codes).tolist(), strict=True):
        counts[label] += count
    return {label: counts[label] for label in sorted(counts) if label}


def _merge_spellings(counts: Mapping[str, int]) -> dict[str, int]:
    """Count `paris` and `Paris.` under the commonest spelling, but keep `Aa` apart from `AA`."""
    merged: Counter[str] = Counter()
    for label, usual in usual_spellings(counts).items():
        merged[usual] += counts[label]
    return merged


def _is_identifier(values: pd.Series, counts: Mapping[str, int]) -> bool:
    distinct, rows = len(counts), _total(counts)
    if distinct <= FEW_LEVELS:
        return distinct == rows > 2
    return 2 * distinct > rows or (distinct > MAX_LEVELS and has_id_name(values.name))


def _is_free_text(values: pd.Series, counts: Mapping[str, int]) -> bool:
    """Tell remarks from long level names: remarks are often written only once."""
    if not counts or 3 * sum(count == 1 for count in counts.values()) < len(counts):
        return False
    words = sum(label.count(" ") + 1 for label in counts) / len(counts)
    return words >= 4 or bool(_NOTES_NAME.fullmatch(fold(str(values.name))))
