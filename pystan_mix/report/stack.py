"""Sections that only a stack has: its members side by side."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from pystan_mix.core.findings import Diagnosis
from pystan_mix.core.held_out import LEVEL, Checked
from pystan_mix.report.canvas import BLUE, GREY, label, picture, wrapped_apart
from pystan_mix.report.page import Block, Bullets, Gallery, Section, Table, converged_verdict
from pystan_mix.report.predictions import calibration_picture, calibration_verdict
from pystan_mix.stack.posterior import Standing
from pystan_mix.words import counted, format_ess, format_rhat, number


def members_section(
    members: Sequence[Standing], stack: Standing, n_rows: int, labels: bool
) -> Section:
    """Compare the members with each other and with their mixture."""
    gaps = [each.log_density - stack.log_density for each in members]
    names, places = wrapped_apart((each.name for each in members), 22), range(len(members))

    def shares(axes: Axes) -> None:
        axes.barh(places, [100 * each.weight for each in members], color=BLUE)
        axes.set(xlabel="weight (%)", xlim=(0, 100), yticks=places, yticklabels=names)
        axes.invert_yaxis()

    def shortfalls(axes: Axes) -> None:
        axes.axvline(0, color=GREY, linewidth=1)
        axes.errorbar(gaps, places, xerr=[2 * each.gap_error for each in members], fmt="o")
        axes.set(xlabel="log density, less the stack's", yticks=places, yticklabels=names)
        axes.set_ylim(len(members) - 0.5, -0.5)

    apart = any(each.weight != each.shape_weight for each in members)
    height = 1.2 + 0.4 * len(members)
    rows = [
        (
            label(each.name, 200),
            f"{each.weight:.0%}",
            *([f"{each.shape_weight:.0%}"] if apart else []),
            f"{each.log_density:.3f}",
            *([] if labels else [number(each.rmse), f"{each.coverage:.0%}"]),
            each.validation,
        )
        for each in (*members, stack)
    ]
    header = (
        "Member",
        *(["Weight in the mean", "Weight in the shape"] if apart else ["Weight"]),
        "Log density",
        *([] if labels else ["RMSE", f"{LEVEL:.0%} coverage"]),
        "Held out by",
    )
    text = (
        f"The weights make the mixture that best forecasts {counted(n_rows, 'held-out row')}. Log "
        "density is per row, and higher is better. A member that is poor alone can still earn "
        "weight, if it is right where the others are wrong."
    )
    if apart:
        text += (
            " Student's t and the log-normal discount the tail that holds the mean, so such a "
            "member gives only the shape of the intervals about the other members' mean."
        )
    pictures = [
        picture(shares, "Each member's share of every prediction.", height),
        picture(shortfalls, "Each member alone, within two standard errors.", height),
    ]
    return Section("The members", [text, Table(header, rows), Gallery(pictures)])


def held_out_section(
    checked: Checked, spread: float, varies: bool, classes: Sequence[object]
) -> Section:
    """Show the PIT values of the mixture's held-out forecasts."""
    what = "log odds are divided" if len(classes) else "spread about its mean is multiplied"
    stretched = f" The mixture's {what} by {spread:.2f}." * (spread != 1)
    stretched += " Its intervals also widen and narrow with the prediction." * varies
    caveat = (
        "Each fold is pooled with the weights and the spread that the other folds chose. A fold's "
        "fit has fewer rows and shorter chains than the member itself, so its errors are larger."
    )
    pictures, calibration = (
        Gallery([calibration_picture(checked, classes, "Held-out PIT")]),
        checked.calibration,
    )
    blocks: list[Block] = [calibration.summary + stretched, caveat, pictures]
    return Section("Calibration", blocks, calibration_verdict(calibration, classes))


def convergence_section(
    members: Sequence[tuple[str, Diagnosis]], weights: np.ndarray, stack: Diagnosis
) -> Section:
    """List the members' verdicts."""
    rows = [
        (
            label(name, 200),
            "yes" if each.converged else "NO",
            "no chains" if _chainless(each) else format_rhat(each.max_rhat),
            "no chains" if _chainless(each) else format_ess(each.min_ess),
        )
        for name, each in members
    ]
    passed = np.array([each.converged for _, each in members])
    detail = f"{passed.sum()} of {len(passed)} did, with {weights[passed].sum():.0%} of the weight."
    if closed := sum(_chainless(each) for _, each in members):
        detail += f" That counts {closed} with no chains, at point estimates."
    if others := "; ".join(label(name, 60) for name, each in members if not each.converged):
        detail += f" The rest are ensembles, so effects are less sure: {others}."
    verdict = converged_verdict("Did every member converge?", stack.converged, detail)
    text = (
        "A member whose chains disagree is an ensemble of networks, and not a posterior. Its "
        "weight and the calibration above come from held-out rows, so they do not assume "
        "convergence."
    )
    blocks: list[Block] = [
        Table(("Member", "Converged", "Worst R-hat", "Least ESS"), rows),
        *[text] * (not stack.converged),
        Bullets("Notes", stack.notes),
    ]
    return Section("Convergence", blocks, verdict)


def _chainless(member: Diagnosis) -> bool:
    return member.min_ess is None and member.converged
