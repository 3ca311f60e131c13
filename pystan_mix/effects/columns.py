"""One of the user's columns, in and out of a fit's encoded rows."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd

from pystan_mix.core.rows import Rows
from pystan_mix.tables import Column, Encoder, ExtrapolationWarning, find_column
from pystan_mix.tables.codings import SECONDS_PER_DAY, Category, Date, Duration, Number
from pystan_mix.tables.names import listed
from pystan_mix.tables.repeats import hash_rows
from pystan_mix.tables.scaling import off_log_scale
from pystan_mix.tables.values import from_seconds
from pystan_mix.words import warn

# A scaling is undone by bisection, which starts this many training ranges out on either side.
_SEARCHED_RANGES = 1e6
# So many halvings take it from there down to rounding.
_BISECTIONS = 80
# An answer `by` a column with more values than this is given for its quartiles.
_MOST_PARTS = 4
# This is 100,000 years. Dates in microseconds overflow at 292,000.
_LONGEST_STEP = 1e5 * 365.25 * SECONDS_PER_DAY


@dataclass(frozen=True, eq=False)
class Input:
    """A column that the model uses."""

    encoder: Encoder
    column: Column

    @classmethod
    def named(cls, encoder: Encoder, name: Any) -> Self:
        """Find it by its name or, failing that, by its position."""
        columns = {column.name: column for column in encoder.columns}
        is_position = isinstance(name, Integral) and 0 <= int(name) < len(columns)
        if is_position and str(name) not in columns:
            name = encoder.columns[int(name)].name
        column = columns[find_column(columns, name)]
        if not column.is_used:
            raise ValueError(
                f"Column {column.name!r} was dropped ({column.note}), so the fit knows nothing of "
                "it. Choose another."
            )
        return cls(encoder, column)

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def outputs(self) -> list[int]:
        """Its positions in the encoded rows."""
        return list(self.column.outputs)

    @property
    def coding(self) -> Any:
        return self.encoder.codings[self.name]

    @property
    def is_category(self) -> bool:
        return isinstance(self.coding, Category)

    def encoded(self, values: Any) -> np.ndarray:
        """Return the outputs for some values, and last any covariate. A new level is refused."""
        series = pd.Series(values, name=self.name, dtype="category" if self.is_category else None)
        remarks = self.coding.encode(series).remarks
        if self.column.kind == "groups":
            remarks = not (self.coding.covariate(series) >= 0).all()
        if remarks and self.is_category:
            raise ValueError(
                f"Column {self.name!r} has the levels {listed(self.coding.levels, 20)}, and not "
                f"all of {listed(map(str, values))}. Choose among them."
            )
        if remarks and self.column.use.role != "time":  # a forecast goes past its rows by design
            how = " and ".join(remarks)
            message = f"This question goes beyond the training data: {self.name!r} {how}."
            warn(message, ExtrapolationWarning, stacklevel=5)
        outputs = self.encoder.encode_column(self.name, values)
        if not self.column.use.is_stated:
            return outputs
        return np.c_[outputs, self.coding.covariate(series)]

    def encoded_at(self, rows: Rows) -> np.ndarray:
        """Return the same for the values that some rows have."""
        outputs = rows.inputs[:, self.outputs]
        if not self.column.use.is_stated:
            return outputs
        return np.c_[outputs, rows.covariates[self.name]]

    def as_numbers(self, rows: Rows) -> np.ndarray:
        """Return it as regressors, (row, regressor), with an indicator for each level."""
        if self.is_category:
            return pd.get_dummies(self.values(rows)).to_numpy(float)
        return np.nan_to_num(self.encoded_at(rows)[:, :1])

    def set_to(self, rows: Rows, encoded: np.ndarray) -> Rows:
        """Return the rows with this column replaced: by one encoded value, or by one for each."""
        inputs = rows.inputs.copy()
        inputs[:, self.outputs] = encoded[..., : len(self.outputs)]
        covariates = dict(rows.covariates)
        if self.column.use.is_stated:
            covariates[self.name] = encoded[..., -1] + np.zeros(len(rows))
        return replace(rows, inputs=inputs, covariates=covariates)

    def values(self, rows: Rows) -> np.ndarray:
        """Undo the encoding: levels, numbers or dates, and missing where they were."""
        coding = self.coding
        if self.column.use.is_stated:
            return _of_covariate(coding, rows.covariates[self.name])
        # A stack's encoder has the column once for each member's coding, and the first will do.
        width = len(coding.output_names(self.name))
        encoded = rows.inputs[:, self.outputs[:width]]
        if isinstance(coding, Category):
            return _levels(coding, encoded)
        if not isinstance(coding, Number):
            return encoded[:, 0]
        numbers = _unscaled(coding, encoded[:, 0])
        if coding.indicator:
            numbers = np.where(encoded[:, -1] > 0, np.nan, numbers)
        return from_seconds(numbers) if isinstance(coding, Date) else numbers

    def stepped(self, rows: Rows, step: Any) -> Rows:
        """Return the rows with `step` added to this column. A gap stays a gap."""
        if self.is_category:
            raise ValueError(
                f"Column {self.name!r} is a category, so it takes no step. Give two of its levels."
            )
        change = self.as_change(step)
        return self.set_to(rows, self.encoded(self.values(rows) + change))

    def as_change(self, step: Any) -> np.timedelta64 | float:
        """Return a step as it is added to `values`. A bare number of a date column is days."""
        amount = _read_step(step)
        is_span = isinstance(amount, pd.Timedelta)
        if isinstance(self.coding, Date) and amount is not None:
            seconds = amount.total_seconds() if is_span else amount * SECONDS_PER_DAY
            if abs(seconds) < _LONGEST_STEP:
                return np.timedelta64(round(seconds * 1e6), "us")
        elif isinstance(self.coding, Duration) and is_span:
            return amount.total_seconds()
        elif isinstance(amount, float):
            return amount
        cure = "a finite number"
        if isinstance(self.coding, Date):
            cure = "a number of days, or a timedelta, of under 100,000 years"
        raise ValueError(f"step={step!r} cannot be added to column {self.name!r}. Give {cure}.")

    def parts(self, rows: Rows) -> dict[Any, np.ndarray]:
        """Return the rows of each level, of each of a few values, or else of each quartile."""
        values = pd.Series(self.values(rows))
        if not self.is_category and values.nunique() > _MOST_PARTS:
            ordered = values.dropna().sort_values()
            weight_so_far = np.cumsum(np.asarray(rows.weights)[ordered.index])
            weight_at_edges = np.linspace(0, 1, _MOST_PARTS + 1) * weight_so_far[-1]
            edges = ordered.iloc[np.searchsorted(weight_so_far, weight_at_edges)]
            values = pd.cut(values, edges.unique(), include_lowest=True)
        return dict(values.groupby(values, observed=True, dropna=False).indices)


def _read_step(step: Any) -> Any:
    """Return a finite float, a `pd.Timedelta`, or None if the step is neither."""
    # Numbers come first, since pandas would take one for nanoseconds.
    if not isinstance(step, timedelta | np.timedelta64):
        with suppress(TypeError, ValueError):
            return float(step) if np.isfinite(float(step)) else None
    with suppress(TypeError, ValueError):
        span = pd.Timedelta(step)
        return None if pd.isna(span) else span
    return None


def _of_covariate(coding: Any, covariate: np.ndarray) -> np.ndarray:
    """Undo a coding's `covariate`."""
    if isinstance(coding, Category):
        places = np.where(covariate >= 0, covariate, -1).astype(int)
        return np.array([*coding.levels, None], dtype=object)[places]
    if isinstance(coding, Date):
        return from_seconds(np.round(covariate * SECONDS_PER_DAY, 3))
    return covariate


