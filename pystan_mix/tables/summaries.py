"""Rows that sum up other rows, known by their arithmetic and so in any language.

Evidence is counted in nats: minus the log of the chance that an ordinary value would come as
close to a sum or a mean as this one does. A row also gains a little by looking unlike the others.
A search that tries many things asks for more evidence, by the log of their number.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .appearance import Appearance
from .coincidence import SAMPLE_ROWS, NumericColumns, are_near, last_place_of

# This is enough for a row that was not searched for. Chance gives so much once in a thousand.
_ENOUGH = 6.0
# A row loses this much for each column that matches nothing, as a ratio in a total does not.
_CONTRADICTION = 2.0
# A mean counts for this much less than a sum, since it lies where ordinary values do.
_MEAN_PENALTY = 0.5
# A rounded value is off by up to half of its last place, and this leaves a margin beyond that.
_ROUNDING = 0.51
# Subtotals are sought within totals to this depth. Each level costs another pass over the rows.
_LEVELS = 3
# This leaves room for a closing row of each statistic: the sum, the mean, the extremes and others.
_END_ROWS = 10
# So many of a group's rows are tried before the rest, since the first few rule out most groups.
_TRIAL_ROWS = 10
# A group is one of subtotals only if this share of its rows add up.
_LEAST_SHARE_RIGHT = 0.7
# The next subtotal is usually near, so it is first sought within this many rows.
_FIRST_REACH = 256
# If it is not there, the reach grows by this factor, so that a long table takes few tries.
_REACH_GROWTH = 64


def _count(values: np.ndarray, axis: int) -> np.ndarray:
    return np.isfinite(values).sum(axis)


# A closing row may hold one of these, beside the sum and the mean.
_OTHER_STATISTICS: tuple[Callable[..., Any], ...] = (
    np.nanmedian,
    np.nanstd,
    partial(np.nanstd, ddof=1),
    partial(np.nanvar, ddof=1),
    _count,
)


class _RunningTotals(NamedTuple):
    """Entry k has each column's sum and count of values over the first k rows."""

    sums: np.ndarray
    counts: np.ndarray


