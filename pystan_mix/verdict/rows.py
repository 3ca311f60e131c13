"""What makes held-out rows look easier than new ones: copies, order, or a leak of the target."""

import shlex
from collections.abc import Iterator

import numpy as np
from scipy import stats

from pystan_mix.core.findings import Finding
from pystan_mix.core.held_out import Checked
from pystan_mix.core.job import Settings
from pystan_mix.core.observations import Observations
from pystan_mix.tables import Column
from pystan_mix.tables.repeats import first_of_each, mostly_copies
from pystan_mix.verdict.cures import use
from pystan_mix.verdict.forecasts import FEWEST_ROWS, scores_of

_SERIAL, _SERIAL_Z = 0.25, 3.1  # a correlation that matters, and one chance in a thousand
_LEAKED = (
    0.998  # the correlation of ranks: the rest then holds under half a per cent of the variance
)


def copied_rows(rows: Observations, counted_once: bool, settings: Settings) -> Iterator[Finding]:
    """Notice that most rows have a copy that the likelihood counts too."""
    rows = rows.take(first_of_each(rows.inputs, rows.y)) if counted_once else rows
    if (labels := mostly_copies(rows.inputs, rows.y)) is not None:
        cause = (
            f"The {len(rows):,} rows look like copies, exact or rounded, of only "
            f"{labels.max() + 1:,}. "
            "Each is then forecast from its copy, and the intervals are too narrow for new rows."
        )
        cure = "Keep one row of each, and fit again."
        if rows.weighting == "counts":
            cause += " The weights were taken for counts, which made the copies."
            cure = use(settings, weighting="sampling")
        elif "repeats" in settings and len(first_of_each(rows.inputs, rows.y)) == labels.max() + 1:
            cure = use(settings, repeats="once")
        yield Finding("dependent_rows", "bad", cause, cure)


def serial_errors(checked: Checked) -> Iterator[Finding]:
    """Notice errors that follow the table's order, as they do in time series and in groups."""
    rows = checked.rows
    distinct = np.sort(first_of_each(rows.inputs, rows.y))
    if len(distinct) < max(len(rows) / 2, FEWEST_ROWS):
        return  # a tabulation, whose order means nothing
    y, scores = rows.y[distinct], np.clip(scores_of(checked.pit[distinct]), -3, 3)
    if (np.diff(y) >= 0).all() or (np.diff(y) <= 0).all() or not scores[1:-1].std():
        return  # a table that is sorted by y has them however sound it is
    serial = float(np.corrcoef(scores[:-1], scores[1:])[0, 1])
    if serial > max(_SERIAL, _SERIAL_Z / np.sqrt(len(y))):
        cause = (
            f"The errors of neighbouring rows are alike (correlation {serial:.2f}), so the rows "
            "come in groups or in time order, and a left-out row is easier than a new group or a "
            "later time."
        )
        cure = "Give groups= (--groups COLUMN), or --time COLUMN, to see how the fit does on those."
        yield Finding("dependent_rows", "care", cause, cure, {"correlation": serial})


def leaked_target(
    rows: Observations, columns: tuple[Column, ...], classes: bool
) -> Iterator[Finding]:
    """Notice a column that all but determines the target, when there are others."""
    used = [column for column in columns if column.outputs]
    if len(used) < 2 or len(rows) < FEWEST_ROWS or not np.ptp(rows.y):
        return
    ranks = stats.rankdata(rows.y)
    for column in used:
        own = rows.inputs[:, list(column.outputs)]
        if column.kind == "category":
            levels = np.unique(own, axis=0, return_inverse=True)[1].ravel()
            means = np.bincount(levels, ranks) / np.bincount(levels)
            closeness = means[levels].std() / ranks.std() * (5 * levels.max() < len(ranks))
        elif classes:  # in its order, and with no tie between classes, each class is one run
            order = np.argsort(own[:, 0], kind="stable")
            changes = np.diff(rows.y[order]) != 0
            runs = changes.sum() < len(np.unique(rows.y)) and np.diff(own[order, 0])[changes].all()
            closeness = float(runs and np.unique(rows.y, return_counts=True)[1].min() >= 5)
        else:
            closeness = (
                abs(np.corrcoef(stats.rankdata(own[:, 0]), ranks)[0, 1]) if np.ptp(own[:, 0]) else 0
            )
        if closeness > _LEAKED:
            cause = (
                f"Column {column.name!r} all but determines the target, so it may be made from it."
            )
            cure = (
                "Unless it will be known before the target is, leave it out "
                f"(--drop {shlex.quote(column.name)})."
            )
            yield Finding("leaked_target", "bad", cause, cure)
            return
