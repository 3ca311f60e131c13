"""Rows of a table with all that belongs to each, kept aligned."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from pystan_mix.core.parameters import arrays
from pystan_mix.tables import without_summaries
from pystan_mix.tables.target_scale import read_target


@dataclass(frozen=True, eq=False)
class Observations:
    """`inputs` is the user's table or its encoded matrix. y is in its own units, NaN if missing."""

    inputs: Any
    y: np.ndarray

    @classmethod
    def read(cls, table: Any, y: Any, *, scale: bool) -> Self:
        """Return training rows. With `scale`, a DataFrame loses any rows that sum up others."""
        y = read_target(y, len(table), missing_allowed=scale)
        if scale and isinstance(table, pd.DataFrame):
            table, y = without_summaries(table, pd.Series(y))
        return cls(table, np.asarray(y))

    @classmethod
    def from_tree(cls, tree: xr.DataTree) -> Self:
        """Undo `groups`."""
        return cls(**arrays(tree, "constant_data"), **arrays(tree, "observed_data"))

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: np.ndarray | slice) -> Self:
        """Return the rows at some positions, or where a mask is true."""
        table = self.inputs.iloc if isinstance(self.inputs, pd.DataFrame) else self.inputs
        return replace(self, inputs=table[rows], y=self.y[rows])

    def labelled(self) -> Self:
        """Return the rows that have a y."""
        known = ~np.isnan(self.y)
        if not known.any():
            raise ValueError(
                f"None of the {len(self)} rows has a value of y. Give at least one row that does."
            )
        return self if known.all() else self.take(known)

    def groups(self, input_names: tuple[str, ...]) -> dict[str, xr.Dataset]:
        """Return encoded rows as groups of a DataTree."""
        features = {"feature": np.array(input_names, dtype=object)}
        return {
            "constant_data": xr.Dataset({"inputs": (("row", "feature"), self.inputs)}, features),
            "observed_data": xr.Dataset({"y": ("row", self.y)}),
        }
