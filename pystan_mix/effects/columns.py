"""One of the user's columns, in and out of a fit's encoded rows."""

import warnings
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd

from pystan_mix.tables import Column, Encoder, ExtrapolationWarning, find_column
from pystan_mix.tables.codings import Category, Date, Number
from pystan_mix.tables.names import listed
from pystan_mix.tables.scaling import off_log_scale
from pystan_mix.tables.values import from_seconds

_BISECTIONS = 80  # from a million ranges wide down to rounding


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
            warnings.warn(message, ExtrapolationWarning, stacklevel=5)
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
            same = (own[:, None] == known).all(axis=2)
            levels = np.array([*coding.levels, None], dtype=object)
            return levels[np.where(same.any(axis=1), same.argmax(axis=1), -1)]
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
        if isinstance(self.coding, Date):
            step = (
                pd.Timedelta(days=step)
                if np.isreal(step) and not hasattr(step, "dtype")
                else pd.Timedelta(step)
            ).to_numpy()
        return self.set_to(inputs, self.encoded(self.values(inputs) + step))

    def parts(self, inputs: np.ndarray, weights: np.ndarray) -> dict[Any, np.ndarray]:
        """Return the rows of each level, of each of a few values, or else of each quartile."""
        values = pd.Series(self.values(inputs))
        if not isinstance(self.coding, Category) and values.nunique() > 4:
            known = values.dropna().sort_values()
            ends = np.cumsum(weights[known.index])
            quartiles = known.iloc[np.searchsorted(ends, np.linspace(0, 1, 5) * ends[-1])]
            values = pd.cut(values, quartiles.unique(), include_lowest=True)
        return dict(values.groupby(values, observed=True, dropna=False).indices)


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
