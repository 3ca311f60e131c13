"""What a weight means: how often its row stands, or how many it was sampled to stand for."""

from typing import Any, Literal

import numpy as np
import pandas as pd

from pystan_mix.settings import check_choice

Weighting = Literal["counts", "sampling"]

_LARGE_COUNT = 100  # so many people do not share a row by chance
_FEWEST_TO_TELL, _MOST_COMPARED = 20, 20_000  # lines of the table
_FEWEST_TO_REPEAT = 50  # a short tabulation repeats its lines once a column is left out


def check_weighting(asked: Any) -> None:
    """Refuse a `weighting` that is none of its three words."""
    check_choice("weighting", asked, "auto", "counts", "sampling")


def resolve_weighting(asked: Any, table: Any, y: np.ndarray, weights: np.ndarray) -> Weighting:
    """Return what the weights of these rows mean. Each row has a y, and a weight above zero."""
    if asked != "auto":
        return asked
    if (weights % 1).any():
        return "sampling"
    typical = np.median(weights)
    if typical >= _LARGE_COUNT and _are_individuals(table, y):
        raise ValueError(
            f"The weights are whole numbers with a median of {typical:,.0f}, but the rows look "
            "like individuals. If they are a survey's weights, use weighting='sampling' "
            "(--weighting sampling). If each row really was seen that many times, use "
            "weighting='counts' (--weighting counts)."
        )
    return "counts"


def _are_individuals(table: Any, y: np.ndarray) -> bool:
    """Tell whether the lines are plainly not the cells of a tabulation.

    A tabulation has a few values of y, several of them for the same inputs, and each cell once.
    """
    if len(y) < _FEWEST_TO_TELL:
        return False
    inputs = pd.DataFrame(table).iloc[:_MOST_COMPARED].astype(str)
    targets = pd.Series(y[:_MOST_COMPARED])
    keys = inputs.groupby(list(inputs.columns), dropna=False).ngroup() if inputs.size else 0
    cells = pd.DataFrame({"inputs": np.broadcast_to(keys, len(targets)), "y": targets})

    def mostly_repeated(values: pd.Series | pd.DataFrame) -> bool:
        return bool(values.duplicated(keep=False).mean() > 0.5)

    if not (mostly_repeated(cells["inputs"]) and mostly_repeated(cells["y"])):
        return True
    return len(cells) >= _FEWEST_TO_REPEAT and mostly_repeated(cells)


def effective_rows(weights: np.ndarray) -> float:
    """Return how many equal rows would fix a mean as well as these do (Kish 1965, 11.7)."""
    shares = weights / weights.max()
    return float(shares.sum() ** 2 / (shares @ shares))
