"""The whole sequence of posteriors, and the record of its forecasts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import ndtri

from pystan_mix.core.draws import ParameterDraws, arrays
from pystan_mix.core.family import Family
from pystan_mix.core.findings import Calibration, Diagnosis, Finding, added, interrupted
from pystan_mix.core.forecaster import Predictor
from pystan_mix.core.held_out import LEVEL, Checked, drawn_rows
from pystan_mix.core.job import Settings
from pystan_mix.core.model import Model
from pystan_mix.core.model_posterior import ModelPosterior
from pystan_mix.core.posterior import saved_fields
from pystan_mix.core.predictive import Predictive
from pystan_mix.core.rows import Rows
from pystan_mix.diagnostics.calibration import judge_pit
from pystan_mix.network.neurons import evaluate
from pystan_mix.network.settings import SCALARS
from pystan_mix.online import diagnosis, forecasts, plan
from pystan_mix.online.cloud import Cloud, State
from pystan_mix.online.rows import Intake, encode_beyond
from pystan_mix.online.window import Window
from pystan_mix.tables import Column
from pystan_mix.tables.rows import spread_rows
from pystan_mix.words import counted

_PREDICTED_NUMBERS = 2**19  # rows x networks in one block
# Predictions use every particle up to this many particles x neurons, and a thinning beyond.
_PREDICTION_NEURONS, _FEWEST_PREDICTORS = 2**17, 1024


@dataclass(frozen=True, eq=False, kw_only=True)
class OnlinePosterior(ModelPosterior):
    """Its "posterior" group holds equally weighted draws; predictions use the weighted networks."""

    model_name = "online"
    title = "Online Bayesian neural network"

    chosen: plan.OnlineChoices
    window: Window

    @property
    def nickname(self) -> str:
        return "online network"

    @cached_property
    def model(self) -> Model:
        return Model.of(self.family, self.target)

    @property
    def checks_single_rows(self) -> bool:
        return False  # each is forecast from only those before it

    @property
    def dropped_columns(self) -> list[Column]:
        """A column that has been constant so far is not one: it counts once it varies."""
        return [each for each in super().dropped_columns if each.name not in self.window.asleep]

    @property
    def intake(self) -> Intake:
        """The scaling and all the rows. A checkpoint also holds those that are still to come."""
        rows = Rows.from_tree(self.tree)
        return Intake(self.job.settings["scale"], self.encoder, self.target, self.window, rows)

    @cached_property
    def observations(self) -> Rows:
        return self.intake.rows.take(slice(len(self.history["mean"])))

    @property
    def finished(self) -> bool:
        return len(self.observations) == len(self.intake.rows)

    @property
    def state(self) -> State:
        return arrays(self.tree, "sampler_state")

    @property
    def history(self) -> dict[str, np.ndarray]:
        return arrays(self.tree, "forecasts")

    @property
    def skipped(self) -> int:
        """How many rows set the scaling, and so have no forecast."""
        return min(self.window.size, self.rows_used)

    @property
    def variations(self) -> list[Any]:
        return plan.variations(self.job.settings)

    @property
    def variation_shares(self) -> np.ndarray:
        """The probability of each V after each row, (N + 1, variation)."""
        return forecasts.variation_shares(self.history)

    @property
    def block_rows(self) -> int:
        networks = max(self.state["log_weights"].size, self.chosen.draws)
        return int(np.clip(_PREDICTED_NUMBERS // networks, 1, super().block_rows))

    @cached_property
    def parameters(self) -> ParameterDraws:
        return ParameterDraws.from_tree(
            self.tree, {name: self.job.settings[name] for name in SCALARS}
        )

    def cloud(self, average: str | None = None, most: int | None = None) -> Cloud:
        """Return the "last" posterior or the "cesaro" average; by default, the one asked for."""
        sequence = plan.build_sequence(self.job, self.chosen, self.intake, rows=slice(1))
        average = average or self.job.settings["average"]
        return sequence.cloud(self.state, self.variation_shares, average, most)

    def encode(self, table: Any) -> np.ndarray:
        return encode_beyond(self.encoder, self.observations.inputs, table)

    def latent(self, rows: Rows, every: int = 1) -> np.ndarray:
        drawn = self.parameters.thinned(every)
        networks = drawn["weights"], drawn["variation"], drawn["gain"]
        X = self.intake.design(rows.inputs)
        return evaluate(self.job.settings["activation"], X, *networks)[None]

    def predictor(self) -> Predictor:
        most = max(_FEWEST_PREDICTORS, _PREDICTION_NEURONS // self.chosen.n_neurons)
        cloud, design = self.cloud(most=most), self.intake.design

        def predictor(rows: Rows) -> Predictive:
            f = np.ascontiguousarray(cloud.values(design(rows.inputs)))[None]
            return self.model.law(rows, f, {"noise": cloud.scalars[:, 2]}, weights=cloud.shares)

        return predictor

    @cached_property
    def diagnosis(self) -> Diagnosis:
        """What the scaling lacks is a problem, but not one of convergence."""
        found, inputs = Diagnosis(True, None, None), self.observations.inputs
        if self.chosen.sampler == "smc":
            X = self.intake.design(inputs[spread_rows(len(inputs), diagnosis.MONITORED_ROWS)])
            shares, error = self.variation_shares[-1], self.history["standard_error"][-1]
            found = diagnosis.judge_particles(self.job.settings, self.state, shares, error, X)
        if waiting := len(self.intake.rows) - self.rows_used:
            cause = f"The run was interrupted with {counted(waiting, 'row')} to go."
            stop = interrupted(cause, "Finish it with extend(), or with --resume.")
            found = added(Diagnosis(False, None, found.min_ess), found.findings + stop.findings)
        if self.job.settings["scale"]:
            later = inputs[self.skipped :]
            found = added(found, *diagnosis.judge_scaling(self.encoder, self.window, later))
        return found

    @cached_property
    def checked(self) -> Checked:
        """The one-step forecasts need no leaving out: none has seen its row."""
        later, history, shown = slice(self.skipped, None), self.history, self.attributes()
        mean, pit = shown["forecasts"][later], history["pit"][later]
        sd = self.target.spread * np.sqrt(history["variance"] + history["noise_variance"])[later]
        interval = mean[:, None] + ndtri((1 + LEVEL) / 2) * np.outer(sd, [-1, 1])
        how = (
            "is forecast from the rows before it, and drawn with the interval of a normal law of "
            "the forecast's mean and variance."
        )
        if self.skipped:
            how += f" The first {self.skipped:,} rows set the scaling, and are left out."
        cause, cure = "There are no forecasts to check.", "Add rows, or lower window."
        finding = Finding("unchecked", "care", cause, cure)
        verdict = Calibration(None, "Every row lies in the scaling window.", (finding,))
        if len(pit):
            verdict = judge_pit(pit, "rows, each forecast before it was seen")
        rows, density = self.observations.take(later), shown["forecast_log_densities"][later]
        return Checked(rows, mean, interval[drawn_rows(len(rows))], pit, density, how, verdict)

    def attributes(self) -> dict[str, Any]:
        history, noise, unit = self.history, self.job.settings["noise"], np.log(self.target.spread)
        evidence = forecasts.total_evidence(history)
        means, densities = self.target.restore(history["mean"]), np.diff(evidence) - unit
        means[: self.skipped] = densities[: self.skipped] = np.nan
        each_row = np.log(np.sqrt(2 * np.pi) * (1 if noise == "learn" else noise))
        return super().attributes() | {
            "window": self.skipped,
            "forecasts": means,
            "forecast_log_densities": densities,
            "log_normalisers": evidence + np.arange(len(evidence)) * each_row,
            "log_normaliser_errors": history["standard_error"].copy(),
            "log_evidence": float(evidence[-1] - self.rows_used * unit),
            "variation_weights": self.variation_shares[-1],
        }

    def summary(self) -> dict[str, Any]:
        shown, particles, groups = (
            self.attributes(),
            self.chosen.particles,
            self.job.settings["chains"],
        )
        reason = f"{particles or 0:,} particles in {groups:,} independent groups."
        summary = {
            "sampler": shown["sampler"],
            "sampler_reason": reason if particles else "Every network of the lattice is listed.",
            **{name: shown[name] for name in ("n_neurons", "particles", "window", "log_evidence")},
            "log_evidence_error": float(shown["log_normaliser_errors"][-1]),
        }
        if len(self.variations) > 1:
            summary["variation_weights"] = shown["variation_weights"].tolist()
        return summary

    def header(self) -> dict[str, Any]:
        return super().header() | {"window": vars(self.window)}


def restore(tree: xr.DataTree, header: Settings, family: Family) -> OnlinePosterior:
    """Return the fit that was saved."""
    fields = saved_fields(tree, header, family, plan.OnlineChoices)
    return OnlinePosterior(**fields, window=Window(**header["window"]))
