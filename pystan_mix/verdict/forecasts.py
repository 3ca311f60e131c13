"""What held-out forecasts show of the model: uneven noise, the wrong family, or a poor fit."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import ndtri

from pystan_mix.core.family import Family
from pystan_mix.core.findings import Finding, Level
from pystan_mix.core.held_out import LEVEL, Checked
from pystan_mix.core.job import Settings
from pystan_mix.diagnostics.bias import worst_miss
from pystan_mix.diagnostics.calibration import inside
from pystan_mix.effects.columns import Input
from pystan_mix.tables import Encoder
from pystan_mix.tables.names import listed
from pystan_mix.verdict.cures import more_flexible, no_better_family, other_family, use
from pystan_mix.verdict.yardstick import Yardstick
from pystan_mix.words import number

FEWEST_ROWS = 20  # as for calibration
_SIGNIFICANCE = 0.01  # of each kind of check, over all the inputs
_FEWEST_IN_PART = 10
# A third whose errors are this much larger than the rest is covered 80% of the time or less.
_UNEVEN, _BADLY_COVERED = 1.6, 0.75
_OUTSIDE = 0.05  # of the intervals, reaching where no y can be
_MANY_OUTSIDE = 0.25  # fewer do a positive target no harm, since such an end can be read as zero
_WILD = 3.0  # normal scores beyond this come once in 370 rows
_BEHIND = 0.02  # nats a row, which is 2% of an interval's width
_BADLY_BIASED = 0.2  # of the errors' sd


def scores_of(pit: np.ndarray) -> np.ndarray:
    """Return the errors as standard normal scores, if the forecasts are right."""
    return ndtri(np.clip(pit, 1e-9, 1 - 1e-9))


def uneven_noise(
    checked: Checked, names: tuple[str, ...], family: Family, settings: Settings
) -> Iterator[Finding]:
    """Compare the errors' sizes between the thirds of each input, and of the prediction."""
    sizes, tried = np.abs(scores_of(checked.pit)), []
    ranks = stats.rankdata(sizes)
    for name, values in [
        *zip(map(repr, names), checked.rows.inputs.T, strict=True),
        ("the prediction", checked.mean),
    ]:
        thirds = (3 * (stats.rankdata(values) - 0.5) / len(values)).astype(int)
        parts = {k: own for k in range(3) if (own := thirds == k).sum() >= _FEWEST_IN_PART}
        if len(parts) > 1:  # Kruskal & Wallis's statistic
            gaps = sum(
                own.sum() * (ranks[own].mean() - ranks.mean()) ** 2 for own in parts.values()
            )
            tried.append((stats.chi2.sf(gaps / (ranks.var() or 1), len(parts) - 1), name, parts))
    if not tried:
        return
    chance, name, parts = min(tried, key=lambda each: each[0])
    quiet, *_, noisy = sorted(parts, key=lambda k: sizes[parts[k]].mean())
    if (
        chance * len(tried) > _SIGNIFICANCE
        or sizes[parts[noisy]].mean() < _UNEVEN * sizes[parts[quiet]].mean()
    ):
        return
    low, high = (float(inside(checked.pit[parts[k]]).mean()) for k in (noisy, quiet))
    if low >= LEVEL:  # then they are too wide everywhere, which is another finding
        return
    # A column of two values may have its commoner one in the middle third.
    words = dict(
        zip(parts, ("low", "middling", "high") if len(parts) == 3 else ("low", "high"), strict=True)
    )
    cause = (
        f"{LEVEL:.0%} intervals cover {low:.0%} of the rows where {name} is {words[noisy]}, and "
        f"{high:.0%} where it is {words[quiet]}."
    )
    cure = use(settings, noise="varying")
    if family.varying or family.kind == "count":
        cure = "Fit those rows apart from the others."
        cure += " Or try the stack (--model stack)." * ("estimators" not in settings)
    level: Level = "bad" if low < _BADLY_COVERED else "care"
    yield Finding(
        "uneven_noise", level, cause, cure, {"least_coverage": low, "most_coverage": high}
    )


def biased_mean(
    checked: Checked, encoder: Encoder | None, family: Family, settings: Settings
) -> Iterator[Finding]:
    """Notice forecasts that do not average to y: overall or, given the `encoder`, in a level."""
    inputs = checked.rows.inputs if encoder else checked.rows.inputs[:, :0]
    miss = worst_miss(inputs, checked.observed, checked.mean)
    if miss is None or miss.chance > _SIGNIFICANCE:
        return
    where = ""
    if encoder and miss.column is not None:
        column = next(each for each in encoder.columns if miss.column in each.outputs)
        values = pd.Series(Input(encoder, column).values(inputs[miss.rows])).drop_duplicates()
        levels = ["missing" if pd.isna(each) else str(each) for each in values]
        where = f" where {column.name!r} is {listed(levels, 3)}"
    cause = (
        f"Held-out predictions average {number(miss.forecast)}{where}, and y averages "
        f"{number(miss.observed)}. The {family.name} family does not aim at the mean, so "
        "predictions and effects are not those of the mean of y."
    )
    aiming = "gamma" if family.positive else "normal"
    cure = other_family(settings, aiming if settings.get("family") == "auto" else "auto")
    figures = {"predicted": float(miss.forecast), "observed": float(miss.observed)}
    yield Finding(
        "biased_mean", "bad" if miss.sds > _BADLY_BIASED else "care", cause, cure, figures
    )


