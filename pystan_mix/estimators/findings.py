"""Work out, from any fitted estimator, what the shared sections of its report show."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from pystan_mix.diagnostics.calibration import (
    LEVEL,
    LeaveOneOut,
    judge_leave_one_out,
    leave_one_out,
)
from pystan_mix.report.inputs import Effect, Importance, columns_section, effects_section
from pystan_mix.report.page import Section, Table, render
from pystan_mix.report.predictions import calibration_section, prediction_section
from pystan_mix.storage.files import replacing
from pystan_mix.tables.rows import spread_rows
from pystan_mix.words import counted

if TYPE_CHECKING:
    from pystan_mix.estimators.base import Regressor

# These bound the report's time and size, whatever the number of rows and draws.
_CHECKED_ROWS = 1000
_LOO_DRAWS = 4000
_EFFECT_DRAWS = 200
_SHUFFLED_ROWS = 200
_BACKGROUND_ROWS = 50
_MOST_CURVES = 11
_IMPORTANT = 0.2  # of the largest importance


def write_report(estimator: "Regressor", path: str | os.PathLike[str]) -> None:
    used = sum(column.kind != "dropped" for column in estimator._encoder.columns)
    rows = counted(estimator._rows_used, "row")
    subtitle = f"{estimator._title}, fitted to {rows} and {counted(used, 'input')}"
    with replacing(path) as draft:
        page = render(f"Predicting {estimator._target.name}", subtitle, estimator._sections())
        draft.write_text(page, encoding="utf-8")


def columns(estimator: "Regressor") -> Section:
    """Return the section on how each column was read."""
    encoder = estimator._encoder
    return columns_section(
        encoder.columns, estimator._rows_used, estimator._rows_dropped, encoder.notes
    )


def left_out(estimator: "Regressor") -> LeaveOneOut | str:
    """Return PSIS-LOO for a sample of the training rows, in the units of y."""
    rows = spread_rows(len(estimator._training_rows[1]), _CHECKED_ROWS)
    return leave_one_out(estimator._pointwise(rows, -(-estimator._n_draws // _LOO_DRAWS)))


def predictive_checks(estimator: "Regressor") -> list[Section]:
    """Return the sections on predicted against observed, and on calibration."""
    inputs, y = estimator._training_rows
    rows = spread_rows(len(y), _CHECKED_ROWS)
    which = "Each row"
    if len(rows) < estimator._rows_used:
        which = f"Each of a random {len(rows):,} of the {estimator._rows_used:,} rows"
    loo, target = left_out(estimator), estimator._target
    if isinstance(loo, str):
        mixture = estimator._predictor()(inputs[rows])
        mean = target.restore(mixture.mean())
        interval = target.restore(mixture.interval(LEVEL, with_noise=True))
        how = f"{which} is predicted by a fit that has seen it, which flatters the fit."
    else:
        mean, interval = loo.mean, loo.interval
        how = f"{which} is predicted as if it had been left out of the fit."
    return [
        prediction_section(target.name, y[rows], mean, interval, how),
        calibration_section(loo, judge_leave_one_out(loo)),
    ]


def effects(estimator: "Regressor") -> Section:
    """Return the section with the importance ranking and the effect curves."""
    inputs, _ = estimator._training_rows
    target, encoder = estimator._target, estimator._encoder
    every = -(-estimator._n_draws // _EFFECT_DRAWS)

    def draws_with(rows: np.ndarray, outputs: Sequence[int], values: np.ndarray) -> np.ndarray:
        changed = rows.copy()
        changed[:, list(outputs)] = values
        return estimator._function_draws(changed, every).reshape(-1, len(rows))

    used = {column.name: column for column in encoder.columns if column.outputs}
    rows = inputs[spread_rows(len(inputs), _SHUFFLED_ROWS)]
    order = np.random.default_rng(0).permutation(len(rows))
    unchanged = estimator._function_draws(rows, every).reshape(-1, len(rows))
    ranking = []
    for name, column in used.items():
        change = draws_with(rows, column.outputs, rows[order][:, list(column.outputs)]) - unchanged
        # Halved, so that a purely additive effect scores its own standard deviation.
        sizes = target.spread * np.sqrt(np.square(change).mean(axis=1) / 2)
        ranking.append(Importance(name, *np.quantile(sizes, [0.5, 0.05, 0.95])))
    ranking.sort(key=lambda each: -each.median)

    background = inputs[spread_rows(len(inputs), _BACKGROUND_ROWS)]
    curves = []
    for each in ranking[:_MOST_CURVES]:
        if each.median >= _IMPORTANT * ranking[0].median:
            column = used[each.name]
            values, encoded = encoder.sweep(each.name)
            grid = np.tile(background, (len(values), 1))
            f = draws_with(grid, column.outputs, encoded.repeat(len(background), axis=0))
            curve = target.restore(f.reshape(len(f), len(values), -1).mean(axis=2))
            band = np.quantile(curve, [0.05, 0.95], axis=0)
            mean = curve.mean(axis=0)
            curves.append(Effect(each.name, column.kind, values, mean, band, column.logarithmic))
    return effects_section(target.name, ranking, curves)


def call(estimator: "Regressor") -> str:
    """Return the constructor's call that made this fit."""
    given = estimator._fitted_settings | {"random_state": estimator.seed_}
    arguments = ", ".join(f"{name}={value!r}" for name, value in given.items())
    return f"{type(estimator).__name__}({arguments})"


def settings(estimator: "Regressor", chosen: Sequence[tuple[str, str]]) -> Section:
    """Return what it takes to repeat the fit. `chosen` lists what the fit settled by itself."""
    versions = ", ".join(f"{name} {v}" for name, v in estimator._provenance["versions"].items())
    rows = [
        ("Estimator", call(estimator)),
        ("Seed", str(estimator.seed_)),
        *chosen,
        ("Versions", versions),
    ]
    text = "The same table, settings and versions give the same fit on the same kind of processor."
    return Section("To repeat this fit", [text, Table(("Setting", "Value"), rows)])
