"""Several encoders of one table, side by side."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from .encoder import Column, Encoder
from .names import unique_names


class JointEncoder(Encoder):
    """Makes one matrix of all their outputs; `parts` says which columns are whose.

    Encoders that are equal share their columns of the matrix. An input column is described as by
    the first encoder that uses it.
    """

    def __init__(self, encoders: Sequence[Encoder]) -> None:
        # Two encoders are equal if they would be saved alike.
        keys = [encoder.to_json() for encoder in encoders]
        distinct = dict(zip(keys, encoders, strict=True))
        self._encoders = list(distinct.values())

        part_of = {}
        self.width = 0
        for key, encoder in distinct.items():
            part_of[key] = slice(self.width, self.width + encoder.width)
            self.width += encoder.width
        self.parts = [part_of[key] for key in keys]

        first = self._encoders[0]
        self.by_name = first.by_name
        self.sep = first.sep
        self.notes = first.notes

        # The encoders are taken last to first, so that the first to use a column has the last word.
        self.codings = dict(first.codings)
        for encoder in reversed(self._encoders):
            for column in encoder.columns:
                if column.is_used:
                    self.codings[column.name] = encoder.codings[column.name]

        output_names = [name for encoder in self._encoders for name in encoder.output_names]
        self.output_names = tuple(unique_names(output_names))

        starts = [part.start for part in part_of.values()]
        views_by_column = zip(*(encoder.columns for encoder in self._encoders), strict=True)
        self.columns = tuple(_joint_column(views, starts) for views in views_by_column)

    def transform(self, X: pd.DataFrame | np.ndarray, *, warn: bool = True) -> np.ndarray:
        """Return all the matrices side by side. Only the first encoder warns, as once is enough."""
        first, *others = self._encoders
        matrices = [first.transform(X, warn=warn)]
        for encoder in others:
            matrices.append(encoder.transform(X, warn=False))
        return np.hstack(matrices)

    def encode_column(self, name: str, values: np.ndarray) -> np.ndarray:
        """Return one column's outputs from every encoder that uses it, side by side."""
        matrices = [np.zeros((len(values), 0))]
        for encoder in self._encoders:
            if any(column.name == name and column.outputs for column in encoder.columns):
                matrices.append(encoder.encode_column(name, values))
        return np.hstack(matrices)

    def to_json(self) -> str:
        """Return the first encoder's. The whole is rebuilt from its parts."""
        return self._encoders[0].to_json()


def _joint_column(views: Sequence[Column], starts: list[int]) -> Column:
    """Join the encoders' views of one column. Each encoder's outputs begin at its start."""
    outputs: list[int] = []
    for view, start in zip(views, starts, strict=True):
        outputs += [start + output for output in view.outputs]
    first_in_use = next((view for view in views if view.is_used), views[0])
    use = replace(first_in_use.use, is_stated=any(view.use.is_stated for view in views))
    return replace(first_in_use, outputs=tuple(outputs), use=use)
