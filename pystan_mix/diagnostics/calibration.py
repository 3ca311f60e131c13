"""Are the intervals calibrated? Each row's predictive probability of its y should be uniform."""

from dataclasses import replace

import numpy as np
from scipy import stats

from pystan_mix.core.findings import Calibration, Finding, Level
from pystan_mix.core.held_out import LEVEL, Checked, drawn_rows
from pystan_mix.core.predictive import Predictive
from pystan_mix.core.rows import Rows
from pystan_mix.diagnostics.reliability import judge_probabilities

_FEWEST_ROWS = 20  # of which two are expected outside their intervals
_SIGNIFICANCE = 0.01  # for each of two tests, so 2% of sound fits at most are accused
# With many rows any misfit is significant, so it must also be large enough to matter.
_COVERAGE_SLACK = 0.03
_PIT_SLACK = 0.06


def check_forecasts(rows: Rows, forecasts: Predictive, how: str) -> Checked:
    """Set left-out rows beside their forecasts."""
    y, labels = rows.y, bool(forecasts.family.n_classes)
    pit, density = forecasts.pit(y, rows.censored), forecasts.log_density(y, rows.censored)
    each = forecasts.probabilities() if labels else None
    interval = np.empty((0, 2)) if labels else forecasts.take(drawn_rows(len(y))).interval(LEVEL)
    verdict = judged(y, pit, each, "left-out rows", forecasts.discrete)
    return Checked(rows, forecasts.mean(), interval, pit, density, how, verdict, probabilities=each)


def judged(
    y: np.ndarray, pit: np.ndarray, probabilities: np.ndarray | None, rows: str, counts: bool
) -> Calibration:
    """Judge labels by their probabilities, and numbers by their PIT."""
    if probabilities is not None:
        return judge_probabilities(y, probabilities, rows)
    verdict = judge_pit(pit, rows)
    whole = " That splits a count at an interval's end; whole counts cover more."
    return replace(verdict, summary=verdict.summary + whole * counts)


def inside(pit: np.ndarray) -> np.ndarray:
    """Return whether each row lies in its interval at `LEVEL`."""
    return np.abs(pit - 0.5) <= LEVEL / 2


def judge_pit(pit: np.ndarray, rows: str) -> Calibration:
    """Judge the coverage, and then the whole shape. `rows` says which rows these are."""
    count, covered = len(pit), int(inside(pit).sum())
    summary = f"{LEVEL:.0%} intervals cover {covered / count:.0%} of {count:,} {rows}."
    figures = {"coverage": covered / count, "rows": count}
    if count < _FEWEST_ROWS:
        cause = f"{count} rows are too few to check the intervals;"
        finding = Finding("unchecked", "care", cause, f"{_FEWEST_ROWS} are needed.", figures)
        return Calibration(None, summary, (finding,))
    miss, chance = covered / count - LEVEL, stats.binomtest(covered, count, LEVEL).pvalue
    shape = stats.kstest(pit, "uniform")
    level: Level = "bad"
    if abs(miss) > _COVERAGE_SLACK and chance < _SIGNIFICANCE:
        cause = f"The intervals are too {'wide' if miss > 0 else 'narrow'}: {summary}"
        cure = "The verdict says what to try."
    elif shape.statistic > _PIT_SLACK and shape.pvalue < _SIGNIFICANCE:
        cause = (
            "The errors are not shaped like the model's family, so intervals at other levels "
            f"are off: some quantile misses by {100 * shape.statistic:.0f} percentage points."
        )
        cure = "Look for outliers, skew or a target with few values."
        summary += " Other levels are off."
        level = "bad" if shape.statistic > 2 * _PIT_SLACK else "care"  # the usual ones hold
    else:
        return Calibration(True, summary)
    return Calibration(False, summary, (Finding("miscalibrated", level, cause, cure, figures),))
