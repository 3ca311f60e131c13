"""What a `cv` argument means: which rows to fit, and which to forecast, in each fold."""

import reprlib
from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv

from pystan_mix.core.rows import Rows


class Split(NamedTuple):
    """Positions of rows."""

    train: np.ndarray
    test: np.ndarray


def splits_of(cv: Any, rows: Rows, *, labels: bool) -> list[Split]:
    """Return the splits of these rows. `cv` speaks of the lines of the user's table."""
    if isinstance(cv, str) or not (isinstance(cv, Integral | Iterable) or hasattr(cv, "split")):
        raise _bad_cv(cv)
    lines = np.arange(len(rows)) if rows.lines is None else rows.lines
    if isinstance(cv, Iterable):
        splits_of_lines = _listed(cv)
    else:
        splits_of_lines = _by_splitter(cv, rows, lines, labels)
    return [
        Split(np.flatnonzero(np.isin(lines, train)), np.flatnonzero(np.isin(lines, test)))
        for train, test in splits_of_lines
    ]


def _by_splitter(cv: Any, rows: Rows, lines: np.ndarray, labels: bool) -> list[Split]:
    if isinstance(cv, Integral) and rows.groups is not None:
        cv = StratifiedGroupKFold(cv) if labels else GroupKFold(cv)
    distinct_lines, firsts = np.unique(lines, return_index=True)
    table = rows.take(firsts)
    splitter = check_cv(cv, table.y, classifier=labels)
    return [
        Split(distinct_lines[train], distinct_lines[test])
        for train, test in splitter.split(table.inputs, table.y, table.groups)
    ]


def _listed(cv: Any) -> list[Split]:
    try:
        splits = [Split(np.asarray(train), np.asarray(test)) for train, test in cv]
    except (TypeError, ValueError):
        raise _bad_cv(cv) from None
    if not splits or any(part.dtype.kind not in "iu" for split in splits for part in split):
        raise _bad_cv(cv)
    return splits


def _bad_cv(cv: Any) -> ValueError:
    return ValueError(
        f"cv={reprlib.repr(cv)} is not allowed: use None, a number of folds, a scikit-learn "
        "splitter, or a list of (train, test) positions."
    )
