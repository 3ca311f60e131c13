"""Rows that sum up other rows, known by their arithmetic and so in any language.

Evidence is counted in nats: minus the log of the chance that an ordinary value would come as
close to a sum or a mean as this one does. A row also gains a little by looking unlike the others.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np

_ENOUGH = 6.0  # for a row that was not searched for; chance gives so much once in a thousand
_CONTRADICTION = 2.0  # for a column that matches nothing, as a ratio in a total does not
_LEVELS = 3  # of subtotals within totals; each costs another pass over the rows
_END_ROWS = 10  # room for a closing row of each statistic: sum, mean, extremes and those below
_SAMPLE_ROWS = 5000  # bounds the sorting: a longer column's spread is judged from a sample
_STATISTICS: tuple[Callable[..., Any], ...] = (  # beside the sum and the mean
    np.nanmedian,
    np.nanstd,
    partial(np.nanstd, ddof=1),
    partial(np.nanvar, ddof=1),
    lambda values, axis: np.isfinite(values).sum(axis),
)


class Looks(Protocol):
    """What the rows show apart from their arithmetic."""

    @property
    def oddness(self) -> np.ndarray:
        """Each row's evidence of being no observation."""

    @property
    def classes(self) -> list[np.ndarray]:
        """Masks of the rows that have something in common, such as a word."""


