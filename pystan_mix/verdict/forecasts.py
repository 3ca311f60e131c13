"""What held-out forecasts show of the model: uneven noise, the wrong family, or a poor fit."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import ndtri

from pystan_mix.core.family import Family
from pystan_mix.core.findings import Finding, Level
from pystan_mix.core.held_out import LEVEL, Checked
from pystan_mix.core.job import Settings
from pystan_mix.diagnostics.bias import worst_miss
from pystan_mix.diagnostics.bounds import bounds_of
from pystan_mix.diagnostics.calibration import inside
from pystan_mix.effects.columns import Input
from pystan_mix.families.catalogue import aiming_at_mean
from pystan_mix.tables import Encoder
from pystan_mix.tables.names import listed
from pystan_mix.verdict.bounds import OUTSIDE
from pystan_mix.verdict.cures import more_flexible, no_better_family, other_family, use
from pystan_mix.verdict.yardstick import Yardstick
from pystan_mix.words import number

FEWEST_ROWS = 20  # as for calibration
_SIGNIFICANCE = 0.01  # of each kind of check, over all the inputs
_FEWEST_IN_PART = 10
# A third whose errors are this much larger than the rest is covered 80% of the time or less.
_UNEVEN = 1.6
_BADLY_COVERED = 0.75
_WILD = 3.0  # normal scores beyond this come once in 370 rows
_HEAVY_KURTOSIS = 1.5  # in excess of a normal law's
_BEHIND = 0.02  # nats a row, which is 2% of an interval's width
_BADLY_BIASED = 0.2  # of the errors' sd


def scores_of(pit: np.ndarray) -> np.ndarray:
    """Return the errors as standard normal scores, if the forecasts are right."""
    return ndtri(np.clip(pit, 1e-9, 1 - 1e-9))


class _Thirds(NamedTuple):
    """The rows in each third of one input, and the chance of errors so unequal between them."""

    chance: float
    name: str
    parts: dict[int, np.ndarray]  # a mask for each third that has enough rows


def uneven_noise(
    checked: Checked, names: tuple[str, ...], family: Family, settings: Settings
) -> Iterator[Finding]:
    """Compare the errors' sizes between the thirds of each input, and of the prediction."""
    if family.n_classes:
        return
    sizes = np.abs(scores_of(checked.pit))
    ranks = stats.rankdata(sizes)
    named = [*zip(map(repr, names), checked.rows.inputs.T, strict=True)]
    named.append(("the prediction", checked.mean))
    design_effect = checked.dependence.of_sizes
    tried = [_thirds(name, values, ranks, design_effect) for name, values in named]
    tried = [thirds for thirds in tried if len(thirds.parts) > 1]
    if not tried:
        return
    chance, name, parts = min(tried, key=lambda thirds: thirds.chance)
    typical = {third: sizes[rows].mean() for third, rows in parts.items()}
    quiet, *_, noisy = sorted(parts, key=typical.__getitem__)
    if chance * len(tried) > _SIGNIFICANCE or typical[noisy] < _UNEVEN * typical[quiet]:
        return
    least = float(inside(checked.pit[parts[noisy]]).mean())
    most = float(inside(checked.pit[parts[quiet]]).mean())
    if least >= LEVEL:  # then they are too wide everywhere, which is another finding
        return
    # A column of two values may have its commoner one in the middle third.
    ranges = ("low", "middling", "high") if len(parts) == 3 else ("low", "high")
    words = dict(zip(parts, ranges, strict=True))
    cause = (
        f"{LEVEL:.0%} intervals cover {least:.0%} of the rows where {name} is {words[noisy]}, and "
        f"{most:.0%} where it is {words[quiet]}."
    )
    level: Level = "bad" if least < _BADLY_COVERED else "care"
    figures = {"least_coverage": least, "most_coverage": most}
    yield Finding("uneven_noise", level, cause, _cure_for_uneven(family, settings), figures)


def _thirds(name: str, values: np.ndarray, ranks: np.ndarray, design_effect: float) -> _Thirds:
    """Compare the `ranks` of the errors' sizes by Kruskal & Wallis's statistic."""
    third_of = (3 * (stats.rankdata(values) - 0.5) / len(values)).astype(int)
    masks = {third: third_of == third for third in range(3)}
    parts = {third: rows for third, rows in masks.items() if rows.sum() >= _FEWEST_IN_PART}
    gaps = sum(rows.sum() * (ranks[rows].mean() - ranks.mean()) ** 2 for rows in parts.values())
    statistic = gaps / (ranks.var() or 1) / design_effect
    return _Thirds(stats.chi2.sf(statistic, len(parts) - 1), name, parts)


def _cure_for_uneven(family: Family, settings: Settings) -> str:
    if "noise" in family.accepts and not family.varying:
        return use(settings, noise="varying")
    cure = "Fit those rows apart from the others."
    return cure if "estimators" in settings else f"{cure} Or try the stack (--model stack)."


