"""The section on the formula and its coefficients."""

import pandas as pd

from pystan_mix.core.family import REAL
from pystan_mix.core.held_out import LEVEL
from pystan_mix.core.posterior import Posterior
from pystan_mix.formula.statement import Formula, written
from pystan_mix.report.canvas import label
from pystan_mix.report.page import Code, Section, Table
from pystan_mix.report.privacy import LabelMask
from pystan_mix.words import counted, to_precision

_MOST_LISTED = 60  # So many coefficients fill two screens.
_LONGEST_FORMULA = 4000


def stated_formula(fit: Posterior) -> str | None:
    """Return the fit's whole formula, or None if it is only the flexible function."""
    formula = fit.chosen.formula
    return None if formula == str(Formula()) else formula


def formula_section(fit: Posterior, coefficients: pd.DataFrame) -> Section:
    """Show the formula, and those of its coefficients that name no private label."""
    formula = f"{written(fit.target.name)} ~ {fit.chosen.formula}"
    text = f"The coefficients are {link_scale(fit)}, for one unit of each column."
    if fit.encoder.width:
        text += " The flexible function, f, has none, and the intercept includes its average."

    mask = LabelMask(fit.encoder)
    public = coefficients[[not mask.is_needed_in(name) for name in coefficients.index]]
    notes = []
    if len(public) < len(coefficients):
        withheld = counted(len(coefficients) - len(public), "coefficient")
        notes.append(f"Left out for naming an ID: {withheld}.")
    if len(public) > _MOST_LISTED:
        notes.append(f"The first {_MOST_LISTED} of {len(public):,} are listed.")
    if notes:
        notes.append("The coefficients command prints them all.")
    table = estimates_table("Coefficient", public.head(_MOST_LISTED), " ".join(notes))
    return Section("The formula", [Code(label(formula, _LONGEST_FORMULA)), text, table])


def link_scale(fit: Posterior) -> str:
    """Say on which scale the terms add up, as in "on the log scale"."""
    labels = fit.job.labels
    if labels and len(labels.classes) == 2:
        return f"in log odds of {label(labels.classes[1], 80)}"
    support = fit.family.support
    if support.multiplicative:
        return "on the log scale"
    if support != REAL:  # labels, proportions and successes
        return "on the scale of log odds"
    return f"in the units of {label(fit.target.name, 80)}"


def estimates_table(heading: str, estimates: pd.DataFrame, note: str = "") -> Table:
    """Write out a table of mean, sd, lower and upper."""
    rows = []
    for name, *figures in estimates[["mean", "sd", "lower", "upper"]].itertuples():
        mean, sd, lower, upper = (to_precision(figure, figures[1]) for figure in figures)
        # No-break spaces keep an interval on one line.
        rows.append((label(name, 200), mean, sd, f"{lower}\xa0to\xa0{upper}"))
    return Table((heading, "Mean", "Sd", f"{LEVEL:.0%} interval"), rows, note)
