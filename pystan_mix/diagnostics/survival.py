"""What censored times show without a model: their survival curve, and their order."""

from typing import NamedTuple

import numpy as np

from pystan_mix.core.rows import Rows
from pystan_mix.diagnostics.ranking import with_ties

_MOST_EVENTS = 5000  # that are each set beside every row. More would move the share by under 0.005
_BLOCK_CELLS = 4_000_000  # pairs that are compared at once


class Curve(NamedTuple):
    """A step function, which falls to each share at its time."""

    times: np.ndarray
    shares: np.ndarray


def kaplan_meier(rows: Rows) -> Curve:
    """Return the share that outlasts each time (Kaplan & Meier 1958). Upper bounds are left out."""
    sides = _sides(rows)
    weights = _weights(rows)[sides >= 0]
    times, places = np.unique(rows.y[sides >= 0], return_inverse=True)
    at_risk = np.cumsum(np.bincount(places, weights)[::-1])[::-1]
    events = np.bincount(places, weights * (sides[sides >= 0] == 0))
    return Curve(times, np.cumprod(1 - events / at_risk))


def concordance(rows: Rows, predictions: np.ndarray) -> float:
    """Return Harrell's C: of the pairs whose order is known, the share that is predicted in order.

    A row that is censored at the time of an event has outlasted it. Equal predictions count half.
    """
    predictions = with_ties(predictions)
    sides = _sides(rows)
    weights = _weights(rows)
    events = np.flatnonzero(sides == 0)
    events = events[np.argsort(rows.y[events])][:: -(-len(events) // _MOST_EVENTS) or 1]
    in_order = 0.0
    known = 0.0
    for block in np.array_split(events, len(events) * len(rows) // _BLOCK_CELLS + 1):
        time = rows.y[block, None]
        is_later = ((rows.y > time) & (sides >= 0)) | ((rows.y == time) & (sides > 0))
        agreement = (1 + np.sign(predictions - predictions[block, None])) / 2
        in_order += weights[block] @ (is_later * agreement) @ weights
        known += weights[block] @ is_later @ weights
    return float(in_order / known) if known else np.nan


def _sides(rows: Rows) -> np.ndarray:
    return np.zeros(len(rows), int) if rows.censored is None else rows.censored


def _weights(rows: Rows) -> np.ndarray:
    return np.ones(len(rows)) if rows.weights is None else rows.weights
