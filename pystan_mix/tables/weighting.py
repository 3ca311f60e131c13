"""What a weight means: how often its row stands, or how many it was sampled to stand for."""

from typing import Any, Literal

import numpy as np
import pandas as pd

from pystan_mix.settings import check_choice

Weighting = Literal["counts", "sampling"]

# So many people do not share a row by chance.
_LARGE_COUNT = 100
# A table of fewer lines than this does not show whether it is a tabulation.
_FEWEST_TO_TELL = 20
# Only so many lines are compared, since each is first turned into text.
_MOST_COMPARED = 20_000
# A tabulation that is shorter than this may repeat its lines once a column is left out.
_FEWEST_TO_REPEAT = 50


def check_weighting(asked: Any) -> None:
    """Refuse a `weighting` that is none of its three words."""
    check_choice("weighting", asked, "auto", "counts", "sampling")


def resolve_weighting(asked: Any, table: Any, y: np.ndarray, weights: np.ndarray) -> Weighting:
    """Return what the weights of these rows mean. Each row has a y, and a weight above zero."""
    if asked != "auto":
        return asked
    has_fractions = (weights % 1).any()
    if has_fractions:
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
    # Lines with the same inputs get the same key. With no inputs, that is all of them.
    keys = inputs.groupby(list(inputs.columns), dropna=False).ngroup() if inputs.size else 0
    cells = pd.DataFrame({"inputs": np.broadcast_to(keys, len(targets)), "y": targets})
    if not _mostly_repeated(cells["inputs"]) or not _mostly_repeated(cells["y"]):
        return True
    return len(cells) >= _FEWEST_TO_REPEAT and _mostly_repeated(cells)


def _mostly_repeated(lines: pd.Series | pd.DataFrame) -> bool:
    return bool(lines.duplicated(keep=False).mean() > 0.5)


def effective_rows(weights: np.ndarray) -> float:
    """Return how many equal rows would fix a mean as well as these do (Kish 1965, 11.7)."""
    shares = weights / weights.max()
    return float(shares.sum() ** 2 / (shares @ shares))
