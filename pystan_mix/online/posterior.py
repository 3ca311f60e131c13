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
from pystan_mix.online.cloud import NOISE, Cloud
from pystan_mix.online.rows import Intake, encode_beyond
from pystan_mix.online.sequence import State
from pystan_mix.online.window import Window
from pystan_mix.tables import Column
from pystan_mix.tables.rows import spread_rows
from pystan_mix.words import counted

# A block of predictions has at most so many rows times networks, which bounds its memory.
_PREDICTED_NUMBERS = 2**19
# Predictions use every particle up to so many particles times neurons, and a thinning beyond.
_PREDICTION_NEURONS = 2**17
# However wide the network is, the thinning leaves enough particles for an interval's ends.
_FEWEST_PREDICTORS = 1024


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
        return False  # Each is forecast from only those before it.

    @property
    def dropped_columns(self) -> list[Column]:
        """A column that has been constant so far is not one: it counts once it varies."""
        dropped = super().dropped_columns
        return [column for column in dropped if column.name not in self.window.asleep]

    @property
    def intake(self) -> Intake:
        """The scaling and all the rows. A checkpoint also holds those that are still to come."""
        rows = Rows.from_tree(self.tree)
        return Intake(self.job.settings["scale"], self.encoder, self.target, self.window, rows)

    @cached_property
    def observations(self) -> Rows:
        rows_taken = len(self.history["mean"])
        return self.intake.rows.take(slice(rows_taken))

    @property
    def finished(self) -> bool:
        return len(self.observations) == len(self.intake.rows)

    @property
    def state(self) -> State:
        return arrays(self.tree, "sampler_state")

    @property
    def history(self) -> forecasts.History:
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
        n_networks = max(self.state["log_weights"].size, self.chosen.draws)
        return int(np.clip(_PREDICTED_NUMBERS // n_networks, 1, super().block_rows))

    @cached_property
    def parameters(self) -> ParameterDraws:
        scalar_settings = {name: self.job.settings[name] for name in SCALARS}
        return ParameterDraws.from_tree(self.tree, scalar_settings)

    def cloud(self, average: str | None = None, most: int | None = None) -> Cloud:
        """Return the "last" posterior or the "cesaro" average; by default, the one asked for."""
        # The state has all that the rows have told, so one row is enough to build the model.
        sequence = plan.build_sequence(self.job, self.chosen, self.intake, rows=slice(1))
        average = average or self.job.settings["average"]
        return sequence.cloud(self.state, self.variation_shares, average, most)

    def encode(self, table: Any) -> np.ndarray:
        return encode_beyond(self.encoder, self.observations.inputs, table)

    def latent(self, rows: Rows, every: int = 1) -> np.ndarray:
        drawn = self.parameters.thinned(every)
        activation = self.job.settings["activation"]
        X = self.intake.design(rows.inputs)
        return evaluate(activation, X, drawn["weights"], drawn["variation"], drawn["gain"])[None]

    def predictor(self) -> Predictor:
        most = max(_FEWEST_PREDICTORS, _PREDICTION_NEURONS // self.chosen.n_neurons)
        cloud = self.cloud(most=most)
        intake = self.intake

        def predictor(rows: Rows) -> Predictive:
            f = np.ascontiguousarray(cloud.values(intake.design(rows.inputs)))[None]
            given = {"noise": cloud.scalars[:, NOISE]}
            return self.model.law(rows, f, given, weights=cloud.shares)

        return predictor

    @cached_property
    def diagnosis(self) -> Diagnosis:
        """What the scaling lacks is a problem, but not one of convergence."""
        result = self._sampler_diagnosis()
        rows_waiting = len(self.intake.rows) - self.rows_used
        if rows_waiting:
            cause = f"The run was interrupted with {counted(rows_waiting, 'row')} to go."
            interruption = interrupted(cause, "Finish it with extend(), or with --resume.")
            unfinished = Diagnosis(converged=False, max_rhat=None, min_ess=result.min_ess)
            result = added(unfinished, result.findings + interruption.findings)
        if self.job.settings["scale"]:
            later_inputs = self.observations.inputs[self.skipped :]
            findings, notes = diagnosis.judge_scaling(self.encoder, self.window, later_inputs)
            result = added(result, findings, notes)
        return result

    def _sampler_diagnosis(self) -> Diagnosis:
        if self.chosen.sampler != "smc":
            return Diagnosis(converged=True, max_rhat=None, min_ess=None)
        inputs = self.observations.inputs
        monitored = spread_rows(len(inputs), diagnosis.MONITORED_ROWS)
        return diagnosis.judge_particles(
            self.job.settings,
            self.state,
            variation_shares=self.variation_shares[-1],
            evidence_error=self.history["standard_error"][-1],
            X=self.intake.design(inputs[monitored]),
        )

    @cached_property
    def checked(self) -> Checked:
        """The one-step forecasts need no leaving out: none has seen its row."""
        after_window = slice(self.skipped, None)
        history = self.history
        attributes = self.attributes()
        rows = self.observations.take(after_window)
        mean = attributes["forecasts"][after_window]
        variance = history["variance"] + history["noise_variance"]
        sd = self.target.spread * np.sqrt(variance)[after_window]
        interval = mean[:, None] + ndtri((1 + LEVEL) / 2) * np.outer(sd, [-1, 1])
        pit = history["pit"][after_window]
        how = (
            "is forecast from the rows before it, and drawn with the interval of a normal law of "
            "the forecast's mean and variance."
        )
        if self.skipped:
            how += f" The first {self.skipped:,} rows set the scaling, and are left out."
        return Checked(
            rows=rows,
            mean=mean,
            interval=interval[drawn_rows(len(rows))],
            pit=pit,
            log_density=attributes["forecast_log_densities"][after_window],
            how=how,
            calibration=_judge_forecasts(pit),
        )

    def attributes(self) -> dict[str, Any]:
        history = self.history
        evidence = forecasts.total_evidence(history)
        # Each row's log density loses this in going from the model's scale to the units of y.
        log_spread = np.log(self.target.spread)
        means = self.target.restore(history["mean"])
        means[: self.skipped] = np.nan
        log_densities = np.diff(evidence) - log_spread
        log_densities[: self.skipped] = np.nan
        # The paper's Z_n lacks the normal law's constant factor. A learned noise stays in it.
        noise = self.job.settings["noise"]
        fixed_noise = 1 if noise == "learn" else noise
        log_constant = np.log(np.sqrt(2 * np.pi) * fixed_noise)
        return super().attributes() | {
            "window": self.skipped,
            "forecasts": means,
            "forecast_log_densities": log_densities,
            "log_normalisers": evidence + np.arange(len(evidence)) * log_constant,
            "log_normaliser_errors": history["standard_error"].copy(),
            "log_evidence": float(evidence[-1] - self.rows_used * log_spread),
            "variation_weights": self.variation_shares[-1],
        }

    def summary(self) -> dict[str, Any]:
        attributes = self.attributes()
        if self.chosen.particles:
            n_groups = self.job.settings["chains"]
            reason = f"{self.chosen.particles:,} particles in {n_groups:,} independent groups."
        else:
            reason = "Every network of the lattice is listed."
        summary = {
            "sampler": attributes["sampler"],
            "sampler_reason": reason,
            "n_neurons": attributes["n_neurons"],
            "particles": attributes["particles"],
            "window": attributes["window"],
            "log_evidence": attributes["log_evidence"],
            "log_evidence_error": float(attributes["log_normaliser_errors"][-1]),
        }
        if len(self.variations) > 1:
            summary["variation_weights"] = attributes["variation_weights"].tolist()
        return summary

    def header(self) -> dict[str, Any]:
        return super().header() | {"window": vars(self.window)}


def _judge_forecasts(pit: np.ndarray) -> Calibration:
    if len(pit):
        return judge_pit(pit, "rows, each forecast before it was seen")
    cause = "There are no forecasts to check."
    finding = Finding("unchecked", "care", cause, "Add rows, or lower window.")
    return Calibration(None, "Every row lies in the scaling window.", (finding,))


def restore(tree: xr.DataTree, header: Settings, family: Family) -> OnlinePosterior:
    """Return the fit that was saved."""
    fields = saved_fields(tree, header, family, plan.OnlineChoices)
    return OnlinePosterior(**fields, window=Window(**header["window"]))
