"""A Gaussian process once its rows are summed: what it predicts, and what it omits."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import xarray as xr

from pystan_mix.chains.posterior import ChainedPosterior
from pystan_mix.core.findings import (
    AT_ESTIMATES,
    Calibration,
    Diagnosis,
    Finding,
    added,
    interrupted,
)
from pystan_mix.core.held_out import Checked, Folds
from pystan_mix.core.job import Settings
from pystan_mix.core.observations import Observations
from pystan_mix.core.parameters import Parameters
from pystan_mix.core.posterior import Predictor
from pystan_mix.core.predictive import Predictive
from pystan_mix.diagnostics.calibration import check_forecasts
from pystan_mix.diagnostics.leave_one_out import LEFT_OUT
from pystan_mix.engine.chains import Draws, Record
from pystan_mix.families.catalogue import family_named
from pystan_mix.gp import groups
from pystan_mix.gp.basis import Basis
from pystan_mix.gp.closed_form import SCALARS, Conditionals, ScalarPrior, best_scalars, log_evidence
from pystan_mix.gp.draws import Functions
from pystan_mix.gp.sampler import Nuts
from pystan_mix.gp.settings import Model
from pystan_mix.gp.statistics import Spectrum
from pystan_mix.gp.truncation import Truncation, remarks
from pystan_mix.tables.repeats import label_rows, notes_on_repeats
from pystan_mix.words import counted

READ_ON = "Repeat the command with --resume, or fit again."
# Predictions average the closed form over at most this many draws of the amplitude and noise, or
# else the terms over this many draws of everything.
_SCALAR_COMPONENTS = 200
_SAMPLED_COMPONENTS = 2000
_MOST_LEFT_OUT = 3000  # at once, which costs their cube


@dataclass(frozen=True, eq=False)
class GPPosterior(ChainedPosterior):
    """Bhattacharya & Pati's truncated process under normal noise."""

    title = "Truncated Gaussian process"
    nickname = "Gaussian process"
    monitored_rows = 16  # given the scales, the draws of f are independent

    rows_unread: int  # above 0 only in the checkpoint of a pass that was interrupted
    rows_repeated: int  # left out as copies
    length_rows: int  # how many rows the length scales were learned from

    @cached_property
    def model(self) -> Model:
        return Model.of(self.job.settings)

    @cached_property
    def basis(self) -> Basis:
        return Basis(**groups.fields(self.tree, "basis"))

    @cached_property
    def spectrum(self) -> Spectrum:
        return Spectrum(**groups.fields(self.tree, "statistics"))

    @property
    def point(self) -> np.ndarray:
        """The estimates of the amplitude and the noise."""
        return np.array([self.chosen[name] for name in SCALARS])

    @property
    def has_chains(self) -> bool:
        return "sampler_state" in self.tree.children

    @property
    def finished(self) -> bool:
        return super().finished and not self.rows_unread

    @property
    def rows_used(self) -> int:
        return self.spectrum.rows

    @property
    def block_rows(self) -> int:
        return 128 if self.model.samples_lengths else 512

    def settled(self, spectrum: Spectrum, kept: Observations, rows_unread: int) -> Self:
        """Return the fit of these statistics, with its point estimates and no draws."""
        scalars = best_scalars(spectrum, self._prior(spectrum))
        units = spectrum.rows * np.log(self.target.spread)
        chosen = {**self.chosen, **dict(zip(SCALARS, scalars.tolist(), strict=True))}
        chosen["log_evidence"] = float(log_evidence(spectrum, np.log(scalars))[0] - units)
        tree = groups.model_tree(self.basis, spectrum, kept.datasets(self.encoder.output_names))
        record = Record(self.job.seed, 0, 0)
        return replace(self, chosen=chosen, tree=tree, record=record, rows_unread=rows_unread)

    def _prior(self, spectrum: Spectrum) -> ScalarPrior:
        mean_square = spectrum.squares / spectrum.rows
        return ScalarPrior.of(self.model.amplitude, self.model.noise, mean_square)

    def sampler(self) -> Nuts:
        kept = self.observations  # all the rows, at the sizes that allow sampling
        sampled = self.model.samples_lengths and self.basis.n_inputs
        rows = (kept.inputs, self.target.apply(kept.y)) if sampled else None
        return Nuts(self.basis, self.spectrum, self._prior(self.spectrum), self.point, rows)

    def draw_groups(self, draws: Draws) -> dict[str, xr.Dataset]:
        return groups.draw_groups(draws, self.encoder.output_names)

    def no_draws(self, chains: int) -> Draws:
        return {"coefficients": np.empty((chains, 0, self.basis.n_terms))}

    def stored_draws(self) -> Draws:
        return groups.read_draws(self.tree)

    @cached_property
    def parameters(self) -> Parameters:
        return Parameters.from_tree(self.tree, dict(zip(SCALARS, self.point, strict=True)))

    def identified(self) -> dict[str, np.ndarray]:
        words = {"amplitude": "amplitude", "noise": "noise", "length_scale": "length scales"}
        drawn = self.parameters
        return {word: drawn[name] for name, word in words.items() if name in drawn.learned}

    def _functions(self, every: int) -> Functions:
        drawn = self.parameters.thinned(every)
        lengths = drawn.pooled("length_scale") if "length_scale" in drawn.learned else None
        coefficients, amplitudes, rest = map(
            drawn.pooled, ("coefficients", "amplitude", "remainder")
        )
        return Functions(self.basis, coefficients, amplitudes, rest, lengths)

    def latent(self, inputs: np.ndarray, every: int = 1) -> np.ndarray:
        f = self._functions(every).at(inputs)
        return f.reshape(1, self.n_chains, len(f) // self.n_chains, len(inputs))

    def predictor(self) -> Predictor:
        if "length_scale" in self.parameters.learned:
            every = self.every(_SAMPLED_COMPONENTS)
            functions = self._functions(every)
            noise = self.parameters.thinned(every).pooled("noise")

            def from_draws(inputs: np.ndarray) -> Predictive:
                means, variances = (part.T.copy() for part in functions.moments(inputs))
                return self.mixture(means[None], {"noise": noise}, variance=variances)

            return from_draws
        scalars = self.point[None]
        if self.identified():
            drawn = self.parameters.thinned(self.every(_SCALAR_COMPONENTS))
            scalars = np.column_stack([drawn.pooled(name) for name in SCALARS])
        given = Conditionals(self.spectrum, scalars)

        def closed_form(inputs: np.ndarray) -> Predictive:
            means, variances = given.moments(self.basis.terms(inputs))
            return self.mixture(means[None], {"noise": scalars[:, 1]}, variance=variances)

        return closed_form

    def _left_out(self, rows: Observations, *, together: bool) -> Predictive:
        """Leave rows out in closed form, which needs no importance sampling."""
        given = Conditionals(self.spectrum, self.point[None])
        forecast = given.left_out_together if together else given.left_out
        mean, sd = forecast(self.basis.terms(rows.inputs), self.target.apply(rows.y))
        doubt = np.maximum(sd**2 - self.point[1] ** 2, 0)[:, None]
        return self.mixture(mean[None, :, None], {"noise": self.point[1]}, variance=doubt)

    def left_out(self) -> Checked:
        rows = self.observations
        found = check_forecasts(rows, self._left_out(rows, together=False), LEFT_OUT)
        unread = Calibration(None, "The intervals cannot be checked until all rows are read.")
        return replace(found, calibration=unread) if self.rows_unread else found

    def held_out(self, rows: Observations, folds: Folds) -> tuple[Predictive, str] | None:
        if folds.trains is not None or max(map(len, folds.held)) > _MOST_LEFT_OUT:
            return None
        parts = []
        for held in map(rows.take, folds.held):
            # What the likelihood counted once can be left out only once.
            once = self.chosen["repeats"] == "once"
            labels = label_rows(held.inputs, held.y) if once else np.arange(len(held))
            distinct = held.take(np.unique(labels, return_index=True)[1])
            parts.append(self._left_out(distinct, together=True).take(labels))
        return folds.gather(parts, "in closed form")

    @cached_property
    def truncation(self) -> Truncation:
        share = self.spectrum.omitted_share
        if "length_scale" in self.parameters.learned:
            functions = self._functions(self.every(100))
            lost = functions.moments(self.observations.inputs)[1]
            share = float((lost / functions.amplitudes[:, None] ** 2).mean())
        by_design, (amplitude, noise) = 1 - float(self.basis.eigenvalues.sum()), self.point.tolist()
        return Truncation(
            self.basis.n_terms, share, max(by_design, 0.0), share * amplitude**2 / noise**2
        )

    def omitted_by_term(self) -> np.ndarray:
        """Return the share of the prior's variance at the kept rows that each truncation omits."""
        return 1 - np.cumsum(np.square(self.basis.terms(self.observations.inputs)).mean(axis=1))

    @cached_property
    def diagnosis(self) -> Diagnosis:
        """The closed form's draws are exact given the point estimates, once all rows are summed."""
        if self.rows_unread:
            cause = f"The run was interrupted with {self.rows_unread:,} rows unread."
            return interrupted(cause, READ_ON)
        found = self.of_chains if self.has_chains else Diagnosis(True, None, None)
        rows, learned = self.observations, self.model.noise == "learn"
        repeats = notes_on_repeats(rows.inputs, rows.y, self.rows_repeated, learns_noise=learned)
        estimated = not self.has_chains and "learn" in (self.model.noise, self.model.amplitude)
        point = [f"{self.method_in_words()} method='stan' samples the scalars."] * estimated
        return added(added(found, *self.remarks()), [], [*point, *repeats])

    def remarks(self) -> tuple[list[Finding], list[str]]:
        """Return the findings and the notes that the truncation deserves."""
        return remarks(self.truncation, self.model)

    def method_in_words(self) -> str:
        learned, terms = " and the ".join(self.identified()), counted(self.basis.n_terms, "term")
        if not self.has_chains:
            return f"The closed form on {terms}, {AT_ESTIMATES}."
        if not learned:
            return f"NUTS on the coefficients of {terms}."
        return f"NUTS on the {learned}, then the coefficients of {terms} given them."

    def summary(self) -> dict[str, Any]:
        lengths = zip(self.encoder.output_names, self.basis.length_scales.tolist(), strict=True)
        return {
            **{name: self.chosen[name] for name in ("family", "family_reason")},
            "sampler": self.model.method,
            "sampler_reason": self.method_in_words(),
            "n_terms": self.basis.n_terms,
            "truncation": asdict(self.truncation),
            "length_scale": dict(lengths),
            **{name: self.chosen[name] for name in (*SCALARS, "log_evidence")},
            "draws": self.record.draws,
        }

    def attributes(self) -> dict[str, Any]:
        return super().attributes() | {
            "n_terms": self.basis.n_terms,
            "length_scale": self.basis.length_scales.copy(),
            "truncation": self.truncation,
        }

    def header(self) -> dict[str, Any]:
        return super().header() | {name: getattr(self, name) for name in _COUNTS}


_COUNTS = ("rows_unread", "rows_repeated", "length_rows")


def restore(tree: xr.DataTree, header: Settings) -> GPPosterior:
    """Return the fit that was saved."""
    counts = {name: header[name] for name in _COUNTS}
    return GPPosterior.restore(
        tree, header, family_named, record=Record(**header["record"]), **counts
    )
