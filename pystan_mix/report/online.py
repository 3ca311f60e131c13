"""Sections on a sequence of posteriors: its regret, its evidence and its forecasts."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from pystan_mix.core.held_out import LEVEL, Checked
from pystan_mix.core.priors import LOG_SD
from pystan_mix.diagnostics.calibration import inside
from pystan_mix.network.settings import PRIOR_MEDIANS
from pystan_mix.online.cloud import VARIATION
from pystan_mix.online.diagnosis import MAX_EVIDENCE_ERROR, distinct_share
from pystan_mix.online.posterior import OnlinePosterior
from pystan_mix.online.regret import Regret
from pystan_mix.report.canvas import BLUE, GREEN, GREY, ORANGE, RED, picture
from pystan_mix.report.page import (
    Block,
    Bullets,
    Gallery,
    Picture,
    Section,
    Table,
    Verdict,
    converged_verdict,
)
from pystan_mix.report.predictions import calibration_verdict, pit_picture
from pystan_mix.theory import Bound
from pystan_mix.words import number

# A curve has at most so many points, which keeps the file small.
_MOST_POINTS = 600
# A legend's column has at most so many entries, so that it is no taller than its picture.
_LEGEND_ROWS = 11
_RISK_TITLES = {
    "corollary6": "Risk of the Cesàro mean (Corollary 6)",
    "theorem11": "KL divergence of its density (Theorem 11)",
    "theorem12": "Risk under normal noise (Theorem 12)",
}


def _thinned(count: int) -> np.ndarray:
    """Return the evenly spaced positions at which a curve of so many points is drawn."""
    return np.unique(np.linspace(0, count - 1, min(count, _MOST_POINTS)).astype(int))


def _plain_ticks(axis: Axis) -> None:
    """Label a logarithmic axis without TeX, which the report's style turns off."""
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter("")


def forecast_calibration_section(checked: Checked, first_row: int) -> Section:
    """Show the PIT values of the one-step forecasts, which start at the row of that number."""
    pit = checked.pit
    blocks: list[Block] = [checked.calibration.summary]
    if len(pit):
        pictures = [pit_picture(pit, "Forecast PIT"), _running_coverage_picture(pit, first_row)]
        blocks.append(Gallery(pictures))
    verdict = calibration_verdict(checked.calibration)
    return Section("Calibration of the forecasts", blocks, verdict)


