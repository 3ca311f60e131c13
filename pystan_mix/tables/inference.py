"""Deciding what a training column is: a number, a date, a category, or of no use."""

import math
from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from .cells import Cells, is_gap, is_missing
from .codings import Dropped, Inferred, Unscaled
from .date_spellings import DAY_FIRST, looks_like_date
from .dates import Dates
from .durations import duration_spelling, is_duration
from .identifiers import FEW_LEVELS, dropped_as_id, has_id_name, is_free_text, is_identifier
from .infer_category import (
    infer_declared_category,
    infer_text_category,
    label_counts,
    merge_spellings,
)
from .infer_quantity import infer_date, infer_duration, infer_number
from .names import listed
from .number_spellings import read_quantity
from .origin import Origin, Spelling
from .quantities import FEW_MEASUREMENTS, Quantities
from .values import is_dated

# A text column's kind is told from at most this many distinct labels, as each is parsed in Python.
_MOST_SAMPLED_LABELS = 2000
# With more units than this around its numbers, a column holds codes or addresses.
_MOST_UNITS = 4
# Among true units, at least one is an abbreviation of no more characters than this.
_SHORT_UNIT = 3


def infer(values: pd.Series, style: str, origin: Origin) -> Inferred:
    """Return the coding for a training column, and a phrase that tells the user about it.

    `origin` says how a file had the column, if it came from one.
    """
    written = origin.spellings.get(str(values.name), Spelling())
    if style == "none":
        numbers = Unscaled.read(values)
        return Inferred(Unscaled(float(numbers.min()), float(numbers.max())), "used as given")
    if isinstance(values.dtype, pd.CategoricalDtype):
        return infer_declared_category(values, origin.value_labels.get(str(values.name)))
    if is_dated(values):
        return infer_date(values, style, written)
    if values.dtype.kind == "m":
        return infer_duration(values, style, None)
    if values.dtype.kind in "iufc":
        return infer_number(values, style, written)
    return _infer_from_text(values, style, written)


class _LabelSample:
    """Distinct labels from all over a column of text, by which the column's kind is judged."""

    def __init__(self, name: object, counts: Mapping[str, int], filled: list[str]) -> None:
        self._name = name
        self._counts = counts
        stride = max(math.ceil(len(filled) / _MOST_SAMPLED_LABELS), 1)
        self.labels = filled[::stride]
        self._rows_per_label = np.array([counts[label] for label in self.labels], dtype=int)

    def where(self, test: Callable[[str], bool]) -> np.ndarray:
        """Mark the labels that pass a test."""
        return np.array([test(label) for label in self.labels], dtype=bool)

    def mostly(self, readable: np.ndarray) -> bool:
        """Tell whether so many labels are `readable` that the others must be stray cells."""
        n_strays = np.count_nonzero(~readable)
        most_strays = 0 if has_id_name(self._name) else max(FEW_LEVELS, len(self.labels) / 4)
        if n_strays > most_strays and is_identifier(self._name, self._counts):
            return False  # These are codes, some of which happen to be all digits.
        in_most_rows = 2 * self._rows_per_label[readable].sum() > self._rows_per_label.sum()
        # One stray label, such as "<0.1", may fill most of the rows of a column of measurements.
        in_most_labels = readable.sum() > max(n_strays, FEW_MEASUREMENTS)
        return in_most_rows or in_most_labels


def _infer_from_text(values: pd.Series, style: str, written: Spelling) -> Inferred:
    """Try numbers, then dates and durations. Any other text is a category, or of no use."""
    counts = {label: n for label, n in label_counts(values).items() if not is_missing(label)}
    filled = [label for label in counts if not is_gap(label)]
    sample = _LabelSample(values.name, counts, filled)

    sampled_quantities = [read_quantity(label) for label in sample.labels]
    is_number = np.array([quantity.is_number for quantity in sampled_quantities], dtype=bool)
    is_bare = np.array([quantity.is_bare for quantity in sampled_quantities], dtype=bool)
    mostly_bare = sample.mostly(is_bare)
    quantities = None
    if mostly_bare or sample.mostly(is_number):
        quantities = Quantities.of(Cells.of(values))
        unit = quantities.measured_unit()
        if unit or mostly_bare:
            decimal = quantities.decimal(written.spelling)
            return infer_number(values, style, Spelling(decimal, unit), from_text=True)

    fits_duration = sample.where(is_duration)
    fits_date = sample.where(looks_like_date)
    # A time such as 18.00.00 has the shape of a date too, but is not a valid one.
    if fits_duration.all() and fits_date.any() and not _are_valid_dates(sample.labels):
        return infer_duration(values, style, None)
    if sample.mostly(fits_date):
        return infer_date(values, style, written)
    if len(sample.labels) > FEW_MEASUREMENTS and sample.mostly(fits_duration):
        return infer_duration(values, style, duration_spelling(filled))

    if is_free_text(values.name, counts):
        return Inferred(Dropped(), "free text")
    merged_counts = merge_spellings(counts)
    if is_identifier(values.name, merged_counts):
        if quantities is not None and not has_id_name(values.name):
            _refuse_mixed_units(values.name, quantities)
        return dropped_as_id(merged_counts)
    return infer_text_category(values, counts, merged_counts)


def _are_valid_dates(labels: list[str]) -> bool:
    times = Dates.of(Cells.of(labels), DAY_FIRST).times
    return not np.isnat(times).any()


def _refuse_mixed_units(name: object, quantities: Quantities) -> None:
    """Refuse measurements in several units, which would otherwise be dropped as an ID."""
    units = quantities.unit_counts()
    if not 1 < len(units) <= _MOST_UNITS:
        return
    # A code has no decimal mark, and does not set its letters after its digits with a space.
    is_spaced = all(" " in cell for cell in quantities.cells.spellings if not is_gap(cell))
    looks_measured = quantities.proved_marks or (is_spaced and not quantities.unit_first)
    if looks_measured and min(map(len, units)) <= _SHORT_UNIT:
        raise ValueError(
            f"Column {name!r} has numbers in several units ({listed(units)}). Convert them "
            "to one, or give the column to --drop or --categorical."
        )
