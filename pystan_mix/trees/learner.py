"""Grow trees of either kind on some encoded rows, and forecast each fold from the others."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pystan_mix.core.family import Family
from pystan_mix.core.held_out import Folds
from pystan_mix.core.job import Job
from pystan_mix.core.rows import Rows
from pystan_mix.core.scaling import Scaled
from pystan_mix.core.splits import Split
from pystan_mix.formula.statement import Formula
from pystan_mix.tables import Encoder
from pystan_mix.tables.target_scale import TargetScale
from pystan_mix.terms.catalogue import stated_model
from pystan_mix.trees.adjustment import Adjustment
from pystan_mix.trees.ensemble import Ensemble
from pystan_mix.trees.growing import Task, boosted_trees, extra_trees
from pystan_mix.trees.response import Response

METHODS = {"extra": extra_trees, "boosted": boosted_trees}
_LARGEST = 1e30  # input, since the libraries work in single precision


def inputs_of(rows: Rows, covariates: list[str]) -> np.ndarray:
    """Return the inputs, beside the codes of any categories of very many levels."""
    codes = [np.nan_to_num(rows.covariates[name], nan=-1) for name in covariates]
    return np.clip(np.column_stack([rows.inputs, *codes]), -_LARGEST, _LARGEST)


class Learned(NamedTuple):
    """The trees of all the rows, their adjustment, and f at the scored rows from the others."""

    ensemble: Ensemble
    adjustment: Adjustment
    held_out: np.ndarray  # (output, row)


@dataclass(frozen=True, eq=False)
class Learner:
    """All that is needed to grow trees, but the rows."""

    job: Job
    family: Family
    target: TargetScale
    encoder: Encoder
    response: Response
    covariates: list[str]

    def learned(self, rows: Rows, folds: Folds) -> Learned:
        task = self._task(rows)
        splits = _splits(folds)
        ensemble, by_split = METHODS[self.job.settings["method"]](task, splits)
        tested = np.concatenate([split.test for split in splits])
        order = np.argsort(tested)
        held = rows.take(tested[order])
        stated = stated_model(self.family, Scaled(self.encoder, self.target, held, Formula()))
        forecasts = self.linked(np.concatenate(by_split)[order])
        adjustment, f = Adjustment.learned(stated, held, forecasts)
        return Learned(ensemble, adjustment, f[:, np.searchsorted(tested[order], folds.scored)])

    def _task(self, rows: Rows) -> Task:
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        if rows.units is not None:
            weights = weights * rows.units
        return Task(
            inputs_of(rows, self.covariates),
            self.response.values(rows),
            weights / weights.mean(),
            self.response.link,
            self.family.outputs if self.family.n_classes else 1,
            self.job.seed % 2**31,
            self.job.current["n_jobs"],
        )

    def linked(self, sums: np.ndarray) -> np.ndarray:
        """Put the trees' sums on the link's scale, where boosted ones are already."""
        return sums if self.job.settings["method"] == "boosted" else self.response.linked(sums)


def _splits(folds: Folds) -> list[Split]:
    """Return those of the folds. Rows that are in none are dealt out too, for the adjustment."""
    if folds.trains:
        return [Split(*pair) for pair in zip(folds.trains, folds.held, strict=True)]
    n_folds = len(folds.held)
    dealt = np.random.default_rng(0).integers(n_folds, size=len(folds.fold_of))
    fold_of = np.where(folds.fold_of < 0, dealt, folds.fold_of)
    return [
        Split(np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold))
        for fold in range(n_folds)
    ]
