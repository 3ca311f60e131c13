"""Gather the findings, each said once.

Two questions are kept apart. Whether the draws are the posterior is `converged`. Whether the
predictions can be used is answered by held-out rows, and by how far another seed would move them.
"""

from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from pystan_mix.chains.posterior import ChainedPosterior
from pystan_mix.core.family import Family
from pystan_mix.core.findings import Diagnosis, Finding
from pystan_mix.core.posterior import Posterior
from pystan_mix.diagnostics.stored import checked_forecasts
from pystan_mix.online.posterior import OnlinePosterior
from pystan_mix.stack.posterior import StackPosterior
from pystan_mix.stack.validation import is_awaited
from pystan_mix.verdict import cures, forecasts, groups, rows
from pystan_mix.verdict.yardstick import Yardstick, yardsticks

_UNSTABLE = 0.2  # of the predictive sd, which costs 0.02 nats a row
_STABILITY_ROWS, _STABILITY_DRAWS = 64, 400
# Coverage that is right on average is no comfort beside these. Are the intervals calibrated?
NOT_CALIBRATED = {
    "uneven_noise": "Not in every range",
    "wrong_family": "At best on average",
    "dependent_rows": "Not known for new rows",
    "leaked_target": "Not if the target has leaked",
}


@dataclass(frozen=True)
class Evidence:
    """What held-out rows say of a fit."""

    findings: tuple[Finding, ...]
    yardsticks: dict[str, Yardstick]
    notes: tuple[str, ...] = ()


_KNOWN: WeakKeyDictionary[Posterior, Evidence] = WeakKeyDictionary()


def evidence(fit: Posterior) -> Evidence:
    """Return it, working it out only once for each posterior."""
    if fit not in _KNOWN:
        _KNOWN[fit] = _gather(fit)
    return _KNOWN[fit]


def _gather(fit: Posterior) -> Evidence:
    checked, family, by = fit.checked, fit.family, fit.chosen.get("held_out_by", "rows")
    if len(checked.rows) < forecasts.FEWEST_ROWS:
        return Evidence(checked.calibration.findings, {})
    settings = fit.job.settings
    # Leaving single rows out would flatter a yardstick beside groups or forecasts in order.
    alike = by in ("rows", "copies") and not isinstance(fit, OnlinePosterior)
    others, labels = yardsticks(fit, checked) if alike else {}, family.kind == "label"
    found = [*rows.leaked_target(checked.rows, fit.encoder.columns, labels)]
    if is_awaited(fit):
        cause = "The run was interrupted before its checks by groups or by time."
        found.append(Finding("unchecked", "care", cause, "Finish it with extend(), or --resume."))
    if family.kind == "measurement" and by in ("rows", "copies"):
        # Copies that were held out together still teach a member that there is no noise.
        heaviest = fit.members[fit.weights.argmax()] if isinstance(fit, StackPosterior) else fit
        once = heaviest.chosen.get("repeats") == "once"
        found += rows.copied_rows(heaviest.observations, once, settings)
    notes: list[str] = []
    tried = fit.chosen.get("families_tried", [family.name])
    if not (found or labels):  # those explain whatever else is wrong with the intervals
        found += forecasts.wrong_family(checked, family, settings, tried)
        if not found and (negative := forecasts.below_zero(checked, family)):
            notes.append(f"{negative} The lognormal family was tried, and scored no better.")
        uneven = [*forecasts.uneven_noise(checked, fit.encoder.output_names, family, settings)]
        if found and any(each.level == "bad" for each in uneven):
            found[0] = replace(found[0], level="bad")
        found = found or uneven or [*forecasts.heavy_tails(checked, family, settings, tried)]
    explained = bool(found)
    if explained and any(each.level == "bad" for each in checked.calibration.findings):
        found[0] = replace(found[0], level="bad")
    for each in checked.calibration.findings:
        if each.code != "miscalibrated":
            found.append(each)
        elif not explained:
            found.append(replace(each, cure=cures.for_miscalibration(settings, family, tried)))
    if checked.censored is None and (averse := _family_off_the_mean(fit)):
        # Within a level, groups and trends would pass for a bias.
        found += forecasts.biased_mean(checked, fit.encoder if alike else None, averse, settings)
    if alike and not explained:
        dependent = [] if labels else [*rows.serial_errors(checked)]
        dependent, said = (dependent, []) if dependent else groups.shared_effects(fit)
        found, notes = found + dependent, notes + said
    if not any(each.code in ("leaked_target", "dependent_rows") for each in found):
        # What another finding's cure would mend is not said again.
        behind = forecasts.underfit(checked, _own_line(fit) or others, settings)
        found += [each for each in behind if each.cure not in {own.cure for own in found}]
    return Evidence(tuple(found), others, tuple(notes))


