"""Rows of a table with all that belongs to each, kept aligned."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from pystan_mix.core.draws import arrays
from pystan_mix.formula.statement import Structure
from pystan_mix.tables import Encoder, without_summaries
from pystan_mix.tables.repeats import hash_rows
from pystan_mix.tables.row_values import (
    read_bounds,
    read_exposure,
    read_keys,
    read_trials,
    read_weights,
)
from pystan_mix.tables.target_scale import read_target
from pystan_mix.tables.weighting import Weighting, effective_rows, resolve_weighting

_MOST_WRITTEN_OUT = 50_000  # rows that counts become. Past that, each row stands for several
_FEWEST_FOLLOWED = 5  # rows. A lone straggler does not show how times go on
_EXTRAS = ("weights", "exposure", "trials", "censored")
_PER_ROW = ("y", *_EXTRAS, "groups", "time", "lines")


@dataclass(frozen=True, eq=False)
class Rows:
    """The same value goes to fitting and to predicting, where y may be NaN throughout.

    `inputs` is the user's table or its encoded matrix. y is in its own units, and NaN if missing.
    Classes are numbered from 0. `censored` is 1 where y is a lower bound, and -1 where an upper.
    """

    inputs: Any
    y: np.ndarray
    weights: np.ndarray | None = None  # the factor on each row's log-likelihood
    exposure: np.ndarray | None = None
    censored: np.ndarray | None = None
    # These number the first groups and the times, and say only which rows to hold out together.
    groups: np.ndarray | None = None
    time: np.ndarray | None = None
    lines: np.ndarray | None = None  # each row's position in the table that the user gave
    weighting: Weighting | None = None  # what the user's weights meant, if there were any
    # The numbers that terms read, by column. Until the rows are encoded, it holds the user's own
    # values for any groups and time that are no columns of `inputs`.
    covariates: Mapping[str, Any] = field(default_factory=dict)
    structure: Structure = field(default_factory=Structure)
    trials: np.ndarray | None = None  # of which y is the successes

    @classmethod
    def of(cls, inputs: Any, **values: Any) -> Self:
        """Return rows that have no y."""
        return cls(inputs, np.full(len(inputs), np.nan), **values)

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
        trials: Any = None,
        event: Any = None,
        time: Any = None,
        apart: Mapping[str, Any] | None = None,
    ) -> Self:
        """Return training rows. With `scale`, a DataFrame loses any rows that sum up others."""
        y = read_target(y, len(table), missing_allowed=scale)
        needed = ~np.isnan(y)
        weights = read_weights(sample_weight, needed)
        if weights is not None:
            needed = needed & (weights > 0)
        rows = cls(
            table,
            y,
            weights,
            read_exposure(exposure, needed),
            _bounds_that_fix_y(read_bounds(censored, event, needed), needed),
            read_keys("groups", groups, needed),
            read_keys("time", time, needed),
            np.arange(len(y)),
            covariates=apart or {},
            trials=read_trials(trials, needed),
        )
        if not (scale and isinstance(table, pd.DataFrame)):
            return rows
        kept, places = without_summaries(table, pd.Series(y))
        return replace(rows.take(places.index.to_numpy()), inputs=kept)

    @classmethod
    def from_tree(cls, tree: xr.DataTree, prefix: str = "") -> Self:
        """Undo `datasets`."""
        given = f"{prefix}constant_data"
        values: Any = arrays(tree, given) | arrays(tree, f"{prefix}observed_data")
        covariates = {}
        if "covariates" in values:
            names = map(str, tree[given]["covariate"].to_numpy())
            covariates = dict(zip(names, values.pop("covariates"), strict=True))
        return cls(**values, weighting=tree[given].attrs.get("weighting"), covariates=covariates)

    def __len__(self) -> int:
        return len(self.y)

    @property
    def extras(self) -> dict[str, np.ndarray]:
        """Whichever of the weights, the exposure, the trials and the censoring there are."""
        named = {name: getattr(self, name) for name in _EXTRAS}
        return {name: values for name, values in named.items() if values is not None}

    @property
    def units(self) -> np.ndarray | None:
        """What multiplies each row's mean: its exposure, or its trials."""
        return self.trials if self.exposure is None else self.exposure

    @property
    def y_per_unit(self) -> np.ndarray:
        return self.y if self.units is None else self.y / self.units

    @property
    def follow_up(self) -> float | None:
        """The last time that several rows reached, if the ends of some are unseen."""
        if self.censored is None or not (self.censored > 0).any():
            return None
        return float(np.sort(self.y)[-_FEWEST_FOLLOWED:][0])

    @property
    def regressors(self) -> np.ndarray:
        """The encoded inputs beside the covariates. Rows that share these have the same f."""
        if not self.covariates:
            return self.inputs
        return np.column_stack([self.inputs, *map(np.nan_to_num, self.covariates.values())])

    @property
    def without_target(self) -> int:
        return int(np.isnan(self.y).sum())

    @property
    def counts(self) -> np.ndarray:
        """How many observations each row is. A sampled row is one, whatever its weight."""
        if self.weights is None or self.weighting == "sampling":
            return np.ones(len(self))
        return self.weights

    @property
    def count(self) -> int:
        """How many observations the rows are in all."""
        return max(round(self.counts.sum()), len(self))

    def count_bounds(self) -> dict[str, int]:
        """Return how many observations have only a "lower" or an "upper" bound for their y."""
        sides = np.zeros(len(self)) if self.censored is None else self.censored
        return {
            "lower": round(self.counts[sides == 1].sum()),
            "upper": round(self.counts[sides == -1].sum()),
        }

    @property
    def weights_of_one(self) -> np.ndarray:
        """The weight that goes when one observation of each row is left out."""
        if self.weights is None:
            return np.ones(len(self))
        return self.weights / np.maximum(self.counts, 1)

    def by_line(self, values: Any) -> Any:
        """Return any values as the user's table has them, so that an error names the right row."""
        if self.lines is None or values is None:
            return values
        in_place = np.full(self.lines.max() + 1, np.nan)
        in_place[self.lines] = values
        return in_place

    def take(self, rows: np.ndarray | slice) -> Self:
        """Return the rows at some positions, or where a mask is true."""
        table = self.inputs.iloc if isinstance(self.inputs, pd.DataFrame) else self.inputs
        whole = {name: getattr(self, name) for name in _PER_ROW}
        taken = {name: values[rows] for name, values in whole.items() if values is not None}
        covariates = {name: values[rows] for name, values in self.covariates.items()}
        return replace(self, inputs=table[rows], covariates=covariates, **taken)

    def blocks(self, size: int) -> list[slice]:
        """Return consecutive stretches of so many rows. There is one even if there are no rows."""
        return [slice(first, first + size) for first in range(0, max(len(self), 1), size)]

    def with_inputs(self, inputs: Any) -> Self:
        """Return the same rows with other inputs."""
        return replace(self, inputs=inputs)

    def with_columns(self, columns: slice) -> Self:
        """Return the encoded rows with only some of their inputs."""
        return self.with_inputs(self.inputs[:, columns])

    def encoded(self, encoder: Encoder) -> Self:
        """Return training rows with their inputs and their covariates encoded."""
        inputs = encoder.transform(self.inputs, warn=False)
        return replace(
            self, inputs=inputs, covariates=encoder.covariates(self.inputs, self.covariates)
        )

    def per_unit(self) -> Self:
        """Return the rows as they would be with an exposure of 1, or a single trial."""
        return replace(self, exposure=None, trials=None)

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

    def without_bounds_at_zero(self) -> Self:
        """Take "later than time zero" for a missing y, if the other rows show that y is a time."""
        if self.censored is None:
            return self
        empty = (self.y == 0) & (self.censored == 1)
        if not empty.any() or (self.y[~empty] <= 0).any():
            return self
        return replace(self, y=np.where(empty, np.nan, self.y))

    def weighted(self, asked: str, *, write_out: bool = True) -> "Rows":
        """Return the rows with their weights read as `weighting` asks."""
        if self.weights is None:
            return self
        used = self.labelled()
        weighting = resolve_weighting(asked, used.inputs, used.y, np.asarray(used.weights))
        rows = replace(self, weighting=weighting).take(self.weights > 0)
        if weighting == "sampling":
            return _worth_their_sample(rows)
        return _written_out(rows) if write_out else rows

    def merged(self, *, once: bool = False) -> Self:
        """Return each distinct encoded row with its total weight or, if `once`, its own.

        Their order depends only on their values, and not on the table's order.
        """
        others = [values for name, values in self.extras.items() if name != "weights"]
        keys = hash_rows(self.inputs, self.y, *others, *self.covariates.values())
        _, firsts, labels = np.unique(keys, return_index=True, return_inverse=True)
        weights = np.ones(len(self)) if self.weights is None else self.weights
        totals = weights[firsts] if once else np.bincount(labels, weights)
        return replace(self.take(firsts), weights=totals)

    def sampled_places(self, most: int) -> np.ndarray:
        """Return a fixed random sample of positions, each as often as its weight says."""
        rng = np.random.default_rng(0)
        if self.weights is None:
            return np.sort(rng.choice(len(self), min(len(self), most), replace=False))
        worth = effective_rows(self.weights) if self.weighting == "sampling" else self.count
        size = min(most, round(worth))
        order = rng.permutation(len(self))
        ends = np.cumsum(self.weights[order]) / self.weights.sum()
        return np.sort(order[np.searchsorted(ends, (np.arange(size) + 0.5) / size)])

    def sample(self, most: int) -> Self:
        """Return those rows. Each then counts as much as any other in an average."""
        return self.take(self.sampled_places(most))

    def thinned(self, most: int) -> Self:
        """Return at most so many rows, whose weighted averages stand for those of them all."""
        if len(self) <= most:
            return self
        places, times = np.unique(self.sampled_places(most), return_counts=True)
        if self.weights is None:
            return self.take(places)
        return replace(self.take(places), weights=times * self.weights.sum() / times.sum())

    def datasets(
        self, input_names: tuple[str, ...], prefix: str = "", *, with_keys: bool = False
    ) -> dict[str, xr.Dataset]:
        """Return encoded rows as groups of a DataTree; `with_keys`, their groups and time too."""
        kept: dict[str, Any] = self.extras
        if with_keys:
            kept |= {"groups": self.groups, "time": self.time}
        given: Any = {name: ("row", values) for name, values in kept.items() if values is not None}
        given["inputs"] = ("row", "feature"), self.inputs
        names = {"feature": np.array(input_names, dtype=object)}
        if self.covariates:
            given["covariates"] = ("covariate", "row"), np.array(list(self.covariates.values()))
            names["covariate"] = np.array(list(self.covariates), dtype=object)
        meaning = {"weighting": self.weighting} if self.weighting else {}
        return {
            f"{prefix}constant_data": xr.Dataset(given, names, meaning),
            f"{prefix}observed_data": xr.Dataset({"y": ("row", self.y)}),
        }


