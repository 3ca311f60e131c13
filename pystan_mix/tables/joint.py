"""Several encoders of one table, side by side."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np
import pandas as pd

from .encoder import Encoder
from .names import unique_names


class JointEncoder(Encoder):
    """Makes one matrix of all their outputs; `parts` says which columns are whose.

    A column is described as by the first encoder that uses it.
    """

    def __init__(self, encoders: Sequence[Encoder]) -> None:
        keys = [encoder.to_json() for encoder in encoders]
        distinct = dict(zip(keys, encoders, strict=True))
        self._encoders = list(distinct.values())
        edges = [0, *accumulate(encoder.width for encoder in self._encoders)]
        spans = dict(zip(distinct, pairwise(edges), strict=True))
        self.parts = [slice(*spans[key]) for key in keys]
        self.width = edges[-1]
        first = self._encoders[0]
        self.by_name, self.sep, self.notes = first.by_name, first.sep, first.notes
        self.codings = first.codings | {
            column.name: encoder.codings[column.name]
            for encoder in reversed(self._encoders)
            for column in encoder.columns
            if column.outputs
        }
        names = [name for encoder in self._encoders for name in encoder.output_names]
        self.output_names = tuple(unique_names(names))
        self.columns = tuple(
            replace(
                next((column for column in views if column.outputs), views[0]),
                outputs=tuple(
                    edge + output
                    for edge, column in zip(edges, views, strict=False)
                    for output in column.outputs
                ),
            )
            for views in zip(*(encoder.columns for encoder in self._encoders), strict=True)
        )

    def transform(self, X: pd.DataFrame | np.ndarray, *, warn: bool = True) -> np.ndarray:
        first, *rest = self._encoders
        return np.hstack(
            [first.transform(X, warn=warn), *(each.transform(X, warn=False) for each in rest)]
        )

    def encode_column(self, name: str, values: np.ndarray) -> np.ndarray:
        users = [
            encoder
            for encoder in self._encoders
            if any(column.name == name and column.outputs for column in encoder.columns)
        ]
        return np.hstack([encoder.encode_column(name, values) for encoder in users])

    def to_json(self) -> str:
        """Return the first encoder's. The whole is rebuilt from its parts."""
        return self._encoders[0].to_json()
