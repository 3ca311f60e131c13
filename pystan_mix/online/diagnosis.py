"""Can the particles be taken for the posterior? Their independent groups must agree."""

import numpy as np

from pystan_mix.core.findings import Diagnosis, Finding, added
from pystan_mix.core.job import Settings
from pystan_mix.network.neurons import evaluate
from pystan_mix.online.cloud import State
from pystan_mix.online.smc import MOST_STAGES
from pystan_mix.online.window import Window, outside
from pystan_mix.tables import Encoder
from pystan_mix.tables.names import listed
from pystan_mix.words import counted

MONITORED_ROWS = 64  # as for chains
MAX_EVIDENCE_ERROR = 1.0  # past this the estimate is skewed, and its standard error understates
MIN_PREDICTION_ESS = 50  # the mean is then within a seventh of its posterior sd
# One resampling keeps more than this share of the particles, even if the move then adds nothing.
_LEAST_DISTINCT = 0.2
# Trouble in the sequence of a V with less probability than this does not reach the results.
_NEGLIGIBLE = 1e-3
_FEWEST_GROUPS = 4
_MOST_STRAYS = 0.5
_MORE = "Raise particles, and moves or max_depth."


def judge_scaling(
    encoder: Encoder, window: Window, later: np.ndarray
) -> tuple[list[Finding], list[str]]:
    """Return the findings and the notes on the rows after the window."""
    if not len(later):
        size = window.size
        return [], [
            f"Every row lies in the scaling window of {size}, so there are no forecasts yet."
        ]
    if not (found := outside(encoder, later, -1, 1)):
        return [], []
    worst = max(rows.mean() for rows in found.values())
    cause = (
        f"After the window, {listed(found)} left the range or the levels that set the scaling, "
        f"in up to {max(worst, 0.01):.0%} of the rows. Numbers there are compressed, and new "
        "levels count as the average level."
    )
    finding = Finding(
        "outside_window", "care", cause, "Give ranges, raise window, or shuffle the rows."
    )
    return ([finding], []) if worst > _MOST_STRAYS else ([], [str(finding)])


def prediction_ess(activation: str, state: State, by_variation: np.ndarray, X: np.ndarray) -> float:
    """Return the number of independent draws that would give the last posterior's mean as well.

    That is f's posterior variance over the variance of the groups' pooled mean, each averaged over
    the rows of X and over V. It is capped at the number of particles.
    """
    spread = error = 0.0
    for index, share in enumerate(by_variation):
        variation, gain, _ = np.moveaxis(state["scalars"][index], -1, 0)
        f = evaluate(activation, X, state["weights"][index], variation, gain)
        shares = np.exp(state["log_weights"][index])[..., None]
        means = (shares * f).sum(axis=1)  # (group, row)
        spread += share * (shares * np.square(f - means.mean(axis=0))).sum(axis=1).mean()
        error += share * means.var(axis=0, ddof=1).mean() / len(means)
    most = float(state["log_weights"][0].size)
    return most if spread >= most * error else float(spread / error)


def distinct_share(state: State, by_variation: np.ndarray) -> float:
    """Return the least share of a group's particles that ever differed just after a move."""
    fewest = state["fewest_distinct"][by_variation > _NEGLIGIBLE].min()
    return float(fewest / state["log_weights"].shape[-1])


def judge_particles(
    settings: Settings, state: State, by_variation: np.ndarray, error: float, X: np.ndarray
) -> Diagnosis:
    """Judge the last posterior. `error` is the standard error of the log evidence."""
    ess, groups = prediction_ess(settings["activation"], state, by_variation, X), settings["chains"]
    findings = []

    def found(cause: str, cure: str) -> None:
        findings.append(Finding("chains_disagree", "bad", cause, cure))

    if collapsed := int(state["collapsed_rows"][by_variation > _NEGLIGIBLE].max()):
        found(
            f"The particles collapsed at {counted(collapsed, 'row')}, which {MOST_STAGES} stages "
            "of tempering could not ease in.",
            "Look for outliers, and raise noise or learn it.",
        )
    # On a lattice the posterior itself may sit on a few points, so copies are no sign of trouble.
    distinct = distinct_share(state, by_variation)
    if settings["prior"] == "uniform" and distinct < _LEAST_DISTINCT:
        found(
            f"The particles collapsed: after one move, only {distinct:.0%} of a group differed.",
            "Look for outliers, raise moves, and raise noise or learn it.",
        )
    if groups < _FEWEST_GROUPS:
        found(
            f"{groups} groups of particles are too few to measure their agreement.", "Use chains=8."
        )
    if not error <= MAX_EVIDENCE_ERROR:
        found(
            f"The groups of particles disagree about the log evidence: its standard error is "
            f"{error:.3g}, and the limit is {MAX_EVIDENCE_ERROR:g}, so it may be off by much more.",
            f"{_MORE} The forecasts' own record is unaffected: each was made before its row.",
        )
    if not ess >= MIN_PREDICTION_ESS:
        ensemble = (
            " Each group has collapsed to about one network. Pooled, they often still predict well,"
            " but as an ensemble and not as the posterior: rely on the forecasts' record."
        )
        found(
            f"The groups of particles disagree about the predictions: together they are worth "
            f"{int(ess)} independent draws, and {MIN_PREDICTION_ESS} are needed.",
            _MORE + (ensemble if ess < 2 * groups else ""),
        )
    return added(Diagnosis(not findings, None, ess), findings)
