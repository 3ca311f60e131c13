"""Rows that are set aside, and how a fit forecast them."""

import reprlib
from dataclasses import dataclass
from functools import reduce
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.model_selection import GroupKFold, KFold

from pystan_mix.core.findings import Calibration
from pystan_mix.core.observations import Observations
from pystan_mix.core.predictive import Predictive
from pystan_mix.settings import stream
from pystan_mix.tables.repeats import label_rows, mostly_copies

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
    by: str  # what is held out together: "rows", "copies", "groups", "time" or "cv"
    has_twin: np.ndarray  # for every row
    trains: list[np.ndarray] | None = None  # each fold's training rows, unless all the others

    @classmethod
    def of(cls, seed: int, rows: Observations, cv: Any = None, *, copies: bool = True) -> Self:
        """Take encoded rows. If most have a copy, a forecast from it says nothing of new ones."""
        exact, count = label_rows(rows.inputs, rows.y), len(rows)
        has_twin, rng = np.bincount(exact)[exact] > 1, stream(seed, FOLD_STREAM)
        if cv is not None or rows.time is not None:
            splits = _by_time(rows) if cv is None else _by_splitter(cv, rows)
            fold_of = np.full(count, -1)
            for fold, (_, test) in enumerate(splits):
                fold_of[test] = fold
            scored = np.sort(rng.permutation(np.flatnonzero(fold_of >= 0))[:MOST_SCORED])
            kept, folds = np.unique(fold_of[scored], return_inverse=True)
            fold_of[:], fold_of[scored] = -1, folds
            return cls(
                scored,
                fold_of,
                "time" if cv is None else "cv",
                has_twin,
                [splits[k][0] for k in kept],
            )
        if rows.groups is not None:
            labels = np.unique(rows.groups, return_inverse=True)[1]
            fold_of = rng.permutation(labels.max() + 1)[labels] % _FOLDS
            firsts = np.unique(fold_of, return_index=True)[1]
            return cls(
                np.union1d(rng.permutation(count)[:MOST_SCORED], firsts),
                fold_of,
                "groups",
                has_twin,
            )
        found = mostly_copies(rows.inputs, rows.y) if copies else None
        labels = np.arange(count) if found is None else found
        firsts = np.unique(labels, return_index=True)[1]
        chosen = rng.permutation(len(firsts))[:MOST_SCORED]
        fold_of_label = np.full(len(firsts), -1)
        fold_of_label[chosen] = np.arange(len(chosen)) % _FOLDS
        return cls(
            np.sort(firsts[chosen]),
            fold_of_label[labels],
            "rows" if found is None else "copies",
            has_twin,
        )

    def training(self, fold: int) -> np.ndarray:
        """Return the rows from which a fold may be forecast."""
        return np.flatnonzero(self.fold_of != fold) if self.trains is None else self.trains[fold]

    @property
    def spare(self) -> np.ndarray:
        """The rows from which every fold may be forecast."""
        return reduce(np.intersect1d, map(self.training, range(len(self.held))))

    @property
    def held(self) -> list[np.ndarray]:
        """The rows of each fold."""
        return [np.flatnonzero(self.fold_of == fold) for fold in range(self.fold_of.max() + 1)]

    def gather(self, parts: list[Predictive], how: str) -> tuple[Predictive, str]:
        """Return the scored rows' forecasts, from those of the folds' rows in turn, and how."""
        rows = np.concatenate(self.held)
        order = np.argsort(rows)[np.searchsorted(np.sort(rows), self.scored)]
        return Predictive.join(parts).take(order), f"{len(self.held)} folds, {how}"


def _by_time(rows: Observations) -> list[tuple[np.ndarray, np.ndarray]]:
    """Forecast each stretch of the later half from all that came strictly before it."""
    time = np.asarray(rows.time)
    starts = np.quantile(time, np.linspace(0.5, 1, _FOLDS, endpoint=False), method="higher")
    starts = np.unique(np.maximum(starts, time[time > time.min()].min()))
    ends = [*starts[1:], np.inf]
    return [
        (np.flatnonzero(time < a), np.flatnonzero((a <= time) & (time < b)))
        for a, b in zip(starts, ends, strict=True)
    ]


def _by_splitter(cv: Any, rows: Observations) -> list[tuple[np.ndarray, np.ndarray]]:
    if isinstance(cv, str) or not (isinstance(cv, Integral) or hasattr(cv, "split")):
        raise ValueError(
            f"cv={reprlib.repr(cv)} is not allowed: use None, a number of folds, or a "
            "scikit-learn splitter."
        )
    if isinstance(cv, Integral):
        cv = (KFold if rows.groups is None else GroupKFold)(cv)
    return list(cv.split(rows.inputs, rows.y, rows.groups))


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

    rows: Observations
    mean: np.ndarray
    interval: np.ndarray  # (row, 2) at LEVEL, for the `drawn_rows` only
    pit: np.ndarray
    log_density: np.ndarray
    how: str  # ends the sentence "Each row ..."
    calibration: Calibration
    smoothing: Smoothing | None = None
    probabilities: np.ndarray | None = None  # (row, class), for labels

    @property
    def observed(self) -> np.ndarray:
        return self.rows.y

    @property
    def censored(self) -> np.ndarray | None:
        return self.rows.censored

    def errors(self) -> tuple[float, float]:
        """Return the RMSE of the forecasts, and that of always predicting the average."""
        exact = slice(None) if self.censored is None else self.censored == 0
        size = np.abs(self.observed).max() or 1.0
        y, mean = self.observed[exact] / size, self.mean[exact] / size
        return size * np.sqrt(np.mean(np.square(y - mean))), size * np.std(y)
