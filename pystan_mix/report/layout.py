"""Which sections each model's report has, and in what order."""

import os
from collections.abc import Sequence
from functools import singledispatch

import numpy as np

from pystan_mix.chains.posterior import ChainedPosterior
from pystan_mix.core.posterior import Posterior
from pystan_mix.effects.overview import overview
from pystan_mix.gp.posterior import GPPosterior
from pystan_mix.network.audit.measure import unmeasured_audit
from pystan_mix.network.posterior import NetworkPosterior
from pystan_mix.online.posterior import OnlinePosterior
from pystan_mix.online.regret import last_scalars, regret_against_line, risk_bounds
from pystan_mix.report import gp, online, stack
from pystan_mix.report.audit import audit_section
from pystan_mix.report.brief import brief_section
from pystan_mix.report.chains import convergence_section
from pystan_mix.report.effects import effects_section
from pystan_mix.report.inputs import columns_section, rows_in_words
from pystan_mix.report.labels import class_section
from pystan_mix.report.page import Section, Table, render
from pystan_mix.report.predictions import calibration_section, prediction_section
from pystan_mix.stack.posterior import StackPosterior
from pystan_mix.storage.files import replacing
from pystan_mix.verdict.checks import evidence
from pystan_mix.verdict.judge import judged
from pystan_mix.words import counted, number

Rows = list[tuple[str, str]]


def write_report(fit: Posterior, path: str | os.PathLike[str]) -> None:
    """Write the page, atomically."""
    used = sum(column.kind != "dropped" for column in fit.encoder.columns)
    subtitle = (
        f"{fit.title}{fit.family_words}, fitted to {counted(fit.rows_used, 'row')} and "
        f"{counted(used, 'input')}"
    )
    subtitle += "".join(f". {heading}: {text}" for heading, text in rows_in_words(fit).items())
    with replacing(path) as draft:
        draft.write_text(
            render(
                f"Predicting {fit.target.name}",
                subtitle,
                judged(fit, fit.diagnosis),
                *sections(fit),
            ),
            "utf-8",
        )


def sections(fit: Posterior) -> tuple[list[Section], list[Section]]:
    """Return the body and the appendix. Each model has its own checks, chains and theory."""
    (before, after, chosen), found = _own(fit), overview(fit)
    others = evidence(fit).yardsticks if fit.finished else {}
    job, encoder = fit.job, fit.encoder
    family = (
        [("Family", f"{fit.family.name}. {fit.chosen.family_reason}")]
        if fit.chosen.family_reason
        else []
    )
    versions = ", ".join(f"{name} {version}" for name, version in job.versions.items())
    rows = [
        ("Estimator", job.call()),
        ("Seed", str(job.seed)),
        *family,
        *chosen,
        ("Versions", versions),
    ]
    text = "The same table, settings and versions give the same fit on the same kind of processor."
    body = [
        brief_section(_predicted(fit), fit.checked, others, found),
        effects_section(_predicted(fit), found),
        *before,
        columns_section(encoder.columns, fit.rows_used, fit.rows_dropped, encoder.notes),
    ]
    return body, [*after, Section("To repeat this fit", [text, Table(("Setting", "Value"), rows)])]


@singledispatch
def _own(fit: Posterior) -> tuple[Sequence[Section], Sequence[Section], Rows]:
    """Also return what the fit settled by itself."""
    raise NotImplementedError


@_own.register
def _network(fit: NetworkPosterior) -> tuple[Sequence[Section], Sequence[Section], Rows]:
    sampler = fit.chosen.sampler
    chosen = [
        ("Sampler", f"{sampler}. {fit.chosen.sampler_reason}"),
        ("Neurons", f"{fit.chosen.n_neurons:,}"),
        _lengths(fit),
        *[("Largest ρ", number(fit.chosen.rho))] * fit.network.couples,
        *(
            (f"Learned {name}", _spread(draws))
            for name, draws in fit.identified().items()
            if draws.ndim == 2
        ),
    ]
    introduction = f"The posterior was sampled by the {sampler} sampler."
    after = [convergence_section(fit, fit.diagnosis, introduction)]
    if fit.network.couples:
        after.append(audit_section(fit.audit or unmeasured_audit(fit.for_audit())))
    before = [_predictions(fit), calibration_section(fit.checked, _classes(fit))]
    # In a coupled fit the chains and the theory are the point, and no appendix.
    return ([*before, *after], [], chosen) if sampler != "direct" else (before, after, chosen)


