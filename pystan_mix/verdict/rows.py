"""What makes held-out rows look easier than new ones: copies, order, or a leak of the target."""

import shlex
from collections.abc import Iterator

import numpy as np
from scipy import stats

from pystan_mix.core.findings import Finding
from pystan_mix.core.held_out import Checked
from pystan_mix.core.job import Settings
from pystan_mix.core.rows import Rows
from pystan_mix.tables import Column
from pystan_mix.tables.repeats import first_of_each, mostly_copies
from pystan_mix.verdict.cures import use
from pystan_mix.verdict.forecasts import FEWEST_ROWS, scores_of

_SERIAL = 0.25  # a correlation that matters
_SERIAL_Z = 3.1  # one chance in a thousand
# The correlation of ranks at which the rest holds under half a per cent of the variance.
_LEAKED = 0.998
_FEWEST_IN_LEVEL = 5  # rows, or a level or a class could match the target by chance


def copied_rows(rows: Rows, counted_once: bool, settings: Settings) -> Iterator[Finding]:
    """Notice that most rows have a copy that the likelihood counts too."""
    rows = rows.take(first_of_each(rows.regressors, rows.y)) if counted_once else rows
    labels = mostly_copies(rows.regressors, rows.y)
    if labels is not None:
        cause = (
            f"The {len(rows):,} rows look like copies, exact or rounded, of only "
            f"{labels.max() + 1:,}. "
            "Each is then forecast from its copy, and the intervals are too narrow for new rows."
        )
        cure = "Keep one row of each, and fit again."
        if rows.weighting == "counts":
            cause += " The weights were taken for counts, which made the copies."
            cure = use(settings, weighting="sampling")
        elif (
            "repeats" in settings
            and len(first_of_each(rows.regressors, rows.y)) == labels.max() + 1
        ):
            cure = use(settings, repeats="once")
        yield Finding("dependent_rows", "bad", cause, cure)


def serial_errors(checked: Checked) -> Iterator[Finding]:
    """Notice errors that follow the table's order, as they do in time series and in groups."""
    rows = checked.rows
    distinct = np.sort(first_of_each(rows.regressors, rows.y))
    if len(distinct) < max(len(rows) / 2, FEWEST_ROWS):
        return  # a tabulation, whose order means nothing
    y = rows.y[distinct]
    scores = np.clip(scores_of(checked.pit[distinct]), -3, 3)
    if (np.diff(y) >= 0).all() or (np.diff(y) <= 0).all() or not scores[1:-1].std():
        return  # a table that is sorted by y has them however sound it is
    serial = float(np.corrcoef(scores[:-1], scores[1:])[0, 1])
    if serial > max(_SERIAL, _SERIAL_Z / np.sqrt(len(y))):
        cause = (
            f"The errors of neighbouring rows are alike (correlation {serial:.2f}), so the rows "
            "come in groups or in time order, and a left-out row is easier than a new group or a "
            "later time."
        )
        cure = "Give groups= (--groups COLUMN), or --time COLUMN, so that the fit allows for it."
        yield Finding("dependent_rows", "care", cause, cure, {"correlation": serial})


def leaked_target(rows: Rows, columns: tuple[Column, ...], classes: bool) -> Iterator[Finding]:
    """Notice a column that all but determines the target, when there are others."""
    used = [column for column in columns if column.outputs]
    if len(used) < 2 or len(rows) < FEWEST_ROWS or not np.ptp(rows.y):
        return
    for column in used:
        outputs = rows.inputs[:, list(column.outputs)]
        if column.kind == "category":
            leaks = _levels_fix(outputs, rows.y)
        elif classes:
            leaks = _separates(outputs[:, 0], rows.y)
        else:
            leaks = _has_same_order(outputs[:, 0], rows.y)
        if leaks:
            cause = (
                f"Column {column.name!r} all but determines the target, so it may be made from it."
            )
            cure = (
                "Unless it will be known before the target is, leave it out "
                f"(--drop {shlex.quote(column.name)})."
            )
            yield Finding("leaked_target", "bad", cause, cure)
            return


def _levels_fix(outputs: np.ndarray, y: np.ndarray) -> bool:
    """Tell whether a category's levels all but fix the rank of y."""
    levels = np.unique(outputs, axis=0, return_inverse=True)[1].ravel()
    if _FEWEST_IN_LEVEL * levels.max() >= len(y):
        return False
    ranks = stats.rankdata(y)
    means = np.bincount(levels, ranks) / np.bincount(levels)
    return means[levels].std() / ranks.std() > _LEAKED


def _separates(values: np.ndarray, classes: np.ndarray) -> bool:
    """Tell whether, in the order of the values, each class is one run with no tie at its ends."""
    sizes = np.unique(classes, return_counts=True)[1]
    order = np.argsort(values, kind="stable")
    changes = np.diff(classes[order]) != 0
    in_runs = changes.sum() < len(sizes) and np.diff(values[order])[changes].all()
    return bool(in_runs and sizes.min() >= _FEWEST_IN_LEVEL)


def _has_same_order(values: np.ndarray, y: np.ndarray) -> bool:
    """Tell whether the values rank the rows as y does, or in reverse."""
    if not np.ptp(values):
        return False
    return abs(np.corrcoef(stats.rankdata(values), stats.rankdata(y))[0, 1]) > _LEAKED