def _family_off_the_mean(fit: Posterior) -> Family | None:
    """Return the family of a model that has a say in the mean, and does not aim at it."""
    models = [fit]
    if isinstance(fit, StackPosterior):
        models = [each for each, weight in zip(fit.members, fit.weights, strict=True) if weight]
    return next((each.family for each in models if not each.family.aims_at_mean), None)


def _own_line(fit: Posterior) -> dict[str, Yardstick]:
    """Return a stack's linear member. It had the same folds, where a yardstick sees more rows."""
    if not isinstance(fit, StackPosterior):
        return {}
    for index, member in enumerate(fit.members):
        if member.job.settings.get("covariance") == "linear":
            found = checked_forecasts(fit.tree, fit.scored_rows)
            return {
                "linear model": Yardstick(found["log_density"][index], found["mean"][index], None)
            }
    return {}


def seed_share(fit: Posterior) -> float | None:
    """Return how far another seed would move a typical prediction, over its predictive sd.

    That is the sd of the chains' means over the root of their number. None if it cannot be told.
    """
    inputs = fit.observations.sample(_STABILITY_ROWS).inputs
    members = [(fit, slice(None), 1.0)]
    if isinstance(fit, StackPosterior):
        members = list(zip(fit.members, fit.encoder.parts, fit.weights, strict=True))
    law, variances = fit.predictor()(inputs), []
    if fit.job.labels:
        each = law.probabilities()
        sds = np.sqrt(each * (1 - each) + 1e-12)[:, fit.family.n_classes == 2 :]
    else:
        sds = law.sd()[:, None]
    for member, columns, weight in members:
        if not member.diagnosis.converged:
            if member.n_chains < 2:
                return None
            every = member.every(_STABILITY_DRAWS)
            means = member.mean_draws(inputs[:, columns], every, robust=False).mean(axis=1)
            variances.append((weight * np.atleast_3d(means) / sds).var(axis=0, ddof=1) / len(means))
    return float(np.median(np.sqrt(np.sum(variances, axis=0)))) if variances else 0.0


def judged(fit: Posterior, sampling: Diagnosis) -> Diagnosis:
    """Return the sampler's diagnosis with every finding, the gravest first."""
    if not fit.n_draws or any(each.code == "interrupted" for each in sampling.findings):
        return sampling
    held_out, notes = evidence(fit).findings, (*evidence(fit).notes, *sampling.notes)
    chains = [each for each in sampling.findings if each.code == "chains_disagree"]
    others = [each for each in sampling.findings if each.code != "chains_disagree"]
    found = [
        *held_out,
        *(each for each in others if each.code not in {own.code for own in held_out}),
    ]
    if chains:
        share = seed_share(fit)
        stable, cause = (
            share is not None and share <= _UNSTABLE,
            " ".join(each.cause for each in chains),
        )
        if share is not None and not stable:
            moved = (
                f"Another seed would move a typical prediction by {share:.0%} of its standard "
                "deviation."
            )
            # Twice what would just do, since the share is itself an estimate from few chains.
            most = max(each.n_chains for each in getattr(fit, "members", [fit]))
            cure = cures.use(fit.job.settings, chains=int(2 * most * (share / _UNSTABLE) ** 2) + 1)
            found.append(Finding("unstable", "bad", moved, cure, {"share": share}))
        calibration = fit.checked.calibration
        usable = stable and calibration.calibrated is not None
        usable &= all(each.level != "bad" for each in calibration.findings)
        if usable:
            comfort = (
                "The predictions can be used: they hold up on held-out rows, and another "
                f"seed would move them by {share:.0%} of their sd. Effects are less sure."
            )
            cause = f"{comfort} {cause}"
        if usable and isinstance(fit, StackPosterior):
            names = [
                repr(n)
                for n, m in zip(fit.chosen["names"], fit.members, strict=True)
                if not m.diagnosis.converged
            ]
            notes = (
                f"These members are ensembles, and not posteriors: {', '.join(names)}. {comfort}",
                *notes,
            )
        else:
            cure = ""
            if isinstance(fit, ChainedPosterior):
                steps = fit.record.draws * fit.record.thinning
                cure = cures.longer(fit.job.settings, sampling, steps)
            found.append(
                Finding(
                    "chains_disagree",
                    "care" if usable else "bad",
                    cause,
                    cure or chains[0].cure,
                    chains[0].figures,
                )
            )
    found.sort(key=lambda each: each.level != "bad")
    return replace(sampling, findings=tuple(found), notes=notes)
