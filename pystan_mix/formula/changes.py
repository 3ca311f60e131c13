"""Does any input's effect change with time?"""

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy import stats

from pystan_mix.formula.slopes import within

_SIGNIFICANCE = 0.05  # over all the inputs
_TREND_DEGREE = 6  # of the curve in time that is adjusted for
_CHANGE_DEGREE = 2  # of the change in an effect that is looked for


def effects_change(x: np.ndarray, times: np.ndarray, y: np.ndarray, groups: np.ndarray) -> bool:
    """Test each column of x, times a slow curve in time, by least squares within the groups."""
    labels = np.unique(groups, return_inverse=True)[1]
    n_times = len(np.unique(times))
    curves = legvander(2 * (times - times.min()) / np.ptp(times) - 1, _TREND_DEGREE)[:, 1:n_times]
    x = x - x.mean(axis=0)
    adjusted = within(np.hstack([curves, x, np.square(x)]), labels)
    axes, sizes, _ = np.linalg.svd(adjusted, full_matrices=False)
    axes = axes[:, sizes > 1e-9 * sizes.max()]
    spare_rows = len(y) - (labels.max() + 1) - axes.shape[1] - _CHANGE_DEGREE
    if spare_rows < axes.shape[1]:
        return False

    def unexplained(columns: np.ndarray) -> np.ndarray:
        columns = within(columns, labels)
        return columns - axes @ (axes.T @ columns)

    errors = unexplained(y[:, None])[:, 0]
    least_chance = 1.0
    for column in x.T:
        products = unexplained(column[:, None] * curves[:, :_CHANGE_DEGREE])
        if not np.abs(products).max() > 1e-9:
            continue
        explained = products @ np.linalg.lstsq(products, errors)[0]
        left = np.square(errors - explained).sum() / spare_rows + 1e-300
        statistic = np.square(explained).sum() / products.shape[1] / left
        least_chance = min(least_chance, stats.f.sf(statistic, products.shape[1], spare_rows))
    return least_chance * x.shape[1] < _SIGNIFICANCE
