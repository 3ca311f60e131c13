"""Which sections each model's report has, and in what order."""

import os
from dataclasses import dataclass
from functools import singledispatch
from html import escape
from typing import NamedTuple

import numpy as np

from pystan_mix.chains.posterior import ChainedPosterior
from pystan_mix.core.held_out import LEVEL
from pystan_mix.core.posterior import Posterior
from pystan_mix.effects.coefficients import coefficients, grouping_names
from pystan_mix.effects.estimands import name_of_effects
from pystan_mix.effects.overview import overview
from pystan_mix.gp.posterior import GPPosterior
from pystan_mix.network.audit.measure import unmeasured_audit
from pystan_mix.network.posterior import NetworkPosterior
from pystan_mix.online.posterior import OnlinePosterior
from pystan_mix.online.regret import last_scalars, regret_against_line, risk_bounds
from pystan_mix.report import gp, online, stack
from pystan_mix.report.audit import audit_section
from pystan_mix.report.brief import brief_section
from pystan_mix.report.canvas import label
from pystan_mix.report.chains import convergence_section
from pystan_mix.report.effects import effects_section, effects_verdict
from pystan_mix.report.forecast import forecast_section, has_time
from pystan_mix.report.formula import formula_section, stated_formula
from pystan_mix.report.groups import groups_section
from pystan_mix.report.inputs import columns_section, rows_in_words
from pystan_mix.report.labels import class_section
from pystan_mix.report.page import Section, Table, render
from pystan_mix.report.predictions import calibration_section, prediction_section
from pystan_mix.report.privacy import LabelMask
from pystan_mix.report.survival import survival_section
from pystan_mix.stack.posterior import StackPosterior
from pystan_mix.storage.files import replacing
from pystan_mix.verdict.checks import evidence
from pystan_mix.verdict.judge import judged
from pystan_mix.verdict.scope import scope_of
from pystan_mix.words import counted, number

Setting = tuple[str, str]  # a name and its value, in the table "To repeat this fit"


class Sections(NamedTuple):
    """A whole report's, in order."""

    body: list[Section]
    appendix: list[Section]


class _ModelPart(NamedTuple):
    """What one model adds to the sections that every report has."""

    body: list[Section]
    appendix: list[Section]
    settings: list[Setting]  # those that the fit settled by itself


@dataclass(frozen=True, repr=False)
class Shown:
    """A page that a notebook displays."""

    html: str

    def _repr_html_(self) -> str:
        """The frame keeps the page's style from the notebook's, and lets nothing in it run."""
        frame = 'sandbox title="Report" style="width: 100%; height: 48rem; border: 0"'
        return f'<iframe {frame} srcdoc="{escape(self.html)}"></iframe>'

    def __repr__(self) -> str:
        return "<A report, which a notebook would show. To write it, give report() a path.>"


def write_report(fit: Posterior, path: str | os.PathLike[str]) -> None:
    """Write the page, atomically."""
    with replacing(path) as draft:
        draft.write_text(page_of(fit), "utf-8")


def page_of(fit: Posterior) -> str:
    """Return the page as HTML."""
    title = f"Predicting {fit.target.name}"
    diagnosis = judged(fit, fit.diagnosis)
    body, appendix = sections(fit)
    return render(title, _subtitle(fit), diagnosis, body, appendix, LabelMask(fit.encoder))


def _subtitle(fit: Posterior) -> str:
    n_inputs = sum(column.kind not in ("dropped", "groups") for column in fit.encoder.columns)
    groupings = [column.name for column in fit.encoder.columns if column.kind == "groups"]
    subtitle = (
        f"{fit.title}{fit.family_words}, fitted to {counted(fit.rows_used, 'row')} and "
        f"{counted(n_inputs, 'input')}"
    )
    if groupings:
        subtitle += f", in groups by {label(', '.join(groupings), 200)}"
    for heading, text in rows_in_words(fit).items():
        subtitle += f". {heading}: {text}"
    return subtitle


