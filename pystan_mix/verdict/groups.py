"""Groups that lie anywhere in the table, such as each subject's rows.

A flexible model recognises a subject by its inputs and learns its effect, so the fit's own held-out
errors show nothing. A small Gaussian process is asked instead whether the groups differ by more
than a smooth function of the inputs explains.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, optimize
from scipy.spatial.distance import cdist

from pystan_mix.core.family import Family
from pystan_mix.core.findings import Finding
from pystan_mix.core.held_out import LEVEL
from pystan_mix.core.observations import Observations
from pystan_mix.core.posterior import Posterior
from pystan_mix.diagnostics.calibration import inside
from pystan_mix.effects.columns import Input
from pystan_mix.tables import Encoder
from pystan_mix.tables.names import listed
from pystan_mix.tables.repeats import first_of_each, hash_rows, label_rows

_FEWEST_GROUPS = 15  # fewer are a factor's levels, which new rows will have too
_NESTED = 0.2  # of the pairs of rows that tie in one column tie in another, beyond chance
_SPARSE = 3  # groups that fill over a third of their columns' grid come of rounding or design
# These hold the check to a second or two.
_MOST_SEARCHED, _MOST_COLUMNS, _MOST_TRIED, _MOST_ROWS, _MOST_IN_GROUP = 5000, 50, 2, 400, 8
_SHARE, _NATS = 0.25, 4.8  # of the unexplained variance, and one chance in a thousand
_FEWEST_ALONE, _COVERED = 100, 0.85  # so many rows fix a coverage to three points
_NEARLY_ALL = 0.9  # in a smaller sample of the rows, many are alone that were not in the table


class _Groups(NamedTuple):
    names: list[str]  # the columns whose values their rows share
    labels: np.ndarray


def shared_effects(fit: Posterior) -> tuple[list[Finding], list[str]]:
    """Return a finding for such groups, or only a note if new ones are seen to be covered."""
    if not (found := _with_effects(fit.observations, fit.encoder, fit.family)):
        return [], []
    names, share = found
    cause = (
        f"Rows with the same {listed(names)} form groups, as one subject's rows do, whose effects "
        f"are {share:.0%} of the variance that the inputs leave. So a left-out row is easier than "
        "one of a new group."
    )
    if len(covered := _covered_alone(fit, names)) >= _FEWEST_ALONE and covered.mean() >= _COVERED:
        alone = f"the {len(covered):,} rows that are alone in their groups"
        return [], [f"{cause} Still, {LEVEL:.0%} intervals cover {covered.mean():.0%} of {alone}."]
    cure = (
        f"To see how the fit does on those, give groups=X.groupby({names}, dropna=False).ngroup() "
        "(or --groups, with a column that names them)."
    )
    return [Finding("dependent_rows", "care", cause, cure, {"share": share})], []


def _covered_alone(fit: Posterior, names: list[str]) -> np.ndarray:
    """Return whether each checked row that has no other in its group lay in its interval."""
    if fit.job.labels or len(fit.observations) < _NEARLY_ALL * fit.rows_used:
        return np.zeros(0, bool)
    outputs = [k for each in fit.encoder.columns if each.name in names for k in each.outputs]
    keys, sizes = np.unique(hash_rows(fit.observations.inputs[:, outputs]), return_counts=True)
    alone = np.isin(hash_rows(fit.checked.rows.inputs[:, outputs]), keys[sizes == 1])
    return inside(fit.checked.pit[alone])


def _with_effects(
    rows: Observations, encoder: Encoder, family: Family
) -> tuple[list[str], float] | None:
    """Return the columns that mark groups with effects of their own, and those effects' share."""
    if family.name == "categorical":  # its classes have no order to be high or low in
        return None
    if family.kind == "measurement":  # copies have a finding of their own
        rows = rows.take(first_of_each(rows.inputs, rows.y))
    if len(rows) < 2 * _FEWEST_GROUPS:
        return None
    rows = rows.take(np.random.default_rng(0).permutation(len(rows))[:_MOST_SEARCHED])
    columns = [Input(encoder, each) for each in encoder.columns if each.outputs][:_MOST_COLUMNS]
    outputs = [output for each in columns for output in each.column.outputs]
    y = rows.y if rows.exposure is None else rows.y / rows.exposure
    y = np.log(y) if family.positive else np.sqrt(y) if family.kind == "count" else y
    for names, labels in _candidates(rows.inputs, columns)[:_MOST_TRIED]:
        some = _whole_groups(labels)
        if share := _share(rows.inputs[some][:, outputs], y[some], labels[some]):
            return names, share
    return None


