"""Rows that repeat others: are they fresh observations, or copies?

A likelihood takes a copy for proof that there is no noise. A model with enough weights or terms
then memorises the table, with a vanishing noise.
"""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import NearestNeighbors

from pystan_mix.words import counted

# Of the disagreement that two unrelated rows would show.
_MOST_DISAGREEMENT = 0.1
# A near copy is within this share of the distance to that neighbour. Rows along a curve have one by
# chance 30% of the time, and rows in a plane 2%.
_NEAR, _NEIGHBOUR = 0.06, 6
_MOST_SEARCHED = 20_000  # distinct rows, as the search may take their square


def label_rows(*columns: np.ndarray) -> np.ndarray:
    """Number the distinct rows from 0, in order of appearance."""
    return pd.factorize(hash_rows(*columns))[0]


def hash_rows(*columns: np.ndarray) -> np.ndarray:
    """Return a 64-bit number for each row, which equal rows share."""
    table = pd.DataFrame(np.column_stack(columns) + 0.0)  # -0.0 would hash apart from 0.0
    return pd.util.hash_pandas_object(table, index=False).to_numpy()


def first_of_each(inputs: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the rows that repeat no earlier one."""
    return np.unique(label_rows(inputs, y), return_index=True)[1]


def has_copies(inputs: np.ndarray, y: np.ndarray) -> bool:
    """Tell whether rows with the same inputs almost always have the same y too.

    Then they are copies, or there is no noise; either way the second tells nothing new.
    """
    if not inputs.shape[1]:
        return False
    groups = pd.Series(y).groupby(label_rows(inputs))
    repeated = groups.size() > 1
    by_chance = 1 - np.square(np.unique(y, return_counts=True)[1] / len(y)).sum()
    disagreeing = (groups.nunique()[repeated] > 1).sum()
    return bool(disagreeing < _MOST_DISAGREEMENT * by_chance * repeated.sum())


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
        return [
            f"{len(y) - len(first_of_each(inputs, y)):,} rows repeat others exactly, and all are "
            "counted. If they are copies, the intervals for new rows may be too narrow."
        ]
    return []


def label_copies(inputs: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Number the rows so that copies share a number, even if they were rounded or jittered.

    A near copy is far closer to its row, in inputs and y, than that row's other neighbours.
    """
    labels = label_rows(inputs, y)
    firsts = np.unique(labels, return_index=True)[1]
    if not 2 * _NEIGHBOUR <= len(firsts) <= _MOST_SEARCHED or not inputs.shape[1]:
        return labels
    points = np.column_stack([inputs, y / (np.abs(y).max() or 1)])[firsts]
    points = (points - points.mean(axis=0)) / np.where(
        points.std(axis=0) > 0, points.std(axis=0), 1
    )
    search = NearestNeighbors(n_neighbors=_NEIGHBOUR, algorithm="brute")  # trees crawl if wide
    distances, nearest = search.fit(points).kneighbors()
    rows, places = np.nonzero(distances < _NEAR * distances[:, -1:])
    links = sparse.coo_array(
        (np.ones(len(rows)), (rows, nearest[rows, places])), (len(points),) * 2
    )
    return pd.factorize(connected_components(links, directed=False)[1][labels])[0]


def mostly_copies(inputs: np.ndarray, y: np.ndarray) -> np.ndarray | None:
    """Return `label_copies` if most rows have a copy. A minority is part of the source."""
    labels, exact = label_copies(inputs, y), label_rows(inputs, y)
    if np.mean(np.bincount(labels)[labels] > 1) <= 0.5:
        return None
    # Inputs that recur by design, with a y that differs, are replicates.
    designed = np.mean(np.bincount(same := label_rows(inputs))[same] > 1) > 0.5
    return labels if not designed or (has_copies(inputs, y) and exact.max() < len(y) - 1) else None
