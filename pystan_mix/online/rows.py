"""How the sequence takes in rows, on a scale that no later row can change."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pystan_mix.core.job import Settings
from pystan_mix.core.rows import Rows
from pystan_mix.network.limits import check_inputs
from pystan_mix.online import window as windows
from pystan_mix.online.window import Window
from pystan_mix.tables import Encoder, ExtrapolationWarning, as_frame
from pystan_mix.tables.names import listed
from pystan_mix.tables.target_scale import TargetScale
from pystan_mix.words import counted, warn

_LARGEST_TARGET = 1e30  # Its square must fit the kernel's arithmetic.


class _Scaling(NamedTuple):
    """How the inputs and y are brought to the model's scale."""

    encoder: Encoder
    target: TargetScale
    window: Window


@dataclass(frozen=True, eq=False)
class Intake:
    """The scaling, from an initial window or from given ranges, and the rows encoded so far."""

    scale: bool
    encoder: Encoder
    target: TargetScale
    window: Window
    rows: Rows

    @classmethod
    def of(cls, settings: Settings, table: Rows, target_name: str, by_name: bool) -> Self:
        """Learn the scaling from the start of `table`, and take in all its rows."""
        if settings["scale"]:
            table = Rows(as_frame(table.inputs), table.y)
            encoder, target, window = _learn_scaling(settings, table, target_name, by_name)
        else:
            encoder = Encoder.fit(table.inputs, "none")
            target = TargetScale(target_name)
            window = Window(0)
        no_rows = Rows(np.empty((0, encoder.width)), np.empty(0))
        return cls(settings["scale"], encoder, target, window, no_rows).followed_by(table)

    def followed_by(self, table: Rows) -> Self:
        """Take in further rows."""
        with np.errstate(over="ignore"):
            sizes = np.abs(self.target.apply(table.y))
        if sizes.max() > _LARGEST_TARGET:
            raise ValueError(
                f"y={table.y[sizes.argmax()]:g} is too large for the model's scale, where the "
                f"limit is {_LARGEST_TARGET:g}. Correct or drop that row, or rescale y."
            )
        frame = self.encoder.align(table.inputs)
        encoder, window, earlier = windows.wake(self.encoder, self.window, self.rows.inputs, frame)
        inputs = encoder.transform(frame, warn=False)
        if self.scale:
            _warn_if_outside_window(encoder, inputs)
        else:
            check_inputs(inputs, encoder.output_names, ", or use scale=True")
        all_rows = Rows(np.concatenate([earlier, inputs]), np.r_[self.rows.y, table.y])
        return replace(self, encoder=encoder, window=window, rows=all_rows)

    def reopened(self, settings: Settings, table: Rows) -> Self:
        """Learn the scaling again, from an unfilled window and `table`."""
        frame = windows.with_open_rows(self.window, self.encoder.align(table.inputs))
        all_rows = Rows(frame, np.r_[self.rows.y, table.y])
        return self.of(settings, all_rows, self.target.name, self.encoder.by_name)

    def design(self, inputs: np.ndarray) -> np.ndarray:
        """Return the paper's X."""
        if self.scale:
            return self.window.design(self.encoder, inputs)
        return np.column_stack([np.ones(len(inputs)), inputs])


def _learn_scaling(settings: Settings, table: Rows, target_name: str, by_name: bool) -> _Scaling:
    """Take it from the ranges that are given, and otherwise from the window's rows."""
    frame = table.inputs
    target_range = settings["target_range"]
    ranges = windows.read_ranges(settings["ranges"], list(frame.columns))
    all_have_ranges = target_range is not None and len(ranges) == frame.shape[1]
    size = settings["window"]
    if size == "auto":
        size = 0 if all_have_ranges else windows.AUTO_WINDOW
    if size < 2 and not all_have_ranges:
        raise ValueError(
            f"window={size} leaves nothing to scale by. Use at least 2 rows, or give "
            "target_range and ranges for every column."
        )
    if not target_range:
        # y has no scale until it varies, so the window waits for that.
        size = max(size, _rows_until_it_varies(table.y))
    target = windows.target_scale(table.y[:size], target_name, target_range)
    encoder, window = windows.open_window(frame, size, ranges, by_name=by_name)
    return _Scaling(encoder, target, window)


def _rows_until_it_varies(y: np.ndarray) -> int:
    """Count the rows up to and with the first change of y, which may be the next row to come."""
    changes = np.flatnonzero(y != y[0])
    first_change = int(changes[0]) if len(changes) else len(y)
    return first_change + 1


def _warn_if_outside_window(encoder: Encoder, inputs: np.ndarray) -> None:
    outside = windows.rows_outside(encoder, inputs, -1, 1)
    if not outside:
        return
    n_rows = int(np.any(list(outside.values()), axis=0).sum())
    warn(
        f"In {counted(n_rows, 'row')}, {listed(outside)} left the range or the levels that set the "
        "scaling. Numbers beyond it are compressed, and new levels count as the average level. "
        "Raise window, or give ranges.",
        UserWarning,
        stacklevel=3,
    )


def encode_beyond(encoder: Encoder, seen: np.ndarray, table: Any) -> np.ndarray:
    """Encode a table, and warn of inputs beyond those `seen`, which reach past the window's."""
    inputs = encoder.transform(table, warn=False)
    outside = windows.rows_outside(encoder, inputs, seen.min(axis=0), seen.max(axis=0))
    kinds_outside = {column.kind for column in encoder.columns if column.name in outside}
    if "category" in kinds_outside or np.any(pd.isna(table)):
        # This is called for the encoder's own warning, which names the levels and the gaps.
        encoder.transform(table)
    elif outside:
        remarks = "; ".join(
            f"{name!r} is outside the training range in {counted(int(rows.sum()), 'row')}"
            for name, rows in outside.items()
        )
        message = f"Some predictions go beyond the training data: {remarks}."
        warn(message, ExtrapolationWarning, stacklevel=4)
    return inputs
