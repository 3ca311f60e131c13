"""Sections on a sequence of posteriors: its regret, its evidence and its forecasts."""

from collections.abc import Mapping

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from pystan_mix.core.held_out import LEVEL, Checked
from pystan_mix.core.priors import LOG_SD
from pystan_mix.network.settings import PRIOR_MEDIANS
from pystan_mix.online.diagnosis import MAX_EVIDENCE_ERROR, distinct_share
from pystan_mix.online.posterior import OnlinePosterior
from pystan_mix.online.regret import Regret
from pystan_mix.report.canvas import BLUE, GREEN, GREY, ORANGE, RED, picture
from pystan_mix.report.page import (
    Block,
    Bullets,
    Gallery,
    Section,
    Table,
    Verdict,
    converged_verdict,
)
from pystan_mix.report.predictions import calibration_verdict, pit_picture
from pystan_mix.theory import Bound
from pystan_mix.words import number

_MOST_POINTS = 600  # in a curve, which keeps the file small
_RISKS = {
    "corollary6": "Risk of the Cesàro mean (Corollary 6)",
    "theorem11": "KL divergence of its density (Theorem 11)",
    "theorem12": "Risk under normal noise (Theorem 12)",
}


def _thinned(count: int) -> np.ndarray:
    return np.unique(np.linspace(0, count - 1, min(count, _MOST_POINTS)).astype(int))


def _plain_ticks(axis: Axis) -> None:
    """Label a logarithmic axis without TeX, which the report's style turns off."""
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter("")


def forecast_calibration_section(checked: Checked, first: int) -> Section:
    """Show the PIT values of the one-step forecasts, which start at row `first`."""
    pit, calibration = checked.pit, checked.calibration
    blocks: list[Block] = [calibration.summary]
    if len(pit):
        width = max(1, min(50, len(pit) // 2), len(pit) // 10)
        inside = np.r_[0, np.cumsum(np.abs(pit - 0.5) <= LEVEL / 2)]
        coverage = 100 * (inside[width:] - inside[:-width]) / width
        shown = _thinned(len(coverage))

        def draw(axes: Axes) -> None:
            axes.axhline(100 * LEVEL, color=GREY, linewidth=1)
            axes.plot(first + width - 1 + shown, coverage[shown], ".-", color=BLUE, markersize=2)
            axes.set(xlabel="row", ylabel="rows inside their interval (%)")
            axes.set_ylim(min(60, coverage.min() - 2), 101)

        caption = f"Coverage of the {LEVEL:.0%} intervals over the last {width:,} rows."
        blocks.append(Gallery([pit_picture(pit, "Forecast PIT"), picture(draw, caption)]))
    verdict = calibration_verdict(calibration)
    return Section("Calibration of the forecasts", blocks, verdict)


def regret_section(regret: Regret, risks: Mapping[str, Bound]) -> Section:
    """Set the running regret against the best straight line beside its bound."""
    final, unmet, useful = vars(regret), regret.unmet, regret.beats_trivial
    curves = regret.cumulative.iloc[_thinned(regret.rows)]

    def regrets(axes: Axes) -> None:
        axes.axhline(0, color=GREY, linewidth=1)
        for name, colour in (("randomised", ORANGE), ("log", GREEN), ("square", BLUE)):
            axes.plot(curves[name], color=colour, label=name)
        axes.set(xlabel="row", ylabel="cumulative regret")
        axes.legend()

    def bounds(axes: Axes) -> None:
        axes.plot(curves["trivial_bound"], color=GREY, linestyle=":", label="trivial bound")
        names = {"square": ("Theorem 9", BLUE), "log": ("Theorem 8", GREEN)}
        for name, (theorem, colour) in names.items():
            axes.plot(curves[f"{name}_bound"], color=colour, linestyle="--", label=theorem)
            axes.plot(curves[name], color=colour, label=name)
        unit = curves[["square", "log"]].abs().to_numpy().max() or 1.0
        axes.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(unit)))
        _plain_ticks(axes.yaxis)
        axes.set(xlabel="row", ylabel="cumulative regret")
        axes.figure.legend(loc="outside upper center", ncols=3, columnspacing=0.8)

    def row(name: str, measured: str, bound: float, trivial: float, proved: bool) -> list[str]:
        answers = ["yes" if holds else "no" for holds in (proved, bound < trivial)]
        return [name, measured, number(bound), number(trivial), *answers]

    trivial = float(final["trivial_bound"])
    rows = [
        row(title, number(final[name]), float(final[f"{name}_bound"]), trivial, not unmet)
        for name, title in (
            ("square", "Square regret (Theorem 9)"),
            ("randomised", "Randomised regret (Theorem 9)"),
            ("log", "Log regret (Theorem 8)"),
        )
    ] + [
        row(_RISKS[name], "unknown", bound.value, bound.trivial, bound.applies)
        for name, bound in risks.items()
    ]
    risk = risks["theorem11"]
    summary = (
        f"Square regret against the best straight line is {number(final['square'])} a row. The "
        f"bound is {number(final['square_bound'])}, which "
        f"{'beats' if useful else 'does not beat'} the trivial {number(trivial)}."
    )
    status = "are for comparison only" if unmet else "are proved for this fit"
    blocks: list[Block] = [
        "Regret is the forecasts' loss, half the squared error, less that of a competitor. Here "
        "the competitor is the least-squares line through all the rows, chosen in hindsight, so a "
        f"falling curve means that the network forecasts better than that line fits. {summary}",
        Gallery(
            [
                picture(regrets, "The three regrets, summed over the rows so far."),
                picture(bounds, f"The bounds {status}. The scale is logarithmic far from zero."),
            ]
        ),
        Table(("Per row", "Measured", "Bound", "Trivial", "Applies", "Beats trivial"), rows),
        Bullets("Why the bounds do not apply", unmet),
        Bullets("Why the risk bounds do not apply", [s for s in risk.unmet if s not in unmet]),
        Bullets("What the risk bounds assume, and no fit can check", risk.assumes),
    ]
    verdict = Verdict(
        "Is the regret guaranteed?",
        "good" if useful and not unmet else "unknown",
        "Not proved" if unmet else "Yes" if useful else "Only trivially",
        " ".join([summary, *unmet[:1]]),
        decisive=False,
    )
    return Section("Regret against its bound", blocks, verdict)


