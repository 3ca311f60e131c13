"""The section on the log-concavity claims."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from pystan_mix.network.audit.results import Audit
from pystan_mix.network.coupling.curvature import Curvature, format_ratio
from pystan_mix.network.coupling.spectrum import Bounds
from pystan_mix.report.canvas import BLUE, GREEN, GREY, RED, picture
from pystan_mix.report.page import Block, Bullets, Gallery, Section, Table, Verdict
from pystan_mix.words import counted, format_rhat, number

_QUESTION = "Does the sampling theory cover this fit?"


def audit_section(audit: Audit) -> Section:
    """Show what the audit measured, and what is proved, only observed and not known."""
    blocks: list[Block] = [
        "McDonald and Barron add a variable ξ so that the weights given ξ, and ξ itself, "
        "each have a single, well-rounded peak: they are log-concave. Then sampling is provably "
        "quick. The posterior is the same whether or not that holds."
    ]
    if audit.curvatures:
        ratios = [check.covariance_ratio for check in audit.inner]
        pictures = [
            picture(
                partial(_draw_against_one, audit.curvatures, "curvature ratio T"),
                "T with its bounds at each ξ tried. Log-concavity needs T ≤ 1. Green holds, "
                "blue is undecided and red is violated.",
            ),
            picture(
                partial(_draw_against_one, ratios, "variance given ξ / prior's"),
                "The weights' largest variance given ξ, over the prior's. The paper conjectures at "
                "most 1, or failing that some constant.",
            ),
        ]
        blocks += [Gallery(pictures), _table(audit)]
    else:
        blocks.append(
            "No ξ was tried. Call audit() before report(), with time enough, to add them."
        )
    blocks += [
        Bullets("Proved for this fit", audit.proved),
        Bullets("Only observed", audit.observed),
        Bullets("Not known", audit.unknown),
    ]
    if audit.verdict == "violated":
        blocks.append(
            "The audit found a violation of log-concavity, so the paper's guarantee of quick "
            "mixing fails here. Go by R-hat and ESS alone. To look for a setting where it holds, "
            "keep rho='certified' and try more neurons or a smaller gain."
        )
    return Section("The log-concavity audit", blocks, _verdict(audit))


def _verdict(audit: Audit) -> Verdict:
    reassurance = "The verdict on the predictions does not depend on it."
    if audit.verdict == "proved":
        detail = "Both halves of the coupling are log-concave."
        return Verdict(_QUESTION, "good", "Yes, proved", detail, decisive=False)
    if audit.verdict == "violated":
        detail = f"Log-concavity was seen to fail, as it does on most real tables. {reassurance}"
        return Verdict(_QUESTION, "bad", "No, violated", detail, decisive=False)
    detail = f"{audit.caution} {reassurance}"
    if audit.curvatures:
        detail = f"No violation found at {counted(len(audit.curvatures), 'value')} of ξ. {detail}"
    return Verdict(_QUESTION, "unknown", "Not proved", detail, decisive=False)


def _table(audit: Audit) -> Table:
    """Return a row for each value of ξ that was tried."""
    header = ("ξ", "ρ", "T (bounds)", "T ≤ 1", "Top Hessian eigenvalue", "Inner R-hat", "Inner ESS")
    rows = []
    points = zip(audit.curvatures, audit.inner, strict=True)
    for place, (curvature, check) in enumerate(points, start=1):
        interval = f"{format_ratio(curvature.lower)} to {format_ratio(curvature.upper)}"
        row = (
            str(place),
            number(check.rho),
            f"{format_ratio(curvature.estimate)} ({interval})",
            curvature.verdict,
            number(check.conditional_hessian),
            format_rhat(check.mixing.rhat),
            number(check.mixing.ess),
        )
        rows.append(row)
    return Table(header, rows)


def _draw_against_one(ratios: Sequence[Curvature | Bounds], name: str, axes: Axes) -> None:
    """Draw each ratio with its bounds, against the limit of 1 that it should stay under."""
    places = np.arange(1, len(ratios) + 1)
    estimates = [ratio.estimate for ratio in ratios]
    lowers = [ratio.lower for ratio in ratios]
    uppers = [ratio.upper for ratio in ratios]
    colours = [_colour(ratio) for ratio in ratios]
    axes.axhline(1, color=GREY, linestyle="--", linewidth=1)
    axes.vlines(places, lowers, uppers, colours, linewidth=2)
    axes.scatter(places, estimates, c=colours, s=28, zorder=3)
    # Unmixed chains give an upper bound that would flatten the rest.
    top = min(max(uppers), 3 * max(1, *estimates))
    low = min(*lowers, 1)
    high = max(top, 1)
    axes.set(xlabel="ξ tried", ylabel=name, xlim=(0.5, len(ratios) + 0.5))
    axes.set_ylim(max(low - (high - low) / 10, 0), high + (high - low) / 10)
    axes.locator_params("x", integer=True)


def _colour(ratio: Curvature | Bounds) -> str:
    """Return green if the limit of 1 holds, red if it is violated, and blue if undecided."""
    if ratio.upper < 1:
        return GREEN
    if ratio.lower > 1:
        return RED
    return BLUE
