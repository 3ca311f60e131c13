"""Warnings that an answer rests on little: few rows, rows that never occur, or unmixed chains."""

from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from pystan_mix.core.posterior import Posterior
from pystan_mix.effects.columns import Input
from pystan_mix.tables import ExtrapolationWarning
from pystan_mix.words import counted, warn

_FEW_ROWS = 10  # a level's own rows then fix its mean no better than to a third of the noise
_MOST_ROWS, _ROWS_PER_INPUT = 2000, 5  # with fewer, any column seems to follow from the others
_MARGIN, _MOST_STRANGE = 0.15, 0.25  # of the residuals' range; and of the rows in a question


def warn_if_unconverged(fit: Posterior) -> None:
    """A claim about f itself needs the posterior, however well the chains predict when pooled."""
    if not fit.diagnosis.converged:
        message = (
            "This answer rests on chains that have not converged, so its interval is an "
            "ensemble's and not the posterior's. See diagnose()."
        )
        warn(message, ConvergenceWarning, stacklevel=4)


def warn_of_rare(fit: Posterior, column: Input, values: Any, outputs: np.ndarray) -> None:
    """Warn of levels with few training rows. A column of two numbers has levels too."""
    rows = fit.observations
    own, each = rows.inputs[:, list(column.column.outputs)], fit.rows_used / rows.counts.sum()
    if column.column.kind != "category" and len(np.unique(own, axis=0)) > 2:
        return
    counts = [round(each * rows.counts[(own == row).all(axis=1)].sum()) for row in outputs]
    rare = [
        f"{np.asarray(value).item()!r} has {counted(n, 'row')}"
        for value, n in zip(values, counts, strict=True)
        if n < _FEW_ROWS
    ]
    if rare:
        message = (
            f"In {column.column.name!r}, {', '.join(rare[:5])}, so the answer leans on the prior."
        )
        warn(message, stacklevel=4)


def warn_of_strange(fit: Posterior, column: Input, asked: np.ndarray) -> None:
    """Warn if a column's values are in its range, but never go with the rest of these rows."""
    seen, own = fit.observations.sample(_MOST_ROWS).inputs, list(column.column.outputs)
    if len(seen) < _ROWS_PER_INPUT * seen.shape[1]:
        return

    def rest(rows: np.ndarray) -> np.ndarray:
        return np.c_[np.delete(rows, own, axis=1), np.ones(len(rows))]

    line = np.linalg.lstsq(rest(seen), seen[:, own])[0]
    usual, now = (rows[:, own] - rest(rows) @ line for rows in (seen, asked))
    # A value out of range has had its own warning.
    strange = _beyond(now, usual, _MARGIN) & ~_beyond(asked[:, own], seen[:, own], 0)
    if strange.mean() > _MOST_STRANGE:
        message = (
            f"This question goes beyond the training data: {column.column.name!r} is tied to other "
            f"columns, and {strange.mean():.0%} of the rows that are compared are unlike any seen."
        )
        warn(message, ExtrapolationWarning, stacklevel=6)


def _beyond(values: np.ndarray, usual: np.ndarray, margin: float) -> np.ndarray:
    room = margin * np.ptp(usual, axis=0) + 1e-6
    return ((values < usual.min(axis=0) - room) | (values > usual.max(axis=0) + room)).any(axis=1)
