"""Warnings that an answer rests on little: few rows or groups, no like rows, or unmixed chains."""

from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from pystan_mix.core.posterior import Posterior
from pystan_mix.effects.columns import Input
from pystan_mix.tables import ExtrapolationWarning
from pystan_mix.tables.codings import Grouping
from pystan_mix.words import counted, warn

# With fewer rows, a level's own rows fix its mean no better than to a third of the noise.
_FEW_ROWS = 10
# A warning names at most so many rare levels, so that it stays short.
_MOST_NAMED = 5
# One column is regressed on the others over at most so many rows, which bounds the time.
_MOST_ROWS = 2000
# With fewer rows than this for each input, any column seems to follow from the others.
_ROWS_PER_INPUT = 5
# A row is strange if its residual is past the training rows' by this share of their range.
_MARGIN = 0.15
# A few strange rows hardly move an average, so only more than this share of them gets a warning.
_MOST_STRANGE = 0.25
# A row has no like at the other level if its chance of that is below this, were both as common.
_LEAST_CHANCE = 0.05
# The overlap is poor if more than this share of the rows have none.
_MOST_UNMATCHED = 0.15
_FEW_GROUPS = 6


def warn_if_unconverged(fit: Posterior) -> None:
    """A claim about f itself needs the posterior, however well the chains predict when pooled."""
    if not fit.diagnosis.converged:
        message = (
            "This answer rests on chains that have not converged, so its interval is an "
            "ensemble's and not the posterior's. See diagnose()."
        )
        warn(message, ConvergenceWarning, stacklevel=4)


def few_groups(fit: Posterior) -> list[str]:
    """Return a sentence for each grouping that has too few to show how far groups differ."""
    return [
        f"{name!r} has only {len(coding.levels)} groups, so the interval of any effect that "
        "differs between them leans on the prior."
        for name, coding in fit.encoder.codings.items()
        if isinstance(coding, Grouping) and coding.is_named and len(coding.levels) < _FEW_GROUPS
    ]


def warn_of_few_groups(fit: Posterior) -> None:
    for sentence in few_groups(fit):
        warn(sentence, stacklevel=4)


def poor_overlap(fit: Posterior, column: Input, outputs: np.ndarray) -> list[str]:
    """Return a sentence if the other columns all but decide which of two levels a row has.

    Such a row has no like at the other level, where only the model's shape can speak for it.
    """
    rows = fit.observations.sample(_MOST_ROWS)
    is_first, is_second = (column.encoded_at(rows)[:, None] == outputs).all(axis=2).T
    compared = is_first | is_second
    has_levels = column.column.kind == "category" or compared.all()
    others = [
        Input(fit.encoder, each)
        for each in fit.encoder.columns
        if each.is_used and each.name != column.name and each.kind != "groups"
    ]
    if not (has_levels and others) or min(is_first.sum(), is_second.sum()) < _FEW_ROWS:
        return []
    inputs = scale(np.hstack([other.as_numbers(rows) for other in others]))
    # The penalty keeps many inputs from parting the levels by chance.
    model = LogisticRegression(C=1 / inputs.shape[1], class_weight="balanced", max_iter=300)
    chances = model.fit(inputs[compared], is_second[compared]).predict_proba(inputs)
    share = float(np.mean(chances.min(axis=1) < _LEAST_CHANCE))
    if share <= _MOST_UNMATCHED:
        return []
    return [
        f"The overlap is poor: the other columns all but decide {column.name!r} in {share:.0%} of "
        "the rows, so there its effect rests on the model's shape, and not on like rows."
    ]


def warn_of_rare(fit: Posterior, column: Input, values: Any, outputs: np.ndarray) -> None:
    """Warn of levels with few training rows. A column of two numbers has levels too."""
    rows = fit.observations
    seen = column.encoded_at(rows)
    if not column.is_category and len(np.unique(seen, axis=0)) > 2:
        return
    # A fit may keep only a sample of its rows.
    used_per_kept = fit.rows_used / rows.counts.sum()
    remarks = []
    for value, output in zip(values, outputs, strict=True):
        at_level = (seen == output).all(axis=1)
        count = round(used_per_kept * rows.counts[at_level].sum())
        if count < _FEW_ROWS:
            remarks.append(f"{np.asarray(value).item()!r} has {counted(count, 'row')}")
    if remarks:
        named = ", ".join(remarks[:_MOST_NAMED])
        warn(f"In {column.name!r}, {named}, so the answer leans on the prior.", stacklevel=4)


def warn_of_strange(fit: Posterior, column: Input, asked: np.ndarray) -> None:
    """Warn if a column's values are in its range, but never go with the rest of the `asked` rows.

    That is judged by the residuals of a regression of the column on all the others.
    """
    seen = fit.observations.sample(_MOST_ROWS).inputs
    outputs = column.outputs
    if not outputs or len(seen) < _ROWS_PER_INPUT * seen.shape[1]:
        return

    def regressors(inputs: np.ndarray) -> np.ndarray:
        return np.c_[np.delete(inputs, outputs, axis=1), np.ones(len(inputs))]

    coefficients, *_ = np.linalg.lstsq(regressors(seen), seen[:, outputs])
    seen_residuals = seen[:, outputs] - regressors(seen) @ coefficients
    asked_residuals = asked[:, outputs] - regressors(asked) @ coefficients
    # A value out of range has had its own warning.
    out_of_range = _beyond(asked[:, outputs], seen[:, outputs], margin=0)
    strange = _beyond(asked_residuals, seen_residuals, _MARGIN) & ~out_of_range
    if strange.mean() > _MOST_STRANGE:
        message = (
            f"This question goes beyond the training data: {column.name!r} is tied to other "
            f"columns, and {strange.mean():.0%} of the rows that are compared are unlike any seen."
        )
        warn(message, ExtrapolationWarning, stacklevel=6)


def _beyond(values: np.ndarray, seen: np.ndarray, margin: float) -> np.ndarray:
    """Tell which rows leave the range of those `seen` by more than that share of it."""
    room = margin * np.ptp(seen, axis=0) + 1e-6  # The addition allows for rounding.
    too_low = values < seen.min(axis=0) - room
    too_high = values > seen.max(axis=0) + room
    return (too_low | too_high).any(axis=1)
