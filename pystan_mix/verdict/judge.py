"""Join the sampler's findings to those of the held-out rows, and say each once.

Two questions are kept apart. Whether the draws are the posterior is `converged`. Whether the
predictions can be used is answered by held-out rows, and by how far another seed would move them.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from pystan_mix.core.findings import Diagnosis, Finding
from pystan_mix.core.forecaster import Forecaster
from pystan_mix.core.posterior import Posterior
from pystan_mix.verdict import cures
from pystan_mix.verdict.checks import evidence
from pystan_mix.verdict.scope import scope_of
from pystan_mix.words import warn

_UNSTABLE = 0.2  # of the predictive sd, which costs 0.02 nats a row
_STABILITY_ROWS = 64
_STABILITY_DRAWS = 400
# Effects count y only within the follow-up, and have their own warning of the chains.
_NOT_OF_EFFECTS = ("beyond_follow_up", "chains_disagree", "unstable")
# Coverage that is right on average is no comfort beside these. Are the intervals calibrated?
NOT_CALIBRATED = {
    "uneven_noise": "Not in every range",
    "wrong_family": "At best on average",
    "outside_support": "At best on average",
    "dependent_rows": "Not known for new rows",
    "leaked_target": "Not if the target has leaked",
}


def judged(fit: Posterior, sampling: Diagnosis) -> Diagnosis:
    """Return the sampler's diagnosis with every finding, the gravest first."""
    if not fit.n_draws or any(each.code == "interrupted" for each in sampling.findings):
        return sampling
    held_out = evidence(fit)
    said_already = {"chains_disagree", *(finding.code for finding in held_out.findings)}
    findings = [*held_out.findings]
    findings += [finding for finding in sampling.findings if finding.code not in said_already]
    notes = [*held_out.notes, *sampling.notes]
    if fit.point_estimates:
        notes.append(fit.point_estimates)
    disagreements = [each for each in sampling.findings if each.code == "chains_disagree"]
    if disagreements:
        of_chains, first_notes = _of_chains_that_disagree(fit, sampling, disagreements)
        findings += of_chains
        notes = first_notes + notes
    findings.sort(key=lambda finding: finding.level != "bad")
    scope = scope_of(fit, held_out.yardsticks)
    return replace(sampling, findings=tuple(findings), notes=tuple(notes), scope=scope)


def faults_for_effects(findings: Iterable[Finding]) -> list[Finding]:
    """Return those that bear on effects, and that no warning about the chains has covered."""
    return [finding for finding in findings if finding.code not in _NOT_OF_EFFECTS]


def warn_unless_good(fit: Posterior) -> None:
    """Say that an answer comes from a fit in which held-out rows have found a fault."""
    findings = faults_for_effects(evidence(fit).findings)
    if findings:
        gravest = min(findings, key=lambda finding: finding.level != "bad")
        cause = f"This answer comes from a fit whose verdict is not good. {gravest.cause}"
        warn(f"{cause} See diagnose().", stacklevel=4)


def _of_chains_that_disagree(
    fit: Posterior, sampling: Diagnosis, disagreements: list[Finding]
) -> tuple[list[Finding], list[str]]:
    """Return findings and notes. Such chains may still predict well, as an ensemble."""
    cause = " ".join(finding.cause for finding in disagreements)
    cure = cures.longer(fit.job.settings, sampling, fit.steps_taken) or disagreements[0].cure
    finding = Finding("chains_disagree", "bad", cause, cure, disagreements[0].figures)
    share = seed_share(fit)
    if share is None:
        return [finding], []
    if not share <= _UNSTABLE:
        return [_unstable(fit, share), finding], []
    calibration = fit.checked.calibration
    if calibration.calibrated is None or any(each.level == "bad" for each in calibration.findings):
        return [finding], []

    comfort = (
        "The predictions can be used: they hold up on held-out rows, and another seed would move "
        f"them by {share:.0%} of their sd. Effects are less sure."
    )
    members = [each for each in fit.contributors if each.model is not fit]
    if not members:
        return [replace(finding, level="care", cause=f"{comfort} {cause}")], []
    names = ", ".join(repr(each.name) for each in members if _is_ensemble(each.model))
    return [], [f"These members are ensembles, and not posteriors: {names}. {comfort}"]


def _is_ensemble(model: Forecaster) -> bool:
    """A closed form whose climb stopped short has not converged either, but no seed moves it."""
    return any(finding.code == "chains_disagree" for finding in model.diagnosis.findings)


def _unstable(fit: Posterior, share: float) -> Finding:
    cause = (
        f"Another seed would move a typical prediction by {share:.0%} of its standard deviation."
    )
    # Twice what would just do, since the share is itself an estimate from few chains.
    chains = max(each.model.n_chains for each in fit.contributors)
    enough = int(2 * chains * (share / _UNSTABLE) ** 2) + 1
    cure = cures.use(fit.job.settings, chains=enough)
    return Finding("unstable", "bad", cause, cure, {"share": share})


def seed_share(fit: Posterior) -> float | None:
    """Return how far another seed would move a typical prediction, over its predictive sd.

    That is the sd of the chains' means over the root of their number. None if it cannot be told.
    """
    rows = fit.observations.sample(_STABILITY_ROWS).per_unit()
    law = fit.predictor()(rows)
    if fit.family.n_classes:
        probabilities = law.probabilities()
        if fit.family.n_classes == 2:  # the draws are of the second alone
            probabilities = probabilities[:, 1:]
        sds = np.sqrt(probabilities * (1 - probabilities) + 1e-12)
    else:
        sds = law.sd()[:, None]
    variances = []
    for _, model, columns, weight in fit.contributors:
        if not _is_ensemble(model):
            continue
        if model.n_chains < 2:
            return None
        every = model.every(_STABILITY_DRAWS)
        means = model.mean_draws(rows.with_columns(columns), every, robust=False).mean(axis=1)
        variances.append((weight * np.atleast_3d(means) / sds).var(axis=0, ddof=1) / len(means))
    return float(np.median(np.sqrt(np.sum(variances, axis=0)))) if variances else 0.0
