"""A Gaussian process once its rows are summed: drawing from it, predicting, judging and saving."""

from collections.abc import Callable
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xarray as xr
from sklearn.utils.validation import check_is_fitted

from pystan_mix.core.predictive import Mixture
from pystan_mix.diagnostics.convergence import Diagnosis
from pystan_mix.engine.chains import Draws, Record
from pystan_mix.engine.journal import journal_beside
from pystan_mix.engine.runner import Runner
from pystan_mix.estimators.chained import ChainedRegressor, Checkpoint
from pystan_mix.gp import groups as gp_groups
from pystan_mix.gp.basis import Basis
from pystan_mix.gp.closed_form import SCALARS, Conditionals, ScalarPrior, best_scalars, log_evidence
from pystan_mix.gp.draws import Functions, draw_coefficients, draw_remainder
from pystan_mix.gp.sampler import PROGRAM, Nuts
from pystan_mix.gp.settings import Settings
from pystan_mix.gp.statistics import Spectrum
from pystan_mix.gp.truncation import Truncation, remarks
from pystan_mix.settings import stream
from pystan_mix.tables.repeats import notes_on_repeats

if TYPE_CHECKING:
    from pystan_mix.diagnostics.calibration import Calibration
    from pystan_mix.report.page import Section

EXACT_DRAWS = 1000  # what draws="auto" means for the closed form
# Predictions average the closed form over at most this many draws of the amplitude and noise, or
# else the terms over this many draws of everything.
_SCALAR_COMPONENTS = 200
_SAMPLED_COMPONENTS = 2000
_EXACT_STREAM = 2**31


