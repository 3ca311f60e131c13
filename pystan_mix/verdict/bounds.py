"""Forecasts that go where y cannot be, or where it was not followed."""

from collections.abc import Collection, Iterator

import numpy as np

from pystan_mix.core.findings import Finding, Level
from pystan_mix.core.held_out import Checked
from pystan_mix.core.job import Settings
from pystan_mix.core.rows import Rows
from pystan_mix.diagnostics.bounds import bounds_of
from pystan_mix.families.catalogue import looks_counted
from pystan_mix.verdict.cures import other_family
from pystan_mix.words import number

OUTSIDE = 0.05  # of the intervals, reaching where no y can be
_MANY_OUTSIDE = 0.25  # fewer do little harm, since such an end can be read as the bound
_PERCENT = 100


def outside_support(
    checked: Checked, settings: Settings, tried: Collection[str]
) -> Iterator[Finding | str]:
    """Notice intervals that pass zero, or the top of a proportion or of a percentage."""
    if not len(checked.interval):
        return
    # Counts that happen to stay under a hundred are no percentage.
    bounds = bounds_of(checked.rows, tops=(1,) if looks_counted(checked.rows) else (1, _PERCENT))
    are_passed = bounds.are_passed(checked.interval)
    share = float(are_passed.any(axis=1).mean())
    if share <= OUTSIDE:
        return
    passes_top = are_passed[:, 1].any()
    cause = f"The target is never below zero, but {share:.0%} of the intervals reach below it."
    if passes_top:
        cause = (
            f"The target lies from 0 to {bounds.highest:g}, but {share:.0%} of the intervals reach "
            "outside that."
        )
    within = "beta" if passes_top else "gamma"
    level: Level = "bad" if share > _MANY_OUTSIDE else "care"
    if passes_top and bounds.highest == _PERCENT:
        cure = f"If it is a percentage, divide it by 100. {other_family(settings, within)}"
    elif within not in tried:
        cure = other_family(settings, "auto")
    elif level == "bad":
        cure = other_family(settings, within)
    else:
        yield f"{cause} The {within} family was tried, and scored worse."
        return
    yield Finding("outside_support", level, cause, cure, {"share": share})


def beyond_follow_up(checked: Checked, training: Rows) -> Iterator[Finding]:
    """Notice that most predicted means lie past the last time of any training row."""
    horizon = training.follow_up
    if horizon is None:
        return
    last_time = float(training.y.max())
    share = float(np.mean(checked.mean > last_time))
    if share <= 0.5:
        return
    cause = (
        f"{share:.0%} of the predicted means lie past {number(last_time)}, the longest time "
        "that was observed. They rest on the family's shape, which no row can check there."
    )
    cure = (
        f"Quote the chance of lasting to a time up to {number(horizon)}, from predict_cdf (predict "
        "--above). By default, effects count y only that far."
    )
    yield Finding("beyond_follow_up", "care", cause, cure, {"share": share, "last_time": last_time})