def below_zero(checked: Checked, family: Family) -> str:
    """Say so if the target is always positive, and many intervals are not."""
    negative = float(np.mean(checked.interval[:, 0] < 0))
    if family.kind != "measurement" or negative <= _OUTSIDE or checked.observed.min() <= 0:
        return ""
    return f"The target is always positive, but {negative:.0%} of the intervals reach below zero."


def wrong_family(
    checked: Checked, family: Family, settings: Settings, tried: Collection[str]
) -> Iterator[Finding]:
    """Notice a target that the family does not know to be labels, counts or positive."""
    y, distinct = checked.observed, len(np.unique(checked.observed))
    whole, negative = bool((y % 1 == 0).all()), float(np.mean(checked.interval[:, 0] < 0))
    if family.kind == "measurement" and distinct == 2:
        cause = "The target takes only two values, so intervals about it mean little."
        yield Finding("wrong_family", "bad", cause, _classify(settings, "bernoulli"))
    elif family.kind == "measurement" and whole and 0 <= y.min() < 5 and negative > _OUTSIDE:
        cause = f"The target is a count, but {negative:.0%} of the intervals reach below zero."
        level: Level = "bad" if negative > 2 * _OUTSIDE else "care"
        yield Finding("wrong_family", level, cause, use(settings, family="counts"))
    elif below_zero(checked, family) and "lognormal" not in tried:
        level = "bad" if negative > _MANY_OUTSIDE else "care"
        yield Finding(
            "wrong_family", level, below_zero(checked, family), other_family(settings, "auto")
        )
    elif family.kind == "measurement" and whole and distinct <= min(10, len(y) / 10):
        cause = f"The target takes only {distinct} whole values, which a density describes poorly."
        yield Finding("wrong_family", "care", cause, _classify(settings, "ordinal"))
    elif (
        family.name == "poisson"
        and checked.calibration.calibrated is False
        and inside(checked.pit).mean() < LEVEL
    ):
        cause = f"The counts vary more than Poisson's would. {checked.calibration.summary}"
        yield Finding("wrong_family", "bad", cause, use(settings, family="negative_binomial"))


def heavy_tails(
    checked: Checked, family: Family, settings: Settings, tried: Collection[str]
) -> Iterator[Finding]:
    """Notice errors far beyond what normal noise gives, which also make the intervals too wide."""
    scores = scores_of(checked.pit)
    typical = np.median(np.abs(scores)) / ndtri(0.75)  # the wild ones have inflated the noise
    wild = int((np.abs(scores) > _WILD * np.sqrt(typical)).sum())
    tails = (
        stats.kurtosistest(scores).statistic > -ndtri(_SIGNIFICANCE / 5)
        and stats.kurtosis(scores) > 1.5
    )
    if family.name == "normal" and tails and wild:
        cause = (
            f"The errors have heavier tails than normal noise: {wild} of {len(scores):,} rows lie "
            "far out."
        )
        yield Finding(
            "wrong_family",
            "bad" if checked.calibration.calibrated is False else "care",
            cause,
            no_better_family(settings) if "student_t" in tried else other_family(settings, "auto"),
        )


def underfit(
    checked: Checked, others: dict[str, Yardstick], settings: Settings
) -> Iterator[Finding]:
    """Notice that the linear model, or the constant, is clearly the better forecaster."""
    gains = {
        name: np.clip(each.log_density - checked.log_density, -1e6, 1e6)
        for name, each in others.items()
    }
    for name, gain in sorted(gains.items(), key=lambda each: -each[1].mean())[:1]:
        clear = stats.ttest_1samp(gain, 0, alternative="greater").pvalue < _SIGNIFICANCE
        if gain.mean() > _BEHIND and clear:
            cause = (
                f"The {name} predicts left-out rows better, by {gain.mean():.2f} ± "
                f"{stats.sem(gain):.2f} in log score for each."
            )
            yield Finding(
                "underfit",
                "bad" if gain.mean() > 5 * _BEHIND else "care",
                cause,
                more_flexible(settings),
                {"gain": float(gain.mean())},
            )


def _classify(settings: Settings, name: str) -> str:
    model = "--model gp " * ("family" not in settings)
    return f"Use a classifier with family={name!r} ({model}--family {name})."
