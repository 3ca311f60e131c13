"""The section on how far groups differ. It names their columns, and never a group."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pystan_mix.core.held_out import LEVEL
from pystan_mix.core.posterior import Posterior
from pystan_mix.effects.coefficients import group_effects, grouping_names
from pystan_mix.report.canvas import BLUE, GREY, label, picture, wrapped
from pystan_mix.report.formula import estimates_table, link_scale
from pystan_mix.report.page import Gallery, Picture, Section
from pystan_mix.report.privacy import LabelMask
from pystan_mix.words import counted

_MOST_PICTURES = 6  # This keeps the file small.
_MOST_DRAWN = 150  # The intervals of more groups would merge.
_LONGEST_NAME = 80


def groups_section(fit: Posterior, coefficients: pd.DataFrame) -> Section:
    """Give the sds between groups, and draw the groups' effects in order of size."""
    mask = LabelMask(fit.encoder)
    groupings = grouping_names(fit)
    sizes = []
    pictures: list[Picture] = []
    for grouping in groupings:
        effects = group_effects(fit, grouping, LEVEL)
        n_groups = effects.index.get_level_values(0).nunique()
        sizes.append(f"{label(grouping, _LONGEST_NAME)} ({counted(n_groups, 'group')})")
        for term, of_term in effects.groupby(level=1, sort=False):
            if len(pictures) < _MOST_PICTURES and not mask.is_needed_in(str(term)):
                pictures.append(_caterpillar(grouping, str(term), of_term))

    text = (
        f"The rows are grouped by {', and by '.join(sizes)}. Each sd says how far a typical group "
        f"lies from the population, {link_scale(fit)}. No group is named here. To see which is "
        "which, use group_effects() or the coefficients command."
    )
    sds = coefficients[[_is_sd_between(name, groupings) for name in coefficients.index]]
    table = estimates_table("Spread", sds)
    return Section("How the groups differ", [text, table, Gallery(pictures)])


def _is_sd_between(coefficient: str, groupings: list[str]) -> bool:
    """Recognise "sd(subject)" and "sd(day | subject)", after the name of any class."""
    if not (coefficient.startswith("sd(") or ": sd(" in coefficient):
        return False
    return any(coefficient.endswith((f"sd({name})", f" | {name})")) for name in groupings)


def _caterpillar(grouping: str, term: str, effects: pd.DataFrame) -> Picture:
    ranked = effects.sort_values("mean").reset_index(drop=True)
    caption = (
        f"{label(term, _LONGEST_NAME)}: how far each group of {label(grouping, _LONGEST_NAME)} "
        f"lies from the population, with its {LEVEL:.0%} interval."
    )
    if len(ranked) > _MOST_DRAWN:
        ranked = ranked.iloc[np.linspace(0, len(ranked) - 1, _MOST_DRAWN).round().astype(int)]
        caption += f" {_MOST_DRAWN} of the {len(effects):,} are drawn, evenly by rank."
    return picture(partial(_draw_caterpillar, grouping, term, ranked), caption)


def _draw_caterpillar(grouping: str, term: str, ranked: pd.DataFrame, axes: Axes) -> None:
    places = np.arange(len(ranked))
    thickness = float(np.clip(100 / len(ranked), 0.8, 3))
    axes.axhline(0, color=GREY, linewidth=1)
    axes.vlines(places, ranked["lower"], ranked["upper"], color=BLUE, alpha=0.4, lw=thickness)
    axes.scatter(places, ranked["mean"], color=BLUE, s=6 * thickness, linewidths=0)
    axes.set_xticks([])
    axes.set_xlabel(wrapped(f"{grouping}, in order of effect", width=36))
    axes.set_ylabel(wrapped(term, width=28))
