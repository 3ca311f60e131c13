"""Sections on how well a fit predicts: against what was observed, and in calibration."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from scipy import stats

from pystan_mix.core.findings import Calibration
from pystan_mix.core.held_out import LEVEL, Checked, Smoothing, drawn_rows
from pystan_mix.report.canvas import BLUE, GREY, ORANGE, RED, picture, wrapped
from pystan_mix.report.labels import reliability_picture
from pystan_mix.report.page import Block, Gallery, Picture, Section, Table, Verdict, status_of
from pystan_mix.verdict.judge import NOT_CALIBRATED
from pystan_mix.words import number


def calibration_verdict(calibration: Calibration, labels: object = False) -> Verdict:
    answers = {True: "Yes, calibrated", False: "No, miscalibrated", None: "Cannot tell"}
    return Verdict(
        "Are the probabilities right?" if labels else "Are the intervals right?",
        status_of(calibration.calibrated),
        answers[calibration.calibrated],
        calibration.summary,
        overruled=NOT_CALIBRATED,
    )


def prediction_section(target: str, checked: Checked, which: str) -> Section:
    """Set predictions beside the observations. `which` names the rows, as in "Each row"."""
    observed, mean, interval = checked.observed, checked.mean, checked.interval
    text = f"{which} {checked.how} The typical error (RMSE) is {number(checked.errors()[0])}."
    shown = drawn_rows(len(observed))
    if checked.censored is not None:
        text += " That leaves out the censored rows, as do the plots, so the errors look lopsided."
        exact = checked.censored[shown] == 0
        shown, interval = (shown[exact], interval[exact]) if exact.any() else (shown, interval)
    y, centre, (lower, upper) = observed[shown], mean[shown], interval.T
    colours = np.where((y < lower) | (y > upper), ORANGE, BLUE).tolist()

    def against_observed(axes: Axes) -> None:
        axes.hlines(y, lower, upper, colors=colours, alpha=0.15, linewidth=1)
        axes.scatter(centre, y, s=9, c=colours, linewidths=0)
        ends = [min(y.min(), centre.min()), max(y.max(), centre.max())]
        axes.plot(ends, ends, color=GREY, linewidth=1)
        axes.set(xlabel="predicted", ylabel=wrapped(f"observed {target}", 30))

    def errors(axes: Axes) -> None:
        axes.axhline(0, color=GREY, linewidth=1)
        axes.scatter(centre, y - centre, s=9, c=colours, linewidths=0)
        axes.set(xlabel="predicted", ylabel="observed − predicted")

    pictures = [
        picture(
            against_observed,
            f"{len(y):,} rows with their {LEVEL:.0%} intervals. Orange rows fall outside theirs.",
        ),
        picture(
            errors,
            "A curve here, or orange rows at one end, means that the model misses something.",
        ),
    ]
    return Section("Predicted against observed", [text, Gallery(pictures)])


def pit_picture(pit: np.ndarray, name: str) -> Picture:
    """Draw how far the PIT values' distribution is from uniform."""
    grid = np.linspace(0, 1, 201)
    excess = 100 * (np.searchsorted(np.sort(pit), grid, side="right") / len(pit) - grid)
    band = 100 * stats.kstwo.ppf(0.95, len(pit))

    def draw(axes: Axes) -> None:
        axes.axhspan(-band, band, color=GREY, alpha=0.15, linewidth=0)
        axes.axhline(0, color=GREY, linewidth=1)
        axes.plot(grid, excess, color=BLUE)
        reach = 1.3 * max(band, np.abs(excess).max())
        axes.set(xlabel="predicted quantile", ylabel="excess rows below it (%)", xlim=(0, 1))
        axes.set_ylim(-reach, reach)

    caption = f"{name}. A calibrated fit stays inside the grey band 19 times out of 20."
    return picture(draw, caption)


def calibration_picture(
    checked: Checked, classes: Sequence[object], name: str = "LOO-PIT"
) -> Picture:
    return reliability_picture(classes, checked) if classes else pit_picture(checked.pit, name)


def calibration_section(checked: Checked, classes: Sequence[object]) -> Section:
    """Show LOO-PIT, and PSIS-LOO with its Pareto k."""
    calibration, count = checked.calibration, len(checked.pit)
    blocks: list[Block] = [calibration.summary]
    if loo := checked.smoothing:
        rows = [
            ("Expected log predictive density (PSIS-LOO)", f"{loo.elpd:,.1f} ± {loo.elpd_se:,.1f}"),
            ("The same per row", number(loo.elpd / count)),
            ("Effective number of parameters", number(loo.effective_parameters)),
            (f"Rows with Pareto k above {loo.good_k:.2f}", f"{loo.unreliable:,} of {count:,}"),
        ]
        pictures = [calibration_picture(checked, classes), _pareto_picture(loo)]
        blocks += [Gallery(pictures), Table(("Measure", "Value"), rows)]
    elif calibration.calibrated is not None:
        blocks.append(Gallery([calibration_picture(checked, classes, "Held-out PIT")]))
    return Section("Calibration", blocks, calibration_verdict(calibration, classes))


def _pareto_picture(loo: Smoothing) -> Picture:
    k = np.clip(np.nan_to_num(loo.pareto_k, nan=3), -1, 3)

    def draw(axes: Axes) -> None:
        colours = np.where(k > loo.good_k, RED, BLUE)
        axes.scatter(np.arange(1, len(k) + 1), k, s=8, c=colours, linewidths=0)
        axes.axhline(loo.good_k, color=RED, linewidth=1, linestyle="--")
        axes.set(xlabel="row checked", ylabel="Pareto k")

    caption = "A row above the line sways the fit so much that its left-out estimate is unreliable."
    return picture(draw, caption)
