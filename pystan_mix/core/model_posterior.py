"""The posterior of a single model, whose answers all follow from its draws of f."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pystan_mix.core.draws import ParameterDraws
from pystan_mix.core.family import Values
from pystan_mix.core.model import Model
from pystan_mix.core.posterior import Posterior
from pystan_mix.core.predictive import Predictive
from pystan_mix.core.rows import Rows
from pystan_mix.core.sandwich import MOST_VALUES, Sandwich
from pystan_mix.core.term import TermDraws


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelPosterior(Posterior):
    """A subclass gives its model, its draws, and the latent functions that those make."""

    @property
    @abstractmethod
    def model(self) -> Model:
        """The family, and the terms of its functions."""

    @property
    @abstractmethod
    def parameters(self) -> ParameterDraws:
        """The draws of all that is learned, and the values of all that is not."""

    @abstractmethod
    def latent(self, rows: Rows, every: int = 1) -> np.ndarray:
        """Return f less its known part at every `every`-th draw, (output, chain, draw, row)."""

    def term_draws(self, every: int = 1) -> TermDraws:
        """Return all the model's coefficients and scalars at some draws, (chain, draw, ...)."""
        drawn = self.parameters.thinned(every)
        coefficients = drawn.values.get("coefficients", np.zeros((*drawn.shape, 0)))
        return TermDraws(self.model.folded(coefficients), drawn.stacked(self.model.priors.names))

    def mean_draws(self, rows: Rows, every: int = 1, *, robust: bool | None = None) -> np.ndarray:
        f, given = self._in_units(rows, every, self.robust if robust is None else robust)
        if self.family.n_classes > 2:
            return np.moveaxis(self.family.probabilities(f, given), 0, -1)
        return self.family.mean(f, given)

    def mean_intervals(self, rows: Rows, level: float) -> np.ndarray:
        if self.robust or not self.family.support.is_open:
            return super().mean_intervals(rows, level)
        return self.by_blocks(rows, lambda law, _: law.interval(level, "mean"))

    def log_likelihood_draws(self, rows: Rows, every: int = 1) -> np.ndarray:
        f, given = self._in_units(rows, every)
        return self.family.log_likelihood(rows.y, rows.censored, f, given)

    def new_draws(self, rows: Rows, rng: np.random.Generator, every: int = 1) -> np.ndarray:
        f, given = self._in_units(rows, every)
        return self.family.draw(rng, f, given)

    def draws_at(self, rows: Rows, every: int = 1, *, robust: bool = False) -> Predictive:
        drawn = self.parameters.thinned(every)
        given = {each.name: drawn.pooled(each.name) for each in self.family.parameters}
        return self.model.law(rows, as_components(self._drawn_f(rows, every, robust)), given)

    def _drawn_f(self, rows: Rows, every: int, robust: bool) -> np.ndarray:
        f = self.latent(rows, every)
        return self._sandwich(every)(f) if robust else f

    def _in_units(self, rows: Rows, every: int, robust: bool = False) -> tuple[np.ndarray, Values]:
        """Return the whole of f and the family's parameters, at some draws, in the units of y."""
        drawn = self.parameters.thinned(every)
        given = {each.name: drawn[each.name][..., None] for each in self.family.parameters}
        f = self._drawn_f(rows, every, robust)
        known = self.model.known(rows)
        if known.any():
            f = f + known[:, None, None]
        f, in_units = self.family.in_units(f, given, self.target)
        return f, self.family.with_trials(in_units, rows.trials)

    @cached_property
    def _sandwiches(self) -> dict[int, Sandwich]:
        return {}

    def _sandwich(self, every: int) -> Sandwich:
        """Return the map that makes every `every`-th draw robust, working it out only once."""
        if every in self._sandwiches:
            return self._sandwiches[every]
        rows = self.observations
        rows_in_all = self.rows_used
        if self.chosen.counts_copies_once:
            rows = rows.merged(once=True)
            rows_in_all = round(rows_in_all * rows.count / self.observations.count)
        shuffled = np.random.default_rng(0).permutation(len(rows))
        rows = rows.take(shuffled[: MOST_VALUES // self.family.outputs])
        medians = {
            each.name: np.median(self.parameters[each.name]) for each in self.family.parameters
        }
        self._sandwiches[every] = Sandwich.of(
            self.latent(rows, every),
            medians,
            self.model.likelihood(replace(rows, weights=rows.weights_of_one)),
            np.maximum(rows.counts, 1),
            share=min(rows.count / rows_in_all, 1),
        )
        return self._sandwiches[every]


def as_components(f: np.ndarray) -> np.ndarray:
    """Turn (output, chain, draw, row) into (output, row, component), chain after chain."""
    outputs, chains, draws, n_rows = f.shape
    return np.ascontiguousarray(f.reshape(outputs, chains * draws, n_rows).mT)
