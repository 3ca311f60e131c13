"""The solver that keeps only sums of the rows, for the Hermite terms alone under normal noise."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import xarray as xr

from pystan_mix.core.draws import ParameterDraws, arrays
from pystan_mix.core.forecaster import Predictor
from pystan_mix.core.held_out import Folds
from pystan_mix.core.model import Model
from pystan_mix.core.model_posterior import as_components
from pystan_mix.core.predictive import Predictive
from pystan_mix.core.rows import Rows
from pystan_mix.engine.sampler import Draws
from pystan_mix.gp.hermite_nuts import HermiteNuts
from pystan_mix.gp.prior import amplitude_prior, noise_prior
from pystan_mix.gp.settings import Arguments
from pystan_mix.gp.solver import Omitted, Solver
from pystan_mix.solvers.closed_form import Conditionals, best_scalars, log_evidence
from pystan_mix.solvers.sums import Spectrum
from pystan_mix.tables.repeats import label_rows
from pystan_mix.terms.hermite import Hermite
from pystan_mix.terms.of_inputs import random_wave
from pystan_mix.theory.gp_rates import GPAssumptions, gp_assumptions

_SCALAR_DRAWS = 200  # of the amplitude and the noise, over which the closed form is averaged
_WHOLE_DRAWS = 2000  # of everything, from which to predict if the length scales are sampled
_OMITTED_DRAWS = 100  # of the length scales, over which the omitted share is averaged
_MOST_LEFT_OUT = 3000  # at once, which costs their cube
_BLOCK_NUMBERS = 2**20  # in a temporary array: 8 MB
_MOST_ASSUMED_TERMS = 4096  # the suprema of more eigenfunctions take too long to find
_STATISTICS: dict[str, tuple[str, ...]] = {
    "directions": ("direction", "term"),
    "singular_values": ("direction",),
    "projections": ("direction",),
    "residual": (),
    "rows": (),
}


@dataclass(frozen=True, eq=False)
class OnSums(Solver):
    """Its `rows` are only a sample, for the checks and the report."""

    monitored_rows = 16  # given the scales, the draws of f are independent

    spectrum: Spectrum
    arguments: Arguments
    counts_copies_once: bool

    @classmethod
    def from_tree(cls, tree: xr.DataTree, model: Model, **others: Any) -> Self:
        """Undo `datasets`."""
        saved = arrays(tree, "statistics")
        fields: Any = {name: part if part.ndim else part.item() for name, part in saved.items()}
        values = arrays(tree, "mode")["values"]
        return cls(model, values, Rows.from_tree(tree), Spectrum(**fields), **others)

    def datasets(self) -> dict[str, xr.Dataset]:
        statistics = {
            name: (dims, getattr(self.spectrum, name)) for name, dims in _STATISTICS.items()
        }
        mode = {"values": ("scalar", self.values)}
        return {"statistics": xr.Dataset(statistics), "mode": xr.Dataset(mode)}

    def with_sums(self, spectrum: Spectrum, rows: Rows) -> Self:
        """Return the solver of other sums. The priors follow the size of y over all their rows."""
        size = float(np.sqrt(spectrum.squares / spectrum.rows)) or 1.0
        basis = replace(self.basis, scale=amplitude_prior(size, self.arguments.amplitude))
        model = self.model.with_term(self.basis, basis)
        model = model.with_noise_prior(noise_prior(size, self.arguments.noise))
        values = best_scalars(spectrum, model.priors)
        return replace(self, model=model, values=values, rows=rows, spectrum=spectrum)

    def log_evidence(self) -> float:
        """Return log p(y) at the point estimates, in the units of y."""
        units = self.spectrum.rows * np.log(self.model.target.spread)
        return float(log_evidence(self.spectrum, np.log(self.values))[0] - units)

    @property
    def basis(self) -> Hermite:
        assert isinstance(self.expansion, Hermite)
        return self.expansion

    @property
    def length_scales(self) -> np.ndarray:
        return self.basis.length_scales[None]

    @property
    def rows_used(self) -> int:
        return self.spectrum.rows

    @property
    def samples_lengths(self) -> bool:
        return self.arguments.samples_lengths and self.basis.n_inputs > 0

    def sampler(self) -> HermiteNuts:
        # At the sizes that allow the length scales to be sampled, every row is kept.
        rows = self.rows if self.samples_lengths else None
        return HermiteNuts(self.model, self.basis, self.spectrum, self.values, rows)

    def sampled_first(self) -> list[str]:
        names = self.model.priors.learned_names
        return [*names, "length scales"] if self.samples_lengths else names

    def exact_draws(self, rng: np.random.Generator, count: int) -> Draws:
        return {"coefficients": self._at_estimates().draws(rng, count)}

    def latent(self, rows: Rows, drawn: ParameterDraws) -> np.ndarray:
        basis = self.basis
        lengths = basis.roughest_lengths
        if self.samples_lengths:
            lengths = drawn["length_scale"] / basis.widths
        f = np.empty((1, *drawn.shape, len(rows)))
        for block in rows.blocks(max(1, _BLOCK_NUMBERS // int(np.prod(drawn.shape)))):
            inputs = rows.inputs[block]
            kept, unseen = self._kept_and_unseen(inputs, drawn)
            wave = random_wave(basis.standardised(inputs), lengths, drawn["remainder"])
            f[0, ..., block] = kept + drawn["amplitude"][..., None] * np.sqrt(unseen) * wave
        return f

    def predictor(self, drawn: ParameterDraws, *, has_chains: bool) -> Predictor:
        if has_chains and self.samples_lengths:
            return self._predictor_of_draws(drawn.at_most(_WHOLE_DRAWS))
        scalars = self.values[None]
        if has_chains and self.model.priors.learned.any():
            scalars = np.concatenate(drawn.at_most(_SCALAR_DRAWS).stacked(self.model.priors.names))
        conditionals = Conditionals(self.basis, self.spectrum, scalars)
        given = self.model.given(scalars)

        def closed_form(rows: Rows) -> Predictive:
            means, variances = conditionals.moments(self.basis.columns(rows))
            return self.model.law(rows, means[None], given, variance=variances)

        return closed_form

    def left_out(self) -> tuple[Rows, Predictive]:
        return self.rows, self._left_out(self.rows, together=False)

    def held_out(
        self, rows: Rows, folds: Folds, n_jobs: int | None
    ) -> tuple[Predictive, str] | None:
        if folds.trains is not None or max(map(len, folds.held)) > _MOST_LEFT_OUT:
            return None
        forecasts = []
        for held in map(rows.take, folds.held):
            labels = np.arange(len(held))
            if self.counts_copies_once:  # so they can be left out only once
                labels = label_rows(held.inputs, held.y)
            distinct = held.take(np.unique(labels, return_index=True)[1])
            forecasts.append(self._left_out(distinct, together=True).take(labels))
        return folds.gather(forecasts, "in closed form")

    def omitted(self, drawn: ParameterDraws) -> Omitted:
        share = self.spectrum.omitted_share
        if "length_scale" in drawn.learned:
            _, unseen = self._kept_and_unseen(self.rows.inputs, drawn.at_most(_OMITTED_DRAWS))
            share = float(unseen.mean())
        design_share = max(1 - float(self.basis.eigenvalues.sum()), 0.0)
        noise_share = (self.estimates["noise"] / self.estimates["amplitude"]) ** 2
        return Omitted(share, design_share, share / noise_share, noise_share)

    def degrees(self) -> np.ndarray:
        return self.basis.degrees.max(axis=0)

    def assumptions(self) -> GPAssumptions | None:
        """The theorem is stated for one input."""
        basis = self.basis
        if basis.n_inputs != 1 or basis.width > _MOST_ASSUMED_TERMS:
            return None
        rate = float(basis.rates[0])
        return gp_assumptions(self.rows_used, basis.width, a=rate, b=basis.design_precision)

    def _at_estimates(self) -> Conditionals:
        return Conditionals(self.basis, self.spectrum, self.values[None])

    def _left_out(self, rows: Rows, *, together: bool) -> Predictive:
        """Leave rows out in closed form, which needs no importance sampling."""
        conditionals = self._at_estimates()
        forecast = conditionals.left_out_together if together else conditionals.left_out
        mean, sd = forecast(self.basis.columns(rows), self.model.target.apply(rows.y))
        given = self.model.given(self.values)
        variance = np.maximum(sd**2 - given["noise"] ** 2, 0)
        return self.model.law(rows, mean[None, :, None], given, variance=variance[:, None])

    def _predictor_of_draws(self, drawn: ParameterDraws) -> Predictor:
        given = {"noise": drawn.pooled("noise")}

        def predictor(rows: Rows) -> Predictive:
            kept, unseen = self._kept_and_unseen(rows.inputs, drawn)
            variance = np.concatenate(unseen * drawn["amplitude"][..., None] ** 2).T
            return self.model.law(rows, as_components(kept[None]), given, variance=variance)

        return predictor

    def _kept_and_unseen(
        self, inputs: np.ndarray, drawn: ParameterDraws
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the sum of the eigenfunctions, and the share they omit: (chain, draw, row)."""
        basis = self.basis
        coefficients = drawn.pooled("coefficients")
        count = len(coefficients)
        kept, unseen = np.empty((2, count, len(inputs)))
        numbers_per_row = basis.width * count if self.samples_lengths else basis.width
        for block in Rows.of(inputs).blocks(max(1, _BLOCK_NUMBERS // numbers_per_row)):
            some = inputs[block]
            if self.samples_lengths:  # each draw has eigenfunctions of its own
                lengths = drawn.pooled("length_scale").repeat(len(some), axis=0)
                values = basis.eigenfunctions(np.tile(some, (count, 1)), lengths)
                by_draw = values.reshape(basis.width, count, len(some))
                kept[:, block] = np.einsum("sj,jsn->sn", coefficients, by_draw)
                unseen[:, block] = basis.unseen(values.T).reshape(count, len(some))
            else:
                values = basis.eigenfunctions(some)
                kept[:, block] = coefficients @ values
                unseen[:, block] = basis.unseen(values.T)
        shape = *drawn.shape, len(inputs)
        return kept.reshape(shape), unseen.reshape(shape)
