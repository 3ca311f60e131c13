"""The first screen: how well the fit predicts beside simpler ones, and what matters most."""

from dataclasses import replace

import numpy as np

from pystan_mix.core.held_out import Checked
from pystan_mix.diagnostics.survival import concordance
from pystan_mix.effects.overview import Overview
from pystan_mix.report.canvas import label
from pystan_mix.report.effects import size
from pystan_mix.report.page import Beside, Block, Section, Table
from pystan_mix.verdict.yardstick import Yardstick
from pystan_mix.words import number

_CONSTANT = "The constant"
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
        rows.append((label(name, 60), size(mean), interval))
    note = f"How far each typically moves {label(predicted, 80)}."
    return Table(("What matters most", "Size", "90% interval"), rows, note)


def _scores_table(checked: Checked, yardsticks: dict[str, Yardstick]) -> Table:
    this_fit = Yardstick(checked.log_density, checked.mean, checked.probabilities)
    rows = [_scores_row("This fit", this_fit, checked)]
    for name, yardstick in reversed(yardsticks.items()):
        rows.append(_scores_row(_as_heading(name), yardstick, checked))
    # There are none where groups are held out, since leaving out single rows would flatter them.
    if not yardsticks:
        rows.append((_CONSTANT, _constant_figure(checked), "–"))

    note = "A higher log score is better."
    if checked.probabilities is not None:
        return Table(("On held-out rows", "Class is right", "Log score"), rows, note)
    if checked.rows.follow_up is not None:
        order = "The concordance is the share of pairs of rows that are predicted in order."
        return Table(("On held-out rows", "Concordance", "Log score"), rows, f"{order} {note}")
    error = "the RMSE" if checked.censored is None else "the RMSE of uncensored rows"
    header = ("On held-out rows", "Typical error", "Log score")
    return Table(header, rows, f"The error is {error}. {note}")


def _as_heading(name: str) -> str:
    """Return "The constant", "The last value" or "Last season's values"."""
    needs_article = not name.startswith(("the ", "last "))
    return f"The {name}" if needs_article else name.capitalize()


def _scores_row(name: str, forecasts: Yardstick, checked: Checked) -> tuple[str, str, str]:
    """Score forecasts of the checked rows: by accuracy, concordance or RMSE, and by log score."""
    log_score = f"{forecasts.log_density.mean():.3f}"
    if np.isnan(forecasts.log_density).all():
        log_score = "–"  # A value that is merely repeated has no density.
    if forecasts.probabilities is not None:
        accuracy = np.mean(forecasts.probabilities.argmax(axis=1) == checked.observed)
        return name, f"{accuracy:.1%}", log_score
    if checked.rows.follow_up is not None:
        # A long time that is left out lowers the constant's forecast, which is no ranking.
        return (
            name,
            _order_figure(checked, None if name == _CONSTANT else forecasts.mean),
            log_score,
        )
    rmse, _ = replace(checked, mean=forecasts.mean).errors()
    return name, number(rmse), log_score


def _order_figure(checked: Checked, means: np.ndarray | None) -> str:
    """Return the concordance of some forecasts or, without any, of equal ones."""
    share = concordance(checked.rows, np.zeros(len(checked.rows)) if means is None else means)
    return "–" if np.isnan(share) else f"{share:.1%}"


def _constant_figure(checked: Checked) -> str:
    """Return the first figure of always predicting the commonest class, or the average."""
    if checked.probabilities is not None:
        _, counts = np.unique(checked.observed, return_counts=True)
        return f"{counts.max() / len(checked.observed):.1%}"
    if checked.rows.follow_up is not None:
        return _order_figure(checked, None)
    _, constant_rmse = checked.errors()
    return number(constant_rmse)