def _running_coverage_picture(pit: np.ndarray, first_row: int) -> Picture:
    # The moving window is a tenth of the rows, or 50 if that is more, but at most half of them.
    width = max(1, min(50, len(pit) // 2), len(pit) // 10)
    covered_so_far = np.r_[0, np.cumsum(inside(pit))]
    coverage = 100 * (covered_so_far[width:] - covered_so_far[:-width]) / width
    shown = _thinned(len(coverage))
    last_rows = first_row + width - 1 + shown

    def draw(axes: Axes) -> None:
        axes.axhline(100 * LEVEL, color=GREY, linewidth=1)
        axes.plot(last_rows, coverage[shown], ".-", color=BLUE, markersize=2)
        axes.set(xlabel="row", ylabel="rows inside their interval (%)")
        axes.set_ylim(min(60, coverage.min() - 2), 101)

    return picture(draw, f"Coverage of the {LEVEL:.0%} intervals over the last {width:,} rows.")


def regret_section(regret: Regret, risks: Mapping[str, Bound]) -> Section:
    """Set the running regret against the best straight line beside its bound."""
    comparison = "beats" if regret.beats_trivial else "does not beat"
    summary = (
        f"Square regret against the best straight line is {number(regret.square)} a row. The "
        f"bound is {number(regret.square_bound)}, which {comparison} the trivial "
        f"{number(regret.trivial_bound)}."
    )
    curves = regret.cumulative.iloc[_thinned(regret.rows)]
    # All the risk bounds have the same unmet conditions, and this one speaks for them.
    risk = risks["theorem11"]
    unmet_by_risks_only = [sentence for sentence in risk.unmet if sentence not in regret.unmet]
    blocks: list[Block] = [
        "Regret is the forecasts' loss, half the squared error, less that of a competitor. Here "
        "the competitor is the least-squares line through all the rows, chosen in hindsight, so a "
        f"falling curve means that the network forecasts better than that line fits. {summary}",
        Gallery([_regrets_picture(curves), _bounds_picture(curves, proved=regret.applies)]),
        _bounds_table(regret, risks),
        Bullets("Why the bounds do not apply", regret.unmet),
        Bullets("Why the risk bounds do not apply", unmet_by_risks_only),
        Bullets("What the risk bounds assume, and no fit can check", risk.assumes),
    ]
    return Section("Regret against its bound", blocks, _regret_verdict(regret, summary))


def _regret_verdict(regret: Regret, summary: str) -> Verdict:
    question = "Is the regret guaranteed?"
    if regret.unmet:
        detail = f"{summary} {regret.unmet[0]}"
        return Verdict(question, "unknown", "Not proved", detail, decisive=False)
    if regret.beats_trivial:
        return Verdict(question, "good", "Yes", summary, decisive=False)
    return Verdict(question, "unknown", "Only trivially", summary, decisive=False)


def _regrets_picture(curves: pd.DataFrame) -> Picture:
    def draw(axes: Axes) -> None:
        axes.axhline(0, color=GREY, linewidth=1)
        axes.plot(curves["randomised"], color=ORANGE, label="randomised")
        axes.plot(curves["log"], color=GREEN, label="log")
        axes.plot(curves["square"], color=BLUE, label="square")
        axes.set(xlabel="row", ylabel="cumulative regret")
        axes.legend()

    return picture(draw, "The three regrets, summed over the rows so far.")


def _bounds_picture(curves: pd.DataFrame, proved: bool) -> Picture:
    def draw(axes: Axes) -> None:
        axes.plot(curves["trivial_bound"], color=GREY, linestyle=":", label="trivial bound")
        axes.plot(curves["square_bound"], color=BLUE, linestyle="--", label="Theorem 9")
        axes.plot(curves["square"], color=BLUE, label="square")
        axes.plot(curves["log_bound"], color=GREEN, linestyle="--", label="Theorem 8")
        axes.plot(curves["log"], color=GREEN, label="log")
        # The scale is linear as far as the regrets go, since they may have either sign.
        largest_regret = curves[["square", "log"]].abs().to_numpy().max() or 1.0
        axes.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(largest_regret)))
        _plain_ticks(axes.yaxis)
        axes.set(xlabel="row", ylabel="cumulative regret")
        axes.figure.legend(loc="outside upper center", ncols=3, columnspacing=0.8)

    status = "are proved for this fit" if proved else "are for comparison only"
    return picture(draw, f"The bounds {status}. The scale is logarithmic far from zero.")


def _bounds_table(regret: Regret, risks: Mapping[str, Bound]) -> Table:
    def row(title: str, measured: str, bound: float, trivial: float, applies: bool) -> list[str]:
        answers = [_yes_or_no(applies), _yes_or_no(bound < trivial)]
        return [title, measured, number(bound), number(trivial), *answers]

    def regret_row(title: str, measured: float, bound: float) -> list[str]:
        return row(title, number(measured), bound, regret.trivial_bound, regret.applies)

    rows = [
        regret_row("Square regret (Theorem 9)", regret.square, regret.square_bound),
        regret_row("Randomised regret (Theorem 9)", regret.randomised, regret.randomised_bound),
        regret_row("Log regret (Theorem 8)", regret.log, regret.log_bound),
    ]
    for name, risk in risks.items():
        rows.append(row(_RISK_TITLES[name], "unknown", risk.value, risk.trivial, risk.applies))
    return Table(("Per row", "Measured", "Bound", "Trivial", "Applies", "Beats trivial"), rows)


def _yes_or_no(holds: bool) -> str:
    return "yes" if holds else "no"