def _levels(coding: Category, encoded: np.ndarray) -> np.ndarray:
    """Return the level of each encoded row, or None where it has none."""
    every_level = pd.Series(coding.levels, dtype="category")
    encoded_levels = np.column_stack(coding.encode(every_level).outputs)
    # They are matched by hash, since comparing each row with each level takes rows x levels² of
    # memory. A row that matches no level gets the place -1, where the None is.
    places = pd.Index(hash_rows(encoded_levels)).get_indexer(hash_rows(encoded))
    return np.array([*coding.levels, None], dtype=object)[places]


def _unscaled(coding: Number, scaled: np.ndarray) -> np.ndarray:
    """Return the numbers that a coding scales to these values, by bisection."""
    scaling = coding.scaling
    if scaling is None:
        return np.full(len(scaled), coding.fill)
    span = scaling.high - scaling.low
    low = np.full(len(scaled), scaling.low - _SEARCHED_RANGES * span)
    high = np.full(len(scaled), scaling.high + _SEARCHED_RANGES * span)
    for _ in range(_BISECTIONS):
        middle = low / 2 + high / 2
        is_below = scaling(middle) < scaled
        low = np.where(is_below, middle, low)
        high = np.where(is_below, high, middle)
    # They are rounded to twelve digits of the range, so that 3 is not 2.9999999999999996.
    decimals = 11 - int(np.floor(np.log10(span)))
    # Adding zero turns -0.0 into 0.0.
    return off_log_scale(high.round(decimals), coding.knee) + 0.0
