"""How well a classifier predicts, and its reliability curves."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_curve

from pystan_mix.core.held_out import Checked
from pystan_mix.diagnostics.ranking import has_rare_class, rarer_class
from pystan_mix.diagnostics.reliability import confusion, reliability
from pystan_mix.report.canvas import BLUE, GREY, label, legend_above, picture, wrapped
from pystan_mix.report.page import Gallery, Picture, Section, Table

# The style has six colours, so further curves could not be told apart.
_MOST_CURVES = 6


def class_section(classes: Sequence[object], checked: Checked, which: str) -> Section:
    """Set the likeliest classes beside the true ones. `which` names the rows."""
    text = f"{which} {checked.how}"
    if has_rare_class(checked.observed, checked.probabilities):
        rare = classes[int(checked.observed.mean() < 0.5)]
        text += (
            f" Few are {label(rare, 40)}, so the likeliest class says little. What matters is how "
            "well the probabilities pick those rows out."
        )
        return Section(
            "Predicted against observed", [text, Gallery(_ranking_pictures(rare, checked))]
        )

    counts = confusion(checked.observed, checked.probabilities)
    names = [label(name, longest=40) for name in classes]
    header = ["Observed"] + [f"Predicted {name}" for name in names]
    rows = []
    for name, predicted_counts in zip(names, counts, strict=True):
        cells = [f"{count:,}" for count in predicted_counts]
        rows.append([name, *cells])
    return Section("Predicted against observed", [text, Table(header, rows)])


def _ranking_pictures(name: object, checked: Checked) -> list[Picture]:
    """Draw the ROC and the precision-recall curve of the rarer of two classes."""
    is_rare, chances = rarer_class(checked.observed, checked.probabilities)
    false_alarms, caught, _ = roc_curve(is_rare, chances)
    precision, recall, _ = precision_recall_curve(is_rare, chances)
    found = wrapped(f"share of {name} found", width=36)

    def draw_roc(axes: Axes) -> None:
        axes.plot([0, 1], [0, 1], color=GREY, linewidth=1)
        axes.plot(false_alarms, caught, color=BLUE)
        axes.set(xlabel="share of the others flagged", ylabel=wrapped(found, width=28))

    def draw_precision(axes: Axes) -> None:
        axes.axhline(is_rare.mean(), color=GREY, linewidth=1)
        axes.step(recall[:-1], precision[:-1], where="post", color=BLUE)
        axes.set(xlabel=found, ylabel="share of flags that are right", ylim=(0, 1.03))

    by_chance = "The grey line is what guessing would give."
    return [
        picture(draw_roc, f"ROC, as the threshold for a flag falls. {by_chance}"),
        picture(
            draw_precision,
            f"Precision against recall, which averages "
            f"{average_precision_score(is_rare, chances):.2f}. {by_chance}",
        ),
    ]


def draw_reliability(classes: Sequence[object], checked: Checked, axes: Axes) -> None:
    """Draw how often each class came true, against its forecast probability."""
    curves = reliability(checked.observed, checked.probabilities)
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


def reliability_picture(classes: Sequence[object], checked: Checked) -> Picture:
    def draw(axes: Axes) -> None:
        draw_reliability(classes, checked, axes)
        legend_above(axes)

    caption = "Reliability. A calibrated fit's bars reach the diagonal 19 times out of 20."
    if checked.clusters is not None:
        caption = "Reliability. The bars are for independent rows, so here they may be too short."
    return picture(draw, caption, height=3.6)
