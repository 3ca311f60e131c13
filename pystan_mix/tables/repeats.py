"""Rows that repeat others: are they fresh observations, or copies?

A likelihood takes a copy for proof that there is no noise. A model with enough weights or terms
then memorises the table, with a vanishing noise.
"""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pystan_mix.words import counted

# Rows with the same inputs are copies if their y differs less often than this share of how often
# that of two unrelated rows does.
_MOST_DISAGREEMENT = 0.1
# The usual distance between rows is taken, around each row, from the last of so many neighbours.
_NEIGHBOURS = 6
# A near copy is within this share of the distance to that neighbour. Rows along a curve have one by
# chance 30% of the time, and rows in a plane 2%.
_NEAR = 0.06
# Near copies are sought among at most this many distinct rows, as the time may be their square.
_MOST_SEARCHED = 20_000


def label_rows(*columns: np.ndarray) -> np.ndarray:
    """Number the distinct rows from 0, in order of appearance."""
    labels, _ = pd.factorize(hash_rows(*columns))
    return labels


def hash_rows(*columns: np.ndarray) -> np.ndarray:
    """Return a 64-bit number for each row, which equal rows share."""
    # Adding zero turns -0.0 into 0.0, from which it would otherwise hash apart.
    table = pd.DataFrame(np.column_stack(columns) + 0.0)
    return pd.util.hash_pandas_object(table, index=False).to_numpy()


def first_of_each(inputs: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the rows that repeat no earlier one."""
    _, first_rows = np.unique(label_rows(inputs, y), return_index=True)
    return first_rows


def has_copies(inputs: np.ndarray, y: np.ndarray) -> bool:
    """Tell whether rows with the same inputs almost always have the same y too.

    Then they are copies, or there is no noise; either way the second tells nothing new.
    """
    if not inputs.shape[1]:
        return False
    y_by_inputs = pd.Series(y).groupby(label_rows(inputs))
    is_repeated = y_by_inputs.size() > 1
    n_disagreeing = (y_by_inputs.nunique()[is_repeated] > 1).sum()
    _, rows_per_value = np.unique(y, return_counts=True)
    chance_of_disagreeing = 1 - np.square(rows_per_value / len(y)).sum()
    return bool(n_disagreeing < _MOST_DISAGREEMENT * chance_of_disagreeing * is_repeated.sum())


def resolve_repeats(repeats: str, noise: float | str, inputs: np.ndarray, y: np.ndarray) -> str:
    """Return "once" or "keep", for what `repeats="auto"` means on these rows."""
    if repeats != "auto":
        return repeats
    return "once" if noise == "learn" and has_copies(inputs, y) else "keep"


def notes_on_repeats(
    inputs: np.ndarray, y: np.ndarray, left_out: int, *, learns_noise: bool
) -> list[str]:
    """Say that so many repeats were left out, or else that these rows hold copies."""
    if left_out:
        return [
            f"The fit leaves out {counted(left_out, 'exact repeat')} of other rows, since copies "
            "would teach it that there is no noise. repeats='keep' counts them all."
        ]
    if learns_noise and has_copies(inputs, y):
        n_repeats = len(y) - len(first_of_each(inputs, y))
        return [
            f"{n_repeats:,} rows repeat others exactly, and all are counted. If they are copies, "
            "the intervals for new rows may be too narrow."
        ]
    return []


def label_copies(inputs: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Number the rows so that copies share a number, even if they were rounded or jittered.

    A near copy is far closer to its row, in inputs and y, than that row's other neighbours.
    """
    exact_labels = label_rows(inputs, y)
    _, first_rows = np.unique(exact_labels, return_index=True)
    can_search = 2 * _NEIGHBOURS <= len(first_rows) <= _MOST_SEARCHED
    if not can_search or not inputs.shape[1]:
        return exact_labels
    # y is brought within [-1, 1] first, so that its variance cannot overflow.
    y_size = np.abs(y).max() or 1
    points = np.column_stack([inputs, y / y_size])[first_rows]
    cluster_of_point = _clusters_of_near_copies(_standardized(points))
    labels, _ = pd.factorize(cluster_of_point[exact_labels])
    return labels


def _standardized(points: np.ndarray) -> np.ndarray:
    """Give each column a mean of 0 and, unless it is constant, a standard deviation of 1."""
    sd = points.std(axis=0)
    return (points - points.mean(axis=0)) / np.where(sd > 0, sd, 1)


def _clusters_of_near_copies(points: np.ndarray) -> np.ndarray:
    """Number the points so that those joined by a chain of near copies share a number."""
    from sklearn.neighbors import NearestNeighbors  # which a prediction need not wait for

    # The search is by brute force, since trees are very slow when there are many columns.
    search = NearestNeighbors(n_neighbors=_NEIGHBOURS, algorithm="brute")
    distances, neighbours = search.fit(points).kneighbors()
    is_near_copy = distances < _NEAR * distances[:, -1:]
    originals, ranks = np.nonzero(is_near_copy)
    copies = neighbours[originals, ranks]
    links = sparse.coo_array(
        (np.ones(len(originals)), (originals, copies)), shape=(len(points), len(points))
    )
    _, clusters = connected_components(links, directed=False)
    return clusters


def mostly_copies(inputs: np.ndarray, y: np.ndarray) -> np.ndarray | None:
    """Return `label_copies` if most rows have a copy. A minority is part of the source."""
    labels = label_copies(inputs, y)
    if _share_repeated(labels) <= 0.5:
        return None
    inputs_recur = _share_repeated(label_rows(inputs)) > 0.5
    if not inputs_recur:
        return labels
    # Inputs that recur by design, with a y that differs, are replicates and not copies.
    has_exact_repeats = len(first_of_each(inputs, y)) < len(y)
    if has_exact_repeats and has_copies(inputs, y):
        return labels
    return None


def _share_repeated(labels: np.ndarray) -> float:
    """Return the share of the rows whose label another row has too."""
    rows_with_same_label = np.bincount(labels)[labels]
    return float(np.mean(rows_with_same_label > 1))
