"""How well a classifier predicts, and its reliability curves."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from pystan_mix.core.held_out import Checked
from pystan_mix.diagnostics.reliability import confusion, reliability
from pystan_mix.report.canvas import GREY, label, legend_above, picture
from pystan_mix.report.page import Picture, Section, Table

# The style has six colours, so further curves could not be told apart.
_MOST_CURVES = 6


def class_section(classes: Sequence[object], checked: Checked, which: str) -> Section:
    """Set the likeliest classes beside the true ones. `which` names the rows."""
    counts = confusion(checked.observed, checked.probabilities)
    shares = counts.sum(axis=1) / counts.sum()
    accuracy = counts.trace() / counts.sum()
    text = (
        f"{which} {checked.how} The likeliest class is right in {accuracy:.1%} of them, against "
        f"{shares.max():.1%} for always naming the commonest."
    )
    names = [label(name, longest=40) for name in classes]
    header = ["Observed"] + [f"Predicted {name}" for name in names]
    rows = []
    for name, predicted_counts in zip(names, counts, strict=True):
        cells = [f"{count:,}" for count in predicted_counts]
        rows.append([name, *cells])
    return Section("Predicted against observed", [text, Table(header, rows)])


def reliability_picture(classes: Sequence[object], checked: Checked) -> Picture:
    """Draw how often each class came true, against its forecast probability."""
    curves = reliability(checked.observed, checked.probabilities)

    def draw(axes: Axes) -> None:
        axes.plot([0, 1], [0, 1], color=GREY, linewidth=1)
        for code, curve in list(curves.items())[:_MOST_CURVES]:
            axes.errorbar(
                curve.forecast,
                curve.observed,
                yerr=2 * curve.error,
                fmt="o-",
                markersize=3,
                linewidth=1,
                # Without the space, a name that begins with _ would be left out of the legend.
                label=f" {classes[code]}",
            )
        axes.set(xlabel="forecast probability", ylabel="share that came true", ylim=(-0.03, 1.03))
        legend_above(axes)

    caption = "Reliability. A calibrated fit's bars reach the diagonal 19 times out of 20."
    if checked.clusters is not None:
        caption = "Reliability. The bars are for independent rows, so here they may be too short."
    return picture(draw, caption, height=3.6)
