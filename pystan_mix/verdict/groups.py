"""Groups that lie anywhere in the table, such as each subject's rows.

A flexible model recognises a subject by its inputs and learns its effect, so the fit's own held-out
errors show nothing. A small Gaussian process is asked instead whether the groups differ by more
than a smooth function of the inputs explains.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pystan_mix.core.family import Family
from pystan_mix.core.findings import Finding
from pystan_mix.core.held_out import LEVEL
from pystan_mix.core.posterior import Posterior
from pystan_mix.core.rows import Rows
from pystan_mix.diagnostics.calibration import inside
from pystan_mix.effects.columns import Input
from pystan_mix.tables import Encoder
from pystan_mix.tables.names import listed
from pystan_mix.tables.repeats import first_of_each, hash_rows, label_rows
from pystan_mix.verdict.group_share import group_share

_FEWEST_GROUPS = 15  # fewer are a factor's levels, which new rows will have too
_NESTED = 0.2  # of the pairs of rows that tie in one column tie in another, beyond chance
_SPARSE = 3  # groups that fill over a third of their columns' grid come of rounding or design
# These hold the check to a second or two.
_MOST_SEARCHED = 5000  # rows in which groups are looked for
_MOST_COLUMNS = 50
_MOST_TRIED = 2  # groupings
_MOST_ROWS = 400  # on which a grouping is tried
_MOST_IN_GROUP = 8
_FEWEST_ALONE = 100  # so many rows fix a coverage to three points
_COVERED = 0.85
_NEARLY_ALL = 0.9  # in a smaller sample of the rows, many are alone that were not in the table


class _Groups(NamedTuple):
    names: list[str]  # the columns whose values their rows share
    labels: np.ndarray


def shared_effects(fit: Posterior) -> list[Finding | str]:
    """Return a finding for such groups, or only a note if new ones are seen to be covered."""
    found = _with_effects(fit.observations, fit.encoder, fit.family)
    if found is None:
        return []
    names, share = found
    cause = (
        f"Rows with the same {listed(names)} form groups, as one subject's rows do, whose effects "
        f"are {share:.0%} of the variance that the inputs leave. So a left-out row is easier than "
        "one of a new group."
    )
    covered = _covered_alone(fit, names)
    if len(covered) >= _FEWEST_ALONE and covered.mean() >= _COVERED:
        alone = f"the {len(covered):,} rows that are alone in their groups"
        return [f"{cause} Still, {LEVEL:.0%} intervals cover {covered.mean():.0%} of {alone}."]
    cure = (
        f"To allow for them, give groups=X.groupby({names}, dropna=False).ngroup() "
        "(or --groups, with a column that names them)."
    )
    return [Finding("dependent_rows", "care", cause, cure, {"share": share})]


def _covered_alone(fit: Posterior, names: list[str]) -> np.ndarray:
    """Return whether each checked row that has no other in its group lay in its interval."""
    if fit.job.labels or len(fit.observations) < _NEARLY_ALL * fit.rows_used:
        return np.zeros(0, bool)
    outputs = [k for each in fit.encoder.columns if each.name in names for k in each.outputs]
    keys, sizes = np.unique(hash_rows(fit.observations.inputs[:, outputs]), return_counts=True)
    alone = np.isin(hash_rows(fit.checked.rows.inputs[:, outputs]), keys[sizes == 1])
    return inside(fit.checked.pit[alone])


def _with_effects(rows: Rows, encoder: Encoder, family: Family) -> tuple[list[str], float] | None:
    """Return the columns that mark groups with effects of their own, and those effects' share."""
    if family.n_classes and family.outputs > 1:  # such classes have no order to be high or low in
        return None
    if not family.support.has_ties:  # copies have a finding of their own
        rows = rows.take(first_of_each(rows.regressors, rows.y))
    if len(rows) < 2 * _FEWEST_GROUPS:
        return None
    rows = rows.take(np.random.default_rng(0).permutation(len(rows))[:_MOST_SEARCHED])
    columns = [Input(encoder, each) for each in encoder.columns if each.outputs][:_MOST_COLUMNS]
    outputs = [output for each in columns for output in each.column.outputs]
    y = family.linked(rows.y_per_unit)
    for names, labels in _candidates(rows, columns)[:_MOST_TRIED]:
        some = _whole_groups(labels)
        share = group_share(rows.inputs[some][:, outputs], y[some], labels[some])
        if share:
            return names, share
    return None


def _candidates(rows: Rows, columns: list[Input]) -> list[_Groups]:
    """Return the groupings that the inputs suggest, those of the most columns first."""
    own = {each.column.name: label_rows(each.encoded_at(rows)) for each in columns}
    grids: dict[str, float] = {}
    found: list[_Groups] = []
    for start in sorted(columns, key=lambda each: _tied(own[each.column.name])):
        name = start.column.name
        if start.column.kind == "category" or any(name in each.names for each in found):
            continue
        labels = own[name]
        if not _mostly_together(labels, 2):
            continue
        names = [name]
        for other in sorted(own.keys() - {name}, key=lambda each: (_tied(own[each]), each)):
            both = label_rows(labels, own[other])
            chance = _tied(own[other])
            kept = _tied(both) / _tied(labels)
            if kept - chance > _NESTED * (1 - chance) and _mostly_together(both, 2):
                names.append(other)
                labels = both
        # Ties in one column may be an instrument's habit, unless they are more even than chance.
        sizes = np.bincount(labels)
        planned = len(names) > 1 or sizes.var() < sizes.mean() - 1
        if planned and _mostly_together(labels, _FEWEST_GROUPS):
            grids |= {
                each.column.name: _grid(each, rows)
                for each in columns
                if each.column.name in set(names) - grids.keys()
            }
            if sum(np.log(grids[each]) for each in names) >= np.log(_SPARSE * (labels.max() + 1)):
                found.append(_Groups([each for each in own if each in names], labels))
    return sorted(found, key=lambda each: -len(each.names))


def _tied(labels: np.ndarray) -> float:
    """Return the share of the pairs of rows that have one label."""
    sizes = np.bincount(labels)
    return float(sizes @ (sizes - 1) / (len(labels) * (len(labels) - 1)))


def _mostly_together(labels: np.ndarray, fewest: int) -> bool:
    sizes = np.bincount(labels)
    shared = sizes[sizes > 1]
    return len(shared) >= fewest and shared.sum() > len(labels) / 2


def _grid(column: Input, rows: Rows) -> float:
    """Return how many values the column could take in its range, at its finest spacing."""
    values = pd.Series(column.values(rows)).dropna().drop_duplicates()
    if column.column.kind == "category" or len(values) < 2:
        return max(len(values), 1)
    return float((values.max() - values.min()) / values.sort_values().diff().min() + 1)


def _whole_groups(labels: np.ndarray) -> np.ndarray:
    """Return some rows, a group at a time, and those that are alone last."""
    rows = np.flatnonzero(pd.Series(labels).groupby(labels).cumcount() < _MOST_IN_GROUP)
    alone = np.bincount(labels)[labels] == 1
    return rows[np.lexsort((labels[rows], alone[rows]))][:_MOST_ROWS]
