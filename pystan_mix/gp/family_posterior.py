"""A fitted Gaussian process under any family: by NUTS, or by Laplace's approximation."""

from dataclasses import asdict, dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import xarray as xr

from pystan_mix.chains.posterior import CHECKED_ROWS, ChainedPosterior
from pystan_mix.core.findings import AT_ESTIMATES, Diagnosis, Finding, added
from pystan_mix.core.held_out import Checked, Folds
from pystan_mix.core.job import Settings
from pystan_mix.core.likelihood import Likelihood, Scalars
from pystan_mix.core.observations import Observations
from pystan_mix.core.parameters import Parameters, arrays, draws_dataset
from pystan_mix.core.posterior import Predictor
from pystan_mix.core.predictive import Predictive
from pystan_mix.diagnostics.calibration import check_forecasts
from pystan_mix.diagnostics.leave_one_out import LEFT_OUT
from pystan_mix.engine.chains import Draws, Record
from pystan_mix.families.catalogue import family_named
from pystan_mix.gp import groups
from pystan_mix.gp.family_plan import wanted_for
from pystan_mix.gp.family_sampler import FamilyNuts
from pystan_mix.gp.settings import Model
from pystan_mix.gp.truncation import Truncation, remarks
from pystan_mix.latent.features import Features
from pystan_mix.latent.forecasts import Process
from pystan_mix.latent.laplace import Laplace
from pystan_mix.latent.learning import is_gaussian, refitted, relearned
from pystan_mix.tables.repeats import notes_on_repeats
from pystan_mix.words import counted, number

_PREDICTION_DRAWS = 1500  # their Monte Carlo error is a few hundredths of a posterior sd
_AT_MODE = 0.3  # posterior sds, along the worst of all directions
_DIMS = {"coefficients": ("term",), "remainder": ("output", "wave")}


