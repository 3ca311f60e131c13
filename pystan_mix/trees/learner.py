"""Grow trees of either kind on some encoded rows, and forecast each fold from the others."""

from dataclasses import dataclass

import numpy as np

from pystan_mix.core.family import Family
from pystan_mix.core.held_out import Folds
from pystan_mix.core.job import Job
from pystan_mix.core.rows import Rows
from pystan_mix.core.splits import Split
from pystan_mix.trees.ensemble import Ensemble
from pystan_mix.trees.growing import Task, boosted_trees, extra_trees
from pystan_mix.trees.response import Response

METHODS = {"extra": extra_trees, "boosted": boosted_trees}
_LARGEST = 1e30  # input, since the libraries work in single precision


def inputs_of(rows: Rows, covariates: list[str]) -> np.ndarray:
    """Return the inputs, beside the codes of any categories of very many levels."""
    codes = [np.nan_to_num(rows.covariates[name], nan=-1) for name in covariates]
    return np.clip(np.column_stack([rows.inputs, *codes]), -_LARGEST, _LARGEST)


@dataclass(frozen=True, eq=False)
class Learner:
    """All that is needed to grow trees, but the rows."""

    job: Job
    family: Family
    response: Response
    covariates: list[str]

    def grown(self, rows: Rows, folds: Folds) -> tuple[Ensemble, np.ndarray]:
        """Return the trees of all the rows, and linked forecasts of the scored ones."""
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        if rows.units is not None:
            weights = weights * rows.units
        task = Task(
            inputs_of(rows, self.covariates),
            self.response.values(rows),
            weights / weights.mean(),
            self.response.link,
            self.family.outputs if self.family.n_classes else 1,
            self.job.seed % 2**31,
            self.job.current["n_jobs"],
        )
        splits = [Split(folds.training(fold), held) for fold, held in enumerate(folds.held)]
        if 4 * len(folds.spare) >= 3 * len(rows):  # on a long table, one set of trees serves all
            splits = [Split(folds.spare, np.flatnonzero(folds.fold_of >= 0))]
        ensemble, forecasts = METHODS[self.job.settings["method"]](task, splits)
        sums = np.zeros((len(rows), task.n_outputs))
        for split, forecast in zip(splits, forecasts, strict=True):
            sums[split.test] = forecast
        return ensemble, self.linked(sums[folds.scored])

    def linked(self, sums: np.ndarray) -> np.ndarray:
        """Put the trees' sums on the link's scale, where boosted ones are already."""
        return sums if self.job.settings["method"] == "boosted" else self.response.linked(sums)
