"""One of the user's columns, in and out of a fit's encoded rows."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd

from pystan_mix.tables import Column, Encoder, ExtrapolationWarning, find_column
from pystan_mix.tables.codings import Category, Date, Duration, Number
from pystan_mix.tables.names import listed
from pystan_mix.tables.repeats import hash_rows
from pystan_mix.tables.scaling import off_log_scale
from pystan_mix.tables.values import from_seconds
from pystan_mix.words import warn

_BISECTIONS = 80  # from a million ranges wide down to rounding
_SECONDS_IN_A_DAY = 86_400
_LONGEST_STEP = 1e5 * 365.25 * _SECONDS_IN_A_DAY  # dates in microseconds overflow at 292,000 years


@dataclass(frozen=True, eq=False)
class Input:
    """A column that the model uses."""

    encoder: Encoder
    column: Column

    @classmethod
    def named(cls, encoder: Encoder, name: Any) -> Self:
        """Find it by its name or, failing that, by its position."""
        columns = {column.name: column for column in encoder.columns}
        if (
            isinstance(name, Integral)
            and str(name) not in columns
            and 0 <= int(name) < len(columns)
        ):
            name = encoder.columns[int(name)].name
        if not (column := columns[find_column(columns, name)]).outputs:
            raise ValueError(
                f"Column {column.name!r} was dropped ({column.note}), so the fit knows nothing of "
                "it. Choose another."
            )
        return cls(encoder, column)

    @property
    def coding(self) -> Any:
        return self.encoder.codings[self.column.name]

    def encoded(self, values: Any) -> np.ndarray:
        """Return the outputs for some values. An unknown level is refused."""
        name, is_category = self.column.name, isinstance(self.coding, Category)
        remarks = self.coding.encode(
            pd.Series(values, name=name, dtype="category" if is_category else None)
        )[1]
        if remarks and is_category:
            raise ValueError(
                f"Column {name!r} has the levels {listed(self.coding.levels, 20)}, and not all of "
                f"{listed(map(str, values))}. Choose among them."
            )
        if remarks:
            message = (
                f"This question goes beyond the training data: {name!r} {' and '.join(remarks)}."
            )
            warn(message, ExtrapolationWarning, stacklevel=5)
        return self.encoder.encode_column(name, values)

    def set_to(self, inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Return the rows with this column's outputs replaced."""
        changed = inputs.copy()
        changed[:, list(self.column.outputs)] = outputs
        return changed

    def values(self, inputs: np.ndarray) -> np.ndarray:
        """Undo the encoding: levels, numbers or dates, and missing where they were."""
        coding = self.coding
        own = inputs[:, list(self.column.outputs)][:, : len(coding.output_names(""))]
        missing = (
            own[:, -1] > 0 if getattr(coding, "indicator", False) else np.zeros(len(own), bool)
        )
        if isinstance(coding, Category):
            known = np.column_stack(coding.encode(pd.Series(coding.levels, dtype="category"))[0])
            # By hash, since comparing each row with each level takes rows x levels² of memory.
            places = pd.Index(hash_rows(known)).get_indexer(hash_rows(own))
            return np.array([*coding.levels, None], dtype=object)[places]  # -1 is no level
        if not isinstance(coding, Number):
            return own[:, 0]
        numbers = np.where(missing, np.nan, _unscaled(coding, own[:, 0]))
        return from_seconds(numbers) if isinstance(coding, Date) else numbers

    def stepped(self, inputs: np.ndarray, step: Any) -> np.ndarray:
        """Return the rows with `step` added to this column. A gap stays a gap."""
        if isinstance(self.coding, Category):
            raise ValueError(
                f"Column {self.column.name!r} is a category, so it takes no step. Give two of its "
                "levels."
            )
        change = self._as_change(step)
        return self.set_to(inputs, self.encoded(self.values(inputs) + change))

    def _as_change(self, step: Any) -> np.timedelta64 | float:
        """Return a step as it is added to `values`. A bare number of a date column is days."""
        amount = _read_step(step)
        is_span = isinstance(amount, pd.Timedelta)
        if isinstance(self.coding, Date) and amount is not None:
            seconds = amount.total_seconds() if is_span else amount * _SECONDS_IN_A_DAY
            if abs(seconds) < _LONGEST_STEP:
                return np.timedelta64(round(seconds * 1e6), "us")
        elif isinstance(self.coding, Duration) and is_span:
            return amount.total_seconds()
        elif isinstance(amount, float):
            return amount
        cure = "a finite number"
        if isinstance(self.coding, Date):
            cure = "a number of days, or a timedelta, of under 100,000 years"
        raise ValueError(
            f"step={step!r} cannot be added to column {self.column.name!r}. Give {cure}."
        )

    def parts(self, inputs: np.ndarray, weights: np.ndarray) -> dict[Any, np.ndarray]:
        """Return the rows of each level, of each of a few values, or else of each quartile."""
        values = pd.Series(self.values(inputs))
        if not isinstance(self.coding, Category) and values.nunique() > 4:
            known = values.dropna().sort_values()
            ends = np.cumsum(weights[known.index])
            quartiles = known.iloc[np.searchsorted(ends, np.linspace(0, 1, 5) * ends[-1])]
            values = pd.cut(values, quartiles.unique(), include_lowest=True)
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


def _unscaled(coding: Number, positions: np.ndarray) -> np.ndarray:
    if (scaling := coding.scaling) is None:
        return np.full(len(positions), coding.fill)
    span = scaling.high - scaling.low
    low, high = np.full(
        (len(positions), 2), [scaling.low - 1e6 * span, scaling.high + 1e6 * span]
    ).T
    for _ in range(_BISECTIONS):
        below = scaling(middle := low / 2 + high / 2) < positions
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    # To twelve digits of the range, so that 3 is not 2.9999999999999996.
    rounded = np.asarray(high).round(11 - int(np.floor(np.log10(span))))
    return off_log_scale(rounded, coding.knee) + 0.0
