"""Can the particles be taken for the posterior? Their independent groups must agree."""

from typing import TYPE_CHECKING

import numpy as np

from pystan_mix.diagnostics.convergence import Diagnosis
from pystan_mix.network.model import evaluate
from pystan_mix.online.smc import MOST_STAGES
from pystan_mix.online.window import outside
from pystan_mix.tables.names import listed
from pystan_mix.tables.rows import spread_rows
from pystan_mix.words import counted

if TYPE_CHECKING:
    from pystan_mix.estimators.online import OnlineNetworkRegressor

MAX_EVIDENCE_ERROR = 1.0
MIN_PREDICTION_ESS = 50
# One resampling keeps more than this share of the particles, even if the move then adds nothing.
_LEAST_DISTINCT = 0.2
# Trouble in the sequence of a V with less probability than this does not reach the results.
_NEGLIGIBLE = 1e-3
_FEWEST_GROUPS = 4
_MONITORED_ROWS = 64
_MOST_STRAYS = 0.5
_MORE = "Raise particles, and moves or max_depth."


def diagnose_sequence(model: "OnlineNetworkRegressor") -> Diagnosis:
    """Return the verdict. What the scaling lacks is a problem, but not one of convergence."""
    problems: list[str] = []
    notes: list[str] = []
    ess = None
    if model.sampler_ == "smc":
        ess = prediction_ess(model)
        problems = _particle_problems(model, ess)
    if waiting := model.datatree_["observed_data"].sizes["row"] - model._rows_used:
        problems.append(
            f"The run was interrupted with {counted(waiting, 'row')} to go. Finish it with "
            "extend(), or with --resume."
        )
    converged, later = not problems, model._training_rows[0][model.window_ :]
    if model._fitted_settings["scale"] and (found := outside(model._encoder, later, -1, 1)):
        worst = max(rows.mean() for rows in found.values())
        (problems if worst > _MOST_STRAYS else notes).append(
            f"After the window, {listed(found)} left the range or the levels that set the scaling, "
            f"in up to {max(worst, 0.01):.0%} of the rows. Numbers there are compressed, and new "
            "levels count as the average level. Give ranges, raise window, or shuffle the rows."
        )
    if not len(later):
        notes.append(
            f"Every row lies in the scaling window of {model._window.size}, so there are no "
            "forecasts yet."
        )
    return Diagnosis(converged, None, ess, tuple(problems), tuple(notes))


def prediction_ess(model: "OnlineNetworkRegressor") -> float:
    """Return the number of independent draws that would give the last posterior's mean as well.

    That is f's posterior variance over the variance of the groups' pooled mean, each averaged over
    some rows and over V. It is capped at the number of particles.
    """
    inputs, _ = model._training_rows
    X, state = model._design(inputs[spread_rows(len(inputs), _MONITORED_ROWS)]), model._state
    spread = error = 0.0
    for index, share in enumerate(model.variation_weights_):
        variation, gain, _ = np.moveaxis(state["scalars"][index], -1, 0)
        activation = model._fitted_settings["activation"]
        f = evaluate(activation, X, state["weights"][index], variation, gain)
        shares = np.exp(state["log_weights"][index])[..., None]
        means = (shares * f).sum(axis=1)  # (group, row)
        spread += share * (shares * np.square(f - means.mean(axis=0))).sum(axis=1).mean()
        error += share * means.var(axis=0, ddof=1).mean() / len(means)
    most = float(model.particles_ or 0)
    return most if spread >= most * error else float(spread / error)


def distinct_share(model: "OnlineNetworkRegressor") -> float:
    """Return the least share of a group's particles that ever differed just after a move."""
    state, likely = model._state, model.variation_weights_ > _NEGLIGIBLE
    return float(state["fewest_distinct"][likely].min() / state["log_weights"].shape[-1])


def _particle_problems(model: "OnlineNetworkRegressor", ess: float) -> list[str]:
    settings, error = model._fitted_settings, model.log_normaliser_errors_[-1]
    problems, likely = [], model.variation_weights_ > _NEGLIGIBLE
    if collapsed := int(model._state["collapsed_rows"][likely].max()):
        problems.append(
            f"The particles collapsed at {counted(collapsed, 'row')}, which {MOST_STAGES} stages "
            "of tempering could not ease in. Look for outliers, and raise noise or learn it."
        )
    # On a lattice the posterior itself may sit on a few points, so copies are no sign of trouble.
    if settings["prior"] == "uniform" and (distinct := distinct_share(model)) < _LEAST_DISTINCT:
        problems.append(
            f"The particles collapsed: after one move, only {distinct:.0%} of a group differed. "
            "Look for outliers, raise moves, and raise noise or learn it."
        )
    if settings["chains"] < _FEWEST_GROUPS:
        problems.append(
            f"{settings['chains']} groups of particles are too few to measure their agreement. "
            "Use chains=8."
        )
    if not error <= MAX_EVIDENCE_ERROR:
        problems.append(
            f"The groups of particles disagree about the log evidence: its standard error is "
            f"{error:.3g}, and the limit is {MAX_EVIDENCE_ERROR:g}, so it may be off by much more. "
            f"{_MORE} The forecasts' own record is unaffected: each was made before its row."
        )
    if not ess >= MIN_PREDICTION_ESS:
        ensemble = (
            " Each group has collapsed to about one network. Pooled, they often still predict well,"
            " but as an ensemble and not as the posterior: rely on the forecasts' record."
        )
        problems.append(
            f"The groups of particles disagree about the predictions: together they are worth "
            f"{int(ess)} independent draws, and {MIN_PREDICTION_ESS} are needed. {_MORE}"
            + (ensemble if ess < 2 * settings["chains"] else "")
        )
    return problems
