"""The first screen: how well the fit predicts beside simpler ones, and what matters most."""

from dataclasses import replace

import numpy as np

from pystan_mix.core.held_out import Checked
from pystan_mix.effects.overview import Overview
from pystan_mix.report.canvas import label
from pystan_mix.report.effects import size
from pystan_mix.report.page import Beside, Section, Table
from pystan_mix.verdict.yardstick import Yardstick
from pystan_mix.words import number

_MOST_NAMED = 5


def brief_section(
    predicted: str, checked: Checked, others: dict[str, Yardstick], found: Overview
) -> Section:
    """`predicted` names what the importances are sizes of."""
    tables = [_scores(checked, others)] if len(checked.rows) else []
    if len(top := found.importance.head(_MOST_NAMED)):
        rows = [
            (label(name, 60), size(mean), f"{size(low)}\xa0to\xa0{size(high)}")
            for name, mean, low, high in top.itertuples()
        ]
        note = f"How far each typically moves {label(predicted, 80)}."
        tables.append(Table(("What matters most", "Size", "90% interval"), rows, note))
    return Section("In brief", [Beside(tables)])


def _scores(checked: Checked, others: dict[str, Yardstick]) -> Table:
    y, labels = checked.observed, checked.probabilities is not None

    def row(name: str, each: Yardstick) -> tuple[str, str, str]:
        score = f"{each.log_density.mean():.3f}"
        if each.probabilities is not None:
            return name, f"{np.mean(each.probabilities.argmax(axis=1) == y):.1%}", score
        return name, number(replace(checked, mean=each.mean).errors()[0]), score

    rows = [row("This fit", Yardstick(checked.log_density, checked.mean, checked.probabilities))]
    rows += [row(f"The {name}", each) for name, each in reversed(others.items())]
    if not others:  # as with groups or time order, where leaving out single rows would flatter them
        commonest = np.unique(y, return_counts=True)[1].max() / len(y)
        rows.append(
            ("The constant", f"{commonest:.1%}" if labels else number(checked.errors()[1]), "–")
        )
    note = "A higher log score is better."
    if not labels:
        which = "" if checked.censored is None else " of uncensored rows"
        note = f"The error is the RMSE{which}. {note}"
    header = ("On held-out rows", "Class is right" if labels else "Typical error", "Log score")
    return Table(header, rows, note)