@dataclass(frozen=True, eq=False)
class SummarySearch:
    """The search for summary rows in one block.

    Each of its three searches takes `rows`, the positions of the rows that are still thought to be
    observations, in the order in which to read them. It returns those that are summaries.
    """

    columns: NumericColumns
    appearance: Appearance

    def find(self, *, whole_table: bool) -> np.ndarray:
        """Mark the summary rows. In a whole table they may also stand above what they sum up."""
        is_summary = np.zeros(len(self.columns.values), bool)
        downwards = np.arange(len(is_summary))
        directions = [downwards]
        if whole_table:
            directions.append(downwards[::-1])
        searches = (self._closing_rows, self._labelled_subtotals, self._clear_subtotals)
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            # NumPy warns of each statistic of a column that has no values.
            warnings.simplefilter("ignore", RuntimeWarning)
            for _ in range(_LEVELS):
                n_before = is_summary.sum()
                for search in searches:
                    for ordered_rows in directions:
                        remaining = ordered_rows[~is_summary[ordered_rows]]
                        is_summary[search(remaining)] = True
                if is_summary.sum() == n_before:
                    break
        return is_summary

    def _closing_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return the last few `rows`, if they are each a statistic of all the others."""
        running = self._running_totals(rows)
        best_tail = rows[:0]
        best_merit = 0.0
        # The tail is at most about a quarter of the rows, and leaves at least two above it.
        longest_tail = min(_END_ROWS, len(rows) // 4 + 1, len(rows) - 2)
        for length in range(1, longest_tail + 1):
            body = rows[:-length]
            tail = rows[-length:]
            scores = self._score_as_statistics(
                tail, body, running.sums[len(body)], running.counts[len(body)]
            )
            if scores.sum() > 0:
                oddness = self.appearance.oddness[tail]
                # Each row after the first that looks like an observation counts against the tail.
                n_ordinary = (oddness[1:] == 0).sum()
                evidence = scores.sum() + oddness.max() - _CONTRADICTION * n_ordinary
                # A longer tail is better only if its further rows bring over 1 nat each.
                merit = (scores + oddness - 1).sum()
                if evidence > _ENOUGH and merit > best_merit:
                    best_tail = tail
                    best_merit = merit
        return best_tail

    def _score_as_statistics(
        self, tail: np.ndarray, body: np.ndarray, sums: np.ndarray, counts: np.ndarray
    ) -> np.ndarray:
        """Return each tail row's evidence of describing `body`, which has these sums and counts."""
        columns = self.columns
        tail_values = columns.values[tail]
        above = body[-2:]
        # A summary may be shown with fewer decimals than its column has.
        tolerance = _ROUNDING * np.maximum(columns.last_places, last_place_of(tail_values))
        as_sum = columns.compare(tail, above, sums, tolerance + columns.rounding_of_sum(counts))
        as_mean = columns.compare(tail, above, sums / counts, tolerance)
        cell_evidence = np.maximum(as_sum.evidence, as_mean.evidence - _MEAN_PENALTY)
        if len(body) > SAMPLE_ROWS and not np.isfinite(cell_evidence).any():
            # The other statistics are slow on a long table, so they wait for a sum or a mean.
            return np.full(len(tail), -np.inf)

        body_values = columns.values[body]
        for statistic in _OTHER_STATISTICS:
            match = columns.compare(tail, above, statistic(body_values, axis=0), tolerance)
            evidence = match.evidence - np.log(len(_OTHER_STATISTICS))
            cell_evidence = np.maximum(cell_evidence, evidence)
        scores = self._row_scores(tail, cell_evidence, as_sum.is_near)

        # A row of extremes is allowed, but is no evidence, as an ordinary row may have them too.
        for extreme in (np.nanmin, np.nanmax):
            is_near = columns.compare(tail, above, extreme(body_values, axis=0), tolerance).is_near
            holds_extremes = (is_near | np.isnan(tail_values)).all(axis=1) & is_near.any(axis=1)
            scores[holds_extremes] = 0
        return scores

    def _labelled_subtotals(self, rows: np.ndarray) -> np.ndarray:
        """Return a group of like rows of which nearly all sum up those since the one before."""
        running = self._running_totals(rows)
        groups = self.appearance.groups
        for members in groups:
            ends = np.flatnonzero(members[rows])
            starts = np.r_[0, ends[:-1] + 1]
            trial_scores = self._score_as_subtotals(
                rows, running, starts[:_TRIAL_ROWS], ends[:_TRIAL_ROWS]
            )
            if not _mostly_add_up(trial_scores):
                continue
            scores = self._score_as_subtotals(rows, running, starts, ends)
            adds_up = np.isfinite(scores)
            if _mostly_add_up(scores) and scores[adds_up].sum() > _ENOUGH + np.log(len(groups)):
                return rows[ends[adds_up]]
        return rows[:0]

    def _clear_subtotals(self, rows: np.ndarray) -> np.ndarray:
        """Return the rows whose arithmetic alone shows that they sum those since the last such."""
        running = self._running_totals(rows)
        subtotals = []
        start = 0
        reach = _FIRST_REACH
        while start < len(rows):
            ends = np.arange(start, min(start + reach, len(rows)))
            scores = self._score_as_subtotals(rows, running, start, ends, means_count=False)
            # An odd look may complete the evidence, but only where arithmetic gave half of it.
            is_likely = scores > _ENOUGH / 2
            if is_likely.any():
                scores[is_likely] += self.appearance.oddness[rows[ends[is_likely]]]
            clear_ends = ends[scores > _ENOUGH + np.log(len(rows))]
            if len(clear_ends):
                subtotals.append(clear_ends[0])
                start = clear_ends[0] + 1
                reach = _FIRST_REACH
            elif ends[-1] < len(rows) - 1:
                reach *= _REACH_GROWTH
            else:
                break
        return rows[subtotals]

    def _score_as_subtotals(
        self,
        rows: np.ndarray,
        running: _RunningTotals,
        starts: np.ndarray | int,
        ends: np.ndarray,
        *,
        means_count: bool = True,
    ) -> np.ndarray:
        """Return the evidence that each end sums up the rows from its start, or -inf.

        `starts` and `ends` are positions in `rows`. Unless `means_count`, a cell that matches a
        mean is neither evidence nor a contradiction.
        """
        columns = self.columns
        scores = np.full(len(ends), -np.inf)
        end_values = columns.values[rows[ends]]
        # A run may begin with the higher totals that close the one before, and those are skipped.
        for n_skipped in range(_LEVELS):
            firsts = np.minimum(starts + n_skipped, ends)
            sums = running.sums[ends] - running.sums[firsts]
            counts = running.counts[ends] - running.counts[firsts]
            tolerance = columns.rounding_of_sum(counts)

            is_candidate = ends > firsts
            if not means_count:
                matches_sum = are_near(end_values, sums, tolerance) & (end_values != 0)
                is_candidate &= matches_sum.any(axis=1)
            chosen = np.flatnonzero(is_candidate)
            tested = rows[ends[chosen]]
            two_before = np.stack([ends[chosen] - 2, ends[chosen] - 1])
            above = rows[np.maximum(two_before, 0)]

            as_sum = columns.compare(tested, above, sums[chosen], tolerance[chosen])
            means = sums[chosen] / counts[chosen]
            as_mean = columns.compare(tested, above, means, _ROUNDING * columns.last_places)
            if means_count:
                mean_evidence = as_mean.evidence - _MEAN_PENALTY
            else:
                mean_evidence = np.minimum(as_mean.evidence, 0)
            cell_evidence = np.maximum(as_sum.evidence, mean_evidence)
            # Each skipped row is one more thing that was tried, and costs half a nat.
            row_scores = self._row_scores(tested, cell_evidence, as_sum.is_near) - n_skipped / 2
            scores[chosen] = np.maximum(scores[chosen], row_scores)
        return scores

    def _running_totals(self, rows: np.ndarray) -> _RunningTotals:
        values = self.columns.values[rows]
        present = np.isfinite(values)
        return _RunningTotals(
            sums=_sums_above(np.where(present, values, 0)),
            counts=_sums_above(np.where(present, self.columns.counts[rows, None], 0)),
        )

    def _row_scores(
        self, rows: np.ndarray, cell_evidence: np.ndarray, matches_sum: np.ndarray
    ) -> np.ndarray:
        """Add up the evidence of each row's cells, or give -inf if too many match nothing."""
        matches = np.isfinite(cell_evidence)
        n_wrong = (np.isfinite(self.columns.values[rows]) & ~matches).sum(axis=1)
        # Only a sum may have wrong cells: a designed experiment's centre is the mean of all but y.
        most_wrong = np.where(matches_sum.any(axis=1), matches.sum(axis=1), 0)
        support = np.where(matches, np.maximum(cell_evidence, 0), 0).sum(axis=1)
        scores = support - _CONTRADICTION * n_wrong
        is_possible = matches.any(axis=1) & (n_wrong <= most_wrong)
        return np.where(is_possible, scores, -np.inf)


def _mostly_add_up(scores: np.ndarray) -> bool:
    """Tell whether enough of a group's rows, and at least two, could be subtotals."""
    n_right = np.isfinite(scores).sum()
    return bool(n_right >= max(_LEAST_SHARE_RIGHT * len(scores), 2))


def _sums_above(table: np.ndarray) -> np.ndarray:
    """Return one row more than the table has, of which row k is the sum of its first k."""
    below_zeros = np.pad(table, ((1, 0), (0, 0)))
    return below_zeros.cumsum(axis=0)
