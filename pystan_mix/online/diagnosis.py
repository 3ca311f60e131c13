"""Can the particles be taken for the posterior? Their independent groups must agree."""

import numpy as np

from pystan_mix.core.findings import Diagnosis, Finding, added
from pystan_mix.core.job import Settings
from pystan_mix.network.neurons import evaluate
from pystan_mix.online.cloud import GAIN, VARIATION
from pystan_mix.online.sequence import State
from pystan_mix.online.smc import MOST_STAGES
from pystan_mix.online.window import Window, rows_outside
from pystan_mix.tables import Encoder
from pystan_mix.tables.names import listed
from pystan_mix.words import counted

# The groups' predictions are compared at as many rows as chains' are.
MONITORED_ROWS = 64
# Past this the estimate of the log evidence is skewed, and its standard error understates.
MAX_EVIDENCE_ERROR = 1.0
# With so many independent draws, the mean is within a seventh of its posterior sd.
MIN_PREDICTION_ESS = 50
# One resampling keeps more than this share of the particles, even if the move then adds nothing.
_LEAST_DISTINCT = 0.2
# Trouble in the sequence of a V with less probability than this does not reach the results.
_NEGLIGIBLE = 1e-3
# With fewer groups, the spread between them is itself too uncertain to judge by.
_FEWEST_GROUPS = 4
# A few later rows are expected to leave the window's range, so it is a finding only if most do.
_MOST_OUTSIDE = 0.5
_MORE_PARTICLES = "Raise particles, and moves or max_depth."


def judge_scaling(
    encoder: Encoder, window: Window, later_inputs: np.ndarray
) -> tuple[list[Finding], list[str]]:
    """Return the findings and the notes on the rows after the window."""
    if not len(later_inputs):
        note = (
            f"Every row lies in the scaling window of {window.size}, so there are no forecasts yet."
        )
        return [], [note]
    outside = rows_outside(encoder, later_inputs, -1, 1)
    if not outside:
        return [], []
    worst_share = max(rows.mean() for rows in outside.values())
    cause = (
        f"After the window, {listed(outside)} left the range or the levels that set the scaling, "
        f"in up to {max(worst_share, 0.01):.0%} of the rows. Numbers there are compressed, and new "
        "levels count as the average level."
    )
    cure = "Give ranges, raise window, or shuffle the rows."
    finding = Finding("outside_window", "care", cause, cure)
    if worst_share > _MOST_OUTSIDE:
        return [finding], []
    return [], [str(finding)]


def prediction_ess(
    activation: str, state: State, variation_shares: np.ndarray, X: np.ndarray
) -> float:
    """Return the number of independent draws that would give the last posterior's mean as well.

    That is f's posterior variance over the variance of the groups' pooled mean, each averaged over
    the rows of X and over V. It is capped at the number of particles.
    """
    posterior_variance = 0.0
    variance_of_mean = 0.0
    for index, variation_share in enumerate(variation_shares):
        weights = state["weights"][index]
        scalars = state["scalars"][index]
        f = evaluate(activation, X, weights, scalars[..., VARIATION], scalars[..., GAIN])
        shares = np.exp(state["log_weights"][index])[..., None]  # (group, particle, 1)
        group_means = (shares * f).sum(axis=1)  # (group, row)
        squares = np.square(f - group_means.mean(axis=0))
        posterior_variance += variation_share * (shares * squares).sum(axis=1).mean()
        between_groups = group_means.var(axis=0, ddof=1).mean()
        variance_of_mean += variation_share * between_groups / len(group_means)
    n_particles = float(state["log_weights"][0].size)
    if posterior_variance >= n_particles * variance_of_mean:
        return n_particles
    return float(posterior_variance / variance_of_mean)


def distinct_share(state: State, variation_shares: np.ndarray) -> float:
    """Return the least share of a group's particles that ever differed just after a move."""
    fewest = state["fewest_distinct"][variation_shares > _NEGLIGIBLE].min()
    group_size = state["log_weights"].shape[-1]
    return float(fewest / group_size)


def judge_particles(
    settings: Settings,
    state: State,
    variation_shares: np.ndarray,
    evidence_error: float,
    X: np.ndarray,
) -> Diagnosis:
    """Judge the last posterior. `evidence_error` is the standard error of the log evidence."""
    ess = prediction_ess(settings["activation"], state, variation_shares, X)
    findings = [
        *_collapses(settings["prior"], state, variation_shares),
        *_disagreements(settings["chains"], evidence_error, ess),
    ]
    return added(Diagnosis(converged=not findings, max_rhat=None, min_ess=ess), findings)


def _collapses(prior: str, state: State, variation_shares: np.ndarray) -> list[Finding]:
    """Return the signs that a group came to rest on a few of its particles."""
    findings = []
    collapsed_rows = int(state["collapsed_rows"][variation_shares > _NEGLIGIBLE].max())
    if collapsed_rows:
        cause = (
            f"The particles collapsed at {counted(collapsed_rows, 'row')}, which {MOST_STAGES} "
            "stages of tempering could not ease in."
        )
        findings.append(_unconverged(cause, "Look for outliers, and raise noise or learn it."))
    # On a lattice the posterior itself may sit on a few points, so copies are no sign of trouble.
    distinct = distinct_share(state, variation_shares)
    if prior == "uniform" and distinct < _LEAST_DISTINCT:
        cause = f"The particles collapsed: after one move, only {distinct:.0%} of a group differed."
        cure = "Look for outliers, raise moves, and raise noise or learn it."
        findings.append(_unconverged(cause, cure))
    return findings


def _disagreements(n_groups: int, evidence_error: float, ess: float) -> list[Finding]:
    """Return the ways in which the groups fail to agree. A figure that is NaN fails too."""
    findings = []
    if n_groups < _FEWEST_GROUPS:
        cause = f"{n_groups} groups of particles are too few to measure their agreement."
        findings.append(_unconverged(cause, "Use chains=8."))
    if not evidence_error <= MAX_EVIDENCE_ERROR:
        cause = (
            "The groups of particles disagree about the log evidence: its standard error is "
            f"{evidence_error:.3g}, and the limit is {MAX_EVIDENCE_ERROR:g}, so it may be off by "
            "much more."
        )
        cure = (
            f"{_MORE_PARTICLES} The forecasts' own record is unaffected: each was made before its "
            "row."
        )
        findings.append(_unconverged(cause, cure))
    if not ess >= MIN_PREDICTION_ESS:
        cause = (
            "The groups of particles disagree about the predictions: together they are worth "
            f"{int(ess)} independent draws, and {MIN_PREDICTION_ESS} are needed."
        )
        cure = _MORE_PARTICLES
        if ess < 2 * n_groups:
            cure += (
                " Each group has collapsed to about one network. Pooled, they often still predict "
                "well, but as an ensemble and not as the posterior: rely on the forecasts' record."
            )
        findings.append(_unconverged(cause, cure))
    return findings


def _unconverged(cause: str, cure: str) -> Finding:
    return Finding("chains_disagree", "bad", cause, cure)