def biased_mean(
    checked: Checked, encoder: Encoder | None, family: Family, settings: Settings
) -> Iterator[Finding]:
    """Notice forecasts that do not average to y: overall or, given the `encoder`, in a level."""
    inputs = checked.rows.inputs if encoder else checked.rows.inputs[:, :0]
    miss = worst_miss(inputs, checked.observed, checked.mean, checked.dependence.of_errors)
    if miss is None or miss.chance > _SIGNIFICANCE:
        return
    where = ""
    if encoder and miss.column is not None:
        column = next(each for each in encoder.columns if miss.column in each.outputs)
        missed = checked.rows.take(miss.rows)
        values = pd.Series(Input(encoder, column).values(missed)).drop_duplicates()
        levels = ["missing" if pd.isna(each) else str(each) for each in values]
        where = f" where {column.name!r} is {listed(levels, 3)}"
    cause = (
        f"Held-out predictions average {number(miss.forecast)}{where}, and y averages "
        f"{number(miss.observed)}. The {family.name} family does not aim at the mean, so "
        "predictions and effects are not those of the mean of y."
    )
    aiming = aiming_at_mean(family.support)
    cure = other_family(settings, "auto")
    if settings.get("family") == "auto" or aiming is None:
        cure = other_family(settings, aiming or "normal")
    figures = {"predicted": float(miss.forecast), "observed": float(miss.observed)}
    yield Finding(
        "biased_mean", "bad" if miss.sds > _BADLY_BIASED else "care", cause, cure, figures
    )


def wrong_family(
    checked: Checked, family: Family, settings: Settings, tried: Collection[str]
) -> Iterator[Finding]:
    """Notice a target that the family does not know to be labels, counts or clumped."""
    if not family.support.discrete:
        yield from _no_measurement(checked, settings)
    elif not family.n_classes and family.looser not in tried:
        yield from _clumped(checked, family, settings)


def _clumped(checked: Checked, family: Family, settings: Settings) -> Iterator[Finding]:
    too_narrow = checked.calibration.calibrated is False and inside(checked.pit).mean() < LEVEL
    if family.looser and too_narrow:
        cause = f"The {family.support.noun} vary more than {family.name.title()}'s would."
        cure = use(settings, family=family.looser)
        yield Finding("wrong_family", "bad", f"{cause} {checked.calibration.summary}", cure)


def _no_measurement(checked: Checked, settings: Settings) -> Iterator[Finding]:
    y = checked.observed
    n_values = len(np.unique(y))
    is_whole = bool((y % 1 == 0).all())
    negative = bounds_of(checked.rows).are_passed(checked.interval)[:, 0].mean()
    if n_values == 2:
        cause = "The target takes only two values, so intervals about it mean little."
        yield Finding("wrong_family", "bad", cause, _classify(settings, "bernoulli"))
    elif is_whole and y.min() < 5 and negative > OUTSIDE and settings.get("family") != "auto":
        level: Level = "bad" if negative > 2 * OUTSIDE else "care"
        cause = "The target is a count, which a density describes poorly."
        yield Finding("wrong_family", level, cause, use(settings, family="counts"))
    elif is_whole and n_values <= min(10, len(y) / 10):
        cause = f"The target takes only {n_values} whole values, which a density describes poorly."
        yield Finding("wrong_family", "care", cause, _classify(settings, "ordinal"))


def heavy_tails(
    checked: Checked, family: Family, settings: Settings, tried: Collection[str]
) -> Iterator[Finding]:
    """Notice errors far beyond what normal noise gives, which also make the intervals too wide."""
    if family.support.discrete or family.looser is None:
        return
    scores = scores_of(checked.pit)
    typical = np.median(np.abs(scores)) / ndtri(0.75)  # the wild ones have inflated the noise
    n_wild = int((np.abs(scores) > _WILD * np.sqrt(typical)).sum())
    statistic = stats.kurtosistest(scores).statistic / np.sqrt(checked.dependence.of_sizes)
    is_significant = statistic > -ndtri(_SIGNIFICANCE / 5)
    if not (n_wild and is_significant and stats.kurtosis(scores) > _HEAVY_KURTOSIS):
        return
    cause = (
        f"The errors have heavier tails than {family.name} noise: {n_wild} of {len(scores):,} rows "
        "lie far out."
    )
    level: Level = "bad" if checked.calibration.calibrated is False else "care"
    cure = no_better_family(settings) if family.looser in tried else other_family(settings, "auto")
    yield Finding("wrong_family", level, cause, cure)


def underfit(
    checked: Checked, others: dict[str, Yardstick], settings: Settings
) -> Iterator[Finding]:
    """Notice that the linear model, or the constant, is clearly the better forecaster."""
    gains = {
        name: np.clip(each.log_density - checked.log_density, -1e6, 1e6)
        for name, each in others.items()
    }
    if not gains:
        return
    name = max(gains, key=lambda name: gains[name].mean())
    gain = float(gains[name].mean())
    error = stats.sem(gains[name]) * np.sqrt(checked.dependence.of_errors)
    is_clear = gain > error * stats.t.isf(_SIGNIFICANCE, len(gains[name]) - 1)
    if gain > _BEHIND and is_clear:
        cause = (
            f"The {name} predicts left-out rows better, by {gain:.2f} ± "
            f"{error:.2f} in log score for each."
        )
        level: Level = "bad" if gain > 5 * _BEHIND else "care"
        yield Finding("underfit", level, cause, more_flexible(settings), {"gain": gain})


def _classify(settings: Settings, name: str) -> str:
    flags = f"--family {name}" if "family" in settings else f"--model gp --family {name}"
    return f"Use a classifier with family={name!r} ({flags})."
