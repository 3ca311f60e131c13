"""Rows that are set aside, and how a fit forecast them."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np

from pystan_mix.core.dependence import Dependence
from pystan_mix.core.family import Family
from pystan_mix.core.findings import Calibration
from pystan_mix.core.predictive import Predictive
from pystan_mix.core.rows import Rows
from pystan_mix.core.splits import Split, splits_of
from pystan_mix.settings import stream
from pystan_mix.tables.repeats import has_copies, label_rows, mostly_copies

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
    copies: np.ndarray | None = None  # how many rows each scored one stands for, if not just itself
    clusters: np.ndarray | None = None  # of the scored rows, if those in one have like errors

    @classmethod
    def of(cls, seed: int, rows: Rows, family: Family, cv: Any = None) -> Self:
        """Return the folds of some encoded rows: those of `cv`, or else what the rows call for."""
        distinct = label_rows(rows.regressors, rows.y)
        has_twin = np.bincount(distinct)[distinct] > 1
        rng = stream(seed, FOLD_STREAM)
        if cv is not None:
            splits = splits_of(cv, rows, labels=bool(family.n_classes))
            folds = cls._of_splits(splits, "cv", has_twin, rng)
            return (
                folds if rows.groups is None else replace(folds, clusters=rows.groups[folds.scored])
            )
        if rows.time is not None:
            folds = cls._of_splits(_by_time(rows), "time", has_twin, rng)
            return replace(folds, clusters=folds.fold_of[folds.scored])
        if rows.groups is not None:
            return cls._of_groups(rows.groups, has_twin, rng)
        return cls._at_random(rows, _copies(rows, family), has_twin, rng)

    @classmethod
    def _of_groups(cls, groups: np.ndarray, has_twin: np.ndarray, rng: np.random.Generator) -> Self:
        labels = np.unique(groups, return_inverse=True)[1]
        fold_of = rng.permutation(labels.max() + 1)[labels] % _FOLDS
        first_of_each_fold = np.unique(fold_of, return_index=True)[1]
        scored = np.union1d(rng.permutation(len(groups))[:MOST_SCORED], first_of_each_fold)
        return cls(scored, fold_of, "groups", has_twin, clusters=labels[scored])

    @classmethod
    def _at_random(
        cls, rows: Rows, copies: np.ndarray | None, has_twin: np.ndarray, rng: np.random.Generator
    ) -> Self:
        """Deal the rows out. Any `copies` go together, and only the first of them is scored."""
        labels = np.arange(len(rows)) if copies is None else copies
        firsts = np.unique(labels, return_index=True)[1]
        dealt = rng.permutation(len(firsts))[:MOST_SCORED]
        fold_of_label = np.full(len(firsts), -1)
        fold_of_label[dealt] = np.arange(len(dealt)) % _FOLDS
        scored = np.sort(firsts[dealt])
        fold_of = fold_of_label[labels]
        if copies is None:
            return cls(scored, fold_of, "rows", has_twin)
        sizes = np.bincount(labels, rows.weights)[labels[scored]]
        return cls(scored, fold_of, "copies", has_twin, copies=sizes.astype(float))

    @classmethod
    def _of_splits(
        cls, splits: list[Split], by: str, has_twin: np.ndarray, rng: np.random.Generator
    ) -> Self:
        fold_of = np.full(len(has_twin), -1)
        for fold, split in enumerate(splits):
            fold_of[split.test] = fold
        scored = np.sort(rng.permutation(np.flatnonzero(fold_of >= 0))[:MOST_SCORED])
        kept, folds = np.unique(fold_of[scored], return_inverse=True)
        fold_of[:] = -1
        fold_of[scored] = folds
        return cls(scored, fold_of, by, has_twin, [splits[fold].train for fold in kept])

    def scored_rows(self, rows: Rows) -> Rows:
        """Return the rows that are scored. One that stands for its copies has their weight."""
        scored = rows.take(self.scored)
        if self.copies is None or not np.ptp(self.copies):
            return scored
        # To any test they are one observation, as a sampled row is.
        return replace(scored, weights=self.copies, weighting="sampling")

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


def _by_time(rows: Rows) -> list[Split]:
    """Forecast each stretch of the later half from all that came strictly before it."""
    time = np.asarray(rows.time)
    starts = np.quantile(time, np.linspace(0.5, 1, _FOLDS, endpoint=False), method="higher")
    starts = np.unique(np.maximum(starts, time[time > time.min()].min()))
    ends = [*starts[1:], np.inf]
    return [
        Split(np.flatnonzero(time < start), np.flatnonzero((start <= time) & (time < end)))
        for start, end in zip(starts, ends, strict=True)
    ]


def _copies(rows: Rows, family: Family) -> np.ndarray | None:
    """Number the rows so that copies share a number, if a forecast from one would flatter."""
    if rows.weighting == "counts" and has_copies(rows.regressors, rows.y):
        return label_rows(rows.regressors, rows.y)
    if family.support.has_ties:
        return None
    return mostly_copies(rows.regressors, rows.y)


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

    rows: Rows
    mean: np.ndarray
    interval: np.ndarray  # (row, 2) at LEVEL, for the `drawn_rows` only
    pit: np.ndarray
    log_density: np.ndarray
    how: str  # ends the sentence "Each row ..."
    calibration: Calibration
    smoothing: Smoothing | None = None
    probabilities: np.ndarray | None = None  # (row, class), for labels
    clusters: np.ndarray | None = None  # as for `Folds`

    @property
    def dependence(self) -> Dependence:
        return Dependence.of(self.pit, self.clusters)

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
        y = self.observed[exact] / size
        mean = self.mean[exact] / size
        return size * np.sqrt(np.mean(np.square(y - mean))), size * np.std(y)
