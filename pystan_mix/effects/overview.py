"""The ranking of the columns, and a curve for each that matters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pystan_mix.core.posterior import Posterior
from pystan_mix.tables.rows import spread_rows

# These bound the report's time and size, whatever the number of rows and draws.
_DRAWS, _SHUFFLED_ROWS, _BACKGROUND_ROWS, _MOST_CURVES = 200, 200, 50, 11
_IMPORTANT = 0.2  # of the largest importance


@dataclass(frozen=True)
class Importance:
    """How far shuffling one column moves the prediction: its median, and 5% and 95% points."""

    name: str
    median: float
    lower: float
    upper: float


@dataclass(frozen=True)
class Effect:
    """The average prediction as one column is set to each of `values`, with a 90% band."""

    name: str
    kind: str
    values: np.ndarray
    mean: np.ndarray  # (value, class), with one column unless there are over two classes
    band: np.ndarray  # (2, value, class)
    logarithmic: bool = False


def overview(fit: Posterior) -> tuple[list[Importance], list[Effect]]:
    """Return the ranking, most important first, and the curves."""
    inputs, spread = fit.observations.inputs, np.abs(fit.observations.y).max() or 1.0

    def draws_with(rows: np.ndarray, outputs: Sequence[int], values: np.ndarray) -> np.ndarray:
        changed = rows.copy()
        changed[:, list(outputs)] = values
        return np.atleast_3d(np.concatenate(fit.mean_draws(changed, fit.every(_DRAWS))))

    used = {column.name: column for column in fit.encoder.columns if column.outputs}
    rows = inputs[spread_rows(len(inputs), _SHUFFLED_ROWS)]
    shuffled = rows[np.random.default_rng(0).permutation(len(rows))]
    unchanged, ranking = draws_with(rows, [], rows[:, :0]), []
    for name, column in used.items():
        change = draws_with(rows, column.outputs, shuffled[:, list(column.outputs)]) - unchanged
        # Halved, so that a purely additive effect scores its own standard deviation.
        sizes = spread * np.sqrt(np.square(change / spread).mean(axis=(1, 2)) / 2)
        ranking.append(Importance(name, *np.quantile(sizes, [0.5, 0.05, 0.95])))
    ranking.sort(key=lambda each: -each.median)

    background, curves = inputs[spread_rows(len(inputs), _BACKGROUND_ROWS)], []
    for each in ranking[:_MOST_CURVES]:
        if each.median >= _IMPORTANT * ranking[0].median:
            column, (values, encoded) = used[each.name], fit.encoder.sweep(each.name)
            grid = np.tile(background, (len(values), 1))
            f = draws_with(grid, column.outputs, encoded.repeat(len(background), axis=0))
            curve = f.reshape(len(f), len(values), len(background), -1).mean(axis=2)
            mean, band = curve.mean(axis=0), np.quantile(curve, [0.05, 0.95], axis=0)
            curves.append(Effect(each.name, column.kind, values, mean, band, column.logarithmic))
    return ranking, curves
