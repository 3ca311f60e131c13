"""The report's pictures, one at a time and in the user's own style."""

from typing import Any

import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes

from pystan_mix.core.posterior import Posterior
from pystan_mix.effects.estimands import name_of_effects
from pystan_mix.effects.overview import effect_curves
from pystan_mix.report.canvas import label
from pystan_mix.report.effects import draw_effect, draw_ranking
from pystan_mix.report.labels import draw_reliability
from pystan_mix.report.predictions import draw_against_observed
from pystan_mix.report.survival import cohorts_of, draw_survival

_PLAIN_TEXT: Any = {"text.parse_math": False}  # A user's $ is not TeX.


@rc_context(_PLAIN_TEXT)
def plot_effect(fit: Posterior, column: Any, by: Any, axes: Axes | None) -> Axes:
    effect = effect_curves(fit, column, by)
    axes = axes or _new_axes()
    draw_effect(effect, name_of_effects(fit), axes)
    return _finished(axes, legend_title=None if by is None else label(by))


@rc_context(_PLAIN_TEXT)
def plot_importance(fit: Posterior, ranking: pd.DataFrame, axes: Axes | None) -> Axes:
    axes = axes or _new_axes()
    draw_ranking(ranking, name_of_effects(fit), axes)
    return _finished(axes)


@rc_context(_PLAIN_TEXT)
def plot_predictions(fit: Posterior, axes: Axes | None) -> Axes:
    axes = axes or _new_axes()
    horizon = fit.observations.follow_up
    if fit.job.labels:
        draw_reliability(fit.job.labels.classes, fit.checked, axes)
    elif horizon is not None:
        draw_survival(fit, horizon, cohorts_of(fit.checked), axes)
    else:
        draw_against_observed(fit.target.name, fit.checked, axes)
    return _finished(axes)


def _new_axes() -> Axes:
    from matplotlib import pyplot  # which chooses a backend, as a report must not

    return pyplot.subplots(layout="constrained")[1]


def _finished(axes: Axes, legend_title: str | None = None) -> Axes:
    """Name the curves, if there are several. Labels that the axes already had become plain text."""
    if len(axes.get_legend_handles_labels()[1]) > 1:
        axes.legend(title=legend_title, frameon=False)
    for text in (axes.xaxis.label, axes.yaxis.label, *axes.get_yticklabels()):
        text.set_parse_math(text.get_text().startswith("$\\mathdefault"))
    return axes
