"""A target of classes, and their numbers."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import column_or_1d

from pystan_mix.tables.frames import unmasked
from pystan_mix.tables.names import listed

# There is a limit because each class may take a network, or a Gaussian process, of its own.
MAX_CLASSES = 50


@dataclass(frozen=True)
class Labels:
    """The classes in order, as JSON can hold them. Saved fits hold these fields."""

    classes: list[Any]
    dtype: str
    ordered: bool

    @classmethod
    def of(cls, y: Any) -> Self:
        """Find the classes. Those of an ordered pandas category keep its order."""
        values = _to_array(y)
        present = values[~pd.isna(values)]
        _refuse_quantities(present)
        order = _declared_order(y)
        distinct = _distinct_in_order(present, order)
        classes = _for_json(distinct)
        if len(classes) == 1:
            raise ValueError(
                f"y has only one class, {classes[0]!r}, so there is nothing to learn. Check that "
                "it is the right column, and that no rows were filtered out."
            )
        if len(classes) > MAX_CLASSES:
            raise ValueError(
                f"y has {len(classes):,} classes, and the limit is {MAX_CLASSES}. Merge the rare "
                "ones or, if y is a number, use a regressor."
            )
        dtype = distinct.dtype
        if distinct.dtype == object and not _are_text(classes):
            # Numbers that came as objects get the dtype that NumPy would give them.
            dtype = np.array(classes).dtype
        return cls(classes, dtype.str, ordered=order is not None)

    @property
    def values(self) -> np.ndarray:
        """The classes as an array."""
        return np.array(self.classes, dtype=self.dtype)

    @property
    def sorting(self) -> np.ndarray:
        """The classes' numbers in the sorted order of their labels, which scikit-learn assumes."""
        return np.argsort(self.values, kind="stable")

    def numbers(self, y: Any) -> np.ndarray:
        """Return each row's class, counted from 0, or NaN where it has none."""
        values = pd.Series(_to_array(y), dtype=object)
        missing = values.isna().to_numpy()
        if _are_text(self.classes):
            values = values.map(str)
        number_of = {label: number for number, label in enumerate(self.classes)}
        codes = values.map(number_of)
        unknown = codes.isna().to_numpy() & ~missing
        if unknown.any():
            row = int(unknown.argmax())
            raise ValueError(
                f"y is {values[row]!r} in row {row} (counting from 0), but the classes are "
                f"{listed(map(str, self.classes))}. Correct that label, or drop the row."
            )
        return np.where(missing, np.nan, codes.to_numpy(float))


def _refuse_quantities(values: np.ndarray) -> None:
    """Refuse fractions, infinities and times, which measure something and name no class."""
    if values.dtype.kind == "f":
        not_whole = ~np.isfinite(values) | (values != np.round(values))
        if not_whole.any():
            example = values[not_whole][0]
            raise ValueError(
                f"Unknown label type: y is continuous, with values such as {example:g}. Use a "
                "regressor, or cut y into classes."
            )
    if values.dtype.kind in "mM":
        raise ValueError("y holds dates or durations. Convert it to text, to use it as labels.")


def _declared_order(y: Any) -> pd.Index | None:
    """Return the categories of an ordered pandas category, and None for any other y."""
    column = y.iloc[:, 0] if isinstance(y, pd.DataFrame) else y
    dtype = getattr(column, "dtype", None)
    if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
        return dtype.categories
    return None


def _distinct_in_order(values: np.ndarray, order: pd.Index | None) -> np.ndarray:
    """Return the distinct values in this order, or else sorted."""
    try:
        if order is None:
            return np.unique(values)
        return order[order.isin(values)].to_numpy()
    except TypeError:
        raise ValueError(
            "Unknown label type: y mixes numbers and text. Make every label text."
        ) from None


def _for_json(labels: np.ndarray) -> list[Any]:
    """Return plain Python values. Other objects, such as the intervals of `pd.cut`, become text."""
    classes = [label.item() if isinstance(label, np.generic) else label for label in labels]
    if all(isinstance(label, str | int | float) for label in classes):
        return classes
    return [str(label) for label in classes]


def _are_text(classes: list[Any]) -> bool:
    return bool(classes) and isinstance(classes[0], str)


def _to_array(y: Any) -> np.ndarray:
    """Return y as a flat array, in which a gap is still a gap."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if isinstance(y, pd.Series | pd.DataFrame | pd.Categorical):
        if np.any(y.isna()):
            y = y.astype(object)
        y = np.asarray(y)
    elif isinstance(y, list | tuple) and np.any(pd.isna(np.array(y, dtype=object))):
        y = np.array(y, dtype=object)  # Otherwise NaN beside text would become a label.
    values = column_or_1d(unmasked(y), warn=True)
    if values.dtype != object:
        return values
    if pd.api.types.infer_dtype(values) in ("floating", "mixed-integer-float"):
        return np.where(pd.isna(values), np.nan, values).astype(float)
    return values
