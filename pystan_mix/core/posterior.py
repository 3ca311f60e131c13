"""A fit as a value. `fit` and `extend` replace it whole, so nothing stale survives."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import joblib
import numpy as np
import xarray as xr

from pystan_mix.core.family import Family, Values
from pystan_mix.core.findings import Diagnosis
from pystan_mix.core.held_out import Checked, Folds
from pystan_mix.core.job import Job, Settings
from pystan_mix.core.likelihood import Likelihood
from pystan_mix.core.observations import Observations
from pystan_mix.core.parameters import Parameters
from pystan_mix.core.predictive import Predictive, log_exposure
from pystan_mix.core.sandwich import MOST_VALUES, Sandwich
from pystan_mix.engine.parallel import one_blas_thread
from pystan_mix.tables import Column, Encoder
from pystan_mix.tables.encoder import Style
from pystan_mix.tables.labels import Labels
from pystan_mix.tables.target_scale import TargetScale

Predictor = Callable[[np.ndarray], Predictive]
_FEATURES = ("feature_names_in", "n_features_in")
_INTERVAL_DRAWS = 2000  # they place the end of a 90% interval to within 5% of an sd


@dataclass(frozen=True, eq=False)
class Posterior:
    """The base of the models' posteriors. `inputs` are encoded rows, without an intercept.

    A saved file is `tree` and `header()`, and all else is computed from those.
    """

    title: ClassVar[str]

    job: Job
    family: Family
    encoder: Encoder
    target: TargetScale
    rows_dropped: int  # for lacking a y
    chosen: Settings  # what the fit settled by itself; each becomes an attribute of the estimator
    tree: xr.DataTree

    @property
    def nickname(self) -> str:
        """What a stack calls it."""
        raise NotImplementedError

    @property
    def family_words(self) -> str:
        """What follows its nickname or its title, to say its family."""
        family = self.family
        return f", {family.name}" * (family.name != "normal") + ", varying noise" * family.varying

    @property
    def dropped_columns(self) -> list[Column]:
        """The table's columns that the model does not see."""
        return [column for column in self.encoder.columns if column.kind == "dropped"]

    @property
    def parameters(self) -> Parameters:
        raise NotImplementedError

    @property
    def diagnosis(self) -> Diagnosis:
        """Whether the draws can be taken for the posterior."""
        raise NotImplementedError

    @property
    def checked(self) -> Checked:
        """Training rows, each forecast as if it had not been seen."""
        raise NotImplementedError

    @property
    def finished(self) -> bool:
        """False if this is the checkpoint of a run that has more to do."""
        raise NotImplementedError

    def latent(self, inputs: np.ndarray, every: int = 1) -> np.ndarray:
        """Return f at every `every`-th draw, (output, chain, draw, row), on the model's scale."""
        raise NotImplementedError

    def predictor(self) -> Predictor:
        """Return the function that gives the predictive law of a block of rows."""
        raise NotImplementedError

    def summary(self) -> dict[str, Any]:
        """Return this model's part of summary.json, which has at least "sampler"."""
        raise NotImplementedError

    def held_out(self, rows: Observations, folds: Folds) -> tuple[Predictive, str] | None:
        """Forecast the scored rows without their folds, and say how; None if that takes refits."""
        return None

    @cached_property
    def observations(self) -> Observations:
        """The training rows that the fit keeps."""
        return Observations.from_tree(self.tree)

    @property
    def rows_used(self) -> int:
        return self.observations.count

    @property
    def rows_censored(self) -> dict[str, int]:
        """How many of the rows used have only a "lower" or an "upper" bound for their y."""
        rows = self.observations
        sides = np.zeros(len(rows)) if rows.censored is None else rows.censored
        return {
            name: round(rows.counts[sides == side].sum())
            for name, side in (("lower", 1), ("upper", -1))
        }

    @property
    def n_chains(self) -> int:
        return self.tree["posterior"].sizes["chain"]

    @property
    def n_draws(self) -> int:
        """The number of draws, over all the chains."""
        return self.n_chains * self.tree["posterior"].sizes["draw"]

    @property
    def block_rows(self) -> int:
        """How many rows a predictor is given at a time, so that its arrays stay in the cache."""
        return 128

    def every(self, most: int) -> int:
        """Return the thinning that leaves about `most` draws."""
        return -(-self.n_draws // most)

    def encode(self, table: Any) -> np.ndarray:
        """Return new rows as `inputs`, with a warning for what training did not see."""
        return self.encoder.transform(table)

    @property
    def robust(self) -> bool:
        """Whether the mean's intervals go by the rows' own scatter, and not by the family's."""
        return self.observations.weighting == "sampling" or bool(self.chosen.get("shape_is_wrong"))

    def _in_units(
        self, inputs: np.ndarray, every: int, robust: bool = False
    ) -> tuple[np.ndarray, Values]:
        drawn = self.parameters.thinned(every)
        given = {name: drawn[name][..., None] for name in self.family.priors()}
        f = self.latent(inputs, every)
        return self.family.in_units(self._sandwich(every)(f) if robust else f, given, self.target)

    @cached_property
    def _sandwiches(self) -> dict[int, Sandwich]:
        return {}

    def _sandwich(self, every: int) -> Sandwich:
        if every not in self._sandwiches:
            rows, in_all = self.observations, self.rows_used
            if self.chosen.get("repeats") == "once":
                rows = rows.merged(once=True)
                in_all = round(in_all * rows.count / self.observations.count)
            places = np.random.default_rng(0).permutation(len(rows))
            rows = rows.take(places[: MOST_VALUES // self.family.outputs])
            singly = replace(rows, weights=rows.weights_of_one)
            drawn = self.parameters
            self._sandwiches[every] = Sandwich.of(
                self.latent(rows.inputs, every),
                {name: np.median(drawn[name]) for name in self.family.priors()},
                Likelihood.of(self.family, self.target, singly),
                np.maximum(rows.counts, 1),
                share=min(rows.count / in_all, 1),
            )
        return self._sandwiches[every]

    def mean_draws(
        self, inputs: np.ndarray, every: int = 1, *, robust: bool | None = None
    ) -> np.ndarray:
        """Return the mean of y at every `every`-th draw, as (chain, draw, row).

        For two classes it is the second's probability. For more, a last axis has each one's.
        A check of the chains themselves asks for draws that are not `robust`.
        """
        f, given = self._in_units(inputs, every, self.robust if robust is None else robust)
        if self.family.n_classes > 2:
            return np.moveaxis(self.family.probabilities(f, given), 0, -1)
        return self.family.mean(f, given)

    def means(self, inputs: np.ndarray) -> np.ndarray:
        """Return the predictions, which `mean_draws` average to within Monte Carlo error."""
        if self.family.n_classes > 2:
            return self.by_blocks(inputs, lambda law, _: law.probabilities())
        return self.by_blocks(inputs, lambda law, _: law.mean())

    def mean_intervals(self, inputs: np.ndarray, level: float) -> np.ndarray:
        """Return the equal-tailed interval of each row's mean, (row, 2), for an exposure of 1."""
        if self.robust:
            return self._intervals_of_draws(inputs, level)
        return self.by_blocks(inputs, lambda law, _: law.interval(level, "mean"))

    def _intervals_of_draws(self, inputs: np.ndarray, level: float) -> np.ndarray:
        tail, every = (1 - level) / 2, self.every(_INTERVAL_DRAWS)
        blocks = np.array_split(inputs, len(inputs) // 1000 + 1)
        draws = (self.mean_draws(block, every) for block in blocks)
        return np.concatenate([np.quantile(each, [tail, 1 - tail], (0, 1)).T for each in draws])

    def log_likelihood_draws(self, rows: Observations, every: int = 1) -> np.ndarray:
        """Return each row's unweighted log-likelihood at those draws, (chain, draw, row)."""
        f, given = self._in_units(rows.inputs, every)
        f = f if rows.exposure is None else f + np.log(rows.exposure)
        return self.family.log_likelihood(rows.y, rows.censored, f, given)

    def new_draws(
        self, inputs: np.ndarray, exposure: Any, rng: np.random.Generator, every: int = 1
    ) -> np.ndarray:
        """Return a new y at each of those draws, as (chain, draw, row)."""
        f, given = self._in_units(inputs, every)
        return self.family.draw(rng, f if exposure is None else f + log_exposure(exposure), given)

    def draws_at(self, inputs: np.ndarray, every: int = 1) -> Predictive:
        """Return the law of y with a component for every `every`-th draw, chain after chain."""
        f, drawn = self.latent(inputs, every), self.parameters.thinned(every)
        f = np.ascontiguousarray(f.reshape(len(f), f.shape[1] * f.shape[2], len(inputs)).mT)
        return self.mixture(f, {name: drawn.pooled(name) for name in self.family.priors()})

    def mixture(self, f: np.ndarray, given: Values, **more: Any) -> Predictive:
        """Return the law of y from values on the model's scale."""
        return mixture(self.family, self.target, f, given, **more)

    def by_blocks(
        self, inputs: np.ndarray, summarise: Callable[[Predictive, slice], np.ndarray]
    ) -> np.ndarray:
        """Return a summary of each row's predictive law, in bounded memory."""
        predictor, size = self.predictor(), self.block_rows

        def summarise_block(first: int) -> np.ndarray:
            rows = slice(first, first + size)
            return summarise(predictor(inputs[rows]), rows)

        firsts = range(0, max(len(inputs), 1), size)
        if len(firsts) <= 4:
            return np.concatenate([summarise_block(first) for first in firsts])
        with one_blas_thread():
            parallel = joblib.Parallel(self.job.current["n_jobs"], backend="threading")
            return np.concatenate(parallel(map(joblib.delayed(summarise_block), firsts)))

    def with_job(self, **changes: Any) -> Self:
        """Return the same fit with some fields of its job changed."""
        job = replace(self.job, **changes)
        return self if job == self.job else replace(self, job=job)

    def attributes(self) -> dict[str, Any]:
        """Return the estimator's fitted attributes, without their trailing underscore."""
        found = {**self.job.features, "seed": self.job.seed, **self.chosen, "datatree": self.tree}
        found["weighting"] = self.observations.weighting
        if "feature_names_in" in found:
            found["feature_names_in"] = np.array(found["feature_names_in"], dtype=object)
        if labels := self.job.labels:
            found |= {"classes": labels.values[labels.sorting], "levels": labels.values}
        return found

    def header(self) -> dict[str, Any]:
        """Return all that `tree` lacks, as JSON can hold it. Subclasses add their own fields."""
        job = self.job
        attributes = {**job.features, "seed": job.seed, **self.chosen}
        return {
            "estimator": job.estimator,
            "settings": job.current,
            "provenance": {"settings": job.settings, "versions": job.versions},
            "source": job.source,
            "labels": job.labels and vars(job.labels),
            "encoder": self.encoder.to_json(),
            "target": vars(self.target),
            "rows_dropped": self.rows_dropped,
            "attributes": {f"{name}_": value for name, value in attributes.items()},
        }

    @classmethod
    def restore(cls, tree: xr.DataTree, header: Settings, families: Any, **own: Any) -> Self:
        """Undo `header`. `families` takes a name and a job; `own` are a subclass's fields."""
        chosen = {name.removesuffix("_"): value for name, value in header["attributes"].items()}
        target, made = TargetScale(**header["target"]), header["provenance"]
        job = Job(
            header["estimator"],
            made["settings"],
            header["settings"],
            chosen.pop("seed"),
            made["versions"],
            target.name,
            {name: chosen.pop(name) for name in _FEATURES if name in chosen},
            header["source"],
            header["labels"] and Labels(**header["labels"]),
        )
        encoder, family = (
            Encoder.from_json(header["encoder"]),
            families(chosen.get("family", "normal"), job),
        )
        return cls(job, family, encoder, target, header["rows_dropped"], chosen, tree, **own)


def mixture(
    family: Family,
    target: TargetScale,
    f: np.ndarray,
    given: Values,
    weights: np.ndarray | None = None,
    variance: np.ndarray | None = None,
) -> Predictive:
    """Take f as (output, row, component). A measurement's noise may absorb a `variance` of f[0]."""
    (f, given), doubt = family.in_units(f, given, target), None
    if variance is not None:
        doubt = target.spread * np.sqrt(np.maximum(variance, 0))
        given = {**given, "noise": np.hypot(given["noise"], doubt)}
    return Predictive.of(family, f, given, weights, doubt)


def learn_scaling(
    job: Job, rows: Observations, style: Style, family: Family
) -> tuple[Encoder, TargetScale, Observations]:
    """Learn how the inputs and y reach the model, from rows that have a y. Return them encoded."""
    scale, name = job.settings["scale"], job.target_name
    if job.labels and len(np.unique(rows.y)) < 2:
        raise ValueError(
            "The rows that have any weight are all of one class. Give the others some."
        )
    target = family.scaling(rows, name) if scale else TargetScale(name)
    style = "unskewed" if scale == "unskew" else style
    encoder = Encoder.fit(rows.inputs, style if scale else "none")
    return encoder, target, replace(rows, inputs=encoder.transform(rows.inputs, warn=False))
