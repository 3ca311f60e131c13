"""Sections that only a stack has: its members side by side."""

import textwrap
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes

from pystan_mix.core.findings import Diagnosis
from pystan_mix.core.held_out import LEVEL, Checked
from pystan_mix.core.rows import Rows
from pystan_mix.report.canvas import BLUE, GREY, label, picture
from pystan_mix.report.page import (
    Block,
    Bullets,
    Gallery,
    Picture,
    Section,
    Table,
    converged_verdict,
)
from pystan_mix.report.predictions import calibration_picture, calibration_verdict
from pystan_mix.stack.posterior import Standing
from pystan_mix.words import counted, format_ess, format_rhat, number

# A member's name is cut to this many characters in a table, and to fewer in a sentence.
_LONGEST_IN_TABLE = 200
_LONGEST_IN_SENTENCE = 60


def members_section(
    members: Sequence[Standing], stack: Standing, rows: Rows, labels: bool
) -> Section:
    """Compare the members with each other and with their mixture, on the held-out `rows`."""
    n_rows = len(rows)
    has_shape_weights = any(member.weight != member.shape_weight for member in members)
    text = (
        f"The weights make the mixture that best forecasts {counted(n_rows, 'held-out row')}. Log "
        "density is per row, and higher is better. A member that is poor alone can still earn "
        "weight, if it is right where the others are wrong."
    )
    if has_shape_weights:
        text += (
            " Student's t, the log-normal and the Weibull can miss the mean, so such a member "
            "gives only the shape of the intervals about the other members' mean."
        )
    if any(not (member.weight or member.shape_weight) for member in members):
        text += " Trees have no weight unless they clearly gain, since they have no posterior."
    columns = _score_columns([*members, stack], has_shape_weights=has_shape_weights)
    # Labels have no errors or intervals, and censored rows have no errors.
    if labels or rows.censored is not None:
        del columns["RMSE"]
    if labels:
        del columns["90% coverage"]
    table = Table(list(columns), list(zip(*columns.values(), strict=True)))
    return Section("The members", [text, table, Gallery(_member_pictures(members, stack))])


def _score_columns(scores: Sequence[Standing], *, has_shape_weights: bool) -> dict[str, list[str]]:
    """Return the table's columns, with a row for each score."""
    columns = {"Member": [label(score.name, _LONGEST_IN_TABLE) for score in scores]}
    weights = [f"{score.weight:.0%}" for score in scores]
    if has_shape_weights:
        columns["Weight in the mean"] = weights
        columns["Weight in the shape"] = [f"{score.shape_weight:.0%}" for score in scores]
    else:
        columns["Weight"] = weights
    columns["Log density"] = [f"{score.log_density:.3f}" for score in scores]
    columns["RMSE"] = [number(score.rmse) for score in scores]
    columns[f"{LEVEL:.0%} coverage"] = [f"{score.coverage:.0%}" for score in scores]
    columns["Held out by"] = [score.validation for score in scores]
    return columns


def _member_pictures(members: Sequence[Standing], stack: Standing) -> list[Picture]:
    """Draw each member's weight, and how far it falls short of the stack when it is alone."""
    names = [textwrap.fill(label(member.name, _LONGEST_IN_TABLE), 24) for member in members]
    places = range(len(members))

    def draw_weights(axes: Axes) -> None:
        axes.barh(places, [100 * member.weight for member in members], color=BLUE)
        axes.set(xlabel="weight (%)", xlim=(0, 100), yticks=places, yticklabels=names)
        axes.invert_yaxis()

    def draw_gaps(axes: Axes) -> None:
        gaps = [member.log_density - stack.log_density for member in members]
        margins = [2 * member.gap_error for member in members]
        axes.axvline(0, color=GREY, linewidth=1)
        axes.errorbar(gaps, places, xerr=margins, fmt="o")
        axes.set(xlabel="log density, less the stack's", yticks=places, yticklabels=names)
        axes.set_ylim(len(members) - 0.5, -0.5)

    most_lines = max(name.count("\n") + 1 for name in names)
    height = 1.2 + 0.2 * max(most_lines, 2) * len(members)
    return [
        picture(draw_weights, "Each member's share of every prediction.", height),
        picture(draw_gaps, "Each member alone, within two standard errors.", height),
    ]


def held_out_section(
    checked: Checked, spread: float, varies: bool, classes: Sequence[object]
) -> Section:
    """Show the PIT values of the mixture's held-out forecasts.

    `spread` is the factor by which the mixture was stretched, and `varies` says whether the
    stretch also depends on the prediction.
    """
    calibration = checked.calibration
    summary = calibration.summary
    if spread != 1:
        what = "log odds are divided" if len(classes) else "spread about its mean is multiplied"
        summary += f" The mixture's {what} by {spread:.2f}."
    if varies:
        summary += " Its intervals also widen and narrow with the prediction."
    caveat = (
        "Each fold is pooled with the weights and the spread that the other folds chose. A fold's "
        "fit has fewer rows than the member itself, so its errors are larger."
    )
    pictures = Gallery([calibration_picture(checked, classes, "Held-out PIT")])
    blocks: list[Block] = [summary, caveat, pictures]
    return Section("Calibration", blocks, calibration_verdict(calibration, classes))


def convergence_section(
    members: Sequence[tuple[str, Diagnosis]], weights: np.ndarray, stack: Diagnosis
) -> Section:
    """List the members' verdicts. Each of `members` is a name and that member's diagnosis."""
    rows = [_convergence_row(name, diagnosis) for name, diagnosis in members]
    blocks: list[Block] = [Table(("Member", "Converged", "Worst R-hat", "Least ESS"), rows)]
    if not stack.converged:
        blocks.append(
            "A member whose chains disagree is an ensemble of networks, and not a posterior. Its "
            "weight and the calibration above come from held-out rows, so they do not assume "
            "convergence."
        )
    blocks.append(Bullets("Notes", stack.notes))
    detail = _convergence_detail(members, weights)
    verdict = converged_verdict("Did every member converge?", stack.converged, detail)
    if stack.has_no_chains:
        verdict = replace(verdict, answer="No chains to converge", decisive=False)
    return Section("Convergence", blocks, verdict)


def _convergence_row(name: str, diagnosis: Diagnosis) -> list[str]:
    row = [label(name, _LONGEST_IN_TABLE), "yes" if diagnosis.converged else "NO"]
    if diagnosis.has_no_chains:
        return [*row, "no chains", "no chains"]
    return [*row, format_rhat(diagnosis.max_rhat), format_ess(diagnosis.min_ess)]


def _convergence_detail(members: Sequence[tuple[str, Diagnosis]], weights: np.ndarray) -> str:
    """Say how many members converged and with how much weight, and name those that did not."""
    converged = np.array([diagnosis.converged for _, diagnosis in members])
    converged_weight = weights[converged].sum()
    detail = f"{converged.sum()} of {len(members)} did, with {converged_weight:.0%} of the weight."

    n_without_chains = sum(diagnosis.has_no_chains for _, diagnosis in members)
    if n_without_chains:
        detail += f" That counts {n_without_chains} with no chains."

    unconverged = [name for name, diagnosis in members if not diagnosis.converged]
    listed = "; ".join(label(name, _LONGEST_IN_SENTENCE) for name in unconverged)
    if listed:
        detail += f" The rest are ensembles, so effects are less sure: {listed}."
    return detail