def variation_section(fit: OnlinePosterior) -> Section:
    """Show each V's probability after each row, and its final log evidence."""
    values = fit.variations
    shares = fit.variation_shares
    final_shares = shares[-1]
    # This is in the units of y.
    evidence = fit.history["log_evidence"][-1] - fit.rows_used * np.log(fit.target.spread)
    shown = _thinned(len(shares))
    ascending = np.argsort(values)
    best = int(final_shares.argmax())

    def draw(axes: Axes) -> None:
        colours = colormaps["viridis"](np.linspace(0.05, 0.9, len(values)))
        labels = [f"{values[index]:g}" for index in ascending]
        axes.stackplot(shown, shares[shown][:, ascending].T, labels=labels, colors=colours)
        axes.set(xlabel="rows seen", ylabel="probability", ylim=(0, 1), xlim=(0, shown[-1]))
        n_columns = math.ceil(len(values) / _LEGEND_ROWS)
        axes.legend(title="V", loc="upper left", bbox_to_anchor=(1, 1), ncols=n_columns)

    text = (
        f"Each V has its own sequence, and evidence averages them. V = {values[best]:g} ends "
        f"with probability {final_shares[best]:.0%}."
    )
    if len(values) > 1 and best in (ascending[0], ascending[-1]):
        text += " It is at an end of the list, so a value beyond it may do better."
    rows = [
        (f"{values[index]:g}", f"{evidence[index]:,.1f}", f"{final_shares[index]:.3f}")
        for index in ascending
    ]
    blocks: list[Block] = [
        text,
        Gallery([picture(draw, "The probability of each V as the rows arrive.")]),
        Table(("V", "Log evidence", "Probability"), rows),
    ]
    return Section("Evidence over V", blocks)


def learned_variation_section(draws: np.ndarray) -> Section:
    """Set the last posterior of a learned V beside its prior. Their ratio is the evidence."""
    low, high = np.quantile(draws, [0.05, 0.95])

    def draw(axes: Axes) -> None:
        heights, edges = np.histogram(np.log(draws), bins=8, density=True)
        axes.stairs(heights, np.exp(edges), fill=True, color=BLUE, alpha=0.5, label="posterior")
        # The prior of log V is normal, and is drawn out to three sds.
        z = np.linspace(-3, 3, 121)
        prior = np.exp(-(z**2) / 2) / (LOG_SD * np.sqrt(2 * np.pi))
        axes.plot(PRIOR_MEDIANS[VARIATION] * np.exp(LOG_SD * z), prior, color=GREY, label="prior")
        axes.set(xscale="log", xlabel="V", ylabel="density of log V")
        _plain_ticks(axes.xaxis)
        axes.legend()

    text = (
        f"V is learned with the weights, and ends between {number(low)} and {number(high)} with "
        "probability 90%. A list for variation would compare fixed values instead."
    )
    caption = "The evidence for a value of V is the ratio of its posterior to its prior."
    return Section("Evidence over V", [text, Gallery([picture(draw, caption)])])


def particle_section(fit: OnlinePosterior) -> Section:
    """Show the verdict, and the evidence's standard error after each row unless it is exact."""
    diagnosis = fit.diagnosis
    log_evidence = fit.attributes()["log_evidence"]
    rows = [("Log evidence, in the units of y", f"{log_evidence:,.2f}")]
    blocks: list[Block]
    if fit.chosen.sampler == "smc":
        errors = fit.history["standard_error"]
        final_error = number(errors[-1], 2)
        state = fit.state
        distinct = distinct_share(state, fit.variation_shares[-1])
        rows += [
            ("Its standard error", final_error),
            ("Resample-and-move steps in a group", number(state["moves"].mean())),
            ("Rows tempered in a group", number(state["tempered_rows"].mean())),
            ("Fewest particles that differed after a move", f"{distinct:.0%}"),
        ]
        detail = (
            f"The log evidence has standard error {final_error}, and the predictions are worth "
            f"{int(diagnosis.min_ess or 0):,} independent draws."
        )
        blocks = [detail, Gallery([_evidence_error_picture(errors)])]
    else:
        detail = "Every network of the lattice was listed, so the results are exact."
        blocks = [detail]
    blocks += [Table(("Measure", "Value"), rows), Bullets("Notes", diagnosis.notes)]
    question = "Do the results stand for the posterior?"
    verdict = converged_verdict(question, diagnosis.converged, detail)
    return Section("The sequence of posteriors", blocks, verdict)


def _evidence_error_picture(errors: np.ndarray) -> Picture:
    shown = _thinned(len(errors))

    def draw(axes: Axes) -> None:
        axes.plot(shown, errors[shown], color=BLUE)
        axes.axhline(MAX_EVIDENCE_ERROR, color=RED, linewidth=1, linestyle="--")
        axes.set(xlabel="rows seen", ylabel="standard error of log evidence")

    caption = "From the spread of the independent groups. A jump marks a surprising row."
    return picture(draw, caption)