def sections(fit: Posterior) -> Sections:
    """Return the body and the appendix. Each model has its own checks, chains and theory."""
    model_part = _model_part(fit)
    inputs_overview = overview(fit)
    yardsticks = evidence(fit).yardsticks if fit.finished else {}
    predicted = name_of_effects(fit)
    has_groups = bool(grouping_names(fit))
    card = effects_verdict(inputs_overview, judged(fit, fit.diagnosis))
    body = [
        brief_section(predicted, fit.checked, yardsticks, inputs_overview, scope_of(fit, {})),
        *_formula_sections(fit, predicted),
        effects_section(predicted, inputs_overview, card, has_groups=has_groups),
        *model_part.body,
        columns_section(fit),
    ]
    appendix = [*model_part.appendix, _repeat_section(fit, model_part.settings)]
    return Sections(body, appendix)


def _formula_sections(fit: Posterior, predicted: str) -> list[Section]:
    """Return whichever the fit has of a forecast, coefficients and groups."""
    if not stated_formula(fit):
        return []
    found = []
    if has_time(fit):
        found.append(forecast_section(fit, predicted))
    table = coefficients(fit, LEVEL)
    found.append(formula_section(fit, table))
    if grouping_names(fit):
        found.append(groups_section(fit, table))
    return found


def _repeat_section(fit: Posterior, model_settings: list[Setting]) -> Section:
    job = fit.job
    settings = [("Estimator", job.call()), ("Seed", str(job.seed))]
    if fit.chosen.family_reason:
        settings.append(("Family", f"{fit.family.label}. {fit.chosen.family_reason}"))
    settings += model_settings
    versions = ", ".join(f"{name} {version}" for name, version in job.versions.items())
    settings.append(("Versions", versions))
    text = "The same table, settings and versions give the same fit on the same kind of processor."
    return Section("To repeat this fit", [text, Table(("Setting", "Value"), settings)])


@singledispatch
def _model_part(fit: Posterior) -> _ModelPart:
    """Call whichever of the functions below is registered for the fit's class."""
    raise NotImplementedError


@_model_part.register
def _network_part(fit: NetworkPosterior) -> _ModelPart:
    sampler = fit.chosen.sampler
    settings = [
        ("Sampler", f"{sampler}. {fit.chosen.sampler_reason}"),
        ("Neurons", f"{fit.chosen.n_neurons:,}"),
        _chain_lengths(fit),
    ]
    if fit.network.couples:
        settings.append(("Largest ρ", number(fit.chosen.rho)))
    for name, draws in fit.identified().items():
        is_scalar = draws.ndim == 2  # Its only axes are the chain and the draw.
        if is_scalar and not _is_of_stated_term(name):
            settings.append((f"Learned {name}", _median_and_interval(draws)))

    introduction = f"The posterior was sampled by the {sampler} sampler."
    sampling = [convergence_section(fit, fit.diagnosis, introduction)]
    if fit.network.couples:
        sampling.append(audit_section(fit.audit or unmeasured_audit(fit.for_audit())))
    checks = [_predictions(fit), calibration_section(fit.checked, _classes(fit))]
    if sampler == "direct":
        return _ModelPart(body=checks, appendix=sampling, settings=settings)
    # In a coupled fit the chains and the theory are the point, and no appendix.
    return _ModelPart(body=checks + sampling, appendix=[], settings=settings)


@_model_part.register
def _gp_part(fit: GPPosterior) -> _ModelPart:
    method = fit.method_in_words()
    settings = [("Method", method)]
    if fit.has_chains:
        settings.append(_chain_lengths(fit))
    for name, estimate in fit.solver.estimates.items():
        if _is_of_stated_term(name):
            continue
        if name in fit.parameters.learned:
            text = _median_and_interval(fit.parameters[name])
        else:
            text = f"{number(estimate)}, on the model's scale"
        settings.append((name.replace("_", " ").capitalize(), text))
    if fit.chosen.length_rows:
        rows = counted(fit.chosen.length_rows, "row")
        settings.append(("Length scales", f"The point estimates are learned from {rows}"))
    settings.append(("Log evidence", f"{fit.chosen.log_evidence:,.1f}, at the point estimates"))

    body = []
    if not fit.chosen.rows_unread:
        calibration = gp.left_out_section(fit.checked, _classes(fit), singly=fit.checks_single_rows)
        body = [_predictions(fit), calibration]
    appendix = []
    if fit.n_terms:
        appendix.append(gp.truncation_section(fit))
    if fit.has_chains:
        appendix.append(convergence_section(fit, fit.of_chains, method))
    else:
        appendix.append(gp.closed_form_section(fit))
    return _ModelPart(body, appendix, settings)


