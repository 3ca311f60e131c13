"""Telling the columns that only name or describe their rows: IDs and free text."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from .codings import Dropped, Inferred
from .infer_category import MAX_LEVELS, infer_category, label_counts
from .names import fold
from .quantities import EXACT_WHOLE_NUMBERS

# Up to this many distinct values, a column that repeats some of them is a grouping, not an ID.
FEW_LEVELS = 20
# Labels of this many words on average are remarks, if they also seldom repeat.
_FREE_TEXT_WORDS = 4

# A column with such a name numbers the rows themselves.
_ROW_NUMBER_NAME = re.compile(
    r"index|row|obs|no\.|nr\.?|#|unnamed:? \d+|row[ _.]?names"
    r"|(row|sample|record|serial)[ _.-]?(number|num|no|nr)\.?"
)
# A column with such a name numbers whatever the rows belong to, and so may repeat.
_ID_NAME = re.compile(
    r"(.*[ _.-])?(id\.?|uuid|guid)|id[ _.-].*|(row|sample|record|serial)id"
    r"|(case|subject|patient|customer|order)[ _.-]?(number|num|no|nr|id)\.?"
)
# A column with such a name holds remarks, however short they are.
_NOTES_NAME = re.compile(r"(comment|note|remark|description)s?")
# A capital letter starts a new word in PassengerId, but nothing does in Lipid.
_BEFORE_CAMEL_CASE_ID = re.compile(r"(?<=[a-z])(?=I[Dd]$)")


def has_id_name(name: object) -> bool:
    """Tell whether a column's name says that it numbers the rows, or what they belong to."""
    words = fold(_BEFORE_CAMEL_CASE_ID.sub(" ", str(name)))
    return bool(_ID_NAME.fullmatch(words) or _ROW_NUMBER_NAME.fullmatch(words))


def is_identifier(name: object, counts: Mapping[str, int]) -> bool:
    """Tell whether a column's labels, with these counts, repeat too seldom to be levels."""
    n_distinct = len(counts)
    n_rows = sum(counts.values())
    if n_distinct <= FEW_LEVELS:
        return n_distinct == n_rows and n_rows > 2
    if 2 * n_distinct > n_rows:
        return True
    return n_distinct > MAX_LEVELS and has_id_name(name)


def is_free_text(name: object, counts: Mapping[str, int]) -> bool:
    """Tell remarks from long level names: remarks are often written only once."""
    n_written_once = sum(count == 1 for count in counts.values())
    if not counts or 3 * n_written_once < len(counts):
        return False
    mean_words = sum(label.count(" ") + 1 for label in counts) / len(counts)
    return mean_words >= _FREE_TEXT_WORDS or bool(_NOTES_NAME.fullmatch(fold(str(name))))


def dropped_as_id(counts: Mapping[str, int]) -> Inferred:
    """Drop a column whose labels have these counts, and say why."""
    n_rows = sum(counts.values())
    return Inferred(Dropped(), f"looks like an ID ({len(counts):,} values in {n_rows:,} rows)")


def infer_numeric_id(values: pd.Series, numbers: np.ndarray) -> Inferred | None:
    """Take whole numbers under an ID's name for labels: a category if they repeat, else no use.

    `numbers` are the `values` as floats. The result is None if they are a quantity after all.
    """
    present = ~np.isnan(numbers)
    if not present.any() or (numbers[present] % 1 != 0).any():
        return None
    if np.abs(numbers[present]).max() < EXACT_WHOLE_NUMBERS:
        distinct, repeats = np.unique(numbers[present].astype(np.int64), return_counts=True)
        counts = dict(zip(map(str, distinct.tolist()), repeats.tolist(), strict=True))
    else:
        # The floats have lost digits, so the IDs are counted as they were written.
        counts = label_counts(values[present])

    never_repeats = len(counts) == present.sum()
    has_row_number_name = bool(_ROW_NUMBER_NAME.fullmatch(fold(str(values.name))))
    if never_repeats or (has_row_number_name and len(counts) > FEW_LEVELS):
        return Inferred(Dropped(), "looks like an ID (whole numbers under such a name)")
    if has_row_number_name:
        # A few values that repeat, as those of an index from 1 to 5 do, measure something.
        return None
    if is_identifier(values.name, counts):
        return dropped_as_id(counts)
    return infer_category(counts, len(values))
