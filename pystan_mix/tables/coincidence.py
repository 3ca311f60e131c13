"""How unlikely it is that an ordinary cell comes as close to a sum or a mean as a given one does.

Evidence is counted in nats: it is minus the log of that chance.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

# A longer column's spread is judged from a sample of this many rows, which bounds the sorting.
SAMPLE_ROWS = 5000
# A column's last decimal place is judged from about this many of its values.
_PRECISION_SAMPLE = 200
# No single cell counts for more nats than this, however exact its match.
_MOST_EVIDENCE = 25


class Match(NamedTuple):
    """How some rows' cells compare with a statistic. Both arrays have an entry for each cell."""

    is_near: np.ndarray
    evidence: np.ndarray  # It is -inf where the cell is not near.


class _Distributions(NamedTuple):
    """How the values are spread. Each array has an entry for each column."""

    median: np.ndarray
    width: np.ndarray  # It is that of the bulk, and NaN if the column is constant.
    least_step: np.ndarray


def are_near(values: np.ndarray, expected: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
    """Mark the values that are within `tolerance` of those expected, give or take a millionth."""
    return np.abs(values - expected) <= tolerance + 1e-6 * np.abs(values)


def last_place_of(values: np.ndarray) -> np.ndarray:
    """Return the power of ten, at most 1, of each number's last digit; 0 if it has very many."""
    places = np.zeros(values.shape)
    # The fewest decimals come last, and so overrule the others.
    for decimals in reversed(range(10)):
        ends_here = np.abs(np.round(values, decimals) - values) <= 1e-13 * np.abs(values)
        places[ends_here] = 10.0**-decimals
    return places


@dataclass(frozen=True, eq=False)
class NumericColumns:
    """A table's numeric columns, with NaN where a cell is not a number.

    `counts` says how many rows each stands for: one, or all those of earlier blocks.
    """

    values: np.ndarray
    counts: np.ndarray

    def compare(
        self, rows: np.ndarray, above: np.ndarray, expected: np.ndarray, tolerance: np.ndarray
    ) -> Match:
        """Find which cells of `rows` are within `tolerance` of `expected`, and their evidence.

        `above` holds the two rows that come before them: one pair for all, or a pair for each.
        """
        values = self.values[rows]
        is_near = are_near(values, expected, tolerance)
        if not is_near.any():
            return Match(is_near, np.full(values.shape, -np.inf))
        chance = self._chance_of_match(rows, miss=np.abs(values - expected))
        # Chance alone gives 1 nat on average, so that much is taken off.
        evidence = np.clip(np.nan_to_num(-np.log(chance)) - 1, 0, _MOST_EVIDENCE)
        before_previous, previous = self.values[above]
        evidence[_continues_sequence(before_previous, previous, values)] = 0
        return Match(is_near, np.where(is_near, evidence, -np.inf))

    def rounding_of_sum(self, n_values: np.ndarray) -> np.ndarray:
        """Return how far the sum of so many rounded values may be from their rounded sum."""
        return self.last_places * np.sqrt(n_values) * 0.7

    @cached_property
    def last_places(self) -> np.ndarray:
        """The last decimal place that each column usually shows, such as 0.01."""
        usual_places = []
        for column in self._sorted_samples:
            stride = len(column) // _PRECISION_SAMPLE + 1
            sample = column[column != 0][::stride]
            places = np.sort(last_place_of(sample))
            # Some values end in zeros by chance, so a place on the finer side is taken.
            usual_places.append(places[len(places) // 3] if len(places) else 1.0)
        return np.array(usual_places)

    def _chance_of_match(self, rows: np.ndarray, miss: np.ndarray) -> np.ndarray:
        """Return the chance of missing by so little, under the likeliest of three explanations."""
        values = self.values[rows]
        median, width, least_step = self._distributions
        window = np.maximum(2 * miss, least_step)
        # The value may be a draw from its column, which is given heavy tails.
        chance = window * width / np.square(width + np.abs(values - median))
        # It may be one of a run of readings, each close to the next.
        chance = np.fmax(chance, window * self._run_density[rows])
        # It may be a value that its column often repeats.
        for position, column in enumerate(self._sorted_samples):
            first_equal = np.searchsorted(column, values[:, position], "left")
            past_equal = np.searchsorted(column, values[:, position], "right")
            share_of_repeats = (past_equal - first_equal - 1) / max(len(column), 1)
            chance[:, position] = np.maximum(chance[:, position], share_of_repeats)
        return chance

    @cached_property
    def _run_density(self) -> np.ndarray:
        """How likely each value is, given only those next to it; NaN where they tell nothing.

        Readings often come in runs, so that one is close to the next without summing anything.
        This is the share of the column that lies as near a neighbour, over twice that distance.
        """
        single_rows = np.where(self.counts[:, None] == 1, self.values, np.nan)
        steps = np.abs(np.diff(single_rows, axis=0, prepend=np.nan, append=np.nan))
        steps[steps == 0] = np.nan  # A total may repeat its only subtotal.
        distances = np.fmin(steps[:-1], steps[1:])
        sample = np.sort(_sample_of_rows(distances), axis=0)
        n_as_near = [
            np.searchsorted(column_sample, column_distances, "right")
            for column_sample, column_distances in zip(sample.T, distances.T, strict=True)
        ]
        return np.column_stack(n_as_near) / len(sample) / (2 * distances)

    @cached_property
    def _sorted_samples(self) -> list[np.ndarray]:
        """A sorted sample of each column's numbers."""
        return [np.sort(column[np.isfinite(column)]) for column in _sample_of_rows(self.values).T]

    @cached_property
    def _distributions(self) -> _Distributions:
        # A column with fewer than two distinct values keeps these defaults.
        n_columns = len(self._sorted_samples)
        medians = np.zeros(n_columns)
        widths = np.full(n_columns, np.nan)
        least_steps = self.last_places.copy()
        for position, column in enumerate(self._sorted_samples):
            distinct = np.unique(column)
            if len(distinct) < 2:
                continue
            lower_quartile, median, upper_quartile = np.quantile(column, [0.25, 0.5, 0.75])
            least_step = max(np.diff(distinct).min(), self.last_places[position])
            medians[position] = median
            widths[position] = max(2 * (upper_quartile - lower_quartile), 2 * least_step)
            least_steps[position] = least_step
        return _Distributions(medians, widths, least_steps)


def _sample_of_rows(table: np.ndarray) -> np.ndarray:
    """Return evenly spaced rows, at most `SAMPLE_ROWS` of them."""
    stride = len(table) // SAMPLE_ROWS + 1
    return table[::stride]


def _continues_sequence(
    before_previous: np.ndarray, previous: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Mark the values that prove nothing: 1, 2, 3 and 1, 2, 4, 8 are sequences and not sums."""
    is_arithmetic = np.abs(values - 2 * previous + before_previous) <= 1e-9 * np.abs(values)
    is_geometric = np.abs(values * before_previous - previous**2) <= 1e-9 * previous**2
    is_repeat = values == previous
    return is_arithmetic | is_geometric | is_repeat
