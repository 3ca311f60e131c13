"""Are the intervals calibrated? Each row's predictive probability of its y should be uniform."""

import math
from dataclasses import replace

import numpy as np
from scipy import stats

from pystan_mix.core.dependence import INDEPENDENT, Dependence
from pystan_mix.core.findings import Calibration, Finding, Level
from pystan_mix.core.held_out import LEVEL, Checked, drawn_rows
from pystan_mix.core.predictive import Predictive
from pystan_mix.core.rows import Rows
from pystan_mix.diagnostics.reliability import judge_probabilities

# Of so many rows, two are expected outside their intervals.
_FEWEST_ROWS = 20
# This is for each of two tests, so at most 2% of sound fits are accused.
_SIGNIFICANCE = 0.01
# With many rows any misfit is significant, so the coverage must also miss by this much.
_COVERAGE_SLACK = 0.03
# For the same reason, some quantile of the PIT values must miss by this much.
_PIT_SLACK = 0.06


def check_forecasts(rows: Rows, forecasts: Predictive, how: str) -> Checked:
    """Set left-out rows beside their forecasts."""
    pit = forecasts.pit(rows.y, rows.censored)
    log_density = forecasts.log_density(rows.y, rows.censored)
    if forecasts.family.n_classes:
        probabilities = forecasts.probabilities()
        interval = np.empty((0, 2))
    else:
        probabilities = None
        interval = forecasts.take(drawn_rows(len(rows))).interval(LEVEL)
    calibration = judge_forecasts(
        rows.y, pit, probabilities, "left-out rows", discrete=forecasts.discrete
    )
    return Checked(
        rows=rows,
        mean=forecasts.mean(),
        interval=interval,
        pit=pit,
        log_density=log_density,
        how=how,
        calibration=calibration,
        probabilities=probabilities,
    )


def judge_forecasts(
    y: np.ndarray,
    pit: np.ndarray,
    probabilities: np.ndarray | None,
    rows: str,
    dependence: Dependence = INDEPENDENT,
    *,
    discrete: bool,
) -> Calibration:
    """Judge labels by their probabilities, and numbers by their PIT. `rows` describes them."""
    if probabilities is not None:
        return judge_probabilities(y, probabilities, rows, dependence.of_errors)
    calibration = judge_pit(pit, rows, dependence)
    if not discrete:
        return calibration
    on_counts = "That splits a count at an interval's end; whole counts cover more."
    return replace(calibration, summary=f"{calibration.summary} {on_counts}")


def inside(pit: np.ndarray) -> np.ndarray:
    """Return whether each row lies in its interval at `LEVEL`."""
    return np.abs(pit - 0.5) <= LEVEL / 2


def judge_pit(pit: np.ndarray, rows: str, dependence: Dependence = INDEPENDENT) -> Calibration:
    """Judge the coverage, and then the whole shape. `rows` says which rows these are."""
    n_rows = len(pit)
    n_covered = int(inside(pit).sum())
    coverage = n_covered / n_rows
    summary = f"{LEVEL:.0%} intervals cover {coverage:.0%} of {n_rows:,} {rows}."
    figures = {"coverage": coverage, "rows": n_rows}
    if n_rows < _FEWEST_ROWS:
        cause = f"{n_rows} rows are too few to check the intervals;"
        finding = Finding("unchecked", "care", cause, f"{_FEWEST_ROWS} are needed.", figures)
        return Calibration(None, summary, (finding,))

    n_telling = math.ceil(n_rows / dependence.of_sizes)
    coverage_test = stats.binomtest(round(coverage * n_telling), n_telling, LEVEL)
    if abs(coverage - LEVEL) > _COVERAGE_SLACK and coverage_test.pvalue < _SIGNIFICANCE:
        fault = "wide" if coverage > LEVEL else "narrow"
        cause = f"The intervals are too {fault}: {summary}"
        finding = Finding("miscalibrated", "bad", cause, "The verdict says what to try.", figures)
        return Calibration(False, summary, (finding,))

    shape_test = stats.kstest(pit, "uniform")
    chance = stats.kstwo.sf(shape_test.statistic, math.ceil(n_rows / dependence.of_errors))
    if shape_test.statistic > _PIT_SLACK and chance < _SIGNIFICANCE:
        cause = (
            "The errors are not shaped like the model's family, so intervals at other levels "
            f"are off: some quantile misses by {100 * shape_test.statistic:.0f} percentage points."
        )
        cure = "Look for outliers, skew or a target with few values."
        # The usual intervals hold, so only a large miss elsewhere makes the fit bad.
        level: Level = "bad" if shape_test.statistic > 2 * _PIT_SLACK else "care"
        finding = Finding("miscalibrated", level, cause, cure, figures)
        return Calibration(False, f"{summary} Other levels are off.", (finding,))
    return Calibration(True, summary)
