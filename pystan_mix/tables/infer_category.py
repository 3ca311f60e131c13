"""Choosing the levels of a training column that is a category."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from pystan_mix.words import counted

from .codings import Category, Dropped, Inferred
from .names import fold, listed
from .spellings import usual_spellings
from .value_labels import ValueLabels
from .values import to_labels

# An input has at most this many levels, since each takes a column of the dense matrix.
MAX_LEVELS = 500


def infer_category(counts: Mapping[str, int], n_rows: int) -> Inferred:
    """Return a category with its levels in the order of `counts`. The other rows are gaps."""
    levels = list(counts)
    n_gaps = n_rows - sum(counts.values())
    if not levels:
        return Inferred(Dropped(), "no values")
    if len(levels) == 1 and not n_gaps:
        return Inferred(Dropped(), "constant")
    note = f"{counted(len(levels), 'level')}: {listed(levels)}"
    if n_gaps:
        note += f"; {n_gaps:,} missing, flagged"
    return Inferred(Category(levels, indicator=n_gaps > 0), note)


def infer_declared_category(values: pd.Series, labels: ValueLabels | None) -> Inferred:
    """Keep the levels in the order of the dtype, and with any codes that their file gave them."""
    counts = label_counts(values)
    declared = to_labels(pd.Series(values.cat.categories, name=values.name)).labels
    # A level that no row has is left out. One that is spelt otherwise in the dtype goes last.
    ordered = {level: counts[level] for level in [*declared, *counts] if level in counts}
    coding, note = infer_category(ordered, len(values))
    if labels and isinstance(coding, Category):
        code_of = labels.codes
        coding = replace(coding, codes=[code_of.get(level, level) for level in coding.levels])
    return Inferred(coding, note)


def infer_text_category(
    values: pd.Series, counts: Mapping[str, int], merged_counts: Mapping[str, int]
) -> Inferred:
    """Put the merged levels in alphabetical order, and say which spellings were merged away."""
    levels = sorted(merged_counts, key=lambda level: (fold(level), level))
    ordered = {level: merged_counts[level] for level in levels}
    coding, note = infer_category(ordered, len(values))
    other_spellings = sorted(set(counts) - set(merged_counts))
    if other_spellings:
        note += f"; {listed(other_spellings)} taken as other spellings"
    return Inferred(coding, note)


def label_counts(values: pd.Series) -> dict[str, int]:
    """Count the rows of each label, in alphabetical order. Empty cells have none."""
    label_of_row, labels = to_labels(values)
    # Two spellings that differ only in white space have the same label, so their rows add up.
    counts: Counter[str] = Counter()
    for label, count in zip(labels, np.bincount(label_of_row).tolist(), strict=True):
        counts[label] += count
    return {label: counts[label] for label in sorted(counts) if label}


def merge_spellings(counts: Mapping[str, int]) -> dict[str, int]:
    """Count `paris` and `Paris.` under the commonest spelling, but keep `Aa` apart from `AA`."""
    merged: Counter[str] = Counter()
    for label, usual in usual_spellings(counts).items():
        merged[usual] += counts[label]
    return merged