@_own.register
def _gp(fit: GPPosterior) -> tuple[Sequence[Section], Sequence[Section], Rows]:
    method = fit.method_in_words()
    chosen = [("Method", method)]
    if fit.has_chains:
        chosen.append(_lengths(fit))
    for name, estimate in fit.solver.estimates.items():
        text = f"{number(estimate)}, on the model's scale"
        if name in fit.parameters.learned:
            text = _spread(fit.parameters[name])
        chosen.append((name.replace("_", " ").capitalize(), text))
    if fit.chosen.length_rows:
        rows = counted(fit.chosen.length_rows, "row")
        chosen.append(("Length scales", f"The point estimates are learned from {rows}"))
    chosen.append(("Log evidence", f"{fit.chosen.log_evidence:,.1f}, at the point estimates"))

    before = []
    if not fit.chosen.rows_unread:
        before = [_predictions(fit), gp.left_out_section(fit.checked, _classes(fit))]
    after = [gp.truncation_section(fit)] if fit.n_terms else []
    if fit.has_chains:
        after.append(convergence_section(fit, fit.of_chains, method))
    else:
        after.append(gp.closed_form_section(fit.diagnosis, method, fit.is_exact))
    return before, after, chosen


@_own.register
def _online(fit: OnlinePosterior) -> tuple[Sequence[Section], Sequence[Section], Rows]:
    summary, scalars = fit.summary(), last_scalars(fit)
    chosen = [
        ("Sampler", f"{summary['sampler']}. {summary['sampler_reason']}"),
        ("Neurons", f"{summary['n_neurons']:,}"),
        ("Scaling window", counted(fit.skipped, "row")),
        *((f"Learned {name}", _spread(draws)) for name, draws in scalars.items()),
    ]
    before = [online.forecast_calibration_section(fit.checked, fit.skipped + 1)]
    if len(fit.checked.pit):
        regret = online.regret_section(regret_against_line(fit), risk_bounds(fit, None))
        before = [prediction_section(fit.target.name, fit.checked, "Each row"), *before, regret]
    if "variation" in scalars:
        before.append(online.learned_variation_section(scalars["variation"]))
    elif len(fit.variations) > 1:
        before.append(online.variation_section(fit))
    return before, [online.particle_section(fit)], chosen


@_own.register
def _stack(fit: StackPosterior) -> tuple[Sequence[Section], Sequence[Section], Rows]:
    *members, whole = fit.standings()
    named = list(zip(fit.chosen.names, fit.members, strict=True))
    before = [
        stack.members_section(members, whole, len(fit.scored_rows), bool(fit.job.labels)),
        _predictions(fit),
        stack.held_out_section(
            fit.checked, fit.pooling.spread, bool(fit.pooling.profile), _classes(fit)
        ),
    ]
    each = [(name, member.diagnosis) for name, member in named]
    after = [stack.convergence_section(each, fit.weights, fit.diagnosis)]
    return before, after, [(name, member.job.call()) for name, member in named]


def _classes(fit: Posterior) -> list[object]:
    return fit.job.labels.classes if fit.job.labels else []


def _predicted(fit: Posterior) -> str:
    """Name what `mean_draws` are draws of."""
    if classes := _classes(fit):
        return f"P({classes[1]})" if len(classes) == 2 else "probability"
    return fit.target.name + " per exposure" * (fit.observations.exposure is not None)


def _predictions(fit: Posterior) -> Section:
    shown, which = len(fit.checked.observed), "Each row"
    if shown < fit.rows_used:
        which = f"Each of a random {shown:,} of the {fit.rows_used:,} rows"
    if classes := _classes(fit):
        return class_section(classes, fit.checked, which)
    return prediction_section(fit.target.name, fit.checked, which)


def _lengths(fit: ChainedPosterior) -> tuple[str, str]:
    return "Each chain", f"{fit.record.warmup:,} warm-up steps and {fit.record.draws:,} draws"


def _spread(draws: np.ndarray) -> str:
    median, lower, upper = map(number, np.quantile(draws, [0.5, 0.05, 0.95]))
    return f"{median} (90%: {lower} to {upper}), on the model's scale"