def _candidates(inputs: np.ndarray, columns: list[Input]) -> list[_Groups]:
    """Return the groupings that the inputs suggest, those of the most columns first."""
    own = {each.column.name: label_rows(inputs[:, list(each.column.outputs)]) for each in columns}
    grids: dict[str, float] = {}
    found: list[_Groups] = []
    for start in sorted(columns, key=lambda each: _tied(own[each.column.name])):
        name = start.column.name
        if start.column.kind == "category" or any(name in each.names for each in found):
            continue
        if not _mostly_together(labels := own[name], 2):
            continue
        names = [name]
        for other in sorted(own.keys() - {name}, key=lambda each: (_tied(own[each]), each)):
            both, chance = label_rows(labels, own[other]), _tied(own[other])
            kept = _tied(both) / _tied(labels)
            if kept - chance > _NESTED * (1 - chance) and _mostly_together(both, 2):
                names, labels = [*names, other], both
        # Ties in one column may be an instrument's habit, unless they are more even than chance.
        planned = len(names) > 1 or (sizes := np.bincount(labels)).var() < sizes.mean() - 1
        if planned and _mostly_together(labels, _FEWEST_GROUPS):
            grids |= {
                each.column.name: _grid(each, inputs)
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
    shared = (sizes := np.bincount(labels))[sizes > 1]
    return len(shared) >= fewest and shared.sum() > len(labels) / 2


def _grid(column: Input, inputs: np.ndarray) -> float:
    """Return how many values the column could take in its range, at its finest spacing."""
    values = pd.Series(column.values(np.unique(inputs, axis=0))).dropna().drop_duplicates()
    if column.column.kind == "category" or len(values) < 2:
        return max(len(values), 1)
    return float((values.max() - values.min()) / values.sort_values().diff().min() + 1)


def _whole_groups(labels: np.ndarray) -> np.ndarray:
    """Return some rows, a group at a time, and those that are alone last."""
    rows = np.flatnonzero(pd.Series(labels).groupby(labels).cumcount() < _MOST_IN_GROUP)
    alone = np.bincount(labels)[labels] == 1
    return rows[np.lexsort((labels[rows], alone[rows]))][:_MOST_ROWS]


def _share(inputs: np.ndarray, y: np.ndarray, labels: np.ndarray) -> float:
    """Return the groups' share of the unexplained variance, or 0 unless it is large and sure."""
    y = np.clip(y, *np.quantile(y, [0.01, 0.99]))
    if not np.ptp(y):
        return 0.0
    table = np.column_stack([inputs[:, np.ptp(inputs, axis=0) > 0], y])
    table = table / np.abs(table).max(axis=0)
    table = (table - table.mean(axis=0)) / table.std(axis=0)
    x, y, same = table[:, :-1], table[:, -1], labels[:, None] == labels

    def best(start: np.ndarray, together: np.ndarray) -> optimize.OptimizeResult:
        bounds = [(-10, 5)] * len(start)
        options = {"maxiter": 60, "ftol": 1e-5}
        return optimize.minimize(
            _surprise, start, (x, y, together), "L-BFGS-B", True, bounds=bounds, options=options
        )

    start = np.r_[0, -2, -2, np.full(x.shape[1], np.log(2 * np.sqrt(x.shape[1])))]
    grouped = best(start, same)
    share = float(1 / (1 + np.exp(grouped.x[1] - grouped.x[2])))
    if share < _SHARE:
        return 0.0
    # From long scales and short ones too, since a poor optimum here would be a false alarm.
    plain = min(best(each, np.zeros_like(same)).fun for each in (grouped.x, start - 1, start - 2))
    return share * bool(plain - grouped.fun > _NATS)


def _surprise(
    logs: np.ndarray, x: np.ndarray, y: np.ndarray, same: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return minus the log evidence, and its gradient (Rasmussen & Williams 2006, (5.8), (5.9)).

    `logs` has the variances of the function, the noise and the groups, and then the length scales.
    """
    signal, noise, group = np.exp(logs[:3])
    x = x / np.exp(logs[3:])
    smooth = signal * np.exp(-cdist(x, x, "sqeuclidean") / 2)
    factor = linalg.cho_factor(smooth + group * same + noise * np.eye(len(y)))
    inverse = linalg.cho_solve(factor, np.eye(len(y)))
    slope = (inverse - np.outer(weights := inverse @ y, weights)) / 2
    pull = slope * smooth
    lengths = 2 * (pull.sum(axis=1) @ np.square(x) - np.sum(x * (pull @ x), axis=0))
    variances = pull.sum(), noise * slope.trace(), group * slope[same].sum()
    return y @ weights / 2 + np.log(factor[0].diagonal()).sum(), np.r_[variances, lengths]
