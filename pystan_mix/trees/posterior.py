"""Fitted trees, and the law of y that they give."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import xarray as xr

from pystan_mix.core.choices import Choices
from pystan_mix.core.draws import arrays
from pystan_mix.core.family import Family
from pystan_mix.core.forecaster import Predictor
from pystan_mix.core.held_out import Checked, Folds
from pystan_mix.core.job import Settings
from pystan_mix.core.model import Model
from pystan_mix.core.posterior import Posterior, saved_fields
from pystan_mix.core.predictive import Predictive
from pystan_mix.core.rows import Rows
from pystan_mix.diagnostics.calibration import check_forecasts
from pystan_mix.terms.catalogue import saved_terms, term_header
from pystan_mix.trees.adjustment import Adjustment
from pystan_mix.trees.ensemble import Ensemble
from pystan_mix.trees.learner import Learner, inputs_of
from pystan_mix.trees.response import Response


@dataclass(frozen=True, kw_only=True)
class TreesChoices(Choices):
    """What trees settle."""

    n_rows: int
    covariates: list[str]  # which they split on beside the inputs


@dataclass(frozen=True, eq=False, kw_only=True)
class TreesPosterior(Posterior):
    """It is a posterior only in that an estimator can hold it. Its rows are those held out."""

    model_name = "trees"
    title = "Ensemble of trees"
    has_posterior = False

    chosen: TreesChoices
    response: Response
    model: Model  # of its adjustment

    @property
    def nickname(self) -> str:
        return f"{self.job.settings['method']} trees"

    @property
    def family_words(self) -> str:
        return "" if self.family.n_classes else super().family_words

    @property
    def finished(self) -> bool:
        return True

    @property
    def rows_used(self) -> int:
        return self.chosen.n_rows

    @property
    def n_chains(self) -> int:
        return 1

    @property
    def n_draws(self) -> int:
        return 1

    @property
    def block_rows(self) -> int:
        return 1024

    @cached_property
    def ensemble(self) -> Ensemble:
        return Ensemble(**arrays(self.tree, "ensemble"))

    @cached_property
    def adjustment(self) -> Adjustment:
        return Adjustment(self.model, **arrays(self.tree, "adjustment"))

    @property
    def learner(self) -> Learner:
        covariates = self.chosen.covariates
        return Learner(self.job, self.family, self.target, self.encoder, self.response, covariates)

    def predictor(self) -> Predictor:
        def law(rows: Rows) -> Predictive:
            sums = self.ensemble(inputs_of(rows, self.chosen.covariates))
            return self.adjustment.law(
                rows, self.adjustment.latent(rows, self.learner.linked(sums))
            )

        return law

    def held_out(self, rows: Rows, folds: Folds) -> tuple[Predictive, str]:
        own = arrays(self.tree, "held_out")
        adjustment = self.adjustment
        f = own["f"]
        if folds.trains or not np.array_equal(folds.fold_of, own["fold_of"]):
            _, adjustment, f = self.learner.learned(rows, folds)
        return adjustment.law(rows.take(folds.scored), f), f"{len(folds.held)} folds, grown anew"

    @cached_property
    def checked(self) -> Checked:
        rows = self.observations
        law = self.adjustment.law(rows, arrays(self.tree, "held_out")["f"])
        return check_forecasts(rows, law, "is predicted by trees from which it was held out.")

    def mean_draws(self, rows: Rows, every: int = 1, *, robust: bool | None = None) -> NoReturn:
        self._refuse()

    def summary_draws(self, *_: Any, **__: Any) -> NoReturn:
        self._refuse()

    def log_likelihood_draws(self, rows: Rows, every: int = 1) -> NoReturn:
        self._refuse()

    def new_draws(self, rows: Rows, rng: np.random.Generator, every: int = 1) -> NoReturn:
        self._refuse()

    def _refuse(self) -> NoReturn:
        raise ValueError(
            "Trees have no posterior, so alone they give no draws, effects or report. Ask the "
            "stack of which they are a member."
        )

    def summary(self) -> dict[str, Any]:
        n_trees = len(self.ensemble.roots)
        reason = f"{n_trees:,} {self.nickname}, which have no posterior."
        return super().summary() | {"sampler": "none", "sampler_reason": reason}

    def header(self) -> dict[str, Any]:
        return (
            super().header() | term_header(self.model.terms) | {"response": asdict(self.response)}
        )


def restore(tree: xr.DataTree, header: Settings, family: Family) -> TreesPosterior:
    """Return the fit that was saved."""
    fields = saved_fields(tree, header, family, TreesChoices)
    model = replace(Model.of(family, fields["target"]), terms=saved_terms(tree, header))
    return TreesPosterior(**fields, response=Response(**header["response"]), model=model)
