"""What a block's rows show apart from their arithmetic: their labels and their gaps."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .cells import Cells

# A label that is unlike the others in its column counts for this many nats of evidence.
_ODD_LABEL = 3.0
# A gap in a column that is mostly filled counts for less, as observations have gaps too.
_ODD_GAP = _ODD_LABEL / 2
# A word in a column of numbers counts for most, as an observation seldom has one.
_WORD_AMONG_NUMBERS = 6.0
# Only so many of the commonest values of a feature make groups, as each group costs a search.
_MOST_GROUPS = 12


@dataclass(frozen=True, eq=False)
class Appearance:
    """The labels and gaps of a block.

    The search for summaries puts `n_carried` rows above the block, which stand for earlier blocks.
    Every result here starts with so many zeros, so that the two agree on the rows' positions.
    """

    block: pa.Table
    text_columns: list[str]
    numbers: Mapping[str, np.ndarray]
    n_carried: int

    @cached_property
    def oddness(self) -> np.ndarray:
        """Each row's evidence, in nats, of being no observation."""
        oddness = np.zeros(len(self.block))
        for cells in self._labels:
            shapes = _shapes(cells)
            has_rare_shape = 2 * np.bincount(shapes)[shapes] < len(shapes)
            repeats = cells.counts[cells.codes]
            is_alone_among_repeats = (repeats == 1) & (np.median(repeats) > 1)
            oddness[has_rare_shape | is_alone_among_repeats] = _ODD_LABEL
        for name, values in self.numbers.items():
            unread = np.isnan(values)
            if 2 * unread.sum() >= len(values):
                continue  # Gaps are usual in this column.
            oddness[unread] = np.maximum(oddness[unread], _ODD_GAP)
            if is_text_type(self.block[name].type):
                oddness[cast_to_cells(self.block[name]).strays(unread)] = _WORD_AMONG_NUMBERS
        return self._below_carried(oddness)

    @cached_property
    def groups(self) -> list[np.ndarray]:
        """Masks of the rows that have something in common, such as a word, as subtotals would."""
        # Two features may pick out the same rows, and those are kept once.
        distinct_groups = {}
        for codes in self._features():
            sizes = np.bincount(codes)
            commonest_first = np.argsort(-sizes, kind="stable")
            for code in commonest_first[:_MOST_GROUPS]:
                # Subtotals are at least two rows, and at most every other one.
                if 2 <= sizes[code] <= len(codes) / 2:
                    members = codes == code
                    distinct_groups[members.tobytes()] = self._below_carried(members)
        return list(distinct_groups.values())

    def _features(self) -> list[np.ndarray]:
        """Return the ways to sort the rows into groups, each as a whole number for every row."""
        features = [np.isnan(values).astype(int) for values in self.numbers.values()]
        for cells in self._labels:
            features += [cells.codes, _shapes(cells)]
            if pc.any(pc.match_substring(cells.text, " ")).as_py():
                # Subtotals may share one word only, as "Total north" or "north total" would.
                first_words = Cells(pc.replace_substring_regex(cells.text, " .*", ""))
                last_words = Cells(pc.replace_substring_regex(cells.text, ".* ", ""))
                features += [first_words.codes, last_words.codes]
        return features

    @cached_property
    def _labels(self) -> list[Cells]:
        return [cast_to_cells(self.block[name]) for name in self.text_columns]

    def _below_carried(self, per_row: np.ndarray) -> np.ndarray:
        return np.pad(per_row, (self.n_carried, 0))


def is_text_type(arrow_type: pa.DataType) -> bool:
    """Tell whether an Arrow column holds text, whether directly or as a dictionary of it."""
    if pa.types.is_dictionary(arrow_type):
        arrow_type = arrow_type.value_type
    return bool(pa.types.is_string(arrow_type) or pa.types.is_large_string(arrow_type))


def cast_to_cells(column: pa.ChunkedArray) -> Cells:
    """Return the cells of a column that holds text."""
    return Cells(column.cast(pa.large_string()))


def _shapes(cells: Cells) -> np.ndarray:
    """Return 2 for each empty cell, 1 for each with a digit, and 0 for the others."""
    has_digit = np.array(pc.match_substring_regex(cells.text, r"\d"))
    is_empty = np.array(pc.equal(cells.text, ""))
    return np.where(is_empty, 2, has_digit)