class SummedGP(ChainedRegressor):
    """The part of `TruncatedGPRegressor` that needs only the basis and the statistics."""

    _style = "standard"
    _title = "Truncated Gaussian process"
    _saved = ("amplitude_", "noise_", "log_evidence_", "repeats_")
    _monitored_rows = 16  # given the scales, the draws of f are independent

    _basis: Basis
    _spectrum: Spectrum
    _rows_unread: int  # above 0 only in the checkpoint of a pass that was interrupted
    _rows_repeated: int  # left out as copies
    _length_rows: int  # how many rows the length scales were learned from

    def diagnose(self) -> Diagnosis:
        """Say whether the draws are from the truncated model's posterior, and what it omits.

        The closed form's draws are exact given the point estimates, so it has converged as soon
        as all its rows are summed.
        """
        check_is_fitted(self)
        if self._rows_unread:
            problem = f"The run was interrupted with {self._rows_unread:,} rows unread. {_READ_ON}"
            return Diagnosis(False, None, None, (problem,))
        found = super().diagnose() if self._has_chains else Diagnosis(True, None, None)
        problems, notes = remarks(self.truncation_, self._model)
        learned = self._model.noise == "learn"
        repeats = notes_on_repeats(*self._training_rows, self._rows_repeated, learns_noise=learned)
        notes = [*found.notes, *notes, *repeats]
        return replace(found, problems=(*found.problems, *problems), notes=tuple(notes))

    def extend(self, *, checkpoint: Checkpoint = None) -> Self:
        """Finish or lengthen the chains of `method="stan"`. The earlier draws are unchanged."""
        check_is_fitted(self)
        self._check_all_read()
        if not self._has_chains:
            raise ValueError(
                "A fit with method='exact' is complete, and has no chains to extend. There is "
                "nothing to do."
            )
        return super().extend(checkpoint=checkpoint)

    def _check_all_read(self) -> None:
        if self._rows_unread:
            raise ValueError(f"This fit still has {self._rows_unread:,} rows to read. {_READ_ON}")

    def _settle(self, spectrum: Spectrum) -> None:
        """Take these statistics, and estimate the amplitude and the noise from them."""
        self._spectrum = spectrum
        scalars = best_scalars(spectrum, self._prior)
        self.amplitude_, self.noise_ = scalars.tolist()
        units = spectrum.rows * np.log(self._target.spread)
        self.log_evidence_ = float(log_evidence(spectrum, np.log(scalars))[0] - units)

    def _draw_exactly(self, kept: dict[str, xr.Dataset], count: int) -> None:
        rng = stream(self.seed_, _EXACT_STREAM)
        draws = {
            "coefficients": draw_coefficients(rng, self._spectrum, self._point, count)[None],
            "remainder": draw_remainder(rng, count, self._basis.n_inputs)[None],
        }
        groups = self._draw_groups(draws) | gp_groups.model_groups(self._basis, self._spectrum)
        record = Record(self.seed_, warmup=0, goal=count, draws=count, stopped="draws")
        self._adopt(xr.DataTree.from_dict(groups | kept), record)

    def _draw(self, kept: dict[str, xr.Dataset], checkpoint: Checkpoint) -> None:
        """Fill `datatree_`. `kept` holds the groups of the rows that the fit keeps."""
        plan = self._plan()
        if self._model.method == "exact":
            self._draw_exactly(kept, EXACT_DRAWS if plan.draws == "auto" else int(plan.draws))
            return
        self._compile(PROGRAM)
        groups = kept | gp_groups.model_groups(self._basis, self._spectrum)
        self.datatree_ = xr.DataTree.from_dict(groups)  # the sampler may need the rows
        with journal_beside(checkpoint), Runner(self.n_jobs, progress=self.progress) as runner:
            self._start(runner, plan, groups, checkpoint)

    def _adopt(self, tree: xr.DataTree, record: Record) -> None:
        super()._adopt(tree, record)
        basis, amplitude2 = self._basis, self.amplitude_**2
        share = self._spectrum.omitted_share
        if "length_scale" in tree["posterior"]:
            functions = self._functions(-(-self._n_draws // 100))
            lost = functions.moments(self._training_rows[0])[1]
            share = float((lost / functions.amplitudes[:, None] ** 2).mean())
        self.n_terms_, self.length_scale_ = basis.n_terms, basis.length_scales.copy()
        self.truncation_ = Truncation(
            basis.n_terms,
            share,
            max(1 - float(basis.eigenvalues.sum()), 0.0),
            share * amplitude2 / self.noise_**2,
        )

    @property
    def _model(self) -> Settings:
        return Settings.of(self._fitted_settings)

    @property
    def _prior(self) -> ScalarPrior:
        model, spectrum = self._model, self._spectrum
        return ScalarPrior.of(model.amplitude, model.noise, spectrum.squares / spectrum.rows)

    @property
    def _point(self) -> np.ndarray:
        return np.array([self.amplitude_, self.noise_])

    @property
    def _finished(self) -> bool:
        return super()._finished and not self._rows_unread

    @property
    def _has_chains(self) -> bool:
        return "sampler_state" in self.datatree_.children

    @property
    def _rows_used(self) -> int:
        return self._spectrum.rows

    @property
    def _block_rows(self) -> int:
        return 128 if self._model.samples_lengths else 512

    def _sampler(self) -> Nuts:
        inputs, y = self._training_rows  # all of them, at the sizes that allow sampling
        sampled = self._model.samples_lengths and self._basis.n_inputs
        rows = (inputs, self._target.apply(y)) if sampled else None
        return Nuts(self._basis, self._spectrum, self._prior, self._point, rows)

    def _draw_groups(self, draws: Draws) -> dict[str, xr.Dataset]:
        return gp_groups.draw_groups(draws, self._encoder.output_names)

    def _no_draws(self, chains: int) -> Draws:
        return {"coefficients": np.empty((chains, 0, self._basis.n_terms))}

    def _stored_draws(self) -> Draws:
        return gp_groups.read_draws(self.datatree_)

    def _learned_scalars(self) -> dict[str, np.ndarray]:
        draws = self._stored_draws()
        names = {"amplitude": "amplitude", "noise": "noise", "length_scale": "length scales"}
        return {word: draws[name] for name, word in names.items() if name in draws}

    def _scalar_draws(self) -> np.ndarray:
        """Return (chain, draw, 2): the amplitude and the noise, whether drawn or not."""
        draws = self._stored_draws()
        shape = draws["coefficients"].shape[:2]
        given = zip(SCALARS, self._point, strict=True)
        return np.stack([draws.get(name, np.full(shape, value)) for name, value in given], axis=-1)

    def _noise_draws(self) -> np.ndarray:
        return self._scalar_draws()[..., 1]

    def _functions(self, every: int) -> Functions:
        draws = self._stored_draws()
        return Functions(
            self._basis,
            _pooled(draws["coefficients"], every),
            _pooled(self._scalar_draws(), every)[:, 0],
            _pooled(draws["remainder"], every),
            _pooled(draws["length_scale"], every) if "length_scale" in draws else None,
        )

    def _function_draws(self, inputs: np.ndarray, every: int = 1) -> np.ndarray:
        f, n_chains = self._functions(every).at(inputs), self.datatree_["posterior"].sizes["chain"]
        return f.reshape(n_chains, len(f) // n_chains, len(inputs))

    def _predictor(self) -> Callable[[np.ndarray], Mixture]:
        learned = self._learned_scalars()
        if "length scales" in learned:
            every = -(-self._n_draws // _SAMPLED_COMPONENTS)
            functions, noise = self._functions(every), _pooled(self._noise_draws(), every)

            def from_draws(inputs: np.ndarray) -> Mixture:
                means, variances = (part.T.copy() for part in functions.moments(inputs))
                return Mixture(means, noise, variances)

            return from_draws
        scalars = self._point[None]
        if learned:
            scalars = _pooled(self._scalar_draws(), -(-self._n_draws // _SCALAR_COMPONENTS))
        given = Conditionals(self._spectrum, scalars)

        def closed_form(inputs: np.ndarray) -> Mixture:
            means, variances = given.moments(self._basis.terms(inputs))
            return Mixture(means, scalars[:, 1], variances)

        return closed_form

    def _summary(self) -> dict[str, Any]:
        from pystan_mix.estimators.gp_findings import method_in_words

        return {
            "sampler": self._model.method,
            "sampler_reason": method_in_words(self),
            "n_terms": self.n_terms_,
            "truncation": asdict(self.truncation_),
            "length_scale": dict(
                zip(self._encoder.output_names, self.length_scale_.tolist(), strict=True)
            ),
            "amplitude": self.amplitude_,
            "noise": self.noise_,
            "log_evidence": self.log_evidence_,
            "draws": self._record.draws,
        }

    def _calibration(self) -> "Calibration":
        from pystan_mix.estimators.gp_findings import left_out

        return left_out(self).calibration

    def _sections(self) -> list["Section"]:
        from pystan_mix.estimators.gp_findings import gp_sections

        return gp_sections(self)

    def _header(self) -> dict[str, Any]:
        counts = {"rows_unread": self._rows_unread, "length_rows": self._length_rows}
        return super()._header() | counts | {"rows_repeated": self._rows_repeated}

    def _restore(self, tree: xr.DataTree, header: dict[str, Any]) -> None:
        super()._restore(tree, header)
        self._basis, self._spectrum = gp_groups.read_model(tree)
        self._rows_unread, self._length_rows = header["rows_unread"], header["length_rows"]
        self._rows_repeated = header["rows_repeated"]
        self._adopt(tree, self._record)


_READ_ON = "Repeat the command with --resume, or fit again."


def _pooled(draws: np.ndarray, every: int) -> np.ndarray:
    """Thin (chain, draw, ...) values, and join the chains."""
    thinned = draws[:, ::every]
    return thinned.reshape(thinned.shape[0] * thinned.shape[1], *draws.shape[2:])
