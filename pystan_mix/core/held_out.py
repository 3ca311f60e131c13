"""Rows that are set aside, and how a fit forecast them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pystan_mix.core.findings import Calibration
from pystan_mix.core.predictive import Predictive
from pystan_mix.settings import stream
from pystan_mix.tables.repeats import has_copies, label_rows

LEVEL = 0.9  # of the intervals that are checked and drawn
FOLD_STREAM = 2**31 + 2
MOST_SCORED = 1500  # they fix a coverage to within 0.8 points
_FOLDS = 5  # each fit then sees 80% of the rows


def drawn_rows(count: int) -> np.ndarray:
    """Return the rows whose intervals a report draws. More than 400 would hide each other."""
    return np.arange(0, count, -(-count // 400) or 1)


@dataclass(frozen=True, eq=False)
class Folds:
    """The rows that are scored, and for every row of the table its fold, or -1."""

    scored: np.ndarray
    fold_of: np.ndarray
    grouped: bool  # whether the copies of a row share its fold
    has_twin: np.ndarray  # for every row

    @classmethod
    def draw(cls, seed: int, inputs: np.ndarray, y: np.ndarray) -> Self:
        """A minority of repeats is part of the source, and new rows will have it too.

        If most rows have a copy, forecasting them from it would say nothing of new ones.
        """
        labels = label_rows(inputs, y)
        has_twin = np.bincount(labels)[labels] > 1
        if not (grouped := has_twin.mean() > 0.5 and has_copies(inputs, y)):
            labels = np.arange(len(y))
        firsts = np.unique(labels, return_index=True)[1]
        chosen = stream(seed, FOLD_STREAM).permutation(len(firsts))[:MOST_SCORED]
        fold_of_label = np.full(len(firsts), -1)
        fold_of_label[chosen] = np.arange(len(chosen)) % _FOLDS
        return cls(np.sort(firsts[chosen]), fold_of_label[labels], bool(grouped), has_twin)

    @property
    def held(self) -> list[np.ndarray]:
        """The rows of each fold."""
        return [np.flatnonzero(self.fold_of == fold) for fold in range(self.fold_of.max() + 1)]

    def gather(self, parts: list[Predictive], how: str) -> tuple[Predictive, str]:
        """Return the scored rows' forecasts, from those of each fold's rows, and their method."""
        rows = np.concatenate(self.held)
        order = np.argsort(rows)[np.searchsorted(np.sort(rows), self.scored)]
        return Predictive.join(parts).take(order), f"{len(parts)} folds, {how}"


@dataclass(frozen=True, eq=False)
class Smoothing:
    """How far Pareto-smoothed importance sampling can be trusted, and ArviZ's estimates from it."""

    pareto_k: np.ndarray
    good_k: float
    elpd: float
    elpd_se: float
    effective_parameters: float

    @property
    def unreliable(self) -> int:
        """The number of rows whose Pareto k is too high, or undefined."""
        return int((~(self.pareto_k <= self.good_k)).sum())


@dataclass(frozen=True, eq=False)
class Checked:
    """Some training rows beside their forecasts, in the units of y, and the verdict on those."""

    observed: np.ndarray
    mean: np.ndarray
    interval: np.ndarray  # (row, 2) at LEVEL, for the `drawn_rows` only
    pit: np.ndarray
    log_density: np.ndarray
    how: str  # ends the sentence "Each row ..."
    calibration: Calibration
    smoothing: Smoothing | None = None
    probabilities: np.ndarray | None = None  # (row, class), for labels
    censored: np.ndarray | None = None

    def errors(self) -> tuple[float, float]:
        """Return the RMSE of the forecasts, and that of always predicting the average."""
        exact = slice(None) if self.censored is None else self.censored == 0
        size = np.abs(self.observed).max() or 1.0
        y, mean = self.observed[exact] / size, self.mean[exact] / size
        return size * np.sqrt(np.mean(np.square(y - mean))), size * np.std(y)
