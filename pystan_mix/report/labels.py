"""How well a classifier predicts, and its reliability curves."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from pystan_mix.core.held_out import Checked
from pystan_mix.diagnostics.reliability import confusion, reliability
from pystan_mix.report.canvas import GREY, label, legend_above, picture
from pystan_mix.report.page import Picture, Section, Table

_MOST_CURVES = 6  # the style has six colours


def class_section(classes: Sequence[object], checked: Checked, which: str) -> Section:
    """Set the likeliest classes beside the true ones. `which` names the rows."""
    counts = confusion(checked.observed, checked.probabilities)
    shares = counts.sum(axis=1) / counts.sum()
    right = counts.trace() / counts.sum()
    text = (
        f"{which} {checked.how} The likeliest class is right in {right:.1%} of them, against "
        f"{shares.max():.1%} for always naming the commonest."
    )
    names = [label(name, 40) for name in classes]
    rows = [
        (name, *(f"{count:,}" for count in row)) for name, row in zip(names, counts, strict=True)
    ]
    table = Table(("Observed", *(f"Predicted {name}" for name in names)), rows)
    return Section("Predicted against observed", [text, table])


def reliability_picture(classes: Sequence[object], checked: Checked) -> Picture:
    """Draw how often each class came true, against its forecast probability."""
    curves = reliability(checked.observed, checked.probabilities)

    def draw(axes: Axes) -> None:
        axes.plot([0, 1], [0, 1], color=GREY, linewidth=1)
        for code, curve in list(curves.items())[:_MOST_CURVES]:
            style = {
                "fmt": "o-",
                "markersize": 3,
                "linewidth": 1,
                "label": f" {classes[code]}",
            }
            axes.errorbar(curve.forecast, curve.observed, 2 * curve.error, **style)  # type: ignore[arg-type]
        axes.set(xlabel="forecast probability", ylabel="share that came true", ylim=(-0.03, 1.03))
        legend_above(axes)

    return picture(
        draw, "Reliability. A calibrated fit's bars reach the diagonal 19 times out of 20.", 3.6
    )
