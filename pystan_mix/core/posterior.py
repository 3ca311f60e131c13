"""A fit as a value. `fit` and `extend` replace it whole, so nothing stale survives."""

from abc import abstractmethod
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import xarray as xr

from pystan_mix.core.choices import Choices
from pystan_mix.core.family import Family
from pystan_mix.core.forecaster import Forecaster
from pystan_mix.core.held_out import Checked
from pystan_mix.core.job import Job, Settings
from pystan_mix.core.rows import Rows
from pystan_mix.tables import Column, Encoder
from pystan_mix.tables.labels import Labels
from pystan_mix.tables.target_scale import TargetScale

_FEATURES = ("feature_names_in", "n_features_in")
_INTERVAL_DRAWS = 2000  # they place the end of a 90% interval to within 5% of an sd
_INTERVAL_ROWS = 1000  # whose draws are held at once


class Contributor(NamedTuple):
    """A model that has a say in a fit's predictions: a stack's member, or the fit itself."""

    name: str
    model: Forecaster
    columns: slice  # its own inputs, among the fit's
    weight: float  # in the mean


@dataclass(frozen=True, eq=False, kw_only=True)
class Posterior(Forecaster):
    """A forecaster that an estimator can hold, judge, report and save.

    A saved file is `tree` and `header()`, and all else is computed from those.
    """

    model_name: ClassVar[str]  # by which a saved file finds its class
    title: ClassVar[str]

    target: TargetScale
    rows_dropped: int  # for lacking a y

    @property
    @abstractmethod
    def checked(self) -> Checked:
        """Training rows, each forecast as if it had not been seen."""

    @property
    @abstractmethod
    def finished(self) -> bool:
        """False if this is the checkpoint of a run that has more to do."""

    @abstractmethod
    def log_likelihood_draws(self, rows: Rows, every: int = 1) -> np.ndarray:
        """Return each row's unweighted log-likelihood at some draws, (chain, draw, row)."""

    @abstractmethod
    def new_draws(self, rows: Rows, rng: np.random.Generator, every: int = 1) -> np.ndarray:
        """Return a new y at some draws, as (chain, draw, row)."""

    @property
    def contributors(self) -> list[Contributor]:
        return [Contributor(self.nickname, self, slice(None), 1.0)]

    @property
    def checks_single_rows(self) -> bool:
        """Whether its checks leave out rows one at a time, as a yardstick's do."""
        return self.chosen.held_out_by in ("rows", "copies")

    @property
    def steps_taken(self) -> int | None:
        """Each chain's transitions since its warm-up, if `draws` is what lengthens them."""
        return None

    @cached_property
    def observations(self) -> Rows:
        """The training rows that the fit keeps."""
        return Rows.from_tree(self.tree)

    @property
    def training_rows(self) -> Rows:
        return self.observations

    @property
    def rows_used(self) -> int:
        return self.observations.count

    @property
    def rows_censored(self) -> dict[str, int]:
        """How many of the rows used have only a "lower" or an "upper" bound for their y."""
        return self.observations.count_bounds()

    @property
    def dropped_columns(self) -> list[Column]:
        """The table's columns that the model does not see, but for those that a formula omits."""
        dropped = [column for column in self.encoder.columns if column.kind == "dropped"]
        return [column for column in dropped if column.use.is_input]

    @property
    def n_chains(self) -> int:
        return self.tree["posterior"].sizes["chain"]

    @property
    def n_draws(self) -> int:
        return self.n_chains * self.tree["posterior"].sizes["draw"]

    @property
    def robust(self) -> bool:
        return self.observations.weighting == "sampling" or self.chosen.shape_is_wrong

    def encode(self, table: Any) -> np.ndarray:
        """Return a new table's encoded inputs, with a warning for what training did not see."""
        return self.encoder.transform(table)

    def mean_intervals(self, rows: Rows, level: float) -> np.ndarray:
        """Return the equal-tailed interval of each row's mean, (row, 2)."""
        tail = (1 - level) / 2
        intervals = []
        for block in rows.blocks(_INTERVAL_ROWS):
            draws = self.mean_draws(rows.take(block), self.every(_INTERVAL_DRAWS))
            intervals.append(np.quantile(draws, [tail, 1 - tail], (0, 1)).T)
        return np.concatenate(intervals)

    def summary(self) -> dict[str, Any]:
        """A subclass adds at least "sampler" and "sampler_reason"."""
        return {
            "family": self.family.name,
            "zeros": self.family.zeros,
            "family_reason": self.chosen.family_reason,
        }

    def attributes(self) -> dict[str, Any]:
        """Return the estimator's fitted attributes, without their trailing underscore."""
        attributes = self._settled() | {
            "family": self.family.name,
            "zeros": self.family.zeros,
            "horizon": self.observations.follow_up,
            "datatree": self.tree,
            "weighting": self.observations.weighting,
        }
        if "feature_names_in" in attributes:
            attributes["feature_names_in"] = np.array(attributes["feature_names_in"], dtype=object)
        labels = self.job.labels
        if labels:
            attributes["classes"] = labels.values[labels.sorting]
            attributes["levels"] = labels.values
        return attributes

    def header(self) -> dict[str, Any]:
        """Subclasses add their own fields."""
        job = self.job
        return {
            "model": self.model_name,
            "estimator": job.estimator,
            "settings": job.current,
            "provenance": {"settings": job.settings, "versions": job.versions},
            "source": job.source,
            "labels": job.labels and vars(job.labels),
            "family": self.family.record(),
            "encoder": self.encoder.to_json(),
            "target": vars(self.target),
            "rows_dropped": self.rows_dropped,
            "attributes": {f"{name}_": value for name, value in self._settled().items()},
        }

    def _settled(self) -> dict[str, Any]:
        return {**self.job.features, "seed": self.job.seed, **asdict(self.chosen)}


def saved_fields(
    tree: xr.DataTree, header: Settings, family: Family, choices: type[Choices]
) -> dict[str, Any]:
    """Undo `Posterior.header`: return the fields that every posterior has."""
    settled = {name.removesuffix("_"): value for name, value in header["attributes"].items()}
    target = TargetScale(**header["target"])
    job = Job(
        estimator=header["estimator"],
        settings=header["provenance"]["settings"],
        current=header["settings"],
        seed=settled.pop("seed"),
        versions=header["provenance"]["versions"],
        target_name=target.name,
        features={name: settled.pop(name) for name in _FEATURES if name in settled},
        source=header["source"],
        labels=header["labels"] and Labels(**header["labels"]),
    )
    return {
        "job": job,
        "family": family,
        "encoder": Encoder.from_json(header["encoder"]),
        "chosen": choices(**settled),
        "tree": tree,
        "target": target,
        "rows_dropped": header["rows_dropped"],
    }
