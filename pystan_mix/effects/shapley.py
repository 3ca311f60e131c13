"""Share each prediction out among the columns, by their Shapley values (Lundberg & Lee 2017).

A training row is turned into the row at hand one column at a time, and each column is credited with
the change that it makes. That is averaged over some training rows, each with a random order of the
columns and with its reverse (Štrumbelj & Kononenko 2014; Mitchell et al. 2022).
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from pystan_mix.core.new_rows import blanked
from pystan_mix.core.posterior import Posterior
from pystan_mix.core.rows import Rows
from pystan_mix.effects.answers import Question
from pystan_mix.effects.columns import Input
from pystan_mix.settings import check_size, stream

BASELINE = "baseline"
_STARTS = 48  # training rows. Each costs two predictions for every column
_MOST_PREDICTIONS = 2e7
_AT_ONCE = 20_000  # predictions, which bounds the memory
_STREAM = 2**31 + 6


def shapley_values(fit: Posterior, rows: Rows, index: pd.Index) -> pd.DataFrame:
    """Return a line for each encoded row or, with over two classes, for each row and class."""
    columns = [Input(fit.encoder, column) for column in fit.encoder.columns if column.is_used]
    starts, weights = _starts(fit)
    each_row = 2 * len(starts) * (len(columns) + 1)
    check_size(
        f"Explaining {len(rows):,} rows of {len(columns):,} columns",
        len(rows) * each_row,
        _MOST_PREDICTIONS,
        "Explain fewer rows at a time.",
    )
    # Each column's place in each start's order.
    places = stream(0, _STREAM).permuted(np.tile(np.arange(len(columns)), (len(starts), 1)), axis=1)
    places = np.vstack([places, len(columns) - 1 - places])
    starts = starts.take(np.tile(np.arange(len(starts)), 2))
    weights = np.tile(weights, 2) / 2

    values = []
    for block in rows.blocks(max(_AT_ONCE // each_row, 1)):
        paths = _along_paths(fit, rows.take(block), starts, places, columns)
        changes = np.take_along_axis(np.diff(paths, axis=2), places[None, :, :, None], axis=2)
        values.append(np.einsum("s,rsck->rkc", weights, np.dstack([changes, paths[:, :, :1]])))
    table = blanked(np.concatenate(values), rows)

    names = [f"{each.name} (input)" if each.name == BASELINE else each.name for each in columns]
    if fit.job.labels and table.shape[1] > 1:
        index = pd.MultiIndex.from_product([index, fit.job.labels.classes], names=["row", "class"])
    return pd.DataFrame(table.reshape(-1, len(names) + 1), index, [*names, BASELINE])


def _starts(fit: Posterior) -> tuple[Rows, np.ndarray]:
    """Return some training rows, weighted so as to have the average prediction of them all.

    They get the averages of the inputs too, if those are few, which makes a linear effect exact.
    """
    rows = Question(fit).population.thinned(2000)
    shares = np.asarray(rows.weights) / np.sum(np.asarray(rows.weights))
    if len(rows) <= _STARTS:
        return rows, shares
    predictions = fit.means(rows).reshape(len(rows), -1)
    regressors = np.unique(rows.regressors, axis=1)  # a stack's members may encode alike
    matched = np.c_[predictions, regressors] if 2 * regressors.shape[1] < _STARTS else predictions
    matched = matched / np.maximum(np.abs(matched).max(axis=0), 1e-300)
    matched = matched - shares @ matched

    # They are spread evenly over the predictions, and then calibrated (Deville & Särndal 1992).
    order = np.argsort(predictions[:, 0], kind="stable")
    chosen = order[np.searchsorted(np.cumsum(shares[order]), (np.arange(_STARTS) + 0.5) / _STARTS)]
    mean = matched[chosen].mean(axis=0)
    corrections = np.linalg.lstsq((matched[chosen] - mean).T, -mean, rcond=1e-2)[0]
    return rows.take(chosen), 1 / _STARTS + corrections - corrections.mean()


def _along_paths(
    fit: Posterior, rows: Rows, starts: Rows, places: np.ndarray, columns: list[Input]
) -> np.ndarray:
    """Return the predictions on the way from each start to each row: (row, start, step, class)."""
    shape = len(rows), len(starts), len(columns) + 1
    row, start, step = np.indices(shape).reshape(3, -1)
    # Every point of a path keeps the row's own exposure or trials.
    mixed = replace(rows.take(row), weights=None)
    for index, column in enumerate(columns):
        is_own = (places[start, index] < step)[:, None]
        encoded = np.where(is_own, column.encoded_at(rows)[row], column.encoded_at(starts)[start])
        mixed = column.set_to(mixed, encoded)
    n_classes = fit.family.n_classes if fit.family.n_classes > 2 else 1
    return fit.means(mixed).reshape(*shape, n_classes)
