"""A stack's diagnosis, from those of its members."""

from collections.abc import Sequence

import numpy as np

from pystan_mix.core.findings import Diagnosis, Finding, added, interrupted
from pystan_mix.core.posterior import Contributor
from pystan_mix.words import counted

# What one member's terms omit is for the others to supply, as held-out rows will show.
_ONLY_NOTES = {"truncated"}
# Held-out rows judge a member's forecasts, wherever its climb stopped.
_ONLY_CARE = {"mode_not_found"}


def diagnose_members(
    members: Sequence[Contributor], shape_weights: np.ndarray, members_left: int
) -> Diagnosis:
    """A stack has converged only if it is finished, and every member has."""
    own = [member.model.diagnosis for member in members]
    diagnosis = Diagnosis(
        converged=all(each.converged for each in own) and not members_left,
        max_rhat=max((each.max_rhat for each in own if each.max_rhat is not None), default=None),
        min_ess=min((each.min_ess for each in own if each.min_ess is not None), default=None),
    )
    if members_left:
        cause = f"The run was interrupted with {counted(members_left, 'member')} still to fit."
        stop = interrupted(cause, "Repeat the command with --resume.")
        diagnosis = added(diagnosis, stop.findings)
    for member, shape_weight in zip(members, shape_weights, strict=True):
        weight = max(member.weight, shape_weight)
        diagnosis = added(diagnosis, _gravest(member, weight), _notes(member))
    at_estimates = [repr(member.name) for member in members if member.model.point_estimates]
    if not at_estimates:
        return diagnosis
    # Beside a formula's terms, all the other scalars are averaged over.
    has_stated_terms = any(column.use.is_stated for column in members[0].model.encoder.columns)
    held = "any length scales" if has_stated_terms else "whatever is learned"
    note = (
        "Fitted with no chains, in closed form or by Laplace's method, at point estimates of "
        f"{held}: {', '.join(at_estimates)}."
    )
    return added(diagnosis, [], [note])


def _gravest(member: Contributor, weight: float) -> list[Finding]:
    """Return the member's first finding, if any. Its own diagnosis has the rest."""
    for finding in member.model.diagnosis.findings:
        if finding.code not in _ONLY_NOTES:
            level = "care" if finding.code in _ONLY_CARE else finding.level
            cause = f"In {member.name!r}, which has {weight:.0%} of the weight: {finding.cause}"
            return [Finding(finding.code, level, cause, finding.cure)]
    return []


def _notes(member: Contributor) -> list[str]:
    diagnosis = member.model.diagnosis
    causes = [finding.cause for finding in diagnosis.findings if finding.code in _ONLY_NOTES]
    return [f"In {member.name!r}: {note}" for note in (*causes, *diagnosis.notes)]
