"""How the sequence takes in rows, on a scale that no later row can change."""

from dataclasses import dataclass, replace
from typing import Any, Self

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

_LARGEST_TARGET = 1e30  # its square must fit the kernel's arithmetic


@dataclass(frozen=True, eq=False)
class Intake:
    """The scaling, from an initial window or from given ranges, and the rows encoded so far."""

    scale: bool
    encoder: Encoder
    target: TargetScale
    window: Window
    rows: Rows

    @classmethod
    def of(cls, settings: Settings, table: Rows, name: str, by_name: bool) -> Self:
        """Learn the scaling from the start of `table`, and take in all its rows."""
        if not settings["scale"]:
            encoder, target, window = (
                Encoder.fit(table.inputs, "none"),
                TargetScale(name),
                Window(0),
            )
        else:
            frame, y, given = as_frame(table.inputs), table.y, settings["target_range"]
            ranges, table = (
                windows.read_ranges(settings["ranges"], [*frame]),
                Rows(frame, y),
            )
            complete, size = given is not None and len(ranges) == frame.shape[1], settings["window"]
            if size == "auto":
                size = 0 if complete else windows.AUTO_WINDOW
            if size < 2 and not complete:
                raise ValueError(
                    f"window={size} leaves nothing to scale by. Use at least 2 rows, or give "
                    "target_range and ranges for every column."
                )
            if not given:  # y has no scale until it varies, so the window waits for that
                size = max(size, int(np.append(y != y[0], True).argmax()) + 1)
            target = windows.target_scale(y[:size], name, given)
            encoder, window = windows.open_window(frame, size, ranges, by_name=by_name)
        nothing = Rows(np.empty((0, encoder.width)), np.empty(0))
        return cls(settings["scale"], encoder, target, window, nothing).followed_by(table)

    def followed_by(self, table: Rows) -> Self:
        """Take in further rows."""
        with np.errstate(over="ignore"):
            reach = np.abs(self.target.apply(table.y))
        if reach.max() > _LARGEST_TARGET:
            raise ValueError(
                f"y={table.y[reach.argmax()]:g} is too large for the model's scale, where the "
                f"limit is {_LARGEST_TARGET:g}. Correct or drop that row, or rescale y."
            )
        frame = self.encoder.align(table.inputs)
        encoder, window, earlier = windows.wake(self.encoder, self.window, self.rows.inputs, frame)
        inputs = encoder.transform(frame, warn=False)
        if not self.scale:
            check_inputs(inputs, encoder.output_names, ", or use scale=True")
        elif found := windows.outside(encoder, inputs, -1, 1):
            rows = counted(int(np.any([*found.values()], axis=0).sum()), "row")
            warn(
                f"In {rows}, {listed(found)} left the range or the levels that set the scaling. "
                "Numbers beyond it are compressed, and new levels count as the average level. "
                "Raise window, or give ranges.",
                UserWarning,
                stacklevel=2,
            )
        whole = Rows(np.concatenate([earlier, inputs]), np.r_[self.rows.y, table.y])
        return replace(self, encoder=encoder, window=window, rows=whole)

    def reopened(self, settings: Settings, table: Rows) -> Self:
        """Learn the scaling again, from an unfilled window and `table`."""
        frame = windows.with_open_rows(self.window, self.encoder.align(table.inputs))
        whole = Rows(frame, np.r_[self.rows.y, table.y])
        return self.of(settings, whole, self.target.name, self.encoder.by_name)

    def design(self, inputs: np.ndarray) -> np.ndarray:
        """Return the paper's X."""
        if self.scale:
            return self.window.design(self.encoder, inputs)
        return np.column_stack([np.ones(len(inputs)), inputs])


def encode_beyond(encoder: Encoder, seen: np.ndarray, table: Any) -> np.ndarray:
    """Warn of inputs beyond all the rows so far, which reach further than the window did."""
    inputs = encoder.transform(table, warn=False)
    found = windows.outside(encoder, inputs, seen.min(axis=0), seen.max(axis=0))
    kinds = {column.kind for column in encoder.columns if column.name in found}
    if "category" in kinds or np.any(pd.isna(table)):
        encoder.transform(table)  # the encoder's warning names the levels and the gaps
    elif found:
        remarks = "; ".join(
            f"{name!r} is outside the training range in {counted(int(rows.sum()), 'row')}"
            for name, rows in found.items()
        )
        message = f"Some predictions go beyond the training data: {remarks}."
        warn(message, ExtrapolationWarning, stacklevel=4)
    return inputs