@dataclass(frozen=True, eq=False)
class Rows:
    """A table's numeric columns, NaN where a cell is not a number.

    `counts` says how many rows each stands for: one, or all those of earlier blocks.
    """

    values: np.ndarray
    counts: np.ndarray
    looks: Looks

    def summaries(self, *, whole_table: bool) -> np.ndarray:
        """Mark the summary rows. In a whole table they may also stand above what they sum up."""
        found = np.zeros(len(self.values), bool)
        forward = np.arange(len(found))
        orders = (forward, forward[::-1]) if whole_table else (forward,)
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore", RuntimeWarning)  # about columns with no values
            for _ in range(_LEVELS):
                before = found.sum()
                for search in (self._at_end, self._labelled_subtotals, self._clear_subtotals):
                    for order in orders:
                        found[search(order[~found[order]])] = True
                if found.sum() == before:
                    break
        return found

    def _at_end(self, rows: np.ndarray) -> np.ndarray:
        """Return the last few `rows`, if they are each a statistic of all the others."""
        sums, counts = self._running(rows)
        best, most = rows[:0], 0.0
        for count in range(1, min(_END_ROWS, len(rows) // 4 + 1, len(rows) - 2) + 1):
            tail, body = rows[-count:], rows[:-count]
            scores = self._as_statistics(tail, body, sums[-count - 1], counts[-count - 1])
            if scores.sum() > 0:
                odd = self.looks.oddness[tail]
                evidence = scores.sum() + odd.max() - _CONTRADICTION * (odd[1:] == 0).sum()
                if evidence > _ENOUGH and (merit := (scores + odd - 1).sum()) > most:
                    best, most = tail, merit
        return best

    def _as_statistics(
        self, tail: np.ndarray, body: np.ndarray, total: np.ndarray, size: np.ndarray
    ) -> np.ndarray:
        """Return each row's evidence of describing `body`, which has this total and size."""
        slack = 0.51 * np.maximum(self._units, _unit_of_each(self.values[tail]))
        summed, best = self._compare(tail, body[-2:], total, slack + self._drift(size))
        best = np.maximum(best, self._compare(tail, body[-2:], total / size, slack)[1] - 0.5)
        if len(body) > _SAMPLE_ROWS and not np.isfinite(best).any():  # the rest take longer
            return np.full(len(tail), -np.inf)
        values = self.values[body]
        for statistic in _STATISTICS:
            found = self._compare(tail, body[-2:], statistic(values, axis=0), slack)[1]
            best = np.maximum(best, found - np.log(len(_STATISTICS)))
        scores = self._row_scores(tail, best, summed)
        for extreme in (np.nanmin, np.nanmax):  # no evidence, as an ordinary row has these too
            near = self._compare(tail, body[-2:], extreme(values, axis=0), slack)[0]
            scores[(near | np.isnan(self.values[tail])).all(axis=1) & near.any(axis=1)] = 0
        return scores

    def _labelled_subtotals(self, rows: np.ndarray) -> np.ndarray:
        """Return a class of rows of which nearly all sum up those since the one before."""
        sums, counts = self._running(rows)
        for members in self.looks.classes:
            ends = np.flatnonzero(members[rows])
            starts = np.r_[0, ends[:-1] + 1]
            for tried in (slice(10), slice(None)):  # the first few rule out most classes
                scores = self._as_subtotals(rows, sums, counts, starts[tried], ends[tried])
                if (right := np.isfinite(scores)).sum() < max(0.7 * len(scores), 2):
                    break
            else:
                if scores[right].sum() > _ENOUGH + np.log(len(self.looks.classes)):
                    return rows[ends[right]]
        return rows[:0]

    def _clear_subtotals(self, rows: np.ndarray) -> np.ndarray:
        """Return the rows whose arithmetic alone shows that they sum those since the last such."""
        sums, counts = self._running(rows)
        found, start, reach = [], 0, 256
        while start < len(rows):
            ends = np.arange(start, min(start + reach, len(rows)))
            scores = self._as_subtotals(rows, sums, counts, start, ends, means=False)
            if (likely := scores > _ENOUGH / 2).any():
                scores[likely] += self.looks.oddness[rows[ends[likely]]]
            if (clear := ends[scores > _ENOUGH + np.log(len(rows))]).size:
                found.append(clear[0])
                start, reach = clear[0] + 1, 256
            elif ends[-1] < len(rows) - 1:
                reach *= 64
            else:
                break
        return rows[found]

    def _as_subtotals(
        self,
        rows: np.ndarray,
        sums: np.ndarray,
        counts: np.ndarray,
        starts: np.ndarray | int,
        ends: np.ndarray,
        means: bool = True,
    ) -> np.ndarray:
        """Return the evidence that each end sums up the rows from its start, or -inf."""
        scores, values = np.full(len(ends), -np.inf), self.values[rows[ends]]
        for higher in range(_LEVELS):  # a run may begin with the totals that close the one before
            firsts = np.minimum(starts + higher, ends)
            total = sums[ends] - sums[firsts]
            size = counts[ends] - counts[firsts]
            slack = self._drift(size)
            near = np.abs(values - total) <= slack + 1e-6 * np.abs(values)
            some = np.flatnonzero((ends > firsts) & (means | (near & (values != 0)).any(axis=1)))
            tested, above = rows[ends[some]], rows[np.maximum(ends[some] - [[2], [1]], 0)]
            summed, best = self._compare(tested, above, total[some], slack[some])
            mean = self._compare(tested, above, total[some] / size[some], 0.51 * self._units)[1]
            best = np.maximum(best, mean - 0.5 if means else np.minimum(mean, 0))
            found = self._row_scores(tested, best, summed) - higher / 2
            scores[some] = np.maximum(scores[some], found)
        return scores

    def _running(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each column's sum and count of values above each of `rows`, and below them all."""
        present = np.isfinite(values := self.values[rows])
        parts = np.where(present, values, 0), present * self.counts[rows, None]
        sums, counts = (np.pad(part, ((1, 0), (0, 0))).cumsum(axis=0) for part in parts)
        return sums, counts

    def _drift(self, count: np.ndarray) -> np.ndarray:
        """Return how far the sum of so many rounded values may be from their rounded sum."""
        return self._units * np.sqrt(count) * 0.7

    def _compare(
        self, rows: np.ndarray, above: np.ndarray, wanted: np.ndarray, slack: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return which cells are within `slack` of `wanted`, and their evidence or -inf.

        `above` holds the two rows that come before them.
        """
        values = self.values[rows]
        miss = np.abs(values - wanted)
        if not (near := miss <= slack + 1e-6 * np.abs(values)).any():
            return near, np.full(values.shape, -np.inf)
        middle, spread, step = self._shape
        window = np.maximum(2 * miss, step)
        chance = window * spread / np.square(spread + np.abs(values - middle))
        chance = np.fmax(chance, window * self._run_density[rows])
        for j, column in enumerate(self._sorted):
            first = np.searchsorted(column, values[:, j], "left")
            last = np.searchsorted(column, values[:, j], "right")
            chance[:, j] = np.maximum(chance[:, j], (last - first - 1) / max(len(column), 1))
        # 1, 2, 3 and 1, 2, 4, 8 are sequences and not sums, and a repeat proves nothing.
        earlier, latest = self.values[above]
        goes_on = np.abs(values - 2 * latest + earlier) <= 1e-9 * np.abs(values)
        goes_on |= np.abs(values * earlier - latest**2) <= 1e-9 * latest**2
        evidence = np.clip(np.nan_to_num(-np.log(chance)) - 1, 0, 25)  # chance gives 1 on average
        evidence[goes_on | (values == latest)] = 0
        return near, np.where(near, evidence, -np.inf)

    def _row_scores(self, rows: np.ndarray, cells: np.ndarray, summed: np.ndarray) -> np.ndarray:
        """Add up the evidence of each row's cells, or give -inf if too many match nothing."""
        matched = np.isfinite(cells)
        wrong = (np.isfinite(self.values[rows]) & ~matched).sum(axis=1)
        # Only a sum may have any: a designed experiment's centre is the mean of all but y.
        allowed = np.where(summed.any(axis=1), matched.sum(axis=1), 0)
        scores = np.where(matched, np.maximum(cells, 0), 0).sum(axis=1) - _CONTRADICTION * wrong
        return np.where(matched.any(axis=1) & (wrong <= allowed), scores, -np.inf)

    @cached_property
    def _run_density(self) -> np.ndarray:
        """How likely each value is, given only those next to it; NaN where they tell nothing.

        Readings often come in runs, so that one is close to the next without summing anything.
        This is the share of the column that lies as near a neighbour, over twice that distance.
        """
        single = np.where(self.counts[:, None] == 1, self.values, np.nan)
        steps = np.abs(np.diff(single, axis=0, prepend=np.nan, append=np.nan))
        steps[steps == 0] = np.nan  # a total may repeat its only subtotal
        distances = np.fmin(steps[:-1], steps[1:])
        sample = np.sort(distances[:: len(distances) // _SAMPLE_ROWS + 1], axis=0)
        as_near = [
            np.searchsorted(usual, own, "right")
            for usual, own in zip(sample.T, distances.T, strict=True)
        ]
        return np.column_stack(as_near) / len(sample) / (2 * distances)

    @cached_property
    def _sorted(self) -> list[np.ndarray]:
        sample = self.values[:: len(self.values) // _SAMPLE_ROWS + 1]
        return [np.sort(column[np.isfinite(column)]) for column in sample.T]

    @cached_property
    def _units(self) -> np.ndarray:
        """The last decimal place that each column usually shows."""
        samples = (column[column != 0][:: len(column) // 200 + 1] for column in self._sorted)
        units = [np.sort(_unit_of_each(sample)) for sample in samples]
        return np.array([each[len(each) // 3] if len(each) else 1.0 for each in units])

    @cached_property
    def _shape(self) -> np.ndarray:
        """Each column's median, the width of its bulk, and the least step between its values."""
        shapes = []
        for column, unit in zip(self._sorted, self._units, strict=True):
            if len(distinct := np.unique(column)) < 2:
                shapes.append((0.0, np.nan, unit))
                continue
            low, middle, high = np.quantile(column, [0.25, 0.5, 0.75])
            step = max(np.diff(distinct).min(), unit)
            shapes.append((middle, max(2 * (high - low), 2 * step), step))
        return np.array(shapes).T


def _unit_of_each(values: np.ndarray) -> np.ndarray:
    """Return the power of ten, at most 1, of each number's last digit; 0 if it has very many."""
    units = np.zeros(values.shape)
    for decimals in range(9, -1, -1):
        ends_here = np.abs(np.round(values, decimals) - values) <= 1e-13 * np.abs(values)
        units[ends_here] = 10.0**-decimals
    return units