@dataclass(frozen=True, eq=False)
class FamilyGPPosterior(ChainedPosterior):
    """Its tree keeps every row, the "features", and the "mode" with the scalars' priors."""

    title = "Truncated Gaussian process"
    monitored_rows = 32

    @cached_property
    def model(self) -> Model:
        return Model.of(self.job.settings)

    @cached_property
    def features(self) -> Features:
        return Features.from_arrays(self.chosen["covariance"], arrays(self.tree, "features"))

    @cached_property
    def scalars(self) -> Scalars:
        mode = arrays(self.tree, "mode")
        names = tuple(map(str, self.tree["mode"].coords["scalar"].to_numpy()))
        return Scalars(names, mode["centre"], mode["log_sd"], mode["learned"].astype(bool))

    @cached_property
    def counted_rows(self) -> Observations:
        return self.observations.merged(once=self.chosen["repeats"] == "once")

    @cached_property
    def process(self) -> Process:
        """The approximation, which also guides the chains. It is too large to save."""
        rows, mode = self.counted_rows, arrays(self.tree, "mode")
        likelihood, blocks = (
            Likelihood.of(self.family, self.target, rows),
            self.features.blocks(rows.inputs, self.family),
        )
        fit = Laplace(likelihood, blocks, self.scalars, mode["values"], mode["coefficients"])
        capped = self.chosen.get("capped_noise", False)  # older files predict as they did
        return Process(self.features, fit, rows.inputs, self.chosen["neighbours"] > 0, capped)

    @property
    def nickname(self) -> str:
        name = self.chosen["covariance"]
        kind = {"linear": "linear model", "squared_exponential": "Gaussian process"}
        return kind.get(name, f"{name} Gaussian process")

    @property
    def has_chains(self) -> bool:
        return "sampler_state" in self.tree.children

    @property
    def block_rows(self) -> int:
        return 128 if self.has_chains else 512

    def sampler(self) -> FamilyNuts:
        return FamilyNuts(self.process.fit, self.encoder.width)

    def draw_groups(self, draws: Draws) -> dict[str, xr.Dataset]:
        own = {
            k: (_DIMS.get(k, ()), v) for k, v in draws.items() if k in (*_DIMS, *self.scalars.names)
        }
        statistics = {name: ((), values) for name, values in draws.items() if name not in own}
        return {"posterior": draws_dataset(own)} | (
            {"sample_stats": draws_dataset(statistics)} if statistics else {}
        )

    def no_draws(self, chains: int) -> Draws:
        return {"coefficients": np.empty((chains, 0, self.tree["mode"]["coefficients"].size))}

    def stored_draws(self) -> Draws:
        return groups.read_draws(self.tree)

    @cached_property
    def estimates(self) -> dict[str, float]:
        """The scalars' point estimates."""
        values = self.tree["mode"]["values"].to_numpy().tolist()
        found = dict(zip(self.scalars.names, values, strict=True))
        return found | (self.process.given if self.chosen["neighbours"] else {})

    @cached_property
    def parameters(self) -> Parameters:
        return Parameters.from_tree(self.tree, self.estimates)

    def identified(self) -> dict[str, np.ndarray]:
        drawn = self.parameters
        return {k.replace("_", " "): drawn[k] for k in self.scalars.names if k in drawn.learned}

    def _latent(
        self, inputs: np.ndarray, drawn: Parameters, waves: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return f, (output, chain, draw, row), and the sd of the first one's omitted terms."""
        blocks, offset, omitted = self.process.terms(inputs)
        f = np.array(
            [
                drawn["coefficients"][..., span] @ block.terms.T
                for span, block in zip(self.process.fit.spans, blocks, strict=True)
            ]
        )
        f[0] += offset
        x = self.features.standardised(inputs) / self.features.length_scales[-1]
        for j in range(waves * (1 if self.family.varying else len(f))):
            wave = drawn["remainder"][:, :, j]
            angles, height = (
                wave[..., 2:] @ x.T,
                drawn[self.scalars.names[j]][..., None] * np.sqrt(omitted),
            )
            f[j] += height * (wave[..., :1] * np.cos(angles) + wave[..., 1:2] * np.sin(angles))
        return f, drawn["amplitude"][..., None] * np.sqrt(omitted)

    def latent(self, inputs: np.ndarray, every: int = 1) -> np.ndarray:
        return self._latent(inputs, self.parameters.thinned(every), waves=True)[0]

    def predictor(self) -> Predictor:
        if not self.has_chains:
            return partial(self.process.new_rows, self.target)
        drawn, exact = (
            self.parameters.thinned(self.every(_PREDICTION_DRAWS)),
            self.family.absorbs_variance,
        )
        given = {name: drawn.pooled(name) for name in self.family.priors()}

        def predictor(inputs: np.ndarray) -> Predictive:
            f, lost = self._latent(inputs, drawn, waves=not exact)
            f = np.ascontiguousarray(f.reshape(len(f), f.shape[1] * f.shape[2], len(inputs)).mT)
            return self.mixture(f, given, variance=np.concatenate(lost).T ** 2 if exact else None)

        return predictor

    def left_out(self) -> Checked:
        rows = self.observations.sample(CHECKED_ROWS)
        return check_forecasts(rows, self.process.left_out(self.target, rows), LEFT_OUT)

    def held_out(self, rows: Observations, folds: Folds) -> tuple[Predictive, str]:
        size = len(self.counted_rows)

        def model_of(some: np.ndarray, tuned: Process | None) -> Process:
            rest = rows.take(some).merged(once=self.chosen["repeats"] == "once")
            likelihood = Likelihood.of(self.family, self.target, rest)
            if tuned:
                return refitted(tuned, likelihood, rest.inputs)
            wanted = wanted_for(
                self.job.settings, self.family, self.encoder, size, self.chosen["trend"]
            )
            return relearned(self.process, likelihood, rest.inputs, wanted)

        shared = model_of(folds.spare, None) if 2 * len(folds.spare) >= len(rows) else None
        parts = [
            model_of(folds.training(fold), shared)
            .new_rows(self.target, held.inputs)
            .exposed(held.exposure)
            for fold, held in enumerate(map(rows.take, folds.held))
        ]
        how = "with scales from the rows in no fold" if shared else "each with its own scales"
        return folds.gather(parts, how)

    @property
    def is_exact(self) -> bool:
        """Whether the posterior, given the point estimates, is normal."""
        return is_gaussian(Likelihood.of(self.family, self.target, self.observations))

    @property
    def truncation(self) -> Truncation:
        share, beside, _ = self.tree["mode"]["omitted"].to_numpy().tolist()
        return Truncation(self.features.n_terms, share, share, beside)

    @property
    def noise_share(self) -> float:
        """One over a typical row's information, as a share of the prior's variance."""
        return float(arrays(self.tree, "mode")["omitted"][2])

    def omitted_by_term(self) -> np.ndarray:
        """Return the share of the prior's variance at some rows that each truncation omits."""
        x = self.features.standardised(self.counted_rows.inputs[:CHECKED_ROWS])
        return 1 - np.cumsum(np.square(self.features.eigenfunctions(x)).mean(axis=0))

    @cached_property
    def diagnosis(self) -> Diagnosis:
        found = self.of_chains if self.has_chains else self._of_newton()
        rows = self.observations
        notes = (
            []
            if self.has_chains
            else [f"{self.method_in_words()} method='stan' samples the posterior itself."]
        )
        repeated = (len(rows) - len(self.counted_rows)) * (self.chosen["repeats"] == "once")
        learned = isinstance(self.model.noise, str) and self.family.kind == "measurement"
        notes += notes_on_repeats(
            rows.inputs, rows.y, repeated, learns_noise=learned and not rows.weighting
        )
        return added(added(found, *self.remarks()), [], notes)

    def _of_newton(self) -> Diagnosis:
        """Say whether the approximation is centred on the mode, which the climb may have missed."""
        distance = self.chosen.get("sds_from_mode", 0.0)
        if distance <= _AT_MODE:
            return Diagnosis(True, None, None)
        cause = (
            f"Newton's method stopped about {number(distance)} posterior sds short of the mode, so "
            "the approximation is not centred on it."
        )
        cure = "Use method='stan' (--set method=stan), or a simpler family or noise."
        finding = Finding("mode_not_found", "bad", cause, cure, {"sds": distance})
        return added(Diagnosis(False, None, None), [finding])

    def remarks(self) -> tuple[list[Finding], list[str]]:
        """Return the findings and the notes that the truncation deserves."""
        if not (count := self.chosen["neighbours"]):
            return remarks(self.truncation, self.model)
        lost = f"{self.truncation} Each prediction recovers it from its {count} nearest rows"
        return [], [f"{lost}; what only further rows would tell of it is lost."]

    def method_in_words(self) -> str:
        terms = counted(self.features.n_terms, "term") + " and a line" * self.chosen["trend"]
        terms = terms if self.features.n_terms else "a line"
        if self.has_chains:
            return f"NUTS on the coefficients of {terms}, and on any scalars that are learned."
        how = (
            "The closed form"
            if self.is_exact
            else "For want of a closed form, a Laplace approximation"
        )
        return f"{how} on {terms}, {AT_ESTIMATES}."

    def summary(self) -> dict[str, Any]:
        lengths = zip(
            self.encoder.output_names, self.features.length_scales[0].tolist(), strict=True
        )
        return {
            **{name: self.chosen[name] for name in ("family", "family_reason", "covariance")},
            "sampler": self.model.method,
            "sampler_reason": self.method_in_words(),
            "n_terms": self.features.n_terms,
            "truncation": asdict(self.truncation),
            "length_scale": dict(lengths),
            "noise": None,
            **self.estimates,
            "log_evidence": self.chosen["log_evidence"],
            "draws": self.record.draws,
        }

    def attributes(self) -> dict[str, Any]:
        lengths = self.features.length_scales
        shown = {
            "n_terms": self.features.n_terms,
            "truncation": self.truncation,
            "length_scale": (lengths[0] if len(lengths) == 1 else lengths).copy(),
        }
        return (
            super().attributes()
            | shown
            | {name: self.estimates.get(name) for name in ("amplitude", "noise")}
        )

    def header(self) -> dict[str, Any]:
        return super().header() | {"model": "family process"}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "process"}


def mode_dataset(process: Process) -> xr.Dataset:
    """Return the group "mode". What the terms omit is measured here, while the rows are at hand."""
    fit = process.fit
    scalars, omitted = fit.scalars, process.features.omitted(fit.blocks[0])
    sharper = (fit.given["noise"] / process.given["noise"]) ** 2 if process.local else 1
    signal = sharper * fit.values[0] ** 2 * fit.derivatives[1][0, 0] / fit.likelihood.weights.sum()
    own = {
        "values": fit.values,
        "centre": scalars.centre,
        "log_sd": scalars.log_sd,
        "learned": scalars.learned.astype(int),
    }
    variables: Any = {name: ("scalar", values) for name, values in own.items()}
    variables |= {
        "coefficients": ("term", fit.coefficients),
        "omitted": ("measure", [omitted.mean(), omitted @ signal, 1 / max(signal.sum(), 1e-30)]),
    }
    return xr.Dataset(variables, {"scalar": np.array(scalars.names, dtype=object)})


def restore(tree: xr.DataTree, header: Settings) -> FamilyGPPosterior:
    """Return the fit that was saved."""
    return FamilyGPPosterior.restore(tree, header, family_named, record=Record(**header["record"]))
