"""The Gaussian process's report: the shared sections, exact leave-one-out, and the truncation."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from scipy import stats

from pystan_mix.diagnostics.calibration import LEVEL, Calibration, judge_pit
from pystan_mix.estimators import findings
from pystan_mix.estimators.chained import ChainedRegressor
from pystan_mix.gp.closed_form import Conditionals
from pystan_mix.gp.truncation import NEGLIGIBLE, SERIOUS, remarks
from pystan_mix.report import gp as pages
from pystan_mix.report.chains import convergence_section
from pystan_mix.report.page import Section, Verdict, number, status_of
from pystan_mix.report.predictions import prediction_section
from pystan_mix.theory.gp_rates import gp_assumptions
from pystan_mix.words import counted

if TYPE_CHECKING:
    from pystan_mix.gp.posterior import SummedGP

_MOST_ASSUMED_TERMS = 4096


@dataclass(frozen=True, eq=False)
class LeftOut:
    """Each kept row's normal forecast from all the other rows, in the units of y."""

    observed: np.ndarray
    mean: np.ndarray
    sd: np.ndarray
    pit: np.ndarray
    calibration: Calibration


def left_out(model: "SummedGP") -> LeftOut:
    """Leave out each kept row in closed form, which needs no importance sampling."""
    (inputs, y), target = model._training_rows, model._target
    given = Conditionals(model._spectrum, model._point[None])
    mean, sd = given.left_out(model._basis.terms(inputs), target.apply(y))
    pit = stats.norm.cdf(target.apply(y), mean, sd)
    calibration = judge_pit(pit, "left-out rows")
    if model._rows_unread:
        calibration = Calibration(None, "The intervals cannot be checked until all rows are read.")
    return LeftOut(y, target.restore(mean), target.spread * sd, pit, calibration)


def method_in_words(model: "SummedGP") -> str:
    learned = list(model._learned_scalars())
    terms = counted(model.n_terms_, "term")
    if not model._has_chains:
        return f"The closed form on {terms}, at point estimates of whatever is learned."
    if not learned:
        return f"NUTS on the coefficients of {terms}."
    return f"NUTS on the {' and the '.join(learned)}, then the coefficients of {terms} given them."


def gp_sections(model: "SummedGP") -> list[Section]:
    checks = [] if model._rows_unread else _predictive_checks(model)
    return [
        findings.columns(model),
        *checks,
        findings.effects(model),
        _truncation(model),
        _convergence(model),
        findings.settings(model, _chosen(model)),
    ]


def _predictive_checks(model: "SummedGP") -> list[Section]:
    loo, which = left_out(model), "Each row"
    if len(loo.observed) < model._rows_used:
        which = f"Each of a random {len(loo.observed):,} of the {model._rows_used:,} rows"
    how = f"{which} is predicted as if it had been left out of the fit."
    interval = np.column_stack(stats.norm.interval(LEVEL, loo.mean, loo.sd))
    density = stats.norm.logpdf(loo.observed, loo.mean, loo.sd)
    return [
        prediction_section(model._target.name, loo.observed, loo.mean, interval, how),
        pages.left_out_section(loo.pit, density, loo.calibration),
    ]


def _truncation(model: "SummedGP") -> Section:
    basis, truncation = model._basis, model.truncation_
    problems, notes = remarks(truncation, model._model)
    serious = truncation.beside_noise > SERIOUS
    answer = "No" if truncation.beside_noise <= NEGLIGIBLE else "Yes" if serious else "A little"
    verdict = Verdict(
        "Did the truncation lose anything?", status_of(not serious), answer, str(truncation), False
    )
    kept = np.square(basis.terms(model._training_rows[0])).mean(axis=1)
    names, highest = model._encoder.output_names, basis.degrees.max(axis=0).tolist()
    assumptions = None
    if basis.n_inputs == 1 and basis.n_terms <= _MOST_ASSUMED_TERMS:
        a, b = float(basis.rates[0]), basis.design_precision
        assumptions = gp_assumptions(model._rows_used, basis.n_terms, a=a, b=b)
    blocks = pages.truncation_blocks(
        [*problems, *notes, str(truncation)][0],
        1 - np.cumsum(kept),
        (model.noise_ / model.amplitude_) ** 2,
        list(zip(names, basis.length_scales.tolist(), highest, strict=True)),
        assumptions,
    )
    return Section("The truncation", blocks, verdict, problems)


def _convergence(model: "SummedGP") -> Section:
    if model._has_chains:
        of_chains = ChainedRegressor.diagnose(model)
        return convergence_section(model._monitored(), of_chains, method_in_words(model))
    diagnosis = model.diagnose()
    if diagnosis.converged:  # its problems are the truncation's
        diagnosis = replace(diagnosis, problems=())
    return pages.closed_form_section(diagnosis, method_in_words(model))


def _chosen(model: "SummedGP") -> list[tuple[str, str]]:
    record, learned = model._record, model._learned_scalars()
    chosen = [("Method", method_in_words(model))]
    if model._has_chains:
        chosen.append(("Each chain", f"{record.warmup:,} warm-up steps and {record.draws:,} draws"))
    for name, value in (("amplitude", model.amplitude_), ("noise", model.noise_)):
        text = number(value)
        if name in learned:
            median, lower, upper = map(number, np.quantile(learned[name], [0.5, 0.05, 0.95]))
            text = f"{median} (90%: {lower} to {upper})"
        chosen.append((name.capitalize(), f"{text}, on the model's scale"))
    if model._length_rows:
        rows = counted(model._length_rows, "row")
        chosen.append(("Length scales", f"The point estimates maximise the evidence of {rows}"))
    chosen.append(("Log evidence", f"{model.log_evidence_:,.1f}, at the point estimates"))
    return chosen
