"""The first screen: how well the fit predicts beside simpler ones, and what matters most."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pystan_mix.core.held_out import Checked
from pystan_mix.diagnostics.ranking import has_rare_class, ranking_scores
from pystan_mix.diagnostics.survival import concordance
from pystan_mix.effects.overview import Overview
from pystan_mix.report.canvas import label
from pystan_mix.report.effects import size
from pystan_mix.report.page import Beside, Block, Section, Table
from pystan_mix.verdict.yardstick import Yardstick
from pystan_mix.words import number

_MOST_NAMED = 5  # The section on effects ranks the rest.


def brief_section(
    predicted: str,
    checked: Checked,
    yardsticks: dict[str, Yardstick],
    overview: Overview,
    scope: str = "",
) -> Section:
    """Set the scores beside the importances, which are sizes of what `predicted` names.

    `scope` says which new rows the scores speak for, unless those are simply any.
    """
    tables = []
    if len(checked.rows):
        tables.append(_scores_table(checked, yardsticks))
    if len(overview.importance):
        tables.append(_importance_table(predicted, overview))
    blocks: list[Block] = [Beside(tables)]
    if scope:
        blocks.append(scope)
    return Section("In brief", blocks)


def _importance_table(predicted: str, overview: Overview) -> Table:
    rows = []
    for name, mean, lower, upper in overview.importance.head(_MOST_NAMED).itertuples():
        # No-break spaces keep an interval on one line.
        interval = f"{size(lower)}\xa0to\xa0{size(upper)}"
        rows.append((label(name, 120), size(mean), interval))
    note = f"How far each typically moves {label(predicted, 80)}."
    return Table(("What matters most", "Size", "90% interval"), rows, note)


class _Measure(NamedTuple):
    """The figure that stands before the log score."""

    heading: str
    note: str
    of: Callable[[Yardstick | None], str]  # of some forecasts, or else of the best constant one


def _scores_table(checked: Checked, yardsticks: dict[str, Yardstick]) -> Table:
    measure = _measure(checked)
    this_fit = Yardstick(checked.log_density, checked.mean, checked.probabilities)
    rows = [("This fit", measure.of(this_fit), _log_score(this_fit))]
    for name, yardstick in reversed(yardsticks.items()):
        # A row that is left out moves a constant away from itself, which would pass for a ranking.
        figure = measure.of(None if name == "constant" else yardstick)
        rows.append((_as_heading(name), figure, _log_score(yardstick)))
    # There are none where groups are held out, since leaving out single rows would flatter them.
    if not yardsticks:
        rows.append(("The constant", measure.of(None), "–"))
    header = ("On held-out rows", measure.heading, "Log score")
    return Table(header, rows, f"{measure.note} A higher log score is better.".lstrip())


def _as_heading(name: str) -> str:
    """Return "The constant", "The last value" or "Last season's values"."""
    needs_article = not name.startswith(("the ", "last "))
    return f"The {name}" if needs_article else name.capitalize()


def _log_score(forecasts: Yardstick) -> str:
    """A value that is merely repeated has no density."""
    return "–" if np.isnan(forecasts.log_density).all() else f"{forecasts.log_density.mean():.3f}"


def _measure(checked: Checked) -> _Measure:
    """Return the one that suits the kind of target."""
    y = checked.observed

    def accuracy(forecasts: Any) -> str:
        commonest = np.bincount(y.astype(int)).argmax()
        named = commonest if forecasts is None else forecasts.probabilities.argmax(axis=1)
        return f"{np.mean(named == y):.1%}"

    def area(forecasts: Any) -> str:
        return (
            f"{0.5 if forecasts is None else ranking_scores(y, forecasts.probabilities)['auc']:.3f}"
        )

    def order(forecasts: Any) -> str:
        share = concordance(checked.rows, 0 * y if forecasts is None else forecasts.mean)
        return "–" if np.isnan(share) else f"{share:.1%}"

    def error(forecasts: Any) -> str:
        if forecasts is None:
            return number(checked.errors()[1])
        return number(replace(checked, mean=forecasts.mean).errors()[0])

    if has_rare_class(y, checked.probabilities):
        return _Measure("AUC", "The AUC is the chance of ranking a rare row above another.", area)
    if checked.probabilities is not None:
        return _Measure("Class is right", "", accuracy)
    if checked.rows.follow_up is not None:
        note = "The concordance is the share of pairs of rows that are predicted in order."
        return _Measure("Concordance", note, order)
    which = "" if checked.censored is None else " of uncensored rows"
    return _Measure("Typical error", f"The error is the RMSE{which}.", error)
