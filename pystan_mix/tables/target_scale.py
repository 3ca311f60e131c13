"""Read y, and move it to the model's scale and back."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import column_or_1d

from pystan_mix.tables.frames import unmasked
from pystan_mix.tables.scaling import varies


def target_name(y: Any) -> str:
    """Return what to call y in a report."""
    name = None if isinstance(y, pd.DataFrame) else getattr(y, "name", None)
    return "y" if name in (None, "") else str(name)


def read_target(y: Any, n_rows: int, *, missing_allowed: bool) -> np.ndarray:
    """Return y as floats, with NaN where it is missing."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if isinstance(y, pd.Series | pd.DataFrame):
        missing = y.isna()
        if missing.any(axis=None):
            # pandas' own NA cannot be converted to a float, so it is replaced by NaN first.
            y = y.astype(object).mask(missing, np.nan)
        y = y.to_numpy()
    values = column_or_1d(unmasked(y), warn=True)
    if values.dtype.kind in "mM":
        raise ValueError("y holds dates or durations. Convert it to a number, such as days.")
    try:
        values = values.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"y must be numeric: {error}. Choose a numeric target.") from None
    if len(values) != n_rows:
        raise ValueError(f"X has {n_rows} rows but y has {len(values)}. Give one y for each row.")
    if n_rows == 0:
        raise ValueError("X and y have no rows. Give at least one.")
    refused = np.isinf(values) if missing_allowed else ~np.isfinite(values)
    if refused.any():
        row = int(refused.argmax())
        if np.isnan(values[row]):
            raise ValueError(
                f"y[{row}] is NaN. Drop that row or fill in a number; with scale=True, `fit` drops "
                "it for you."
            )
        raise ValueError(f"y[{row}] is infinity. Drop that row or fill in a number.")
    return values


@dataclass(frozen=True)
class TargetScale:
    """The model sees (y - centre) / spread."""

    name: str
    centre: float = 0.0
    spread: float = 1.0

    @classmethod
    def fit(cls, y: np.ndarray, name: str) -> "TargetScale":
        """Take the mean and the standard deviation of y, which must vary."""
        if len(y) == 1:
            raise ValueError(
                "1 sample has no spread to scale y by. Give at least two rows, or use scale=False."
            )
        if not varies(y):
            raise ValueError(
                f"The target is constant: {name} is {y[0]:g} in every row, so there is nothing to "
                "learn. Check that it is the right column."
            )
        # y is brought within [-1, 1] first, so that its squares neither overflow nor vanish.
        size = np.abs(y).max()
        shrunk = y / size
        return cls(name, centre=float(size * shrunk.mean()), spread=float(size * shrunk.std()))

    def apply(self, y: np.ndarray) -> np.ndarray:
        """Move y to the model's scale."""
        return (y - self.centre) / self.spread

    def restore(self, scaled: np.ndarray) -> np.ndarray:
        """Move values back to the scale of y."""
        return self.centre + self.spread * scaled
