"""A target of classes, and their numbers."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import column_or_1d

from pystan_mix.tables.frames import unmasked
from pystan_mix.tables.names import listed

MAX_CLASSES = 50  # each may take a network, or a Gaussian process, of its own


@dataclass(frozen=True)
class Labels:
    """The classes in order, as JSON can hold them. Saved fits hold these fields."""

    classes: list[Any]
    dtype: str
    ordered: bool

    @classmethod
    def of(cls, y: Any) -> Self:
        """Find the classes. Those of an ordered pandas category keep its order."""
        values = _values(y)
        seen = values[~pd.isna(values)]
        if seen.dtype.kind == "f" and (odd := ~np.isfinite(seen) | (seen != np.round(seen))).any():
            raise ValueError(
                f"Unknown label type: y is continuous, with values such as {seen[odd][0]:g}. Use a "
                "regressor, or cut y into classes."
            )
        if seen.dtype.kind in "mM":
            raise ValueError("y holds dates or durations. Convert it to text, to use it as labels.")
        dtype = getattr(y.iloc[:, 0] if isinstance(y, pd.DataFrame) else y, "dtype", None)
        order = (
            dtype.categories if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered else None
        )
        try:
            found = np.unique(seen) if order is None else order[order.isin(seen)].to_numpy()
        except TypeError:
            raise ValueError(
                "Unknown label type: y mixes numbers and text. Make every label text."
            ) from None
        classes = [each.item() if isinstance(each, np.generic) else each for each in found]
        if not all(isinstance(each, str | int | float) for each in classes):
            classes = [str(each) for each in classes]  # such as the intervals of pd.cut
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
        text = bool(classes) and isinstance(classes[0], str)
        kept = found.dtype if text or found.dtype != object else np.array(classes).dtype
        return cls(classes, kept.str, order is not None)

    @property
    def values(self) -> np.ndarray:
        return np.array(self.classes, dtype=self.dtype)

    @property
    def sorting(self) -> np.ndarray:
        """The classes' numbers in the sorted order of their labels, which scikit-learn assumes."""
        return np.argsort(self.values, kind="stable")

    def numbers(self, y: Any) -> np.ndarray:
        """Return each row's class, counted from 0, or NaN where it has none."""
        values = pd.Series(_values(y), dtype=object)
        missing = values.isna().to_numpy()
        if self.classes and isinstance(self.classes[0], str):
            values = values.map(str)
        codes = values.map(dict(zip(self.classes, range(len(self.classes)), strict=True)))
        if (unknown := codes.isna().to_numpy() & ~missing).any():
            row = int(unknown.argmax())
            raise ValueError(
                f"y is {values[row]!r} in row {row} (counting from 0), but the classes are "
                f"{listed(map(str, self.classes))}. Correct that label, or drop the row."
            )
        return np.where(missing, np.nan, codes.to_numpy(float))


def _values(y: Any) -> np.ndarray:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if isinstance(y, pd.Series | pd.DataFrame | pd.Categorical):
        y = np.asarray(y.astype(object) if np.any(y.isna()) else y)
    elif isinstance(y, list | tuple) and np.any(pd.isna(np.array(y, dtype=object))):
        y = np.array(y, dtype=object)  # or NaN beside text would become a label
    values = column_or_1d(unmasked(y), warn=True)
    floats = values.dtype == object and pd.api.types.infer_dtype(values) in (
        "floating",
        "mixed-integer-float",
    )
    return np.where(pd.isna(values), np.nan, values).astype(float) if floats else values
