"""Sections on how well a fit predicts: against what was observed, and in calibration."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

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

# Pareto k is drawn within this range, so that one wild value cannot flatten the rest.
_LOWEST_DRAWN_K = -1
_HIGHEST_DRAWN_K = 3


def calibration_verdict(calibration: Calibration, labels: object = False) -> Verdict:
    """Return the card on calibration. `labels` is true, or not empty, for a classifier."""
    answers = {True: "Yes, calibrated", False: "No, miscalibrated", None: "Cannot tell"}
    return Verdict(
        "Are the probabilities right?" if labels else "Are the intervals right?",
        status_of(calibration.calibrated),
        answers[calibration.calibrated],
        calibration.summary,
        overruled=NOT_CALIBRATED,
        topic="The predictions",
    )


def prediction_section(target: str, checked: Checked, which: str) -> Section:
    """Set predictions beside the observations. `which` names the rows, as in "Each row"."""
    text = f"{which} {checked.how}"
    if checked.censored is not None:
        text += " The plots leave out the censored rows, so the errors look lopsided."
    shown = _Shown.of(checked)

    def draw_errors(axes: Axes) -> None:
        axes.axhline(0, color=GREY, linewidth=1)
        errors = shown.observed - shown.predicted
        axes.scatter(shown.predicted, errors, s=9, c=shown.colours, linewidths=0)
        axes.set(xlabel="predicted", ylabel="observed − predicted")

    pictures = [
        picture(
            partial(draw_against_observed, target, checked),
            f"{len(shown.observed):,} rows with their {LEVEL:.0%} intervals. Orange rows fall "
            "outside theirs.",
        ),
        picture(
            draw_errors,
            "A curve here, or orange rows at one end, means that the model misses something.",
        ),
    ]
    return Section("Predicted against observed", [text, Gallery(pictures)])


class _Shown(NamedTuple):
    """The checked rows that are drawn. Those outside their intervals have another colour."""

    observed: np.ndarray
    predicted: np.ndarray
    interval: np.ndarray
    colours: list[str]

    @classmethod
    def of(cls, checked: Checked) -> Self:
        # The intervals are held only for the rows that are drawn.
        rows = drawn_rows(len(checked.observed))
        interval = checked.interval
        if checked.censored is not None:
            is_exact = checked.censored[rows] == 0
            if is_exact.any():
                rows = rows[is_exact]
                interval = interval[is_exact]
        observed = checked.observed[rows]
        is_outside = (observed < interval[:, 0]) | (observed > interval[:, 1])
        colours = np.where(is_outside, ORANGE, BLUE).tolist()
        return cls(observed, checked.mean[rows], interval, colours)


def draw_against_observed(target: str, checked: Checked, axes: Axes) -> None:
    """Draw each row's held-out prediction and interval, at the height of its observed value."""
    observed, predicted, interval, colours = _Shown.of(checked)
    axes.hlines(observed, interval[:, 0], interval[:, 1], colors=colours, alpha=0.15, linewidth=1)
    axes.scatter(predicted, observed, s=9, c=colours, linewidths=0)
    diagonal = [min(observed.min(), predicted.min()), max(observed.max(), predicted.max())]
    axes.plot(diagonal, diagonal, color=GREY, linewidth=1)
    axes.set(xlabel="predicted", ylabel=wrapped(f"observed {target}", width=30))


def pit_picture(pit: np.ndarray, name: str, *, are_clustered: bool = False) -> Picture:
    """Draw how far the PIT values' distribution is from uniform."""
    grid = np.linspace(0, 1, 201)
    share_below = np.searchsorted(np.sort(pit), grid, side="right") / len(pit)
    excess = 100 * (share_below - grid)
    # This is the Kolmogorov-Smirnov test's limit, so it holds for the whole curve at once.
    band = 100 * stats.kstwo.ppf(0.95, len(pit))

    def draw(axes: Axes) -> None:
        axes.axhspan(-band, band, color=GREY, alpha=0.15, linewidth=0)
        axes.axhline(0, color=GREY, linewidth=1)
        axes.plot(grid, excess, color=BLUE)
        reach = 1.3 * max(band, np.abs(excess).max())
        axes.set(xlabel="predicted quantile", ylabel="excess rows below it (%)", xlim=(0, 1))
        axes.set_ylim(-reach, reach)

    caption = f"{name}. A calibrated fit stays inside the grey band 19 times out of 20."
    if are_clustered:
        caption = (
            f"{name}. The grey band is for independent rows. Rows that are held out together err "
            "together, so a calibrated fit may stray from it."
        )
    return picture(draw, caption)


def calibration_picture(
    checked: Checked, classes: Sequence[object], name: str = "LOO-PIT"
) -> Picture:
    """Draw a classifier's reliability curves, or else the PIT values, which `name` describes."""
    if classes:
        return reliability_picture(classes, checked)
    return pit_picture(checked.pit, name, are_clustered=checked.clusters is not None)


def calibration_section(checked: Checked, classes: Sequence[object]) -> Section:
    """Show LOO-PIT, and PSIS-LOO with its Pareto k."""
    calibration = checked.calibration
    blocks: list[Block] = [calibration.summary]
    loo = checked.smoothing
    if loo:
        pictures = [calibration_picture(checked, classes), _pareto_picture(loo)]
        blocks += [Gallery(pictures), _loo_table(loo, n_rows=len(checked.pit))]
    elif calibration.calibrated is not None:
        blocks.append(Gallery([calibration_picture(checked, classes, "Held-out PIT")]))
    return Section("Calibration", blocks, calibration_verdict(calibration, classes))


def _loo_table(loo: Smoothing, n_rows: int) -> Table:
    rows = [
        ("Expected log predictive density (PSIS-LOO)", f"{loo.elpd:,.1f} ± {loo.elpd_se:,.1f}"),
        ("The same per row", number(loo.elpd / n_rows)),
        ("Effective number of parameters", number(loo.effective_parameters)),
        (f"Rows with Pareto k above {loo.good_k:.2f}", f"{loo.unreliable:,} of {n_rows:,}"),
    ]
    return Table(("Measure", "Value"), rows)


def _pareto_picture(loo: Smoothing) -> Picture:
    # A k that could not be estimated is drawn at the top, among the unreliable ones.
    pareto_k = np.nan_to_num(loo.pareto_k, nan=_HIGHEST_DRAWN_K)
    pareto_k = np.clip(pareto_k, _LOWEST_DRAWN_K, _HIGHEST_DRAWN_K)

    def draw(axes: Axes) -> None:
        colours = np.where(pareto_k > loo.good_k, RED, BLUE)
        axes.scatter(np.arange(1, len(pareto_k) + 1), pareto_k, s=8, c=colours, linewidths=0)
        axes.axhline(loo.good_k, color=RED, linewidth=1, linestyle="--")
        axes.set(xlabel="row checked", ylabel="Pareto k")

    caption = "A row above the line sways the fit so much that its left-out estimate is unreliable."
    return picture(draw, caption)