def variation_section(fit: OnlinePosterior) -> Section:
    """Show each V's probability after each row, and its final log evidence."""
    values, shares = fit.variations, fit.variation_shares
    evidence = fit.history["log_evidence"][-1] - fit.rows_used * np.log(fit.target.spread)
    shown, order = _thinned(len(shares)), np.argsort(values)
    best = int(shares[-1].argmax())

    def draw(axes: Axes) -> None:
        colours = colormaps["viridis"](np.linspace(0.05, 0.9, len(values)))
        labels = [f"{values[index]:g}" for index in order]
        axes.stackplot(shown, shares[shown][:, order].T, labels=labels, colors=colours)
        axes.set(xlabel="rows seen", ylabel="probability", ylim=(0, 1), xlim=(0, shown[-1]))
        axes.legend(title="V", loc="upper left", bbox_to_anchor=(1, 1), ncols=-(-len(values) // 11))

    text = (
        f"Each V has its own sequence, and evidence averages them. V = {values[best]:g} ends "
        f"with probability {shares[-1, best]:.0%}."
    )
    if len(values) > 1 and best in (order[0], order[-1]):
        text += " It is at an end of the list, so a value beyond it may do better."
    rows = [(f"{values[i]:g}", f"{evidence[i]:,.1f}", f"{shares[-1, i]:.3f}") for i in order]
    blocks: list[Block] = [
        text,
        Gallery([picture(draw, "The probability of each V as the rows arrive.")]),
        Table(("V", "Log evidence", "Probability"), rows),
    ]
    return Section("Evidence over V", blocks)


def learned_variation_section(draws: np.ndarray) -> Section:
    """Set the last posterior of a learned V beside its prior. Their ratio is the evidence."""
    logs, median, log_sd = np.log(draws), PRIOR_MEDIANS[0], LOG_SD
    low, high = np.quantile(draws, [0.05, 0.95])

    def draw(axes: Axes) -> None:
        heights, edges = np.histogram(logs, bins=8, density=True)
        axes.stairs(heights, np.exp(edges), fill=True, color=BLUE, alpha=0.5, label="posterior")
        grid = np.linspace(-3, 3, 121)
        prior = np.exp(-(grid**2) / 2) / (log_sd * np.sqrt(2 * np.pi))
        axes.plot(median * np.exp(log_sd * grid), prior, color=GREY, label="prior")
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
    diagnosis, errors, state = fit.diagnosis, fit.history["standard_error"], fit.state
    rows = [("Log evidence, in the units of y", f"{fit.attributes()['log_evidence']:,.2f}")]
    blocks: list[Block] = [Table(("Measure", "Value"), rows), Bullets("Notes", diagnosis.notes)]
    detail = "Every network of the lattice was listed, so the results are exact."
    if fit.chosen.sampler == "smc":
        distinct = distinct_share(state, fit.variation_shares[-1])
        rows += [
            ("Its standard error", number(errors[-1], 2)),
            ("Resample-and-move steps in a group", number(state["moves"].mean())),
            ("Rows tempered in a group", number(state["tempered_rows"].mean())),
            ("Fewest particles that differed after a move", f"{distinct:.0%}"),
        ]
        shown = _thinned(len(errors))

        def draw(axes: Axes) -> None:
            axes.plot(shown, errors[shown], color=BLUE)
            axes.axhline(MAX_EVIDENCE_ERROR, color=RED, linewidth=1, linestyle="--")
            axes.set(xlabel="rows seen", ylabel="standard error of log evidence")

        caption = "From the spread of the independent groups. A jump marks a surprising row."
        blocks.insert(0, Gallery([picture(draw, caption)]))
        detail = (
            f"The log evidence has standard error {number(errors[-1], 2)}, and the predictions are "
            f"worth {int(diagnosis.min_ess or 0):,} independent draws."
        )
    verdict = converged_verdict(
        "Do the results stand for the posterior?", diagnosis.converged, detail
    )
    return Section("The sequence of posteriors", [detail, *blocks], verdict)
