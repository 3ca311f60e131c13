"""Rows of a table with all that belongs to each, kept aligned."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from pystan_mix.core.parameters import arrays
from pystan_mix.tables import without_summaries
from pystan_mix.tables.repeats import hash_rows
from pystan_mix.tables.row_values import read_censored, read_exposure, read_keys, read_weights
from pystan_mix.tables.target_scale import read_target


@dataclass(frozen=True, eq=False)
class Observations:
    """`inputs` is the user's table or its encoded matrix. y is in its own units, NaN if missing.

    Classes are numbered from 0. `censored` is 1 where y is a lower bound, and -1 where an upper.
    """

    inputs: Any
    y: np.ndarray
    weights: np.ndarray | None = None
    exposure: np.ndarray | None = None
    censored: np.ndarray | None = None
    # These say only which rows to hold out together, and no model sees them.
    groups: np.ndarray | None = None
    time: np.ndarray | None = None

    @classmethod
    def read(
        cls,
        table: Any,
        y: Any,
        *,
        scale: bool,
        sample_weight: Any = None,
        exposure: Any = None,
        censored: Any = None,
        groups: Any = None,
        time: Any = None,
    ) -> Self:
        """Return training rows. With `scale`, a DataFrame loses any rows that sum up others."""
        y = read_target(y, len(table), missing_allowed=scale)
        weights = read_weights(sample_weight, ~np.isnan(y))
        needed = ~np.isnan(y) if weights is None else ~np.isnan(y) & (weights > 0)
        rows = cls(
            table, y, weights, read_exposure(exposure, needed), read_censored(censored, needed)
        )
        rows = replace(
            rows, groups=read_keys("groups", groups, needed), time=read_keys("time", time, needed)
        )
        if rows.censored is not None and needed.any() and rows.censored[needed].all():
            raise ValueError(
                "Every row is censored, so nothing fixes the scale of y. `censored` must be true, "
                "or 1, only where y is a lower bound: if yours marks the events, reverse it."
            )
        if rows.censored is not None and not rows.censored.any():
            rows = replace(rows, censored=None)
        if not (scale and isinstance(table, pd.DataFrame)):
            return rows
        kept, places = without_summaries(table, pd.Series(y))
        return replace(rows.take(places.index.to_numpy()), inputs=kept)

    @classmethod
    def from_tree(cls, tree: xr.DataTree, prefix: str = "") -> Self:
        """Undo `datasets`."""
        return cls(
            **arrays(tree, f"{prefix}constant_data"), **arrays(tree, f"{prefix}observed_data")
        )

    def __len__(self) -> int:
        return len(self.y)

    @property
    def extras(self) -> dict[str, np.ndarray]:
        """Whichever of the weights, the exposure and the censoring there are."""
        named = {name: getattr(self, name) for name in ("weights", "exposure", "censored")}
        return {name: values for name, values in named.items() if values is not None}

    @property
    def without_target(self) -> int:
        return int(np.isnan(self.y).sum())

    def take(self, rows: np.ndarray | slice) -> Self:
        """Return the rows at some positions, or where a mask is true."""
        table = self.inputs.iloc if isinstance(self.inputs, pd.DataFrame) else self.inputs
        others = {k: v[rows] for k, v in vars(self).items() if k != "inputs" and v is not None}
        return type(self)(table[rows], **others)

    def labelled(self) -> Self:
        """Return the rows that have a y, and any weight."""
        known = ~np.isnan(self.y)
        if not known.any():
            raise ValueError(
                f"None of the {len(self)} rows has a value of y. Give at least one row that does."
            )
        if self.weights is not None:
            known &= self.weights > 0
        return self if known.all() else self.take(known)

    def merged(self, *, once: bool = False) -> Self:
        """Return each distinct encoded row with its total weight or, if `once`, its own.

        Their order depends only on their values, so whole weights give the same fit as repeats.
        """
        others = [values for name, values in self.extras.items() if name != "weights"]
        keys = hash_rows(self.inputs, self.y, *others)
        _, firsts, labels = np.unique(keys, return_index=True, return_inverse=True)
        weights = np.ones(len(self)) if self.weights is None else self.weights
        totals = weights[firsts] if once else np.bincount(labels, weights)
        return replace(self.take(firsts), weights=totals)

    def sample(self, most: int) -> Self:
        """Return a fixed random sample, with each row as often as its weight says."""
        rng = np.random.default_rng(0)
        if self.weights is None:
            return self.take(np.sort(rng.choice(len(self), min(len(self), most), replace=False)))
        shares, order = self.weights / self.weights.sum(), rng.permutation(len(self))
        size = min(most, round(1 / (shares @ shares)))  # Kish's effective number of rows
        places = np.searchsorted(np.cumsum(shares[order]), (np.arange(size) + 0.5) / size)
        return self.take(np.sort(order[places]))

    def datasets(self, input_names: tuple[str, ...], prefix: str = "") -> dict[str, xr.Dataset]:
        """Return encoded rows as groups of a DataTree."""
        given: Any = {name: ("row", values) for name, values in self.extras.items()}
        given["inputs"] = ("row", "feature"), self.inputs
        return {
            f"{prefix}constant_data": xr.Dataset(
                given, {"feature": np.array(input_names, dtype=object)}
            ),
            f"{prefix}observed_data": xr.Dataset({"y": ("row", self.y)}),
        }