def _worth_their_sample(rows: Rows) -> Rows:
    """Scale the weights to add up to the rows' effective number, so that only ratios matter."""
    known = ~np.isnan(rows.y)
    shares = np.asarray(rows.weights) / np.asarray(rows.weights)[known].max()
    if (shares[known] == 1).all():
        return replace(rows, weights=None)
    return replace(rows, weights=shares * effective_rows(shares[known]) / shares[known].sum())


def _written_out(rows: Rows) -> Rows:
    """Repeat each row as often as its count says, so that all else sees the long table."""
    counts = np.asarray(rows.weights)
    each_stands_for = max(counts.sum() / _MOST_WRITTEN_OUT, 1)
    copies = np.maximum(np.round(counts / each_stands_for), 1).astype(int)
    weights = None if (counts == copies).all() else counts / copies
    return replace(rows, weights=weights).take(np.repeat(np.arange(len(rows)), copies))


def _bounds_that_fix_y(sides: np.ndarray | None, needed: np.ndarray) -> np.ndarray | None:
    """Return the censoring, if there is any. Bounds all on one side would let y run away."""
    if sides is None or not sides.any():
        return None
    if abs(sides[needed].sum()) == needed.sum():
        raise ValueError(
            "Every row is censored on the same side, so nothing fixes the scale of y. `censored` "
            "must be true, or 1, only where y is a lower bound: if yours marks the events, give "
            "it as `event` (--event)."
        )
    return sides
