"""The online network's report and summary."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtri

from pystan_mix.diagnostics.calibration import LEVEL, Calibration, judge_pit
from pystan_mix.estimators import findings
from pystan_mix.network.model import PRIOR_LOG_SD, PRIOR_MEDIANS, SCALARS
from pystan_mix.online.cloud import systematic
from pystan_mix.online.diagnosis import MAX_EVIDENCE_ERROR, distinct_share
from pystan_mix.online.forecasts import variation_shares
from pystan_mix.report import online as sections
from pystan_mix.report.page import Section, number
from pystan_mix.report.predictions import prediction_section
from pystan_mix.words import counted

if TYPE_CHECKING:
    from pystan_mix.estimators.online import OnlineNetworkRegressor


def forecast_calibration(model: "OnlineNetworkRegressor") -> Calibration:
    """Judge the one-step forecasts, which need no leaving out: none has seen its row."""
    pit = model._history["pit"][model.window_ :]
    if len(pit):
        return judge_pit(pit, "rows, each forecast before it was seen")
    problem = "There are no forecasts to check. Add rows, or lower window."
    return Calibration(None, "Every row lies in the scaling window.", (problem,))


def online_summary(model: "OnlineNetworkRegressor") -> dict[str, Any]:
    groups = model._fitted_settings["chains"]
    reason = f"{model.particles_ or 0:,} particles in {groups:,} independent groups."
    summary = {
        "sampler": model.sampler_,
        "sampler_reason": reason if model.particles_ else "Every network of the lattice is listed.",
        "n_neurons": model.n_neurons_,
        "particles": model.particles_,
        "window": model.window_,
        "log_evidence": model.log_evidence_,
        "log_evidence_error": float(model.log_normaliser_errors_[-1]),
    }
    if len(model._variations) > 1:
        summary["variation_weights"] = model.variation_weights_.tolist()
    return summary


def online_sections(model: "OnlineNetworkRegressor") -> list[Section]:
    pit, cloud = model._history["pit"][model.window_ :], model._cloud("last")
    scalars = cloud.scalars[systematic(cloud.shares, 1000, 0.5)]
    chosen = [
        ("Sampler", f"{model.sampler_}. {online_summary(model)['sampler_reason']}"),
        ("Neurons", f"{model.n_neurons_:,}"),
        ("Scaling window", counted(model.window_, "row")),
    ]
    for name, draws in zip(SCALARS, scalars.T, strict=True):
        if model._fitted_settings[name] == "learn":
            median, lower, upper = map(number, np.quantile(draws, [0.5, 0.05, 0.95]))
            learned = f"{median} (90%: {lower} to {upper}), on the model's scale"
            chosen.append((f"Learned {name}", learned))
    return [
        findings.columns(model),
        *([_forecasts(model)] if len(pit) else []),
        sections.forecast_calibration_section(pit, model.window_ + 1, forecast_calibration(model)),
        *([_regret(model)] if len(pit) else []),
        *_variation(model, scalars[:, 0]),
        findings.effects(model),
        _particles(model),
        findings.settings(model, chosen),
    ]


def _forecasts(model: "OnlineNetworkRegressor") -> Section:
    later, history = slice(model.window_, None), model._history
    spread = model._target.spread * np.sqrt(history["variance"] + history["noise_variance"])[later]
    mean = model.forecasts_[later]
    interval = mean[:, None] + ndtri((1 + LEVEL) / 2) * np.outer(spread, [-1, 1])
    how = (
        "Each row is forecast from the rows before it, and drawn with the interval of a normal law "
        "of the forecast's mean and variance."
    )
    if model.window_:
        how += f" The first {model.window_:,} rows set the scaling, and are left out."
    return prediction_section(
        model._target.name, model._training_rows[1][later], mean, interval, how
    )


def _regret(model: "OnlineNetworkRegressor") -> Section:
    inputs, y = model._training_rows
    X = np.column_stack([np.ones(len(y)), inputs])
    line = model._target.restore(X @ np.linalg.lstsq(X, model._target.apply(y))[0])
    regret = model.regret(line)
    return sections.regret_section(regret.cumulative, regret.unmet, model.risk_bounds())


def _variation(model: "OnlineNetworkRegressor", draws: np.ndarray) -> list[Section]:
    history, values = model._history, model._variations
    if values == ["learn"]:
        return [sections.learned_variation_section(draws, PRIOR_MEDIANS[0], PRIOR_LOG_SD)]
    if len(values) == 1:
        return []
    evidence = history["log_evidence"][-1] - model._rows_used * np.log(model._target.spread)
    return [sections.variation_section(values, variation_shares(history), evidence)]


def _particles(model: "OnlineNetworkRegressor") -> Section:
    errors, state = model.log_normaliser_errors_, model._state
    rows = [("Log evidence, in the units of y", f"{model.log_evidence_:,.2f}")]
    if model.sampler_ == "smc":
        rows += [
            ("Its standard error", number(errors[-1], 2)),
            ("Resample-and-move steps in a group", number(state["moves"].mean())),
            ("Rows tempered in a group", number(state["tempered_rows"].mean())),
            ("Fewest particles that differed after a move", f"{distinct_share(model):.0%}"),
        ]
    shown = errors if model.sampler_ == "smc" else None
    return sections.particle_section(model.diagnose(), shown, MAX_EVIDENCE_ERROR, rows)
