"""The solver that keeps every row, for any family, covariance and terms."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import xarray as xr

from pystan_mix.chains.posterior import CHECKED_ROWS
from pystan_mix.core.draws import ParameterDraws, arrays
from pystan_mix.core.family import REAL, Values
from pystan_mix.core.forecaster import Predictor
from pystan_mix.core.held_out import Folds
from pystan_mix.core.model import Model
from pystan_mix.core.model_posterior import as_components
from pystan_mix.core.predictive import Predictive
from pystan_mix.core.rows import Rows
from pystan_mix.core.term import Moments
from pystan_mix.engine.parallel import in_threads, one_blas_thread
from pystan_mix.engine.sampler import Draws
from pystan_mix.gp.learning import refitted, relearned
from pystan_mix.gp.prior import Specification
from pystan_mix.gp.process import Process
from pystan_mix.gp.solver import Omitted, Solver
from pystan_mix.solvers.averaging import averaged_draws
from pystan_mix.solvers.laplace import Laplace
from pystan_mix.solvers.nuts import TermsNuts
from pystan_mix.solvers.quadrature import law_of_normal_f
from pystan_mix.terms.smooth import Smooth

_PREDICTION_DRAWS = 1500  # their Monte Carlo error is a few hundredths of a posterior sd
_MEAN_ROWS = 2048  # whose covariances are held at once


@dataclass(frozen=True, eq=False)
class OnRows(Solver):
    """Laplace's approximation about a mode, which also guides any chains."""

    monitored_rows = 32

    coefficients: np.ndarray  # at the mode
    measured_omitted: Omitted  # while the rows' columns were at hand
    uses_neighbours: bool
    counts_copies_once: bool
    specify: Callable[[int], Specification]  # the process that so many distinct rows would get

    @classmethod
    def of(cls, process: Process, rows: Rows, **others: Any) -> Self:
        """Return the solver that holds what has been learned from these rows."""
        fit = process.fit
        omitted = _omitted(process)
        return cls(
            fit.model,
            fit.values,
            rows,
            fit.coefficients,
            omitted,
            process.uses_neighbours,
            **others,
        )

    @classmethod
    def from_tree(cls, tree: xr.DataTree, model: Model, **others: Any) -> Self:
        """Undo `datasets`."""
        mode = arrays(tree, "mode")
        share, beside_noise, noise_share = mode["omitted"].tolist()
        omitted = Omitted(share, share, beside_noise, noise_share)
        rows = Rows.from_tree(tree)
        return cls(model, mode["values"], rows, mode["coefficients"], omitted, **others)

    def datasets(self) -> dict[str, xr.Dataset]:
        omitted = self.measured_omitted
        mode = {
            "values": ("scalar", self.values),
            "coefficients": ("term", self.coefficients),
            "omitted": ("measure", [omitted.share, omitted.beside_noise, omitted.noise_share]),
        }
        return {"mode": xr.Dataset(mode)}

    @cached_property
    def distinct_rows(self) -> Rows:
        return self.rows.merged(once=self.counts_copies_once)

    @cached_property
    def process(self) -> Process:
        """It is too large to save. Even a new fit makes it again, so as to equal a loaded one."""
        rows = self.distinct_rows
        model = self.model
        fit = Laplace(model.likelihood(rows), model.design(rows), self.values, self.coefficients)
        return Process(fit, self.uses_neighbours)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "process"}

    @property
    def estimates(self) -> dict[str, float]:
        if not self.uses_neighbours:
            return super().estimates
        return super().estimates | dict(self.process.given)

    @property
    def length_scales(self) -> np.ndarray:
        if isinstance(self.expansion, Smooth):
            return self.expansion.length_scales
        return np.ones((1, self.rows.inputs.shape[1]))

    @property
    def rows_used(self) -> int:
        return self.rows.count

    def sampler(self) -> TermsNuts:
        return TermsNuts(self.process.fit)

    def exact_draws(self, rng: np.random.Generator, count: int) -> Draws:
        if not self.model.has_stated_terms:
            return {"coefficients": self.process.fit.draws(rng, count)}
        with one_blas_thread():
            scalars, coefficients = averaged_draws(self.process.fit, rng, count)
        named = self.model.priors.named(scalars)
        learned = {name: named[name] for name in self.model.priors.learned_names}
        return learned | {"coefficients": coefficients}

    def latent(self, rows: Rows, drawn: ParameterDraws) -> np.ndarray:
        design, offset = self.process.corrected(rows)
        coefficients = drawn["coefficients"]
        f = design.values(coefficients)
        f[0] += offset
        scalars = drawn.stacked(self.model.priors.names)
        return f + design.unseen_values(coefficients, scalars, drawn["remainder"])

    def predictor(self, drawn: ParameterDraws, *, has_chains: bool) -> Predictor:
        model = self.model
        if not (has_chains or model.has_stated_terms):
            return self.process.new_rows
        drawn = drawn.at_most(_PREDICTION_DRAWS)
        coefficients = drawn["coefficients"]
        scalars = drawn.stacked(model.priors.names)
        given = model.given(np.concatenate(scalars))

        def with_stand_ins(rows: Rows) -> Predictive:
            return model.law(rows, as_components(self.latent(rows, drawn)), given)

        def given_each_draw(rows: Rows) -> Moments:
            design = model.design(rows)
            unseen = design.unseen_moments(coefficients, scalars)
            f = design.values(coefficients) + unseen.mean
            return Moments(as_components(f), as_components(unseen.variance))

        def with_unseen_as_noise(rows: Rows) -> Predictive:
            f, variance = given_each_draw(rows)
            return model.law(rows, f, given, variance=variance[0])

        def with_normal_f(rows: Rows) -> Predictive:
            """Match the draws' first two moments, so that it is a closed form like any other."""
            f, unseen = given_each_draw(rows)
            means = f.mean(axis=-1)
            offsets = f - means[..., None]
            variances = np.einsum("jnd,knd->jkn", offsets, offsets) / f.shape[-1]
            np.einsum("jjn->jn", variances)[...] += unseen.mean(axis=-1)
            return law_of_normal_f(model, rows, means, variances, _typical(model, given))

        # Through a link, a variance that changed along a monotone curve could turn its mean back.
        must_keep_order = len(model.positive_places) and model.family.support != REAL
        if not (has_chains or must_keep_order):
            return with_normal_f
        return with_unseen_as_noise if model.family.absorbs_variance else with_stand_ins

    def quick_means(self, rows: Rows) -> np.ndarray | None:
        model = self.model
        if model.family.support != REAL or model.has_stated_terms or self.uses_neighbours:
            return None
        terms = [placed for placed in model.placed if placed.function == 0]

        def of_block(block: Rows) -> np.ndarray:
            values = [
                each.term.values(block, self.coefficients[each.coefficients]) for each in terms
            ]
            return model.target.restore(np.sum(values, axis=0))

        return np.concatenate([of_block(rows.take(block)) for block in rows.blocks(_MEAN_ROWS)])

    def left_out(self) -> tuple[Rows, Predictive]:
        rows = self.rows.sample(CHECKED_ROWS)
        return rows, self.process.left_out(rows)

    def held_out(self, rows: Rows, folds: Folds, n_jobs: int | None) -> tuple[Predictive, str]:
        asked = self.specify(len(self.distinct_rows))

        def distinct(places: np.ndarray) -> Rows:
            return rows.take(places).merged(once=self.counts_copies_once)

        whole = self.process
        shared = None
        if 2 * len(folds.spare) >= len(rows):
            shared = relearned(whole, distinct(folds.spare), asked)

        def forecast(fold: int) -> Predictive:
            training = distinct(folds.training(fold))
            process = refitted(shared, training) if shared else relearned(whole, training, asked)
            return process.new_rows(rows.take(folds.held[fold]))

        forecasts = in_threads(forecast, range(len(folds.held)), n_jobs)
        how = "with scales from the rows in no fold" if shared else "each with its own scales"
        return folds.gather(forecasts, how)

    def omitted(self, drawn: ParameterDraws) -> Omitted:
        return self.measured_omitted


def _typical(model: Model, given: Values) -> Values:
    """Return the parameters' medians, but with the noise whose variance is the draws' mean."""
    medians = {name: np.median(draws) for name, draws in given.items()}
    return model.family.with_noise(medians, np.sqrt(np.square(model.family.noise_of(given)).mean()))


def _omitted(process: Process) -> Omitted:
    fit = process.fit
    if process.smooth is None:
        return Omitted(0.0, 0.0, 0.0, 1.0)
    unseen = fit.design.unseen[process.smooth]
    sharpening = (fit.noise / process.noise) ** 2
    # Each row's part in the prior's variance over the noise's, averaged over the rows.
    signal = sharpening * process.amplitude**2 * fit.derivatives[1][0, 0]
    signal = signal / fit.likelihood.weights.sum()
    share = float(unseen.mean())
    return Omitted(share, share, float(unseen @ signal), float(1 / max(signal.sum(), 1e-30)))
