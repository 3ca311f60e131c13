"""The least that a stack needs of a member. A model from another library can be one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import xarray as xr

from pystan_mix.core.choices import Choices
from pystan_mix.core.family import Family
from pystan_mix.core.findings import Diagnosis
from pystan_mix.core.held_out import Folds
from pystan_mix.core.job import Job, Settings
from pystan_mix.core.predictive import Predictive
from pystan_mix.core.rows import Rows
from pystan_mix.engine.parallel import in_threads
from pystan_mix.tables import Encoder

Predictor = Callable[[Rows], Predictive]
# From the laws of consecutive blocks of rows, which have a component for each draw.
Summariser = Callable[[Iterable[Predictive]], np.ndarray]
_DRAWN_ROWS = 500  # in each of those blocks
_FEW_BLOCKS = 4  # are not worth starting threads for


@dataclass(frozen=True, eq=False, kw_only=True)
class Forecaster(ABC):
    """A fitted model. A subclass gives the four abstract members, and the rest have defaults.

    The rows that its methods take have been through its own `encoder`.
    """

    # Without one it only predicts, and a stack takes no draws from it.
    has_posterior: ClassVar[bool] = True

    job: Job
    family: Family
    encoder: Encoder
    chosen: Choices = field(default_factory=Choices)
    tree: xr.DataTree = field(default_factory=xr.DataTree)  # its arrays, which a saved file holds

    @property
    @abstractmethod
    def nickname(self) -> str:
        """What a stack calls it."""

    @property
    @abstractmethod
    def n_draws(self) -> int:
        """The number of draws, over all the chains."""

    @abstractmethod
    def predictor(self) -> Predictor:
        """Return the function that gives the predictive law of a block of rows."""

    @abstractmethod
    def mean_draws(self, rows: Rows, every: int = 1, *, robust: bool | None = None) -> np.ndarray:
        """Return the mean of y at every `every`-th draw, as (chain, draw, row).

        For two classes it is the second's probability. For more, a last axis has each one's.
        If `robust`, their spread is to go by the rows' own scatter, and not by the family's.
        """

    def held_out(self, rows: Rows, folds: Folds) -> tuple[Predictive, str] | None:
        """Forecast the scored rows without their folds, and say how; None if that takes refits."""
        return None

    def draws_at(self, rows: Rows, every: int = 1, *, robust: bool = False) -> Predictive:
        """Return the law of y with a component for every `every`-th draw, chain after chain."""
        return self.predictor()(rows).resampled(len(range(0, self.n_draws, every)))

    def summary_draws(
        self, rows: Rows, summarise: Summariser, every: int = 1, *, robust: bool | None = None
    ) -> np.ndarray:
        """Return draws of something other than the mean, along the first axis."""
        is_robust = self.robust if robust is None else robust
        blocks = map(rows.take, rows.blocks(_DRAWN_ROWS))
        return summarise(self.draws_at(block, every, robust=is_robust) for block in blocks)

    def lengthened(self, settings: Settings) -> "Forecaster":
        """Return the fit with longer chains, as these settings ask, if it has any to lengthen."""
        return self

    @property
    def diagnosis(self) -> Diagnosis:
        """Whether the draws can be taken for the posterior."""
        return Diagnosis(True, None, None)

    @property
    def point_estimates(self) -> str:
        """A note that what it learned is held at point estimates, or nothing if it is not."""
        return ""

    @property
    def is_linear(self) -> bool:
        """Whether it is the family's linear model, by which others are measured."""
        return False

    @property
    def robust(self) -> bool:
        """Whether its `mean_draws` are robust unless it is told otherwise."""
        return False

    @property
    def n_chains(self) -> int:
        return 1

    @property
    def training_rows(self) -> Rows | None:
        """Those that it keeps, if any."""
        return None

    def summary(self) -> dict[str, Any]:
        """Return this model's part of summary.json."""
        return {}

    def header(self) -> dict[str, Any]:
        """Return all that a saved file needs beside `tree`, as JSON can hold it."""
        raise ValueError(
            f"A stack with the member {self.nickname!r} cannot be saved. Leave it out."
        )

    @property
    def family_words(self) -> str:
        """What follows its nickname or its title, to say a family other than the default."""
        words = "" if self.family.name == "normal" else f", {self.family.label}"
        if self.family.varying:
            words += ", varying noise"
        return words

    @property
    def block_rows(self) -> int:
        """How many rows a predictor is given at a time, so that its arrays stay in the cache."""
        return 128

    def every(self, most: int) -> int:
        """Return the thinning that leaves about `most` draws."""
        return -(-self.n_draws // most)

    def means(self, rows: Rows) -> np.ndarray:
        """Return the predictions, which `mean_draws` average to within Monte Carlo error."""
        if self.family.n_classes > 2:
            return self.by_blocks(rows, lambda law, _: law.probabilities())
        return self.by_blocks(rows, lambda law, _: law.mean())

    def by_blocks(
        self, rows: Rows, summarise: Callable[[Predictive, slice], np.ndarray]
    ) -> np.ndarray:
        """Return a summary of each row's predictive law, in bounded memory."""
        predictor = self.predictor()

        def summarise_block(block: slice) -> np.ndarray:
            return summarise(predictor(rows.take(block)), block)

        blocks = rows.blocks(self.block_rows)
        if len(blocks) <= _FEW_BLOCKS:
            return np.concatenate([summarise_block(block) for block in blocks])
        return np.concatenate(in_threads(summarise_block, blocks, self.job.current["n_jobs"]))

    def with_job(self, **changes: Any) -> Self:
        """Return the same fit with some fields of its job changed."""
        job = replace(self.job, **changes)
        return self if job == self.job else replace(self, job=job)