@_model_part.register
def _online_part(fit: OnlinePosterior) -> _ModelPart:
    summary = fit.summary()
    learned = last_scalars(fit)
    settings = [
        ("Sampler", f"{summary['sampler']}. {summary['sampler_reason']}"),
        ("Neurons", f"{summary['n_neurons']:,}"),
        ("Scaling window", counted(fit.skipped, "row")),
    ]
    for name, draws in learned.items():
        settings.append((f"Learned {name}", _median_and_interval(draws)))

    calibration = online.forecast_calibration_section(fit.checked, first_row=fit.skipped + 1)
    if len(fit.checked.pit):
        regret = online.regret_section(regret_against_line(fit), risk_bounds(fit, noise=None))
        body = [prediction_section(fit.target.name, fit.checked, "Each row"), calibration, regret]
    else:
        body = [calibration]  # It says that there are no forecasts yet.
    if "variation" in learned:
        body.append(online.learned_variation_section(learned["variation"]))
    elif len(fit.variations) > 1:
        body.append(online.variation_section(fit))
    return _ModelPart(body, [online.particle_section(fit)], settings)


@_model_part.register
def _stack_part(fit: StackPosterior) -> _ModelPart:
    *member_standings, stack_standing = fit.standings()
    pooling = fit.pooling
    has_labels = bool(fit.job.labels)
    body = [
        stack.members_section(member_standings, stack_standing, fit.scored_rows, has_labels),
        _predictions(fit),
        stack.held_out_section(fit.checked, pooling.spread, bool(pooling.profile), _classes(fit)),
    ]
    named_members = list(zip(fit.chosen.names, fit.members, strict=True))
    diagnoses = [(name, member.diagnosis) for name, member in named_members]
    appendix = [stack.convergence_section(diagnoses, fit.weights, fit.diagnosis)]
    settings = [(name, member.job.call()) for name, member in named_members]
    return _ModelPart(body, appendix, settings)


def _is_of_stated_term(name: str) -> bool:
    """Such a parameter, as in "sd(subject)", is among the coefficients, in the table's units."""
    return "(" in name


def _classes(fit: Posterior) -> list[object]:
    return fit.job.labels.classes if fit.job.labels else []


def _predictions(fit: Posterior) -> Section:
    """Set the checked rows beside their forecasts, as numbers, classes or survival curves."""
    n_checked = len(fit.checked.observed)
    which_rows = "Each row"
    if fit.chosen.held_out_by == "time":
        which_rows = f"Each of {n_checked:,} of the later rows"
    elif n_checked < fit.rows_used and fit.chosen.held_out_by == "cv":
        which_rows = f"Each of {n_checked:,} of the {fit.rows_used:,} rows"
    elif n_checked < fit.rows_used:
        which_rows = f"Each of a random {n_checked:,} of the {fit.rows_used:,} rows"
    classes = _classes(fit)
    if classes:
        return class_section(classes, fit.checked, which_rows)
    horizon = fit.observations.follow_up
    if horizon is not None:
        return survival_section(fit, horizon, which_rows)
    return prediction_section(fit.target.name, fit.checked, which_rows)


def _chain_lengths(fit: ChainedPosterior) -> Setting:
    return "Each chain", f"{fit.record.warmup:,} warm-up steps and {fit.record.draws:,} draws"


def _median_and_interval(draws: np.ndarray) -> str:
    median, lower, upper = np.quantile(draws, [0.5, 0.05, 0.95])
    return f"{number(median)} (90%: {number(lower)} to {number(upper)}), on the model's scale"
