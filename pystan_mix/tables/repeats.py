"""Rows that repeat others: are they fresh observations, or copies?

A likelihood takes a copy for proof that there is no noise. A model with enough weights or terms
then memorises the table, with a vanishing noise.
"""

import numpy as np
import pandas as pd

from pystan_mix.words import counted

# Of the disagreement that two unrelated rows would show.
_MOST_DISAGREEMENT = 0.1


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
