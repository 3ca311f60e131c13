"""Which inputs' slopes vary between groups, by a score test (Lin 1997, Biometrika 84)."""

import numpy as np
from scipy import stats

# The test is lax. A slope that varies unnoticed makes an effect's interval too narrow, while one
# that is allowed for in vain has an sd near zero, and costs little.
_SIGNIFICANCE = 0.3  # over all the inputs
_MOST_SLOPES = 3  # since each brings an sd and a correlation with every other
_FEWEST_GROUPS = 3


def varying_slopes(
    x: np.ndarray, others: np.ndarray, y: np.ndarray, groups: np.ndarray
) -> list[int]:
    """Return which columns of x have them, the plainest first. `others` are adjusted for."""
    labels = np.unique(groups, return_inverse=True)[1]
    n_groups = labels.max() + 1
    regressors = within(np.hstack([x, np.square(x), others]), labels)
    if n_groups < _FEWEST_GROUPS or len(y) - n_groups < 2 * regressors.shape[1]:
        return []
    departures = within(y[:, None], labels)[:, 0]
    errors = departures - regressors @ np.linalg.lstsq(regressors, departures)[0]

    chances = {}
    for column, values in enumerate(regressors[:, : x.shape[1]].T):
        if values.std() < 1e-9:  # it is the same throughout each group
            continue
        pulls = values * errors
        # If the slope is shared, each group's total pull has the variance of its rows' own.
        variances = np.bincount(labels, np.square(pulls))
        statistic = np.square(np.bincount(labels, pulls)).sum()
        spread = 2 * (np.square(variances).sum() - np.sum(pulls**4))
        if spread > 0:  # Satterthwaite's chi-square, since a few groups make the statistic skewed
            unit = spread / (2 * variances.sum())
            chances[column] = stats.chi2.sf(statistic / unit, variances.sum() / unit)
    passed = [column for column in chances if chances[column] < _SIGNIFICANCE / len(chances)]
    return sorted(passed, key=chances.__getitem__)[:_MOST_SLOPES]


def within(columns: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each column less its mean in each row's group. The labels count from 0."""
    sums = np.zeros((labels.max() + 1, columns.shape[1]))
    np.add.at(sums, labels, columns)
    return columns - (sums / np.bincount(labels)[:, None])[labels]
